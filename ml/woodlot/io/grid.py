"""The rows below a header, as blocks of text. What is not data is left out, and ragged rows are refused."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

import polars as pl

from woodlot.errors import InputError
from woodlot.io.cells import MARKERS, PADDING, first_true, looks_like_value
from woodlot.io.header import Header, Record
from woodlot.io.source import Source
from woodlot.io.totals import match_totals

# A block has a text column for each cell, named by its position, and these two.
LINE, N_CELLS = "line", "n_cells"

Dtype = type[pl.DataType] | pl.DataType

BLOCK_CELLS = 2**19
MAX_FOOTER_ROWS = 20
_TOTAL = re.compile(r"(?i)(grand |overall )?(totals?|totale|sum|summe|gesamt|(?P<mean>average|mean)):?")


@dataclass(frozen=True)
class Grid:
    header: Header
    raw_blocks: Callable[[Sequence[Dtype]], Iterator[pl.DataFrame]]  # reads from the start at each call
    source: Source
    # A request gets one prediction for each row, so rows that could be data are never left out of it.
    is_request: bool
    # Whether even a request may end in notes with no blank line above, which are too short to be rows.
    allows_notes: bool = False

    def blocks(self, dtypes: Sequence[Dtype]) -> Iterator[pl.DataFrame]:
        """A block is all text, or has the `dtypes` of the moment, which the caller may change as it goes."""
        tail = typed = pl.DataFrame()  # `typed` is the last row so far, if it came in a typed block
        raws = self.raw_blocks(dtypes)
        for raw in raws:
            if any(dtype != pl.String for dtype in raw.dtypes[:-2]):
                yield from (self._checked(tail), raw) if tail.height else (raw,)
                tail, typed = pl.DataFrame(), raw[-1:]
                continue
            above = typed.cast(raw.schema) if typed.height and not tail.height else tail
            block = self._without_second_table(above.vstack(self._without_blanks_and_headers(raw)), raws)
            block = block[above.height - tail.height :]
            # The last rows wait, since only the end of the file shows whether they are a footer.
            cut = max(0, block.height - MAX_FOOTER_ROWS)
            body, tail = block[:cut], block[cut:]
            if body.height:
                yield self._checked(body)
        if tail.height:
            yield self._checked(self._without_footer(tail, dtypes))

    def _without_blanks_and_headers(self, block: pl.DataFrame) -> pl.DataFrame:
        """Leave out empty rows, and the headers inside files that were joined together."""
        names = self.header.cells
        first = block.to_series().str.strip_chars(PADDING)
        if self.is_request or not (first.has_nulls() or (first == "").any() or (first == names[0]).any()):
            return block
        cells = [pl.nth(index).str.strip_chars(PADDING).fill_null("") for index in range(len(names))]
        is_empty, is_header = block.select(
            empty=pl.all_horizontal(cell == "" for cell in cells),
            header=pl.all_horizontal(cell == name for cell, name in zip(cells, names, strict=True)),
        )
        if (row := first_true(is_header)) is not None:
            message = f"Line {block[LINE][row]} repeats the column names. Such lines were left out."
            self.source.warn("repeated_header", message)
        is_title = is_header.shift(-1, fill_value=False) & (block[N_CELLS] == 1) & (len(names) > 1)
        return block.filter(~(is_empty | is_header | is_title))

    def _without_second_table(self, block: pl.DataFrame, rest: Iterator[pl.DataFrame]) -> pl.DataFrame:
        """A blank line, a row of names and only narrower rows after it end the table, and use up `rest`."""
        last = self._n_named - 1
        is_filled = block.to_series(last).is_not_null()
        if is_filled[-1:].all():
            return block
        start = first_true((block[LINE].diff() > 1) & (is_filled.cum_sum(reverse=True) == 0))
        if start is None:
            return block
        above, row = _to_records(block[start - 1 : start + 1])
        is_set_apart = row.line > above.line + 1 + "".join(above.cells).count("\n")
        names = [(cell, value) for cell, value in zip(row.cells, above.cells, strict=False) if cell]
        # A spreadsheet fills short rows up. Then only a name below a number tells them from data.
        is_other = len(row.cells) <= last or any(looks_like_value(value) for _, value in names)
        are_names = not any(looks_like_value(name) or name.lower() in MARKERS for name, _ in names)
        if not (is_set_apart and is_other and are_names and (len(names) > 1 or len(row.cells) <= last)):
            return block
        if any(later.to_series(last).count() for later in rest):
            raise _ragged(row.line, len(names), self.header)
        message = f"Line {row.line} and any below it look like notes or another table, and were left out."
        self.source.warn("footer", message)
        return block[:start]

    def _without_footer(self, tail: pl.DataFrame, dtypes: Sequence[Dtype]) -> pl.DataFrame:
        rows = _to_records(tail)
        are_totals = cache(partial(self._are_totals, rows, dtypes))
        starts = (start for start in range(1, len(rows)) if self._is_footer(rows, start, are_totals))
        if len(self.header.cells) == 1 or (start := next(starts, None)) is None:
            return tail
        message = f"Line {rows[start].line} and any below it look like totals or notes, and were left out."
        self.source.warn("footer", message)
        return tail[:start]

    def _is_footer(self, tail: list[Record], start: int, are_totals: Callable[[int], bool]) -> bool:
        above, rows = tail[:start], tail[start:]
        width = len(self.header.cells)
        is_set_apart = rows[0].line > above[-1].line + 1
        if self.is_request and not (is_set_apart or self.allows_notes):
            return False
        numbers_above = 2 * sum(looks_like_value(row.cells[0]) for row in above) > len(above)
        for place, (_, cells) in enumerate(rows, start):
            label, *others = [cell for cell in cells if cell] or [""]
            is_total = _TOTAL.fullmatch(label) and not any(label in row.cells for row in above)
            # Among numbers or dates, the word itself shows that the row is no data.
            if is_total and not self.is_request and ((numbers_above and cells[0]) or are_totals(place)):
                continue
            if looks_like_value(label) or label != cells[0]:
                return False
            # A name such as "Ann Lee" with nothing after it is rather a row with missing values.
            is_odd = numbers_above or ":" in label or not label[:1].isalnum()
            if len(cells) < width:
                is_note = 2 * len(others) < width if is_set_apart else is_odd and not others
            else:
                is_note = " " in label and not others and (is_set_apart or is_odd) and not self.is_request
            if not is_note:
                return False
        return True

    def _are_totals(self, tail: list[Record], dtypes: Sequence[Dtype], place: int) -> bool:
        """Whether the row holds the sums, or the means, of the rows above the first such row."""
        labels = [_TOTAL.fullmatch(next(filter(None, row.cells), "")) for row in tail]
        end = next(row.line for row, label in zip(tail, labels, strict=True) if label)
        claims = {index: cell for index, cell in enumerate(tail[place].cells) if looks_like_value(cell)}
        blocks = (block.filter(block[LINE] < end) for block in self.raw_blocks(dtypes))
        is_mean = bool((label := labels[place]) and label["mean"])
        is_alone = sum(map(bool, tail[place].cells)) == 1
        if not (is_right := match_totals(claims, blocks, is_mean) if claims else is_alone):
            message = f"Line {tail[place].line} was kept, since it does not hold the totals of the others."
            self.source.warn("total_kept", f"{message} If it is no data, remove it.")
        return is_right

    @property
    def _n_named(self) -> int:
        return max(position for position, name in enumerate(self.header.cells, 1) if name)

    def _checked(self, block: pl.DataFrame) -> pl.DataFrame:
        if (row := first_true(block[N_CELLS] < self._n_named)) is not None:
            raise _ragged(block[LINE][row], block[N_CELLS][row], self.header)
        return block


def _to_records(block: pl.DataFrame) -> list[Record]:
    return [
        Record(line, [(cell or "").strip(PADDING) for cell in cells[:n_cells]])
        for *cells, line, n_cells in block.rows()
    ]


def to_blocks(records: Iterable[Record], header: Header) -> Iterator[pl.DataFrame]:
    """Blocks of the records that lie below the header and are not blank lines."""
    width = len(header.cells)
    below = (
        record
        for record in records
        # In a file of one column, a blank line is a row with a missing value.
        if record.line >= header.first_line
        and (len(record.cells) > 1 or width == 1 or "".join(record.cells).strip())
    )
    while batch := list(islice(below, max(1, BLOCK_CELLS // width))):
        yield to_block(batch, header)


def to_block(records: list[Record], header: Header) -> pl.DataFrame:
    width = len(header.cells)
    flat: list[str] = []
    for line, cells in records:
        if len(cells) > width and "".join(cells[width:]).strip(PADDING):
            raise _ragged(line, len(cells), header)
        flat += cells if len(cells) == width else (cells + [""] * width)[:width]
    text = pl.Series(flat, dtype=pl.String).replace("", None)
    return pl.DataFrame(
        {str(index): text.gather_every(width, index) for index in range(width)}
        | {LINE: pl.Series([record.line for record in records], dtype=pl.Int64)}
        | {N_CELLS: pl.Series([min(max(1, len(cells)), width) for _, cells in records], dtype=pl.Int32)}
    )


def _ragged(line: int, n_cells: int, header: Header) -> InputError:
    width = len(header.cells)
    remedy = (
        "If its last cells are empty, end it with their separators"
        if n_cells < width
        else "If a cell holds the separator, put it in quotes"
    )
    return InputError(
        "ragged_row",
        f"Line {line} has {n_cells} {'cell' if n_cells == 1 else 'cells'}, but the header has {width}, "
        f"starting with {next(filter(None, header.cells))[:40]!r}. {remedy}; if it is no data, remove it. "
        "If the header is wrong, set the option `separator` or `header_row`.",
    )
