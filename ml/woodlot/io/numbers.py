"""Numbers as people write them: 1.5, 1,5, 1 234,50 €, ($1,200), 12%."""

import re
from collections.abc import Sequence
from typing import Literal

import polars as pl

from woodlot.io.cells import Locate, bad_cell, first_true

DecimalMark = Literal[".", ","]

# Typographic minus signs and spaces, and the full-width digits and signs of East Asian keyboards.
_PLAIN_SIGNS = dict.fromkeys("−–", "-") | dict.fromkeys("\u00a0\u2009\u202f", " ")
_PLAIN_SIGNS |= {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789+-.,%"}

UNIT = r"[\p{Sc}%]"
_GROUPED = r"[1-9][0-9]{0,2}([,'\u2019 ][0-9]{3})+|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"  # also India's 12,34,567
_GRAMMAR = rf"^[+-]?(({_GROUPED})(\.[0-9]*)?|([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)$"


def _proof(decimal: str, thousands: str) -> str:
    """Matches a number that makes sense with this decimal mark only."""
    not_a_group = rf"[0-9]*[{decimal}]([0-9]{{1,2}}|[0-9]{{4,}}|[0-9]+[eE][+-]?[0-9]+)"
    not_grouped = rf"(0?|[0-9]{{4,}})[{decimal}][0-9]+"
    grouped = rf"[0-9]+([{thousands}'\u2019\s][0-9]{{2,3}})+([{decimal}][0-9]+|[{thousands}][0-9]{{3}})"
    return rf"^[^\p{{L}}0-9.,]*({not_a_group}|{not_grouped}|{grouped})[^\p{{L}}0-9.,]*$"


_PROOFS = (_proof(".", ","), _proof(",", "."))


def proven_mark(text: pl.Series) -> DecimalMark | None:
    """The decimal mark that the column shows. Numbers such as 12 and 1,234 show none."""
    points, commas = (int(text.str.contains(proof).sum()) for proof in _PROOFS)
    return None if points == commas else "." if points > commas else ","


def parse_numbers(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Int64 if every number is written as a whole one, else Float64. Null where a cell is no number."""
    # With the marks swapped, a cast reads 1,5 and refuses 1.234.
    plain = text if decimal == "." else text.str.replace_many([",", "."], [".", ","])
    floats = plain.cast(pl.Float64, strict=False)
    if floats.null_count() > text.null_count():
        rows = (text.is_not_null() & floats.is_null()).arg_true()
        plain = plain.clone().scatter(rows, _undress(plain.gather(rows)))
        floats = plain.cast(pl.Float64, strict=False)
    floats = floats.fill_nan(None)
    whole = plain.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == floats.null_count() else floats


def _undress(text: pl.Series) -> pl.Series:
    """Rewrite numbers in the plain spelling that a cast reads; anything else becomes null."""
    bare = (
        pl.first()
        .str.replace_many(_PLAIN_SIGNS)
        .str.replace(rf" *{UNIT} *([^0-9]*)$|^([^0-9]*){UNIT} *", "${1}${2}")
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
    )
    digits = pl.when(pl.first().str.contains(_GRAMMAR)).then(pl.first().str.replace_all("[^0-9eE+.-]", ""))
    return text.to_frame().select(bare).select(digits).to_series()


def read_numbers(
    text: pl.Series, decimal: DecimalMark | None, locate: Locate, trust_points: bool
) -> pl.Series:
    """With no known decimal mark, 1,234 is refused as ambiguous, and so is 1.234 unless `trust_points`."""
    numbers = parse_numbers(text, decimal or ".")
    if decimal is None and (doubtful := text.str.contains("," if trust_points else "[.,]")).any():
        other = parse_numbers(text, ",")
        if (row := first_true(doubtful & (numbers != other))) is not None:
            problem = (
                f"may mean {numbers[row]} or {other[row]}. "
                "Set the option `decimal` to '.' or ',', or write numbers without a thousands separator."
            )
            raise bad_cell(locate(row), text.name, text[row], problem, "ambiguous_number")
    return numbers


def marker_numbers(missing: Sequence[str]) -> list[float]:
    """Those of the declared markers of missing values that are numbers: "-200" also covers -200.0."""
    return [float(marker) for marker in missing if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", marker)]
