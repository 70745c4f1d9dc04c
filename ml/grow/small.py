"""Search a node of a few rows without any histogram: most of a deep tree's nodes are like this.

Each row is tried as the last one on the left, by comparing it with every other. That is rows² steps, but they
do not branch, and LANES numeric features take them together.
"""

from ml.compute.jit import Array, inline, inner
from ml.compute.lanes import Vector, as_float, lane, load, splat, store, where, with_lane
from ml.compute.machine import unsigned
from ml.grow.criterion import Node, gain_of_score, is_better, judge, node_of
from ml.grow.partition import rows_of
from ml.grow.state import CELL, COUNT, LANES, SUM, WEIGHT, State

NO_CODE = 1 << 40


@inner
def search_small(state: State, part: int, side: int, features: Array) -> None:
    """Offer the best cut of these features, LANES at most, to `scratch.best[part, side]`."""
    scratch, best = state.scratch, state.scratch.best[part, side]
    codes, statistics = scratch.small_codes[part], scratch.small_statistics[part]
    n_rows, totals, direction = _gather(state, state.frontier.searched[side], features, codes, statistics)
    node = node_of(state.settings[0], (n_rows, lane(totals, WEIGHT), lane(totals, SUM)))
    n_missing, has_missing = splat(0, LANES), False
    for i in range(n_rows):
        n_missing = where(load(codes, i * LANES, LANES) == 0, n_missing + 1, n_missing)
    for place in range(len(features)):
        has_missing |= lane(n_missing, place) > 0

    for missing_right in range(1 + has_missing):
        n_passed = n_rows - n_missing * missing_right
        scores, last, n_left = _best_cuts(codes, statistics, n_rows, missing_right, n_passed, node, direction)
        winner = -1
        for place in range(len(features)):
            gain, rank = gain_of_score(lane(scores, place), node), state.frontier.rank[side, features[place]]
            if lane(scores, place) >= 0 and is_better(gain, rank, best):
                best.merit, best.gain, best.feature, best.rank, winner = (
                    gain,
                    gain,
                    features[place],
                    rank,
                    place,
                )
        if winner >= 0:
            best.last_left, best.n_left, best.n_levels = lane(last, winner), lane(n_left, winner), 0
            best.missing_left = not missing_right if lane(n_missing, winner) else 2 * best.n_left > n_rows
            following = splat(NO_CODE, LANES)
            for i in range(n_rows):
                own = load(codes, i * LANES, LANES)
                following = where((own > last) & (following > own), own, following)
            best.first_right = lane(following, winner)


@inline
def _gather(
    state: State, leaf: int, features: Array, codes: Array, statistics: Array
) -> tuple[int, Vector, Vector]:
    """Copy the leaf's codes and statistics. Returns the number of rows, their sums, and the directions."""
    n_rows, totals, direction = 0, splat(0, CELL), splat(0.0, LANES)
    narrow, by_row, wide = state.codes.narrow, state.sparse.by_row, state.codes.wide
    for shard in range(len(state.rows.spare)):
        rows, own = rows_of(state, leaf, shard), codes[n_rows * LANES :]
        for place in range(len(features)):
            feature = state.codes.features[features[place]]
            if feature.is_wide:
                _copy_codes(wide[feature.column], rows, own[place:])
            else:
                _copy_codes(
                    by_row[:, feature.column] if len(by_row) else narrow[feature.column], rows, own[place:]
                )
        for i in range(len(rows)):
            row = load(state.sparse.statistics, rows[i] * CELL, CELL)
            store(statistics, (n_rows + i) * CELL, row)
            totals += row
        n_rows += len(rows)
    for place in range(len(features) if state.settings[0].is_constrained else 0):
        direction = with_lane(direction, place, state.direction[features[place]])
    return n_rows, totals, direction


@inline
def _copy_codes(column: Array, rows: Array, codes: Array) -> None:
    for i in range(len(rows)):
        codes[unsigned(i * LANES)] = column[rows[i]]


@inline
def _best_cuts(
    codes: Array, statistics: Array, n_rows: int, lowest: int, n_passed: Vector, node: Node, direction: Vector
) -> tuple[Vector, Vector, Vector]:
    """Per lane: the best score (−1 for none), its last code on the left, and the rows there."""
    best_score, best_code, best_count = splat(-1.0, LANES), splat(0, LANES), splat(0, LANES)
    for i in range(n_rows):
        last = load(codes, i * LANES, LANES)
        counts = weights = sums = splat(0, LANES)
        for j in range(n_rows):
            code, row = load(codes, j * LANES, LANES), statistics[unsigned(j * CELL) :]
            is_left = (last >= code) & (code >= lowest)
            counts = where(is_left, counts + row[COUNT], counts)
            weights = where(is_left, weights + row[WEIGHT], weights)
            sums = where(is_left, sums + row[SUM], sums)
        scores = where(
            n_passed > counts, judge(node, counts, as_float(weights), as_float(sums), direction), -1.0
        )
        better = (scores > best_score) | ((scores == best_score) & (best_code > last))
        best_score, best_code = where(better, scores, best_score), where(better, last, best_code)
        best_count = where(better, counts, best_count)
    return best_score, best_code, best_count
