"""Dates in their usual spellings, and the features made of them. Parsing gives UTC; see `zones`."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import Any, Literal, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.io.cells import Locate, bad_cell, blank, first_true
from woodlot.io.zones import instants

# "serial" is a spreadsheet's count of days, as in 45292.
DateOrder = Literal["dmy", "mdy", "ymd", "serial"]
DatePart = Literal["time", "month", "day", "weekday", "hour"]

EPOCH = datetime(1970, 1, 1)
_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
DAY = 86_400
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: n for n, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, None)}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII)
COMPACT = re.compile(r"^(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])$")  # 20240131
_ISO_DAY, _ISO_TIME = "^[12][0-9]{3}-[0-9]{2}-[0-9]{2}", "[0-9]{2}:[0-9]{2}:[0-5][0-9]"
_QUICK_FORMATS = {f"{_ISO_DAY}$": "%Y-%m-%d"} | {
    f"{_ISO_DAY}{gap}{_ISO_TIME}{digits}{zone}$": f"%Y-%m-%d{gap}%H:%M:%S{fraction}{offset}"
    for gap in "T "
    for digits, fraction in (("", ""), (r"\.[0-9]{1,9}", "%.f"))
    for zone, offset in (("", ""), ("Z", "Z"), ("[+-][01][0-9]:[0-5][0-9]", "%:z"))
}
# Cuts a cell where its time of day starts.
_DAY_AND_TIME = r"^(.{5,}?[0-9])(?:[Tt:]|[.,]? +)([0-9]{1,2}[:.][0-9]{2}.*)$"
# Years of two digits fall in the century from this one, as in POSIX, unless their column says otherwise.
FIRST_YEAR = 1969
_YEARS_AHEAD = 20
_SOME_DAY = datetime(2000, 1, 1)
_FEW_CELLS = 100
_PIECE_ROWS = 2**21
# Spreadsheets count days from here. They take 1900 for a leap year, so counts below 61 are unsafe.
_SERIAL_EPOCH, _SERIALS = datetime(1899, 12, 30), (61, 2_958_465)
_SPELLING = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/.\ ]|(?<=\d)(?=[a-z]))\ ?
    (?P<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:(?P=gap)|[.,])\ ?
    (?P<third>\d{4}|\d{1,2})\.?
    (?:(?:[t:]|,?\ +)(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<seconds>[0-5]\d(?:[.,]\d+)?))?
       \s?(?P<half>[ap]m)?\ ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?""",
    re.VERBOSE,
)
# Chinese, Japanese and Korean dates name their parts: 2024年1月31日.
_PART_NAMES = str.maketrans("年月년월", "----", "日일")


def parse_moment(text: str, order: DateOrder, first_year: int = FIRST_YEAR) -> datetime | None:
    """`order` only matters where the spelling leaves it open, as in 01/02/2024."""
    try:
        if _ISO.fullmatch(text) or COMPACT.fullmatch(text):
            moment = datetime.fromisoformat(text)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        match = _SPELLING.fullmatch(text.lower() if text.isascii() else text.lower().translate(_PART_NAMES))
        return _day(match, order, first_year) + _time(match) if match else None
    except (ValueError, KeyError, OverflowError):
        return None


def is_date(text: str) -> bool:
    """Digits alone are a number, until the caller says otherwise."""
    return not text.isdigit() and any(parse_moment(text, order) for order in _ORDERS)


def are_serials(text: pl.Series) -> bool:
    """Whether the first value is like 45292, which is 1 January 2024 to a spreadsheet."""
    first = text.head(1_000).str.extract(r"^([0-9].*)").drop_nulls().head(1)
    return bool(re.fullmatch(r"[1-9][0-9]{4}([.,][0-9]+)?", "".join(first)))


def _day(match: re.Match[str], order: DateOrder, first_year: int) -> datetime:
    fields = match.group("first", "second", "third")
    if fields[0].isalpha():
        order = "mdy"
    elif len(fields[0]) == 4:
        order = "ymd"
    elif fields[1].isalpha():
        order = "dmy"
    elif match["gap"] in ". " and len(fields[2]) < 4 and len("".join(fields)) < 6:
        raise ValueError("a version number, such as 1.2.10")
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError("no year")
    full_year = int(year) if len(year) == 4 else first_year + (int(year) - first_year) % 100
    return datetime(full_year, _MONTH_NUMBERS[month] if month.isalpha() else int(month), int(day))


def guess_first_year(moments: pl.Series) -> int:
    """For years that may have had two digits: keeps them close together, and out of the far future."""
    first, last = (cast(date, end or EPOCH).year for end in (moments.min(), moments.max()))
    latest = datetime.now(UTC).year + _YEARS_AHEAD
    if first < FIRST_YEAR or last >= FIRST_YEAR + 100 or (last <= latest and last - first < 50):
        return FIRST_YEAR
    years: list[int] = sorted(
        latest - (latest - year) % 100 for year in moments.dt.year().drop_nulls().unique()
    )
    # The column ends before its longest gap. Of equal gaps, the one that today is nearest to.
    gaps = {year: after - year for year, after in pairwise([*years, years[0] + 100])}
    end = min(years, key=lambda year: (-gaps[year], abs(latest - _YEARS_AHEAD - year)))
    # Half of the gap is left on each side, for the years of later files.
    return min(end + gaps[end] // 2, latest) - 99


def _time(match: re.Match[str]) -> timedelta:
    if not match["hour"]:
        return timedelta()
    hour, minute = int(match["hour"]), int(match["minute"])
    if hour > (12 if match["half"] else 24) or minute > 59:
        raise ValueError("no time of day")
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    offset = int(match["hours"] or 0) * 60 + int(match["minutes"] or 0)
    minute += offset if match["sign"] == "-" else -offset
    return timedelta(hours=hour, minutes=minute, seconds=float((match["seconds"] or "0").replace(",", ".")))


def parse_dates(text: pl.Series, order: DateOrder, first_year: int = FIRST_YEAR) -> pl.Series:
    """Datetimes, null where a cell is no date."""
    pieces = (text.slice(start, _PIECE_ROWS) for start in range(0, max(1, len(text)), _PIECE_ROWS))
    return pl.concat([_parse_piece(piece, order, first_year) for piece in pieces], rechunk=False)


def _parse_piece(text: pl.Series, order: DateOrder, first_year: int) -> pl.Series:
    moments = _parse_serials(text) if order == "serial" else _parse_iso(text)
    if moments.null_count() == text.null_count():
        return moments
    parse = partial(parse_moment, order="ymd" if order == "serial" else order, first_year=first_year)
    if len(text) > _FEW_CELLS:
        # Timestamps hardly repeat, but their days do, and so do their times of day.
        day, time = blank(text, moments.is_not_null()).str.extract_groups(_DAY_AND_TIME).struct.unnest()
        times = _parse_each(f"{_SOME_DAY:%F} " + time, parse) - _SOME_DAY
        moments = moments.fill_null(_parse_each(day, parse) + times)
        moments = blank(moments, ~moments.is_between(datetime.min, datetime.max))
    return moments.fill_null(_parse_each(blank(text, moments.is_not_null()), parse)).cast(moments.dtype)


def _parse_iso(text: pl.Series) -> pl.Series:
    """Polars is far quicker for the spellings that programs write."""
    first = "".join(text.head(1_000).drop_nulls().head(1))
    for pattern, format in _QUICK_FORMATS.items():
        if re.match(pattern, first):
            fitting = blank(text, ~text.str.contains(pattern))
            moments = fitting.str.to_datetime(format, time_unit="us", strict=False, cache=False)
            return moments.to_physical().cast(pl.Datetime("us"))
    return pl.Series(text.name, dtype=pl.Datetime("us")).clear(len(text))


def _parse_serials(text: pl.Series) -> pl.Series:
    days = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    seconds = (blank(days, ~days.is_between(*_SERIALS)) * DAY).round().cast(pl.Int64)
    return ((seconds - (EPOCH - _SERIAL_EPOCH).days * DAY) * 10**6).cast(pl.Datetime("us"))


def _parse_each(text: pl.Series, parse: Callable[[str], datetime | None]) -> pl.Series:
    dtype = pl.Datetime("us")
    if not len(distinct := text.drop_nulls().unique()):
        return pl.Series(text.name, dtype=dtype).clear(len(text))
    parsed = pl.Series([parse(value) for value in distinct], dtype=dtype)
    return text.replace_strict(distinct, parsed, default=None).cast(dtype)


def read_dates(
    text: pl.Series, order: DateOrder | None, locate: Locate, first_year: int = FIRST_YEAR
) -> tuple[pl.Series, DateOrder | None]:
    """The dates and, if it matters, the order of day and month: as given, else as the whole column shows."""
    if order == "serial":
        return parse_dates(text, order, first_year), order
    if not text.str.contains(r"^([A-Za-z]+,? )?[0-9]{1,2}[-/. ]+[0-9]").any():
        return parse_dates(text, "ymd", first_year), None
    if order:
        return parse_dates(text, order, first_year), order
    # Nobody writes a two-digit year first except with hyphens.
    may_lead_with_year = text.str.contains(r"^[0-9]{2}-[0-9]{2}-[0-9]{2}\b").any()
    orders = _ORDERS if may_lead_with_year else _ORDERS[:2]
    readings = [(parse_dates(text, candidate, first_year), candidate) for candidate in orders]
    (best, order), (rival, _), *_ = sorted(readings, key=lambda reading: reading[0].null_count())
    if best.null_count() < rival.null_count():
        return best, order
    if (row := first_true(best.ne_missing(rival))) is not None:
        problem = (
            "does not show which number is the day, and the rest of the column does not settle it. "
            "Set the option `date_order` to 'dmy', 'mdy' or 'ymd', or write dates as 2024-12-31."
        )
        raise bad_cell(locate(row), text.name, text[row], problem, "ambiguous_date")
    return best, None


def to_seconds(moments: pl.Series) -> NDArray[np.float64]:
    """Seconds since 1970, in UTC if the column has a zone. NaN for null."""
    return instants(moments).dt.epoch("us").to_numpy().astype(np.float64) / 1e6


def date_part(seconds: NDArray[np.floating[Any]], part: DatePart) -> NDArray[np.floating[Any]]:
    if part == "time":
        return seconds
    missing = np.isnan(seconds)
    return np.where(missing, np.nan, _PARTS[part](np.floor(np.where(missing, 0, seconds)).astype(np.int64)))


def _months(seconds: NDArray[np.int64]) -> NDArray[np.datetime64]:
    return seconds.astype("datetime64[s]").astype("datetime64[M]")


_PARTS: dict[DatePart, Callable[[NDArray[np.int64]], NDArray[np.int64] | NDArray[np.float64]]] = {
    "month": lambda seconds: _months(seconds).astype(np.int64) % 12 + 1,
    "day": lambda seconds: seconds // DAY - _months(seconds).astype("datetime64[D]").astype(np.int64) + 1,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7 + 1,  # Monday is 1, and 1970 began on a Thursday
    "hour": lambda seconds: seconds % DAY / 3600,
}
