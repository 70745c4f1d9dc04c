"""Predict many rows with deep trees. Memory access is the main cost, so rows and splits are made small.

Each value becomes a 16-bit rank (see `ranks.py`), and each split of the tree at hand a 16-byte RANKED_NODE:

    ranks: uint16[n_blocks, n_used_features, BLOCK]      one block's rows lie together

Every block goes down one tree before any goes down the next, so each tree is read from memory once. Meanwhile
the next block and a part of the next tree are prefetched.
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, aligned_zeros, inline, kernel
from woodlot.compute.lanes import lane, load
from woodlot.compute.machine import prefetch, signed, unsigned
from woodlot.predict.ranks import BLOCK, Edges, find_used, lay_out_edges, rank_values, ranks_going_right
from woodlot.predict.top_nodes import TopNodes, find_top_nodes, sweep_top_nodes
from woodlot.predict.walk import Walk, add_leaves
from woodlot.trees.packed import THRESHOLD, PackedTrees, child_of, test_number

MAX_RANK = 2**16 - 1
MAX_LEVEL_BITS = 1 << 28
STEPS_AT_ONCE = 3  # between checks for rows that have reached a leaf
MAX_FETCHED_FEATURES = 64  # with more, a tree reads too little of a block to repay prefetching it
LINE = 64  # bytes

RANKED_NODE = np.dtype(
    [
        ("children", np.int32, 2),  # a split of this tree, or a leaf as in `Walk`
        ("test", np.uint32),  # right if rank − lowest > test, unsigned; for a category, its first bit
        ("used", np.uint16),  # the feature's index in `Edges.features`
        ("lowest", np.uint8),  # 1 wraps a missing value round to the right
        ("is_categorical", np.bool_),
    ]
)


class Descent(NamedTuple):
    edges: Edges
    top: TopNodes
    ranked_tests: Array  # uint32[n_tests]: as `RANKED_NODE.test`
    used_as: Array  # per feature, as `RANKED_NODE.used`
    split_start: Array
    goes_right: Array  # uint8: for each test of a category, a bit for each rank


def lay_out_descent(trees: PackedTrees, walk: Walk, is_categorical: Array) -> Descent | None:
    """None when the features have too many thresholds or levels for this layout."""
    if not trees.n_splits:
        return None
    conditions = trees.conditions()
    features = find_used(conditions, is_categorical)
    n_bits = sum(
        (len(edges) + 2) * len(tests) for feature, tests, edges in features if is_categorical[feature]
    )
    if max(len(features), *(len(used.edges) + 2 for used in features)) > MAX_RANK or n_bits > MAX_LEVEL_BITS:
        return None
    ranked_tests, bits = np.empty(len(trees.tests), np.uint32), [np.empty(0, np.uint8)]
    for used in features:
        tests = used.tests
        if is_categorical[used.feature]:
            ranked_tests[tests] = 8 * sum(map(len, bits)) + (len(used.edges) + 2) * np.arange(len(tests))
            bits.append(np.packbits(ranks_going_right(conditions, used), None, "little"))
        else:  # the highest rank below the threshold is n_below + 1, from which `lowest` is taken
            n_below = np.searchsorted(used.edges, conditions.threshold[tests])
            ranked_tests[tests] = n_below + conditions.missing_left[tests]
    edges = lay_out_edges(features)
    used_as = np.searchsorted(edges.features, np.arange(len(is_categorical)))
    top = find_top_nodes(trees, walk)
    return Descent(edges, top, ranked_tests, used_as, trees.split_start, np.concatenate(bits))


def new_ranks(descent: Descent, n_rows: int) -> Array:
    """uint16[block, used feature, row]"""
    return np.empty((-(-n_rows // BLOCK), len(descent.edges.features), BLOCK), np.uint16)


def fill_ranks(descent: Descent, columns: Array, ranks: Array) -> None:
    """Rank columns[n_features, n_rows] into the first blocks of `ranks`."""
    _fill_ranks(descent.edges, columns, ranks, np.empty(BLOCK, np.uint32))


@kernel
def _fill_ranks(edges: Edges, columns: Array, ranks: Array, spare: Array) -> None:
    for used in range(len(edges.features)):
        for start in range(0, columns.shape[1], BLOCK):
            values, own = columns[edges.features[used], start : start + BLOCK], ranks[start // BLOCK, used]
            rank_values(edges, used, values, spare)
            for row in range(len(values)):
                own[row] = spare[row]


def add_by_descending(descent: Descent, walk: Walk, ranks: Array, raw_scores: Array) -> None:
    """raw_scores[n_outputs, n_rows] += each tree in turn."""
    ranked_nodes = aligned_zeros((np.diff(descent.split_start).max(),), RANKED_NODE)
    scratch, slots = np.empty((3, BLOCK), np.int32), np.empty(BLOCK, np.uint16)
    _descend(descent, walk, ranks, raw_scores, ranked_nodes, scratch, slots)


@kernel
def _descend(
    descent: Descent,
    walk: Walk,
    ranks: Array,
    raw_scores: Array,
    ranked_nodes: Array,
    scratch: Array,
    slots: Array,
) -> None:
    splits, rows, reached = scratch[0], scratch[1], scratch[2]
    for tree in range(len(walk.roots)):
        _rank_tree(descent, walk, tree, ranked_nodes)
        for start in range(0, raw_scores.shape[1], BLOCK):
            block, n_rows = start // BLOCK, min(BLOCK, raw_scores.shape[1] - start)
            _fetch_ahead(descent, walk, ranks, tree, block)
            sweep_top_nodes(descent.top, tree, ranked_nodes, ranks[block], slots, splits[:n_rows])
            for row in range(n_rows):
                rows[row] = row
            n_walking = n_rows
            while n_walking:
                for _ in range(STEPS_AT_ONCE):
                    _step(descent, ranked_nodes, ranks[block], splits[:n_walking], rows)
                n_walking = _drop_arrivals(splits[:n_walking], rows, reached)
            add_leaves(walk, tree, reached[:n_rows], raw_scores, start)


@inline
def _rank_tree(descent: Descent, walk: Walk, tree: int, ranked_nodes: Array) -> None:
    root = descent.split_start[tree]
    for split in range(root, descent.split_start[tree + 1]):
        ranked, number = ranked_nodes[unsigned(split - root)], test_number(walk.nodes, split)
        for side in range(2):
            child = child_of(walk.nodes, split, side == 0)
            ranked.children[side] = child - root if child >= 0 else child
        test = walk.tests[number]
        ranked.test, ranked.used = descent.ranked_tests[number], descent.used_as[test.feature]
        ranked.lowest, ranked.is_categorical = not test.missing_left, test.kind != THRESHOLD


@inline
def _step(descent: Descent, ranked_nodes: Array, ranks: Array, splits: Array, rows: Array) -> None:
    """Move each row down one split. One that is at a leaf stays there."""
    goes_right = descent.goes_right
    for i in range(len(splits)):
        ranked = ranked_nodes[unsigned(max(splits[i], 0))]
        rank = unsigned(lane(load(ranks, ranked.used * BLOCK + rows[i], 1), 0))
        side = unsigned(rank - unsigned(ranked.lowest) > ranked.test)
        if len(goes_right):
            bit = (rank + unsigned(ranked.test)) * unsigned(ranked.is_categorical)
            by_level = (goes_right[bit >> unsigned(3)] >> (bit & unsigned(7))) & unsigned(1)
            side = by_level if ranked.is_categorical else side
        child = ranked.children[side]
        splits[i] = child if splits[i] >= 0 else splits[i]


@inline
def _drop_arrivals(splits: Array, rows: Array, reached: Array) -> int:
    n_kept = 0
    for i in range(len(splits)):
        split, row = splits[i], rows[i]
        reached[unsigned(row)] = splits[unsigned(n_kept)] = split
        rows[unsigned(n_kept)] = row
        n_kept += split >= 0
    return n_kept


@inline
def _fetch_ahead(descent: Descent, walk: Walk, ranks: Array, tree: int, block: int) -> None:
    """The next block, and this block's share of the next tree."""
    size = ranks.shape[1] * BLOCK
    for at in range(0, size if ranks.shape[1] <= MAX_FETCHED_FEATURES else 0, LINE // ranks.itemsize):
        prefetch(ranks, (block + 1) * size + at)
    first, last = descent.split_start[tree + 1], descent.split_start[min(tree + 2, len(walk.roots))]
    # With fewer rows than splits, most of the tree will not be visited.
    share = signed((last - first) // len(ranks) + 1) if len(ranks) * BLOCK > (last - first) // 4 else 0
    for split in range(first + block * share, first + (block + 1) * share, LINE // walk.nodes.itemsize):
        prefetch(walk.nodes, split)
        if len(walk.value_row):
            prefetch(walk.value_row, split + tree)
        else:
            prefetch(walk.value, split + tree)
