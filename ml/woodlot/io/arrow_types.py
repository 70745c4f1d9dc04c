"""The Arrow types that Polars does not take as they are, and what pandas notes in a schema."""

import re
from contextlib import suppress
from typing import Any

import orjson
import polars as pl
import pyarrow as pa

from woodlot.io.zones import with_offsets, written_offset

# The metadata of a field that holds a frame's cells of mixed types as text, whose type is yet to be inferred.
UNTYPED = {b"woodlot": b"untyped"}

_INTERVAL = "pandas.interval"
_BRACKETS = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}
_WITH_OFFSET = pa.struct({"utc": pa.timestamp("us"), "offset": pa.int16()})
_MALFORMED = (ValueError, LookupError, TypeError, OverflowError)


def is_supported(field: Any) -> bool:
    dtype = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    dtype = getattr(dtype, "storage_type", dtype)
    is_cell = not pa.types.is_nested(dtype) and "binary" not in str(dtype) and not pa.types.is_interval(dtype)
    return is_cell or dtype == _WITH_OFFSET or _extension(field)[0] in (_INTERVAL, "arrow.uuid")


def to_series(field: Any, column: Any) -> pl.Series:
    if not pa.types.is_dictionary(column.type):
        return _convert(field, column)
    # Gathering does not copy a long text for each row that repeats it, so its size can be checked first.
    parts = [_convert(field, chunk.dictionary).gather(pl.Series(chunk.indices)) for chunk in column.chunks]
    return pl.concat(parts or [pl.Series(dtype=pl.String)])


def with_plain_types(table: Any) -> Any:
    """The table in types that Polars takes."""
    for index, field in enumerate(table.schema):
        if _extension(field)[0] or pa.types.is_decimal256(field.type) or _has_offset(field.type):
            table = table.set_column(index, field.name, to_series(field, table[index]).to_arrow())
    return table


def _has_offset(dtype: Any) -> bool:
    """Java writes the offset 0 as Z."""
    return bool(pa.types.is_timestamp(dtype) and re.match("[+-]|Z$", dtype.tz or ""))


def _convert(field: Any, values: Any) -> pl.Series:
    """`values` are those of the field's column, or of its dictionary."""
    name, details = _extension(field)
    if isinstance(values.type, pa.BaseExtensionType):
        values = values.cast(values.type.storage_type)
    dtype = values.type
    if name == "arrow.bool8":
        values = values.cast(pa.bool_())
    elif pa.types.is_decimal256(dtype):
        values = values.cast(pa.string()).cast(pa.float64())  # a direct cast may miss the nearest float
    elif _has_offset(dtype):  # Polars knows only zones with names.
        utc = pl.Series(values.cast(pa.timestamp(dtype.unit)))
        return with_offsets(utc, written_offset(f"00:00{dtype.tz}") or 0)
    series = pl.Series(values)
    if name == "arrow.uuid":
        return series.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    if name == _INTERVAL:
        brackets = next((pair for side, pair in _BRACKETS.items() if f'"{side}"' in details), "(]")
        left, right = series.struct.unnest().cast(pl.String)
        return brackets[0] + left + ", " + right + brackets[1]
    return series


def _extension(field: Any) -> tuple[str, str]:
    """The name and details of an extension type. One that PyArrow does not know is left in the metadata."""
    dtype = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if isinstance(dtype, pa.BaseExtensionType):
        return dtype.extension_name, f'"{getattr(dtype, "closed", "")}"'
    metadata = field.metadata or {}
    name, details = (metadata.get(b"ARROW:extension:" + key, b"").decode() for key in (b"name", b"metadata"))
    return name, details


def is_unnamed_index(field: Any) -> bool:
    return re.fullmatch(r"__index_level_\d+__", field.name) is not None


def category_names(schema: Any) -> set[str]:
    """Parquet keeps a dictionary type only for text, so pandas' notes tell of the other categories."""
    names = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    with suppress(*_MALFORMED):
        notes = _pandas_notes(schema)["columns"]
        names.update(column["field_name"] for column in notes if column["pandas_type"] == "categorical")
    return names


def untyped_names(schema: Any) -> set[str]:
    return {field.name for field in schema if field.metadata == UNTYPED and field.type == pa.string()}


def range_indexes(schema: Any, n_rows: int) -> list[pl.Series]:
    """pandas stores an index of evenly spaced numbers only in its notes, even if it has a name."""
    with suppress(*_MALFORMED):
        (index,) = _pandas_notes(schema)["index_columns"]
        numbers = range(index["start"], index["stop"], index["step"])
        if index["name"] and str(index["name"]) not in schema.names and len(numbers) == n_rows:
            return [pl.Series(str(index["name"]), numbers)]
    return []


def _pandas_notes(schema: Any) -> Any:
    return orjson.loads(schema.metadata[b"pandas"])
