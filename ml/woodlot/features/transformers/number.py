"""Numbers, which stay as they are."""

from collections.abc import Callable, Sequence
from math import nan
from operator import pos
from typing import Any

import numpy as np
import polars as pl

from woodlot.features.column import ZERO, Column
from woodlot.features.transformers.base import LARGEST, Floats, Transformer
from woodlot.io.cells import require_read, row_number
from woodlot.io.numbers import marker_numbers, read_numbers
from woodlot.io.table import Rows, Table


class NumberTransformer(Transformer):
    def __init__(self, column: Column, missing: Sequence[str]) -> None:
        super().__init__(column, missing)
        self._markers = marker_numbers(missing)

    def usual(self) -> Callable[[Any], Any]:
        return pos

    def series(self, series: pl.Series) -> Floats:
        if not (dtype := series.dtype).is_numeric():
            if dtype == pl.Boolean:
                return series.cast(pl.Float32).to_numpy()
            text = self._text(series)
            # Outside a CSV file the decimal mark is a point, whatever the other rows hold.
            numbers = read_numbers(text, None, row_number, trust_points=True)
            series = require_read(text, numbers, "numeric", row_number)
        values = series.to_numpy()
        if values.dtype.kind != "f":
            values = values.astype(np.float32 if values.itemsize <= 2 else np.float64)
        return np.where(np.isin(values, self._markers), nan, values) if self._markers else values

    def stored(self, table: Table, rows: Rows | None, values: pl.Series | None) -> Floats:
        numbers = super().stored(table, rows, values)
        if values is not None and not values.dtype.is_integer() and np.isinf(numbers).any():
            numbers = np.clip(numbers, -LARGEST, LARGEST, dtype=np.float64)
        return without_zeros(numbers) if self.column.zero_is_missing else numbers


def without_zeros(values: Floats) -> Floats:
    return np.where(np.abs(values) <= ZERO, nan, values)
