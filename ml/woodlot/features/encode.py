"""Turns rows into the numbers a model sees, by the same rules for training and for every kind of request."""

import reprlib
import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, cycle, pairwise
from math import isfinite, nan
from operator import call, itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.compute.jit import Array
from woodlot.errors import InputError, WarningMessage, did_you_mean
from woodlot.features.columns import Columns, Matrix
from woodlot.features.levels import UNSEEN
from woodlot.features.schema import Column, Schema
from woodlot.features.transformers import TRANSFORMERS
from woodlot.features.transformers.base import LARGEST, Floats
from woodlot.features.transformers.number import without_zeros
from woodlot.io.cells import row_number
from woodlot.io.json_rows import Template, read_cells
from woodlot.io.numbers import marker_numbers
from woodlot.io.table import Rows, Table, normalise

FEW_ROWS = 32  # Their cells are encoded sooner as Python values than each column is as a series.
_MAX_COPIED_ROWS = 4096  # of a frame; beyond it, columns that need no change stay where they are


class Encoded(NamedTuple):
    rows: Matrix  # [n_rows, n_features]; an array holds any kind of number, in either memory order
    warnings: list[WarningMessage]

    @property
    def matrix(self) -> NDArray[np.float64]:
        return self.rows.matrix() if isinstance(self.rows, Columns) else self.rows


class Encoder:
    """Missing values become NaN, infinities the largest float, and a level its index or `unseen_code`.

    Safe to share between threads.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.names = [column.name for column in schema.columns]
        self._indices = {name: index for index, name in enumerate(self.names)}
        self._pick = _picker(self.names)
        self._markers = marker_numbers(schema.missing)
        self._columns = [TRANSFORMERS[column.type](column, schema.missing) for column in schema.columns]
        self._not_numeric = [(i, c) for i, c in enumerate(self._columns) if c.column.type != "numeric"]
        self.takes_only_numbers = not self._not_numeric
        self._complete = np.array([not column.has_missing for column in schema.columns])
        self._zeros = [index for index, column in enumerate(schema.columns) if column.zero_is_missing]
        self._has_rules = bool(self._markers or self._zeros)
        self._sources = [feature.column for feature in schema.features]
        self._expanding = [
            (i, self._sources.index(i), own) for i, own in enumerate(self._columns) if own.expands
        ]

    def features(self, table: Table, rows: Rows | None = None) -> Iterator[tuple[int, Floats]]:
        """Each feature's index and contiguous values, which may be read-only. float32 stays float32."""
        self._require(table.types, "The dataset")
        series = table.series([own.column.name for own in self._columns if own.takes_series], rows)
        numbers = (
            (own, own.stored(table, rows, next(series) if own.takes_series else None))
            for own in self._columns
        )
        yield from enumerate(feature for own, values in numbers for feature in own.expand(values))

    def frame(self, frame: pl.DataFrame) -> Encoded:
        given = frame.to_dict()
        self._require(given, "The request")
        values = []
        for transformer in self._columns:
            series = given[transformer.column.name]
            # Floats are checked later, and text that is exactly a level needs no normalising.
            is_ready = series.dtype.is_float() or (series.dtype == pl.String and transformer.column.levels)
            values.append(transformer.series(series if is_ready else normalise(series)))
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
        of_unfinished = Encoder(self.schema.with_columns(unfinished.values()))
        encoded = of_unfinished._finish_columns([values[index] for index in unfinished], given)
        finished = iter(encoded.matrix.T)
        columns = [
            next(finished) if f.column in unfinished else values[f.column] for f in self.schema.features
        ]
        return Encoded(Columns(columns), encoded.warnings)

    def array(self, array: Array) -> Encoded:
        """Numbers, [n_rows, n_columns], in the schema's order. For a category they are levels."""
        if not self.takes_only_numbers:
            usual = self.usual_cells(array.ravel().tolist()) if len(array) <= FEW_ROWS else None
            return usual or self.frame(pl.DataFrame(list(map(pl.Series, self.names, array.T))))
        if not self._has_rules and np.count_nonzero(np.isfinite(array)) == array.size:
            return Encoded(array, [])
        return self._finish(array.astype(np.float64), lambda row, index: array[row, index])

    def usual_records(self, records: Sequence[dict[str, Any]]) -> Encoded | None:
        try:
            return self.usual_cells(list(chain.from_iterable(map(self._pick, records))))
        except KeyError:
            return None

    def usual_cells(self, cells: list[Any]) -> Encoded | None:
        """As `_cells`, for values of any type. None unless all are numbers, exact levels or missing."""
        if not self.has_usual:
            return None
        if (found := self._usual_numbers(cells)) is None:
            found = self._usual_numbers([np.nan if cell is None else cell for cell in cells])
        if found is None:
            return None
        matrix, is_finite = found
        if is_finite and not self._has_rules:
            return Encoded(matrix, [])
        return self._finish(matrix, lambda row, index: cells[row * len(self.names) + index])

    @cached_property
    def has_usual(self) -> bool:
        return None not in self._usual

    @cached_property
    def _usual(self) -> list[Any]:
        return [transformer.usual() for transformer in self._columns]

    def _usual_numbers(self, cells: list[Any]) -> tuple[Array, bool] | None:
        try:
            numbers = list(map(call, cycle(self._usual), cells)) if self._not_numeric else cells
            total = sum(numbers, 0.0)  # Only numbers add up to a float.
            return (self._pack(numbers), isfinite(total)) if isinstance(total, float) else None
        except (KeyError, TypeError, ArithmeticError, struct.error):
            return None

    def _pack(self, numbers: list[Any]) -> Array:
        """Unlike NumPy, struct refuses text and None instead of converting them by rules of its own."""
        matrix = np.empty((len(numbers) // len(self.names), len(self.names)))
        struct.pack_into(f"{len(numbers)}d", matrix.ravel().data, 0, *numbers)
        return matrix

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
        if columns == self.names:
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
        for transformer, (start, end) in zip(self._columns, pairwise(edges), strict=True):
            if start < end:
                own = order[start:end]
                try:
                    numbers[own] = transformer.values([cells.tokens[token] for token in own.tolist()])
                except InputError:  # It would name the wrong row.
                    return None
        return self._finish(cells.matrix(numbers), cells.token)

    def _require(self, given: Collection[str], holder: str) -> None:
        for name in self.names:
            if name not in given:
                hint = did_you_mean(name, set(given).difference(self.names))
                message = f"{holder} lacks column {name!r}.{hint} If its value is missing, send null."
                raise InputError("missing_column", message)

    def _cells(self, cells: list[Any]) -> Encoded:
        """Encode Python values, given row after row in the schema's order of columns."""
        if encoded := self.usual_cells(cells):
            return encoded
        width, numbers = len(self.names), cells.copy()
        for index, transformer in self._not_numeric:
            numbers[index::width] = transformer.values(cells[index::width])
        try:
            matrix = self._pack(numbers)
        except struct.error:
            numbers = [nan if number is None else number for number in numbers]
            for index, transformer in enumerate(self._columns):
                if transformer.column.type == "numeric" and not _are_numbers(numbers[index::width]):
                    numbers[index::width] = transformer.values(cells[index::width])
            matrix = self._pack(numbers)
        return self._finish(matrix, lambda row, index: cells[row * width + index])

    def _finish_columns(self, values: list[Floats], given: Mapping[str, pl.Series]) -> Encoded:
        return self._finish(Columns(values).matrix(), lambda row, index: given[self.names[index]][row])

    def _finish(self, matrix: NDArray[np.float64], cell: Callable[[int, int], object]) -> Encoded:
        """Report what is surprising in a matrix of columns, and make it a matrix of features."""
        warnings = []
        for marker in self._markers:
            matrix[(matrix == marker) & [column.type == "numeric" for column in self.schema.columns]] = nan
        if self._zeros:
            matrix[:, self._zeros] = without_zeros(matrix[:, self._zeros])
        if not np.isfinite(matrix).all():
            np.clip(matrix, -LARGEST, LARGEST, out=matrix)
            surprising = np.isnan(matrix).any(axis=0) & self._complete
            warnings += [_unseen_missing(self.names[index]) for index in np.flatnonzero(surprising)]
        if self._not_numeric and (unseen := matrix == UNSEEN).any():
            for index in np.flatnonzero(unseen.any(axis=0)).tolist():
                if (column := self.schema.columns[index]).levels is not None:
                    rows = np.flatnonzero(unseen[:, index])
                    matrix[rows, index] = column.unseen_code
                    if not column.is_identifier:
                        warnings.append(_unseen_level(column, cell(int(rows[0]), index), len(rows)))
        if self._expanding:
            numbers, matrix = matrix, matrix[:, self._sources]
            for index, first, transformer in self._expanding:
                for place, values in enumerate(transformer.expand(numbers[:, index]), first):
                    matrix[:, place] = values
        return Encoded(matrix, warnings)


def _picker(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but giving a tuple even for one key."""
    return itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)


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
    name, fault = column.name, "that was rare or not seen" if column.pools_rare else "not seen"
    treatment = "missing" if column.unseen_is_missing else "a level that no split lists"
    treatment = "the rare ones were" if column.pools_rare else treatment
    message = (
        f"Column {name!r} holds a level {fault} in training, such as {reprlib.repr(example)}, "
        f"in {n_rows:,} of the rows. It is treated as {treatment}."
    )
    return WarningMessage("unseen_level", message, name)
