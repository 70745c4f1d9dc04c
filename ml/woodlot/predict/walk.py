"""Walk rows down trees of any size, one node at a time.

A *walker* is one row in one tree. Up to 256 of them take a step in turn, so that their cache misses overlap.
Those that reach a leaf are dropped from the first three rows of the scratch space, int32[4, WALKERS]:

    scratch[0]   the split that each active walker is at
    scratch[1]   its row
    scratch[2]   its number
    scratch[3]   by walker number: the last child reached, which in the end is a leaf
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, Record, inline, kernel
from woodlot.compute.machine import bits_to_float, prefetch, signed, unsigned
from woodlot.trees.packed import LIST, MASK_BITS, MASK_LEVELS, THRESHOLD, PackedTrees, child_of, test_number

WALKERS = 256


class Walk(NamedTuple):
    """What kernels read of `PackedTrees`, whose memory it shares."""

    nodes: Array  # NODE[n_splits]
    tests: Array  # TEST[n_tests]
    roots: Array  # int32[n_trees]
    output: Array
    value: Array
    value_row: Array
    list_start: Array
    listed: Array
    has_levels: bool


def lay_out_walk(trees: PackedTrees, is_categorical: Array) -> Walk:
    first = trees.split_start[:-1]
    roots = np.where(np.diff(trees.split_start), first, ~(first + np.arange(trees.n_trees))).astype(np.int32)
    leaves, lists = (trees.output, trees.value, trees.value_row), (trees.list_start, trees.listed)
    return Walk(trees.node_records, trees.test_records, roots, *leaves, *lists, bool(is_categorical.any()))


def add_by_walking(walk: Walk, columns: Array, raw_scores: Array) -> None:
    """raw_scores[n_outputs, n_rows] += each tree in turn, for columns[n_features, n_rows]."""
    _walk(walk, columns, raw_scores, np.empty((4, WALKERS), np.int32))


@kernel
def _walk(walk: Walk, columns: Array, raw_scores: Array, scratch: Array) -> None:
    """Many rows go down one tree together; a few rows go down several trees."""
    n_rows, n_trees, reached = columns.shape[1], len(walk.roots), scratch[3]
    trees_at_once = max(1, WALKERS // max(n_rows, 1))
    for first_tree in range(0, n_trees, trees_at_once):
        trees = range(first_tree, min(first_tree + trees_at_once, n_trees))
        for first_row in range(0, n_rows, WALKERS):
            rows = range(unsigned(first_row), unsigned(min(first_row + WALKERS, n_rows)))
            walker = n_walking = 0
            for tree in trees:
                for row in rows:
                    reached[walker] = scratch[0, n_walking] = walk.roots[tree]
                    scratch[1, n_walking], scratch[2, n_walking] = row, walker
                    walker, n_walking = walker + 1, n_walking + (walk.roots[tree] >= 0)
            while n_walking:
                n_walking = _step(walk, columns, scratch, n_walking)
            for walker, tree in enumerate(trees):
                own = reached[walker * len(rows) : (walker + 1) * len(rows)]
                add_leaves(walk, tree, own, raw_scores, first_row)


@inline
def add_leaves(walk: Walk, tree: int, leaves: Array, raw_scores: Array, first_row: int) -> None:
    """Add a leaf, given as a child, to each row from `first_row` on. Overwrites `leaves`."""
    for i in range(len(leaves)):
        leaves[i] = value_row(walk, ~leaves[i])
    for k in range(walk.value.shape[1]):
        total = raw_scores[unsigned(walk.output[tree] + k), unsigned(first_row) :]
        for i in range(len(leaves)):
            total[i] += walk.value[unsigned(leaves[i]), k]


@inline
def _step(walk: Walk, columns: Array, scratch: Array, n_walking: int) -> int:
    """Move every walker down one split, and drop those that reach a leaf. Returns how many go on."""
    splits, rows, walkers, reached = scratch[0], scratch[1], scratch[2], scratch[3]
    n_kept = 0
    for i in range(n_walking):
        split, row, walker = splits[i], rows[i], walkers[i]
        is_left = goes_left(walk, split, columns[feature_of(walk, split), unsigned(row)])
        child = child_of(walk.nodes, split, is_left)
        reached[unsigned(walker)] = splits[unsigned(n_kept)] = child
        rows[unsigned(n_kept)], walkers[unsigned(n_kept)] = row, walker
        n_kept += child >= 0
        prefetch(walk.nodes, max(child, 0))
    return n_kept


@inline
def value_row(walk: Walk, leaf: int) -> int:
    return unsigned(walk.value_row[unsigned(leaf)] if len(walk.value_row) else leaf)


@inline
def feature_of(walk: Walk, split: int) -> int:
    return unsigned(walk.tests[test_number(walk.nodes, split)].feature)


@inline
def goes_left(walk: Walk, split: int, value: float) -> bool:
    test = walk.tests[test_number(walk.nodes, split)]
    return sends_left(walk, test, test.kind, value)


@inline
def sends_left(walk: Walk, test: Record, kind: int, value: float) -> bool:
    """`kind` is the test's. A loop that gives it as a constant is compiled for that kind alone."""
    is_left = value < bits_to_float(test.operand)
    if walk.has_levels:
        is_number = kind == THRESHOLD
        level = signed(value if (value >= 0) & (value < 2.0**31) else -1.0)
        in_mask = (level >> MASK_BITS == test.block) & (
            (test.operand >> (level & (MASK_LEVELS - 1))) & 1 == 1
        )
        is_left = (in_mask & (not is_number)) | (is_left & is_number)
        if kind == LIST:
            is_left = _is_listed(walk, test.operand, level)
    return bool(is_left | ((value != value) & test.missing_left))


@inline
def _is_listed(walk: Walk, number: int, level: int) -> bool:
    at, remaining = walk.list_start[number], walk.list_start[number + 1] - walk.list_start[number]
    while remaining > 1:
        at += (remaining >> 1) * (walk.listed[unsigned(at + (remaining >> 1))] <= level)
        remaining -= remaining >> 1
    return bool(remaining == 1 and walk.listed[at] == level)
