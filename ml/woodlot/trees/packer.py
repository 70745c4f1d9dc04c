"""Turn `Trees` into `PackedTrees`."""

from collections import defaultdict

import numpy as np

from woodlot.compute.distinct import Distinct
from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.machine import float_to_bits, unsigned
from woodlot.trees.packed import (
    BOTH_ARE_LEAVES,
    FLAG_BITS,
    LEFT_IS_LEAF,
    LIST,
    MASK,
    MASK_LEVELS,
    NODE,
    TEST,
    THRESHOLD,
    PackedTrees,
)
from woodlot.trees.trees import Trees

MAX_MASKED_LEVEL = MASK_LEVELS * 2**16 - 1


class Packer:
    """Packs parts as they come, so that they need not all be kept until the end."""

    def __init__(self, is_categorical: Array, width: int, shares_values: bool, narrows: bool) -> None:
        """`shares_values` keeps each distinct row of values once. `narrows` rounds a cover to 7 digits."""
        self._is_categorical, self._narrows = is_categorical, narrows
        self._tests, self._values = Distinct(2), Distinct(width) if shares_values else None
        self._parts: dict[str, list[Array]] = defaultdict(list)
        self._gain = np.zeros(len(is_categorical))
        self._n_splits = self._n_leaves = self._n_lists = self._n_listed = 0

    def add(self, part: Trees) -> None:
        nodes, old_leaf = np.empty(part.n_splits, NODE), np.empty(len(part.cover), np.int64)
        room = np.empty((2, 2 * part.n_splits + 1), np.int32)
        _link(part, self._add_tests(part), self._n_splits, self._n_leaves, room, nodes, old_leaf)
        cover, n_samples = part.cover[old_leaf], part.n_samples[old_leaf]
        self._keep(
            split_start=part.split_start[:-1] + self._n_splits,
            output=part.output,
            nodes=nodes.view(np.int32).reshape(-1, 2),
            cover=_narrowed(cover) if self._narrows else cover,
            n_samples=_narrowed(n_samples) if self._narrows else n_samples,
        )
        value_rows = part.value_row[old_leaf] if len(part.value_row) else old_leaf
        if self._values:
            self._keep(value_row=self._values.number(part.value.view(np.int64))[value_rows])
        else:
            self._keep(value=part.value.take(value_rows, axis=0))
        self._n_splits, self._n_leaves = self._n_splits + len(nodes), self._n_leaves + len(cover)

    def trees(self) -> PackedTrees:
        """Once, after the last part."""
        self._keep(split_start=np.array([self._n_splits]), list_start=np.array([self._n_listed]))
        if self._values:
            self._keep(value=self._values.rows.view(np.float64))
        else:
            self._keep(value_row=np.empty(0, np.int32))
        arrays = {name: np.concatenate(self._parts.pop(name)) for name in list(self._parts)}
        return PackedTrees(**arrays, tests=self._tests.rows.copy(), feature_gain=self._gain)

    def _add_tests(self, part: Trees) -> Array:
        """The number of each split's test."""
        tests, list_start = np.empty(part.n_splits, TEST), np.empty(part.n_splits, np.int64)
        listed = np.empty_like(part.levels)
        n_lists, n_listed = _describe(
            part, self._is_categorical, self._n_lists, tests, list_start, listed, self._gain
        )
        self._keep(list_start=list_start[:n_lists] + self._n_listed, listed=listed[:n_listed].copy())
        self._n_lists, self._n_listed = self._n_lists + n_lists, self._n_listed + n_listed
        return self._tests.number(tests.view(np.int64).reshape(-1, 2))

    def _keep(self, **arrays: Array) -> None:
        for name, array in arrays.items():
            self._parts[name].append(array)


def pack(trees: Trees | PackedTrees, is_categorical: Array) -> PackedTrees:
    """With every value and cover as it is."""
    if isinstance(trees, PackedTrees):
        return trees
    packer = Packer(is_categorical, trees.value.shape[1], len(trees.value_row) > 0, narrows=False)
    packer.add(trees)
    return packer.trees()


def _narrowed(positive: Array) -> Array:
    most = positive.max()
    if most < 2**32 and ((whole := positive.astype(np.min_scalar_type(int(most)))) == positive).all():
        return whole
    return positive.astype(np.float32) if most < np.finfo(np.float32).max else positive


@kernel
def _describe(
    trees: Trees,
    is_categorical: Array,
    first_list: int,
    tests: Array,
    list_start: Array,
    listed: Array,
    feature_gain: Array,
) -> tuple[int, int]:
    """Write each split's test. Returns how many lists that took, and how many levels they hold."""
    n_lists = n_listed = 0
    for split in range(len(tests)):
        test, feature = tests[split], unsigned(trees.feature[split])
        test.feature, test.missing_left, test.block = feature, trees.missing_left[split], 0
        test.kind = MASK if is_categorical[feature] else THRESHOLD
        test.operand = 0 if is_categorical[feature] else float_to_bits(trees.threshold[split])
        feature_gain[feature] += trees.gain[split]
        levels = trees.levels[trees.level_start[split] : trees.level_start[split + 1]]
        if not len(levels):
            continue
        if _fit_one_mask(levels):
            test.block = levels[0] // MASK_LEVELS
            for i in range(len(levels)):
                test.operand |= 1 << (levels[i] % MASK_LEVELS)
        else:
            test.kind, test.operand, list_start[n_lists] = LIST, first_list + n_lists, n_listed
            for i in range(len(levels)):
                listed[unsigned(n_listed + i)] = levels[i]
            n_lists, n_listed = n_lists + 1, n_listed + len(levels)
    return n_lists, n_listed


@inline
def _fit_one_mask(levels: Array) -> bool:
    return bool(levels[0] // MASK_LEVELS == levels[-1] // MASK_LEVELS and levels[-1] <= MAX_MASKED_LEVEL)


@kernel
def _link(
    trees: Trees, tests: Array, first_split: int, first_leaf: int, room: Array, nodes: Array, old_leaf: Array
) -> None:
    """Renumber the splits and leaves, as they will count after `first_split` and `first_leaf` others.

    `size` and `number` are indexed by an old child, so a leaf's entry is at their end, and needs no branch.
    """
    size, number, n_leaves = room[0], room[1], 0  # the splits at and below a node, and its new number
    for tree in range(len(trees.output)):
        root = trees.split_start[tree]
        children = trees.children[root : trees.split_start[tree + 1]]
        for leaf in range(len(children) + 1):
            size[~leaf] = 0
        for split in range(len(children) - 1, -1, -1):
            size[split] = 1 + size[children[split, 0]] + size[children[split, 1]]
        number[0] = root if len(children) else ~n_leaves
        n_leaves += not len(children)
        for split in range(len(children)):
            at, left, right = number[split], children[split, 0], children[split, 1]
            number[left] = ~n_leaves if left < 0 else at + 1
            n_leaves += left < 0
            number[right] = ~n_leaves if right < 0 else at + 1 + size[left]
            n_leaves += right < 0
            flags = LEFT_IS_LEAF * (left < 0) + BOTH_ARE_LEAVES * ((left & right) < 0)
            link = number[left if left < 0 else right]
            node = nodes[unsigned(at)]
            node.test = tests[root + split] << FLAG_BITS | flags
            node.link = link + (first_split if link >= 0 else -first_leaf)
        for leaf in range(len(children) + 1):
            old_leaf[unsigned(~number[~leaf if len(children) else 0])] = root + tree + leaf
