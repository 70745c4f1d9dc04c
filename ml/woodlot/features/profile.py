"""What each column of a table looks like, and which columns are unlikely to help a model."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
from pydantic import BaseModel, Field

from woodlot.errors import WarningMessage
from woodlot.features.schema import count_levels
from woodlot.io.cells import ColumnType, Label
from woodlot.io.dates import to_seconds
from woodlot.io.sparse import SparseTable
from woodlot.io.table import Rows, Table, column_type, json_values
from woodlot.io.zones import clock_times, instants

_N_BINS = 20
_N_TOP_LEVELS = 20
# Among fewer rows, any column may have no repeats by chance.
_MIN_IDENTIFIER_ROWS = 20
_MIN_DISTINCT_SHARE = 0.95
_FIRST_ROWS = 10_000
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid)|^unnamed: 0|^rownames)$|[a-z]I[dD]$")
# These may also name a quantity, such as a price index.
_COUNTER_NAME = re.compile(r"(?i)(^|[\W_])(index|idx|row|obs|no|nr|num|number)\.?$")


class LevelCount(BaseModel):
    value: Label
    count: int


class Histogram(BaseModel):
    edges: list[float] | list[str] = Field(description="One more than there are counts; dates as ISO 8601.")
    counts: list[int]


class ColumnProfile(BaseModel):
    name: str
    type: ColumnType
    n_missing: int
    n_distinct: int
    min: int | float | str | None = Field(None, description="The least finite number, or the first date.")
    max: int | float | str | None = None
    histogram: Histogram | None = Field(None, description="For numbers and dates.")
    top_levels: list[LevelCount] | None = Field(None, description="For categories and booleans.")


def profile(table: Table, names: Sequence[str] | None = None) -> list[ColumnProfile]:
    """Of the named columns, or else of all."""
    names = list(dict.fromkeys(names or table.types))
    for name in names:
        table.require(name, "a column to profile")
    has_levels = {name for name in names if table.types[name] in ("categorical", "boolean")}
    ordered = map(clock_times, table.series([name for name in names if name not in has_levels]))
    return [_of_levels(table, name) if name in has_levels else _of_values(next(ordered)) for name in names]


def _of_levels(table: Table, name: str) -> ColumnProfile:
    coded, info = table.coded(name), table.columns[name]
    top = zip(*count_levels(coded, _N_TOP_LEVELS), strict=True)
    return ColumnProfile(
        name=name,
        type=info.type,
        n_missing=info.n_missing,
        n_distinct=len(coded.distinct),
        top_levels=[LevelCount(value=value, count=count) for value, count in top],
    )


def _of_values(series: pl.Series) -> ColumnProfile:
    # One sort gives the count, the range and the histogram, and is quicker than hashing for the count alone.
    values = np.sort(series.drop_nulls().to_physical().to_numpy())
    n_distinct = int(np.count_nonzero(values[1:] != values[:-1])) + bool(len(values))
    result = ColumnProfile(
        name=series.name, type=column_type(series.dtype), n_missing=series.null_count(), n_distinct=n_distinct
    )
    if len(finite := pl.Series(values[np.isfinite(values)]).cast(series.dtype)):
        result.min, result.max = json_values(finite[[0, -1]])
        result.histogram = _histogram(finite, min(_N_BINS, n_distinct))
    return result


def _histogram(ordered: pl.Series, n_bins: int) -> Histogram:
    values = to_seconds(ordered) if ordered.dtype.is_temporal() else ordered.cast(pl.Float64).to_numpy()
    low, high, shares = values[0], values[-1], np.linspace(0, 1, n_bins + 1)
    # Not low + share × (high − low), which overflows for the widest ranges.
    edges = np.sort(np.clip(low * (1 - shares) + high * shares, low, high))
    counts = np.diff(np.searchsorted(values, edges[:-1]), append=len(values)).tolist()
    if ordered.dtype.is_temporal():
        # Within the years 1 to 9999 even where a float cannot hold the microseconds.
        first, last = ordered[[0, -1]].dt.epoch("us")
        moments = pl.Series(edges * 1e6).cast(pl.Int64).clip(first, last).cast(pl.Datetime("us"))
        return Histogram(edges=json_values(moments), counts=counts)
    return Histogram(edges=edges.tolist(), counts=counts)


def numeric_keys(table: Table, names: Sequence[str]) -> list[str]:
    """Whole numbers that only name their rows, as their headers and their lack of repeats both show."""
    # pandas and R write their row labels under an empty header.
    labels = None if "column_2" in table.types else "column_1"

    def is_key(name: str) -> bool:
        is_named = name == labels or _KEY_NAME.search(name)
        if not (is_named or _COUNTER_NAME.search(name)) or not _has_few_repeats(series := table.column(name)):
            return False
        return series.count() > _MIN_IDENTIFIER_ROWS and bool(is_named or _counts_rows(series))

    return [name for name in names if table.types[name] == "numeric" and is_key(name)]


def feature_warnings(
    table: Table, names: Sequence[str], rows: Rows | None = None, categorical: Sequence[str] = ()
) -> list[WarningMessage]:
    """Warnings for training about features that are constant, or look like identifiers, within `rows`."""
    rows = np.arange(table.n_rows) if rows is None else rows
    if isinstance(table, SparseTable):  # Its numbers are floats, so only a constant would be reported.
        names = list(compress(names, np.isin(table.nonzero_shares(names, rows), (0, 1))))
    if len(rows) > _FIRST_ROWS:  # They clear most columns, which saves reading those whole.
        first = _comparable(table, names, rows[:_FIRST_ROWS])
        names = [series.name for series in first if _is_constant(series) or _has_few_repeats(series)]
    warnings = {}
    for series in _comparable(table, names, rows):
        name = series.name
        if _is_constant(series):
            message = f"Column {name!r} is the same in every row, so nothing can be learnt from it."
            warnings[name] = WarningMessage("constant_column", message, name)
        elif _has_few_repeats(series) and series.count() >= _MIN_IDENTIFIER_ROWS:
            if table.types[name] == "categorical" or name in categorical:
                advice = "Such values are not learnt. Name it in `ignore`, and requests need not send it."
            elif _KEY_NAME.search(name) or _counts_rows(series):
                advice = "It is learnt as a quantity. If it is none, name it in `ignore`."
            else:
                continue
            message = (
                f"Column {name!r} looks like an identifier: nearly every row has its own value. {advice}"
            )
            warnings[name] = WarningMessage("identifier_column", message, name)
    return [warnings[name] for name in names if name in warnings]


def _comparable(table: Table, names: Sequence[str], rows: Rows) -> Iterator[pl.Series]:
    """The columns in any order, with text as whole numbers."""
    yield from map(
        instants, table.series([name for name in names if table.types[name] != "categorical"], rows)
    )
    for name in names:
        if table.types[name] == "categorical":
            distinct, codes = table.coded(name, rows)
            yield pl.Series(name, pa.array(codes, mask=codes == len(distinct)))


def _is_constant(series: pl.Series) -> bool:
    if series.has_nulls():
        return series.null_count() == len(series)
    return series.min() == series.max()


def _has_few_repeats(series: pl.Series) -> bool:
    if not series.dtype.is_integer():
        return False
    n_wanted = _MIN_DISTINCT_SHARE * (len(series) - series.null_count())
    return _n_in_range(series) >= n_wanted and series.n_unique() >= n_wanted


def _counts_rows(whole_numbers: pl.Series) -> bool:
    return _n_in_range(whole_numbers) <= 1.5 * whole_numbers.count()


def _n_in_range(whole_numbers: pl.Series) -> int:
    return cast(int, whole_numbers.max() or 0) - cast(int, whole_numbers.min() or 0) + 1
