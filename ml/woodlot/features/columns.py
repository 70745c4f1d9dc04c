"""A matrix whose columns stay where they are, such as in the body of a request."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Columns:
    """Copying a large request whole would take about as long as predicting it, so it is read in tiles."""

    def __init__(self, columns: Sequence[NDArray[Any]], rows: range | None = None) -> None:
        self._columns, self._rows = columns, range(len(columns[0])) if rows is None else rows
        self.shape = len(self._rows), len(columns)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice) -> "Columns":
        return Columns(self._columns, self._rows[rows])

    def copy_to(self, out: NDArray[np.float64]) -> NDArray[np.float64]:
        """Fill a contiguous [n_columns, n_rows]."""
        rows = slice(self._rows.start, self._rows.stop)
        np.concatenate([column[rows] for column in self._columns], out=out.reshape(-1))
        return out

    def matrix(self) -> NDArray[np.float64]:
        return self.copy_to(np.empty(self.shape[::-1])).T


Matrix = NDArray[Any] | Columns
