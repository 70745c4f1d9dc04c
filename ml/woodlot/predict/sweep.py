"""Predict many rows with small trees, by applying every split to a block of rows at once.

Each row holds a one-byte *slot*, which stands for its current node. Split i moves the rows of its own slot
that go right to slot i + 1, with a few vector instructions and no branch:

                                      slot of each row
    at the root                       0 0 0 0 0
    split 0 moves slot 0 to 1         0 1 0 1 1
    split 1 moves slot 1 to 2         0 2 0 1 2      each row's leaf value is value[slot]

Splits test bytes, not floats. A value is ranked (see `ranks.py`), and lookup tables turn the rank into one
byte in each of its feature's *planes*, uint8[n_planes, BLOCK]. A row goes right if byte & mask > cut.

    numeric plane    up to 254 thresholds. The byte counts those reached; a missing value is 0 or 255.
    category plane   up to 8 splits. The byte has a bit for each, which is set if the level goes right.
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.lanes import load, splat, store, where
from woodlot.compute.machine import unsigned
from woodlot.predict.ranks import BLOCK, Edges, find_edges, rank_values, ranks_going_right
from woodlot.trees.packed import PackedTrees
from woodlot.trees.trees import Trees

MAX_LEAVES = 256  # a slot is a byte
PLANE_THRESHOLDS = 254
MAX_TABLE_BYTES = 1 << 26

STEP = np.dtype(
    [("plane", np.uint32), ("mask", np.uint8), ("cut", np.uint8), ("slot", np.uint8), ("new_slot", np.uint8)]
)


class Sweep(NamedTuple):
    edges: Edges
    plane_start: Array  # per used feature: its first plane
    table_start: Array  # per plane, into `tables`
    tables: Array  # uint8: the byte for a missing value, then for each rank
    steps: Array  # STEP[n_splits]
    split_start: Array
    output: Array
    value: Array  # [width, n_leaves], each tree's by slot


def lay_out_sweep(given: Trees | PackedTrees, is_categorical: Array) -> Sweep | None:
    """None when the trees are too large for this layout."""
    if not given.n_splits or np.diff(given.split_start).max() >= MAX_LEAVES:
        return None
    if len(given.value_row) and 8 * len(given.cover) * given.value.shape[1] > MAX_TABLE_BYTES:
        return None  # Here each leaf needs values of its own.
    trees = given.unpacked()
    steps, (edges, groups) = np.zeros(len(trees.feature), STEP), find_edges(trees, is_categorical)
    tables: list[Array] = []
    plane_start, room = [0], MAX_TABLE_BYTES
    for used, splits in enumerate(groups):
        find_planes = _level_planes if is_categorical[edges.features[used]] else _number_planes
        if (planes := find_planes(trees, splits, edges.of(used), room)) is None:
            return None
        steps["plane"][splits] = planes.plane + plane_start[-1]
        steps["mask"][splits], steps["cut"][splits] = planes.mask, planes.cut
        tables.extend(planes.tables)
        plane_start.append(len(tables))
        room -= planes.tables.size
    leaf_values = trees.leaf_values()
    value = np.empty(leaf_values.shape[::-1])
    _assign_slots(trees._replace(value=leaf_values), steps, value)
    return Sweep(
        edges=edges,
        plane_start=np.array(plane_start),
        table_start=np.cumsum([0, *map(len, tables)]),
        tables=np.concatenate(tables),
        steps=steps,
        split_start=trees.split_start,
        output=trees.output,
        value=value,
    )


class Planes(NamedTuple):
    """One feature's tables, and the test of each of its splits."""

    tables: Array  # uint8[n_planes, len(edges) + 2]
    plane: Array
    mask: Array | int
    cut: Array | int


def _number_planes(trees: Trees, splits: Array, edges: Array, room: int) -> Planes | None:
    rank = np.searchsorted(edges, trees.threshold[splits])
    kinds, plane = np.unique(rank // PLANE_THRESHOLDS * 2 + trees.missing_left[splits], return_inverse=True)
    if len(kinds) * len(edges) > room:
        return None
    ranks = np.arange(-1, len(edges) + 1)
    tables = np.clip(ranks - (kinds // 2 * PLANE_THRESHOLDS)[:, None], 0, PLANE_THRESHOLDS).astype(np.uint8)
    tables[:, 0] = np.where(kinds % 2, 0, 255)
    return Planes(tables, plane, 255, rank % PLANE_THRESHOLDS)


def _level_planes(trees: Trees, splits: Array, edges: Array, room: int) -> Planes | None:
    if len(splits) * len(edges) > room:
        return None
    tables = np.packbits(ranks_going_right(trees, splits, edges), axis=0, bitorder="little")
    index = np.arange(len(splits))
    return Planes(tables, index // 8, 1 << index % 8, 0)


@kernel
def _assign_slots(trees: Trees, steps: Array, value: Array) -> None:
    """A left child keeps its parent's slot, and the right child of split i takes slot i + 1."""
    for tree in range(len(trees.output)):
        first, last = trees.split_start[tree], trees.split_start[tree + 1]
        for k in range(len(value)):
            value[k, first + tree] = trees.value[first + tree, k]  # a tree may be one leaf
        for split in range(first, last):
            steps[split].new_slot = split - first + 1
            for side in range(2):
                child, slot = (
                    trees.children[split, side],
                    steps[split].new_slot if side else steps[split].slot,
                )
                if child >= 0:
                    steps[first + child].slot = slot
                else:
                    for k in range(len(value)):
                        value[k, first + tree + slot] = trees.value[first + tree + ~child, k]


def add_by_sweeping(sweep: Sweep, columns: Array, raw_scores: Array) -> None:
    """raw_scores[n_outputs, n_rows] += each tree in turn, for columns[n_features, n_rows]."""
    planes = np.zeros((len(sweep.table_start) - 1, BLOCK), np.uint8)
    _sweep(sweep, columns, raw_scores, planes, np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint8))


@kernel
def _sweep(
    sweep: Sweep, columns: Array, raw_scores: Array, planes: Array, ranks: Array, slots: Array
) -> None:
    for start in range(0, columns.shape[1], BLOCK):
        for used in range(len(sweep.edges.features)):
            values = columns[sweep.edges.features[used], start : start + BLOCK]
            _fill_planes(sweep, used, values, ranks, planes)
        for tree in range(len(sweep.output)):
            first = sweep.split_start[tree]
            slot = splat(np.uint8(0), BLOCK)
            for split in range(unsigned(first), unsigned(sweep.split_start[tree + 1])):
                step = sweep.steps[split]
                goes_right = (load(planes, step.plane * BLOCK, BLOCK) & step.mask) > step.cut
                slot = where((slot == step.slot) & goes_right, step.new_slot, slot)
            store(slots, 0, slot)
            for k in range(len(sweep.value)):
                total, value = (
                    raw_scores[sweep.output[tree] + k, start : start + BLOCK],
                    sweep.value[k, first + tree :],
                )
                for row in range(len(total)):
                    total[row] += value[slots[row]]


@inline
def _fill_planes(sweep: Sweep, used: int, values: Array, ranks: Array, planes: Array) -> None:
    rank_values(sweep.edges, used, values, ranks)
    for plane in range(sweep.plane_start[used], sweep.plane_start[used + 1]):
        table, own = sweep.tables[sweep.table_start[plane] :], planes[plane]
        for row in range(len(values)):
            own[row] = table[ranks[row]]
