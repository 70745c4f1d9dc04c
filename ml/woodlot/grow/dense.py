"""Histograms of all the one-byte features at once, as boosting needs them.

A row's statistics are bit fields of one int64, so that one addition updates a cell:

    bit 63             sum_shift       weight_shift = 13       0
        │ sum, signed      │    weight     │       count       │

The fields cannot overflow within PACKED_ROWS rows. So a histogram, int64[3, n_cells], takes one of two forms:

                 up to PACKED_ROWS rows      more rows
    plane 0      sum │ weight │ count        count
    plane 1      unused                      weight
    plane 2      unused                      sum

Uneven weights need more bits. Then each row has a second word for its sum, and no histogram is packed.
Every sum is below 2**51.
"""

from typing import NamedTuple

from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.lanes import Vector, lane, load, splat, store
from woodlot.grow.state import COUNT, LANES, SUM, WEIGHT, State

COUNT_BITS = 13
PACKED_ROWS = 2**COUNT_BITS - 1


class Histogram(NamedTuple):
    planes: Array  # int64[3, n_cells]
    is_packed: bool
    weight_shift: int
    sum_shift: int


@inline
def histogram(state: State, planes: Array, n_rows: int) -> Histogram:
    settings = state.settings[0]
    is_packed = n_rows <= PACKED_ROWS and len(state.dense.words) == 1
    return Histogram(planes, is_packed, settings.weight_shift, settings.sum_shift)


@inline
def slot_of(state: State, leaf: int) -> int:
    return min(leaf, len(state.dense.pool) - 1)


@inline
def histogram_of(state: State, leaf: int) -> Histogram:
    return histogram(state, state.dense.pool[slot_of(state, leaf)], state.frontier.leaves[leaf].n_rows)


@inline
def read(source: Histogram, cell: int) -> tuple[Vector, Vector, Vector]:
    """The counts, weights and sums of one bin, for the features of one block."""
    planes, n_cells = source.planes, source.planes.shape[1]
    first = load(planes, cell, LANES)
    if source.is_packed:
        return unpack(first, source)
    return first, load(planes, WEIGHT * n_cells + cell, LANES), load(planes, SUM * n_cells + cell, LANES)


@inline
def unpack(words: Vector, layout: Histogram) -> tuple[Vector, Vector, Vector]:
    weights = (words & ((1 << layout.sum_shift) - 1)) >> layout.weight_shift
    return words & PACKED_ROWS, weights, words >> layout.sum_shift


@inline
def write(target: Histogram, cell: int, counts: Vector, weights: Vector, sums: Vector) -> None:
    planes, n_cells = target.planes, target.planes.shape[1]
    if target.is_packed:
        store(planes, cell, counts + (weights << target.weight_shift) + (sums << target.sum_shift))
    else:
        store(planes, COUNT * n_cells + cell, counts)
        store(planes, WEIGHT * n_cells + cell, weights)
        store(planes, SUM * n_cells + cell, sums)


@inner
def combine(
    target: Histogram, base: Histogram, other: Histogram, subtract: bool, start: int, stop: int
) -> None:
    """target = base ± other, over these cells. `target` may be `base`, packed or not."""
    if target.is_packed and base.is_packed and other.is_packed:
        for cell in range(start, stop, LANES):
            ours, theirs = load(base.planes, cell, LANES), load(other.planes, cell, LANES)
            store(target.planes, cell, ours - theirs if subtract else ours + theirs)
        return
    for cell in range(start, stop, LANES):
        counts, weights, sums = read(base, cell)
        other_counts, other_weights, other_sums = read(other, cell)
        if subtract:
            write(target, cell, counts - other_counts, weights - other_weights, sums - other_sums)
        else:
            write(target, cell, counts + other_counts, weights + other_weights, sums + other_sums)


@inline
def totals_of(state: State, source: Histogram, block: int) -> tuple[int, int, int]:
    """The leaf's count, weight and sum, which any feature's cells add up to."""
    start, stop = state.dense.blocks.first_cell[block], state.dense.blocks.first_cell[block + 1]
    if source.is_packed:
        counts, weights, sums = unpack(_sum_cells(source.planes[0], start, stop), source)
    else:
        counts = _sum_cells(source.planes[COUNT], start, stop)
        weights, sums = (
            _sum_cells(source.planes[WEIGHT], start, stop),
            _sum_cells(source.planes[SUM], start, stop),
        )
    return lane(counts, 0), lane(weights, 0), lane(sums, 0)


@inline
def _sum_cells(plane: Array, start: int, stop: int) -> Vector:
    total = splat(0, LANES)
    for cell in range(start, stop, LANES):
        total += load(plane, cell, LANES)
    return total
