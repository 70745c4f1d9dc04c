"""What each column of a table looks like, and which columns are unlikely to help a model."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from ml.errors import Notice
from ml.table.cells import ColumnType, Label
from ml.table.dates import to_seconds
from ml.table.schema import count_levels
from ml.table.table import Rows, Table, column_type, json_values

_N_BINS = 20
_N_TOP_LEVELS = 20
# Among fewer rows, any column may have no repeats by chance.
_MIN_IDENTIFIER_ROWS = 20
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid))$|[a-z]I[dD]$")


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
    ordered = table.series([name for name in names if name not in has_levels])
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


def feature_notices(table: Table, names: Sequence[str], rows: Rows | None = None) -> list[Notice]:
    """Notices for training about features that are constant, or look like identifiers, within `rows`."""
    notices = []
    for series in table.series(names, rows):
        if _is_constant(series):
            message = f"Column {series.name!r} is the same in every row, so nothing can be learnt from it."
            notices.append(Notice("constant_column", message, series.name))
        elif _is_identifier(series):
            message = (
                f"Column {series.name!r} looks like an identifier: nearly every row has its own value. "
                "A model can memorise it but learns nothing for new rows. Consider naming it in `ignore`."
            )
            notices.append(Notice("identifier_column", message, series.name))
    return notices


def _is_constant(series: pl.Series) -> bool:
    if series.has_nulls():
        return series.null_count() == len(series)
    return all(part.min() == part.max() for part in (series.head(100), series))


def _is_identifier(series: pl.Series) -> bool:
    """Text with hardly any repeats, or whole numbers with none that count the rows or are named as a key."""
    n_present = len(series) - series.null_count()
    if n_present < _MIN_IDENTIFIER_ROWS or not (series.dtype == pl.String or series.dtype.is_integer()):
        return False
    # The first rows clear most columns, which saves counting all.
    if not all(
        part.n_unique() >= 0.95 * part.count() for part in (series.head(100), series.head(10_000), series)
    ):
        return False
    if series.dtype == pl.String or _IDENTIFIER_NAME.search(series.name):
        return True
    values = series.drop_nulls().to_numpy()
    return int(values.max()) - int(values.min()) < 1.5 * n_present
