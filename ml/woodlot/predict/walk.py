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

from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.machine import bits_to_float, float_to_bits, prefetch, signed, unsigned
from woodlot.trees.trees import Trees

WALKERS = 256
MASK_LEVELS = 64

# All that a step reads, side by side. Children count through all the trees.
NODE = np.dtype(
    [
        ("test", np.int64),  # the threshold's bits, or a bit for each of the first 64 levels that goes left
        ("left", np.int32),
        ("right", np.int32),
        ("feature", np.uint32),
        ("missing_left", np.bool_),
        ("is_categorical", np.bool_),
    ],
    align=True,
)


class Walk(NamedTuple):
    nodes: Array  # NODE[n_splits]
    roots: Array  # int32[n_trees]
    output: Array
    value: Array
    value_row: Array
    level_start: Array
    levels: Array
    has_levels: bool


def lay_out_walk(trees: Trees, is_categorical: Array) -> Walk:
    nodes, roots = np.empty(len(trees.feature), NODE), np.empty(trees.n_trees, np.int32)
    _fill_nodes(trees, is_categorical, nodes, roots)
    leaves = trees.output, trees.value, trees.value_row
    return Walk(nodes, roots, *leaves, trees.level_start, trees.levels, bool(is_categorical.any()))


@kernel
def _fill_nodes(trees: Trees, is_categorical: Array, nodes: Array, roots: Array) -> None:
    for tree in range(len(roots)):
        first, last = trees.split_start[tree], trees.split_start[tree + 1]
        roots[tree] = first if last > first else ~(first + tree)
        for split in range(first, last):
            node, left, right = nodes[split], trees.children[split, 0], trees.children[split, 1]
            node.left = left + first if left >= 0 else left - (first + tree)
            node.right = right + first if right >= 0 else right - (first + tree)
            node.feature, node.missing_left = trees.feature[split], trees.missing_left[split]
            node.is_categorical = is_categorical[node.feature]
            node.test = 0 if node.is_categorical else float_to_bits(trees.threshold[split])
            for at in range(trees.level_start[split], trees.level_start[split + 1]):
                if trees.levels[at] < MASK_LEVELS:
                    node.test |= 1 << trees.levels[at]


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
        node = walk.nodes[unsigned(split)]
        is_left = goes_left(walk, split, columns[node.feature, unsigned(row)])
        child = node.right + (node.left - node.right) * is_left  # arithmetic, lest it become a branch
        reached[unsigned(walker)] = splits[unsigned(n_kept)] = child
        rows[unsigned(n_kept)], walkers[unsigned(n_kept)] = row, walker
        n_kept += child >= 0
        prefetch(walk.nodes, max(child, 0))
    return n_kept


@inline
def value_row(walk: Walk, leaf: int) -> int:
    return unsigned(walk.value_row[unsigned(leaf)] if len(walk.value_row) else leaf)


@inline
def goes_left(walk: Walk, split: int, value: float) -> bool:
    node = walk.nodes[unsigned(split)]
    is_left = value < bits_to_float(node.test)
    if walk.has_levels:
        level = signed(value if node.is_categorical & (value >= 0) & (value < 2.0**31) else -1.0)
        in_mask = (level >= 0) & ((node.test >> (level & (MASK_LEVELS - 1))) & 1 == 1)
        is_left = (in_mask & node.is_categorical) | (is_left & (not node.is_categorical))
        if level >= MASK_LEVELS:
            is_left = _is_listed(walk, split, level)
    return bool(is_left | ((value != value) & node.missing_left))


@inline
def _is_listed(walk: Walk, split: int, level: int) -> bool:
    at, remaining = walk.level_start[split], walk.level_start[split + 1] - walk.level_start[split]
    while remaining > 1:
        at += (remaining >> 1) * (walk.levels[unsigned(at + (remaining >> 1))] <= level)
        remaining -= remaining >> 1
    return bool(remaining == 1 and walk.levels[at] == level)
