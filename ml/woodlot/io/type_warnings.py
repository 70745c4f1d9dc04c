"""Tells the caller when a column became categorical, or got levels, that may not be what they meant."""

import re
import unicodedata

import polars as pl

from woodlot.io.cells import ColumnType, Locate, bad_cell, has_few_levels, is_marker
from woodlot.io.dates import COMPACT
from woodlot.io.numbers import FEW_VALUES
from woodlot.io.source import Source

_MAX_MISTAKES = 5
_LEVEL_SAMPLE_ROWS = 200_000
_COMMON_MARKERS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"}
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|fecha|day|timestamp)($|[\W_]))|[a-z]Date$|_(at|on)$")
_LIKELY_SERIALS = (10_000, 60_000)  # 1927 to 2064
_WITH_UNIT = re.compile(r"-?[\d.,]+ ?([^\d\W]\D{0,7}|°.?)")


def how_to_read_as(name: str, kind: ColumnType) -> str:
    override = f"{name}:{kind}"
    return f"To read the column as {kind}, add {override!r} to the option `types`."


def check_stray_text(source: Source, text: pl.Series, values: pl.Series, row: int, locate: Locate) -> None:
    """A few odd cells among measurements are mistakes. Many suggest codes, such as ticket numbers."""
    strays = text.filter(values.is_null() & ~is_marker(text))
    n_values, n_strays = values.drop_nulls().n_unique(), strays.n_unique()
    if values.count() >= 9 * len(strays) and n_strays <= _MAX_MISTAKES and n_values > FEW_VALUES:
        problem = "does not fit the rest of the column. Correct it, or name it in the option `missing`. "
        raise bad_cell(locate(row), text.name, text[row], problem + how_to_read_as(text.name, "categorical"))
    if n_values >= n_strays:
        message = (
            f"{locate(row)} has {text[row][:40]!r} in column {text.name!r}, which is therefore "
            "categorical. If that marks a missing value, name it in the option `missing`."
        )
        source.warn("mixed_column", message, text.name)


def warn_of_kept_text(source: Source, name: str, reason: str, kind: ColumnType) -> None:
    message = f"Column {name!r} {reason}, so it is categorical. {how_to_read_as(name, kind)}"
    source.warn("kept_as_text", message, name)


def warn_of_serials(source: Source, series: pl.Series) -> None:
    if _DATE_NAME.search(series.name) and series.dtype.is_numeric():
        first = series.head(1_000).drop_nulls()
        if len(first) and first.cast(pl.Float64).is_between(*_LIKELY_SERIALS).all():
            message = f"Column {series.name!r} is numeric, but {first[0]} may be a spreadsheet's date."
            source.warn("date_serials", f"{message} {how_to_read_as(series.name, 'datetime')}", series.name)


def warn_of_compact_dates(source: Source, series: pl.Series) -> None:
    if series.dtype.is_integer():
        first = series.head(1_000).drop_nulls()
        if len(first) and all(COMPACT.fullmatch(str(value)) for value in first):
            message = f"Column {series.name!r} is numeric, but {first[0]} may be a date."
            source.warn("compact_dates", f"{message} {how_to_read_as(series.name, 'datetime')}", series.name)


def warn_of_long_numbers(source: Source, series: pl.Series) -> None:
    are_long = series.dtype.is_integer() and (series.head(1_000).cast(pl.Float64).abs() >= 2.0**53).any()
    if are_long and series.cast(pl.Float64).n_unique() < series.n_unique():
        message = f"Column {series.name!r} has numbers so long that a model will take some for equal."
        advice = how_to_read_as(series.name, "categorical")
        source.warn("long_numbers", f"{message} {advice}", series.name)


def warn_of_unit(source: Source, name: str, sample: list[str]) -> None:
    units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, sample)}
    if len(units) == 1 and (unit := units.pop()):
        message = f"Column {name!r} is categorical, for its numbers end in {unit!r}. Remove that to use them."
        source.warn("kept_as_text", message, name)


def warn_of_levels(source: Source, text: pl.Series) -> None:
    sample = text.gather_every(1 + len(text) // _LEVEL_SAMPLE_ROWS)
    levels = sorted(sample.unique().drop_nulls()) if has_few_levels(sample) else []
    start = f"In column {text.name!r},"
    if markers := _COMMON_MARKERS.intersection(levels):
        message = (
            f"{start} {min(markers)!r} is a level. If it means missing, name it in the option `missing`."
        )
        source.warn("marker_as_level", message, text.name)
    spellings: dict[str, str] = {}
    for level in levels:
        other = spellings.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
        if other != level:
            message = f"{start} {other!r} and {level!r} are two levels. If they are one, spell them alike."
            source.warn("similar_levels", message, text.name)
