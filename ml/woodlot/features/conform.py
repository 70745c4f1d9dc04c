"""Gives a model the rows of a table that was typed without it, as if their file had been sent to it.

A table's types were guessed from its own rows: where `beta` is absent, the levels 1.1 and 1.10 are one
number. Wherever that could matter, the table's original file is read again by the model's schema.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import polars as pl

from woodlot.errors import InputError, WarningMessage
from woodlot.features.by_schema import open_grid, read_by_schema, reader_warnings
from woodlot.features.schema import Column, Schema
from woodlot.io.cells import Label, blank, parse_booleans
from woodlot.io.columnar import read_columnar
from woodlot.io.dates import parse_dates
from woodlot.io.infer import blank_markers
from woodlot.io.numbers import parse_numbers
from woodlot.io.options import COLUMNAR, NO_LIMITS
from woodlot.io.records import read_records
from woodlot.io.source import Source, open_source
from woodlot.io.table import Reading, Table, normalise

_UPLOAD_AGAIN = "This dataset was stored without its file. Upload the file again."


class Conformed(NamedTuple):
    table: Table  # the one that was given, if it needed no change
    warnings: list[WarningMessage]


def conform(table: Table, schema: Schema, every_row: bool = False) -> Conformed:
    """The model's columns. With `every_row`, also in the rows that the upload took for blanks or totals."""
    if _needs_rereading(table, schema, every_row):
        with _reopen(table, schema) as source:
            read = read_by_schema(source, schema, only_data=not every_row, only_own=True)
            return Conformed(read, reader_warnings(source, schema))
    require_features(table, schema)
    reading = table.header.reading
    if reading is None or table.original or reading.guesses.format in COLUMNAR:
        return Conformed(table, [])
    if _has_other_encoding(reading, schema):
        message = f"The model's training file was in {schema.encoding}, and the dataset was read otherwise."
        raise InputError("lost_spelling", f"{message} {_UPLOAD_AGAIN}")
    retyped = [
        own for own in schema.columns if own.has_text_levels and table.types[own.name] != "categorical"
    ]
    return Conformed(_replacing(table, schema, [_respell(table, own, reading) for own in retyped]), [])


def conform_labelled(
    table: Table,
    schema: Schema,
    target: str,
    classes: Sequence[Label] | None,
    weight: str | None,
    others: Sequence[str] = (),
) -> Conformed:
    """The model's columns, the target as it knows it, the weight, and `others` as the table has them."""
    if not reads_names_anew(table, schema):
        require_features(table, schema)
        table.require(target, "the target")
        if weight is not None:
            table.require(weight, "the weight")
    wanted = {name: _as_stored(table, name) for name in others if name in table.types}
    if weight is not None:
        wanted[weight] = _as_value(table, schema, Column(name=weight, type="numeric"))
    if classes and isinstance(classes[0], str):
        wanted[target] = Column(name=target, type="categorical", levels=tuple(classes))
    else:
        is_flag = isinstance(classes[0] if classes else None, bool)
        wanted[target] = _as_value(
            table, schema, Column(name=target, type="boolean" if is_flag else "numeric")
        )
    columns = wanted | {column.name: column for column in schema.columns}
    whole = schema.with_columns(columns.values())
    table, warnings = conform(table, whole)
    # The encoder applies the model's markers to the features only.
    stored = table.column(target)
    markers = [marker for marker in schema.missing if marker not in (classes or ())]
    blanked = blank_markers(stored, markers)
    return Conformed(_replacing(table, whole, [] if blanked is stored else [blanked]), warnings)


def with_spellings(table: Table, categorical: Collection[str]) -> Table:
    """Numbers that are to be categories become text again, if their file tells 250.1 from 250.10."""
    header = table.header
    if table.original is None or header.reading is None or header.reading.guesses.format in COLUMNAR:
        return table
    numeric = [name for name in table.types if name in categorical and table.types[name] == "numeric"]
    floats = [series for series in table.series(numeric) if series.dtype.is_float()]
    if not floats:
        return table
    as_text = Schema.of(table, [Column(name=own.name, type="categorical", levels=()) for own in floats])
    written, changed = conform(table, as_text).table, {}
    for numbers in floats:
        text = blank(written.column(numbers.name), numbers.is_null())
        if text.str.replace(r"[.,]0+$", "").n_unique() > numbers.n_unique():  # 1.0 is always 1
            changed[text.name] = text
    if not changed:
        return table
    columns = [changed.get(series.name, series) for series in table.series(list(table.types))]
    orders = {column.name: column.date_order for column in header.columns if column.date_order}
    return Table.from_columns(columns, orders, header.missing, header.decimal, header.reading)


def require_features(table: Table, schema: Schema) -> None:
    for column in schema.columns:
        table.require(column.name, "a feature of the model")


def reads_names_anew(table: Table, schema: Schema) -> bool:
    """If so, the file may have a column that the table knows by a garbled name."""
    return bool(table.original) and _has_other_encoding(table.header.reading, schema)


def _needs_rereading(table: Table, schema: Schema, every_row: bool = False) -> bool:
    reading = table.header.reading
    if reading is None or table.original is None:
        return False
    if reading.guesses.format in COLUMNAR:  # A type is the file's, unless it gave none or the caller another.
        guessed = {name: table.types[name] for name in reading.untyped}
        given = guessed | reading.options.column_types()
        return any(given.get(column.name, column.type) != column.type for column in schema.columns)
    if reading.by_schema:
        return reading.by_schema != schema.reading_digest or every_row != reading.has_every_row
    return (
        (every_row and not reading.has_every_row)
        or _has_other_encoding(reading, schema)
        or (schema.decimal == "," and table.header.decimal is None)
        or not all(_is_read_alike(table, column) for column in schema.columns)
    )


def written_columns(table: Table, schema: Schema, names: Sequence[str]) -> list[pl.Series] | None:
    """Columns as the file has them, in the rows of `conform(every_row=True)`. None if the table's are so."""
    reading = table.header.reading
    if reading is None or table.original is None or not names:
        return None
    is_aligned = reading.has_every_row and not _has_other_encoding(reading, schema)
    if is_aligned and set(names) <= set(reading.verbatim):
        return None
    with _reopen(table, schema) as source:
        if source.guesses.format in COLUMNAR:
            found = {series.name: series for series in read_columnar(source, names)}
        elif source.guesses.format == "json":
            found = {series.name: series for series in read_records(source)[0]}
        else:
            found = _text_columns(source, schema, names)
    if absent := [name for name in names if name not in found]:
        raise InputError("unknown_column", f"The file has no column {absent[0]!r} (given as keep).")
    is_stored = reading.verbatim if is_aligned else ()
    columns = (table.column(name) if name in is_stored else found[name] for name in names)
    return [normalise(series) if series.dtype == pl.Duration else series for series in columns]


def _text_columns(source: Source, schema: Schema, names: Sequence[str]) -> dict[str, pl.Series]:
    grid, header = open_grid(source, schema, as_shown=True)
    places = {name: place for place, name in enumerate(header) if name in names}
    found = {name: pl.Series(name, dtype=pl.String) for name in places}
    for block in grid.blocks([pl.String] * len(header)):
        parts = source.spill.keep([block.to_series(place) for place in places.values()])
        for series, part in zip(found.values(), parts, strict=True):
            series.append(part)
    return found


@contextmanager
def _reopen(table: Table, schema: Schema) -> Iterator[Source]:
    reading, original = table.header.reading, table.original
    assert reading
    assert original
    has_names = all(column.name in table.types for column in schema.columns)
    settled = reading.guesses.model_dump(include={"sheet", "header_row"} if has_names else {"sheet"})
    if reading.guesses.format in COLUMNAR:
        own = {column.name for column in schema.columns}
        settled["types"] = [given for given in reading.options.types if given.rsplit(":", 1)[0] not in own]
    options = reading.options.model_copy(update=settled)
    with (
        original.open() as file,
        open_source(file, options, NO_LIMITS, None, original.scratch, schema.encoding) as source,
    ):
        yield source


def _is_read_alike(table: Table, column: Column) -> bool:
    if (stored := table.columns.get(column.name)) is None:
        return False  # The model's names may show a header that the upload missed.
    if stored.type == column.type == "datetime":
        orders = {stored.date_order, column.date_order} - {None}
        return len(orders) < 2 and table.first_year(column.name) == column.first_year
    if column.levels is not None:
        return stored.type == ("categorical" if column.has_text_levels else "numeric")
    return stored.type == column.type or (stored.type, column.type) == ("boolean", "numeric")


def _has_other_encoding(reading: Reading | None, schema: Schema) -> bool:
    """Whether the upload had to guess at an encoding that the model knows."""
    used = None if reading is None or reading.options.encoding else reading.guesses.encoding
    return bool(used and schema.encoding and not used.startswith("utf") and used != schema.encoding)


def _as_stored(table: Table, name: str) -> Column:
    info = table.columns[name]
    return Column(
        name=name,
        type=info.type,
        levels=() if info.type == "categorical" else None,
        date_parts=("time",) if info.type == "datetime" else (),
        date_order=info.date_order,
        first_year=table.first_year(name),
    )


def _as_value(table: Table, schema: Schema, column: Column) -> Column:
    """What an upload has found to be no number stays as it is, to be refused in terms of its role."""
    reading = table.header.reading
    is_unread = reading and (reading.by_schema or column.name in reading.untyped)
    is_settled = column.name in table.types and not is_unread and not schema.missing
    return _as_stored(table, column.name) if is_settled else column


def _replacing(table: Table, schema: Schema, changed: Sequence[pl.Series]) -> Table:
    if not changed:
        return table
    names = [column.name for column in schema.columns]
    columns = dict(zip(names, table.series(names), strict=True)) | {series.name: series for series in changed}
    return Table.from_columns(list(columns.values()), {}, table.header.missing, table.header.decimal)


def _respell(table: Table, column: Column, reading: Reading) -> pl.Series:
    """The level that each typed value was read from, as far as that can be told without the file."""
    values, levels = table.column(column.name), pl.Series(column.levels, dtype=pl.String)
    blanked = set(reading.guesses.missing).difference(reading.options.missing).intersection(levels)
    if blanked and values.has_nulls():
        raise _lost(column, f"the level {min(blanked)!r} from a missing value")
    if values.dtype.is_temporal():
        read = parse_dates(levels, table.columns[column.name].date_order or "ymd")
    elif values.dtype == pl.Boolean:
        read = parse_booleans(levels)
    else:
        read = parse_numbers(levels, reading.guesses.decimal or ".")
    common = values.dtype if values.dtype.is_float() else read.dtype
    pairs = pl.DataFrame({"value": read.cast(common), "level": levels})
    pairs = pairs.filter(pl.col("value").is_in(values.cast(common).drop_nulls().implode()))
    if (twins := pairs.filter(pl.col("value").is_duplicated()).sort("value")["level"]).len():
        raise _lost(column, f"the level {twins[0]!r} from {twins[1]!r}")
    spelt = values.cast(common).replace_strict(*pairs, default=None, return_dtype=pl.String)
    return spelt.cast(pl.String).fill_null(values.cast(pl.String)) if pairs.height else values.cast(pl.String)


def _lost(column: Column, difference: str) -> InputError:
    message = f"Column {column.name!r} was not read as text, so it does not tell {difference}."
    return InputError("lost_spelling", f"{message} {_UPLOAD_AGAIN}")
