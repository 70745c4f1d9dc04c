"""Turn each feature's values into small integer codes. Code 0 is a missing value."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ml.compute.jit import Array, kernel
from ml.compute.numeric import LARGEST, count_at_most, midpoint
from ml.compute.threads import in_order

BYTE_CODES = 256
RUN = 512  # values searched together: they and their counts stay in the first-level cache
GAP_CUT_SHARE = 16  # up to one cut in this many goes to a wide gap rather than a quantile

FEATURE = np.dtype(
    [
        ("n_codes", np.int64),
        ("first_mark", np.int64),  # code c >= 1 holds the values from marks[first_mark + c - 1] up
        ("column", np.int64),  # the row of `Codes.narrow` or `Codes.wide`
        ("is_wide", np.bool_),
        ("is_categorical", np.bool_),  # level i has code i + 1
        ("is_exact", np.bool_),  # each code is one value, and that value is its mark
    ],
    align=True,
)


class Codes(NamedTuple):
    features: Array  # FEATURE[n_features]
    narrow: Array  # uint8[n_narrow, n_rows]
    wide: Array  # uint32[n_wide, n_rows], for features with more codes than a byte holds
    marks: Array  # float64

    @property
    def n_rows(self) -> int:
        return int(self.narrow.shape[1])


def bin_features(
    columns: Iterable[tuple[int, Array]],
    n_levels: Sequence[int | None],
    n_rows: int,
    max_bins: int | None,
    n_threads: int,
) -> Codes:
    """Bin (feature, values) pairs as they come. `n_levels` is None for numbers, `max_bins` if exact."""
    features = np.zeros(len(n_levels), FEATURE)
    # Which features will be wide is not known yet. Rows that stay unused take no memory.
    narrow = np.empty((len(n_levels), n_rows), np.uint8)
    wide: list[Array] = []
    marks = [np.empty(0)] * len(n_levels)

    def bin_one(column: tuple[int, Array]) -> tuple[int, Array, bool, Array]:
        feature, values = column
        levels = n_levels[feature]
        own, is_exact = (
            _find_marks(values, max_bins)
            if levels is None
            else (np.arange(max(levels, 1), dtype=float), True)
        )
        codes = narrow[feature] if len(own) < BYTE_CODES else np.empty(n_rows, np.uint32)
        _assign_codes(values, own, levels is not None, codes)
        return feature, own, is_exact, codes

    is_small = n_rows < 5000  # a thread costs more than such a column
    for feature, own, is_exact, codes in in_order(bin_one, columns, 1 if is_small else n_threads):
        is_wide, is_categorical = len(own) >= BYTE_CODES, n_levels[feature] is not None
        features[feature] = (
            len(own) + 1,
            0,
            len(wide) if is_wide else feature,
            is_wide,
            is_categorical,
            is_exact,
        )
        marks[feature] = own
        if is_wide:
            wide.append(codes)
    features["first_mark"][1:] = np.cumsum([len(own) for own in marks[:-1]])
    return Codes(
        features, narrow, np.array(wide, np.uint32).reshape(len(wide), n_rows), np.concatenate(marks)
    )


def _find_marks(values: Array, max_bins: int | None) -> tuple[Array, bool]:
    """The lower end of each bin, and whether every distinct value got a bin of its own.

    The whole column is sorted, which costs little: a sample would lose rare values and thin tails.
    """
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, ordered.dtype.type(np.nan))]
    if not len(ordered):
        return np.zeros(1), True
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    distinct = ordered[starts].astype(np.float64)
    if max_bins is None or len(distinct) <= max_bins:
        return distinct, True
    marks = np.empty(max_bins)
    n_marks = _place_marks(distinct, np.append(starts, len(ordered)), _wide_gaps(distinct, max_bins), marks)
    return marks[:n_marks], False


def _wide_gaps(distinct: Array, max_bins: int) -> Array:
    """Which distinct values lie far above the one before. Quantiles would merge a tail into the bulk."""
    halves = distinct / 2  # their differences cannot overflow
    gaps = np.diff(halves)
    bulk = halves[len(halves) * 9 // 10] - halves[len(halves) // 10]
    wide = np.flatnonzero(gaps > bulk / 4)
    return np.sort(wide[np.argsort(-gaps[wide], kind="stable")[: max_bins // GAP_CUT_SHARE]]) + 1


@kernel
def _place_marks(distinct: Array, starts: Array, forced: Array, marks: Array) -> int:
    """Cut before each `forced` value, and elsewhere so that the bins hold about equally many rows."""
    n_values, n_bins = len(distinct), len(marks) - len(forced)
    # A frequent value fills one bin however frequent it is. Find the size at which the bins then add up.
    size = total = starts[n_values] / n_bins
    for _ in range(20):
        n_frequent = n_other_rows = 0
        for i in range(n_values):
            count = starts[i + 1] - starts[i]
            n_frequent += count > size
            n_other_rows += 0 if count > size else count
        previous, size = size, n_other_rows / max(n_bins - n_frequent, 1)
        total = n_other_rows + n_frequent * size
        if size >= previous:
            break

    marks[0] = -LARGEST
    n_marks, n_forced, n_passed, filled, step = 1, 0, 0, 0.0, total / n_bins
    for i in range(n_values):
        weight = min(float(starts[i + 1] - starts[i]), size)
        is_forced = n_forced < len(forced) and forced[n_forced] == i
        is_due = i > 0 and n_passed < n_bins - 1 and filled + weight / 2 >= (n_passed + 1) * step
        if is_forced or is_due:
            marks[n_marks] = midpoint(distinct[i - 1], distinct[i])
            n_marks, n_forced, n_passed = n_marks + 1, n_forced + is_forced, n_passed + is_due
        filled += weight
    return n_marks


def _assign_codes(values: Array, marks: Array, is_categorical: bool, codes: Array) -> None:
    if is_categorical:
        np.fmax(values + 1, 0, out=codes, casting="unsafe")
    elif len(marks) > 1 << 16:  # too many for the cache: a sort beats a search
        order = np.argsort(values)
        ordered = values[order]
        codes[order] = np.cumsum(np.concatenate([[True], ordered[1:] != ordered[:-1]])) * ~np.isnan(ordered)
    else:
        piece, counts = np.empty(128 * RUN), np.empty(128 * RUN, np.uint32)
        for start in range(0, len(values), len(piece)):
            size = min(len(piece), len(values) - start)
            piece[:size] = values[start : start + size]
            _search(marks, piece[:size], counts)
            codes[start : start + size] = counts[:size]


@kernel
def _search(marks: Array, values: Array, counts: Array) -> None:
    for start in range(0, len(values), RUN):
        count_at_most(marks, values[start : start + RUN], counts[start : start + RUN])
