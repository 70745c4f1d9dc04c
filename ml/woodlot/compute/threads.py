"""Python threads for kernels, which release the GIL. Numba's own thread pool is never used."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Threads start on demand and are then reused. Callers bound their own use, and may nest.
POOL = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="woodlot")


def available_threads(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The CPUs that this process may use: a container sees all of its host's, whatever its quota."""
    n_cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        if all((cgroup / name).exists() for name in names):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota not in ("max", "-1"):
                return min(n_cpus, math.ceil(int(quota) / int(period)))
    return n_cpus


def in_order(work: Callable[[Item], Result], items: Iterable[Item], n_threads: int) -> Iterator[Result]:
    """`map` on `n_threads` threads. Only a few items are taken ahead, so they may be large."""
    if n_threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(n_threads, thread_name_prefix="woodlot") as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def over_ranges(work: Callable[[int, int], Result], n_items: int, n_threads: int) -> list[Result]:
    """Call `work(start, stop)` on equal parts of `range(n_items)` at once; this thread takes the first."""
    if n_threads == 1:
        return [work(0, n_items)]
    first, *others = pairwise(n_items * part // n_threads for part in range(n_threads + 1))
    futures = [POOL.submit(work, *bounds) for bounds in others]
    try:
        return [work(*first), *(future.result() for future in futures)]
    finally:
        wait(futures)
