"""Reads a file by a model's schema: no type is guessed, and row n of the result is row n of the file."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from woodlot.errors import InputError, WarningMessage, did_you_mean
from woodlot.features.schema import Schema
from woodlot.io.cells import (
    BOOLEANS,
    MARKERS,
    PADDING,
    ColumnType,
    Locate,
    any_match,
    first_unread,
    looks_like_value,
    normalise_text,
)
from woodlot.io.collect import collect_columns
from woodlot.io.columnar import read_columnar
from woodlot.io.dates import FIRST_YEAR, is_date
from woodlot.io.delimited import read_delimited
from woodlot.io.grid import Grid
from woodlot.io.header import unique_names
from woodlot.io.infer import TypeInference, blank_markers
from woodlot.io.numbers import DecimalMark, parse_numbers, proven_mark
from woodlot.io.options import COLUMNAR
from woodlot.io.read import read_source, require_known, to_table, without_nameless_blanks
from woodlot.io.records import read_records, record_number
from woodlot.io.source import Source
from woodlot.io.table import Table
from woodlot.io.workbook import read_workbook

_EVIDENCE_ROWS = 1_000


class NamedGrid(NamedTuple):
    grid: Grid
    names: list[str]  # spelt as the model spells them


def read_frame(source: Source, schema: Schema, is_file: bool = False) -> pl.DataFrame:
    """For `Encoder.frame`. The other columns stay, so that it can point out a misspelt name."""
    names = [column.name for column in schema.columns]
    if source.guesses.format in COLUMNAR:
        given = read_columnar(source, names)
        return pl.DataFrame([blank_markers(series, source.options.missing) for series in given])
    locate: Locate = record_number
    if source.guesses.format == "json":
        given, _ = read_records(source)
    else:
        given, locate = _collect(open_grid(source, schema) if is_file else _find_names(source, names), schema)
    typed, _ = _type_columns(given, locate, source, schema, {})
    return pl.DataFrame([typed.get(series.name, series) for series in given])


def read_by_schema(source: Source, schema: Schema, only_data: bool = False, only_own: bool = False) -> Table:
    """The model's columns in its types and, unless `only_own`, the others as text.

    With `only_data`, empty rows and totals are left out as they are from any upload.
    """
    if source.guesses.format in COLUMNAR:
        table = read_source(source, [own.name for own in schema.columns if own.type == "numeric"])
        _require(schema, table.types)
        return table
    cells = None
    locate: Locate = record_number
    if source.guesses.format == "json":
        given, _ = read_records(source)
        _require(schema, [series.name for series in given])
    else:
        grid, names = open_grid(source, schema)
        _require(schema, names)
        given, locate = _collect(NamedGrid(replace(grid, is_request=not only_data), names), schema)
        cells = grid.header.cells
    own = {column.name for column in schema.columns}
    others: dict[str, ColumnType] = {series.name: "categorical" for series in given if series.name not in own}
    others |= {name: kind for name, kind in source.options.column_types().items() if name in others}
    if not only_own:
        require_known(source.options.column_types(), [series.name for series in given])
    typed, inference = _type_columns(given, locate, source, schema, {} if only_own else others)
    columns = [typed[series.name] for series in given if series.name in typed]
    if cells and not only_own:
        columns = without_nameless_blanks(columns, cells)
    return to_table(given, columns, inference, not only_data, schema.reading_digest)


def open_grid(source: Source, schema: Schema, as_shown: bool = False) -> NamedGrid:
    """Unlike a request, a file may lack a header or have lines of units and notes, as an upload may."""
    own = [column.name for column in schema.columns]
    found = _find_names(source, own, as_shown)
    if not set(own) <= set(found.names) or _starts_with_words(found, schema):
        with suppress(InputError):
            guessed = _find_names(source, own, as_shown, guesses_header=True)
            found = guessed if set(own) <= set(guessed.names) else found
    return NamedGrid(replace(found.grid, allows_notes=True), found.names)


def reader_warnings(source: Source, schema: Schema) -> list[WarningMessage]:
    """Those about the whole file, or about a column that the model uses."""
    own = {None, *(column.name for column in schema.columns)}
    return [warning for warning in source.warnings.values() if warning.column in own]


def _require(schema: Schema, names: Collection[str]) -> None:
    for column in schema.columns:
        if column.name not in names:
            hint = did_you_mean(column.name, set(names) - {own.name for own in schema.columns})
            message = f"The dataset has no column {column.name!r}, which the model needs.{hint}"
            raise InputError("unknown_column", message)


def _find_names(
    source: Source, own: Sequence[str], as_shown: bool = False, guesses_header: bool = False
) -> NamedGrid:
    # Cells lose their padding, but a model trained from Parquet may have padded names.
    known = {name.strip(PADDING): name for name in own} | {name: name for name in own}
    expected = None if guesses_header else known
    is_sheet = source.guesses.format == "xlsx"
    grid = read_workbook(source, expected, as_shown) if is_sheet else read_delimited(source, expected)
    names = [known.get(name, name) for name in unique_names(grid.header.cells, source)]
    for cell, name in zip(grid.header.cells, names, strict=True):
        if cell in known and name not in known:
            raise InputError("repeated_column", f"The file names column {cell!r} more than once.")
    return NamedGrid(replace(grid, is_request=True), names)


def _starts_with_words(found: NamedGrid, schema: Schema) -> bool:
    """Whether the first row cannot be data, having words where the model takes none."""
    block = next(found.grid.raw_blocks([pl.String] * len(found.names)), pl.DataFrame())
    first = dict(zip(found.names, block.row(0), strict=False)) if block.height else {}
    cells = ((first.get(own.name) or "").strip(PADDING) for own in schema.columns if own.levels is None)
    harmless = {*MARKERS, *BOOLEANS, *map(str.lower, (*schema.missing, *found.grid.source.options.missing))}
    return any(not (cell.lower() in harmless or looks_like_value(cell) or is_date(cell)) for cell in cells)


def _collect(found: NamedGrid, schema: Schema) -> tuple[list[pl.Series], Locate]:
    numeric = {column.name for column in schema.columns if column.type == "numeric"}
    return collect_columns(found.grid, found.names, numeric)


def _type_columns(
    given: Sequence[pl.Series], locate: Locate, source: Source, schema: Schema, others: dict[str, ColumnType]
) -> tuple[dict[str, pl.Series], TypeInference]:
    types = others | {column.name: column.type for column in schema.columns}
    # An imported model knows a flag only as a number, and JSON and Arrow may send it as true or false too.
    types |= {own.name: "boolean" for own in given if types.get(own.name) == "numeric" and _are_flags(own)}
    coded = {column.name for column in schema.columns if column.has_numeric_levels}
    numbers = [own for own in given if types.get(own.name) == "numeric" or own.name in coded]
    inference = TypeInference(
        source,
        locate,
        types,
        [*schema.missing, *source.options.missing],
        {column.name: column.date_order for column in schema.columns if column.date_order},
        usual_mark=_usual_mark(given, numbers, source, schema),
        first_years={own.name: own.first_year or FIRST_YEAR for own in schema.columns if own.date_parts},
        finds_serials="datetime" in source.options.column_types().values(),
    )
    values = [series for series in given if types.get(series.name) not in (None, "categorical")]
    typed = {series.name: series for series in inference.type_columns(values)}
    for series in given:
        if types.get(series.name) == "categorical":
            # The encoder applies the model's markers: an imported model may have one as a level.
            text = blank_markers(normalise_text(series), source.options.missing)
            if series.name in coded and any_match(text, "[^0-9]"):
                mark = inference.mark or proven_mark(text) or inference.usual_mark or "."
                text = parse_numbers(text, mark).cast(pl.String).fill_null(text)
            typed[series.name] = source.spill.replace(series, text)
    return typed, inference


def _usual_mark(
    given: Sequence[pl.Series], numbers: Sequence[pl.Series], source: Source, schema: Schema
) -> DecimalMark | None:
    """For numbers such as 1,234, if the model's columns show no mark: the file's, else the model's."""
    if source.guesses.format == "json":  # It has its own way to write numbers.
        return None
    texts = [series for series in numbers if series.dtype == pl.String]
    if not any(any_match(text, "[.,]") for text in texts):
        return schema.decimal
    own = {column.name for column in schema.columns}
    heads = (series.head(_EVIDENCE_ROWS) for series in given if series.name not in own)
    shown = {
        mark
        for text in map(normalise_text, heads)
        if (mark := proven_mark(text)) and first_unread(text, parse_numbers(text, mark)) is None
    }
    if len(shown) == 1:
        return shown.pop()
    # Semicolons are the separator of those who write decimal commas, whatever the training file did.
    is_doubtful = source.guesses.separator == ";" and any(any_match(text, ",") for text in texts)
    return None if is_doubtful and schema.decimal == "." else schema.decimal


def _are_flags(series: pl.Series) -> bool:
    return series.dtype == pl.String and series.str.contains(r"(?i)^\s*(true|false)?\s*$").all()
