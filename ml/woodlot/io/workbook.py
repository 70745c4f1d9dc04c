"""Excel workbooks. A sheet becomes rows of text, and is then read like a CSV file."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from datetime import timedelta
from functools import partial
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from woodlot.errors import InputError, did_you_mean
from woodlot.io.grid import Grid, to_blocks
from woodlot.io.header import SAMPLE_ROWS, Record, find_header
from woodlot.io.source import Source

# A cell with content; an empty one closes its tag at once.
_CELL = re.compile(rb'\br=["\']([A-Z]{1,7})([0-9]{1,10})["\'][^<>]*(?<!/)>')
_BYTES_PER_CELL = 32


def read_workbook(source: Source, expected: Collection[str] | None = None, as_shown: bool = False) -> Grid:
    """`expected` is as for CSV. Unless `as_shown`, numbers are spelt so that their decimal mark is clear."""
    try:
        _check_size(source)
        source.file.seek(0)
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(source.file), source)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        message = f"The file is a zip archive but no readable xlsx workbook ({error}). Send the table itself."
        raise InputError("unreadable_file", message) from None
    decimal = None if as_shown else source.options.decimal or "."
    source.guesses.sheet = sheet.name
    sample = list(islice(_records(sheet, decimal), SAMPLE_ROWS + (source.options.header_row or 0)))
    header = find_header(sample, source, expected)
    return Grid(header, lambda _: to_blocks(_records(sheet, decimal), header), source, expected is not None)


def _check_size(source: Source) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell can ask for any amount of memory."""
    with zipfile.ZipFile(source.file) as archive:
        source.limits.check(n_bytes=sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            n_rows = n_columns = 0
            with archive.open(member) as part:
                overlap = b""
                while chunk := part.read(2**20):
                    cells = _CELL.findall(overlap + chunk)
                    n_rows = max([n_rows, *map(int, {row for _, row in cells})])
                    n_columns = max([n_columns, *map(_column_number, {letters for letters, _ in cells})])
                    source.limits.check(n_bytes=n_rows * n_columns * _BYTES_PER_CELL)
                    overlap = chunk[-1_000:]


def _column_number(letters: bytes) -> int:
    return int(sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))))


def _choose_sheet(workbook: CalamineWorkbook, source: Source) -> CalamineSheet:
    """The sheet that was asked for, else the first visible one that holds a table and not just notes."""
    names = workbook.sheet_names
    load = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if (name := source.options.sheet) is not None:
        if name not in names:
            message = f"The workbook has no sheet {name!r}, only {names}.{did_you_mean(name, names)}"
            raise InputError("unknown_sheet", message)
        return load(name)
    shapes = {}
    for entry in workbook.sheets_metadata:
        if entry.visible == SheetVisibleEnum.Visible and entry.typ == SheetTypeEnum.WorkSheet:
            sheet = load(entry.name)
            if sheet.height:
                shapes[entry.name] = (sheet.height > 1 and sheet.width > 1, sheet.height > 10)
            if shapes.get(entry.name) == (True, True):
                break
    if not shapes:
        raise InputError("empty_file", "Every visible sheet of the workbook is empty.")
    name = max(shapes, key=shapes.__getitem__)
    if len(names) > 1:
        source.warn("other_sheets", f"Of the sheets {names}, {name!r} was read. Set `sheet` for another.")
    return sheet if sheet.name == name else load(name)


def _records(sheet: CalamineSheet, decimal: str | None) -> Iterator[Record]:
    for line, cells in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        yield Record(line, [cell if isinstance(cell, str) else _text(cell, decimal) for cell in cells])


def _text(value: object, decimal: str | None) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    if decimal is None:
        return text
    # Written as 1.2340, the number cannot be taken for one with a thousands point.
    return (text + "0" if text[-4:-3] == "." and "e" not in text else text).replace(".", decimal)
