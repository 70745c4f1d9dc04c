"""What every transformer does, and the defaults that most kinds of column share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.features.column import Column, Feature
from woodlot.features.rare import Observations
from woodlot.io.cells import bad_cell, normalise_text, row_number
from woodlot.io.table import ColumnInfo, Rows, Table
from woodlot.io.zones import as_text

Floats = NDArray[np.floating[Any]]

LARGEST = float(np.finfo(np.float64).max)


class Transformer(ABC):
    """Turns a column into features in two steps: each cell becomes one number, which `expand` may split up.

    The number is NaN for a missing value. Cells come as Python values, a series or a column of a table, and
    give the same number by each way.
    """

    # Whether it takes a table's column as values. If not, it reads the column itself.
    takes_series: ClassVar[bool] = True
    expands: ClassVar[bool] = False

    def __init__(self, column: Column, missing: Sequence[str]) -> None:
        self.column, self._missing = column, missing

    @classmethod
    def learns_from_values(cls, info: ColumnInfo) -> bool:
        """The table's header says all there is to know about most complete columns."""
        return cls.takes_series and info.n_missing > 0

    @classmethod
    def learn(
        cls, table: Table, name: str, rows: Rows | None, values: pl.Series | None, observations: Observations
    ) -> Column:
        return Column(
            name=name, type=table.types[name], has_missing=values is not None and values.has_nulls()
        )

    @classmethod
    def features(cls, column: Column, index: int) -> list[Feature]:
        return [Feature(column.name, index, column.levels)]

    @abstractmethod
    def series(self, series: pl.Series) -> Floats: ...

    def usual(self) -> Callable[[Any], Any] | None:
        """A quick function for one Python value. For any but the usual ones, it fails or gives no number."""
        return None

    def values(self, values: list[Any]) -> list[float]:
        """Python values are written out, and read as text."""
        self._require_single(values)
        # Adding 0 makes a boolean a number.
        text = [value if value is None or isinstance(value, str) else repr(value + 0) for value in values]
        numbers: list[float] = self.series(
            normalise_text(pl.Series(self.column.name, text, pl.String))
        ).tolist()
        return numbers

    def stored(self, table: Table, rows: Rows | None, values: pl.Series | None) -> Floats:
        """Final numbers, which may be read-only. `values` are given if it `takes_series`."""
        assert values is not None
        return self.series(values)

    def expand(self, numbers: Floats) -> Iterator[Floats]:
        """The values of each of its `features`."""
        yield numbers

    def _text(self, series: pl.Series) -> pl.Series:
        text = as_text(series)
        return text.replace(list(self._missing), None) if self._missing else text

    def _require_single(self, values: list[Any]) -> None:
        for row, value in enumerate(values):
            if not isinstance(value, str | int | float | None):
                raise bad_cell(row_number(row), self.column.name, value, "is not a single value.")
