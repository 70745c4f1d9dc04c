"""Turn each feature's values into bin indices. Bin 0 holds the missing values.

edges        -max      1.5      4.0          the lower end of each bin
value   NaN │  0   1  │  2   3  │  4   9
bin      0  │    1    │    2    │    3       the number of edges <= the value
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.machine import float_to_bits, unsigned
from woodlot.compute.numeric import count_at_most
from woodlot.compute.threads import in_order
from woodlot.grow.edges import find_edges

BYTE_BINS = 256
RUN = 512  # values searched together: they and their counts stay in the first-level cache
PIECE = 128 * RUN
BUCKETS = 1 << 15
MAX_PLAIN_ROWS = 300  # so few are searched before the kernel would have begun
MAX_SEARCHED_EDGES = 1 << 16  # more do not fit the cache, and a sort beats a search

FEATURE = np.dtype(
    [
        ("n_bins", np.int64),
        ("first_edge", np.int64),  # bin c >= 1 holds the values from edges[first_edge + c - 1] up
        ("column", np.int64),  # its place in `BinnedData.narrow`, `wide` or `compressed`
        ("zero_bin", np.int64),  # where a value of 0 would lie; of a category, the commonest level
        ("is_wide", np.bool_),
        ("is_compressed", np.bool_),
        ("is_categorical", np.bool_),  # level i has bin i + 1
        ("is_exact", np.bool_),  # each bin is one value, and that value is its edge
        ("has_missing", np.bool_),
    ],
    align=True,
)


class Nonzeros(NamedTuple):
    """A column that is 0 in all other rows."""

    rows: Array
    values: Array


class Compressed(NamedTuple):
    """One-byte columns that list only the rows outside their zero bin."""

    start: Array  # int64[n_compressed + 1]
    rows: Array  # uint32
    bins: Array  # uint8


class BinnedData(NamedTuple):
    """The bin index of every row in every feature."""

    features: Array  # FEATURE[n_features]
    narrow: Array  # uint8[n_uncompressed, n_rows]; the rows of wide features are unused, and take no memory
    wide: Array  # uint32[n_wide, n_rows], for features with more bins than a byte holds
    edges: Array  # float64: every feature's bin edges, one feature after another
    compressed: Compressed  # only for boosting, which alone can read them

    @property
    def n_rows(self) -> int:
        return int(self.narrow.shape[1])


def bin_features(
    columns: Iterable[tuple[int, Array | Nonzeros]],
    n_levels: Sequence[int | None],
    n_rows: int,
    max_bins: int | None,
    n_threads: int,
    found: Mapping[int, tuple[Array, bool]] | None = None,
    compressed: Sequence[int] = (),
) -> BinnedData:
    """Bin (feature, values) pairs, which come in order. `n_levels` is None for a numeric feature.

    With `max_bins=None`, each distinct value gets a bin. If these are only some of the rows, `found` has
    what `find_edges` gave for all of them. The `compressed` features come as `Nonzeros`, and must fit a byte.
    """
    features = np.zeros(len(n_levels), FEATURE)
    features["is_categorical"] = [levels is not None for levels in n_levels]
    features["is_compressed"][list(compressed)] = True
    places = np.cumsum(~features["is_compressed"]) - 1
    narrow = np.empty((len(n_levels) - len(compressed), n_rows), np.uint8)

    def bin_one(column: tuple[int, Array | Nonzeros]) -> _Binned:
        feature, given = column
        rows, values = given if isinstance(given, Nonzeros) else (None, given)
        if (levels := n_levels[feature]) is None:
            edges, is_exact = found[feature] if found else find_edges(values, max_bins, n_rows - len(values))
        else:
            edges, is_exact = np.arange(max(levels, 1), dtype=float), True
        if rows is not None:
            bins = np.empty(len(rows), np.uint8)
        else:
            bins = narrow[places[feature]] if len(edges) < BYTE_BINS else np.empty(n_rows, np.uint32)
        assign_bins(values, edges, levels is not None, bins)
        return _Binned(edges, is_exact, bins, rows)

    is_small = n_rows < 10_000 or len(compressed) > len(narrow)  # a thread costs more than such a column
    done = list(in_order(bin_one, columns, 1 if is_small else n_threads))
    features["n_bins"] = [len(own.edges) + 1 for own in done]
    features["first_edge"][1:] = np.cumsum(features["n_bins"][:-1] - 1)
    features["zero_bin"] = [max(own.edges.searchsorted(0.0, "right"), 1) for own in done]
    features["is_wide"] = features["n_bins"] > BYTE_BINS
    features["is_exact"] = [own.is_exact for own in done]
    features["has_missing"] = [np.count_nonzero(own.bins) < len(own.bins) for own in done]
    features["column"] = places
    for kind in ("is_wide", "is_compressed"):
        features["column"][features[kind]] = np.arange(np.count_nonzero(features[kind]))
    wide = [own.bins for own in done if own.bins.dtype != np.uint8]
    return BinnedData(
        features,
        narrow,
        np.array(wide, np.uint32).reshape(len(wide), n_rows),
        np.concatenate([own.edges for own in done]),
        _compress([done[feature] for feature in compressed], features["zero_bin"][list(compressed)]),
    )


class _Binned(NamedTuple):
    edges: Array
    is_exact: bool
    bins: Array
    rows: Array | None  # of a compressed feature


def _compress(columns: list[_Binned], zero_bins: Array) -> Compressed:
    room, start = sum(len(own.bins) for own in columns), [0]
    rows, bins = np.empty(room, np.uint32), np.empty(room, np.uint8)
    for own, zero_bin in zip(columns, zero_bins.tolist(), strict=True):
        assert own.rows is not None
        listed = np.flatnonzero(own.bins != zero_bin)
        span = slice(start[-1], start[-1] + len(listed))
        rows[span], bins[span] = own.rows[listed], own.bins[listed]
        start.append(span.stop)
    return Compressed(np.array(start, np.int64), rows[: start[-1]], bins[: start[-1]])


def assign_bins(values: Array, edges: Array, is_categorical: bool, bins: Array) -> None:
    if is_categorical:
        np.fmax(values + 1, 0, out=bins, casting="unsafe")
    elif len(edges) > MAX_SEARCHED_EDGES:
        order = np.argsort(values)
        bins[order] = np.searchsorted(edges, values[order], "right")
        bins[np.isnan(values)] = 0
    elif len(values) <= MAX_PLAIN_ROWS:
        bins[:] = edges.searchsorted(values, "right")
        bins[np.isnan(values)] = 0
    else:
        # With enough rows to repay building it, a lookup table replaces the binary search's first steps.
        starts = np.empty(BUCKETS + 1 if len(values) > BUCKETS and len(edges) > 4 else 0, np.uint32)
        centre = edges[len(edges) // 2]
        span = _fill_buckets(edges, centre, starts)
        padded = np.concatenate([edges, np.full(span, np.nan)])
        piece, counts = np.empty(min(PIECE, len(values))), np.empty(min(PIECE, len(values)), np.uint32)
        for start in range(0, len(values), PIECE):
            size = min(PIECE, len(values) - start)
            piece[:size] = values[start : start + size]
            _search(padded, centre, starts, span, piece[:size], counts)
            bins[start : start + size] = counts[:size]


@inline
def _bucket(value: float, centre: float) -> int:
    """A key that rises with the value: its side of the centre, then the leading bits of its distance."""
    distance = abs(value - centre)
    size = min(max((float_to_bits(distance) >> 46) - ((1023 - 128) << 6), 0), BUCKETS // 2 - 1)
    return int(BUCKETS // 2 + size if value >= centre else BUCKETS // 2 - 1 - size)


@kernel
def _fill_buckets(edges: Array, centre: float, starts: Array) -> int:
    """starts[b] = the number of edges in lower buckets. Returns the most edges in one bucket."""
    n_below = span = 0
    for bucket in range(len(starts)):
        starts[bucket] = n_below
        while n_below < len(edges) and _bucket(edges[n_below], centre) == bucket:
            n_below += 1
        span = max(span, n_below - starts[bucket])
    return span if len(starts) else len(edges)


@kernel
def _search(edges: Array, centre: float, starts: Array, span: int, values: Array, counts: Array) -> None:
    """counts[i] = how many edges are <= values[i]; 0 for NaN."""
    for first in range(0, len(values), RUN):
        run, own = values[first : first + RUN], counts[first : first + RUN]
        for i in range(len(run)):
            own[i] = starts[unsigned(_bucket(run[i], centre))] if len(starts) else 0
        count_at_most(edges, span, run, own)
