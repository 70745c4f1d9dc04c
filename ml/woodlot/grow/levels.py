"""Find the best grouping of a category's levels, from its occupied sparse cells.

Sort the levels by their mean target, and the best of all groupings is a cut of that order (Fisher, 1958):

    level    c     a   │  d     b
    mean    0.1   0.2  │ 0.7   0.9       3 cuts to try rather than 7 groupings

With more than two classes, the levels are sorted once by the share of each common class.
"""

import math

from woodlot.compute.jit import Array, Record, inline, inner
from woodlot.compute.numeric import sort_by_high_half, sortable_bits
from woodlot.grow.classes import cell_width, class_totals
from woodlot.grow.criterion import FREE_LEVELS, cardinality_penalty, information, is_better
from woodlot.grow.cuts import best_cut, clear_cells
from woodlot.grow.state import COUNT, FIRST_CLASS, NONE, SQUARE, SUM, TOTAL, WEIGHT, State

SIGNAL_TO_NOISE = 4  # in the mean of a level that is ranked by it
MIN_RANKED_ROWS = 4  # with fewer, the variance within levels is itself too uncertain
MOST_LEVELS, MANY_LEVELS = 0.7, 32  # a share and a number, either of which stands for all of a category
COMMON_CLASS_SHARE = 0.25  # of the heaviest class's weight


@inner
def search_levels(state: State, part: int, side: int, index: int, cells: Array, n_used: int) -> None:
    """Offer the best grouping to `scratch.best[part, side]`, and clear the cells.

    The caller has put their totals in `scratch.sums`.
    """
    if n_used > 1:
        totals, classes = state.scratch.sums[part, TOTAL], class_totals(state, part)
        n_classes, has_many = len(classes), has_many_levels(state.binned.features[index])
        noise = noise_of(state.settings[0], totals, classes) if has_many else 0.0
        for k in range(n_classes if n_classes > 2 else 1):
            word = FIRST_CLASS + k if n_classes else SUM
            if is_common(classes, k):
                is_judged = has_many and state.settings[0].is_cart
                fewest = (
                    _reliable_rows(state, part, cells, n_used, word)
                    if is_judged
                    else state.settings[0].min_rows_level
                )
                n_ranked = _sort_levels(state, part, cells, n_used, word, fewest)
                order = state.scratch.order[part, :n_used]
                cut = best_cut(state, part, index, cells, order)
                _offer_levels(state, part, side, index, order, cut, cardinality_penalty(n_ranked, noise))
    clear_cells(state, part, cells, n_used)


@inline
def has_many_levels(feature: Record) -> bool:
    return bool(feature.n_bins > FREE_LEVELS + 1)


@inline
def are_most_levels(n_used: int, n_bins: int) -> bool:
    return n_used > min(MOST_LEVELS * n_bins, MANY_LEVELS)


@inline
def is_common(classes: Array, slot: int) -> bool:
    """Whether to sort the levels by the share of this class."""
    heaviest = 0
    for k in range(len(classes)):
        heaviest = max(heaviest, classes[k])
    return bool(len(classes) <= 2 or classes[slot] >= COMMON_CLASS_SHARE * heaviest)


@inline
def _offer_levels(
    state: State, part: int, side: int, index: int, order: Array, cut: tuple[float, int, int], penalty: float
) -> None:
    """The side with fewer rows goes left, so a level that the node never saw follows the majority.

    But a cut between the missing values and most of the levels asks only whether there is a value.
    """
    best, rank = state.scratch.best[part, side], state.frontier.rank[side, index]
    gain, last, n_first = cut
    if last == NONE or not is_better(gain - penalty, rank, best):
        return
    n_rest = state.scratch.sums[part, TOTAL, COUNT] - n_first
    is_first_left, n_bins = n_first <= n_rest, state.binned.features[index].n_bins
    right = order[last + 1 :] if is_first_left else order[: last + 1]
    if len(right) == 1 and right[0] == 0 and are_most_levels(len(order), n_bins):
        is_first_left = not is_first_left
    bins = order[: last + 1] if is_first_left else order[last + 1 :]
    best.merit, best.gain, best.feature, best.rank = gain - penalty, gain, index, rank
    best.n_left, best.n_levels, best.missing_left = n_first if is_first_left else n_rest, 0, False
    for i in range(len(bins)):
        if bins[i] == 0:
            best.missing_left = True
        else:
            state.scratch.levels[part, side, best.n_levels] = bins[i]
            best.n_levels += 1


@inline
def _sort_levels(state: State, part: int, cells: Array, n_used: int, word: int, fewest: float) -> int:
    """Sort `order` by this word's mean. Rare levels rank as average; returns how many others there are."""
    scratch, settings = state.scratch, state.settings[0]
    order, keys, width = scratch.order[part], scratch.keys[part], cell_width(state, part)
    mean = scratch.sums[part, TOTAL, word] / max(scratch.sums[part, TOTAL, WEIGHT], 1)
    # Average levels keep their order, and wait at the front. A column of names has hardly any others.
    n_ranked = n_keys = n_average = n_below = 0
    for i in range(n_used):
        bin_index = order[i]
        cell = cells[bin_index * width :]
        is_ranked = cell[COUNT] >= fewest
        excess = (
            (cell[word] - mean * cell[WEIGHT]) / max(cell[WEIGHT] + settings.l2, 1.0) if is_ranked else 0.0
        )
        keys[n_keys], order[n_average] = (sortable_bits(excess) & (-1 << 32)) | bin_index, bin_index
        n_keys, n_average = n_keys + (excess != 0), n_average + (excess == 0)
        n_ranked, n_below = n_ranked + is_ranked, n_below + (excess < 0)
    sort_by_high_half(keys, n_keys, scratch.spare_keys[part])
    for i in range(n_average - 1, -1, -1):
        order[n_below + i] = order[i]
    for i in range(n_keys):
        order[i if i < n_below else n_average + i] = keys[i] & 0xFFFFFFFF
    return n_ranked


@inline
def _reliable_rows(state: State, part: int, cells: Array, n_used: int, word: int) -> float:
    scratch, settings = state.scratch, state.settings[0]
    order, totals = scratch.order[part], scratch.sums[part, TOTAL]
    n_rows, mean, between = totals[COUNT], totals[word] / totals[WEIGHT], 0.0
    for i in range(n_used):
        cell = cells[order[i] * cell_width(state, part) :]
        between += (cell[word] - mean * cell[WEIGHT]) ** 2 / cell[WEIGHT]
    squares = totals[SQUARE] * settings.square_scale if word == SUM else float(totals[word])
    return reliable_rows(n_rows, n_used, squares - mean * totals[word], between)


@inline
def reliable_rows(n_rows: int, n_used: int, squares: float, between: float) -> float:
    """The rows that a level needs for its mean to be trusted, from the sums of squares about the node's mean:
    that of the rows, and the part of it that lies between levels."""
    if n_rows == n_used:
        return math.inf
    within = max(squares - between, 0.0) / (n_rows - n_used)
    signal = (between - (n_used - 1) * within) / n_rows
    return max(SIGNAL_TO_NOISE * within / signal, MIN_RANKED_ROWS) if signal > 0 else math.inf


@inline
def noise_of(settings: Record, totals: Array, classes: Array) -> float:
    """The gain that a split drawn at random expects: the node's impurity per degree of freedom."""
    if not settings.is_cart:
        return float(settings.noise)
    weight, impurity = float(totals[WEIGHT]), 0.0
    if not len(classes):
        impurity = max(
            totals[SQUARE] * settings.square_scale - float(totals[SUM]) * totals[SUM] / weight, 0.0
        )
    for k in range(len(classes)):
        own = float(classes[k])
        impurity += information(own, weight) if settings.is_entropy else own * (1 - own / weight)
    return float(impurity / ((totals[COUNT] - 1) * max(len(classes) - 1, 1)))
