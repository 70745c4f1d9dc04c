"""Tables that a Python program holds: pandas, Polars, Arrow, and lists of dicts."""

import math
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from woodlot.errors import InputError
from woodlot.io.arrow_types import UNTYPED, with_plain_types


class Frame(Protocol):
    """A pandas or Polars frame, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Records = Sequence[Mapping[str, Any]]
File = str | os.PathLike[str] | bytes
TableLike = Frame | Records | File


def is_pandas(table: object) -> bool:
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def is_frame(table: object) -> bool:
    is_series = hasattr(table, "dtype")  # which has an Arrow stream too
    return is_pandas(table) or (hasattr(table, "__arrow_c_stream__") and not is_series)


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
        if is_frame(frame):
            return with_plain_types(pa.table(frame))
        kinds = "a pandas or Polars DataFrame, an Arrow table, a list of dicts, a path or a file's bytes"
        hint = " Call its collect() first." if hasattr(frame, "collect") else ""
        raise TypeError(f"A table is {kinds}. This {type(frame).__name__} is none of those.{hint}")
    names = list(map(str, frame.columns))
    if wanted and set(wanted) < set(names):
        frame, names = frame.loc[:, [name in wanted for name in names]], [n for n in names if n in wanted]
    columns = [_from_pandas(name, cells) for name, (_, cells) in zip(names, frame.items(), strict=True)]
    schema = pa.schema(field for field, _ in columns)
    return with_plain_types(pa.table([array for _, array in columns], schema=schema))


def _from_pandas(name: str, cells: Any) -> tuple[pa.Field, pa.Array]:
    """The client has the same rules, so that a frame trains the same model on a server."""
    if cells.dtype.name.startswith("Sparse"):
        cells = cells.sparse.to_dense()
    with suppress(pa.ArrowException, OverflowError, TypeError):  # It mixes types, as 1 and "a" do.
        array = pa.array(cells, from_pandas=True)
        if not (cells.dtype == object and pa.types.is_temporal(array.type) and _mixes_times(cells)):
            return pa.field(name, array.type), array
    values = (plain_value(cell, name) for cell in cells)
    text = pa.array([None if value is None else str(value) for value in values], pa.string())
    return pa.field(name, text.type, metadata=None if cells.dtype == "category" else UNTYPED), text


def _mixes_times(cells: Any) -> bool:
    """Arrow would give every cell the zone of the first, or after a plain date no time of day."""
    return len({str(getattr(cell, "tzinfo", "date")) for cell in cells.dropna()}) > 1


def plain_records(records: Sequence[Any], wanted: Collection[str] = ()) -> list[dict[str, Any]]:
    """With the values that JSON would hold. If some columns are `wanted`, the others may hold anything."""
    if not all(isinstance(record, Mapping) for record in records):
        raise TypeError("Each row of a list must be a dict from column names to values.")
    return [
        {
            str(name): plain_value(value, name) if not wanted or str(name) in wanted else None
            for name, value in row.items()
        }
        for row in records
    ]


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
