"""Times that say where they are. A table keeps both the instant and the time that the clock showed.

A column has a named zone in its Polars type, or is a struct of each instant and the offset written with it.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.io.cells import blank

MOMENT = pl.Datetime("us")
# The offset is in minutes east of UTC, and null for a cell that had none.
WITH_OFFSET = pl.Struct({"utc": MOMENT, "offset": pl.Int16})

_ZONE = r"(?i)(?:z|utc|gmt)$|([+-])([0-9]{2}):?([0-9]{2})?$"
# Only after a time of day, since 2024-01-05 ends like one.
_TIME_AND_ZONE = (
    r"(?i)[:.][0-9]{2}(?:[.,][0-9]+)?\s?(?:[ap]m)? ?(?:z|utc|gmt|(?:z|utc|gmt)?[+-][0-9]{2}:?(?:[0-9]{2})?)$"
)
_find_zone, _has_zone = re.compile(_ZONE).search, re.compile(_TIME_AND_ZONE).search
_LONGEST_ZONE = len("+05:30")
_DAY = 86_400
_RULE_DAYS = range(-48_000, 47_500)  # since 1970: Polars knows of no change before 1840 or after 2099


def is_datetime(dtype: pl.DataType) -> bool:
    return dtype.is_temporal() or dtype == WITH_OFFSET


def zone_of(series: pl.Series) -> str | None:
    return series.dtype.time_zone if isinstance(series.dtype, pl.Datetime) else None


def written_offset(text: str) -> int | None:
    """That of a valid date, in minutes."""
    zone = _find_zone(text) if _has_zone(text) else None
    return _minutes(zone) if zone else None


def _minutes(zone: re.Match[str]) -> int:
    sign, hours, minutes = zone.groups("0")
    return (int(hours) * 60 + int(minutes)) * (-1 if sign == "-" else 1)


def with_written_offsets(utc: pl.Series, text: pl.Series) -> pl.Series:
    """Adds what `parse_dates` dropped from this text."""
    has_zone = text.str.contains(_TIME_AND_ZONE) & utc.is_not_null()
    if not has_zone.any():
        return utc
    ends = blank(text, ~has_zone).str.tail(_LONGEST_ZONE)
    minutes = {end: _minutes(zone) for end in ends.drop_nulls().unique() if (zone := _find_zone(end))}
    return with_offsets(utc, ends.replace_strict(minutes, default=None, return_dtype=pl.Int16))


def with_offsets(utc: pl.Series, minutes: pl.Series | int) -> pl.Series:
    offset = pl.lit(minutes).cast(pl.Int16)
    if pl.select((offset == 0).all()).item():
        return utc.cast(MOMENT).dt.replace_time_zone("UTC")
    return _pack(utc.cast(MOMENT), offset)


def _pack(utc: pl.Series, offset: pl.Expr) -> pl.Series:
    fields = pl.struct(utc=pl.lit(utc), offset=offset)
    return pl.select(pl.when(pl.lit(utc).is_not_null()).then(fields)).to_series().alias(utc.name)


def instants(series: pl.Series) -> pl.Series:
    """What orders a column in time. One of any other type is returned as it is."""
    return series.struct.field("utc").alias(series.name) if series.dtype == WITH_OFFSET else series


def offsets(series: pl.Series) -> pl.Series | None:
    """In minutes. None for a column of plain times."""
    if series.dtype == WITH_OFFSET:
        return series.struct.field("offset")
    if zone_of(series):
        return (clock_times(series).dt.epoch("s") - series.dt.epoch("s")) // 60
    return None


def clock_times(series: pl.Series) -> pl.Series:
    """Plain times, as they were written. A column of any other type is returned as it is."""
    if series.dtype == WITH_OFFSET:
        shift = series.struct.field("offset").fill_null(0).cast(pl.Int64) * 60_000_000
        return (instants(series).to_physical() + shift).cast(MOMENT)
    return series.dt.replace_time_zone(None) if zone_of(series) else series


def iso_text(series: pl.Series) -> pl.Series:
    """ISO 8601, with the offset if there is one."""
    if series.dtype != WITH_OFFSET:
        zone = "%:z" if zone_of(series) else ""
        return series.dt.to_string("%F" if series.dtype == pl.Date else f"%FT%T%.f{zone}")
    minutes = series.struct.field("offset")
    spelt = {own: offset_text(own) for own in minutes.drop_nulls().unique()}
    ends = minutes.replace_strict(spelt, default="", return_dtype=pl.String)
    return iso_text(clock_times(series)) + ends.cast(pl.String).fill_null("")


def as_text(series: pl.Series) -> pl.Series:
    """Of a column of any type."""
    return iso_text(series) if series.dtype == WITH_OFFSET else series.cast(pl.String)


def offset_text(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


class ZoneRules(NamedTuple):
    """In seconds. `shifts[n]` is the zone's offset once n of its `changes` have happened."""

    changes: NDArray[np.float64]
    shifts: NDArray[np.float64]


@lru_cache(maxsize=64)
def zone_rules(zone: str) -> ZoneRules:
    """Polars' rules as a table, which is quick for one row and can be written into an export."""

    def shift(seconds: NDArray[np.int64]) -> NDArray[np.int64]:
        local = clock_times(pl.Series(seconds * 10**6).cast(pl.Datetime("us", zone)))
        return np.asarray(local.dt.epoch("s").to_numpy() - seconds)

    days = np.arange(_RULE_DAYS.start, _RULE_DAYS.stop) * _DAY
    daily = shift(days)
    (eves,) = np.nonzero(np.diff(daily))
    before, after = days[eves], days[eves + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_before = shift(middle) == daily[eves]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return ZoneRules(after.astype(np.float64), daily[np.append(0, eves + 1)].astype(np.float64))
