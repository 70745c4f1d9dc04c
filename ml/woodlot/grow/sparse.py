"""Search features at a cost that grows with the node's rows, however many bins the features have.

It serves forests, which draw few features and grow tiny nodes, exact splits, and categories with thousands of
levels. Each row marks the cell that it adds to, and only marked cells are visited and cleared:

    bins of the rows    5 2 5
    seen                0 0 1 0 0 1 0 …     uint8[n_bins], read 64 at a time as the bits of an integer
    order               2 5                 the occupied bins

A feature with over 256 bins also marks each group of 64 in `seen_groups`, so that empty groups are skipped.
"""

from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.lanes import Vector, lane, lane_numbers, load, mask_bits, splat, store, with_lane
from woodlot.compute.machine import lowest_set_bit, prefetch, signed, unsigned
from woodlot.compute.peers import ADD, reduce
from woodlot.grow.binning import BYTE_BINS
from woodlot.grow.classes import cell_width, weigh_classes
from woodlot.grow.criterion import gain_of_score, is_better, node_of
from woodlot.grow.cuts import search_numbers, sum_cells
from woodlot.grow.levels import search_levels
from woodlot.grow.partition import PREFETCH_ROWS, is_scattered, n_listed, rows_of
from woodlot.grow.small import best_of, describe_cut, end_items, no_cuts, put_item, search_items
from woodlot.grow.state import CELL, COUNT, FIRST_CLASS, GROUP, LABEL, LANES, SUM, TOTAL, WEIGHT, State

SPACING = BYTE_BINS + 10  # cells between features; a power of two would collide in the CPU's cache
FEW_BINS = 16  # CART searches up to so many as the items of `small.py`
MAX_MARKED_ROWS = 200  # with more, looking at all 256 cells is cheaper than marking them


@inner
def search_drawn(state: State, part: int, side: int) -> None:
    """Offer the best cuts of this part's share of the drawn features to `scratch.best[part, side]`."""
    if state.settings[0].hook:
        if part == 0:  # only the leader talks to the other machines
            _search_on_all_machines(state, side)
        return
    control, settings, leaf = state.control[0], state.settings[0], state.frontier.searched[side]
    if settings.n_classes:
        weigh_classes(state, part, leaf)
    batch, n_batched, turn = state.scratch.batch[part], 0, side % control.n_parts
    last = min(control.last_drawn, state.frontier.n_live[side])
    for place in range(control.first_drawn, last):
        index = state.frontier.draw[side, place]
        if state.dense.blocks.is_sparse[index]:
            feature = state.binned.features[index]
            if turn == part and feature.is_wide:
                _search_alone(state, part, side, index)
            elif turn == part:
                batch[n_batched] = index
                n_batched += 1
            turn = turn + 1 if turn + 1 < control.n_parts else 0
        if n_batched == LANES or (n_batched and place + 1 == last):
            _search_together(state, part, side, batch[:n_batched])
            n_batched = 0


@inline
def _search_on_all_machines(state: State, side: int) -> None:
    for place in range(state.control[0].first_drawn, state.control[0].last_drawn):
        if state.dense.blocks.is_sparse[state.frontier.draw[side, place]]:
            _search_alone(state, 0, side, state.frontier.draw[side, place])


@inner
def _search_together(state: State, part: int, side: int, features: Array) -> None:
    """One-byte features share one pass over the rows."""
    leaf, scratch, width = state.frontier.searched[side], state.scratch, cell_width(state, part)
    marks, totals = n_listed(state, leaf) <= MAX_MARKED_ROWS, splat(0, CELL)
    for shard in range(len(state.rows.spare)):
        rows = rows_of(state, leaf, shard)
        # Written apart, so that the common cases' loops test nothing.
        if width == CELL and marks:
            totals += _add_to_all(state, part, rows, features, CELL, True)
        elif width == CELL:
            totals += _add_to_all(state, part, rows, features, CELL, False)
        else:
            totals += _add_to_all(state, part, rows, features, width, marks)
    store(scratch.sums[part, TOTAL], 0, totals)
    for place in range(len(features)):
        cells = scratch.cells[part, place * SPACING * width :]
        n_bins = state.binned.features[features[place]].n_bins
        if n_bins <= FEW_BINS and width == CELL and state.settings[0].is_cart:
            _take_marks(scratch.seen[part], place * SPACING)
            _search_few_cells(state, part, side, features[place], cells)
            continue
        if marks:
            n_used = _list_marked(scratch.seen[part, place * SPACING :], n_bins, scratch.order[part])
        else:
            n_used = _list_filled(cells, width, n_bins, scratch.order[part])
        _search_cells(state, part, side, features[place], cells, n_used)


@inner
def _search_few_cells(state: State, part: int, side: int, index: int, cells: Array) -> None:
    small, best, rank = (
        state.scratch.small[part],
        state.scratch.best[part, side],
        state.frontier.rank[side, index],
    )
    n_bins, totals = state.binned.features[unsigned(index)].n_bins, splat(0, CELL)
    for first in range(0, n_bins, LANES):
        store(small.bins, first, lane_numbers(LANES) + first)
        for step in range(LANES):
            totals += put_item(small, first + step, load(cells, (first + step) * CELL, CELL))
            store(cells, (first + step) * CELL, splat(0, CELL))
    end_items(small, n_bins, totals, 0)
    node = node_of(state.settings[0], (small.totals[COUNT], small.totals[WEIGHT], small.totals[SUM]))
    score, left, _ = best_of(search_items(state, small, node, index, 0, no_cuts()))
    gain = gain_of_score(score, node)
    if score >= 0 and is_better(gain, rank, best):
        best.merit, best.gain, best.rank = gain, gain, rank
        describe_cut(state, small, index, left, best, state.scratch.levels[part, side])


@inline
def _add_to_all(state: State, part: int, rows: Array, features: Array, width: int, marks: bool) -> Vector:
    """Returns the rows' sums."""
    cells, seen, statistics = state.scratch.cells[part], state.scratch.seen[part], state.sparse.statistics
    slots, is_by_row, totals = state.scratch.slots[part], is_scattered(state, rows), splat(0, CELL)
    bins = state.sparse.by_row if is_by_row else state.binned.narrow
    row_step, feature_step = (bins.shape[1], 1) if is_by_row else (1, bins.shape[1])
    starts, n_features = splat(0, LANES), len(features)
    for place in range(n_features):
        starts = with_lane(starts, place, features[place] * feature_step)
    for i in range(len(rows)):
        row, ahead = signed(rows[i]), signed(rows[unsigned(i + PREFETCH_ROWS // 4)])
        prefetch(statistics, ahead * CELL)
        prefetch(bins, ahead * row_step + lane(starts, 0))
        own = load(statistics, row * CELL, CELL)
        word = FIRST_CLASS + slots[unsigned(lane(own, LABEL))] if width > CELL else 0
        totals += own
        for place in range(LANES):
            if place == n_features:
                break
            at = place * SPACING + lane(load(bins, row * row_step + lane(starts, place), 1), 0)
            _add_to_cell(cells, at, width, own, word)
            if marks:
                seen[unsigned(at)] = 1
    return totals


@inline
def _add_to_cell(cells: Array, bin_index: int, width: int, own: Vector, class_word: int) -> None:
    if width == CELL:  # written apart, so that the width is a constant
        store(cells, bin_index * CELL, load(cells, bin_index * CELL, CELL) + own)
    else:
        store(cells, bin_index * width, load(cells, bin_index * width, CELL) + own)
        cells[unsigned(bin_index * width + class_word)] += lane(own, WEIGHT)


@inner
def _search_alone(state: State, part: int, side: int, index: int) -> None:
    feature, leaf, scratch = state.binned.features[index], state.frontier.searched[side], state.scratch
    for shard in range(len(state.rows.spare)):
        rows = rows_of(state, leaf, shard)
        if feature.is_wide:
            _add_to_one(state, part, rows, state.binned.wide[feature.column], True)
        else:
            by_row = state.sparse.by_row
            bins = by_row[:, index] if is_scattered(state, rows) else state.binned.narrow[index]
            _add_to_one(state, part, rows, bins, False)
    seen, order = scratch.seen[part], scratch.order[part]
    if feature.is_wide:
        n_used = _list_marked_groups(seen, scratch.seen_groups[part], feature.n_bins, order)
    else:
        n_used = _list_marked(seen, feature.n_bins, order)
    if state.settings[0].hook:
        reduce(state.settings[0].hook, scratch.cells[part, : feature.n_bins * CELL], ADD)
        n_used = _list_filled(scratch.cells[part], CELL, feature.n_bins, order)
    sum_cells(state, part, scratch.cells[part], n_used)
    _search_cells(state, part, side, index, scratch.cells[part], n_used)


@inline
def _add_to_one(state: State, part: int, rows: Array, bins: Array, is_wide: bool) -> None:
    scratch, statistics = state.scratch, state.sparse.statistics
    cells, seen, seen_groups = scratch.cells[part], scratch.seen[part], scratch.seen_groups[part]
    slots, width, step = scratch.slots[part], cell_width(state, part), bins.strides[0] // bins.itemsize
    for i in range(len(rows)):
        row, ahead = rows[i], rows[unsigned(i + PREFETCH_ROWS)]
        prefetch(statistics, ahead * CELL)
        prefetch(bins, ahead * step)
        bin_index = bins[row]
        seen[bin_index] = 1
        if is_wide:
            prefetch(cells, bins[rows[unsigned(i + PREFETCH_ROWS // 2)]] * width)
            seen_groups[unsigned(bin_index) // unsigned(GROUP)] = 1
        word = FIRST_CLASS + slots[unsigned(statistics[row, LABEL])] if width > CELL else 0
        _add_to_cell(cells, signed(bin_index), width, load(statistics, row * CELL, CELL), word)


@inline
def _search_cells(state: State, part: int, side: int, index: int, cells: Array, n_used: int) -> None:
    if state.binned.features[index].is_categorical:
        search_levels(state, part, side, index, cells, n_used)
    else:
        search_numbers(state, part, side, index, cells, n_used)


@inline
def _list_filled(cells: Array, width: int, n_bins: int, order: Array) -> int:
    n_used = 0
    for bin_index in range(n_bins):
        order[unsigned(n_used)] = bin_index
        n_used += cells[unsigned(bin_index * width + COUNT)] > 0
    return n_used


@inline
def _list_marked(seen: Array, n_bins: int, order: Array) -> int:
    """List the marked bins in `order`, ascending, and remove the marks."""
    n_used = 0
    for first in range(0, n_bins, GROUP):
        n_used = _list_group(seen, first, order, n_used)
    return n_used


@inline
def _list_marked_groups(seen: Array, seen_groups: Array, n_bins: int, order: Array) -> int:
    n_used = 0
    for first_group in range(0, (n_bins + GROUP - 1) // GROUP, GROUP):
        groups = _take_marks(seen_groups, first_group)
        while groups:
            n_used = _list_group(seen, (first_group + lowest_set_bit(groups)) * GROUP, order, n_used)
            groups &= groups - 1
    return n_used


@inline
def _list_group(seen: Array, first: int, order: Array, n_used: int) -> int:
    marks = _take_marks(seen, first)
    while marks:
        order[unsigned(n_used)] = first + lowest_set_bit(marks)
        n_used += 1
        marks &= marks - 1
    return n_used


@inline
def _take_marks(seen: Array, first: int) -> int:
    marks = load(seen, first, GROUP)
    store(seen, first, marks & 0)
    return int(mask_bits(marks > 0))
