"""What every column type shares: blank cells, markers of missing values, and the error for a bad cell."""

import re
import reprlib
import unicodedata
from collections.abc import Callable
from typing import Literal

import polars as pl

from woodlot.errors import InputError

ColumnType = Literal["numeric", "categorical", "boolean", "datetime"]
Label = bool | int | float | str
# Names the place of a row in its source, such as "Line 7". Only called for messages, so it may be slow.
Locate = Callable[[int], str]

# Missing among numbers, booleans and dates. Among text they are levels: NA is also Namibia.
MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n", "(null)"}
    | {"?", "-", "--", "–", "—", ".", "..", "...", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#null!"}
)
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
BOOLEANS |= {"1.0": True, "0.0": False}
PADDING = " \t\r\n\u00a0\u2009\u202f\u3000\u200b\ufeff"

_SAMPLE_SIZE = 200
_EXPECTED = {"numeric": "a number", "boolean": "true or false", "datetime": "a date such as 2024-12-31"}
_VALUE = re.compile(r"[^\w]{0,4}\d[\d\W]*(?:[eETZ][\d\W]*){0,2}|true|false|True|False|TRUE|FALSE")
_SHORT_ROWS = 50_000  # finding their distinct values costs little more than guessing how many there are
_FEW_CELLS = 300  # Python checks so many sooner than a call to Polars returns.


def looks_like_value(cell: str) -> bool:
    """A rough test for a number, date or boolean, as opposed to a name."""
    return len(cell) < 400 and _VALUE.fullmatch(cell) is not None


def row_number(row: int) -> str:
    return f"Row {row + 1}"


def bad_cell(place: str, column: str, value: object, problem: str, code: str = "bad_value") -> InputError:
    return InputError(code, f"{place}, column {column!r}: {reprlib.repr(value)} {problem}")


def first_true(mask: pl.Series) -> int | None:
    return int(mask.arg_true()[0]) if mask.any() else None


def any_match(text: pl.Series, pattern: str) -> bool:
    """Python looks at the first cells, since calling Polars costs more than a short column does."""
    if any(map(re.compile(pattern).search, filter(None, text.head(64).to_list()))):
        return True
    return len(text) > 64 and text.str.contains(pattern).any()


# Text that is surely normalised. Anchored at both ends, the pattern is matched in one pass.
NORMAL = r"^[!-~]([ -~]*[!-~])?$"


def normalise_cell(cell: str) -> str:
    """The text without differences that nobody can see: padding, no-break spaces, composed accents."""
    return unicodedata.normalize("NFC", cell.strip(PADDING)).replace("\u00a0", " ")


def normalise_text(text: pl.Series) -> pl.Series:
    """Each cell normalised, and null where nothing is left."""
    cells = text.unique() if len(text) <= _SHORT_ROWS or has_few_levels(text) else text
    if len(cells) > _FEW_CELLS:
        cells = cells.filter(~cells.str.contains(NORMAL)).unique()
    changes = {
        cell: normalised or None
        for cell in cells.to_list()
        if cell is not None and ((normalised := normalise_cell(cell)) != cell or not cell)
    }
    return text.replace(changes) if changes else text


def has_few_levels(text: pl.Series) -> bool:
    """Whether looking at the distinct values is likely to be quicker than looking at all."""
    return text.head(20_000).n_unique() <= 5_000


def blank(values: pl.Series, mask: pl.Series) -> pl.Series:
    return values.set(mask.fill_null(False), None) if mask.any() else values


def is_marker(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(MARKERS)


def sample_cells(text: pl.Series) -> list[str]:
    """Different values from all over the column, none of them a marker."""

    def spread(values: pl.Series) -> list[str]:
        taken = values.gather_every(max(1, len(values) // _SAMPLE_SIZE))
        return [value for value in dict.fromkeys(taken.to_list()) if value.lower() not in MARKERS]

    present = text.drop_nulls()
    return spread(present) or spread(present.filter(~is_marker(present)))


def markers_in(text: pl.Series, values: pl.Series) -> list[str]:
    """The different cells that gave no value, once these are known to be markers."""
    if values.null_count() == text.null_count():
        return []
    return text.filter(values.is_null()).drop_nulls().unique().to_list()


def first_unread(text: pl.Series, values: pl.Series) -> int | None:
    """The first row whose text gave no value although it does not mark a missing one."""
    if values.null_count() == text.null_count():
        return None
    rows = (values.is_null() & text.is_not_null()).arg_true()
    index = first_true(~is_marker(text.gather(rows)))
    return None if index is None else int(rows[index])


def require_read(text: pl.Series, values: pl.Series, kind: ColumnType, locate: Locate) -> pl.Series:
    if (row := first_unread(text, values)) is not None:
        problem = f"is not {_EXPECTED[kind]}. Correct it, or leave it empty (null) if it is missing."
        raise bad_cell(locate(row), text.name, text[row], problem)
    return values


def parse_booleans(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(BOOLEANS, default=None, return_dtype=pl.Boolean)
