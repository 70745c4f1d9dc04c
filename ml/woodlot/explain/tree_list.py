"""One tree as a flat list of nodes in words, for a viewer that draws them itself."""

from typing import Any

import orjson
from pydantic import BaseModel, Field

from woodlot.explain.outline import Outline, View
from woodlot.explain.wording import BRIEF, FULL, condition, heading, outcome, size

MAX_NODES = 10_000
DETAIL = FULL._replace(digits=BRIEF.digits)


class ListedNode(BaseModel):
    id: int
    depth: int = Field(description="Counted from the first node listed.")
    feature: str
    test: str = Field(description="With `feature`, what a row meets to get here.")
    outcome: str
    size: str
    weight: float
    value: float | list[float]
    is_leaf: bool


class TreeList(BaseModel):
    heading: str
    n_nodes: int = Field(description="In the whole tree.")
    nodes: list[ListedNode] = Field(description="Each before its left branch, and then its right.")


def tree_list(outline: Outline, view: View) -> bytes:
    nodes: list[dict[str, Any]] = [
        {
            "id": outline.id_of(node),
            "depth": depth,
            **condition(outline, node, DETAIL)._asdict(),
            "outcome": outcome(outline, node),
            "size": size(outline, node),
            "weight": outline.nodes.cover.item(node),
            "value": outline.value(node),
            "is_leaf": node < 0,
        }
        for node, depth, _ in outline.show(view, MAX_NODES, MAX_NODES)
    ]
    return orjson.dumps({"heading": heading(outline), "n_nodes": 2 * outline.n_splits + 1, "nodes": nodes})
