"""Gives each column of text its type. The whole column decides, never its first rows or one row alone."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ml.table.cells import (
    MARKERS,
    ColumnType,
    Locate,
    any_match,
    bad_cell,
    blank,
    first_true,
    first_unread,
    has_few_levels,
    is_marker,
    looks_like_value,
    parse_booleans,
    require_read,
    tidy_column,
)
from ml.table.dates import DateOrder, is_date, read_dates
from ml.table.numbers import UNIT, DecimalMark, marker_numbers, proven_mark, read_numbers
from ml.table.source import Source

_SAMPLE_SIZE = 200
_FEW_VALUES = 20
_MARKERS_WORTH_A_NOTICE = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"}


def holds_codes(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether digits would be lost: the zeros of 007, or the end of a 20-digit identifier."""
    if numbers.dtype.is_integer():
        return any_match(text, "^0[0-9]+$")
    return bool((np.abs(numbers.to_numpy()) >= 2.0**63).any() and text.str.contains("^[0-9]+$").all())


@dataclass
class Typist:
    source: Source
    locate: Locate
    types: Mapping[str, ColumnType]  # these columns are not guessed
    missing: Sequence[str]
    date_orders: dict[str, DateOrder] = field(default_factory=dict)  # both those known and those found
    quoted: Collection[str] = ()  # JSON columns where "1" and "true" are text, for they are in quotes
    _marks: dict[str, DecimalMark | None] = field(default_factory=dict)

    def type_columns(self, columns: Sequence[pl.Series]) -> list[pl.Series]:
        """Type the columns that are still text, and blank the declared markers in all."""
        columns = [
            blank_markers(tidy_column(c), self.missing) if c.dtype == pl.String else c for c in columns
        ]
        kinds = [self._kind(series) for series in columns]
        for series, kind in zip(columns, kinds, strict=True):
            if kind == "numeric":
                self._marks[series.name] = proven_mark(series)
            elif series.dtype.is_float() and series.null_count() < len(series):
                self._marks[series.name] = "."
        shown = set(self._marks.values()) - {None}
        self.source.guesses.decimal = self.source.options.decimal or (
            shown.pop() if len(shown) == 1 else None
        )
        return [blank_markers(self._type(*pair), self.missing) for pair in zip(columns, kinds, strict=True)]

    def _kind(self, series: pl.Series) -> ColumnType | None:
        """The type to try, judged by a sample from all over the column. None if it is typed already."""
        if series.dtype != pl.String:
            return None
        if series.name in self.types:
            return self.types[series.name]
        sample = _sample(series)
        if not sample:
            return "numeric"
        if all(value.lower() in ("true", "false") for value in sample):
            return "boolean"
        if 2 * sum(map(is_date, sample)) > len(sample):
            return "datetime"
        if 2 * sum(looks_like_value(value) or "inf" in value.lower()[:4] for value in sample) >= len(sample):
            return "numeric"
        self._notice_unit(series.name, sample)
        return "categorical"

    def _type(self, text: pl.Series, kind: ColumnType | None) -> pl.Series:
        if kind is None:
            return text
        if kind == "categorical":
            self._notice_levels(text)
            return text
        values = self._parse(text, kind)
        if text.name in self.types:
            return require_read(text, values, kind, self.locate)
        if (row := first_unread(text, values)) is not None:
            self._judge_strays(text, values, row)
            return text
        if values.null_count() == len(values):
            return values.cast(pl.Float64)
        if kind == "numeric" and holds_codes(text, values):
            self._notice_text(
                text.name, "holds codes, whose leading zeros or length a number would lose", kind
            )
            return text
        are_labels = kind == "boolean" or (values.dtype.is_integer() and values.n_unique() <= _FEW_VALUES)
        if are_labels and text.name in self.quoted:
            self._notice_text(text.name, "has all its values in quotes", kind)
            return text
        return values

    def _parse(self, text: pl.Series, kind: ColumnType) -> pl.Series:
        if kind == "boolean":
            return parse_booleans(text)
        if kind == "numeric":
            return self._parse_numbers(text)
        order = self.source.options.date_order or self.date_orders.get(text.name)
        moments, order = read_dates(text, order, self.locate)
        if order:
            self.date_orders[text.name] = order
        return moments.dt.date() if (moments == moments.dt.truncate("1d")).all() else moments

    def _parse_numbers(self, text: pl.Series) -> pl.Series:
        separator = self.source.guesses.separator
        expects_commas = separator == ";" or "," in self._marks.values()
        mark = self.source.options.decimal or self._marks[text.name]
        is_guess = mark is None
        if is_guess and separator == ",":
            # Those who write decimal commas hardly ever put commas between cells.
            mark = None if expects_commas else "."
        elif is_guess:
            mark = self.source.guesses.decimal
        numbers = read_numbers(text, mark, self.locate, trust_points=not expects_commas)
        read = blank(text, numbers.is_null())
        thousands = "." if mark == "," else ","
        if is_guess and (row := first_true(read.str.contains(thousands, literal=True))) is not None:
            message = f"In column {text.name!r}, {text[row]} was read as {numbers[row]}."
            self.source.notify("thousands_guessed", f"{message} If not, set the option `decimal`.", text.name)
        self._check_units(read)
        return numbers

    def _check_units(self, text: pl.Series) -> None:
        if (start := first_true(text.str.contains(UNIT))) is None:
            return
        units = text.str.extract(UNIT, 0)
        unit = units[start]
        # An amount without its currency is still that amount, but 0.5 beside 50% may be either.
        if unit == "%":
            units = units.fill_null("").zip_with(text.str.contains("[1-9]").fill_null(False), units)
        if (row := first_true(units != unit)) is not None:
            problem = (
                f"is not in {unit}, as {text[start]!r} is. Use one unit. {_fix(text.name, 'categorical')}"
            )
            raise bad_cell(self.locate(row), text.name, text[row], problem, "mixed_units")
        message = f"The sign {unit} was dropped from column {text.name!r}, and the numbers kept as written."
        self.source.notify("unit_dropped", message, text.name)

    def _judge_strays(self, text: pl.Series, values: pl.Series, row: int) -> None:
        """A few odd cells among measurements are mistakes. Many suggest codes, such as ticket numbers."""
        strays = text.filter(values.is_null() & ~is_marker(text))
        n_read = len(values) - values.null_count()
        if n_read >= 9 * len(strays) and strays.n_unique() <= 5 and values.n_unique() > _FEW_VALUES:
            problem = (
                "does not fit the rest of the column. Correct it, or name it in the option `missing`. "
                + _fix(text.name, "categorical")
            )
            raise bad_cell(self.locate(row), text.name, text[row], problem)
        if n_read >= len(strays):
            message = (
                f"{self.locate(row)} has {text[row][:40]!r} in column {text.name!r}, which is therefore "
                "categorical. If that marks a missing value, name it in the option `missing`."
            )
            self.source.notify("mixed_column", message, text.name)

    def _notice_text(self, name: str, reason: str, kind: ColumnType) -> None:
        self.source.notify(
            "kept_as_text", f"Column {name!r} {reason}, so it is categorical. {_fix(name, kind)}", name
        )

    def _notice_unit(self, name: str, sample: list[str]) -> None:
        units = {match and match[1] for match in map(re.compile(r"-?[\d.,]+ ?(\D{1,8})").fullmatch, sample)}
        if len(units) == 1 and (unit := units.pop()):
            message = (
                f"Column {name!r} is categorical, for its numbers end in {unit!r}. Remove that to use them."
            )
            self.source.notify("kept_as_text", message, name)

    def _notice_levels(self, text: pl.Series) -> None:
        if text.name in self.types or not has_few_levels(text):
            return
        levels = sorted(text.unique().drop_nulls())
        if markers := _MARKERS_WORTH_A_NOTICE.intersection(levels):
            message = f"In column {text.name!r}, {min(markers)!r} is a level like any other."
            self.source.notify(
                "marker_as_level", f"{message} If it means missing, name it in `missing`.", text.name
            )
        spellings: dict[str, str] = {}
        for level in levels:
            other = spellings.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
            if other != level:
                message = f"In column {text.name!r}, {other!r} and {level!r} are different levels."
                self.source.notify(
                    "similar_levels", f"{message} If they mean the same, spell them alike.", text.name
                )
                break


def blank_markers(series: pl.Series, missing: Sequence[str]) -> pl.Series:
    if missing and series.dtype == pl.String:
        return blank(series, series.is_in(list(missing)))
    if missing and series.dtype.is_numeric():
        return blank(series, series.cast(pl.Float64).is_in(marker_numbers(missing)))
    return series


def _fix(name: str, kind: ColumnType) -> str:
    return f"To read the column as {kind}, add {f'{name}:{kind}'!r} to the option `types`."


def _sample(text: pl.Series) -> list[str]:
    def spread(values: pl.Series) -> list[str]:
        taken = values.gather_every(max(1, len(values) // _SAMPLE_SIZE))
        return [value for value in taken.to_list() if value.lower() not in MARKERS]

    present = text.drop_nulls()
    return spread(present) or spread(present.filter(~is_marker(present)))
