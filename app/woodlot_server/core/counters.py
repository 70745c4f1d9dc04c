"""Counts that all the processes of one server add up.

Each process has a mapped file of its own, which stays when it dies, so no total ever falls. The files of
prometheus_client would do the same, but they grow as they are used, which kills a process on a full disk.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from itertools import product
from mmap import mmap
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

FOLDER_VARIABLE = "WOODLOT_COUNTERS_DIR"
BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
UNROUTED = ("", "unrouted")

Name = Literal["predicted_rows", "model_loads"]
NAMES: tuple[Name, ...] = get_args(Name)
# A count for each bound and one for longer times, then the sum of the times.
_WIDTH = len(BOUNDS) + 2


class Timings(NamedTuple):
    method: str
    route: str
    status: int
    counts: list[float]  # of the requests within each bound, and then of all
    seconds: float


class Counters:
    """Written only from the event loop. Every process must be given the same routes."""

    def __init__(self, routes: Sequence[tuple[str, str]] = (), folder: Path | None = None) -> None:
        series = product([UNROUTED, *sorted(set(routes))], map(int, HTTPStatus))
        self._starts = {(*route, status): len(NAMES) + i * _WIDTH for i, (route, status) in enumerate(series)}
        self._folder = folder
        size = 8 * (len(NAMES) + len(self._starts) * _WIDTH)
        self._values = memoryview(_map_file(folder, size) if folder else mmap(-1, size)).cast("d")

    def add(self, name: Name, amount: int = 1) -> None:
        self._values[NAMES.index(name)] += amount

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        start = self._starts.get((method, route, status)) or self._starts[(*UNROUTED, status)]
        self._values[start + bisect_left(BOUNDS, seconds)] += 1
        self._values[start + _WIDTH - 1] += seconds

    def totals(self) -> tuple[dict[Name, float], Iterator[Timings]]:
        parts = map(np.fromfile, self._folder.glob("*.counts")) if self._folder else [np.array(self._values)]
        total = np.sum(list(parts), axis=0)
        rows = total[len(NAMES) :].reshape(-1, _WIDTH)
        labels = list(self._starts)
        timings = (
            Timings(*labels[i], rows[i, :-1].cumsum().tolist(), float(rows[i, -1]))
            for i in np.flatnonzero(rows.any(axis=1))
        )
        return dict(zip(NAMES, total[: len(NAMES)].tolist(), strict=True)), timings


def _map_file(folder: Path, size: int) -> mmap:
    draft = folder / os.urandom(8).hex()
    draft.write_bytes(bytes(size))
    with draft.rename(draft.with_suffix(".counts")).open("r+b") as file:
        return mmap(file.fileno(), size)
