"""One tree as people meet it: its numbered nodes, and which of them to show."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from woodlot.errors import InputError
from woodlot.io.cells import Label
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import all_nodes


class View(NamedTuple):
    node: int = 0  # the id of the node to start from
    max_depth: int | None = None  # counted from there
    highlight: int | None = None  # the id of a node that is shown however deep it lies


class Shown(NamedTuple):
    node: int  # a split, or ~leaf
    depth: int
    is_open: bool  # whether its children follow

    @property
    def is_truncated(self) -> bool:
        return self.node >= 0 and not self.is_open


class Outline:
    """Callers know a node by its id: the splits from 0, and then the leaves."""

    def __init__(self, model: TreeModel, index: int) -> None:
        if not 0 <= index < model.n_trees:
            message = f"There is no tree {index}: they are numbered 0 to {model.n_trees - 1}."
            raise InputError("tree_not_found", message)
        self.model, self.index, self.tree = model, index, model.trees.tree(index)
        self.nodes = all_nodes(self.tree)
        self.n_splits = len(self.tree.feature)
        self.spread = float(np.ptp(self.tree.value))
        self.holds_shares = model.classes is not None and model.link == "identity"

    def id_of(self, node: int) -> int:
        return node if node >= 0 else self.n_splits + ~node

    def find(self, node_id: int) -> int:
        if not 0 <= node_id <= 2 * self.n_splits:
            message = f"Tree {self.index} has no node {node_id}: they are numbered 0 to {2 * self.n_splits}."
            raise InputError("node_not_found", message)
        return node_id if node_id < self.n_splits else ~(node_id - self.n_splits)

    def way_to(self, node_id: int | None) -> set[int]:
        """A node and all those above it."""
        way = [] if node_id is None else [self.find(node_id)]
        while way and (parent := int(self.nodes.parent[way[-1]])) >= 0:
            way.append(parent)
        return set(way)

    @property
    def adds_to(self) -> Label | None:
        """The class whose score a booster's tree raises."""
        if self.model.classes is None or self.holds_shares or self.tree.value.shape[1] > 1:
            return None
        return self.model.classes[1 if len(self.model.base) == 1 else self.tree.output[0]]

    def value(self, node: int) -> float | list[float]:
        outputs: list[float] = self.nodes.value[node].tolist()
        if len(outputs) > 1:
            return outputs
        return [1 - outputs[0], outputs[0]] if self.holds_shares else outputs[0]

    def show(self, view: View, most: int, by_default: int | None = None) -> Iterator[Shown]:
        """Each node before its left branch, then its right.

        Refuses more than `most` nodes. With no depth given, stops at the last one within `by_default` nodes.
        """
        start, way = self.find(view.node), self.way_to(view.highlight)
        if view.max_depth is None and by_default:
            return self._walk(start, self._depth_within(start, by_default), way, most)
        fitting = self._depth_within(start, most)
        if fitting is not None and (view.max_depth is None or view.max_depth > fitting):
            message = (
                f"This format holds at most {most:,} nodes. Set max_depth to {fitting} or less, "
                "and ask for deeper branches with node."
            )
            raise InputError("too_many_nodes", message)
        return self._walk(start, view.max_depth, way, most)

    def _depth_within(self, start: int, n_nodes: int) -> int | None:
        """The greatest depth that shows no more than `n_nodes`, or None if they all fit."""
        level, depth, total = np.array([start]), 0, 1
        while len(level := self.tree.children[level[level >= 0]].ravel()):
            total += len(level)
            if total > n_nodes:
                return depth
            depth += 1
        return None

    def _walk(self, start: int, max_depth: int | None, way: Collection[int], most: int) -> Iterator[Shown]:
        """With a stack of its own, since a tree can be deeper than Python may recurse."""
        stack = [(start, 0)]
        while stack:
            node, depth = stack.pop()
            is_open = node >= 0 and (max_depth is None or depth < max_depth or (node in way and depth < most))
            yield Shown(node, depth, is_open)
            if is_open:
                left, right = self.tree.children[node].tolist()
                stack += [(right, depth + 1), (left, depth + 1)]
