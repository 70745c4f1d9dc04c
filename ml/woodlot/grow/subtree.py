"""Grow all that lies below a CART leaf of a few rows. Nine in ten splits of a deep tree are made here.

At this size the main loop's queue, steps and histograms would cost more than the search. So the leader takes
the rows out of the shards' lists into `SMALL.rows`, and goes depth first with a stack of spans of those.
"""

from woodlot.compute.jit import Array, Record, inline, inner
from woodlot.compute.lanes import lane, load, mask_bits, splat, store, with_lane
from woodlot.compute.machine import count_set_bits, prefetch, signed, unsigned
from woodlot.grow import draw, frontier, partition
from woodlot.grow.criterion import gain_of_score, node_of
from woodlot.grow.small import LAST_KEY, best_of, describe_cut, end_items, no_cuts, put_item, search_items
from woodlot.grow.state import CELL, COUNT, LABEL, LANES, SMALL_ROWS, SUM, WEIGHT, State

LEAF, START, STOP = range(3)  # the words of an entry of the stack
SIDE = 0  # the draw in use


@inner
def grow_subtree(state: State, root: int) -> None:
    small, control = state.scratch.small[0], state.control[0]
    n_rows = _take_rows(state, small, root)
    n_open = _push(state, small, 0, root, 0, n_rows)
    while n_open:
        n_open -= 1
        entry = small.stack[unsigned(n_open)]
        leaf, start, stop = entry[LEAF], entry[START], entry[STOP]
        rows = small.rows[unsigned(start) : unsigned(stop)]
        left = _search(state, small, leaf, rows) if _put_rows(state, small, rows) else 0
        if not left:
            continue
        frontier.split_leaf(state, leaf)
        partition.split_out_of_bag(state)
        left_leaf, right_leaf = partition.children(control)
        middle = start + _divide(state, small, rows, left, left_leaf, right_leaf)
        n_open = _push(state, small, n_open, right_leaf, middle, stop)
        n_open = _push(state, small, n_open, left_leaf, start, middle)


@inline
def _take_rows(state: State, small: Record, leaf: int) -> int:
    """Sort them by class and then by number, so that their order does not depend on the shards."""
    statistics, has_labels, n_rows = state.sparse.statistics, state.settings[0].n_classes > 0, 0
    keys = small.keys
    for item in range(SMALL_ROWS):
        keys[item] = LAST_KEY
    for shard in range(len(state.rows.spare)):
        rows = partition.rows_of(state, leaf, shard)
        for i in range(len(rows)):
            prefetch(state.sparse.target, rows[i])
            keys[unsigned(n_rows + i)] = (statistics[rows[i], LABEL] * has_labels) << 32 | signed(rows[i])
            state.rows.leaf_of_row[rows[i]] = leaf
        n_rows += len(rows)
        partition.empty_span(state, leaf, shard)
    for item in range(n_rows):
        n_before = count_set_bits(mask_bits(keys[item] > load(keys, 0, SMALL_ROWS)))
        small.rows[unsigned(n_before)] = keys[item] & 0xFFFFFFFF
    return n_rows


@inline
def _push(state: State, small: Record, n_open: int, leaf: int, start: int, stop: int) -> int:
    """Returns how many leaves are then open. One that cannot be split is written, but not counted."""
    entry = small.stack[unsigned(n_open)]
    entry[LEAF], entry[START], entry[STOP] = leaf, start, stop
    return n_open + ((stop - start > 1) & frontier.is_large_enough(state, leaf))


@inline
def _put_rows(state: State, small: Record, rows: Array) -> bool:
    """Make each row an item, whose LABEL is its class's index in the node. Says whether targets differ."""
    statistics, target, has_labels = state.sparse.statistics, state.sparse.target, state.settings[0].n_classes
    totals, first, differ, slot, label, weight = splat(0, CELL), target[rows[0]], False, -1, -1, 0
    for item in range(len(rows)):
        own = load(statistics, rows[item] * CELL, CELL)
        differ |= target[rows[item]] != first
        small.row_of_item[item] = rows[item]
        if has_labels:
            is_new, label = lane(own, LABEL) != label, lane(own, LABEL)
            slot, weight = slot + is_new, lane(own, WEIGHT) + (0 if is_new else weight)
            small.classes[unsigned(slot)], own = weight, with_lane(own, LABEL, slot)
        totals += put_item(small, item, own)
    end_items(small, len(rows), totals, slot + 1)
    return differ


@inline
def _search(state: State, small: Record, leaf: int, rows: Array) -> int:
    """Make the best split the leaf's candidate. Returns the group that goes left, or 0 if there is none."""
    settings, totals, drawn = state.settings[0], small.totals, state.frontier.draw[SIDE]
    node = node_of(settings, (totals[COUNT], totals[WEIGHT], totals[SUM]))
    n_live, cuts, score, left, place = draw.list_live(state, SIDE, leaf, rows), no_cuts(), -1.0, 0, 0
    first, last = 0, 1 if len(rows) == 2 else settings.n_drawn  # all features that part two rows gain alike
    while score < 0 and first < n_live:  # until one can split the node
        last = min(last, n_live)
        if settings.shuffles:
            draw.draw_features(state, SIDE, first, last)
        for tried in range(first, last):
            index = signed(drawn[unsigned(tried)])
            _put_bins(state, small, index, rows)
            cuts = search_items(state, small, node, index, tried, cuts)
        score, left, place = best_of(cuts)
        first, last = last, last + 1
    if score < 0:
        return 0
    candidate, winner = state.frontier.candidates[unsigned(leaf)], signed(drawn[unsigned(place)])
    candidate.gain = gain_of_score(score, node)
    _put_bins(state, small, winner, rows)
    levels = state.frontier.levels[unsigned(state.frontier.leaves[unsigned(leaf)].first_row) :]
    return describe_cut(state, small, winner, left, candidate, levels)


@inline
def _put_bins(state: State, small: Record, index: int, rows: Array) -> None:
    feature = state.binned.features[unsigned(index)]
    if feature.is_wide:
        _gather(state.binned.wide[unsigned(feature.column)], rows, small.bins)
    elif len(state.sparse.by_row):
        _gather(state.sparse.by_row[:, unsigned(index)], rows, small.bins)
    else:
        _gather(state.binned.narrow[unsigned(index)], rows, small.bins)


@inline
def _gather(column: Array, rows: Array, bins: Array) -> None:
    """It reads on to the end of the last LANES rows. `SMALL.rows` has the room, and holds only real rows."""
    for first in range(0, len(rows), LANES):
        own = splat(0, LANES)
        for step in range(LANES):
            own = with_lane(own, step, column[rows[unsigned(first + step)]])
        store(bins, first, own)


@inline
def _divide(state: State, small: Record, rows: Array, left: int, left_leaf: int, right_leaf: int) -> int:
    """Put the rows of the group `left` first, keeping their order, and count them."""
    leaf_of_row, right = state.rows.leaf_of_row, ~left & ((1 << len(rows)) - 1)
    n_left = len(rows) - count_set_bits(right)
    next_left, next_right = 0, n_left
    for item in range(len(rows)):
        row, is_right = small.row_of_item[item], (right >> item) & 1
        rows[unsigned(next_right if is_right else next_left)] = row
        leaf_of_row[row] = right_leaf if is_right else left_leaf
        next_left, next_right = next_left + 1 - is_right, next_right + is_right
    return int(n_left)
