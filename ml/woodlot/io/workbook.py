"""Excel workbooks. A sheet becomes rows of text, and is then read like a CSV file."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import count, islice, product
from string import ascii_uppercase

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from woodlot.errors import InputError, did_you_mean
from woodlot.io.grid import Grid, to_blocks
from woodlot.io.header import SAMPLE_ROWS, Record, find_header
from woodlot.io.source import Source

# A cell with content; an empty one closes its tag at once.
_CELL = re.compile(rb'\br=["\']([A-Z]{1,7})([0-9]{1,10})["\'][^<>]*(?<!/)>')
_BYTES_PER_CELL = 32
_SMALL_CELLS = 2**20


def read_workbook(source: Source, expected: Collection[str] | None = None, as_shown: bool = False) -> Grid:
    """`expected` is as for CSV. Unless `as_shown`, numbers are spelt so that their decimal mark is clear."""
    try:
        lines = _close_gaps(source)
        source.file.seek(0)
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(source.file), source)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        message = f"The file is a zip archive but no readable xlsx workbook ({error}). Send the table itself."
        raise InputError("unreadable_file", message) from None
    decimal = None if as_shown else source.options.decimal or "."
    source.guesses.sheet = sheet.name
    records = partial(_records, sheet, decimal, lines)
    sample = list(islice(records(), SAMPLE_ROWS + (source.options.header_row or 0)))
    header = find_header(sample, source, expected)
    return Grid(header, lambda _: to_blocks(records(), header), source, expected is not None)


def _close_gaps(source: Source) -> Sequence[int]:
    """A sheet is loaded as a full rectangle, so one far-off cell could ask for any amount of memory.

    The cells of such a workbook are moved together. The result holds the line that each row had.
    """
    with zipfile.ZipFile(source.file) as archive:
        source.limits.check(n_bytes=sum(member.file_size for member in archive.infolist()))
        used = {member: _used_cells(archive, member, source) for member in archive.infolist()}
        n_cells = max(
            (max(rows) * max(map(_column_number, names)) for rows, names in used.values() if rows), default=0
        )
        if n_cells <= _SMALL_CELLS + 4 * sum(len(rows) * len(names) for rows, names in used.values()):
            source.limits.check(n_bytes=n_cells * _BYTES_PER_CELL)
            return range(1, 2**63)
        # One blank row stays of each gap, since it sets titles and notes apart.
        lines = sorted({line for rows, _ in used.values() for row in rows for line in (max(1, row - 1), row)})
        source.limits.check(
            n_bytes=len(lines) * max(len(names) for _, names in used.values()) * _BYTES_PER_CELL
        )
        new_rows = {line: row for row, line in enumerate(lines, 1)}
        with zipfile.ZipFile(copy := source.new_file(), "w") as moved:
            for member, (_, names) in used.items():
                new_names = dict(zip(sorted(names, key=_column_number), _column_names(), strict=False))
                with moved.open(member.filename, "w", force_zip64=True) as part:
                    for chunk in _chunks(archive, member):
                        part.write(_CELL.sub(partial(_move, new_rows, new_names), chunk))
    source.file = copy
    return lines


def _used_cells(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, source: Source
) -> tuple[set[int], set[bytes]]:
    """The numbers of the rows, and the names of the columns, that have content."""
    rows: set[int] = set()
    names: set[bytes] = set()
    for cells in map(_CELL.findall, _chunks(archive, member)):
        rows.update(map(int, {row for _, row in cells}))
        names.update(name for name, _ in cells)
        source.limits.check(n_bytes=len(rows) * len(names) * _BYTES_PER_CELL)
    return rows, names


def _chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Pieces that end between tags."""
    with archive.open(member) as part:
        rest = b""
        while chunk := part.read(2**20):
            end = chunk.rfind(b">") + 1 or len(chunk)
            yield rest + chunk[:end]
            rest = chunk[end:]
        yield rest


def _move(rows: Mapping[int, int], names: Mapping[bytes, bytes], cell: re.Match[bytes]) -> bytes:
    return b'r="%b%d"%b' % (names[cell[1]], rows[int(cell[2])], cell[0][cell.end(2) + 1 - cell.start() :])


def _column_names() -> Iterator[bytes]:
    return (bytes(name) for size in count(1) for name in product(ascii_uppercase.encode(), repeat=size))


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


def _records(sheet: CalamineSheet, decimal: str | None, lines: Iterable[int]) -> Iterator[Record]:
    for line, cells in zip(lines, sheet.iter_rows() if sheet.height else (), strict=False):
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
