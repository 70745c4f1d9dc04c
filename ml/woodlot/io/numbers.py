"""Numbers as people write them: 1.5, 1,5, 1 234,50 €, ($1,200), 12%."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from woodlot.io.cells import Locate, any_match, bad_cell, first_true, sample_cells

DecimalMark = Literal[".", ","]

# Typographic minus signs and spaces, and the full-width digits and signs of East Asian keyboards.
_PLAIN_SIGNS = dict.fromkeys("−–", "-") | dict.fromkeys("\u00a0\u2009\u202f", " ")
_PLAIN_SIGNS |= {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789+-.,%"}

# With up to this many different values, a column of numbers may well hold labels.
FEW_VALUES = 20
LEADING_ZERO = "^0[0-9]+$"
UNIT = r"[\p{Sc}%]"
_IP_ADDRESS = re.compile(r"\.".join([r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"] * 4))
_GROUPED = r"[1-9][0-9]{0,2}([,'\u2019 ][0-9]{3})+|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"  # also India's 12,34,567
_GRAMMAR = rf"^[+-]?(({_GROUPED})(\.[0-9]*)?|([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)$"


def _whole_cell(number: str) -> str:
    return rf"^[^\p{{L}}0-9.,]*({number})[^\p{{L}}0-9.,]*$"


def _proofs(decimal: str, thousands: str) -> tuple[str, str]:
    """Numbers that need this decimal mark: those that one typing error makes of 30,000, and all others."""
    not_a_group = rf"[0-9]*[{decimal}]([0-9]{{1,2}}|[0-9]{{4,}})"
    not_grouped = rf"(0?|[0-9]{{4,}})[{decimal}][0-9]{{3}}|[0-9]*[{decimal}][0-9]+[eE][+-]?[0-9]+"
    grouped = rf"[0-9]+([{thousands}'\u2019\s][0-9]{{2,3}})+([{decimal}][0-9]+|[{thousands}][0-9]{{3}})"
    return _whole_cell(not_a_group), _whole_cell(f"{not_grouped}|{grouped}")


PROOFS: dict[DecimalMark, tuple[str, str]] = {".": _proofs(".", ","), ",": _proofs(",", ".")}
_AMBIGUOUS = _whole_cell("[1-9][0-9]{0,2}[.,][0-9]{3}")


class Evidence(NamedTuple):
    """What a column shows of its decimal mark."""

    mark: DecimalMark
    n_proofs: int
    n_ambiguous: int  # cells such as 10,100, counted only if the proofs could all be typing errors
    is_conclusive: bool  # whether it also speaks for the other columns


def find_evidence(text: pl.Series) -> Evidence | None:
    """Numbers such as 12 and 1,234 show no decimal mark."""
    counts = {mark: int(text.str.contains("|".join(proofs)).sum()) for mark, proofs in PROOFS.items()}
    if counts["."] == counts[","]:
        return None
    mark, n_proofs = max(counts.items(), key=lambda item: item[1])
    is_weak = 2 * n_proofs < text.count() and not text.str.contains(PROOFS[mark][1]).any()
    n_ambiguous = int(text.str.contains(_AMBIGUOUS).sum()) if is_weak else 0
    # Too many for typing errors? Three decimals end in a 0, which may be dropped, one time in ten.
    is_enough = n_proofs >= min(n_ambiguous / 4, 3 + n_ambiguous / 20)
    sample = pl.Series(sample_cells(text), dtype=pl.String)
    numbers = parse_numbers(sample, mark)
    is_numeric = not (numbers.has_nulls() or holds_codes(sample, numbers) or are_ip_addresses(sample))
    # Equally long groups of digits with no decimals, as in 555.123.456, may be telephone numbers.
    are_amounts = numbers.dtype.is_float() or sample.str.len_chars().n_unique() > 1
    return Evidence(mark, n_proofs, n_ambiguous, is_enough and is_numeric and are_amounts)


def proven_mark(text: pl.Series) -> DecimalMark | None:
    """The decimal mark, if the column holds numbers and shows it beyond doubt."""
    evidence = find_evidence(text)
    return evidence.mark if evidence and evidence.is_conclusive else None


def are_ip_addresses(cells: Iterable[str]) -> bool:
    return all(map(_IP_ADDRESS.fullmatch, cells))


def holds_codes(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether reading numbers would lose digits that matter: of 007, 042.1, version 1.10 or a 20-digit id."""
    if numbers.dtype.is_integer():
        return any_match(text, LEADING_ZERO)
    if (np.abs(numbers.to_numpy()) >= 2.0**63).any() and text.str.contains("^[0-9]+$").all():
        return True
    is_padded = any_match(text, "^0[0-9]+[.,][0-9]+$")
    if not is_padded and (numbers.head(1_000).n_unique() > FEW_VALUES or numbers.n_unique() > FEW_VALUES):
        return False
    if is_padded and _decimals(text).str.len_bytes().n_unique() > 1:
        return True
    # People write 2 beside 2.0 and 2.5 beside 2.50, and mean the same.
    cells = text.unique()
    cells = cells.filter(cells.str.contains("^[0-9]+[.,][0-9]+$") & ~cells.str.contains("[.,]5?0*$"))
    return cells.str.strip_chars("0").n_unique() < len(cells)


def has_uneven_decimals(text: pl.Series) -> bool:
    """Programs write a fixed number of decimals or drop the last zeros. 1,2 beside 1,10 is neither."""
    decimals = _decimals(text)
    return decimals.str.len_bytes().n_unique() > 1 and decimals.str.contains(".0$").any()


def _decimals(text: pl.Series) -> pl.Series:
    return text.str.extract("^[0-9]+[.,]([0-9]+)$").drop_nulls()


def parse_numbers(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Int64 if every number is written as a whole one, else Float64. Null where a cell is no number."""
    # With the marks swapped, a cast reads 1,5 and refuses 1.234.
    plain = text if decimal == "." else text.str.replace_many([",", "."], [".", ","])
    floats = plain.cast(pl.Float64, strict=False)
    if floats.null_count() > text.null_count():
        rows = (text.is_not_null() & floats.is_null()).arg_true()
        plain = plain.clone().scatter(rows, _to_plain(plain.gather(rows)))
        floats = plain.cast(pl.Float64, strict=False)
    floats = floats.fill_nan(None)
    whole = plain.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == floats.null_count() else floats


def _to_plain(text: pl.Series) -> pl.Series:
    """Rewrite numbers in the plain spelling that a cast reads; anything else becomes null."""
    bare = (
        pl.first()
        .str.replace_many(_PLAIN_SIGNS)
        .str.replace(rf" *{UNIT} *([^0-9]*)$|^([^0-9]*){UNIT} *", "${1}${2}")
        .str.replace(r"^\( *(.*?) *\)$|^(.*[0-9]) *-$", "-${1}${2}")
        .str.replace("^([+-]) +", "${1}")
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
