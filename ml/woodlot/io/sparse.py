"""A table whose columns of numbers stay in a sparse matrix, and are made dense only a few at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.io.table import ColumnInfo, Rows, Table, normalise


class SparseTable(Table):
    def __init__(self, matrix: Any, names: Sequence[str], others: Table) -> None:
        """`matrix` is SciPy's, in compressed sparse column form and with no infinity. NaN is missing."""
        if not matrix.has_canonical_format:
            matrix = matrix.copy()  # It is the caller's.
            matrix.sum_duplicates()
        n_missing = np.diff(np.flatnonzero(np.isnan(matrix.data)).searchsorted(matrix.indptr)).tolist()
        own = (
            ColumnInfo(name=name, type="numeric", n_missing=n)
            for name, n in zip(names, n_missing, strict=True)
        )
        header = others.header.model_copy(update={"columns": (*own, *others.header.columns)})
        super().__init__(header, None, others.read(list(others.types)).to_dict())
        self._matrix, self._places = matrix, {name: place for place, name in enumerate(names)}
        self._is_kept = False

    def nonzeros(
        self, names: Sequence[str], rows: Rows | None
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """For each of these columns of the matrix: the places in `rows` that it lists, and their values."""
        matrix, places = self._matrix, [self._places[name] for name in names]
        if self._locate(rows)[1] is not None:
            matrix, places = matrix[:, places][rows], list(range(len(names)))
        for place in places:
            span = slice(matrix.indptr[place], matrix.indptr[place + 1])
            yield matrix.indices[span], matrix.data[span]

    def nonzero_shares(self, names: Sequence[str], rows: Rows) -> NDArray[np.float64]:
        """Of the rows, in each of these columns of the matrix."""
        return np.array([np.count_nonzero(values) for _, values in self.nonzeros(names, rows)]) / len(rows)

    def series(self, names: Sequence[str], rows: Rows | None = None) -> Iterator[pl.Series]:
        listed = self.nonzeros([name for name in names if name in self._places], rows)
        for name in names:
            if name in self._places:
                places, values = next(listed)
                dense = np.zeros(self.n_rows if rows is None else len(rows), values.dtype)
                dense[places] = values
                series = pl.Series(name, dense)
                yield normalise(series) if self.columns[name].n_missing else series
            else:
                yield from super().series([name], rows)

    def _load(self, names: Sequence[str], span: range) -> dict[str, pl.Series]:
        own = [name for name in names if name in self._places]
        return self._loaded | dict(zip(own, self.series(own), strict=True))
