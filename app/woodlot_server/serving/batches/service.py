"""Reads a dataset a piece at a time, and writes each piece's predictions before it reads the next."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from woodlot.errors import InputError, WarningMessage
from woodlot.io.cells import row_number
from woodlot.io.table import Table, row_group_starts
from woodlot.model import Model
from woodlot_server.serving.batches.schemas import BatchRequest
from woodlot_server.serving.predict.replies import inert

PIECE_CELLS = 2**22
TRIAL_ROWS = 100

Piece = tuple[pl.DataFrame, list[WarningMessage]]


class Batch:
    def __init__(self, table: Table, model: Model, request: BatchRequest, n_threads: int) -> None:
        self._table, self._n_threads = table, n_threads
        self._model = model
        self._request = request
        self._features = model.features
        self._warnings: dict[tuple[str, str | None], WarningMessage] = {}
        self.n_rows = table.n_rows
        with table.parquet() as file:
            self.groups = range(file.num_row_groups)

    @property
    def warnings(self) -> list[WarningMessage]:
        return list(self._warnings.values())

    def check(self) -> None:
        """Refuse now what the columns or the first rows show to be wrong."""
        for name in self._features:
            self._table.require(name, "a feature of the model")
        for name in self._request.keep:
            self._table.require(name, "keep")
        next(self._predict_pieces(self.groups, TRIAL_ROWS), None)

    def predict(self, groups: Iterable[int]) -> Iterator[Piece]:
        """No piece spans two row groups, so the output is the same wherever each group is predicted."""
        width = len(self._model.schema.features) + len(self._request.keep) + len(self._model.classes or ())
        return self._predict_pieces(groups, max(1, PIECE_CELLS // (width + 1)))

    def write(self, pieces: Iterable[Piece], destination: Path, report: Callable[[float], None]) -> None:
        n_done, writer = 0, None
        with destination.open("wb") as file, ExitStack() as stack:
            for piece, warnings in pieces:
                for warning in warnings:
                    self._warnings.setdefault((warning.code, warning.column), warning)
                if self._request.format == "csv":
                    piece.write_csv(file, include_header=not n_done)
                else:
                    arrow = piece.to_arrow(compat_level=pl.CompatLevel.oldest())
                    writer = writer or stack.enter_context(pq.ParquetWriter(file, arrow.schema))
                    writer.write_table(arrow)
                n_done += piece.height
                report(n_done / self.n_rows)

    def _predict_pieces(self, groups: Iterable[int], n_rows: int) -> Iterator[Piece]:
        names = list(dict.fromkeys(self._features + self._request.keep))
        with self._table.parquet(pre_buffer=False) as file:
            starts = row_group_starts(file)
            for group in groups:
                start = starts[group]
                for batch in file.iter_batches(n_rows, [group], names):
                    yield self._predict(pl.DataFrame(batch), start)
                    start += batch.num_rows

    def _predict(self, piece: pl.DataFrame, start: int) -> Piece:
        try:
            encoded = self._model.encoder.frame(piece)
        except InputError as error:  # The encoder counts rows from the start of the piece.
            message = re.sub(r"^Row (\d+)", lambda row: row_number(start + int(row[1]) - 1), error.message)
            raise InputError(error.code, message) from None
        warnings = encoded.warnings
        if piece.height < self.n_rows:
            extent = f"This is about rows {start + 1:,} to {start + piece.height:,}; others may be alike."
            warnings = [replace(warning, message=f"{warning.message} {extent}") for warning in warnings]

        is_csv = self._request.format == "csv"
        predictions = self._model.predict_encoded(encoded, self._request.interval, self._n_threads)
        kept = [_widen(piece.get_column(name)) for name in self._request.keep]
        columns = [
            *(map(_inert_column, kept) if is_csv else kept),
            *predictions.to_polars(inert if is_csv else str),
        ]
        name, count = Counter(column.name for column in columns).most_common(1)[0]
        if count > 1:
            raise InputError("repeated_column", f"The output would have {name!r} twice. Take it out of keep.")
        return pl.DataFrame(columns), warnings


def _widen(column: pl.Series) -> pl.Series:
    """Storage narrows integers, and the output's types should not depend on how large they happen to be."""
    return column.cast(pl.Int64) if column.dtype.is_integer() and column.dtype != pl.UInt64 else column


def _inert_column(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        suspects = column.filter(column.str.contains(r"(^|[;\t\r\n])\s*[=+\-@]")).unique().to_list()
        column = column.replace(suspects, list(map(inert, suspects))) if suspects else column
    return column.alias(inert(column.name))
