"""Dates and times: seconds since 1970 on the model's clock, and from these the parts of the calendar."""

from collections.abc import Iterator
from datetime import timedelta
from math import isfinite
from typing import Any

import numpy as np
import polars as pl

from woodlot.features.clock import UTC_CLOCK, Clock
from woodlot.features.column import Column, Feature
from woodlot.features.rare import Observations
from woodlot.features.transformers.base import Floats, Transformer
from woodlot.io.cells import bad_cell, require_read, row_number
from woodlot.io.dates import DAY, EPOCH, FIRST_YEAR, DatePart, date_part, parse_moment, read_dates, to_seconds
from woodlot.io.table import ColumnInfo, Rows, Table
from woodlot.io.zones import (
    clock_times,
    is_datetime,
    iso_text,
    offset_text,
    offsets,
    with_written_offsets,
    written_offset,
)


class DateTransformer(Transformer):
    expands = True

    @classmethod
    def learns_from_values(cls, info: ColumnInfo) -> bool:
        return True

    @classmethod
    def learn(
        cls, table: Table, name: str, rows: Rows | None, values: pl.Series | None, observations: Observations
    ) -> Column:
        assert values is not None
        has_times = np.any(to_seconds(clock_times(values).drop_nulls()) % DAY)
        # Of the whole column, as a fold must read the rows that it holds out. Format 1 stored times in UTC.
        clock = Clock.of(values if values.dtype.is_temporal() else table.column(name))
        parts: tuple[DatePart, ...] = ("time", "month", "day", "weekday", *(("hour",) if has_times else ()))
        return Column(
            name=name,
            type="datetime",
            has_missing=values.has_nulls(),
            date_parts=parts,
            date_order=table.columns[name].date_order,
            first_year=table.first_year(name),
            clock=UTC_CLOCK if table.header.version == 1 else clock,
        )

    @classmethod
    def features(cls, column: Column, index: int) -> list[Feature]:
        return [Feature(f"{column.name} ({part})", index, date_part=part) for part in column.date_parts]

    def values(self, values: list[Any]) -> list[float]:
        if not self._missing and all(seconds := list(map(_iso_seconds, values))):
            written = list(map(written_offset, values))
            if written.count(None) == len(written):
                return seconds
            if all(
                map(isfinite, shifted := self._on_clock(np.array(seconds), np.array(written, float)).tolist())
            ):
                return list(shifted)
        return super().values(values)

    def series(self, series: pl.Series) -> Floats:
        if not is_datetime(series.dtype):
            text = self._text(series)
            moments, _ = read_dates(
                text, self.column.date_order, row_number, self.column.first_year or FIRST_YEAR
            )
            series = with_written_offsets(require_read(text, moments, "datetime", row_number), text)
        utc = to_seconds(series)
        if (minutes := offsets(series)) is None:
            return utc
        seconds = self._on_clock(utc, minutes.cast(pl.Float64).to_numpy())
        for row in np.flatnonzero(np.isnan(seconds) & ~np.isnan(utc))[:1].tolist():
            known = " to ".join(map(offset_text, self.column.date_clock.offsets or ()))
            problem = (
                f"does not show the local time of a model that learnt from the offsets {known} and knows no "
                "time zone. Send the local time, with its own offset or with none."
            )
            raise bad_cell(row_number(row), self.column.name, iso_text(series)[row], problem, "unknown_zone")
        return seconds

    def _on_clock(self, utc: Floats, minutes: Floats) -> Floats:
        """A time with no offset is on the model's clock already."""
        return np.where(np.isnan(minutes), utc, utc + self.column.date_clock.shifts(utc, minutes))

    def expand(self, numbers: Floats) -> Iterator[Floats]:
        return (date_part(numbers, part) for part in self.column.date_parts)


def _iso_seconds(value: object) -> float:
    """Seconds since 1970 of a date that starts with its year, and 0 for what needs the full rules."""
    moment = parse_moment(value, "ymd") if isinstance(value, str) and value[:4].isdigit() else None
    return (moment - EPOCH) // timedelta(microseconds=1) / 1e6 if moment else 0.0
