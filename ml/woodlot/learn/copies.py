"""Tell copies of one observation from rows that are equal by nature.

A model that is scored on a copy of a row that it learnt from looks better than it is. But where rows have few
possible values, equal ones will also come in future, and it is right to remember them. Two signs mark copies:

- Rows that are drawn independently are about as likely to land beside another row as on it. Copies have
  equals, but no neighbours.
- Independent draws, from whatever distribution, give no number of equals a peak of its own. A table that was
  written twice has many pairs, but few single rows or triples.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from woodlot.compute.jit import Array, kernel
from woodlot.compute.machine import float_to_bits, unsigned
from woodlot.io.table import Table
from woodlot.io.zones import instants
from woodlot.learn.folds import sample

MAX_MOVED_ROWS, MAX_MOVED_COLUMNS = 5000, 200
MIN_NEIGHBOURS = 0.1  # for each row that has an equal, if rows repeat by nature; real values come in clumps
# So many more rows count as having no neighbour, so that a rare value cannot speak for the whole table.
DOUBT_ROWS, DOUBT_SHARE = 20, 0.1
MIN_PEAK_SETS, STANDARD_ERRORS = 30, 4
MAX_TIMES_WRITTEN = 5  # More of each row is a balanced design, such as every shop on each of 30 days.
MAX_AMBIGUOUS = 0.01  # the share of distinct rows that differ only in target, if the features settle it
NAN_BITS = 0x7FF8 << 48  # one of its many spellings


def fingerprints(columns: Iterable[Array]) -> Array:
    """uint64 for each row of these columns of numbers. It is the same on any machine and in any release.

    Numbers count to float32's precision, so that a row is known again after a trip through another format.
    """
    keys = np.empty(0, np.uint64)
    for index, values in enumerate(columns):
        keys = _hash(values, index, keys if index else None, as_float32=True)
    return keys


def find_learnt(new: Array, learnt: Array, copies: Array | None) -> Array:
    """Which `new` fingerprints are of rows that were learnt from. `copies` is `find_copies` of those rows.

    None are if fresh rows would match as often, as the learnt rows that match each other tell (Good-Turing).
    """
    is_match = np.isin(new, learnt)
    observations = learnt if copies is None else learnt[np.unique(copies, return_index=True)[1]]
    expected = _has_equal(observations).mean()
    variance = expected * (1 - expected) * (1 / len(new) + 2 / len(observations))
    return np.asarray(is_match & (is_match.mean() > expected + STANDARD_ERRORS * variance**0.5))


def find_copies(table: Table, features: Sequence[str], rows: Array, target: Array) -> Array | None:
    """A number for each of these rows, which only copies share. None if there are no copies.

    Only the features and the target are compared, and of the features no identifier.
    """
    names = _compared(table, features, rows, target)
    return copies_among_equals(table, names, rows, target) if names else None


def copies_among_equals(table: Table, names: Sequence[str], rows: Array, target: Array) -> Array | None:
    """As `find_copies`, once some rows are known to be equal in these features and the target."""
    of_features = np.zeros(len(rows), np.uint64)
    for index, values in enumerate(_columns(table, names, rows), 1):
        _hash(values, index, of_features)
    whole = of_features + _hash(target, 0)
    (sets, sizes), (alike, alike_sizes) = _number(whole), _number(of_features)

    # Where the features settle the target, a neighbour is one whatever its target. But no date comes again.
    is_settled = len(alike_sizes) >= (1 - MAX_AMBIGUOUS) * len(sizes)
    keys = of_features if is_settled and all(table.types[name] != "datetime" for name in names) else whole
    has_few_rows = len(rows) / len(sizes) >= len(sizes) ** 0.5  # each so often, that they are all there is
    if not has_few_rows:
        enough = MIN_NEIGHBOURS * (sizes[sets] > 1).mean()
        if all(share < enough for share in _neighbour_shares(table, names, rows, target, keys)):
            return sets
    if not 0 < (n_times := _peak(sizes)) <= MAX_TIMES_WRITTEN:
        return None
    return sets if is_settled else _in_runs(alike, target, n_times)


def _compared(table: Table, features: Sequence[str], rows: Array, target: Array) -> list[str]:
    """The features that are no identifiers; but none if no two rows are equal.

    Rows drop out as soon as they have no equal, so most tables are cleared by a few columns.
    """
    keys, names, start = _hash(target, 0), list[str](), 0
    while (is_left := _has_equal(keys)).any():
        if start >= len(features):
            return names
        rows, keys, stop = rows[is_left], keys[is_left], 2 * start + 1
        batch = features[start:stop]
        for index, (name, values) in enumerate(zip(batch, _columns(table, batch, rows), strict=True), start):
            if len(set(values[:100].tolist())) < len(values[:100]) or not _is_identifier(table, name):
                _hash(values, index + 1, keys)
                names.append(name)
        start = stop
    return []


def _is_identifier(table: Table, name: str) -> bool:
    """Text or whole numbers that differ in every row, as they do when copies are numbered anew."""
    if table.types[name] == "categorical":
        return len(table.coded(name).distinct) == table.n_rows
    values = table.column(name)
    return values.dtype.is_integer() and values.n_unique() == len(values)


def _columns(table: Table, names: Sequence[str], rows: Array) -> Iterator[Array]:
    """As numbers. Those of a category depend on how the table is stored, and only their equality counts."""
    series = table.series([name for name in names if table.types[name] != "categorical"], rows)
    for name in names:
        if table.types[name] == "categorical":
            yield table.coded(name, rows).codes
        else:
            values = instants(next(series))
            yield (values if values.dtype.is_numeric() else values.to_physical().cast(pl.Float64)).to_numpy()


def _hash(values: Array, column: int, keys: Array | None = None, as_float32: bool = False) -> Array:
    """Add each cell's hash to `keys`. A row's key is the sum of these, so that one cell can be exchanged."""
    keys = np.zeros(len(values), np.uint64) if keys is None else keys
    numbers = np.ascontiguousarray(values, np.float64).view()
    numbers.flags.writeable = False  # as some are anyway, so that the kernel is compiled only once
    _add_hashes(numbers, column, as_float32, keys)
    return keys


@kernel
def _add_hashes(numbers: Array, column: int, as_float32: bool, keys: Array) -> None:
    """The mixing is SplitMix64's."""
    offset = unsigned(column + 1) * unsigned(0x9E3779B97F4A7C15)
    for row in range(len(numbers)):
        number = (np.float64(np.float32(numbers[row])) if as_float32 else numbers[row]) + 0.0  # −0 becomes 0
        bits = unsigned(float_to_bits(number) if number == number else NAN_BITS) + offset
        bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
        keys[row] += bits ^ (bits >> unsigned(31))


def _has_equal(keys: Array) -> Array:
    sets, sizes = _number(keys)
    return np.asarray(sizes[sets] > 1)


def _number(keys: Array) -> tuple[Array, Array]:
    """Each row's set of equal keys, numbered in the order of their first rows; and the sets' sizes."""
    sets = pl.Series(pa.array(keys).dictionary_encode().indices).to_numpy().astype(np.intp)
    return sets, np.bincount(sets)


def _neighbour_shares(
    table: Table, names: Sequence[str], rows: Array, target: Array, keys: Array
) -> Iterator[float]:
    moved, known = sample(len(rows), MAX_MOVED_ROWS), np.sort(keys)
    yield _neighbour_share(target[moved], 0, True, keys[moved], known, DOUBT_ROWS)
    doubt = max(DOUBT_ROWS, DOUBT_SHARE * len(moved))
    tried = {index + 1: names[index] for index in sample(len(names), MAX_MOVED_COLUMNS).tolist()}
    for index, values in zip(tried, _columns(table, list(tried.values()), rows[moved]), strict=True):
        is_ordered = table.types[tried[index]] != "categorical"
        yield _neighbour_share(values, index, is_ordered, keys[moved], known, doubt)


def _neighbour_share(
    values: Array, column: int, is_ordered: bool, keys: Array, known: Array, doubt: float
) -> float:
    """How many rows land on a `known` one, when this cell moves to its commonest value, or to the next."""
    distinct, first, place, counts = np.unique(
        values, return_index=True, return_inverse=True, return_counts=True
    )
    hashes, shares = _hash(distinct, column), []
    commonest = np.full_like(place, np.lexsort((first, -counts))[0])
    for goal in (commonest, np.minimum(place + 1, len(distinct) - 1))[: 1 + is_ordered]:
        landed = np.sort((keys - hashes[place] + hashes[goal])[goal != place])  # to search faster
        n_found = np.count_nonzero(known[np.searchsorted(known, landed) % len(known)] == landed)
        shares.append(float(n_found / (len(landed) + doubt)))
    return max(shares)


def _peak(sizes: Array) -> int:
    """The least size of which there are more sets than independent draws allow, or 0.

    With n[k] sets of size k, any mixture of Poisson counts has k n[k]² ≤ (k + 1) n[k − 1] n[k + 1].
    """
    n_sets = np.append(np.bincount(sizes), 0)
    margin = STANDARD_ERRORS / 2 * np.sqrt(n_sets + 1)
    least, most = n_sets - margin, n_sets + margin
    for size in np.flatnonzero(n_sets >= MIN_PEAK_SETS).tolist():
        if size > 1 and size * least[size] ** 2 > (size + 1) * most[size - 1] * most[size + 1]:
            return int(size)
    return 0


def _in_runs(alike: Array, target: Array, length: int) -> Array:
    """Rows that repeat by nature, and were also written `length` times: only so many are one observation."""
    order = np.lexsort((target, alike))
    place = np.arange(len(order)) - np.searchsorted(alike[order], alike[order])
    runs = np.empty_like(order)
    runs[order] = np.cumsum(place % length == 0) - 1
    return runs
