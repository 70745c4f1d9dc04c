"""Histograms of all the byte-coded features at once, as boosting needs them.

A row's statistics share one word, so that a cell is updated by one add:

    | sum, signed | weight | count: 13 bits |
                  ^ sum_shift  ^ weight_shift

The fields have room for PACKED_ROWS rows. A histogram of no more rows stays packed in its first plane; a
larger one has a plane for each statistic. Uneven weights need more bits than this: then the sum has a word of
its own, and nothing stays packed. Every sum is below 2**51.
"""

from typing import NamedTuple

import numpy as np

from ml.compute.jit import Array, aligned_zeros, inline, inner, kernel
from ml.compute.lanes import Vector, load, store
from ml.compute.machine import prefetch, unsigned
from ml.compute.threads import over_ranges
from ml.grow.binning import Codes
from ml.grow.partition import rows_of
from ml.grow.state import COUNT, LANES, SUM, WEIGHT, Blocks, State

COUNT_BITS = 13
PACKED_ROWS = 2**COUNT_BITS - 1
BLOCKS_PER_PASS = 4  # 64 KB of cells; more would fall out of the first-level cache
PREFETCH_ROWS = 16


class Histogram(NamedTuple):
    planes: Array  # int64[3, n_cells]
    is_packed: bool
    weight_shift: int
    sum_shift: int


def lay_out_blocks(codes: Codes, features: Array, n_threads: int) -> Blocks:
    """Features with a like number of codes share a block, which is only as tall as they need."""
    n_codes = codes.features["n_codes"]
    features = features[np.argsort(-n_codes[features], kind="stable")].astype(np.int32)
    first_cell = np.concatenate([[0], np.cumsum(n_codes[features[::LANES]] * LANES)])
    by_row = aligned_zeros((codes.n_rows, (len(first_cell) - 1) * LANES), np.uint8)
    over_ranges(
        lambda start, stop: _transpose(codes.narrow, features, start, stop, by_row), codes.n_rows, n_threads
    )
    return Blocks(features, first_cell, by_row)


@kernel
def _transpose(by_feature: Array, features: Array, start: int, stop: int, by_row: Array) -> None:
    for first in range(start, stop, 128):
        for place in range(len(features)):
            column = by_feature[features[place]]
            for row in range(unsigned(first), unsigned(min(first + 128, stop))):
                by_row[row, place] = column[row]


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
    """The counts, weights and sums of one code, for the features of one block."""
    planes, n_cells = source.planes, source.planes.shape[1]
    first = load(planes, cell, LANES)
    if source.is_packed:
        return _unpack(first, source)
    return first, load(planes, WEIGHT * n_cells + cell, LANES), load(planes, SUM * n_cells + cell, LANES)


@inline
def _unpack(words: Vector, layout: Histogram) -> tuple[Vector, Vector, Vector]:
    weights = (words & ((1 << layout.sum_shift) - 1)) >> layout.weight_shift
    return words & PACKED_ROWS, weights, words >> layout.sum_shift


@inline
def _write(target: Histogram, cell: int, counts: Vector, weights: Vector, sums: Vector) -> None:
    planes, n_cells = target.planes, target.planes.shape[1]
    if target.is_packed:
        store(planes, cell, counts + (weights << target.weight_shift) + (sums << target.sum_shift))
    else:
        store(planes, COUNT * n_cells + cell, counts)
        store(planes, WEIGHT * n_cells + cell, weights)
        store(planes, SUM * n_cells + cell, sums)


@inner
def _combine(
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
            _write(target, cell, counts - other_counts, weights - other_weights, sums - other_sums)
        else:
            _write(target, cell, counts + other_counts, weights + other_weights, sums + other_sums)


@inner
def _clear(planes: Array, n_planes: int, start: int, stop: int) -> None:
    for plane in range(n_planes):
        cells = planes[plane, start:stop]
        for cell in range(len(cells)):
            cells[cell] = 0


@inner
def _accumulate(
    state: State, rows: Array, words: Array, first_block: int, last_block: int, cells: Array
) -> None:
    """cells[block][code, lane] += words[row]: the loop that boosting spends most of its time in."""
    blocks = state.dense.blocks
    codes, first_cell, n_rows = blocks.codes, blocks.first_cell, len(rows)
    n_halves = (len(blocks.features) + LANES // 2 - 1) // (LANES // 2)
    for start in range(first_block, last_block, BLOCKS_PER_PASS):
        stop = min(start + BLOCKS_PER_PASS, last_block)
        n_own_halves = min(2 * stop, n_halves) - 2 * start
        # Named one by one, the blocks' addresses stay in registers.
        one, two = cells[first_cell[start] :], cells[first_cell[min(start + 1, stop)] :]
        three, four = cells[first_cell[min(start + 2, stop)] :], cells[first_cell[min(start + 3, stop)] :]
        for i in range(n_rows):
            ahead = rows[unsigned(min(i + PREFETCH_ROWS, n_rows - 1))]
            prefetch(codes, ahead * codes.shape[1] + start * LANES)
            prefetch(codes, ahead * codes.shape[1] + stop * LANES - 1)
            prefetch(words, ahead)
            own, word = codes[rows[i], unsigned(start * LANES) :], words[rows[i]]
            _add_to_block(one, own, 0, word, n_own_halves)
            _add_to_block(two, own, 1, word, n_own_halves)
            _add_to_block(three, own, 2, word, n_own_halves)
            _add_to_block(four, own, 3, word, n_own_halves)


@inline
def _add_to_block(cells: Array, codes: Array, block: int, word: int, n_halves: int) -> None:
    for half in range(2):
        if 2 * block + half < n_halves:
            for step in range(LANES // 2):
                place = half * (LANES // 2) + step
                cells[unsigned(codes[unsigned(block * LANES + place)] * LANES + place)] += word


@inner
def _sum_rows(
    state: State, part: int, shards: tuple[int, int], blocks: tuple[int, int], target: Histogram
) -> None:
    """Make `target`, for these blocks, the histogram of the summed leaf's rows in these shards."""
    dense, planes = state.dense, target.planes
    start, stop = dense.blocks.first_cell[blocks[0]], dense.blocks.first_cell[blocks[1]]
    buffer = Histogram(dense.buffer[part : part + 1], True, target.weight_shift, target.sum_shift)
    _clear(planes, 1 if target.is_packed else 3, start, stop)
    for shard in range(shards[0], shards[1]):
        rows = rows_of(state, state.orders[0].summed, shard)
        if target.is_packed:
            _accumulate(state, rows, dense.words[0], blocks[0], blocks[1], planes[0])
            continue
        for first in range(0, len(rows), PACKED_ROWS):
            piece = rows[first : first + PACKED_ROWS]
            _clear(buffer.planes, 1, start, stop)
            _accumulate(state, piece, dense.words[0], blocks[0], blocks[1], buffer.planes[0])
            _combine(target, target, buffer, False, start, stop)
            if len(dense.words) == 2:
                _accumulate(state, piece, dense.words[1], blocks[0], blocks[1], planes[SUM])


@inline
def _partial_of(state: State, shard: int) -> Histogram:
    return histogram(state, state.dense.partial[shard], len(rows_of(state, state.orders[0].summed, shard)))


@inner
def sum_shard(state: State, part: int, shard: int) -> None:
    n_blocks = len(state.dense.blocks.first_cell) - 1
    _sum_rows(state, part, (shard, shard + 1), (0, n_blocks), _partial_of(state, shard))


@inner
def absorb(state: State, part: int, first_block: int, last_block: int) -> None:
    """Complete these blocks of the summed leaf's histogram, and take them from its parent's."""
    orders, leaves, first_cell = state.orders[0], state.frontier.leaves, state.dense.blocks.first_cell
    start, stop = first_cell[first_block], first_cell[last_block]
    summed, n_shards = histogram_of(state, orders.summed), len(state.rows.spare)
    if orders.by_shard:
        _combine(summed, _partial_of(state, 0), _partial_of(state, 1), False, start, stop)
        for shard in range(2, n_shards):
            _combine(summed, summed, _partial_of(state, shard), False, start, stop)
    else:
        _sum_rows(state, part, (0, n_shards), (first_block, last_block), summed)
    if orders.subtracts:
        larger = histogram_of(state, orders.parent)
        parent = histogram(state, larger.planes, leaves[orders.parent].n_rows + leaves[orders.summed].n_rows)
        _combine(larger, parent, summed, True, start, stop)
