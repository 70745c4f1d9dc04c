"""Find CART's best split of a few *items*, with no sort and no branch that depends on the data.

An item is a row of a small node, or a cell of a feature with few bins. Each is tried as the last one on the
left, by comparing its key with every other's. That is items² steps, but LANES cuts take them together:

    key of item j       7  2  5
    last left = 7       y  y  y      no cut: nothing is on the right
    last left = 2       n  y  n      the left sums are those of the items with y
    last left = 5       n  y  y

A number's key is its bin. A level's key is its mean, as in `levels.py`.

An item's COUNT word is a *group*: its count of rows in the high half, and a bit of its own in the low half.
Groups add up like the other words, so the sum on a cut's left also tells which items are there.
"""

from typing import NamedTuple

from woodlot.compute.jit import Array, Record, inline
from woodlot.compute.lanes import (
    Vector,
    as_float,
    bits_of,
    greatest,
    lane,
    lane_numbers,
    least,
    load,
    splat,
    store,
    where,
    with_lane,
)
from woodlot.compute.machine import count_set_bits, lowest_set_bit, unsigned
from woodlot.compute.numeric import LARGEST
from woodlot.grow.criterion import Node, cardinality_penalty, imbalance, judge, judge_classes
from woodlot.grow.levels import are_most_levels, has_many_levels, is_common, noise_of, reliable_rows
from woodlot.grow.state import CELL, COUNT, LABEL, LANES, SQUARE, SUM, WEIGHT, State

ROWS_SHIFT = 32
LAST_KEY = 2**63 - 1


class Cuts(NamedTuple):
    """The best cut that each lane has tried."""

    merits: Vector  # the score, less the cardinality penalty
    scores: Vector  # negative if there is none
    lefts: Vector  # a group
    places: Vector  # of its feature in the draw


@inline
def no_cuts() -> Cuts:
    return Cuts(splat(-LARGEST, LANES), splat(-1.0, LANES), splat(0, LANES), splat(0, LANES))


@inline
def best_of(cuts: Cuts) -> tuple[float, int, int]:
    """Its score, left group and place. The earliest place wins a tie."""
    order = (cuts.places * LANES) + lane_numbers(LANES)
    best = least(where(cuts.merits == greatest(cuts.merits), order, LAST_KEY)) & (LANES - 1)
    return lane(cuts.scores, best), lane(cuts.lefts, best), lane(cuts.places, best)


@inline
def put_item(small: Record, item: int, statistics: Vector) -> Vector:
    """Returns the item as it is stored."""
    shifts = with_lane(splat(0, CELL), COUNT, ROWS_SHIFT)
    own = (statistics << shifts) | with_lane(splat(0, CELL), COUNT, (lane(statistics, COUNT) > 0) << item)
    store(small.items, item * CELL, own)
    return own


@inline
def end_items(small: Record, n_items: int, totals: Vector, n_classes: int) -> None:
    """Fill up the last LANES items with ones that weigh nothing, and whose class is none of the others'."""
    small.n_items, small.n_classes, small.everything = n_items, n_classes, lane(totals, COUNT)
    store(small.totals, 0, with_lane(totals, COUNT, lane(totals, COUNT) >> ROWS_SHIFT))
    for spare in range(LANES - 1):
        store(small.items, (n_items + spare) * CELL, with_lane(splat(0, CELL), LABEL, n_classes))


@inline
def search_items(state: State, small: Record, node: Node, index: int, place: int, cuts: Cuts) -> Cuts:
    """Try the cuts of this feature, whose bins are in `small.bins`, in each order that its items may have."""
    feature, n_rows = state.binned.features[unsigned(index)], small.totals[COUNT]
    # Two levels, of which one may be the missing value, have only one grouping.
    is_grouped = feature.is_categorical & (feature.n_bins + feature.has_missing > 3) & (small.n_items > 2)
    n_groupings = small.n_classes if small.n_classes > 2 else 1
    for order in range(n_groupings if is_grouped else 1 + feature.has_missing):
        n_passed, penalty = n_rows, 0.0
        if is_grouped:
            if not is_common(small.classes[: small.n_classes], order):
                continue
            penalty = _order_levels(state, small, node, order, has_many_levels(feature))
        elif order:
            n_passed -= _put_missing_last(small)
            if n_passed == n_rows:
                continue
        keys = small.keys if is_grouped | (order > 0) else small.bins
        for first in range(0, small.n_items, LANES):
            groups, scores = _judge(
                small, keys, load(keys, first, LANES), node, state.monotone[unsigned(index)]
            )
            merits = scores - penalty
            better = (merits > cuts.merits) & (scores >= 0.0) & (n_passed > groups >> ROWS_SHIFT)
            cuts = Cuts(
                where(better, merits, cuts.merits),
                where(better, scores, cuts.scores),
                where(better, groups, cuts.lefts),
                where(better, place, cuts.places),
            )
    return cuts


@inline
def describe_cut(state: State, small: Record, index: int, left: int, best: Record, levels: Array) -> int:
    """Fill in where the candidate cuts, and its `levels`. Returns the group that then goes left."""
    is_categorical, n_rows = state.binned.features[unsigned(index)].is_categorical, small.totals[COUNT]
    if is_categorical & (2 * (left >> ROWS_SHIFT) > n_rows):  # as in `levels.py`
        left = small.everything - left
    if is_categorical and _parts_missing_from_levels(
        small, left, state.binned.features[unsigned(index)].n_bins
    ):
        left = small.everything - left
    last_left, first_right, n_levels, missing = 0, LAST_KEY, 0, 0
    items = small.everything & (2**ROWS_SHIFT - 1)
    while items:
        item = lowest_set_bit(items)
        bin_index, is_left, items = small.bins[unsigned(item)], (left >> item) & 1, items & (items - 1)
        missing |= (bin_index == 0) << item
        last_left = max(last_left, bin_index * is_left)
        first_right = min(first_right, LAST_KEY if is_left | (bin_index == 0) else bin_index)
        levels[unsigned(n_levels)] = bin_index
        n_levels += is_left & (bin_index > 0)
    best.feature, best.last_left, best.first_right = index, last_left, first_right
    best.n_left, best.n_levels = left >> ROWS_SHIFT, n_levels * is_categorical
    best.missing_left = ((missing & left) != 0) | ((missing == 0) & (2 * (left >> ROWS_SHIFT) > n_rows))
    return left


@inline
def _parts_missing_from_levels(small: Record, left: int, n_bins: int) -> bool:
    """Whether only missing values are on the right, and most of the category's levels on the left."""
    items, used = small.everything & (2**ROWS_SHIFT - 1), 0
    while items:
        item = lowest_set_bit(items)
        bin_index, items = small.bins[unsigned(item)], items & (items - 1)
        if bin_index and not (left >> item) & 1:
            return False
        used |= 1 << (bin_index & 63)  # With more bins than that, so few items are never most of them.
    return are_most_levels(count_set_bits(used), n_bins)


@inline
def _put_missing_last(small: Record) -> int:
    """Make keys that send the missing values right, and count their rows."""
    missing = 0
    for item in range(small.n_items):
        is_missing = small.bins[unsigned(item)] == 0
        missing += small.items[unsigned(item), COUNT] * is_missing
    for first in range(0, small.n_items, LANES):
        bins = load(small.bins, first, LANES)
        store(small.keys, first, where(bins == 0, LAST_KEY, bins))
    return missing >> ROWS_SHIFT


@inline
def _judge(small: Record, keys: Array, last: Vector, node: Node, monotone: float) -> tuple[Vector, Vector]:
    """The left groups and the scores of LANES cuts."""
    if small.n_classes:
        return _judge_classes(small, keys, last, node)
    groups, weights, sums = _add_up(small, keys, last, False)
    return groups, judge(node, groups >> ROWS_SHIFT, as_float(weights), as_float(sums), monotone)


@inline
def _add_up(small: Record, keys: Array, last: Vector, only_equal: bool) -> tuple[Vector, Vector, Vector]:
    """In each lane, the group, weight and sum of the items with keys up to `last`, or equal to it."""
    groups = weights = sums = splat(0, LANES)
    for first in range(0, small.n_items, LANES):
        for step in range(LANES):
            key, item = keys[unsigned(first + step)], small.items[unsigned(first + step)]
            is_in = last == key if only_equal else last >= key
            groups = where(is_in, groups + item[COUNT], groups)
            weights = where(is_in, weights + item[WEIGHT], weights)
            sums = where(is_in, sums + item[SUM], sums)
    return groups, weights, sums


@inline
def _judge_classes(small: Record, keys: Array, last: Vector, node: Node) -> tuple[Vector, Vector]:
    """Items come class by class, so the last store for a class has all of it."""
    groups = weights = before = splat(0, LANES)
    for first in range(0, small.n_items, LANES):
        for step in range(LANES):
            item = small.items[unsigned(first + step)]
            is_left = last >= keys[unsigned(first + step)]
            groups = where(is_left, groups + item[COUNT], groups)
            weights = where(is_left, weights + item[WEIGHT], weights)
            store(small.through_class, item[LABEL] * LANES, weights)
    imbalances = splat(0.0, LANES)
    for slot in range(small.n_classes):
        through, total = load(small.through_class, slot * LANES, LANES), float(small.classes[unsigned(slot)])
        imbalances += imbalance(as_float(through - before), as_float(weights), total, node.weight)
        before = through
    return groups, judge_classes(node, groups >> ROWS_SHIFT, as_float(weights), imbalances)


@inline
def _order_levels(state: State, small: Record, node: Node, slot: int, has_many: bool) -> float:
    """Make keys from the levels' means, or their shares of this class. Returns the penalty, as a score."""
    classes = small.classes[: small.n_classes]
    for item in range(small.n_items if len(classes) else 0):
        own = small.items[item]
        own[SUM] = own[WEIGHT] * (own[LABEL] == slot)
    total = float(classes[slot]) if len(classes) else node.sum
    _put_means(small, total / node.weight)
    if not has_many:
        return 0.0
    squares = total if len(classes) else small.totals[SQUARE] * state.settings[0].square_scale
    n_ranked = _level_rare_means(small, squares - total / node.weight * total)
    return cardinality_penalty(n_ranked, noise_of(state.settings[0], small.totals, classes)) * node.weight


@inline
def _put_means(small: Record, mean: float) -> None:
    """A key's high half orders the level's excess over the node's mean, and its low half is the bin."""
    for first in range(0, small.n_items, LANES):
        bins = load(small.bins, first, LANES)
        groups, weights, sums = _add_up(small, small.bins, bins, True)
        difference = as_float(sums) - as_float(weights) * mean
        excess = difference / as_float(where(weights > 0, weights, 1))
        bits = bits_of(excess)
        store(small.keys, first, (where(bits >= 0, bits, 0 - (bits & LAST_KEY)) & (-1 << 32)) | bins)
        store(small.level_groups, first, groups)
        store(small.between, first, difference * excess)


@inline
def _level_rare_means(small: Record, squares: float) -> int:
    """Rare levels rank as average. Returns how many others there are. A level counts at its first item."""
    n_used, n_ranked, between = 0, 0, 0.0
    for item in range(small.n_items):
        is_first = lowest_set_bit(small.level_groups[unsigned(item)]) == item
        n_used, between = n_used + is_first, between + small.between[unsigned(item)] * is_first
    fewest = reliable_rows(small.totals[COUNT], n_used, squares, between)
    for item in range(small.n_items):
        group = small.level_groups[unsigned(item)]
        n_ranked += (group >> ROWS_SHIFT >= fewest) & (lowest_set_bit(group) == item)
    for first in range(0, small.n_items, LANES):
        is_ranked = as_float(load(small.level_groups, first, LANES) >> ROWS_SHIFT) >= fewest
        store(
            small.keys,
            first,
            where(is_ranked, load(small.keys, first, LANES), load(small.bins, first, LANES)),
        )
    return n_ranked
