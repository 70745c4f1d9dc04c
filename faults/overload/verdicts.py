"""The promises that an overloaded server keeps, beside giving each caller the right answer."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from faults.latency import ALLOWED_RATIO

CAP_BYTES = 2 * 10**9
MAX_RESTING_CORES = 0.2
SPARE_FILES = 30  # A pool may keep more connections, and a helper has a few pipes.


def of_memory(peak_bytes: int) -> Iterator[str]:
    if peak_bytes > CAP_BYTES:
        yield f"the server's processes took {peak_bytes / 1e6:,.0f} MB, of {CAP_BYTES / 1e6:,.0f}"


def p99_ratio(idle: Sequence[float], busy: Sequence[float]) -> float:
    return float(np.percentile(busy, 99) / np.percentile(idle, 99))


def of_latency(idle: Sequence[float], busy: Sequence[float]) -> Iterator[str]:
    if p99_ratio(idle, busy) > ALLOWED_RATIO:
        yield f"the predictions' p99 is over {ALLOWED_RATIO}× the idle one"


def of_log(lines: Iterable[dict[str, Any]], damaged_paths: Sequence[str]) -> Iterator[str]:
    """The log also has the statuses that no caller stayed to read, and the processes that died."""
    for line in lines:
        if line.get("status", 0) >= 500 and not line["path"].endswith(tuple(damaged_paths)):
            yield f"{line['method']} {line['path']} gave {line['status']}"
        elif line["message"].startswith(("A helper process", "A job's process", "A job failed")):
            yield f"the log says: {line['message']}"


def of_rest(cores: float, n_more_files: int) -> Iterator[str]:
    """Once every caller has gone."""
    if cores > MAX_RESTING_CORES:
        yield f"work goes on for callers who have left, on {cores:.1f} cores"
    if n_more_files > SPARE_FILES:
        yield f"{n_more_files} more files are open than before"
