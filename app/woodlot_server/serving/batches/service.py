"""Reads a dataset a piece at a time, and writes each piece's predictions before it reads the next."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from woodlot.errors import InputError, WarningMessage
from woodlot.features.conform import conform, reads_names_anew, require_features
from woodlot.features.pieces import renumbered
from woodlot.io.table import Table, row_group_starts
from woodlot.model import Model
from woodlot_server.datasets.service import quick_check
from woodlot_server.serving.batches.kept import Kept
from woodlot_server.serving.batches.schemas import BatchRequest
from woodlot_server.serving.predict.replies import inert

PIECE_CELLS = 2**22
TRIAL_ROWS = 100

Piece = tuple[pl.DataFrame, list[WarningMessage]]


class Batch:
    """`table` is a saved one, as the model reads it."""

    def __init__(
        self,
        table: Table,
        model: Model,
        request: BatchRequest,
        n_threads: int,
        warnings: Iterable[WarningMessage] = (),
    ) -> None:
        self._table, self._n_threads = table, n_threads
        self._model = model
        self._request = request
        self._features = model.features
        self._warnings = {(warning.code, warning.column): warning for warning in warnings}
        self.n_rows = table.n_rows
        with table.parquet() as file:
            self.groups = range(file.num_row_groups)

    @property
    def warnings(self) -> list[WarningMessage]:
        return list(self._warnings.values())

    def trial(self) -> Piece:
        return next(self._predict_pieces(self.groups, TRIAL_ROWS))

    def predict(self, groups: Iterable[int]) -> Iterator[Piece]:
        """No piece spans two row groups, so the output is the same wherever each group is predicted."""
        width = len(self._model.schema.features) + len(self._request.keep) + len(self._model.classes or ())
        return self._predict_pieces(groups, max(1, PIECE_CELLS // (width + 1)))

    def write(
        self, pieces: Iterable[Piece], kept: Kept, destination: Path, report: Callable[[float], None]
    ) -> None:
        n_done, writer = 0, None
        with destination.open("wb") as file, ExitStack() as stack:
            for predictions, warnings in pieces:
                columns = [*kept.rows(n_done, predictions.height), *predictions]
                _require_distinct([column.name for column in columns])
                piece = pl.DataFrame(columns)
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
        with self._table.parquet(pre_buffer=False) as file:
            starts = row_group_starts(file)
            for group in groups:
                start = starts[group]
                for batch in file.iter_batches(n_rows, [group], self._features):
                    yield self._predict(pl.DataFrame(batch), start)
                    start += batch.num_rows

    def _predict(self, piece: pl.DataFrame, start: int) -> Piece:
        try:
            encoded = self._model.encoder.frame(piece)
        except InputError as error:
            raise renumbered(error, start) from None
        warnings = encoded.warnings
        if piece.height < self.n_rows:
            extent = f"This is about rows {start + 1:,} to {start + piece.height:,}; others may be alike."
            warnings = [replace(warning, message=f"{warning.message} {extent}") for warning in warnings]

        is_csv = self._request.format == "csv"
        predictions = self._model.predict_encoded(encoded, self._request.interval, self._n_threads)
        return predictions.to_polars(inert if is_csv else str), warnings


def open_batch(dataset: Table, model: Model, request: BatchRequest, n_threads: int, scratch: Path) -> Batch:
    """If the model reads the dataset's file differently, its rows are saved at `scratch`."""
    table, warnings = conform(dataset, model.schema, every_row=True)
    if table is not dataset:
        table.save(scratch)
        table = Table.open(scratch)
    return Batch(table, model, request, n_threads, warnings)


def check_batch(dataset: Table, model: Model, request: BatchRequest, scratch: Path) -> None:
    """Refuse now what the columns or the first rows show to be wrong."""
    if not reads_names_anew(dataset, model.schema):
        require_features(dataset, model.schema)
        for name in request.keep:
            dataset.require(name, "keep")
    with quick_check(dataset):
        predictions, _ = open_batch(dataset, model, request, 1, scratch).trial()
        _require_distinct(
            [*map(inert if request.format == "csv" else str, request.keep), *predictions.columns]
        )


def _require_distinct(names: Sequence[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError("repeated_column", f"The output would have {name!r} twice. Take it out of keep.")
