"""Reads an uploaded file, or the body of a prediction request."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from ml.errors import InputError, Notice, did_you_mean
from ml.table.cells import PADDING, ColumnType, row_number, tidy_column
from ml.table.collect import collect_columns
from ml.table.columnar import read_columnar
from ml.table.delimited import read_delimited
from ml.table.header import unique_names
from ml.table.infer import Typist, blank_markers
from ml.table.options import Dialect, Limits, ReadOptions
from ml.table.records import read_records, record_number
from ml.table.schema import Schema
from ml.table.source import Source, open_source
from ml.table.table import ColumnInfo, Table, column_type, normalise
from ml.table.workbook import read_workbook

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
    with (
        source.open("rb") as file,
        open_source(file, options, limits, scratch=str(destination.parent)) as opened,
    ):
        table = _read_upload(opened)
    if not table.n_rows:
        raise InputError("empty_file", "The file has no rows of data.")
    table.save(destination, opened.spill.release)
    return TableInfo(table.n_rows, table.header.columns, list(opened.notices.values()), opened.guesses)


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
    typist = Typist(source, locate, types, missing, orders, usual_mark=schema.decimal, finds_serials=False)
    # The other columns stay, so that the encoder can point out a misspelt name.
    others = [series for series in columns if series.name not in types]
    # The encoder applies the model's markers to these: an imported model may have one as a level.
    levels = [
        blank_markers(tidy_column(series), source.options.missing)
        for series in columns
        if types.get(series.name) == "categorical"
    ]
    rest = [series for series in columns if types.get(series.name) not in (None, "categorical")]
    return typist.type_columns(rest) + levels + others


def _are_flags(series: pl.Series) -> bool:
    return series.dtype == pl.String and series.str.contains(r"(?i)^\s*(true|false)?\s*$").all()


def _read_upload(source: Source) -> Table:
    types, missing = source.options.column_types(), source.options.missing
    if source.guesses.format in ("parquet", "arrow"):
        typist = Typist(source, row_number, types, missing)
        columns = [_retype(series, typist) for series in read_columnar(source)]
    elif source.guesses.format == "json":
        texts, quoted = read_records(source)
        typist = Typist(source, record_number, types, missing, quoted=quoted)
        columns = typist.type_columns(texts)
    else:
        grid = read_workbook(source) if source.guesses.format == "xlsx" else read_delimited(source)
        names = unique_names(grid.header.cells, source)
        may_be_numeric = {name for name in names if types.get(name, "numeric") == "numeric"}
        columns, locate = collect_columns(grid, names, may_be_numeric)
        typist = Typist(source, locate, types, missing)
        typed = zip(typist.type_columns(columns), grid.header.cells, strict=True)
        columns = [series for series, cell in typed if cell or series.null_count() < len(series)]
    _require_known(types, [series.name for series in columns])
    return Table.from_columns(columns, typist.date_orders, missing, typist.mark)


def _retype(series: pl.Series, typist: Typist) -> pl.Series:
    """A typed column keeps its type unless the caller gave another."""
    normal = normalise(series)
    kind = column_type(normal.dtype)
    if typist.types.get(series.name, kind) == kind:
        return typist.source.spill.replace(series, blank_markers(normal, typist.missing))
    return typist.type_columns([normal.cast(pl.String)])[0]


def _require_known(types: Mapping[str, ColumnType], names: list[str]) -> None:
    for name in types.keys() - names:
        message = f"The option `types` names {name!r}, which is not a column.{did_you_mean(name, names)}"
        raise InputError("unknown_column", message)
