"""Reads an uploaded file."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from woodlot.errors import InputError, WarningMessage, did_you_mean
from woodlot.io.cells import ColumnType, row_number
from woodlot.io.collect import collect_columns
from woodlot.io.columnar import read_columnar
from woodlot.io.dates import FIRST_YEAR
from woodlot.io.delimited import read_delimited
from woodlot.io.grid import Dtype, Grid
from woodlot.io.header import unique_names
from woodlot.io.infer import TypeInference, blank_markers
from woodlot.io.options import COLUMNAR, Dialect, Limits, ReadOptions
from woodlot.io.records import read_records, record_number
from woodlot.io.source import Source, open_source
from woodlot.io.table import ColumnInfo, Reading, Table, column_type, normalise
from woodlot.io.workbook import read_workbook
from woodlot.io.zones import as_text

__all__ = ["ColumnInfo", "Dialect", "Limits", "ReadOptions", "TableInfo", "read_source", "read_table"]

_GUESS_ALL = ReadOptions()
_DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class TableInfo:
    n_rows: int
    columns: tuple[ColumnInfo, ...]
    warnings: list[WarningMessage]
    guesses: Dialect
    needs_original: bool  # whether the file says more than the table does


def read_source(source: Source, inferred: Collection[str] | None = None) -> Table:
    """Guess the types of the columns, and leave out the rows that are no data.

    Of the untyped columns of an Arrow file, all are inferred, or else only those that are named.
    """
    types, missing = source.options.column_types(), source.options.missing
    has_every_row = True
    if source.guesses.format in COLUMNAR:
        inference = TypeInference(source, row_number, types, missing)
        given = read_columnar(source)
        untyped = source.untyped if inferred is None else source.untyped.intersection(inferred)
        columns = [_retype(series, inference, series.name in untyped) for series in given]
    elif source.guesses.format == "json":
        given, quoted = read_records(source)
        inference = TypeInference(source, record_number, types, missing, quoted=quoted)
        columns = inference.type_columns(given)
    else:
        grid = read_workbook(source) if source.guesses.format == "xlsx" else read_delimited(source)
        names, counter = unique_names(grid.header.cells, source), _RowCounter(grid)
        may_be_numeric = {name for name in names if types.get(name, "numeric") == "numeric"}
        given, locate = collect_columns(replace(grid, raw_blocks=counter.raw_blocks), names, may_be_numeric)
        inference = TypeInference(source, locate, types, missing)
        columns = without_nameless_blanks(inference.type_columns(given), grid.header.cells)
        names_line = source.guesses.header_row
        starts_at_once = not names_line or grid.header.first_line == names_line + 1
        has_every_row = starts_at_once and counter.n_rows == len(given[0])
    require_known(types, [series.name for series in columns])
    return to_table(given, columns, inference, has_every_row)


def read_table(
    source: Path,
    destination: Path,
    options: ReadOptions = _GUESS_ALL,
    limits: Limits = _DEFAULT_LIMITS,
    read: Callable[[Source], Table] = read_source,
    usual_encoding: str | None = None,
) -> TableInfo:
    """Recognise the format of `source`, type its columns and save it as Parquet at `destination`."""
    with (
        source.open("rb") as file,
        open_source(file, options, limits, None, str(destination.parent), usual_encoding) as opened,
    ):
        table = read(opened)
    table.save(destination, opened.spill.release)
    header, warnings = table.header, list(opened.warnings.values())
    return TableInfo(table.n_rows, header.columns, warnings, opened.guesses, header.reading is not None)


def to_table(
    given: Sequence[pl.Series],
    typed: Sequence[pl.Series],
    inference: TypeInference,
    has_every_row: bool = True,
    by_schema: str | None = None,
) -> Table:
    """A table of the `typed` columns, which knows what it has lost of those that the file gave."""
    if not typed or not len(typed[0]):
        raise InputError("empty_file", "The file has no rows of data.")
    source, before = inference.source, {series.name: series for series in given}
    verbatim = tuple(series.name for series in typed if _is_verbatim(series, before[series.name], source))
    is_whole = source.guesses.format in COLUMNAR and len(verbatim) == len(typed) and not source.untyped
    reading = Reading(
        options=ReadOptions(**source.options.model_dump(include=set(ReadOptions.model_fields))),
        guesses=source.guesses,
        has_every_row=has_every_row,
        verbatim=verbatim,
        untyped=tuple(sorted(source.untyped)),
        first_years={name: year for name, year in inference.first_years.items() if year != FIRST_YEAR},
        by_schema=by_schema,
    )
    categories = (source.categories - inference.types.keys()) & {
        own.name for own in typed if own.dtype.is_numeric()
    }
    return Table.from_columns(
        typed,
        inference.date_orders,
        inference.missing,
        inference.mark,
        None if is_whole else reading,
        categories,
    )


def without_nameless_blanks(columns: Sequence[pl.Series], cells: Sequence[str]) -> list[pl.Series]:
    """A separator at the end of each line makes no column."""
    named = zip(columns, cells, strict=True)
    return [series for series, cell in named if cell or series.null_count() < len(series)]


def _is_verbatim(typed: pl.Series, given: pl.Series, source: Source) -> bool:
    format = source.guesses.format
    if format in COLUMNAR:
        # Unless markers were blanked, normalising keeps every value of these types.
        return typed is given or (typed.dtype == given.dtype != pl.String and not source.options.missing)
    is_flag = format == "json" and typed.dtype == pl.Boolean
    return is_flag or (typed is given and typed.dtype == pl.String and format != "xlsx")


class _RowCounter:
    """Counts a grid's rows before any is left out."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self.n_rows = grid, 0

    def raw_blocks(self, dtypes: Sequence[Dtype]) -> Iterator[pl.DataFrame]:
        self.n_rows = 0
        for block in self._grid.raw_blocks(dtypes):
            self.n_rows += block.height
            yield block


def _retype(series: pl.Series, inference: TypeInference, is_untyped: bool) -> pl.Series:
    """A typed column keeps its type unless the caller gave another."""
    normal = normalise(series)
    kind = column_type(normal.dtype)
    if inference.types.get(series.name, kind) == kind and not is_untyped:
        return inference.source.spill.replace(series, blank_markers(normal, inference.missing))
    return inference.type_columns([as_text(normal)])[0]


def require_known(types: Mapping[str, ColumnType], names: list[str]) -> None:
    for name in types.keys() - names:
        message = f"The option `types` names {name!r}, which is not a column.{did_you_mean(name, names)}"
        raise InputError("unknown_column", message)
