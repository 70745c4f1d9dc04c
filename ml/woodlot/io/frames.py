"""Tables that a Python program holds: pandas, Polars, Arrow, and lists of dicts."""

import math
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, Protocol

import numpy as np
import polars as pl
import pyarrow as pa

from woodlot.errors import InputError
from woodlot.io.arrow_types import with_plain_types
from woodlot.io.dates import parse_dates
from woodlot.io.zones import with_written_offsets


class Frame(Protocol):
    """A pandas or Polars frame, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Records = Sequence[Mapping[str, Any]]
File = str | os.PathLike[str] | bytes
TableLike = Frame | Records | File


def is_pandas(table: object) -> bool:
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def with_named_index(table: Any) -> Any:
    """As its Parquet file would have it. For rows that are given to a model, which picks its own columns."""
    if not is_pandas(table):
        return table
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    return table.reset_index(levels) if levels else table


def index_of(table: Any) -> Any:
    return table.index if is_pandas(table) else None


def to_arrow(frame: Any, wanted: Collection[str] = ()) -> pa.Table:
    """A pandas frame gives only its `wanted` columns if it has them all, and never its index."""
    if not is_pandas(frame):
        if hasattr(frame, "__arrow_c_stream__"):
            return with_plain_types(pa.table(frame))
        kinds = "a pandas or Polars DataFrame, an Arrow table, a list of dicts, a path or a file's bytes"
        raise TypeError(f"A table is {kinds}. This {type(frame).__name__} is none of those.")
    names = list(map(str, frame.columns))
    if wanted and set(wanted) < set(names):
        frame, names = frame.loc[:, [name in wanted for name in names]], [n for n in names if n in wanted]
    return with_plain_types(pa.table([_from_pandas(cells) for _, cells in frame.items()], names))


def _from_pandas(cells: Any) -> pa.Array:
    try:
        array = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # It mixes types, as 1 and "a" do.
        values = (plain_value(cell, cells.name) for cell in cells)
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    # Arrow gives every cell the zone of the first.
    if cells.dtype == object and pa.types.is_timestamp(array.type) and _has_several_zones(cells):
        text = pl.Series([plain_value(cell, cells.name) for cell in cells], dtype=pl.String)
        return with_written_offsets(parse_dates(text, "ymd"), text).to_arrow()
    return array


def _has_several_zones(cells: Any) -> bool:
    return len({str(getattr(cell, "tzinfo", None)) for cell in cells.dropna()}) > 1


def plain_records(records: Sequence[Any]) -> list[dict[str, Any]]:
    """With the values that JSON would hold."""
    if not all(isinstance(record, Mapping) for record in records):
        raise TypeError("Each row of a list must be a dict from column names to values.")
    return [{str(name): plain_value(value, name) for name, value in row.items()} for row in records]


def plain_value(value: Any, column: str) -> Any:
    if isinstance(value, np.generic):
        # In nanoseconds, times would become whole numbers.
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(value.dtype.kind)
        value = (value.astype(unit) if unit else value).item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(float(value))
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    message = f"Column {column!r} holds a {type(value).__name__}. Use numbers, text, booleans and dates."
    raise InputError("bad_value", message)
