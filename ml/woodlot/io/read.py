"""Reads an uploaded file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from woodlot.errors import InputError, WarningMessage, did_you_mean
from woodlot.io.cells import ColumnType, row_number
from woodlot.io.collect import collect_columns
from woodlot.io.columnar import read_columnar
from woodlot.io.delimited import read_delimited
from woodlot.io.header import unique_names
from woodlot.io.infer import TypeInference, blank_markers
from woodlot.io.options import Dialect, Limits, ReadOptions
from woodlot.io.records import read_records, record_number
from woodlot.io.source import Source, open_source
from woodlot.io.table import ColumnInfo, Table, column_type, normalise
from woodlot.io.workbook import read_workbook

__all__ = ["ColumnInfo", "Dialect", "Limits", "ReadOptions", "TableInfo", "read_table"]

_GUESS_ALL = ReadOptions()
_DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class TableInfo:
    n_rows: int
    columns: tuple[ColumnInfo, ...]
    warnings: list[WarningMessage]
    guesses: Dialect


def read_table(
    source: Path, destination: Path, options: ReadOptions = _GUESS_ALL, limits: Limits = _DEFAULT_LIMITS
) -> TableInfo:
    """Recognise the format of `source`, type its columns and save it as Parquet at `destination`."""
    with (
        source.open("rb") as file,
        open_source(file, options, limits, scratch=str(destination.parent)) as opened,
    ):
        table = read_source(opened)
    table.save(destination, opened.spill.release)
    return TableInfo(table.n_rows, table.header.columns, list(opened.warnings.values()), opened.guesses)


def read_source(source: Source) -> Table:
    types, missing = source.options.column_types(), source.options.missing
    if source.guesses.format in ("parquet", "arrow"):
        inference = TypeInference(source, row_number, types, missing)
        columns = [_retype(series, inference) for series in read_columnar(source)]
    elif source.guesses.format == "json":
        texts, quoted = read_records(source)
        inference = TypeInference(source, record_number, types, missing, quoted=quoted)
        columns = inference.type_columns(texts)
    else:
        grid = read_workbook(source) if source.guesses.format == "xlsx" else read_delimited(source)
        names = unique_names(grid.header.cells, source)
        may_be_numeric = {name for name in names if types.get(name, "numeric") == "numeric"}
        columns, locate = collect_columns(grid, names, may_be_numeric)
        inference = TypeInference(source, locate, types, missing)
        typed = zip(inference.type_columns(columns), grid.header.cells, strict=True)
        columns = [series for series, cell in typed if cell or series.null_count() < len(series)]
    _require_known(types, [series.name for series in columns])
    if not columns or not len(columns[0]):
        raise InputError("empty_file", "The file has no rows of data.")
    return Table.from_columns(columns, inference.date_orders, missing, inference.mark)


def _retype(series: pl.Series, inference: TypeInference) -> pl.Series:
    """A typed column keeps its type unless the caller gave another."""
    normal = normalise(series)
    kind = column_type(normal.dtype)
    if inference.types.get(series.name, kind) == kind:
        return inference.source.spill.replace(series, blank_markers(normal, inference.missing))
    return inference.type_columns([normal.cast(pl.String)])[0]


def _require_known(types: Mapping[str, ColumnType], names: list[str]) -> None:
    for name in types.keys() - names:
        message = f"The option `types` names {name!r}, which is not a column.{did_you_mean(name, names)}"
        raise InputError("unknown_column", message)
