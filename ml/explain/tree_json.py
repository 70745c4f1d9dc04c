"""One tree as nested JSON, with the names of its features and categories."""

from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field

from ml.errors import InputError
from ml.model.model import Model
from ml.model.trees import Trees, all_nodes
from ml.table.schema import Level


class TreeNode(BaseModel):
    """A leaf has only `n_samples`, `weight` and `value`."""

    feature: str | None = None
    threshold: float | None = Field(None, description="A row goes left when its value is below this.")
    categories: list[Level] | None = Field(
        None, description="These go left, the feature's other levels right."
    )
    missing: Literal["left", "right"] | None = Field(None, description="Where null and unseen levels go.")
    n_samples: int = Field(description="The distinct training rows that reached the node.")
    weight: float = Field(description="Their total weight.")
    value: float | list[float] = Field(
        description="The mean target, or the shares of the classes. "
        "In a booster, what the tree adds to the raw score."
    )
    adds_to: Level | bool | None = Field(
        None, description="At a booster's root: the class whose score it raises."
    )
    truncated: bool | None = Field(None, description="True on a split whose children lie below `max_depth`.")
    left: "TreeNode | None" = None
    right: "TreeNode | None" = None


def pick_tree(model: Model, index: int) -> Trees:
    if not 0 <= index < model.n_trees:
        raise InputError(
            "tree_not_found", f"There is no tree {index}: they are numbered 0 to {model.n_trees - 1}."
        )
    return model.trees.tree(index)


def tree_json(model: Model, index: int, max_depth: int | None = None) -> bytes:
    """Written with a stack of its own, since a tree can be deeper than a serialiser may recurse."""
    tree = pick_tree(model, index)
    nodes = all_nodes(tree)
    value, cover, n_samples = nodes.value.tolist(), nodes.cover.tolist(), nodes.n_samples.tolist()
    children = tree.children.tolist()
    pieces: list[bytes] = []
    stack: list[bytes | tuple[int, int]] = [(0 if children else ~0, 0)]
    while stack:
        item = stack.pop()
        if isinstance(item, bytes):
            pieces.append(item)
            continue
        node, depth = item
        is_open = node >= 0 and depth != max_depth
        fields = _test(model, tree, node) if is_open else {"truncated": True} if node >= 0 else {}
        fields |= {"n_samples": n_samples[node], "weight": cover[node], "value": _value(model, value[node])}
        if depth == 0 and model.classes and model.link != "identity":
            fields["adds_to"] = model.classes[1 if model.link == "logistic" else tree.output[0]]
        text = orjson.dumps(fields)
        pieces.append(text[:-1] + b',"left":' if is_open else text)
        if is_open:
            stack += [b"}", (children[node][1], depth + 1), b',"right":', (children[node][0], depth + 1)]
    return b"".join(pieces)


def _test(model: Model, tree: Trees, split: int) -> dict[str, Any]:
    feature = model.schema.features[tree.feature[split]]
    fields: dict[str, Any] = {"feature": feature.name}
    if feature.levels is None:
        fields["threshold"] = float(tree.threshold[split])
    else:
        fields["categories"] = sorted(feature.levels[level] for level in tree.levels_of(split))
    return fields | {"missing": "left" if tree.missing_left[split] else "right"}


def _value(model: Model, outputs: list[float]) -> float | list[float]:
    if len(outputs) > 1:
        return outputs
    return [1 - outputs[0], outputs[0]] if model.classes and model.link == "identity" else outputs[0]
