"""Find the best cut through a feature's occupied sparse cells, in the order that `scratch.order` lists."""

from ml.compute.jit import Array, Record, inline, inner
from ml.compute.lanes import as_float, lane, lane_numbers, load, load_words, splat, store, where
from ml.compute.machine import unsigned
from ml.grow.criterion import allows, gain_of_score, imbalance, information, is_better, judge, node_of, score
from ml.grow.state import CELL, COUNT, FIRST_CLASS, LANES, NONE, RUN, SUM, WEIGHT, State

TOTAL, LEFT = 0, 1


@inline
def cell_width(settings: Record) -> int:
    return int(CELL + (settings.n_classes + CELL - 1) // CELL * CELL)


@inner
def search_numbers(state: State, part: int, side: int, index: int, cells: Array, n_used: int) -> None:
    """Offer the best cut to `scratch.best[part, side]`, and clear the cells."""
    order, best = state.scratch.order[part], state.scratch.best[part, side]
    if n_used > 1:
        n_classes, rank = sum_cells(state, part, cells, n_used), state.frontier.rank[side, index]
        n_rows, has_missing = state.scratch.sums[part, TOTAL, COUNT], order[0] == 0
        # Missing values come first in the order. A second pass starts after them, which sends them right.
        for first in range(1 + has_missing):
            gain, last, n_left = best_cut(state, part, index, cells, order[first:n_used], n_classes)
            if last != NONE and is_better(gain, rank, best):
                best.merit, best.gain, best.feature, best.rank = gain, gain, index, rank
                best.last_left, best.first_right = order[first + last], order[first + last + 1]
                best.n_left, best.n_levels = n_left, 0
                best.missing_left = first == 0 if has_missing else 2 * n_left > n_rows
    clear_cells(state, part, cells, n_used)


@inline
def sum_cells(state: State, part: int, cells: Array, n_used: int) -> int:
    """Fill in the node's totals, and list the words of the classes that it has. Returns how many."""
    scratch, settings = state.scratch, state.settings[0]
    order, totals, width = scratch.order[part], scratch.sums[part, TOTAL], cell_width(settings)
    for word in range(0, width, CELL):
        total = splat(0, CELL)
        for i in range(n_used):
            total += load(cells, order[i] * width + word, CELL)
        store(totals, word, total)
    n_classes = 0
    for word in range(FIRST_CLASS, FIRST_CLASS + settings.n_classes):
        scratch.classes[part, unsigned(n_classes)] = word
        n_classes += totals[unsigned(word)] > 0
    return n_classes


@inline
def clear_cells(state: State, part: int, cells: Array, n_used: int) -> None:
    order, width = state.scratch.order[part], cell_width(state.settings[0])
    for word in range(0, width, CELL):
        for i in range(n_used):
            store(cells, order[i] * width + word, splat(0, CELL))


@inner
def best_cut(
    state: State, part: int, index: int, cells: Array, order: Array, n_classes: int
) -> tuple[float, int, int]:
    """The best allowed cut's gain, the last place in `order` left of it (or NONE), and the rows there."""
    if n_classes:
        return _best_cut_of_classes(state, part, index, cells, order, n_classes)
    totals, running = state.scratch.sums[part, TOTAL], state.scratch.running[part]
    node = node_of(state.settings[0], (totals[COUNT], totals[WEIGHT], totals[SUM]))
    left, direction, n_cuts = splat(0, CELL), state.direction[index], len(order) - 1
    scores, places, counts = splat(-1.0, LANES), splat(NONE, LANES), splat(0, LANES)
    # A run's left sides are added up one by one, and then judged LANES at a time.
    for start in range(0, n_cuts, RUN):
        run = order[start : min(start + RUN, n_cuts)]
        for i in range(len(run)):
            left += load(cells, run[i] * CELL, CELL)
            store(running, i * CELL, left)
        for i in range(0, len(run), LANES):
            count, weight, total, _ = load_words(running, i * CELL, LANES)
            place, own = (
                lane_numbers(LANES) + (start + i),
                judge(node, count, as_float(weight), as_float(total), direction),
            )
            better = (own > scores) & (n_cuts > place)
            scores, places, counts = (
                where(better, own, scores),
                where(better, place, places),
                where(better, count, counts),
            )
    best_score, best_place, best_count = -1.0, NONE, 0
    for i in range(LANES):
        own, place = lane(scores, i), lane(places, i)
        better = (own > best_score) | ((own == best_score) & (place < best_place))
        best_score, best_place = own if better else best_score, place if better else best_place
        best_count = lane(counts, i) if better else best_count
    return gain_of_score(best_score, node), best_place, best_count


@inline
def _best_cut_of_classes(
    state: State, part: int, index: int, cells: Array, order: Array, n_classes: int
) -> tuple[float, int, int]:
    scratch, settings = state.scratch, state.settings[0]
    totals, left, classes = (
        scratch.sums[part, TOTAL],
        scratch.sums[part, LEFT],
        scratch.classes[part, :n_classes],
    )
    node, width = node_of(settings, (totals[COUNT], totals[WEIGHT], 0)), cell_width(settings)
    direction, is_entropy = state.direction[index], settings.is_entropy
    for k in range(n_classes):
        left[classes[k]] = 0
    count = weight = best_count = 0
    best_score, best_place = -1.0, NONE
    for place in range(len(order) - 1):
        cell = cells[unsigned(order[place] * width) :]
        count, weight = count + cell[COUNT], weight + cell[WEIGHT]
        value = _score_classes(cell, left, totals, classes, float(weight), is_entropy)
        rise = float(left[FIRST_CLASS]) * node.weight - float(totals[FIRST_CLASS]) * weight
        better = allows(node, count, weight) & (rise * direction >= 0) & (value > best_score)
        best_score = value if better else best_score
        best_place, best_count = place if better else best_place, count if better else best_count
    return best_score if is_entropy else gain_of_score(best_score, node), best_place, best_count


@inline
def _score_classes(
    cell: Array, left: Array, totals: Array, classes: Array, left_weight: float, is_entropy: bool
) -> float:
    """Move the cell's classes to the left, and score that cut."""
    total_weight, value = float(totals[WEIGHT]), 0.0
    for k in range(len(classes)):
        word = unsigned(classes[k])
        left[word] += cell[word]
        own, whole = float(left[word]), float(totals[word])
        if is_entropy:
            value += information(whole, total_weight) - information(own, left_weight)
            value -= information(float(totals[word] - left[word]), total_weight - left_weight)
        else:
            value += imbalance(own, left_weight, whole, total_weight)
    return max(value, 0.0) if is_entropy else float(score(value, left_weight, total_weight))
