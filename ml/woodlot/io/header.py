"""Finds the row of column names among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from woodlot.errors import InputError
from woodlot.io.cells import MARKERS, PADDING, looks_like_value
from woodlot.io.source import Source

# The header is looked for in this many rows and columns.
SAMPLE_ROWS = 100
_SAMPLE_COLUMNS = 200
_MAX_LABEL_ROWS = 3
_SURVEY_ID = '{"ImportId":'  # fills the last of the three header lines that Qualtrics writes
_UNIT = re.compile(r"[$€£¥%]|°.?|\[.*\]|\(.*\)")


class Record(NamedTuple):
    line: int
    cells: list[str]


class Header(NamedTuple):
    cells: list[str]  # blank where a column has no name
    first_line: int  # where the data start


def find_header(
    sample: Sequence[Record], source: Source, expected: Collection[str] | None, is_quoted: bool = False
) -> Header:
    """`expected` holds names that the header is known to have, which leaves nothing to guess."""
    stripped = (Record(line, [cell.strip(PADDING) for cell in cells]) for line, cells in sample)
    rows = [row for row in stripped if any(row.cells)]
    if not rows:
        raise InputError("empty_file", "The file is empty. It needs a row of column names, and data below.")
    source.limits.check(n_columns=max(len(row.cells) for row in rows))
    line = source.options.header_row
    if line is None and expected is not None:
        line = max(rows, key=lambda row: len(set(row.cells).intersection(expected))).line
    line = source.guesses.header_row = _guess_line(rows, sample, source) if line is None else line
    if line == 0:
        return Header([f"column_{n}" for n in range(1, len(rows[0].cells) + 1)], rows[0].line)
    if line not in (lines := [row.line for row in rows]):
        raise InputError("bad_header", f"`header_row` is {line}, but no row with text starts on that line.")
    header, *below = rows[lines.index(line) :]
    cells = header.cells
    if _has_row_names(cells, below, source.guesses.separator, is_quoted):
        message = (
            f"Line {line} has one cell fewer than the rows, so their first cells were read as row names."
        )
        source.warn("row_names", message)
        cells = ["", *cells]
    if n_labels := _n_label_rows(below, is_request=expected is not None):
        first, line = below[0].line, below[n_labels - 1].line
        lines_hold = f"Line {line} holds" if n_labels == 1 else f"Lines {first} to {line} hold"
        source.warn("units_row", f"{lines_hold} units or labels. The data were read from below them.")
    return Header(cells, line + 1 + sum(cell.count("\n") for cell in dict(sample)[line]))


def _guess_line(rows: list[Record], sample: Sequence[Record], source: Source) -> int:
    # More than the median, since rows of notes may be as many as the full ones.
    widths = sorted(_n_filled(row) for row in rows[len(rows) // 2 :])
    width = widths[len(widths) * 2 // 3]
    typed = _typed_columns(rows)
    full = (index for index, row in enumerate(rows) if _n_filled(row) >= width and _is_data(row, typed))
    if (first_data := next(full, None)) is None:
        # With text throughout, only its width tells a header from a title.
        header = next(row for row in rows if 2 * _n_names(row) > width)
    else:
        above = [row for row in rows[:first_data] if 2 * _n_names(row) >= width and not _is_data(row, typed)]
        is_apart = not above or above[-1].line + 1 < rows[first_data].line
        is_widest = all(_n_names(row) < _n_names(rows[first_data]) for row in above)
        if is_apart and is_widest and _names_are_numbers(rows[first_data], rows[first_data + 1 :], typed):
            above = [rows[first_data]]
            message = f"Line {above[0].line} was taken for the column names, although it holds numbers."
            source.warn("numeric_header", f"{message} If it is data, set the option `header_row` to 0.")
        if not above:
            return _no_header(rows, first_data, source)
        places = {record.line: place for place, record in enumerate(sample)}
        header = max(above, key=lambda row: _header_score(row, places[row.line] - rows.index(row)))
    if header is not rows[0]:
        message = f"The column names were taken from line {header.line}, and the lines above it left out."
        source.warn("title_rows", f"{message} If that is wrong, set the option `header_row`.")
    return header.line


def _header_score(row: Record, n_blanks_above: int) -> tuple[int, bool, int]:
    """Titles and the names of groups have fewer different cells. Notes follow a # or precede a blank line."""
    n_different = len({row.cells[0], *filter(None, row.cells)})
    return n_different, not row.cells[0].startswith("# "), n_blanks_above


def _no_header(rows: list[Record], first_data: int, source: Source) -> int:
    if len(rows[0].cells) != len(rows[first_data].cells) or (first_data and _n_filled(rows[0]) == 1):
        message = (
            f"Line {rows[first_data].line} looks like data, but no line above it names its columns. "
            "Set the option `header_row` to the line of the names, or to 0 if there are none."
        )
        raise InputError("bad_header", message)
    message = f"Line {rows[0].line} looks like data, so the columns are named column_1, column_2 and so on."
    source.warn("no_header", f"{message} If it holds their names, set `header_row` to {rows[0].line}.")
    return 0


def _n_filled(row: Record) -> int:
    return len(row.cells) - row.cells.count("")


def _n_names(row: Record) -> int:
    """The first cell always counts, since R and pandas leave the name of their index column blank."""
    return _n_filled(row) + (not row.cells[0])


def _typed_columns(rows: list[Record]) -> list[int]:
    """The columns that hold numbers or dates in the later rows."""
    balance: Counter[int] = Counter()
    for row in rows[(len(rows) + 1) // 2 :]:
        for index, cell in enumerate(row.cells[:_SAMPLE_COLUMNS]):
            if cell.lower() not in MARKERS:
                balance[index] += 1 if looks_like_value(cell) else -1
    return sorted(+balance)


def _typed_cells(row: Record, typed: list[int]) -> list[str]:
    return [row.cells[index] for index in typed if index < len(row.cells) and row.cells[index]]


def _is_data(row: Record, typed: list[int]) -> bool:
    cells = [cell for cell in _typed_cells(row, typed) if cell.lower() not in MARKERS]
    return bool(cells) and 2 * sum(map(looks_like_value, cells)) >= len(cells)


def _names_are_numbers(row: Record, below: list[Record], typed: list[int]) -> bool:
    """Whether a row that looks like data has years, dates or 0, 1, 2... for names."""
    cells = _typed_cells(row, typed)
    numbers = [cell for cell in cells if looks_like_value(cell)]
    if len(numbers) > 1 and numbers in (list(map(str, range(n, n + len(numbers)))) for n in (0, 1)):
        return True
    has_year = re.compile(r"(?<![\d.])(19|20)\d\d(?![\d.])").search
    if all(map(has_year, numbers)):
        places = [row.cells.index(number) for number in numbers]
        under = [cell for other in below for cell in _typed_cells(other, places)]
        if 2 * sum(bool(has_year(cell)) for cell in under) < len(under):
            return True
    return len(numbers) < len(cells) and not any(cell.lower() in MARKERS for cell in row.cells if cell)


def _has_row_names(names: list[str], rows: list[Record], separator: str | None, is_quoted: bool) -> bool:
    """R writes a different name before each row, and no cell for them in the header."""
    if len(rows) < 2 or any(len(row.cells) != len(names) + 1 for row in rows):
        return False
    firsts, *columns = zip(*(row.cells for row in rows), strict=True)
    are_counted = len(names) > 1 and firsts == tuple(str(number) for number in range(1, len(rows) + 1))
    # One comma too many may as well be inside a text without quotes, or a decimal comma.
    are_whole = [all(cell.lstrip("-").isdigit() for cell in column) for column in columns]
    has_points = any("." in cell and looks_like_value(cell) for column in columns for cell in column)
    may_be_cut = separator == "," and not has_points and (True, True) in pairwise(are_whole)
    is_clear = separator in ("\t", " ") or are_counted or (is_quoted and not may_be_cut)
    return is_clear and len(set(firsts)) == len(rows) and any(columns[-1])


def _n_label_rows(rows: list[Record], is_request: bool) -> int:
    """How many of the first rows describe the columns: with questions, or units such as kg, [m] and %."""
    for count, row in enumerate(rows[:_MAX_LABEL_ROWS], 1):
        if all(cell.startswith(_SURVEY_ID) for cell in row.cells if cell):
            return count
    if is_request or len(rows) <= 3:
        return 0
    typed = _typed_columns(rows)
    later = {cell for row in rows[_MAX_LABEL_ROWS:] for cell in _typed_cells(row, typed)}

    def is_labels(row: Record) -> bool:
        if not "".join(row.cells).strip("-"):  # a rule, or no unit for any column
            return True
        words = [cell for cell in _typed_cells(row, typed) if cell.lower() not in MARKERS]
        # One word alone is rather a mistake in the data, unless it can only be a unit.
        is_clear = len(words) > 1 or any(map(_UNIT.fullmatch, words))
        return is_clear and not any(map(looks_like_value, words)) and not later.issuperset(words)

    return len(list(takewhile(is_labels, rows[:_MAX_LABEL_ROWS])))


def unique_names(cells: Sequence[str], source: Source) -> list[str]:
    """A blank name becomes column_3, by its position, and the second `a` becomes a_2."""
    taken = set(cells)
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(cells, 1):
        if "\0" in cell:
            raise InputError("bad_header", f"The name of column {position} holds a NUL character. Remove it.")
        name = stem = cell or f"column_{position}"
        # Polars takes such a name for a pattern, even in the methods of a single column.
        if is_pattern := cell.startswith("^") and cell.endswith("$"):
            name = stem = f"{cell}_"
        while name in names or (name != cell and name in taken):
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem] + 1}"
        if is_pattern:
            source.warn("changed_name", f"A name cannot be like ^...$, so {cell!r} is named {name!r}.", name)
        elif cell and name != cell:
            source.warn("repeated_name", f"Column {position} repeats {cell!r} and is named {name!r}.", name)
        names[name] = None
    return list(names)
