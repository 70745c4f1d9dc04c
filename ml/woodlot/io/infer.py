"""Gives each column of text its type. The whole column decides, never its first rows or one row alone."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from woodlot.io import type_warnings
from woodlot.io.cells import (
    ColumnType,
    Locate,
    bad_cell,
    blank,
    first_true,
    first_unread,
    looks_like_value,
    markers_in,
    normalise_text,
    parse_booleans,
    require_read,
    sample_cells,
)
from woodlot.io.dates import FIRST_YEAR, DateOrder, are_serials, guess_first_year, is_date, read_dates
from woodlot.io.numbers import (
    FEW_VALUES,
    PROOFS,
    UNIT,
    DecimalMark,
    Evidence,
    are_ip_addresses,
    find_evidence,
    has_uneven_decimals,
    holds_codes,
    marker_numbers,
    read_numbers,
)
from woodlot.io.source import Source
from woodlot.io.zones import with_written_offsets


@dataclass
class TypeInference:
    """Types the columns of one file together, since one column can show the decimal mark of another."""

    source: Source
    locate: Locate
    types: Mapping[str, ColumnType]  # these columns are not guessed
    missing: Sequence[str]
    date_orders: dict[str, DateOrder] = field(default_factory=dict)  # both those known and those found
    quoted: Collection[str] = ()  # JSON columns where "1" and "true" are text, for they are in quotes
    usual_mark: DecimalMark | None = None  # for a file that shows no decimal mark of its own
    finds_serials: bool = True  # whether plain numbers in a column of dates are a spreadsheet's days
    first_years: dict[str, int] = field(default_factory=dict)  # for years of two digits; known and found
    mark: DecimalMark | None = None  # the one that was given or that the file shows, never a mere guess
    _marks_used: set[DecimalMark] = field(default_factory=set)
    _evidence: dict[str, Evidence] = field(default_factory=dict)
    _marks_shown: set[DecimalMark] = field(default_factory=set)  # beyond doubt, and by numeric columns

    def type_columns(self, columns: Sequence[pl.Series]) -> list[pl.Series]:
        """Type the columns that are still text, and blank the declared markers in all."""
        spill = self.source.spill
        cleaned = []
        for given in columns:
            normalised = normalise_text(given) if given.dtype == pl.String else given
            series = spill.replace(given, blank_markers(normalised, self.missing))
            cleaned.append((series, kind := self._kind(series)))
            if kind == "numeric" and (evidence := find_evidence(series)):
                self._evidence[series.name] = evidence
                if evidence.is_conclusive:
                    self._marks_shown.add(evidence.mark)
            elif series.dtype.is_float() and series.null_count() < len(series):
                self._marks_shown.add(".")
        shared = min(self._marks_shown) if len(self._marks_shown) == 1 else None
        self.mark = self.source.options.decimal or shared
        typed = [
            spill.replace(series, blank_markers(self._type(series, kind), self.missing))
            for series, kind in cleaned
        ]
        self.source.guesses.decimal = self.mark or (
            min(self._marks_used) if len(self._marks_used) == 1 else None
        )
        for series in typed:
            if series.name not in self.types:
                type_warnings.warn_of_serials(self.source, series)
                type_warnings.warn_of_long_numbers(self.source, series)
                type_warnings.warn_of_compact_dates(self.source, series)
        return typed

    def _kind(self, series: pl.Series) -> ColumnType | None:
        """The type to try, judged by a sample from all over the column. None if it is typed already."""
        if series.dtype != pl.String:
            return None
        if series.name in self.types:
            return self.types[series.name]
        sample = sample_cells(series)
        if not sample:
            return "numeric"
        if all(value.lower() in ("true", "false") for value in sample):
            return "boolean"
        if are_ip_addresses(sample):
            return "categorical"
        if 2 * sum(map(is_date, sample)) > len(sample):
            return "datetime"
        if 2 * sum(looks_like_value(value) or "inf" in value.lower()[:4] for value in sample) >= len(sample):
            return "numeric"
        type_warnings.warn_of_unit(self.source, series.name, sample)
        type_warnings.warn_of_levels(self.source, series)
        return "categorical"

    def _type(self, text: pl.Series, kind: ColumnType | None) -> pl.Series:
        if kind is None or kind == "categorical":
            return text
        values = self._values(text, kind)
        if values is not text:
            self.source.note_markers(markers_in(text, values))
        return values

    def _values(self, text: pl.Series, kind: ColumnType) -> pl.Series:
        """The values, or else the text, if the column is categorical after all."""
        values = self._parse(text, kind)
        if text.name in self.types:
            return require_read(text, values, kind, self.locate)
        if (row := first_unread(text, values)) is not None:
            type_warnings.check_stray_text(self.source, text, values, row, self.locate)
            return text
        if values.null_count() == len(values):
            return values.cast(pl.Float64)
        # Beside decimal points, 1,2 and 1,10 are rather lists than numbers.
        is_odd_one = len(self._marks_shown) > 1 and self._own_mark(text) != self._default_mark()
        if kind == "numeric" and (holds_codes(text, values) or (is_odd_one and has_uneven_decimals(text))):
            reason = "looks like codes, whose zeros or last digits a number would lose"
            type_warnings.warn_of_kept_text(self.source, text.name, reason, kind)
            return text
        are_labels = kind == "boolean" or (values.dtype.is_integer() and values.n_unique() <= FEW_VALUES)
        if are_labels and text.name in self.quoted:
            type_warnings.warn_of_kept_text(self.source, text.name, "has all its values in quotes", kind)
            return text
        return values

    def _parse(self, text: pl.Series, kind: ColumnType) -> pl.Series:
        if kind == "boolean":
            return parse_booleans(text)
        if kind == "numeric":
            return self._parse_numbers(text)
        order = self.source.options.date_order or self.date_orders.get(text.name)
        if self.date_orders.get(text.name) == "serial" or (self.finds_serials and are_serials(text)):
            order = "serial"
        moments, order = read_dates(text, order, self.locate, self.first_years.get(text.name, FIRST_YEAR))
        if text.name not in self.first_years and (first_year := guess_first_year(moments)) != FIRST_YEAR:
            usual, (moments, _) = moments, read_dates(text, order, self.locate, first_year)
            if not moments.equals(usual):
                self.first_years[text.name] = first_year
        if order:
            self.date_orders[text.name] = order
        if (zoned := with_written_offsets(moments, text)) is not moments:
            return zoned
        # The first rows nearly always show a time of day if there is one.
        are_days = all((part == part.dt.truncate("1d")).all() for part in (moments.head(100), moments))
        return moments.dt.date() if are_days else moments

    def _parse_numbers(self, text: pl.Series) -> pl.Series:
        separator = self.source.guesses.separator
        usual = self.mark or self.usual_mark
        expects_commas = separator == ";" or "," in (usual, *self._marks_shown)
        if separator == ",":
            # Those who write decimal commas hardly ever put commas between cells.
            usual = None if expects_commas else "."
        known = self.source.options.decimal or self._own_mark(text)
        numbers = read_numbers(text, known or usual, self.locate, trust_points=not expects_commas)
        if first_unread(text, numbers) is not None:  # It is refused or stays text, signs and all.
            return numbers
        if not self.source.options.decimal:
            self._require_proof(text)
        read = blank(text, numbers.is_null())
        thousands = "." if usual == "," else ","
        if not known and (row := first_true(read.str.contains(thousands, literal=True))) is not None:
            message = f"In column {text.name!r}, {text[row]} was read as {numbers[row]}."
            self.source.warn("thousands_guessed", f"{message} If not, set the option `decimal`.", text.name)
        self._check_units(read)
        if numbers.dtype.is_float():
            self._marks_used.add(known or usual or ".")
        return numbers

    def _own_mark(self, text: pl.Series) -> DecimalMark | None:
        return self._evidence[text.name].mark if text.name in self._evidence else None

    def _default_mark(self) -> DecimalMark:
        return self.usual_mark or ("," if self.source.guesses.separator == ";" else ".")

    def _require_proof(self, text: pl.Series) -> None:
        """A few odd cells may not set the mark for many such as 10,100, against the rest of the file."""
        if text.name not in self._evidence:
            return
        mark, n_proofs, n_ambiguous, _ = self._evidence[text.name]
        is_contested = len(self._marks_shown) > 1 and mark != self._default_mark()
        is_supported = mark in (self._marks_shown or {self._default_mark()}) and not is_contested
        if not is_supported and n_proofs < n_ambiguous:
            row = int(text.str.contains(PROOFS[mark][0]).arg_true()[0])
            problem = (
                f"has {mark!r} as its decimal mark, but in most of the column that may separate thousands. "
                f"Correct it, or set the option `decimal` to {mark!r}."
            )
            raise bad_cell(self.locate(row), text.name, text[row], problem, "ambiguous_number")

    def _check_units(self, text: pl.Series) -> None:
        if (start := first_true(text.str.contains(UNIT))) is None:
            return
        units = text.str.extract(UNIT, 0)
        unit = units[start]
        # An amount without its currency is still that amount, but 0.5 beside 50% may be either.
        if unit == "%":
            units = units.fill_null("").zip_with(text.str.contains("[1-9]").fill_null(False), units)
        if (row := first_true(units != unit)) is not None:
            advice = type_warnings.how_to_read_as(text.name, "categorical")
            problem = f"is not in {unit}, as {text[start]!r} is. Use one unit. {advice}"
            raise bad_cell(self.locate(row), text.name, text[row], problem, "mixed_units")
        message = f"The sign {unit} was dropped from column {text.name!r}, and the numbers kept as written."
        self.source.warn("unit_dropped", message, text.name)


def blank_markers(series: pl.Series, missing: Sequence[str]) -> pl.Series:
    if missing and series.dtype == pl.String:
        return blank(series, series.is_in(list(missing)))
    if missing and series.dtype.is_numeric():
        return blank(series, series.cast(pl.Float64).is_in(marker_numbers(missing)))
    return series
