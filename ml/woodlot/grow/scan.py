"""Find the best cut in a dense histogram. A block's features are scanned together, one in each lane.

                 lane 0   lane 1   …
    bin 1           4        1            counts of one bin: one vector load
    bin 2           2        5
    left of cut     6        6            running sums: one vector addition, and then one vector of scores

Missing values (bin 0) are first tried on the left. If there are any, a second scan skips them.
"""

from woodlot.compute.jit import inline, inner
from woodlot.compute.lanes import Vector, lane, load, splat, to_float, where
from woodlot.grow.criterion import Node, gain_of_score, is_better, judge, node_of
from woodlot.grow.dense import Histogram, histogram_of, read, totals_of
from woodlot.grow.levels import search_levels
from woodlot.grow.state import CELL, COUNT, LANES, SUM, WEIGHT, State


@inner
def scan_blocks(state: State, part: int, side: int, first_block: int, last_block: int) -> None:
    """Offer the best cut of each drawn feature in these blocks to `scratch.best[part, side]`."""
    source = histogram_of(state, state.frontier.searched[side])
    node = node_of(state.settings[0], totals_of(state, source, last_block - 1))
    for block in range(first_block, last_block):
        _scan_block(state, part, side, source, block, node)


@inline
def _scan_block(state: State, part: int, side: int, source: Histogram, block: int, node: Node) -> None:
    blocks, settings, best = state.dense.blocks, state.settings[0], state.scratch.best[part, side]
    start, stop = blocks.first_cell[block], blocks.first_cell[block + 1]
    features, n_missing = blocks.features[block * LANES : (block + 1) * LANES], read(source, start)[0]
    tries_missing_right = False
    for place in range(len(features)):
        feature, rank = state.binned.features[features[place]], state.frontier.rank[side, features[place]]
        if not feature.is_categorical:
            tries_missing_right |= lane(n_missing, place) > 0
        elif rank < settings.n_drawn:
            n_used = _copy_levels(state, part, source, start, place, feature.n_bins)
            search_levels(state, part, side, features[place], state.scratch.cells[part], n_used)

    monotone = load(state.dense.monotone, block * LANES, LANES)
    for missing_right in range(1 + tries_missing_right):
        n_passed = node.fewest + node.most - n_missing * missing_right
        scores, cells, n_left = _best_cuts(
            source, start + missing_right * LANES, stop, n_passed, node, monotone
        )
        for place in range(len(features)):
            index, rank = features[place], state.frontier.rank[side, features[place]]
            if (
                lane(scores, place) < 0
                or rank >= settings.n_drawn
                or state.binned.features[index].is_categorical
            ):
                continue
            gain = gain_of_score(lane(scores, place), node)
            if is_better(gain, rank, best):
                best.merit, best.gain, best.feature, best.rank = gain, gain, index, rank
                best.n_left, best.n_levels = lane(n_left, place), 0
                has_missing = lane(n_missing, place) > 0
                best.missing_left = (
                    not missing_right if has_missing else 2 * best.n_left > node.fewest + node.most
                )
                following = lane(cells, place) + LANES
                while following < stop - LANES and lane(read(source, following)[0], place) == 0:
                    following += LANES
                best.last_left = (lane(cells, place) - start) // LANES
                best.first_right = (following - start) // LANES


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
        better = (scores > best_score) & (n_rows > counts)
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
