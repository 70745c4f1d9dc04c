"""The CSV, Parquet or Arrow of a prediction request, as pieces for the encoder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import polars as pl

from woodlot.features.by_schema import read_frame, reader_warnings
from woodlot.features.encode import Encoded, Encoder
from woodlot.features.pieces import Pieces
from woodlot.io.body import Body, open_body
from woodlot.io.columnar import Extent, measure_columnar, read_parts
from woodlot.io.delimited import BYTES_PER_BLOCK_BYTE
from woodlot.io.infer import blank_markers
from woodlot.io.options import Limits, ReadOptions
from woodlot.io.source import GZIP, Source, open_source

# A value as it is read, as a float, in the matrix, and in the masks and copies that finishing it takes.
BYTES_PER_CELL = 32
_BYTES_PER_TEXT_BYTE = 4
_SECONDS_PER_CELL = 1e-8
_SECONDS_PER_CSV_BYTE = 1e-8
_BYTES_PER_CSV_ROW = 50


@dataclass(frozen=True)
class TableRequest:
    body: Body
    format: Literal["csv", "parquet", "arrow"]
    encoder: Encoder
    options: ReadOptions
    limits: Limits
    scratch: str | None
    piece_cells: int

    def pieces(self) -> Pieces:
        if self.format == "csv":
            return self._csv_pieces()
        with self._open() as source:
            extent = measure_columnar(source, self._names)
        n_cells = extent.n_rows * max(extent.n_columns, len(self.encoder.schema.features))
        # Numbers that arrive as they are used need only a few passes, which release the GIL.
        is_plain = self.format == "arrow" and extent.is_counted and n_cells <= len(self.body)
        seconds = 0 if is_plain else n_cells * _SECONDS_PER_CELL
        n_bytes = extent.n_bytes + min(n_cells, self.piece_cells) * BYTES_PER_CELL
        return Pieces(
            partial(self._read_columnar, extent), extent.n_rows, n_bytes, seconds, extent.is_counted
        )

    def _csv_pieces(self) -> Pieces:
        """A column's cells are typed together, as they show each other's decimal mark. They wait on disk."""
        size = len(self.body)
        if self.body[:2] == GZIP:
            with self._open() as source:
                size = source.file.seek(0, 2)
        n_rows = min(size // len(self._names), self.limits.max_rows)
        # Some columns, and beside them a block of text, the copies of one column, or a piece's matrix.
        held, block = (min(size * n, self.limits.held_bytes or size * n) for n in (8, BYTES_PER_BLOCK_BYTE))
        matrix = min(size // 2, self.piece_cells) * BYTES_PER_CELL
        n_bytes = held + max(block + n_rows * _BYTES_PER_CSV_ROW, matrix)
        return Pieces(self._read_csv, n_rows, n_bytes, size * _SECONDS_PER_CSV_BYTE, is_counted=False)

    def _read_csv(self) -> Iterator[Encoded]:
        with self._open() as source:
            yield from self._encode(read_frame(source, self.encoder.schema), source)

    def _read_columnar(self, extent: Extent) -> Iterator[Encoded]:
        with self._open() as source:
            for part in read_parts(source, self._names, extent, self.piece_cells):
                frame = pl.DataFrame([blank_markers(series, source.options.missing) for series in part])
                yield from self._encode(frame, source)

    def _encode(self, frame: pl.DataFrame, source: Source) -> Iterator[Encoded]:
        schema, names = self.encoder.schema, set(self._names)
        texts = (series for series in frame if series.dtype == pl.String and series.name in names)
        n_text_bytes = sum(int(text.str.len_bytes().cast(pl.Int64).sum()) for text in texts)
        n_cells = frame.height * len(schema.features) + n_text_bytes * _BYTES_PER_TEXT_BYTE // BYTES_PER_CELL
        step = max(1, frame.height * self.piece_cells // max(1, n_cells))
        for start in range(0, max(1, frame.height), step):
            rows, warnings = self.encoder.frame(frame.slice(start, step) if step < frame.height else frame)
            yield Encoded(rows, reader_warnings(source, schema) + warnings)
            source.release()

    @cached_property
    def _names(self) -> list[str]:
        return [column.name for column in self.encoder.schema.columns]

    @contextmanager
    def _open(self) -> Iterator[Source]:
        encoding = self.encoder.schema.encoding
        scratch = self.scratch if self.format == "csv" or self.body[:2] == GZIP else None
        with (
            open_body(self.body) as file,
            open_source(file, self.options, self.limits, self.format, scratch, encoding) as source,
        ):
            yield source
