"""Turn each feature's values into small integer codes. Code 0 is a missing value."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.machine import float_to_bits, unsigned
from woodlot.compute.numeric import count_at_most
from woodlot.compute.threads import in_order
from woodlot.grow.marks import find_marks

BYTE_CODES = 256
RUN = 512  # values searched together: they and their counts stay in the first-level cache
PIECE = 128 * RUN
BUCKETS = 1 << 15
MAX_SEARCHED_MARKS = 1 << 16  # more do not fit the cache, and a sort beats a search

FEATURE = np.dtype(
    [
        ("n_codes", np.int64),
        ("first_mark", np.int64),  # code c >= 1 holds the values from marks[first_mark + c - 1] up
        ("column", np.int64),  # the row of `Codes.narrow` or `Codes.wide`
        ("is_wide", np.bool_),
        ("is_categorical", np.bool_),  # level i has code i + 1
        ("is_exact", np.bool_),  # each code is one value, and that value is its mark
        ("has_missing", np.bool_),
    ],
    align=True,
)


class Codes(NamedTuple):
    features: Array  # FEATURE[n_features]
    narrow: Array  # uint8[n_features, n_rows]; the rows of wide features are unused, and take no memory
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
    found: Mapping[int, tuple[Array, bool]] | None = None,
) -> Codes:
    """Bin (feature, values) pairs as they come. `n_levels` is None for numbers, `max_bins` if exact.

    If these are only some of the rows, `found` has what `find_marks` gave for all of them.
    """
    features, narrow = np.zeros(len(n_levels), FEATURE), np.empty((len(n_levels), n_rows), np.uint8)
    wide: list[Array] = []
    marks = [np.empty(0)] * len(n_levels)

    def bin_one(column: tuple[int, Array]) -> tuple[int, bool, Array]:
        feature, values = column
        levels = n_levels[feature]
        if levels is None:
            marks[feature], is_exact = found[feature] if found else find_marks(values, max_bins)
        else:
            marks[feature], is_exact = np.arange(max(levels, 1), dtype=float), True
        codes = narrow[feature] if len(marks[feature]) < BYTE_CODES else np.empty(n_rows, np.uint32)
        assign_codes(values, marks[feature], levels is not None, codes)
        return feature, is_exact, codes

    is_small = n_rows < 10_000  # a thread costs more than such a column
    for feature, is_exact, codes in in_order(bin_one, columns, 1 if is_small else n_threads):
        is_wide, is_categorical = codes.dtype != np.uint8, n_levels[feature] is not None
        place = len(marks[feature]) + 1, 0, len(wide) if is_wide else feature
        features[feature] = (*place, is_wide, is_categorical, is_exact, codes.min(initial=1) == 0)
        if is_wide:
            wide.append(codes)
    features["first_mark"][1:] = np.cumsum([len(own) for own in marks[:-1]])
    return Codes(
        features, narrow, np.array(wide, np.uint32).reshape(len(wide), n_rows), np.concatenate(marks)
    )


def assign_codes(values: Array, marks: Array, is_categorical: bool, codes: Array) -> None:
    if is_categorical:
        np.fmax(values + 1, 0, out=codes, casting="unsafe")
    elif len(marks) > MAX_SEARCHED_MARKS:
        order = np.argsort(values)
        codes[order] = np.searchsorted(marks, values[order], "right")
        codes[np.isnan(values)] = 0
    else:
        # A table of buckets takes the first steps of the search, where there are rows enough to pay for it.
        starts = np.empty(BUCKETS + 1 if len(values) > BUCKETS and len(marks) > 4 else 0, np.uint32)
        centre = marks[len(marks) // 2]
        span = _fill_buckets(marks, centre, starts)
        padded = np.concatenate([marks, np.full(span, np.nan)])
        piece, counts = np.empty(min(PIECE, len(values))), np.empty(min(PIECE, len(values)), np.uint32)
        for start in range(0, len(values), PIECE):
            size = min(PIECE, len(values) - start)
            piece[:size] = values[start : start + size]
            _search(padded, centre, starts, span, piece[:size], counts)
            codes[start : start + size] = counts[:size]


@inline
def _bucket(value: float, centre: float) -> int:
    """Rises with the value: its side of the centre, and the leading bits of its distance as a float32."""
    distance = abs(value - centre)
    size = min(max((float_to_bits(distance) >> 46) - ((1023 - 128) << 6), 0), BUCKETS // 2 - 1)
    return int(BUCKETS // 2 + size if value >= centre else BUCKETS // 2 - 1 - size)


@kernel
def _fill_buckets(marks: Array, centre: float, starts: Array) -> int:
    """starts[b] = the number of marks in lower buckets. Returns the most marks in one bucket."""
    n_below = span = 0
    for bucket in range(len(starts)):
        starts[bucket] = n_below
        while n_below < len(marks) and _bucket(marks[n_below], centre) == bucket:
            n_below += 1
        span = max(span, n_below - starts[bucket])
    return span if len(starts) else len(marks)


@kernel
def _search(marks: Array, centre: float, starts: Array, span: int, values: Array, counts: Array) -> None:
    """counts[i] = how many marks are <= values[i]; 0 for NaN."""
    for first in range(0, len(values), RUN):
        run, own = values[first : first + RUN], counts[first : first + RUN]
        for i in range(len(run)):
            own[i] = starts[unsigned(_bucket(run[i], centre))] if len(starts) else 0
        count_at_most(marks, span, run, own)
