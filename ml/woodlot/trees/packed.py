"""Trees in about a third of the bytes. A forest is stored like this, and every model is walked like this.

Many splits make the same *test*, so each distinct test is kept once. Splits are numbered depth first and twin
leaves in a row, so one child of a split is implied, and a *node* has only to link to the other:

    children         left           right
    split, split     the next one   link
    split, leaf      the next one   link
    leaf, split      link           the next one      LEFT_IS_LEAF
    leaf, leaf       link           the next leaf     LEFT_IS_LEAF and BOTH_ARE_LEAVES

A child is a split or `~leaf`, as in `Trees`, but here both count through all the trees.
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.machine import lowest_set_bit, signed, unsigned
from woodlot.trees.trees import Trees

LEFT_IS_LEAF, BOTH_ARE_LEAVES, FLAG_BITS = 1, 2, 2
NODE = np.dtype([("test", np.uint32), ("link", np.int32)])  # the flags are the lowest bits of `test`

THRESHOLD, MASK, LIST = range(3)
MASK_BITS = 6
MASK_LEVELS = 1 << MASK_BITS
TEST = np.dtype(
    [
        # By kind: the threshold's bits, a bit for each level of `block` that goes left, or the list's number.
        ("operand", np.int64),
        ("feature", np.uint32),
        ("block", np.uint16),  # a mask's first level ÷ MASK_LEVELS
        ("kind", np.uint8),
        ("missing_left", np.bool_),
    ]
)


class Conditions(NamedTuple):
    """Tests, laid out as those of the splits of `Trees`."""

    feature: Array
    threshold: Array
    missing_left: Array
    level_start: Array
    levels: Array


class PackedTrees(NamedTuple):
    """Fields without a comment are as in `Trees`."""

    split_start: Array
    output: Array
    nodes: Array  # int32[n_splits, 2]: the bits of a NODE
    tests: Array  # int64[n_tests, 2]: the bits of a TEST
    list_start: Array  # int64[n_lists + 1], into `listed`. A list belongs to one split.
    listed: Array  # int32: the levels of the tests that no mask can hold
    value: Array
    value_row: Array
    cover: Array  # in a forest, float32 or the narrowest unsigned type that holds it
    n_samples: Array  # likewise
    feature_gain: Array  # float64[n_features]: the sum over each feature's splits

    @property
    def n_trees(self) -> int:
        return len(self.output)

    @property
    def n_splits(self) -> int:
        return len(self.nodes)

    @property
    def node_records(self) -> Array:
        return self.nodes.view(NODE)[:, 0]

    @property
    def test_records(self) -> Array:
        return self.tests.view(TEST)[:, 0]

    @property
    def feature(self) -> Array:
        """int32[n_splits], made anew at each use."""
        return np.asarray(self.test_records["feature"].astype(np.int32)[self.test_numbers()])

    def test_numbers(self, splits: slice = slice(None)) -> Array:
        return np.asarray(self.node_records["test"][splits] >> FLAG_BITS)

    def gain_by_feature(self, n_features: int) -> Array:
        return self.feature_gain[:n_features]

    def value_rows(self) -> Array:
        return self.value_row if len(self.value_row) else np.arange(len(self.cover), dtype=np.int32)

    def conditions(self, tests: Array | slice = slice(None)) -> Conditions:
        chosen = self.tests[tests].view(TEST)[:, 0]
        level_start = np.zeros(len(chosen) + 1, np.int64)
        _list_levels(chosen, self.list_start, self.listed, level_start, np.empty(0, np.int32))
        levels = np.empty(level_start[-1], np.int32)
        _list_levels(chosen, self.list_start, self.listed, level_start, levels)
        threshold = np.where(chosen["kind"] == THRESHOLD, chosen["operand"], 0).view(np.float64)
        feature, missing_left = chosen["feature"].astype(np.int32), chosen["missing_left"].copy()
        return Conditions(feature, threshold, missing_left, level_start, levels)

    def children(self, first: int, last: int) -> Array:
        """Of the trees `first:last`, as in `Trees`."""
        children = np.empty((self.split_start[last] - self.split_start[first], 2), np.int32)
        _list_children(self.node_records, self.split_start, first, last, children)
        return children

    def tree(self, index: int) -> Trees:
        return self._unpack(index, index + 1).tree(0)

    def unpacked(self) -> Trees:
        return self._unpack(0, self.n_trees)

    def _unpack(self, first: int, last: int) -> Trees:
        """The gains of single splits are not kept, and come back as 0."""
        starts = self.split_start[first : last + 1]
        splits, leaves = slice(starts[0], starts[-1]), slice(starts[0] + first, starts[-1] + last)
        return Trees(
            split_start=starts - starts[0],
            output=self.output[first:last],
            children=self.children(first, last),
            gain=np.zeros(starts[-1] - starts[0]),
            **self.conditions(self.test_numbers(splits))._asdict(),
            value=self.value if len(self.value_row) else self.value[leaves],
            value_row=self.value_row[leaves],
            cover=self.cover[leaves].astype(np.float64),
            n_samples=self.n_samples[leaves].astype(np.int32),
        )


@inline
def child_of(nodes: Array, split: int, is_left: bool) -> int:
    """By arithmetic, lest it become a branch."""
    node = nodes[unsigned(split)]
    flags, link = signed(node.test), signed(node.link)
    implied = link - 1 if flags & BOTH_ARE_LEAVES else split + 1
    return int(link + (implied - link) * ((flags ^ signed(is_left)) & LEFT_IS_LEAF))


@inline
def test_number(nodes: Array, split: int) -> int:
    return unsigned(nodes[unsigned(split)].test) >> unsigned(FLAG_BITS)


@kernel
def _list_children(nodes: Array, split_start: Array, first: int, last: int, children: Array) -> None:
    for tree in range(first, last):
        root = split_start[tree]
        for split in range(root, split_start[tree + 1]):
            for side in range(2):
                child = child_of(nodes, split, side == 0)
                # A link to another tree must not come out as a child in this one.
                own = max(child - root, 0) if child >= 0 else min(child + root + tree, 0)
                children[unsigned(split - split_start[first]), side] = own


@kernel
def _list_levels(tests: Array, list_start: Array, listed: Array, level_start: Array, levels: Array) -> None:
    """With no room in `levels` it only counts them."""
    n_levels = 0
    for i in range(len(tests)):
        test = tests[i]
        mask = test.operand if test.kind == MASK else 0
        while mask:
            if len(levels):
                levels[n_levels] = test.block * MASK_LEVELS + lowest_set_bit(mask)
            n_levels, mask = n_levels + 1, mask & (mask - 1)
        if test.kind == LIST:
            for at in range(list_start[test.operand], list_start[test.operand + 1]):
                if len(levels):
                    levels[n_levels] = listed[at]
                n_levels += 1
        level_start[i + 1] = n_levels
