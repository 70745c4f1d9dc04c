"""Search one feature at a cost that follows the node's rows, however many codes the feature has.

This is the way of forests, which draw few features and grow tiny nodes, of exact splits, and of categories
with thousands of levels. Rows mark the cells they add to, so only those are visited and cleared.
"""

from ml.compute.jit import Array, inline, inner
from ml.compute.lanes import load, mask_bits, store
from ml.compute.machine import lowest_set_bit, unsigned
from ml.grow.cuts import cell_width, search_levels, search_numbers
from ml.grow.partition import rows_of
from ml.grow.state import CELL, COUNT, FIRST_CLASS, WEIGHT, State

GROUP = 64  # marks read at once


@inner
def search_feature(state: State, part: int, side: int, index: int) -> None:
    """Offer the feature's best cut to `scratch.best[part, side]`."""
    feature, leaf = state.codes.features[index], state.frontier.searched[side]
    for shard in range(len(state.rows.spare)):
        rows = rows_of(state, leaf, shard)
        if feature.is_wide:
            _add_rows(state, part, rows, state.codes.wide[feature.column], True)
        else:
            _add_rows(state, part, rows, state.codes.narrow[feature.column], False)
    n_used = _list_used(state, part, feature.n_codes, feature.is_wide)
    if feature.is_categorical:
        search_levels(state, part, side, index, n_used)
    else:
        search_numbers(state, part, side, index, n_used)


@inline
def _add_rows(state: State, part: int, rows: Array, codes: Array, is_wide: bool) -> None:
    scratch, statistics, labels = state.scratch, state.sparse.statistics, state.sparse.labels
    cells, seen, seen_groups = scratch.cells[part], scratch.seen[part], scratch.seen_groups[part]
    width = cell_width(state.settings[0])
    for i in range(len(rows)):
        row = rows[i]
        code = codes[row]
        seen[code] = 1
        if is_wide:
            seen_groups[unsigned(code) // unsigned(GROUP)] = 1
        if width == CELL:
            store(cells, code * CELL, load(cells, code * CELL, CELL) + load(statistics, row * CELL, CELL))
        else:
            weight = statistics[row, WEIGHT]
            store(cells, code * width + COUNT, load(cells, code * width, 2) + load(statistics, row * CELL, 2))
            cells[unsigned(code * width + FIRST_CLASS + labels[row])] += weight


@inline
def _list_used(state: State, part: int, n_codes: int, is_wide: bool) -> int:
    """List the marked codes in `order`, ascending, and remove the marks."""
    seen, seen_groups, order = (
        state.scratch.seen[part],
        state.scratch.seen_groups[part],
        state.scratch.order[part],
    )
    n_used = 0
    if not is_wide:
        for first in range(0, n_codes, GROUP):
            n_used = _list_group(seen, first, order, n_used)
        return n_used
    for first_group in range(0, (n_codes + GROUP - 1) // GROUP, GROUP):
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
