"""Keeps a large table on disk while it is typed, so that memory holds about one column and not all."""

import mmap
from typing import IO, cast

import polars as pl
import pyarrow as pa

MEMORY_BYTES = 2**30
_WINDOW_BYTES = 2**28  # each mapping takes a file descriptor, so it serves many blocks
_TEXT_VIEW_BYTES = 16


class Spill:
    """What comes after the first `MEMORY_BYTES` goes to `file`, and is handed back as a view of it."""

    def __init__(self, file: IO[bytes] | None = None, held_bytes: int | None = None) -> None:
        self._room = min(held_bytes or MEMORY_BYTES, MEMORY_BYTES)
        self._file = file
        self._n_held = 0
        self._windows: list[mmap.mmap] = []
        self._window_start = 0

    def keep(self, columns: list[pl.Series]) -> list[pl.Series]:
        """The same columns, which are equally long. They stay readable when the file is closed."""
        if self._file is None or not columns:
            return columns
        if not self._windows:
            self._n_held += sum(map(_size, columns))
            if self._n_held <= self._room:
                return columns
        start = self._file.tell()
        frame = pl.DataFrame({str(index): series for index, series in enumerate(columns)})
        frame.write_ipc_stream(self._file, compat_level=pl.CompatLevel.newest())
        stored = pa.ipc.open_stream(self._view(self._file, start, self._file.tell())).read_all()
        views = cast(pl.DataFrame, pl.from_arrow(stored, rechunk=False))
        self.release()
        return [view.alias(series.name) for view, series in zip(views, columns, strict=True)]

    def replace(self, old: pl.Series, new: pl.Series) -> pl.Series:
        """Keep what was made from a kept column, unless it is that column still."""
        self.release()
        return old if new is old else self.keep([new])[0]

    def release(self) -> None:
        """Give back the pages that have been read. They return from the file when read again."""
        for window in self._windows:
            window.madvise(mmap.MADV_DONTNEED)

    def _view(self, file: IO[bytes], start: int, end: int) -> memoryview:
        if not self._windows or end > self._window_start + len(self._windows[-1]):
            self._window_start = start - start % mmap.ALLOCATIONGRANULARITY
            size = max(_WINDOW_BYTES, end - self._window_start)
            file.truncate(self._window_start + size)
            window = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ, offset=self._window_start)
            self._windows.append(window)
        return memoryview(self._windows[-1])[start - self._window_start : end - self._window_start]


def _size(series: pl.Series) -> int:
    return int(series.estimated_size()) + (series.dtype == pl.String) * _TEXT_VIEW_BYTES * len(series)
