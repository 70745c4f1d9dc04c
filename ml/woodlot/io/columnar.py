"""Parquet and Arrow, which keep their own types. Their size is checked before they are unpacked."""

import errno
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.exceptions import PanicException, PolarsError

from woodlot.errors import InputError
from woodlot.io.arrow_types import category_names, is_supported, is_unnamed_index, range_indexes, to_series
from woodlot.io.header import unique_names
from woodlot.io.source import Source
from woodlot.io.table import unsupported_column

_ZSTD_AND_LZ4_MAGIC = (0xFD2FB528, 0x184D2204)
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_TEXT_BITS = 128
_PART_CELLS = 2**23
_SCAN_WORDS = 2**16  # stays in the CPU's cache


def read_columnar(source: Source, wanted: Collection[str] = ()) -> list[pl.Series]:
    """The `wanted` columns if the file has them all, else every column.

    PyArrow decodes, because it checks what it reads, and shows a file's size before unpacking it.
    """
    read = _read_parquet if source.guesses.format == "parquet" else _read_arrow
    columns: list[pl.Series] = []
    n_text_bytes = 0
    try:
        for part in read(source, wanted):
            part.validate(full=True)
            names = unique_names(part.column_names, source)
            block = list(map(pl.Series.alias, map(to_series, part.schema, part.columns), names))
            texts = (series for series in block if series.dtype == pl.String)
            n_text_bytes += sum(int(text.str.len_bytes().cast(pl.Int64).sum()) for text in texts)
            source.limits.check(n_bytes=n_text_bytes)
            block = source.spill.keep(block)
            columns = list(map(pl.Series.append, columns, block)) if columns else block
        if columns:
            source.categories = category_names(part.schema)
            columns += range_indexes(part.schema, len(columns[0]))
    except (pa.ArrowException, OSError, TypeError, UnicodeError, PolarsError, PanicException) as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        message = f"The file is not readable as {source.guesses.format.title()}: {str(error)[:200]}"
        raise InputError("unreadable_file", message) from None
    return columns


def _read_parquet(source: Source, wanted: Collection[str]) -> Iterator[Any]:
    # In nanoseconds, Spark's timestamps overflow after the year 2262.
    open_file = partial(pq.ParquetFile, source.file, coerce_int96_timestamp_unit="us")
    file = open_file()
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    source.limits.check(n_bytes=sum(group.total_byte_size for group in groups))
    fields = _choose_fields(file.schema_arrow, wanted, sum(group.num_rows for group in groups), source)
    texts = [field.name for field in fields if field.type in _TEXT_TYPES]
    file = open_file(metadata=file.metadata, read_dictionary=texts, pre_buffer=False)
    names = [field.name for field in fields]
    n_rows = _PART_CELLS // max(1, len(names))
    if file.metadata.num_rows <= n_rows:
        yield file.read(names)
    else:
        yield from (pa.table(batch) for batch in file.iter_batches(n_rows, columns=names))


def _read_arrow(source: Source, wanted: Collection[str]) -> Iterator[Any]:
    data = source.view()
    source.limits.check(n_bytes=_unpacked_size(data))
    if bytes(data[:6]) == b"ARROW1":
        file = pa.ipc.open_file(data)
        schema, batches = file.schema, map(file.get_batch, range(file.num_record_batches))
    else:
        batches = pa.ipc.open_stream(data)
        schema = batches.schema
    part: list[Any] = []
    n_rows = n_cells = 0
    for batch in chain(batches, [None]):
        if batch is None or n_cells > _PART_CELLS:
            names = [field.name for field in _choose_fields(schema, wanted, n_rows, source)]
            yield pa.Table.from_batches(part, schema).select(names)
            part, n_cells = [], 0
        if batch is not None:
            part.append(batch)
            n_rows += batch.num_rows
            n_cells += batch.num_rows * batch.num_columns


def _unpacked_size(data: memoryview) -> int:
    """A compressed buffer starts on a multiple of 8 bytes with its full size, then the codec's signature."""
    words = np.frombuffer(data, "<i8", len(data) // 8)
    total = 0
    for start in range(0, len(words), _SCAN_WORDS):
        piece = words[start : start + _SCAN_WORDS + 1]
        for signature in _ZSTD_AND_LZ4_MAGIC:
            if (found := piece.view("<u4") == signature).any():
                sizes = piece[:-1][found[2::2]]
                total += int(sizes[(sizes > 0) & (sizes < 2**40)].sum())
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


def _has_width(dtype: Any) -> bool:
    return bool(pa.types.is_primitive(dtype) and not pa.types.is_null(dtype))
