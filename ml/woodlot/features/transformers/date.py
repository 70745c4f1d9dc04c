"""Dates and times: seconds since 1970, and from these the parts of the calendar."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from woodlot.features.column import Column, Feature
from woodlot.features.transformers.base import Floats, Transformer
from woodlot.io.cells import require_read, row_number
from woodlot.io.dates import DAY, EPOCH, FIRST_YEAR, DatePart, date_part, parse_moment, read_dates, to_seconds
from woodlot.io.table import ColumnInfo, Rows, Table


class DateTransformer(Transformer):
    expands = True

    @classmethod
    def learns_from_values(cls, info: ColumnInfo) -> bool:
        return True

    @classmethod
    def learn(cls, table: Table, name: str, rows: Rows | None, values: pl.Series | None) -> Column:
        assert values is not None
        has_times = np.any(to_seconds(values.drop_nulls()) % DAY)
        parts: tuple[DatePart, ...] = ("time", "month", "day", "weekday", *(("hour",) if has_times else ()))
        return Column(
            name=name,
            type="datetime",
            has_missing=values.has_nulls(),
            date_parts=parts,
            date_order=table.columns[name].date_order,
            first_year=table.first_year(name),
        )

    @classmethod
    def features(cls, column: Column, index: int) -> list[Feature]:
        return [Feature(f"{column.name} ({part})", index, date_part=part) for part in column.date_parts]

    def values(self, values: list[Any]) -> list[float]:
        if not self._missing and all(seconds := list(map(_iso_seconds, values))):
            return seconds
        return super().values(values)

    def series(self, series: pl.Series) -> Floats:
        if not series.dtype.is_temporal():
            text = self._text(series)
            moments, _ = read_dates(
                text, self.column.date_order, row_number, self.column.first_year or FIRST_YEAR
            )
            series = require_read(text, moments, "datetime", row_number)
        return to_seconds(series)

    def expand(self, numbers: Floats) -> Iterator[Floats]:
        return (date_part(numbers, part) for part in self.column.date_parts)


def _iso_seconds(value: object) -> float:
    """Seconds since 1970 of a date that starts with its year, and 0 for what needs the full rules."""
    moment = parse_moment(value, "ymd") if isinstance(value, str) and value[:4].isdigit() else None
    return (moment - EPOCH) // timedelta(microseconds=1) / 1e6 if moment else 0.0
