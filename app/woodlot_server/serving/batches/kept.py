"""The columns that a batch copies beside its predictions, as its file had them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from woodlot.features.conform import written_columns
from woodlot.features.schema import Schema
from woodlot.io.options import COLUMNAR
from woodlot.io.table import Table
from woodlot.io.zones import WITH_OFFSET, iso_text
from woodlot_server.serving.batches.schemas import Format
from woodlot_server.serving.predict.replies import inert

# No plus sign, no zero that a number would lose, and no more whole digits than a double holds.
PLAIN_FRACTION = r"^-?(0|[1-9][0-9]{0,14})(\.(0|[0-9]*[1-9]))?(e-[0-9]+)?$"


class Kept:
    def __init__(self, table: Table, schema: Schema, names: Sequence[str], format: Format) -> None:
        self._table, self._names, self._format = table, names, format
        self._written = written_columns(table, schema, names)
        reading = table.header.reading
        if format == "parquet" and reading and reading.guesses.format not in COLUMNAR:
            self._written = [
                _typed(column)
                if reading.by_schema or table.types.get(column.name) != "categorical"
                else column
                for column in self._written or table.series(names)
            ]

    def rows(self, start: int, n_rows: int) -> list[pl.Series]:
        if self._written is None:
            columns = list(self._table.series(self._names, np.arange(start, start + n_rows)))
        else:
            columns = [column.slice(start, n_rows) for column in self._written]
        columns = [iso_text(column) if column.dtype == WITH_OFFSET else column for column in columns]
        return list(map(_inert_column if self._format == "csv" else _widen, columns))


def _typed(text: pl.Series) -> pl.Series:
    """Parquet has types, so text is given one if every cell can be told from it."""
    if text.dtype != pl.String:
        return text
    whole, fractions = (text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    days = text.str.to_date("%F", strict=False)
    for typed in (whole, days, text == "true"):
        if typed.cast(pl.String).equals(text):
            return typed
    is_plain = text.str.contains(PLAIN_FRACTION).all() and fractions.n_unique() == text.n_unique()
    return fractions if is_plain else text


def _widen(column: pl.Series) -> pl.Series:
    """Storage narrows integers, and the output's types should not depend on how large they happen to be."""
    return column.cast(pl.Int64) if column.dtype.is_integer() and column.dtype != pl.UInt64 else column


def _inert_column(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        suspects = column.filter(column.str.contains(r"(^|[;\t\r\n])\s*[=+\-@]")).unique().to_list()
        column = column.replace(suspects, list(map(inert, suspects))) if suspects else column
    return column.alias(inert(column.name))
