"""One tree as nested JSON, with the names of its features and categories."""

from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field

from woodlot.explain.outline import Outline, View
from woodlot.features.schema import Level

MAX_NODES = 1_000_000


class TreeNode(BaseModel):
    """A leaf has only `id`, `n_samples`, `weight` and `value`."""

    id: int = Field(description="Unique within the tree. The root's is 0.")
    feature: str | None = None
    threshold: float | None = Field(None, description="A row goes left when its value is below this.")
    categories: list[Level] | None = Field(
        None, description="These go left, the feature's other levels right."
    )
    missing: Literal["left", "right"] | None = Field(None, description="Where null goes.")
    unseen: Literal["left", "right"] | None = Field(
        None, description="Where the levels go that the schema does not list. If absent, where null does."
    )
    zero_is_missing: bool | None = Field(None, description="In some imported models, 0 goes where null does.")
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


def tree_json(outline: Outline, view: View) -> bytes:
    """Written piece by piece, since a tree can be deeper than a serialiser may recurse."""
    written, last_depth = bytearray(), -1
    for node, depth, is_open in outline.show(view, MAX_NODES):
        fields: dict[str, Any] = {"id": outline.id_of(node)}
        fields |= _test(outline, node) if is_open else {"truncated": True} if node >= 0 else {}
        fields["n_samples"] = outline.nodes.n_samples.item(node)
        fields["weight"] = outline.nodes.cover.item(node)
        fields["value"] = outline.value(node)
        if depth == 0 and outline.adds_to is not None:
            fields["adds_to"] = outline.adds_to
        if depth:
            written += b',"left":' if depth > last_depth else b"}" * (last_depth - depth + 1) + b',"right":'
        written += orjson.dumps(fields)[:-1]
        last_depth = depth
    return bytes(written + b"}" * (last_depth + 1))


def _test(outline: Outline, split: int) -> dict[str, Any]:
    tree = outline.tree
    feature = outline.model.features[tree.feature[split]]
    fields: dict[str, Any] = {"feature": feature.name}
    column = outline.model.schema.columns[feature.column]
    if feature.levels is None:
        fields["threshold"] = float(tree.threshold[split])
    else:
        left = tree.levels_of(split)
        fields["categories"] = sorted(feature.levels[code] for code in left[left < len(feature.levels)])
        if not column.unseen_is_missing:
            fields["unseen"] = "left" if column.unseen_code in left else "right"
    if column.zero_is_missing:
        fields["zero_is_missing"] = True
    return fields | {"missing": "left" if tree.missing_left[split] else "right"}
