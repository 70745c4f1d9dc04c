"""Find the best cut in a dense histogram. A block's features are scanned together, one in each lane.

                 lane 0   lane 1   …
    bin 1           4        1            counts of one bin: one vector load
    bin 2           2        5
    left of cut     6        6            running sums: one vector addition, and then one vector of scores

Missing values (bin 0) are first tried on the left. If there are any, a second scan skips them.

A category's levels must be sorted, one feature at a time, which takes far longer. But no grouping of them
gains more than giving each level a leaf of its own would, and that bound rules most categories out.
"""

from woodlot.compute.jit import inline, inner
from woodlot.compute.lanes import Vector, lane, load, mask_bits, splat, to_float, where
from woodlot.compute.machine import lowest_set_bit
from woodlot.grow.criterion import (
    FREE_LEVELS,
    Node,
    cardinality_penalty,
    gain_of_score,
    is_better,
    judge,
    node_of,
    own_term,
)
from woodlot.grow.cuts import sum_cells
from woodlot.grow.dense import Histogram, histogram_of, read, totals_of
from woodlot.grow.levels import search_levels
from woodlot.grow.state import CELL, COUNT, LANES, NONE, SUM, WEIGHT, State

ROUNDING = 1 + 1e-9  # keeps a bound above the gain that it bounds


@inner
def scan_blocks(state: State, part: int, side: int, first_block: int, last_block: int) -> None:
    """Offer the best cut of each drawn feature in these blocks to `scratch.best[part, side]`."""
    source = histogram_of(state, state.frontier.searched[side])
    node = node_of(state.settings[0], totals_of(state, source, last_block - 1))
    for block in range(first_block, last_block):
        _scan_numbers(state, part, side, source, block, node)
    for block in range(last_block - 1, first_block - 1, -1):  # Those with few levels are quick to search.
        if state.dense.blocks.level_bins[block]:
            _scan_categories(state, part, side, source, block, node)


@inline
def _scan_numbers(state: State, part: int, side: int, source: Histogram, block: int, node: Node) -> None:
    blocks, best, n_rows = state.dense.blocks, state.scratch.best[part, side], node.fewest + node.most
    start, stop = blocks.first_cell[block], blocks.first_cell[block + 1]
    numbers = mask_bits(load(state.dense.is_numeric, block * LANES, LANES) == -1)
    if not numbers:
        return
    n_missing, monotone = read(source, start)[0], load(state.dense.monotone, block * LANES, LANES)
    for missing_right in range(1 + (mask_bits(n_missing > 0) & numbers > 0)):
        first = start + (missing_right | blocks.lowest[block]) * LANES
        scores, cells, n_left = _best_cuts(
            source, first, stop, n_rows - n_missing * missing_right, node, monotone
        )
        gains, winner = gain_of_score(scores, node), NONE
        rivals = numbers & mask_bits(scores >= 0.0)
        if best.feature != NONE:
            rivals &= mask_bits(gains >= best.merit)
        while rivals:
            place, rivals = lowest_set_bit(rivals), rivals & (rivals - 1)
            index, gain = blocks.features[block * LANES + place], lane(gains, place)
            rank = state.frontier.rank[side, index]
            if rank < state.settings[0].n_drawn and is_better(gain, rank, best):
                best.merit, best.gain, best.feature, best.rank, winner = gain, gain, index, rank, place
        if winner != NONE:
            best.n_left, best.n_levels = lane(n_left, winner), 0
            best.missing_left = not missing_right if lane(n_missing, winner) else 2 * best.n_left > n_rows
            following = lane(cells, winner) + LANES
            while following < stop - LANES and lane(read(source, following)[0], winner) == 0:
                following += LANES
            best.last_left = (lane(cells, winner) - start) // LANES
            best.first_right = (following - start) // LANES


@inline
def _scan_categories(state: State, part: int, side: int, source: Histogram, block: int, node: Node) -> None:
    """From the highest bound down, until none could beat the best split so far."""
    blocks, settings, best = state.dense.blocks, state.settings[0], state.scratch.best[part, side]
    start = blocks.first_cell[block]
    bounds, n_ranked = _bounds(source, start, blocks.level_bins[block], node, settings.min_rows_level)
    rivals = mask_bits(load(state.dense.is_numeric, block * LANES, LANES) == 0)
    while True:
        if best.feature != NONE:
            rivals &= mask_bits(bounds >= best.merit)
        if not rivals:
            return
        place = _highest(bounds, rivals)
        rivals, index = rivals ^ (1 << place), blocks.features[block * LANES + place]
        n_bins, bound = state.binned.features[index].n_bins, lane(bounds, place)
        if n_bins > FREE_LEVELS + 1:
            bound -= cardinality_penalty(lane(n_ranked, place), settings.noise)
        rank = state.frontier.rank[side, index]
        if rank < settings.n_drawn and is_better(bound, rank, best):
            n_used = _copy_levels(state, part, source, start, place, n_bins)
            sum_cells(state, part, state.scratch.cells[part], n_used)
            search_levels(state, part, side, index, state.scratch.cells[part], n_used)


@inline
def _bounds(source: Histogram, start: int, n_bins: int, node: Node, fewest: int) -> tuple[Vector, Vector]:
    """Per lane: the most that a grouping of the levels can gain, and how many have `fewest` rows or more."""
    # Shared among the levels, the penalty adds up to no more than a child pays.
    terms, n_ranked, l2 = splat(0.0, LANES), splat(0, LANES), node.l2 / n_bins + 1e-100
    for cell in range(start, start + n_bins * LANES, LANES):
        count, weight, total = read(source, cell)
        terms += to_float(total) * to_float(total) / (to_float(weight) + l2)
        n_ranked = where(count >= max(fewest, 1), n_ranked + 1, n_ranked)
    return terms * ROUNDING - own_term(node), n_ranked


@inline
def _highest(values: Vector, among: int) -> int:
    """The lane with the highest value, of those whose bits are set."""
    place = 0
    while among:
        place = lowest_set_bit(among)
        among &= mask_bits(values > lane(values, place))
    return place


@inline
def _best_cuts(
    source: Histogram, start: int, stop: int, n_rows: Vector, node: Node, monotone: Vector
) -> tuple[Vector, Vector, Vector]:
    """Per lane: the best score (−1 for none), the last cell left of that cut, and the rows left of it.

    A cut lies among the `n_rows` that these cells hold, never after them all.
    """
    counts = weights = sums = best_cell = best_count = splat(0, LANES)
    best_score = splat(-1.0, LANES)
    for cell in range(start, stop - LANES, LANES):
        count, weight, total = read(source, cell)
        counts, weights, sums = counts + count, weights + weight, sums + total
        scores = judge(node, counts, to_float(weights), to_float(sums), monotone)
        scores = where(n_rows > counts, scores, -1.0)
        better = scores > best_score
        best_score = where(better, scores, best_score)
        best_cell, best_count = where(better, cell, best_cell), where(better, counts, best_count)
    return best_score, best_cell, best_count


@inline
def _copy_levels(state: State, part: int, source: Histogram, start: int, place: int, n_bins: int) -> int:
    """Copy one lane into sparse cells, which `search_levels` reads. Returns how many are occupied."""
    cells, order, n_used = state.scratch.cells[part], state.scratch.order[part], 0
    for bin_index in range(n_bins):
        counts, weights, sums = read(source, start + bin_index * LANES)
        cells[bin_index * CELL + COUNT] = lane(counts, place)
        cells[bin_index * CELL + WEIGHT] = lane(weights, place)
        cells[bin_index * CELL + SUM] = lane(sums, place)
        order[n_used] = bin_index
        n_used += lane(counts, place) > 0
    return n_used
