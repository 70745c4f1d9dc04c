"""Search a node of a few rows without any histogram: most of a deep tree's nodes are like this.

Each row is tried as the last one on the left, by comparing it with every other. That is rows² steps, but they
do not branch, and LANES numeric features take them together. For one feature:

    bin of row j        7  2  5
    last left = 7       y  y  y      no cut: nothing is on the right
    last left = 2       n  y  n      the left sums are those of the rows with y
    last left = 5       n  y  y
"""

from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.lanes import Vector, as_float, lane, load, splat, store, where, with_lane
from woodlot.compute.machine import unsigned
from woodlot.grow.classes import class_totals
from woodlot.grow.criterion import Node, gain_of_score, imbalance, is_better, judge, judge_classes, node_of
from woodlot.grow.partition import rows_of
from woodlot.grow.state import CELL, COUNT, LABEL, LANES, SUM, WEIGHT, State

NO_BIN = 1 << 40


@inner
def search_small(state: State, part: int, side: int, features: Array) -> None:
    """Offer the best cut of these features, LANES at most, to `scratch.best[part, side]`."""
    scratch, best = state.scratch, state.scratch.best[part, side]
    bins, n_rows = scratch.small_bins[part], _list_rows(state, part, state.frontier.searched[side])
    totals, monotone = _gather(state, part, scratch.small_rows[part, :n_rows], features), splat(0.0, LANES)
    for place in range(len(features) if state.settings[0].is_constrained else 0):
        monotone = with_lane(monotone, place, state.monotone[features[place]])
    node = node_of(state.settings[0], (n_rows, lane(totals, WEIGHT), lane(totals, SUM)))
    n_missing, has_missing = splat(0, LANES), False
    for i in range(n_rows):
        n_missing = where(load(bins, i * LANES, LANES) == 0, n_missing + 1, n_missing)
    for place in range(len(features)):
        has_missing |= lane(n_missing, place) > 0

    for missing_right in range(1 + has_missing):
        for i in range(n_rows * missing_right):
            own = load(bins, i * LANES, LANES)
            store(bins, i * LANES, where(own == 0, NO_BIN, own))
        n_passed = n_rows - n_missing * missing_right
        scores, last, n_left = _best_cuts(state, part, n_rows, n_passed, node, monotone)
        winner = -1
        for place in range(len(features)):
            gain, rank = gain_of_score(lane(scores, place), node), state.frontier.rank[side, features[place]]
            if lane(scores, place) >= 0 and is_better(gain, rank, best):
                best.merit, best.gain, best.feature, best.rank = gain, gain, features[place], rank
                winner = place
        if winner >= 0:
            best.last_left, best.n_left, best.n_levels = lane(last, winner), lane(n_left, winner), 0
            best.missing_left = not missing_right if lane(n_missing, winner) else 2 * best.n_left > n_rows
            following = splat(NO_BIN, LANES)
            for i in range(n_rows):
                own = load(bins, i * LANES, LANES)
                following = where((own > last) & (following > own), own, following)
            best.first_right = lane(following, winner)


@inline
def _list_rows(state: State, part: int, leaf: int) -> int:
    """Put the leaf's rows in `scratch.small_rows`, class by class, and count them."""
    listed, slots = state.scratch.small_rows[part], state.scratch.slots[part]
    labels = state.sparse.statistics[:, LABEL]
    n_classes, n_shards, n_rows = state.scratch.n_classes[part, 0], len(state.rows.spare), 0
    starts = state.scratch.small_sums[part]
    for slot in range(n_classes + 1):
        starts[slot] = 0
    for shard in range(n_shards if n_classes else 0):
        rows = rows_of(state, leaf, shard)
        for i in range(len(rows)):
            starts[unsigned(slots[unsigned(labels[rows[i]])] + 1)] += 1
    for slot in range(1, n_classes):
        starts[slot] += starts[slot - 1]
    for shard in range(n_shards):
        rows = rows_of(state, leaf, shard)
        for i in range(len(rows)):
            if n_classes:
                slot = unsigned(slots[unsigned(labels[rows[i]])])
                listed[unsigned(starts[slot])] = rows[i]
                starts[slot] += 1
            else:
                listed[unsigned(n_rows + i)] = rows[i]
        n_rows += len(rows)
    return n_rows


@inline
def _gather(state: State, part: int, rows: Array, features: Array) -> Vector:
    """Copy the rows' bins and statistics, and return their sums."""
    bins, statistics = state.scratch.small_bins[part], state.scratch.small_statistics[part]
    narrow, by_row, wide = state.binned.narrow, state.sparse.by_row, state.binned.wide
    for place in range(len(features)):
        feature = state.binned.features[features[place]]
        if feature.is_wide:
            _copy_bins(wide[feature.column], rows, bins[place:])
        else:
            column = by_row[:, feature.column] if len(by_row) else narrow[feature.column]
            _copy_bins(column, rows, bins[place:])
    totals = splat(0, CELL)
    for i in range(len(rows)):
        row = load(state.sparse.statistics, rows[i] * CELL, CELL)
        store(statistics, i * CELL, row)
        totals += row
    return totals


@inline
def _copy_bins(column: Array, rows: Array, bins: Array) -> None:
    for i in range(len(rows)):
        bins[unsigned(i * LANES)] = column[rows[i]]


@inline
def _best_cuts(
    state: State, part: int, n_rows: int, n_passed: Vector, node: Node, monotone: Vector
) -> tuple[Vector, Vector, Vector]:
    """Per lane: the best score (−1 for none), its last bin on the left, and the rows there."""
    bins, statistics = state.scratch.small_bins[part], state.scratch.small_statistics[part]
    classes, through_class = class_totals(state, part), state.scratch.small_sums[part]
    slots = state.scratch.slots[part]
    best_score, best_bin, best_count = splat(-1.0, LANES), splat(0, LANES), splat(0, LANES)
    for i in range(n_rows):
        last = load(bins, i * LANES, LANES)
        counts = weights = sums = splat(0, LANES)
        for j in range(n_rows):
            bin_index, row = load(bins, j * LANES, LANES), statistics[unsigned(j * CELL) :]
            is_left = last >= bin_index
            counts = where(is_left, counts + row[COUNT], counts)
            weights = where(is_left, weights + row[WEIGHT], weights)
            if len(classes):  # rows are sorted by class, so each class's last store is its total
                store(through_class, slots[unsigned(row[LABEL])] * LANES, weights)
            else:
                sums = where(is_left, sums + row[SUM], sums)
        if len(classes):
            scores = _judge_classes(node, counts, as_float(weights), through_class, classes)
        else:
            scores = judge(node, counts, as_float(weights), as_float(sums), monotone)
        scores = where(n_passed > counts, scores, -1.0)
        better = (scores > best_score) | ((scores == best_score) & (best_bin > last))
        best_score, best_bin = where(better, scores, best_score), where(better, last, best_bin)
        best_count = where(better, counts, best_count)
    return best_score, best_bin, best_count


@inline
def _judge_classes(
    node: Node, counts: Vector, weights: Vector, through_class: Array, classes: Array
) -> Vector:
    """`through_class` holds the weight on the left of each class and all before it."""
    before, imbalances = splat(0, LANES), splat(0.0, LANES)
    for slot in range(len(classes)):
        through = load(through_class, slot * LANES, LANES)
        imbalances += imbalance(as_float(through - before), weights, float(classes[slot]), node.weight)
        before = through
    return judge_classes(node, counts, weights, imbalances)
