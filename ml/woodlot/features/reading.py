"""From a caller's table to rows for a model: to learn from, to measure it on, or to predict."""

import hashlib
import io
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import orjson
import polars as pl
import pyarrow as pa

from woodlot.compute.jit import Array
from woodlot.errors import InputError, WarningMessage
from woodlot.features.by_schema import read_by_schema, read_frame, reader_warnings
from woodlot.features.encode import Encoded, Encoder
from woodlot.features.in_memory import encode_array, encode_plain
from woodlot.features.schema import Schema
from woodlot.io.frames import TableLike, plain_records, to_arrow, with_named_index
from woodlot.io.options import NO_LIMITS, Limits, ReadOptions
from woodlot.io.read import read_source
from woodlot.io.source import Source, open_source
from woodlot.io.table import Original, Table

GUESS_ALL = ReadOptions()
_DEFAULT_LIMITS = Limits()


class Dataset(NamedTuple):
    table: Table
    sha256: str | None  # of the file, which tells when the same one is given twice
    warnings: Sequence[WarningMessage] = ()


def read_dataset(table: TableLike, options: ReadOptions = GUESS_ALL) -> Dataset:
    """Rows to learn from, read just as an upload of them would be."""
    frame = to_arrow(table) if _is_frame(table) else None
    with _as_file(table if frame is None else b"") as file:
        sha256 = _sha256(file) if frame is None else _sha256_of_arrow(frame)
        with open_source(file, options, NO_LIMITS, None if frame is None else "arrow") as source:
            source.frame = frame
            return Dataset(_with_original(read_source(source), table), sha256, list(source.warnings.values()))


def content_hash(table: TableLike) -> str:
    """The `sha256` that `read_dataset` would give."""
    with _as_file(table) as file:
        return _sha256(file)


def _sha256(file: io.BufferedReader | io.BytesIO) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


def _sha256_of_arrow(arrow: pa.Table) -> str:
    """That of its file, which is hashed as it is written and never kept."""
    _write_arrow(arrow, hashing := _Hashing())
    return hashing.digest.hexdigest()


class _Hashing(io.RawIOBase):
    def __init__(self) -> None:
        self.digest = hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.digest.update(data)
        return len(data)


def labelled_table(table: TableLike, schema: Schema, options: ReadOptions = GUESS_ALL) -> Table:
    """Rows to measure a model on: its features, and whatever else they hold."""
    table = with_named_index(table)
    with (
        _as_file(table) as file,
        open_source(file, options, NO_LIMITS, None, None, schema.encoding) as source,
    ):
        return _with_original(read_by_schema(source, schema, only_data=True), table)


def encode_table(table: TableLike | Array, encoder: Encoder, options: ReadOptions = GUESS_ALL) -> Encoded:
    """Rows to predict."""
    if options is GUESS_ALL and (encoded := encode_plain(table, encoder)):
        return encoded
    schema, is_file = encoder.schema, isinstance(table, (str, bytes, os.PathLike))
    if not is_file and options is not GUESS_ALL and options != GUESS_ALL:
        raise InputError("invalid_request", "Options for reading a file apply only to files.")
    if isinstance(table, np.ndarray):
        return encode_array(table, encoder)
    if not is_file:
        wanted = set(encoder.names)
        if isinstance(table, Sequence):
            return encoder.records(plain_records(table, wanted))
        if isinstance(table, pl.DataFrame) and wanted.issubset(table.columns):
            return encoder.frame(table)
        table = arrow = to_arrow(with_named_index(table), wanted)
        if all(arrow.schema.get_field_index(name) >= 0 for name in wanted):
            return encoder.frame(pl.DataFrame(arrow.select(list(wanted)).to_reader()))
        # The reader of files renames a blank column as it did in training, and refuses a repeated one.
    with (
        _as_file(cast(TableLike, table)) as file,
        open_source(file, options, NO_LIMITS, None, None, schema.encoding) as source,
    ):
        return _encode_read(read_frame(source, schema, is_file=True), source, encoder)


def encode_request(
    body: bytes,
    format: Literal["csv", "parquet", "arrow"],
    encoder: Encoder,
    options: ReadOptions = GUESS_ALL,
    limits: Limits = _DEFAULT_LIMITS,
) -> Encoded:
    """The rows of a prediction request."""
    with open_source(io.BytesIO(body), options, limits, format, None, encoder.schema.encoding) as source:
        return _encode_read(read_frame(source, encoder.schema), source, encoder)


def _encode_read(frame: pl.DataFrame, source: Source, encoder: Encoder) -> Encoded:
    rows, warnings = encoder.frame(frame)
    return Encoded(rows, reader_warnings(source, encoder.schema) + warnings if source.warnings else warnings)


def _with_original(read: Table, given: TableLike) -> Table:
    read.original = Original(partial(_as_file, given))
    return read


def _as_file(table: TableLike) -> io.BufferedReader | io.BytesIO:
    if isinstance(table, str | os.PathLike):
        return Path(table).expanduser().open("rb")
    if isinstance(table, bytes):
        return io.BytesIO(table)
    if isinstance(table, Sequence):
        return io.BytesIO(orjson.dumps(plain_records(table)))
    _write_arrow(to_arrow(table), file := io.BytesIO())
    file.seek(0)
    return file


def _is_frame(table: TableLike) -> bool:
    return not isinstance(table, os.PathLike | Sequence)


def _write_arrow(arrow: pa.Table, file: io.IOBase) -> None:
    with pa.ipc.new_stream(file, arrow.schema) as writer:
        writer.write_table(arrow)
