"""Find the best cut through a feature's occupied sparse cells, which `scratch.order` lists.

Numbers are cut in the order of their codes. Levels are first sorted by their mean, among whose cuts lies the
best of all groupings (Fisher, 1958). With more than two classes, each common class's share gives one order.
"""

import math

from ml.compute.jit import Array, Record, inline, inner
from ml.compute.lanes import load, splat, store
from ml.compute.machine import float_to_bits, unsigned
from ml.compute.numeric import sort_by_high_half
from ml.grow.criterion import FREE_LEVELS, gain_of_score, imbalance, information, is_better, luck, score
from ml.grow.state import CELL, COUNT, FIRST_CLASS, NONE, SQUARE, SUM, WEIGHT, State

TOTAL, LEFT = 0, 1
SIGNAL_TO_NOISE = 4  # in the mean of a level that is ranked by it
COMMON_CLASS_SHARE = 0.25  # of the heaviest class's weight


@inline
def cell_width(settings: Record) -> int:
    return int(CELL + (settings.n_classes + CELL - 1) // CELL * CELL)


@inline
def search_numbers(state: State, part: int, side: int, index: int, n_used: int) -> None:
    order, best, rank = (
        state.scratch.order[part],
        state.scratch.best[part, side],
        state.frontier.rank[side, index],
    )
    if n_used > 1:
        n_classes = _sum_cells(state, part, n_used)
        n_rows, has_missing = state.scratch.sums[part, TOTAL, COUNT], order[0] == 0
        # Missing values come first in the order. A second pass starts after them, which sends them right.
        for first in range(1 + has_missing):
            gain, last, n_left = _best_cut(state, part, first, n_used, n_classes)
            if last != NONE and is_better(gain, rank, best):
                best.merit, best.gain, best.feature, best.rank = gain, gain, index, rank
                best.last_left, best.first_right = order[last], order[last + 1]
                best.n_left, best.n_levels = n_left, 0
                best.missing_left = first == 0 if has_missing else 2 * n_left > n_rows
    _clear_cells(state, part, n_used)


@inner
def search_levels(state: State, part: int, side: int, index: int, n_used: int) -> None:
    if n_used > 1:
        n_classes = _sum_cells(state, part, n_used)
        totals, classes = state.scratch.sums[part, TOTAL], state.scratch.classes[part]
        has_many = state.codes.features[index].n_codes > FREE_LEVELS + 1
        noise = _noise(state.settings[0], totals, classes[:n_classes]) if has_many else 0.0
        heaviest = 0
        for k in range(n_classes):
            heaviest = max(heaviest, totals[classes[k]])
        for k in range(n_classes if n_classes > 2 else 1):
            word = classes[k] if n_classes else SUM
            if n_classes <= 2 or totals[word] >= COMMON_CLASS_SHARE * heaviest:
                is_judged = has_many and state.settings[0].is_cart
                fewest = (
                    _reliable_rows(state, part, n_used, word)
                    if is_judged
                    else state.settings[0].min_rows_level
                )
                n_ranked = _sort_levels(state, part, n_used, word, fewest)
                _offer_levels(state, part, side, index, n_used, n_classes, luck(n_ranked, noise))
    _clear_cells(state, part, n_used)


@inline
def _offer_levels(
    state: State, part: int, side: int, index: int, n_used: int, n_classes: int, handicap: float
) -> None:
    """The side with fewer rows goes left, so a level that the node never saw follows the majority."""
    order, best, rank = (
        state.scratch.order[part],
        state.scratch.best[part, side],
        state.frontier.rank[side, index],
    )
    gain, last, n_first = _best_cut(state, part, 0, n_used, n_classes)
    if last == NONE or not is_better(gain - handicap, rank, best):
        return
    n_rest = state.scratch.sums[part, TOTAL, COUNT] - n_first
    codes = order[: last + 1] if n_first <= n_rest else order[last + 1 : n_used]
    best.merit, best.gain, best.feature, best.rank = gain - handicap, gain, index, rank
    best.n_left, best.n_levels, best.missing_left = min(n_first, n_rest), 0, False
    for i in range(len(codes)):
        if codes[i] == 0:
            best.missing_left = True
        else:
            state.scratch.levels[part, side, best.n_levels] = codes[i]
            best.n_levels += 1


@inline
def _sort_levels(state: State, part: int, n_used: int, word: int, fewest: float) -> int:
    """Sort `order` by this word's mean. Rare levels rank as average; returns how many others there are."""
    scratch, settings = state.scratch, state.settings[0]
    cells, order, keys, width = (
        scratch.cells[part],
        scratch.order[part],
        scratch.keys[part],
        cell_width(settings),
    )
    mean = scratch.sums[part, TOTAL, word] / max(scratch.sums[part, TOTAL, WEIGHT], 1)
    n_ranked = 0
    for i in range(n_used):
        cell = cells[order[i] * width :]
        is_ranked = cell[COUNT] >= fewest
        excess = (
            (cell[word] - mean * cell[WEIGHT]) / max(cell[WEIGHT] + settings.l2, 1.0) if is_ranked else 0.0
        )
        # Flipped like this, the bits of floats sort as unsigned integers.
        bits = float_to_bits(excess)
        keys[i] = ((bits ^ ((bits >> 63) | (-1 << 63))) & (-1 << 32)) | order[i]
        n_ranked += is_ranked
    sort_by_high_half(keys, n_used, scratch.spare_keys[part])
    for i in range(n_used):
        order[i] = keys[i] & 0xFFFFFFFF
    return n_ranked


@inline
def _reliable_rows(state: State, part: int, n_used: int, word: int) -> float:
    """The rows that a level needs for its mean to be trusted, from the variance within and between levels."""
    scratch, settings = state.scratch, state.settings[0]
    cells, order, totals = scratch.cells[part], scratch.order[part], scratch.sums[part, TOTAL]
    n_rows, mean, between = totals[COUNT], totals[word] / totals[WEIGHT], 0.0
    for i in range(n_used):
        cell = cells[order[i] * cell_width(settings) :]
        between += (cell[word] - mean * cell[WEIGHT]) ** 2 / cell[WEIGHT]
    squares = totals[SQUARE] * settings.square_scale if word == SUM else float(totals[word])
    if n_rows == n_used:
        return math.inf
    within = max(squares - mean * totals[word] - between, 0.0) / (n_rows - n_used)
    signal = (between - (n_used - 1) * within) / n_rows
    return SIGNAL_TO_NOISE * within / signal if signal > 0 else math.inf


@inline
def _noise(settings: Record, totals: Array, classes: Array) -> float:
    """The gain that a split drawn at random expects: the node's impurity per degree of freedom."""
    if not settings.is_cart:
        return float(settings.noise)
    weight, impurity = float(totals[WEIGHT]), 0.0
    if not len(classes):
        impurity = max(
            totals[SQUARE] * settings.square_scale - float(totals[SUM]) * totals[SUM] / weight, 0.0
        )
    for k in range(len(classes)):
        own = float(totals[classes[k]])
        impurity += information(own, weight) if settings.is_entropy else own * (1 - own / weight)
    return float(impurity / ((totals[COUNT] - 1) * max(len(classes) - 1, 1)))


@inline
def _sum_cells(state: State, part: int, n_used: int) -> int:
    """Fill in the node's totals, and list the words of the classes that it has. Returns how many."""
    scratch, settings = state.scratch, state.settings[0]
    cells, order, totals, width = (
        scratch.cells[part],
        scratch.order[part],
        scratch.sums[part, TOTAL],
        cell_width(settings),
    )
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
def _clear_cells(state: State, part: int, n_used: int) -> None:
    cells, order, width = state.scratch.cells[part], state.scratch.order[part], cell_width(state.settings[0])
    for word in range(0, width, CELL):
        for i in range(n_used):
            store(cells, order[i] * width + word, splat(0, CELL))


@inner
def _best_cut(state: State, part: int, first: int, n_used: int, n_classes: int) -> tuple[float, int, int]:
    """The best allowed cut's gain, the last place in `order` left of it (or NONE), and the rows there."""
    scratch, settings = state.scratch, state.settings[0]
    cells, order, width = scratch.cells[part], scratch.order[part], cell_width(settings)
    totals, left, classes = (
        scratch.sums[part, TOTAL],
        scratch.sums[part, LEFT],
        scratch.classes[part, :n_classes],
    )
    l2, total_sum, total_weight = settings.l2, float(totals[SUM]), totals[WEIGHT] + 2 * settings.l2
    fewest, most = settings.min_rows_leaf, totals[COUNT] - settings.min_rows_leaf
    lightest, is_entropy = settings.min_weight_leaf + l2, settings.is_entropy
    for k in range(n_classes):
        left[classes[k]] = 0
    count = weight = total = best_count = 0
    best_score, best_place = -1.0, NONE
    for place in range(first, n_used - 1):
        cell = cells[unsigned(order[unsigned(place)] * width) :]
        count, weight, total = count + cell[COUNT], weight + cell[WEIGHT], total + cell[SUM]
        left_weight = weight + l2
        if n_classes:
            value = _score_classes(cell, left, totals, classes, left_weight, is_entropy)
        else:
            value = score(
                imbalance(float(total), left_weight, total_sum, total_weight), left_weight, total_weight
            )
        allowed = (count >= fewest) & (count <= most)
        allowed &= (left_weight >= lightest) & (total_weight - left_weight >= lightest)
        value = value if allowed else -1.0
        better = value > best_score
        best_score = value if better else best_score
        best_place, best_count = place if better else best_place, count if better else best_count
    return (
        best_score if is_entropy else gain_of_score(best_score, total_sum, total_weight, l2),
        best_place,
        best_count,
    )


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
