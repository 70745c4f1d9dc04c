"""Reads an uploaded file, or the body of a prediction request."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from ml.errors import InputError, Notice
from ml.table.options import Dialect, Format, Limits, ReadOptions
from ml.table.schema import Schema
from ml.table.table import ColumnInfo, Table

__all__ = ["ColumnInfo", "Dialect", "Limits", "ReadOptions", "TableInfo", "read_request", "read_table"]

_GUESS_ALL = ReadOptions()
_DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class TableInfo:
    n_rows: int
    columns: tuple[ColumnInfo, ...]
    notices: list[Notice]
    guesses: Dialect


def read_table(
    source: Path, destination: Path, options: ReadOptions = _GUESS_ALL, limits: Limits = _DEFAULT_LIMITS
) -> TableInfo:
    """Recognise the format of `source`, type its columns and save it as Parquet at `destination`."""
    with source.open("rb") as file:
        head = file.read(64)
    format: Format = "csv"
    try:
        if head.startswith(b"PAR1"):
            format, frame = "parquet", pl.read_parquet(source)
        elif head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
            format, frame = "arrow", _read_arrow(source.read_bytes())
        elif head.lstrip().startswith(b"["):
            format, frame = "json", pl.read_json(source, infer_schema_length=None)
        else:
            frame = pl.read_csv(source, infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        raise InputError("unreadable_file", f"The file cannot be read: {error}") from None
    table = Table.from_frame(frame)
    table.save(destination)
    return TableInfo(table.n_rows, table.header.columns, [], Dialect(format=format))


def read_request(
    body: bytes,
    format: Literal["csv", "parquet", "arrow"],
    schema: Schema,
    options: ReadOptions = _GUESS_ALL,
    limits: Limits = _DEFAULT_LIMITS,
) -> pl.DataFrame:
    """The rows of a prediction request, for `Encoder.frame`. Column types are the model's, never guessed."""
    try:
        if format == "csv":
            return pl.read_csv(body, infer_schema=False)
        return pl.read_parquet(io.BytesIO(body)) if format == "parquet" else _read_arrow(body)
    except pl.exceptions.PolarsError as error:
        raise InputError("unreadable_file", f"The body cannot be read: {error}") from None


def _read_arrow(data: bytes) -> pl.DataFrame:
    return pl.read_ipc(data) if data.startswith(b"ARROW1") else pl.read_ipc_stream(data)
