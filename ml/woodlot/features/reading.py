"""Reads rows by a model's schema, so that no type is guessed."""

import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import orjson
import polars as pl
import pyarrow as pa

from woodlot.errors import InputError, WarningMessage
from woodlot.features.encode import Encoded, Encoder
from woodlot.features.schema import Schema
from woodlot.io.cells import PADDING, normalise_text
from woodlot.io.collect import collect_columns
from woodlot.io.columnar import read_columnar
from woodlot.io.delimited import read_delimited
from woodlot.io.frames import TableLike, plain_records, to_arrow
from woodlot.io.header import unique_names
from woodlot.io.infer import TypeInference, blank_markers
from woodlot.io.options import Limits, ReadOptions
from woodlot.io.read import read_source
from woodlot.io.source import Source, open_source
from woodlot.io.table import Table

_GUESS_ALL = ReadOptions()
_DEFAULT_LIMITS = Limits()
_NO_LIMITS = Limits(max_bytes=2**63)  # A program's own table is limited by its memory.


class Dataset(NamedTuple):
    table: Table
    sha256: str | None  # of the file, which tells when the same one is given twice
    warnings: Sequence[WarningMessage] = ()


def read_dataset(table: TableLike, options: ReadOptions = _GUESS_ALL) -> Dataset:
    """Rows to learn from, read just as an upload of them would be."""
    with _as_file(table) as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        with open_source(file, options, _NO_LIMITS) as source:
            return Dataset(read_source(source), sha256, list(source.warnings.values()))


def labelled_table(table: TableLike, schema: Schema, options: ReadOptions = _GUESS_ALL) -> Table:
    """Rows to measure a model on: its features, and whatever else they hold."""
    return read_dataset(table, options).table


def encode_table(table: TableLike, encoder: Encoder, options: ReadOptions = _GUESS_ALL) -> Encoded:
    """Rows to predict."""
    schema = encoder.schema
    if isinstance(table, str | os.PathLike | bytes):
        with _as_file(table) as file, open_source(file, options, _NO_LIMITS) as source:
            if source.guesses.format == "csv":
                return encoder.frame(pl.DataFrame(_read_csv_request(source, schema)))
            return encoder.frame(pl.DataFrame((whole := read_source(source)).read(list(whole.types))))
    if options != _GUESS_ALL:
        raise InputError("invalid_request", "Options for reading a file apply only to files.")
    if isinstance(table, Sequence):
        return encoder.records(plain_records(table))
    if isinstance(table, pl.DataFrame):
        return encoder.frame(table)
    return encoder.frame(pl.DataFrame(to_arrow(table, {column.name for column in schema.columns})))


def _as_file(table: TableLike) -> io.BufferedReader | io.BytesIO:
    if isinstance(table, str | os.PathLike):
        return Path(table).expanduser().open("rb")
    if isinstance(table, bytes):
        return io.BytesIO(table)
    if isinstance(table, Sequence):
        return io.BytesIO(orjson.dumps(plain_records(table)))
    arrow, file = to_arrow(table), io.BytesIO()
    with pa.ipc.new_stream(file, arrow.schema) as writer:
        writer.write_table(arrow)
    file.seek(0)
    return file


def read_request(
    body: bytes,
    format: Literal["csv", "parquet", "arrow"],
    schema: Schema,
    options: ReadOptions = _GUESS_ALL,
    limits: Limits = _DEFAULT_LIMITS,
) -> pl.DataFrame:
    """The rows of a prediction request, for `Encoder.frame`. Column types are the model's, never guessed."""
    with open_source(io.BytesIO(body), options, limits, format) as source:
        if format == "csv":
            return pl.DataFrame(_read_csv_request(source, schema))
        return pl.DataFrame(read_columnar(source, {column.name for column in schema.columns}))


def _read_csv_request(source: Source, schema: Schema) -> list[pl.Series]:
    types = {column.name: column.type for column in schema.columns}
    # Cells lose their padding, but a model trained from Parquet may have padded names.
    known = {name.strip(PADDING): name for name in types} | {name: name for name in types}
    grid = read_delimited(source, known)
    names = [known.get(name, name) for name in unique_names(grid.header.cells, source)]
    for cell, name in zip(grid.header.cells, names, strict=True):
        if cell in known and name not in types:
            raise InputError("repeated_column", f"The request names column {cell!r} more than once.")
    columns, locate = collect_columns(grid, names, {name for name in types if types[name] == "numeric"})
    # An imported model knows a flag only as a number, and JSON and Arrow may send it as true or false too.
    types |= {own.name: "boolean" for own in columns if types.get(own.name) == "numeric" and _are_flags(own)}
    orders = {column.name: column.date_order for column in schema.columns if column.date_order}
    missing = [*schema.missing, *source.options.missing]
    inference = TypeInference(
        source, locate, types, missing, orders, usual_mark=schema.decimal, finds_serials=False
    )
    # The other columns stay, so that the encoder can point out a misspelt name.
    others = [series for series in columns if series.name not in types]
    # The encoder applies the model's markers to these: an imported model may have one as a level.
    levels = [
        blank_markers(normalise_text(series), source.options.missing)
        for series in columns
        if types.get(series.name) == "categorical"
    ]
    rest = [series for series in columns if types.get(series.name) not in (None, "categorical")]
    return inference.type_columns(rest) + levels + others


def _are_flags(series: pl.Series) -> bool:
    return series.dtype == pl.String and series.str.contains(r"(?i)^\s*(true|false)?\s*$").all()
