"""How large a dataset is, found without opening it, and so what it takes to work on it."""

from typing import NamedTuple

from sqlalchemy import func, select

from woodlot_server.core.backend import Backend
from woodlot_server.core.effort import Effort
from woodlot_server.core.paging import Paging
from woodlot_server.datasets.orm import DatasetRow
from woodlot_server.datasets.service import object_key

# To open a table is to read its footer and check its file.
SECONDS_PER_COLUMN, SECONDS_PER_FILE_BYTE = 3e-5, 2e-10
SECONDS_PER_CELL = 5e-8
BYTES_PER_CELL, BYTES_PER_STORED_BYTE = 16, 4
# A larger table is read a few columns at a time.
MAX_HELD_CELLS = 2**24
BYTES_PER_ROW = 48
SECONDS_PER_LISTED_COLUMN, BYTES_PER_LISTED_COLUMN = 5e-6, 1000
N_COLUMNS = func.json_array_length(DatasetRow.details["columns"])


class Shape(NamedTuple):
    n_rows: int = 0
    n_columns: int = 0
    n_bytes: int = 0

    def reading(self, n_columns: int | None = None, n_rows: int | None = None) -> Effort:
        """The effort of opening the table, and reading that many columns and rows, or else all."""
        n_columns = self.n_columns if n_columns is None else min(n_columns, self.n_columns)
        n_rows = self.n_rows if n_rows is None else min(n_rows, self.n_rows)
        n_cells = n_rows * n_columns
        held = min(n_cells, MAX_HELD_CELLS)
        stored = self.n_bytes * held // max(1, self.n_rows * self.n_columns)  # Text may be long.
        opening = self.n_columns * SECONDS_PER_COLUMN + self.n_bytes * SECONDS_PER_FILE_BYTE
        return Effort(
            opening + n_cells * SECONDS_PER_CELL,
            held * BYTES_PER_CELL + stored * BYTES_PER_STORED_BYTE + n_rows * BYTES_PER_ROW,
        )


def shape_of(backend: Backend, dataset_id: str | None) -> Shape:
    """Empty if there is no such dataset, which the work itself will report."""
    counts = select(DatasetRow.details["n_rows"].as_integer(), N_COLUMNS)
    with backend.database.read() as session:
        row = session.execute(counts.where(DatasetRow.id == dataset_id)).first()
    return (
        Shape(row[0], row[1], backend.storage.size(object_key(dataset_id))) if row and dataset_id else Shape()
    )


def listing_effort(backend: Backend, paging: Paging) -> Effort:
    """A page describes every column of each of its datasets."""
    widths = select(N_COLUMNS).order_by(DatasetRow.id.desc()).limit(paging.limit + 1)
    with backend.database.read() as session:
        n_columns = sum(
            session.scalars(widths.where(DatasetRow.id < paging.cursor) if paging.cursor else widths)
        )
    return Effort(n_columns * SECONDS_PER_LISTED_COLUMN, n_columns * BYTES_PER_LISTED_COLUMN)
