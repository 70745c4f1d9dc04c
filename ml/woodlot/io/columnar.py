"""Parquet and Arrow, which keep their own types. Their size is checked before they are unpacked."""

import errno
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.exceptions import PanicException, PolarsError

from woodlot.errors import InputError
from woodlot.io.arrow_types import (
    category_names,
    is_supported,
    is_unnamed_index,
    range_indexes,
    to_series,
    untyped_names,
)
from woodlot.io.header import unique_names
from woodlot.io.source import Source
from woodlot.io.table import unsupported_column

_ZSTD_AND_LZ4_MAGIC = (0xFD2FB528, 0x184D2204)
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_TEXT_BITS = 128
_PART_CELLS = 2**23
_SCAN_WORDS = 2**16  # stays in the CPU's cache
_RELEASED_WORDS = 2**21
_MAX_COUNTED_BATCHES = 10_000
_MIN_BATCH_ROWS = 16  # Even an empty batch takes about as much memory.


class Extent(NamedTuple):
    n_rows: int  # or, unless `is_counted`, the most that there can be
    n_columns: int
    n_bytes: int  # that may have to be unpacked at once
    is_counted: bool = True


def read_columnar(source: Source, wanted: Collection[str] = ()) -> list[pl.Series]:
    """The `wanted` columns if the file has them all, else every column.

    PyArrow decodes, because it checks what it reads, and shows a file's size before unpacking it.
    """
    columns: list[pl.Series] = []
    with _decoding(source):
        _check_unpacked_size(source)
        for part in _convert(source, _read_tables(source, wanted, _PART_CELLS)):
            block = source.spill.keep(part.columns)
            columns = list(map(pl.Series.append, columns, block)) if columns else block
        if columns:
            names = dict(zip(part.schema.names, (series.name for series in columns), strict=True))
            source.categories = {names[name] for name in category_names(part.schema) & names.keys()}
            source.untyped = {names[name] for name in untyped_names(part.schema)}
            columns += range_indexes(part.schema, len(columns[0]))
    return columns


def measure_columnar(source: Source, wanted: Collection[str]) -> Extent:
    """Checks the limits, and unpacks nothing."""
    with _decoding(source):
        if source.guesses.format == "parquet":
            _, fields, groups = _open_parquet(source, wanted)
            largest = max((group.total_byte_size for group in groups), default=0)
            return Extent(sum(group.num_rows for group in groups), len(fields), largest)
        n_bytes = _check_unpacked_size(source)
        schema, batches = _open_arrow(source)
        lengths = [] if n_bytes else list(map(len, islice(batches, _MAX_COUNTED_BATCHES)))
        n_columns = len(_choose_fields(schema, wanted, sum(lengths), source))
        if n_bytes or len(lengths) == _MAX_COUNTED_BATCHES:
            n_bits = 8 * (n_bytes + len(source.view()))
            n_rows = min(n_bits // max(1, _row_bits(schema)), source.limits.max_rows)
            return Extent(n_rows, n_columns, n_bytes, is_counted=False)
        return Extent(sum(lengths), n_columns, 0)


def read_parts(
    source: Source, wanted: Collection[str], extent: Extent, n_cells: int
) -> Iterator[list[pl.Series]]:
    """What `read_columnar` gives, about `n_cells` at a time, for a file that has been measured."""
    step, n_done = max(1, n_cells // max(1, extent.n_columns)), 0
    indexes: list[pl.Series] | None = None
    with _decoding(source):
        for part in _convert(source, _read_tables(source, wanted, n_cells), step):
            if indexes is None:
                indexes = _wanted_indexes(source, part.schema, wanted, extent)
            n_rows = len(part.columns[0]) if part.columns else 0
            yield part.columns + [index.slice(n_done, n_rows) for index in indexes]
            n_done += n_rows


class _Part(NamedTuple):
    columns: list[pl.Series]
    schema: Any


@contextmanager
def _decoding(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, TypeError, UnicodeError, PolarsError, PanicException) as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        message = f"The file is not readable as {source.guesses.format.title()}: {str(error)[:200]}"
        raise InputError("unreadable_file", message) from None


def _convert(source: Source, tables: Iterator[Any], max_rows: int = 2**62) -> Iterator[_Part]:
    n_text_bytes = 0
    for table in tables:
        table.validate(full=source.frame is None)
        names, n_rows = unique_names(table.column_names, source), len(table)
        for start in range(0, max(1, n_rows), max_rows):
            part = table.slice(start, max_rows) if n_rows > max_rows else table
            block = list(map(pl.Series.alias, map(to_series, part.schema, part.columns), names))
            texts = (series for series in block if series.dtype == pl.String)
            n_text_bytes += sum(int(text.str.len_bytes().cast(pl.Int64).sum()) for text in texts)
            source.limits.check(n_bytes=n_text_bytes)
            yield _Part(block, part.schema)


def _wanted_indexes(source: Source, schema: Any, wanted: Collection[str], extent: Extent) -> list[pl.Series]:
    if set(wanted) <= set(schema.names):
        return []
    return range_indexes(schema, extent.n_rows if extent.is_counted else _count_arrow_rows(source))


def _count_arrow_rows(source: Source) -> int:
    return sum(map(len, _open_arrow(source)[1]))


def _read_tables(source: Source, wanted: Collection[str], n_cells: int) -> Iterator[Any]:
    return (_read_parquet if source.guesses.format == "parquet" else _read_arrow)(source, wanted, n_cells)


def _open_parquet(source: Source, wanted: Collection[str]) -> tuple[Any, list[Any], list[Any]]:
    """The file, the fields to read and the row groups."""
    # In nanoseconds, Spark's timestamps overflow after the year 2262.
    open_file = partial(pq.ParquetFile, source.file, coerce_int96_timestamp_unit="us")
    file = open_file()
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    source.limits.check(n_bytes=sum(group.total_byte_size for group in groups))
    fields = _choose_fields(file.schema_arrow, wanted, sum(group.num_rows for group in groups), source)
    texts = [field.name for field in fields if field.type in _TEXT_TYPES]
    return open_file(metadata=file.metadata, read_dictionary=texts, pre_buffer=False), fields, groups


def _read_parquet(source: Source, wanted: Collection[str], n_cells: int) -> Iterator[Any]:
    file, fields, _ = _open_parquet(source, wanted)
    names = [field.name for field in fields]
    n_rows = max(1, n_cells // max(1, len(names)))
    if file.metadata.num_rows <= n_rows:
        yield file.read(names)
    else:
        yield from (pa.table(batch) for batch in file.iter_batches(n_rows, columns=names))


def _open_arrow(source: Source) -> tuple[Any, Iterator[Any]]:
    """The schema and the batches."""
    if source.frame is not None:
        return source.frame.schema, iter(source.frame.to_batches())
    data = source.view()
    if bytes(data[:6]) == b"ARROW1":
        file = pa.ipc.open_file(data)
        return file.schema, map(file.get_batch, range(file.num_record_batches))
    batches = pa.ipc.open_stream(data)
    return batches.schema, batches


def _read_arrow(source: Source, wanted: Collection[str], part_cells: int) -> Iterator[Any]:
    schema, batches = _open_arrow(source)
    part: list[Any] = []
    n_rows = n_cells = 0
    for batch in chain(batches, [None]):
        if batch is None or n_cells > part_cells:
            names = [field.name for field in _choose_fields(schema, wanted, n_rows, source)]
            yield pa.Table.from_batches(part, schema).select(names)
            part, n_cells = [], 0
        if batch is not None:
            part.append(batch)
            n_rows += batch.num_rows
            n_cells += max(batch.num_rows, _MIN_BATCH_ROWS) * batch.num_columns


def _check_unpacked_size(source: Source) -> int:
    """A compressed buffer starts on a multiple of 8 bytes with its full size, then the codec's signature."""
    if source.guesses.format != "arrow":
        return 0
    data = source.view()
    words = np.frombuffer(data, "<i8", len(data) // 8)
    total = 0
    for start in range(0, len(words), _SCAN_WORDS):
        piece = words[start : start + _SCAN_WORDS + 1]
        for signature in _ZSTD_AND_LZ4_MAGIC:
            if (found := piece.view("<u4") == signature).any():
                sizes = piece[:-1][found[2::2]]
                total += int(sizes[(sizes > 0) & (sizes < 2**40)].sum())
        if start and not start % _RELEASED_WORDS:
            source.release()
    source.limits.check(n_bytes=total)
    return total


def _choose_fields(schema: Any, wanted: Collection[str], n_rows: int, source: Source) -> list[Any]:
    counts = Counter(schema.names)
    source.limits.check(n_columns=len(schema), n_rows=n_rows)
    is_subset = bool(wanted) and all(name in counts for name in wanted)
    fields = [field for field in schema if field.name in wanted or not (is_subset or is_unnamed_index(field))]
    for field in fields:
        if counts[field.name] > 1:
            raise InputError("repeated_column", f"The file names column {field.name!r} more than once.")
        if not is_supported(field):
            raise unsupported_column(field.name, field.type)
    # Constant and empty columns take almost no room until they are in memory.
    bits = (field.type.bit_width if _has_width(field.type) else _TEXT_BITS for field in fields)
    source.limits.check(n_bytes=n_rows * sum(bits) / 8)
    return fields


def _row_bits(schema: Any) -> int:
    """The least that a row takes in Arrow's own layout."""
    return sum(field.type.bit_width for field in schema if _has_width(field.type))


def _has_width(dtype: Any) -> bool:
    return bool(pa.types.is_primitive(dtype) and not pa.types.is_null(dtype))
