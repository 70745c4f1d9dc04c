"""Any number of trees as flat arrays, as growers and importers make them. `packed.py` has a smaller form."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, kernel


class Trees(NamedTuple):
    """Splits and leaves are numbered from 0 within each tree, and a tree has one more leaf than splits.

    A child is a later split, or `~leaf`. Split 0 is the root; a tree with no split is its one leaf.
    A row goes left when its number is below the threshold, or its category is one of the split's levels.
    NaN follows `missing_left`; any other code, such as −1 for a level never seen, goes right.
    """

    split_start: Array  # int64[n_trees + 1]; tree t's leaves start at split_start[t] + t
    output: Array  # int32[n_trees]: the first output that the tree's leaves add to
    feature: Array  # int32[n_splits]
    threshold: Array  # float64[n_splits]; 0 for a categorical feature
    missing_left: Array  # bool[n_splits]
    children: Array  # int32[n_splits, 2]
    gain: Array  # float64[n_splits]: the fall in weighted impurity, or in the loss's quadratic model
    level_start: Array  # int64[n_splits + 1], into `levels`
    levels: Array  # int32, ascending within a split: lists, since a deep node sees few of many levels
    value: Array  # float64[n_leaves, width], or fewer rows with `value_row`
    cover: Array  # float64[n_leaves]: the weight of the training rows
    n_samples: Array  # int32[n_leaves]
    # int32[n_leaves], or empty if each leaf has its own row. Most leaves of a forest hold one class alone.
    value_row: Array = np.empty(0, np.int32)

    @property
    def n_trees(self) -> int:
        return len(self.output)

    @property
    def n_splits(self) -> int:
        return len(self.feature)

    def unpacked(self) -> "Trees":
        return self

    def gain_by_feature(self, n_features: int) -> Array:
        return np.asarray(np.bincount(self.feature, self.gain, n_features), np.float64)

    def value_rows(self) -> Array:
        """Each leaf's row of `value`."""
        return self.value_row if len(self.value_row) else np.arange(len(self.cover), dtype=np.int32)

    def leaf_values(self, leaves: slice = slice(None)) -> Array:
        """[n_leaves, width]"""
        return self.value[self.value_row[leaves] if len(self.value_row) else leaves]

    def tree(self, index: int) -> "Trees":
        """One tree, whose leaves have rows of their own. It may share memory with this."""
        first, last = self.split_start[index : index + 2]
        splits, leaves = slice(first, last), slice(first + index, last + index + 1)
        return Trees(
            split_start=np.array([0, last - first]),
            output=self.output[index : index + 1],
            level_start=self.level_start[first : last + 1] - self.level_start[first],
            levels=self.levels[self.level_start[first] : self.level_start[last]],
            **{name: getattr(self, name)[splits] for name in PER_SPLIT},
            value=self.leaf_values(leaves),
            cover=self.cover[leaves],
            n_samples=self.n_samples[leaves],
        )

    def levels_of(self, split: int) -> Array:
        return self.levels[self.level_start[split] : self.level_start[split + 1]]


PER_SPLIT = ("feature", "threshold", "missing_left", "children", "gain")
OFFSETS = {"split_start": "feature", "level_start": "levels"}  # and the arrays that they point into


def join(parts: Sequence[Trees]) -> Trees:
    """The trees of all the parts, in order."""
    arrays = {name: [getattr(part, name) for part in parts] for name in Trees._fields}
    for name, into in OFFSETS.items():
        arrays[name] = [np.zeros(1, np.int64), *_shifted([own[1:] for own in arrays[name]], arrays[into])]
    if parts[0].value.shape[1] > 1:
        arrays["value_row"] = _shifted([part.value_rows() for part in parts], arrays["value"])
    else:
        arrays |= {"value": [part.leaf_values() for part in parts], "value_row": [np.empty(0, np.int32)]}
    return Trees(**{name: np.concatenate(each, dtype=each[0].dtype) for name, each in arrays.items()})


def _shifted(indices: list[Array], into: list[Array]) -> list[Array]:
    """Each part's indices into its own array, as indices into all those arrays joined."""
    return [own + before for own, before in zip(indices, accumulate(map(len, into), initial=0), strict=False)]


class Nodes(NamedTuple):
    """Every node of one tree, to be indexed by a child number: the splits, then the leaves in reverse."""

    value: Array  # a split's is the mean of its leaves', weighted by cover
    cover: Array
    n_samples: Array
    parent: Array  # -1 at the root


def all_nodes(tree: Trees) -> Nodes:
    n_splits = len(tree.feature)
    value, cover, n_samples = (
        np.concatenate([np.empty_like(leaves[:n_splits]), leaves[::-1]])
        for leaves in (tree.leaf_values(), tree.cover, tree.n_samples)
    )
    nodes = Nodes(value, cover, n_samples, np.full(len(cover), -1, np.int32))
    _sum_upwards(tree.children, nodes)
    return nodes


@kernel
def _sum_upwards(children: Array, nodes: Nodes) -> None:
    value, cover = nodes.value, nodes.cover
    for split in range(len(children) - 1, -1, -1):
        left, right = children[split, 0], children[split, 1]
        nodes.parent[left] = nodes.parent[right] = split
        nodes.n_samples[split] = nodes.n_samples[left] + nodes.n_samples[right]
        cover[split] = cover[left] + cover[right]
        share = cover[right] / cover[split]
        for k in range(value.shape[1]):
            value[split, k] = value[left, k] + share * (value[right, k] - value[left, k])
