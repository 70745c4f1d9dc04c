"""JSON records, in an array or one to a line, decoded one at a time into columns of text."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, NoReturn, TextIO

import polars as pl

from woodlot.errors import InputError
from woodlot.io.cells import bad_cell
from woodlot.io.delimited import MAX_LINE
from woodlot.io.grid import BLOCK_CELLS
from woodlot.io.header import unique_names
from woodlot.io.source import Source

_SPACE = re.compile(r"\s*")
_BYTES_PER_CELL = 16


def record_number(row: int) -> str:
    return f"Record {row + 1}"


def read_records(source: Source) -> tuple[list[pl.Series], set[str]]:
    """The columns as text, and the names of those with no whole number or boolean outside quotes."""
    parts: dict[str, list[pl.Series]] = {}
    unquoted = set()
    n_rows = 0
    with io.TextIOWrapper(source.rewind(), "utf-8") as text:
        for batch in _batches(_Scanner(text).records()):
            names = dict.fromkeys(chain(parts, chain.from_iterable(batch)))
            height = n_rows + len(batch)
            source.limits.check(height * len(names) * _BYTES_PER_CELL, len(names), height)
            block = []
            for name in names:
                values = [record.get(name) for record in batch]
                kinds = set(map(type, values))
                if kinds & {list, dict}:
                    row = next(row for row, value in enumerate(values) if isinstance(value, list | dict))
                    problem = "is nested. A cell must be one number, text, boolean or null: flatten it."
                    raise bad_cell(record_number(n_rows + row), name, values[row], problem, "nested_json")
                if kinds & {int, bool}:
                    unquoted.add(name)
                    values = [value if value is None else str(value) for value in values]
                if name not in parts:
                    parts[name] = [pl.Series(name, dtype=pl.String).clear(n_rows)]
                block.append(pl.Series(name, values, pl.String))
            for name, series in zip(names, source.spill.keep(block), strict=True):
                parts[name].append(series)
            n_rows = height
    renamed = dict(zip(parts, unique_names(list(parts), source), strict=True))
    columns = [pl.concat(parts[key], rechunk=False).alias(name) for key, name in renamed.items()]
    return columns, {name for key, name in renamed.items() if key not in unquoted}


def _batches(records: Iterator[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    batch, n_cells = [], 0
    for record in records:
        batch.append(record)
        if (n_cells := n_cells + len(record) + 1) > BLOCK_CELLS:
            yield batch
            batch, n_cells = [], 0
    yield batch


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is repeated")
    return record


class _Scanner:
    """Holds a window of the text, since the whole file as Python objects would be ten times its size."""

    # Fractions stay text, to be typed with the rest of their column.
    _decoder = json.JSONDecoder(parse_float=str, parse_constant=str, object_pairs_hook=_object)

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._window = ""
        self._position = 0
        self._lines_passed = 0
        self._is_exhausted = False

    def records(self) -> Iterator[dict[str, Any]]:
        in_array = self._take("[")
        while self._peek() not in ("", "]"):
            yield self._record()
            if not self._take(",") and in_array:
                break
        if (in_array and not self._take("]")) or self._peek():
            self._refuse("the list of records is cut short, lacks a comma or has text after it")

    def _record(self) -> Any:
        if self._peek() != "{":
            self._refuse('a record must be an object, such as {"x": 1}')
        try:
            record, self._position = self._decoder.raw_decode(self._window, self._position)
        except json.JSONDecodeError as error:
            self._position = error.pos
            is_cut = not self._is_exhausted and error.pos > len(self._window) - 100
            self._refuse(f"a record is longer than {MAX_LINE:,} characters" if is_cut else error.msg)
        except RecursionError:
            self._refuse("the record is nested, but must be flat")
        except ValueError as error:
            self._refuse(str(error))
        return record

    def _peek(self) -> str:
        """The next character that is not white space, with a whole record's worth of text in view."""
        while True:
            self._position = _SPACE.match(self._window, self._position).end()  # type: ignore[union-attr]
            if self._is_exhausted or len(self._window) - self._position >= MAX_LINE:
                return self._window[self._position : self._position + 1]
            self._lines_passed += self._window.count("\n", 0, self._position)
            more = self._text.read(2 * MAX_LINE)
            self._window, self._position, self._is_exhausted = (
                self._window[self._position :] + more,
                0,
                not more,
            )

    def _take(self, character: str) -> bool:
        found = self._peek() == character
        self._position += found
        return found

    def _refuse(self, problem: str) -> NoReturn:
        line = self._lines_passed + self._window.count("\n", 0, self._position) + 1
        message = f"Line {line} is not valid: {problem}. Send an array of flat objects, or one on each line."
        raise InputError("bad_json", message) from None
