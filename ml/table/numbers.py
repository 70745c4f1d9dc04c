"""Numbers as people write them: 1.5, 1,5, 1 234,50 €, ($1,200), 12%."""

import re
from collections.abc import Sequence
from typing import Literal

import polars as pl

from ml.table.cells import Locate, bad_cell, first_true

DecimalMark = Literal[".", ","]

UNIT = r"[\p{Sc}%]"
_SPACE = r"[ \u00a0\u2009\u202f]"


def _grammar(decimal: str, thousands: str) -> str:
    western = rf"[1-9][0-9]{{0,2}}(([{thousands}'\u2019]|{_SPACE})[0-9]{{3}})+"
    indian = rf"[1-9][0-9]?([{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    return rf"^[+-]?(({western}|{indian}|[0-9]+)([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def parse_numbers(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Int64 if every number is written as a whole one, else Float64. Null where a cell is no number."""
    plain = text
    floats = text.cast(pl.Float64, strict=False)
    odd = text.is_not_null() & floats.is_null()
    if decimal == ",":
        odd |= text.str.contains(".", literal=True)
    if odd.any():
        rows = odd.arg_true()
        plain = text.clone().scatter(rows, _undress(text.gather(rows), decimal))
        floats = plain.cast(pl.Float64, strict=False)
    floats = floats.fill_nan(None)
    whole = plain.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == floats.null_count() else floats


def _undress(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Rewrite numbers in the plain spelling that a cast reads; anything else becomes null."""
    bare = (
        pl.first()
        .str.replace_all("[−–]", "-")
        .str.replace(rf"{_SPACE}*{UNIT}{_SPACE}*([^0-9]*)$|^([^0-9]*){UNIT}{_SPACE}*", "${1}${2}")
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
    )
    digits = pl.first().str.replace_all(f"[^0-9eE+{decimal}-]", "").str.replace(",", ".", literal=True)
    is_number = pl.first().str.contains(_GRAMMARS[decimal])
    return text.to_frame().select(bare).select(pl.when(is_number).then(digits)).to_series()


class Readings:
    """A column of text read with either decimal mark."""

    def __init__(self, text: pl.Series) -> None:
        self.text = text
        self.point = parse_numbers(text, ".")
        has_comma_reading = self.point.null_count() > text.null_count() or self.point.dtype.is_float()
        self.comma = parse_numbers(text, ",") if has_comma_reading else self.point

    def proven_mark(self) -> DecimalMark | None:
        """The mark under which more cells are numbers, if there is one."""
        lead = self.comma.null_count() - self.point.null_count()
        return None if lead == 0 else "." if lead > 0 else ","

    def settle(self, usual: DecimalMark | None, locate: Locate) -> pl.Series:
        """The numbers. `usual` decides where the column itself does not, as when all are like 1,234."""
        mark = self.proven_mark() or usual
        if mark is None and (row := first_true(self.point != self.comma)) is not None:
            problem = (
                f"may mean {self.point[row]} or {self.comma[row]}. "
                "Set the option `decimal` to '.' or ',', or write the number without a thousands separator."
            )
            raise bad_cell(locate(row), self.text.name, self.text[row], problem, "ambiguous_number")
        return self.comma if mark == "," else self.point


def read_numbers(text: pl.Series, locate: Locate) -> pl.Series:
    """Numbers from text that stands in no file, where 1.234 has a decimal point but 1,234 is ambiguous."""
    if not text.str.contains(",", literal=True).any():
        return parse_numbers(text, ".")
    return Readings(text).settle(None, locate)


def marker_numbers(missing: Sequence[str]) -> list[float]:
    """Those of the declared markers of missing values that are numbers: "-200" also covers -200.0."""
    return [float(marker) for marker in missing if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", marker)]
