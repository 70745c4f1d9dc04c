"""Gathers blocks into columns. Plain numbers are converted on the way, which saves time and memory."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.io.cells import Locate, is_marker, markers_in
from woodlot.io.grid import Dtype, Grid
from woodlot.io.numbers import LEADING_ZERO, holds_codes
from woodlot.io.spill import Spill
from woodlot.io.table import normalise

_NO_CELLS = pl.Series(dtype=pl.UInt32)
_WIDTHS = {
    dtype: width for width, dtype in enumerate((pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float64, pl.String))
}


def collect_columns(
    grid: Grid, names: list[str], may_be_numeric: Collection[str]
) -> tuple[list[pl.Series], Locate]:
    """Each column as numbers if it holds nothing else, written the way programs do, and otherwise as text."""
    spill = grid.source.spill
    may_be_plain = grid.source.options.decimal != ","
    plain = {index for index, name in enumerate(names) if may_be_plain and name in may_be_numeric}
    dtypes: list[Dtype] = [pl.String] * len(names)
    parts: list[list[pl.Series]] = [[] for _ in names]
    lines = pl.Series(dtype=pl.Int64)
    # A column that stops being plain needs its spelling back, and is read again.
    reread: list[int] = []
    markers: dict[int, set[str]] = defaultdict(set)
    for block in grid.blocks(dtypes):
        grid.source.limits.check(n_rows=len(lines) + block.height)
        *columns, line, _ = block.get_columns()
        texts = {index: columns[index] for index in plain if columns[index].dtype == pl.String}
        have_fractions = {index for index in texts if dtypes[index] == pl.Float64}
        numbers = _plain_numbers(texts, have_fractions, grid.source.guesses.separator)
        for index, text in texts.items():
            columns[index] = numbers.get(index, text)
            dtypes[index] = columns[index].dtype
            markers[index].update(markers_in(text, columns[index]))
            if index not in numbers:
                plain.remove(index)
                reread += [index] if parts[index] else []
        for index in plain:
            if dtypes[index] == pl.Int64:
                columns[index] = columns[index].shrink_dtype()
        *columns, line = spill.keep([*columns, line])
        for column, series in zip(parts, columns, strict=True):
            column.append(series)
        lines.append(line)
    grid.source.note_markers(marker for index in plain for marker in markers[index])
    for index in reread:
        parts[index].clear()
    for block in grid.blocks([pl.String] * len(names)) if reread else ():
        for index, series in zip(reread, spill.keep(list(map(block.to_series, reread))), strict=True):
            parts[index].append(series)
    columns = [_join(series, spill).alias(name) for series, name in zip(parts, names, strict=True)]
    return columns, lambda row: f"Line {lines[row]}"


def _plain_numbers(
    texts: dict[int, pl.Series], have_fractions: set[int], separator: str | None
) -> dict[int, pl.Series]:
    """Those of a block's columns that are plain numbers."""
    whole = _ColumnBatch({index: texts[index] for index in texts.keys() - have_fractions}, pl.Int64)
    are_codes = whole.count(LEADING_ZERO) > 0
    numbers = whole.columns(whole.is_read & ~are_codes)
    others = texts.keys() - whole.columns(whole.is_read).keys()
    known = _ColumnBatch({index: texts[index] for index in others & have_fractions}, pl.Float64)
    new = _ColumnBatch({index: texts[index] for index in others - have_fractions}, pl.Float64)
    # Until values show that their point is a decimal one, 1.234 may be a thousand and more. Where there
    # are signs of decimal commas, most must show it; otherwise type inference weighs the evidence.
    n_needed = np.ones(1, np.intp)
    if separator == ";" or new.count(r"^-?[0-9.]+,[0-9]+$").any():
        n_needed = np.maximum(1, new.count(r"[1-9][0-9]*\.[0-9]{3}$"))
    shows_point = new.count(r"\.([0-9]{1,2}|[0-9]{4,})$|^-?0\.") >= n_needed
    for batch, is_float in ((known, known.is_read), (new, new.is_read & shows_point)):
        doubtful = batch.columns(is_float & batch.may_hold_codes())
        codes = {index for index, series in doubtful.items() if holds_codes(texts[index], series)}
        numbers |= {index: series for index, series in batch.columns(is_float).items() if index not in codes}
    return numbers


class _ColumnBatch:
    """Columns cast end to end, because a call to Polars for each would take most of a wide file's time."""

    def __init__(self, texts: dict[int, pl.Series], dtype: Dtype) -> None:
        self._indices = list(texts)
        self.text = pl.concat(texts.values()) if texts else pl.Series(dtype=pl.String)
        self._numbers = self.text.cast(dtype, strict=False)
        self._height = len(self.text) // max(1, len(texts))
        unread = (self._numbers.is_null() & self.text.is_not_null()).arg_true()
        if len(unread):
            unread = unread.filter(~is_marker(self.text.gather(unread)))
        self.is_read = self._count(unread) == 0

    def count(self, pattern: str) -> NDArray[np.intp]:
        return self._count(self.text.str.contains(pattern).arg_true() if self._indices else _NO_CELLS)

    def may_hold_codes(self) -> NDArray[np.bool_]:
        """Spares most columns of floats the full test: 042.1, 19 digits, or 1.10 beside fewer decimals."""
        ends_in_zero = self.count(r"\.[0-9]+0$") > 0
        if ends_in_zero.any():
            sizes = self.text.str.len_bytes() - self.text.str.find(".", literal=True)
            by_column = sizes.to_numpy().reshape(len(self._indices), -1)
            ends_in_zero &= np.fmin.reduce(by_column, axis=1) < np.fmax.reduce(by_column, axis=1)
        return ends_in_zero | (self.count("^(0[0-9]|[0-9]{19})") > 0)

    def columns(self, wanted: NDArray[np.bool_]) -> dict[int, pl.Series]:
        return {
            self._indices[place]: self._numbers.slice(place * self._height, self._height)
            for place in np.flatnonzero(wanted).tolist()
        }

    def _count(self, cells: pl.Series) -> NDArray[np.intp]:
        """For each column, how many of these cells are in it."""
        return np.bincount(cells.to_numpy() // max(1, self._height), minlength=len(self._indices))


def _join(parts: list[pl.Series], spill: Spill) -> pl.Series:
    dtypes = [part.dtype for part in parts]
    dtype = max(dtypes, key=lambda dtype: _WIDTHS[type(dtype)], default=pl.String())
    series = pl.Series(dtype=dtype)
    for part, own in zip(parts, dtypes, strict=True):
        fitted = part if own == dtype else part.cast(dtype)
        series.append(spill.replace(part, normalise(fitted) if dtype.is_float() else fitted))
    parts.clear()
    return series.cast(pl.Float64) if dtype.is_integer() and series.null_count() == len(series) else series
