"""Find the best cut through a feature's occupied sparse cells, in the order that `scratch.order` lists."""

from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.lanes import (
    as_float,
    greatest,
    lane,
    lane_numbers,
    least,
    load,
    load_words,
    splat,
    store,
    where,
)
from woodlot.compute.machine import unsigned
from woodlot.grow.classes import cell_width, class_totals
from woodlot.grow.criterion import (
    Node,
    allows,
    gain_of_score,
    imbalance,
    information,
    is_better,
    judge,
    judge_classes,
    node_of,
)
from woodlot.grow.state import CELL, COUNT, FIRST_CLASS, LANES, LEFT, NONE, RUN, SUM, TOTAL, WEIGHT, State


@inner
def search_numbers(state: State, part: int, side: int, index: int, cells: Array, n_used: int) -> None:
    """Put the best cut in `scratch.best[part, side]` if it beats what is there, and clear the cells.

    The caller has put their totals in `scratch.sums`.
    """
    order, best = state.scratch.order[part], state.scratch.best[part, side]
    if n_used > 1:
        n_rows, has_missing = state.scratch.sums[part, TOTAL, COUNT], order[0] == 0
        rank = state.frontier.rank[side, index]
        # Missing values come first in the order. A second pass starts after them, which sends them right.
        for first in range(1 + has_missing):
            gain, last, n_left = best_cut(state, part, index, cells, order[first:n_used])
            if last != NONE and is_better(gain, rank, best):
                best.merit, best.gain, best.feature, best.rank = gain, gain, index, rank
                best.last_left, best.first_right = order[first + last], order[first + last + 1]
                best.n_left, best.n_levels = n_left, 0
                best.missing_left = first == 0 if has_missing else 2 * n_left > n_rows
    clear_cells(state, part, cells, n_used)


@inline
def sum_cells(state: State, part: int, cells: Array, n_used: int) -> None:
    """Fill in the node's totals. Those of its classes are there already."""
    order, width, total = state.scratch.order[part], cell_width(state, part), splat(0, CELL)
    for i in range(n_used):
        total += load(cells, order[i] * width, CELL)
    store(state.scratch.sums[part, TOTAL], 0, total)


@inline
def clear_cells(state: State, part: int, cells: Array, n_used: int) -> None:
    order, width = state.scratch.order[part], cell_width(state, part)
    for word in range(0, width, CELL):
        for i in range(n_used):
            store(cells, order[i] * width + word, splat(0, CELL))


@inner
def best_cut(state: State, part: int, index: int, cells: Array, order: Array) -> tuple[float, int, int]:
    """The best allowed cut's gain, the last place in `order` left of it (or NONE), and the rows there."""
    scratch, width = state.scratch, cell_width(state, part)
    totals, left, running = scratch.sums[part, TOTAL], scratch.sums[part, LEFT], scratch.running[part]
    node = node_of(state.settings[0], (totals[COUNT], totals[WEIGHT], totals[SUM]))
    for word in range(0, width, CELL):
        store(left, word, splat(0, CELL))
    monotone, n_cuts = state.monotone[index], len(order) - 1
    if state.settings[0].is_entropy:
        return _best_cut_by_entropy(state, part, cells, order, node, monotone)
    scores, places, counts = splat(-1.0, LANES), splat(NONE, LANES), splat(0, LANES)
    # First take the prefix sums of a run of cells, then score its cuts LANES at a time.
    for start in range(0, n_cuts, RUN):
        run = order[start : min(start + RUN, n_cuts)]
        _add_up(cells, run, width, 0, left, running)
        if width > CELL:
            _add_imbalances(state, part, cells, run, node)
        for i in range(0, len(run), LANES):
            count, weight, total, _ = load_words(running, i * CELL, LANES)
            if width > CELL:
                own = judge_classes(node, count, as_float(weight), load(scratch.imbalances[part], i, LANES))
            else:
                own = judge(node, count, as_float(weight), as_float(total), monotone)
            place = lane_numbers(LANES) + (start + i)
            better = (own > scores) & (n_cuts > place)
            scores, places = where(better, own, scores), where(better, place, places)
            counts = where(better, count, counts)
    best = greatest(scores)
    first = least(where(scores == best, places, n_cuts))
    return gain_of_score(best, node), first, lane(counts, first & (LANES - 1))


@inline
def _add_up(cells: Array, run: Array, width: int, word: int, left: Array, running: Array) -> None:
    """Prefix sums of the cells' words `word : word + CELL`, into `running`. They go on from `left`."""
    sums = load(left, word, CELL)
    for i in range(len(run)):
        sums += load(cells, run[i] * width + word, CELL)
        store(running, i * CELL, sums)
    store(left, word, sums)


@inline
def _add_imbalances(state: State, part: int, cells: Array, run: Array, node: Node) -> None:
    """Fill in `scratch.imbalances` for a run whose left weights are in `scratch.running`."""
    scratch, width = state.scratch, cell_width(state, part)
    totals, imbalances = scratch.sums[part, TOTAL], scratch.imbalances[part]
    running, by_class = scratch.running[part], scratch.running[part, RUN * CELL :]
    for word in range(FIRST_CLASS, width, CELL):
        _add_up(cells, run, width, word, scratch.sums[part, LEFT], by_class)
        wholes = as_float(load(totals, word, CELL))
        for i in range(0, len(run), LANES):
            weight, lefts = (
                as_float(load_words(running, i * CELL, LANES)[WEIGHT]),
                load_words(by_class, i * CELL, LANES),
            )
            total = load(imbalances, i, LANES) if word > FIRST_CLASS else splat(0.0, LANES)
            for k in range(CELL):
                total += imbalance(as_float(lefts[k]), weight, lane(wholes, k), node.weight)
            store(imbalances, i, total)


@inline
def _best_cut_by_entropy(
    state: State, part: int, cells: Array, order: Array, node: Node, monotone: float
) -> tuple[float, int, int]:
    totals, left, width = (
        class_totals(state, part),
        state.scratch.sums[part, LEFT, FIRST_CLASS:],
        cell_width(state, part),
    )
    count = weight = best_count = 0
    best_gain, best_place = -1.0, NONE
    for place in range(len(order) - 1):
        cell = cells[unsigned(order[place] * width) :]
        count, weight, gain = count + cell[COUNT], weight + cell[WEIGHT], 0.0
        for k in range(len(totals)):
            left[k] += cell[FIRST_CLASS + k]
            gain += information(float(totals[k]), node.weight) - information(float(left[k]), float(weight))
            gain -= information(float(totals[k] - left[k]), node.weight - weight)
        rise = float(left[0]) * node.weight - float(totals[0]) * weight
        better = allows(node, count, weight) & (rise * monotone >= 0) & (max(gain, 0.0) > best_gain)
        best_gain = max(gain, 0.0) if better else best_gain
        best_place, best_count = place if better else best_place, count if better else best_count
    return best_gain, best_place, best_count
