"""CSV and its relatives. Polars reads each regular block, and the csv module any other, line by line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from statistics import mode
from typing import IO

import numpy as np
import polars as pl

from woodlot.errors import InputError
from woodlot.io.cells import MARKERS
from woodlot.io.grid import LINE, MAX_FOOTER_ROWS, N_CELLS, Dtype, Grid, to_blocks
from woodlot.io.header import SAMPLE_ROWS, Header, Record, find_header
from woodlot.io.scan import count, has_leading_zero, has_padded_quote
from woodlot.io.source import Source, not_a_table

MAX_LINE = 2**22
# A cell of two bytes takes 16 as text, and is copied while it is typed.
BYTES_PER_BLOCK_BYTE = 16
_BLOCK_BYTES = 2**24
_EDGE_BYTES = 2**16
# On a tie the comma loses, because it also turns up inside numbers and names.
_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[+-]?[0-9.,]*[0-9]([eE][+-]?[0-9]+)?")
_NOT_A_TABLE = re.compile(r"\A.*[\x00-\x08]|\x00\x00|\A\s*(<\?xml|<!doctype|<html|%PDF)", re.IGNORECASE)

csv.field_size_limit(MAX_LINE)


def read_delimited(source: Source, expected: Collection[str] | None = None) -> Grid:
    """`expected` holds the columns that a request must have; it is None for an upload."""
    head = _head(source)
    declared = re.fullmatch(r'"?sep=([\t !#-~])"?[,;\s]*', head[0], re.IGNORECASE) if head else None
    if declared:
        head[0] = "\n"
    separator = source.options.separator or (declared[1] if declared else _guess_separator(head, expected))
    separator = source.guesses.separator = "\t" if separator == "tab" else separator
    if separator == " " and not source.options.header_row:  # the words of a comment would pass for names
        head = ["\n" if line.startswith("# ") else line for line in head]
    is_quoted = all(line.startswith('"') for line in head if line.strip())
    header = find_header(list(_records(head, separator, strict=False)), source, expected, is_quoted)
    return Grid(header, partial(_blocks, source, separator, header), source, expected is not None)


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError("line_too_long", f"A line is longer than the limit of {MAX_LINE:,} bytes.")
        yield line


def _head(source: Source) -> list[str]:
    head = []
    for line in islice(_lines(source.rewind()), SAMPLE_ROWS + (source.options.header_row or 0)):
        head.append(re.sub("\r+\n?", "\n", line.decode()) if b"\r" in line else line.decode())
        if source.file.tell() > MAX_LINE:
            break
    if _NOT_A_TABLE.search("".join(head[:3])):
        raise not_a_table()
    return head


def _guess_separator(head: list[str], expected: Collection[str] | None) -> str:
    """The one that reveals the expected names or else cuts the most lines into equally many cells."""

    def score(separator: str) -> tuple[int, int, bool]:
        rows = [cells for _, cells in _records(head, separator, strict=False)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        n_named = (
            max((len(set(cells).intersection(expected)) for cells in rows), default=0) if expected else 0
        )
        n_equal = max(widths.values(), default=0)
        # A character that only some lines hold is part of the text of a single column.
        is_separator = 2 * widths.total() > sum(map(bool, rows)) or (bool(rows) and len(rows[0]) > 1)
        return n_named, n_equal * is_separator, separator == "," and not is_separator

    if _is_spaced(head, expected):
        return " "
    whole = "".join(head)
    return max((separator for separator in _SEPARATORS if separator in whole or separator == ","), key=score)


def _is_spaced(head: list[str], expected: Collection[str] | None) -> bool:
    """Spaces are inside much text, so they must cut the lines evenly, and set numbers or many words apart."""
    lines = [line for line in head if line.strip() and not line.startswith("#")]
    if len(lines) < 2 or _has_separator(lines[0]):
        return False
    rows = [[cell for cell in cells if cell] for _, cells in _records(lines, " ", strict=False)]
    if expected:
        return any(len(cells) > 1 and set(expected).issubset(cells) for cells in rows)
    width = mode(map(len, reversed(rows)))
    places = [n for n, cells in enumerate(rows) if len(cells) == width and any(map(_NUMBER.fullmatch, cells))]
    if not places:
        return width > 2 and all(len(cells) == width for cells in rows) and not _has_separator(lines[-1])
    top = max(places[0] - 1, 0)
    has_names = max(2, width - 1) <= len(rows[top]) <= width and not _has_separator(lines[top])
    columns = zip(*(rows[place] for place in places), strict=True)
    present = ([cell for cell in column if cell.lower() not in MARKERS] for column in columns)
    has_numbers = any(cells and all(map(_NUMBER.fullmatch, cells)) for cells in present)
    return has_names and has_numbers and 2 * len(places) >= len(rows) - top


def _has_separator(line: str) -> bool:
    return not set(re.sub('"[^"]*"', "", line)).isdisjoint(_SEPARATORS)


def _records(
    lines: Iterable[str], separator: str, first_line: int = 1, strict: bool = True
) -> Iterator[Record]:
    mark = re.escape(separator)
    # Padding after a closing quote is harmless, but the strict reader would refuse it.
    unpad = partial(re.compile(rf'(?:(?<=[^"]")|(?<=^"")|(?<=[ {mark}]"")) +(?={mark}|$)').sub, "")
    lines = (unpad(line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            yield Record(line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        message = f'Line {line} has a stray or unclosed quote ({error}). Write a quote inside quotes as "".'
        raise InputError("bad_quotes", message) from None


def _blocks(
    source: Source, separator: str, header: Header, dtypes: Sequence[Dtype]
) -> Iterator[pl.DataFrame]:
    end = source.file.seek(0, io.SEEK_END)
    file = source.rewind()
    line = 1 + sum(1 for _ in islice(_lines(file), header.first_line - 1))
    # The first block shows which columns are plain numbers, and the last may hold a footer. They are
    # small and read as text; in those between, Polars parses the numbers.
    size, held = _EDGE_BYTES, source.limits.held_bytes
    largest = min(_BLOCK_BYTES, held // BYTES_PER_BLOCK_BYTE) if held else _BLOCK_BYTES
    while data := _next_block(file, size, MAX_FOOTER_ROWS + 1 if line <= header.first_line else 1):
        n_lines = count(data, "\n")
        n_left = end - file.tell()
        block = _read_typed(data, n_lines, separator, dtypes, line) if n_left else None
        if block is None:
            block = _read_regular(data, n_lines, separator, [pl.String] * len(dtypes), line)
        if block is None:
            text = io.StringIO(re.sub("\r+\n", "\n", data.decode()), newline=None)
            yield from to_blocks(_records(text, separator, line), header)
        else:
            yield block
        line += n_lines
        size = min(largest, max(n_left - _EDGE_BYTES, _EDGE_BYTES))


def _next_block(file: IO[bytes], size: int, n_more_lines: int) -> bytes:
    """Whole lines, ending outside quotes. A stray quote, as in 5", makes the search for that give up."""
    lines = _lines(file)
    parts = [file.read(size), *islice(lines, n_more_lines)]
    n_quotes = sum(count(part, '"') for part in parts if b'"' in part)
    limit = file.tell() + MAX_LINE
    while n_quotes % 2 and file.tell() < limit and (line := next(lines, b"")):
        parts.append(line)
        n_quotes += line.count(b'"')
    data = b"".join(parts)
    return data if not data or data.endswith(b"\n") else data + b"\n"


def _read_typed(
    data: bytes, n_lines: int, separator: str, dtypes: Sequence[Dtype], line: int
) -> pl.DataFrame | None:
    """The block with its numbers parsed, unless it needs a look at its text: for 007, or for empty rows."""
    may_lose_zeros = pl.Int64 in dtypes and has_leading_zero(data, separator)
    if may_lose_zeros or all(dtype == pl.String for dtype in dtypes):
        return None
    block = _read_regular(data, n_lines, separator, dtypes, line)
    if block is None:
        return None
    numbers = [series for series, dtype in zip(block, dtypes, strict=False) if dtype != pl.String]
    is_doubtful = all(series.has_nulls() for series in numbers) and (
        pl.DataFrame(numbers).select(pl.all_horizontal(pl.all().is_null()).any()).item()
    )
    return None if is_doubtful else block


def _read_regular(
    data: bytes, n_lines: int, separator: str, dtypes: Sequence[Dtype], line: int
) -> pl.DataFrame | None:
    """The block, if each of its rows has one cell for each of `dtypes` and is quoted by the book."""
    width = len(dtypes)
    is_padded = separator == " " or has_padded_quote(data, separator)
    has_lone_return = b"\r" in data and count(data, "\r") != n_lines
    # The last test keeps a wide header above short rows from being padded to any size.
    if is_padded or has_lone_return or n_lines * width > 2 * len(data):
        return None
    try:
        schema = {str(index): dtype for index, dtype in enumerate(dtypes)}
        block = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
    except (pl.exceptions.PolarsError, OSError):
        return None
    # Polars pads short rows in silence. They show as too few separators.
    if block[:, -1].has_nulls():
        n_between = count(data, separator) - (_inside(block, separator).sum() if b'"' in data else 0)
        if n_between != block.height * (width - 1):
            return None
    lines = pl.int_range(line, line + block.height, eager=True)
    if block.height < n_lines:
        lines += _inside(block, "\n").cum_sum().shift(1, fill_value=0)
    return block.hstack([lines.alias(LINE), pl.Series(N_CELLS, np.full(block.height, width, np.int32))])


def _inside(block: pl.DataFrame, character: str) -> pl.Series:
    """How often the character occurs inside the cells of each row."""
    counts = pl.col(pl.String).str.count_matches(character, literal=True)
    return block.select(pl.sum_horizontal(pl.repeat(0, pl.len()), counts)).to_series()
