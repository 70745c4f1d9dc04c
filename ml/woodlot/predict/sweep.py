"""Predict with small trees, by applying every split to a block of rows at once.

Each row holds a one-byte *slot*, which stands for its current node. Split i moves the rows of its own slot
that go right to slot i + 1, with a few vector instructions and no branch:

                                      slot of each row
    at the root                       0 0 0 0 0
    split 0 moves slot 0 to 1         0 1 0 1 1
    split 1 moves slot 1 to 2         0 2 0 1 2      each row's leaf value is value[slot]

The splits test the bytes of `planes.py`. `steps.py` lays them out, and tabulates the trees that allow it.
"""

import numpy as np

from woodlot.compute.jit import Array, Record, aligned_zeros, inline, kernel
from woodlot.compute.lanes import Vector, lane, load, n_lanes, splat, store, take, where, with_lane
from woodlot.compute.machine import unsigned
from woodlot.predict.planes import fill_planes
from woodlot.predict.ranks import BLOCK
from woodlot.predict.steps import IN_REGISTER, MAX_CUTS, Sweep

SMALL_BLOCK = 32  # rows
NO_SLOT = 255  # No row has it before the last step of the largest tree.
STEPS_PER_PATH = 20  # To follow one row's path takes as long as to sweep so many splits.


def add_by_sweeping(sweep: Sweep, columns: Array, raw_scores: Array) -> None:
    """raw_scores[n_outputs, n_rows] += each tree in turn, for columns[n_features, n_rows]."""
    n_planes = len(sweep.planes.table_start) - 1
    if columns.shape[1] <= SMALL_BLOCK:
        block = np.empty((n_planes + 1, SMALL_BLOCK), np.uint8)
    else:
        block = aligned_zeros((n_planes + 1, BLOCK), np.uint8)
    _sweep(sweep, columns, raw_scores, block, np.empty(BLOCK + n_planes, np.uint32))


@kernel
def _sweep(sweep: Sweep, columns: Array, raw_scores: Array, block: Array, scratch: Array) -> None:
    """`block` has room for the planes, and last for the slots."""
    ranks, has_missing = scratch[:BLOCK], scratch[BLOCK:]
    for first in range(0, columns.shape[1], block.shape[1]):
        any_missing = fill_planes(sweep.planes, columns, first, ranks, block, has_missing)
        incomplete = has_missing[: len(has_missing) * any_missing]
        if block.shape[1] == BLOCK:
            _add_trees(sweep, block, incomplete, splat(np.uint8(0), BLOCK), raw_scores, first)
        else:
            _add_trees(sweep, block, incomplete, splat(np.uint8(0), SMALL_BLOCK), raw_scores, first)


@inline
def _add_trees(
    sweep: Sweep, block: Array, has_missing: Array, zeros: Vector, raw_scores: Array, first: int
) -> None:
    """`zeros` is as long as the block. `has_missing` is per plane, or empty if no value is missing."""
    width, slots, steps, value = n_lanes(zeros), block[-1], sweep.steps, sweep.value
    n_rows, first_cut = min(width, raw_scores.shape[1] - first), len(steps) - MAX_CUTS * len(sweep.trees)
    for index in range(len(sweep.trees)):
        tree, slot, cuts = sweep.trees[index], zeros, first_cut + index * MAX_CUTS
        start, n_values = tree.first_value, tree.n_steps + 1
        if tree.n_cuts and not (len(has_missing) and _is_in_doubt(steps, cuts, tree.n_cuts, has_missing)):
            start, n_values = tree.first_tabulated, 1 << tree.n_cuts
            for cut in range(tree.n_cuts):
                slot += slot
                slot = where(_goes_right(steps[unsigned(cuts + cut)], block, zeros), slot + 1, slot)
            store(slots, 0, slot)
        elif tree.n_steps > n_rows * STEPS_PER_PATH:
            for row in range(n_rows):
                slots[row] = _follow_path(steps, tree.first_step, block, row, width)
        else:
            for split in range(tree.n_steps):
                step = steps[unsigned(tree.first_step + split)]
                # Found apart from `slot`, so that each step waits for only one comparison of the last.
                moving = where(_goes_right(step, block, zeros), zeros + step.slot, NO_SLOT)
                slot = where(slot == moving, split + 1, slot)
            store(slots, 0, slot)
        for k in range(len(value)):
            at = (tree.output + k) * raw_scores.shape[1] + first
            _add_leaves(value, k * value.shape[1] + start, n_values, slots, n_rows, raw_scores, at)


@inline
def _goes_right(step: Record, block: Array, zeros: Vector) -> Vector:
    return (load(block, step.plane * n_lanes(zeros), n_lanes(zeros)) & step.mask) > step.cut


@inline
def _is_in_doubt(steps: Array, first: int, n_cuts: int, has_missing: Array) -> bool:
    is_in_doubt = False
    for cut in range(unsigned(first), unsigned(first + n_cuts)):
        is_in_doubt |= steps[cut].is_ambiguous & (has_missing[steps[cut].plane] > 0)
    return is_in_doubt


@inline
def _follow_path(steps: Array, root: int, block: Array, row: int, width: int) -> int:
    """The slot in which one row ends."""
    split = slot = 0
    while True:
        step = steps[unsigned(root + split)]
        left, right = step.left, step.right
        goes_right = lane(load(block, step.plane * width + row, 1), 0) & step.mask > step.cut
        slot, split = (split + 1 if goes_right else slot), (right if goes_right else left)
        if not split:
            return slot


@inline
def _add_leaves(
    value: Array, start: int, n_values: int, slots: Array, n_rows: int, total: Array, at: int
) -> None:
    """total.flat[at + row] += value.flat[start + slots[row]]. A CPU's own gather would be slower."""
    n_together = n_rows & -IN_REGISTER
    for group in range(n_together // IN_REGISTER):
        row = group * IN_REGISTER
        leaves = load(value, start, IN_REGISTER)
        if n_values <= IN_REGISTER:
            leaves = take(leaves, load(slots, row, IN_REGISTER))
        else:
            for i in range(IN_REGISTER):
                leaves = with_lane(leaves, i, lane(load(value, start + slots[unsigned(row + i)], 1), 0))
        store(total, at + row, load(total, at + row, IN_REGISTER) + leaves)
    for row in range(n_together, n_rows):
        store(total, at + row, load(total, at + row, 1) + load(value, start + slots[unsigned(row)], 1))
