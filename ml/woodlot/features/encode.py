"""Turns rows into the numbers a model sees, by the same rules for training and for every kind of request."""

import reprlib
import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import chain, pairwise
from math import isfinite, nan
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import InputError, WarningMessage, did_you_mean
from woodlot.features.columns import Columns, Matrix
from woodlot.features.levels import UNSEEN, Levels
from woodlot.features.schema import ZERO, Column, Schema
from woodlot.io.cells import bad_cell, normalise_text, require_read, row_number
from woodlot.io.dates import EPOCH, date_part, parse_moment, read_dates, to_seconds
from woodlot.io.json_rows import Template, read_cells
from woodlot.io.numbers import marker_numbers, read_numbers
from woodlot.io.table import Rows, Table, json_values, normalise

Floats = NDArray[np.floating[Any]]

_LARGEST = float(np.finfo(np.float64).max)
_MAX_COPIED_ROWS = 4096  # of a frame; beyond it, columns that need no change stay where they are
_NARROW_TYPES = {pl.Int8(), pl.Int16(), pl.UInt8(), pl.UInt16()}


class Encoded(NamedTuple):
    rows: Matrix  # [n_rows, n_features]; an array is float64, in either memory order
    warnings: list[WarningMessage]

    @property
    def matrix(self) -> NDArray[np.float64]:
        return self.rows.matrix() if isinstance(self.rows, Columns) else self.rows


class Encoder:
    """Missing values and unseen levels become NaN, infinities the largest float, and a level its index.

    Safe to share between threads.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._names = [column.name for column in schema.columns]
        self._indices = {name: index for index, name in enumerate(self._names)}
        self._pick = _picker(self._names)
        self._markers = marker_numbers(schema.missing)
        self._columns = [_ColumnEncoder(column, schema.missing, self._markers) for column in schema.columns]
        self._not_numeric = [(i, c) for i, c in enumerate(self._columns) if c.column.type != "numeric"]
        self._complete = np.array([not column.has_missing for column in schema.columns])
        self._zeros = [index for index, column in enumerate(schema.columns) if column.zero_is_missing]
        self._has_dates = any(column.date_parts for column in schema.columns)

    def features(self, table: Table, rows: Rows | None = None) -> Iterator[tuple[int, Floats]]:
        """Each feature's index and contiguous values, which may be read-only. float32 stays float32."""
        self._require(table.types, "The dataset")
        index = 0
        series = table.series([column.name for column in self.schema.columns if column.levels is None], rows)
        for encoder in self._columns:
            if encoder.column.levels is None:
                values = encoder.series(column := next(series))
                if not column.dtype.is_integer() and np.isinf(values).any():
                    values = np.clip(values, -_LARGEST, _LARGEST, dtype=np.float64)
                if encoder.column.zero_is_missing:
                    values = _without_zeros(values)
            else:
                distinct, codes = table.coded(encoder.column.name, rows)
                lookup = np.array([*encoder.values(json_values(distinct)), nan])
                if encoder.column.unseen_is_missing:
                    lookup[lookup == UNSEEN] = nan
                values = lookup.take(codes)
            for part in encoder.column.date_parts or (None,):
                yield index, date_part(values, part) if part else values
                index += 1

    def frame(self, frame: pl.DataFrame) -> Encoded:
        given = frame.to_dict()
        self._require(given, "The request")
        values = []
        for encoder in self._columns:
            series = given[encoder.column.name]
            # Floats are checked later, and text that is exactly a level needs no normalising.
            is_ready = series.dtype.is_float() or (series.dtype == pl.String and encoder.column.levels)
            values.append(encoder.series(series if is_ready else normalise(series)))
        if frame.height <= _MAX_COPIED_ROWS:
            return self._finish_columns(values, given)
        return self._finish_in_place(values, given)

    def _finish_in_place(self, values: list[Floats], given: Mapping[str, pl.Series]) -> Encoded:
        """Copy only the columns that `_finish` could change or report."""
        unfinished = {
            index: column
            for index, column in enumerate(self.schema.columns)
            if column.type != "numeric"
            or column.zero_is_missing
            or given[column.name].dtype == pl.Boolean
            or not np.isfinite(values[index]).all()
        }
        if not unfinished:
            return Encoded(Columns(values), [])
        of_unfinished = Encoder(Schema(columns=tuple(unfinished.values()), missing=self.schema.missing))
        encoded = of_unfinished._finish_columns([values[index] for index in unfinished], given)
        finished = iter(encoded.matrix.T)
        columns = [
            next(finished) if f.column in unfinished else values[f.column] for f in self.schema.features
        ]
        return Encoded(Columns(columns), encoded.warnings)

    def records(self, records: Sequence[Mapping[str, Any]]) -> Encoded:
        try:
            cells = list(chain.from_iterable(map(self._pick, records)))
        except (KeyError, TypeError, IndexError):
            for row, record in enumerate(records):
                if not isinstance(record, Mapping):
                    message = f'{row_number(row)} must be an object, unless "columns" names its values.'
                    raise InputError("bad_row", message) from None
                self._require(record, row_number(row))
            raise
        return self._cells(cells)

    def rows(self, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Encoded:
        for row, values in enumerate(rows):
            if not isinstance(values, (list, tuple)) or len(values) != len(columns):
                message = f"{row_number(row)} must be a list of {len(columns)} values, one for each column."
                raise InputError("bad_row", message)
        if columns == self._names:
            return self._cells(list(chain.from_iterable(rows)))
        positions = {name: position for position, name in enumerate(columns)}
        self._require(positions, "The request")
        if len(positions) < len(columns):
            repeated = next(name for position, name in enumerate(columns) if positions[name] != position)
            raise InputError("repeated_column", f"The request names column {repeated!r} more than once.")
        return self._cells(list(chain.from_iterable(map(_picker(self._pick(positions)), rows))))

    def json(self, body: bytes, template: Template, max_rows: int) -> Encoded | None:
        """What `records` or `rows` would give for the decoded body, or None where only they can tell."""
        names, (first,) = template.sample.get("columns"), template.sample["rows"]
        if isinstance(first, dict) != (names is None):
            return None
        names = list(first) if names is None else names
        if not len(first) == len(names) == len(set(names)):
            return None
        self._require(set(names), row_number(0) if isinstance(first, dict) else "The request")
        columns = [self._indices.get(name, -1) for name in names]
        is_numeric = [column.type == "numeric" for column in self.schema.columns]
        if not (cells := read_cells(body, template, columns, is_numeric, max_rows)):
            return None
        numbers = np.empty(len(cells.tokens))
        order = np.argsort(cells.owners, kind="stable")
        edges = np.searchsorted(cells.owners[order], range(len(self._columns) + 1)).tolist()
        for encoder, (start, end) in zip(self._columns, pairwise(edges), strict=True):
            if start < end:
                own = order[start:end]
                try:
                    numbers[own] = encoder.values([cells.tokens[token] for token in own.tolist()])
                except InputError:  # It would name the wrong row.
                    return None
        return self._finish(cells.matrix(numbers), cells.token)

    def _require(self, given: Collection[str], holder: str) -> None:
        for name in self._names:
            if name not in given:
                hint = did_you_mean(name, set(given).difference(self._names))
                message = f"{holder} lacks column {name!r}.{hint} If its value is missing, send null."
                raise InputError("missing_column", message)

    def _cells(self, cells: list[Any]) -> Encoded:
        """Encode Python values, given row after row in the schema's order of columns."""
        width = len(self._names)
        numbers = cells.copy() if self._not_numeric else cells
        for index, encoder in self._not_numeric:
            numbers[index::width] = encoder.values(cells[index::width])
        flat = np.empty(len(cells))
        try:
            # Unlike NumPy, struct refuses text and None instead of converting them by rules of its own.
            struct.pack_into(f"{len(numbers)}d", flat.data, 0, *numbers)
        except struct.error:
            numbers = [nan if number is None else number for number in numbers]
            for index, encoder in enumerate(self._columns):
                if encoder.column.type == "numeric" and not _are_numbers(numbers[index::width]):
                    numbers[index::width] = encoder.values(cells[index::width])
            flat[:] = numbers
        matrix = flat.reshape(-1, width)
        if not (self._not_numeric or self._markers or self._zeros) and isfinite(sum(numbers, 0.0)):
            return Encoded(matrix, [])
        return self._finish(matrix, lambda row, index: cells[row * width + index])

    def _finish_columns(self, values: list[Floats], given: Mapping[str, pl.Series]) -> Encoded:
        return self._finish(Columns(values).matrix(), lambda row, index: given[self._names[index]][row])

    def _finish(self, matrix: NDArray[np.float64], cell: Callable[[int, int], object]) -> Encoded:
        """Report what is surprising in a matrix of columns, and make it a matrix of features."""
        warnings = []
        for marker in self._markers:
            matrix[(matrix == marker) & [column.type == "numeric" for column in self.schema.columns]] = nan
        if self._zeros:
            matrix[:, self._zeros] = _without_zeros(matrix[:, self._zeros])
        if not np.isfinite(matrix).all():
            np.clip(matrix, -_LARGEST, _LARGEST, out=matrix)
            surprising = np.isnan(matrix).any(axis=0) & self._complete
            warnings += [_unseen_missing(self._names[index]) for index in np.flatnonzero(surprising)]
        if self._not_numeric and (unseen := matrix == UNSEEN).any():
            for index in np.flatnonzero(unseen.any(axis=0)).tolist():
                if (column := self.schema.columns[index]).levels is not None:
                    rows = np.flatnonzero(unseen[:, index])
                    matrix[rows, index] = nan if column.unseen_is_missing else UNSEEN
                    warnings.append(_unseen_level(column, cell(int(rows[0]), index), len(rows)))
        if self._has_dates:
            matrix = matrix[:, [feature.column for feature in self.schema.features]]
            for index, feature in enumerate(self.schema.features):
                if feature.date_part:
                    matrix[:, index] = date_part(matrix[:, index], feature.date_part)
        return Encoded(matrix, warnings)


class _ColumnEncoder:
    """Gives one number for each cell: the number itself, 0 or 1, seconds since 1970, or a level's code."""

    def __init__(self, column: Column, missing: Sequence[str], markers: Sequence[float]) -> None:
        self.column = column
        self._missing = missing
        self._markers = markers
        levels = (False, True) if column.type == "boolean" else column.levels
        self._levels = None if levels is None else Levels(levels, missing)

    def values(self, values: list[Any]) -> list[float]:
        """Python values that are not already what the column holds are written out, and read as text."""
        if self._levels:
            with suppress(KeyError, TypeError):
                return list(map(self._levels.exact.__getitem__, values))
        elif self.column.date_parts and not self._missing:
            seconds = list(map(_iso_seconds, values))
            if all(seconds):
                return seconds
        for row, value in enumerate(values):
            if not isinstance(value, str | int | float | None):
                raise bad_cell(row_number(row), self.column.name, value, "is not a single value.")
        if self._levels:
            codes = list(map(self._levels.code, values))
            if self.column.type == "boolean" and UNSEEN in codes:
                raise self._not_boolean(codes.index(UNSEEN), values)
            return codes
        # Adding 0 makes a boolean a number.
        text = [value if value is None or isinstance(value, str) else repr(value + 0) for value in values]
        numbers: list[float] = self.series(
            normalise_text(pl.Series(self.column.name, text, pl.String))
        ).tolist()
        return numbers

    def series(self, series: pl.Series) -> Floats:
        if series.dtype == pl.Boolean and self.column.type in ("boolean", "numeric"):
            return series.cast(pl.Float32).to_numpy()
        if self._levels:
            codes = self._levels.codes(series)
            if self.column.type == "boolean" and (codes == UNSEEN).any():
                raise self._not_boolean(int(np.argmax(codes == UNSEEN)), json_values(series))
            return codes
        if self.column.date_parts:
            if not series.dtype.is_temporal():
                text = self._text(series)
                moments, _ = read_dates(text, self.column.date_order, row_number)
                series = require_read(text, moments, "datetime", row_number)
            return to_seconds(series)
        if not series.dtype.is_numeric():
            text = self._text(series)
            # Outside a CSV file the decimal mark is a point, whatever the other rows hold.
            numbers = read_numbers(text, None, row_number, trust_points=True)
            series = require_read(text, numbers, "numeric", row_number)
        values = series.to_numpy()
        if not series.dtype.is_float():
            fits_float32 = series.dtype in _NARROW_TYPES
            values = values.astype(np.float32 if fits_float32 else np.float64, copy=False)
        return np.where(np.isin(values, self._markers), nan, values) if self._markers else values

    def _text(self, series: pl.Series) -> pl.Series:
        text = series.cast(pl.String)
        return text.replace(list(self._missing), None) if self._missing else text

    def _not_boolean(self, row: int, values: Sequence[object]) -> InputError:
        return bad_cell(row_number(row), self.column.name, values[row], "is not true, false or null.")


def _picker(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but giving a tuple even for one key."""
    return itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)


def _iso_seconds(value: object) -> float:
    """Seconds since 1970 of a date that starts with its year, and 0 for what needs the full rules."""
    moment = parse_moment(value, "ymd") if isinstance(value, str) and value[:4].isdigit() else None
    return (moment - EPOCH) // timedelta(microseconds=1) / 1e6 if moment else 0.0


def _without_zeros(values: Floats) -> Floats:
    return np.where(np.abs(values) <= ZERO, nan, values)


def _are_numbers(values: list[Any]) -> bool:
    try:
        sum(values, 0.0)
    except (TypeError, OverflowError):
        return False
    return True


def _unseen_missing(name: str) -> WarningMessage:
    message = (
        f"Column {name!r} had no missing values in training. "
        "At each split on it, a missing value follows the larger share of the training rows."
    )
    return WarningMessage("unseen_missing", message, name)


def _unseen_level(column: Column, example: object, n_rows: int) -> WarningMessage:
    name, treatment = column.name, "missing" if column.unseen_is_missing else "a level that no split lists"
    message = (
        f"Column {name!r} holds a level not seen in training, such as {reprlib.repr(example)}, "
        f"in {n_rows:,} of the rows. It is treated as {treatment}."
    )
    return WarningMessage("unseen_level", message, name)
