"""Python threads for kernels, which release the GIL. Numba's own thread pool is never used.

Only the main thread hears Ctrl-C. A caller that stops waiting, for that or any other reason, therefore
cancels its work: what is queued never starts, and what runs ends at its next `raise_if_cancelled`.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import Context, ContextVar
from itertools import pairwise
from threading import Event
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Threads start on demand and are then reused. Callers bound their own use, and may nest.
_POOL_OPTIONS: dict[str, Any] = {"max_workers": 1024, "thread_name_prefix": "woodlot"}
POOL = ThreadPoolExecutor(**_POOL_OPTIONS)
# A forked child inherits no threads, but the pool would count the parent's as idle and start none.
os.register_at_fork(after_in_child=lambda: ThreadPoolExecutor.__init__(POOL, **_POOL_OPTIONS))

# An event for each call of `in_order` or `over_ranges` that this thread works for, however indirectly.
_CANCELLATIONS: ContextVar[tuple[Event, ...]] = ContextVar("cancellations", default=())


def raise_if_cancelled() -> None:
    if any(event.is_set() for event in _CANCELLATIONS.get()):
        raise CancelledError


def _submit(
    pool: ThreadPoolExecutor, cancelled: Event, work: Callable[..., Result], *args: Any
) -> Future[Result]:
    raise_if_cancelled()
    context = Context()
    context.run(_CANCELLATIONS.set, (*_CANCELLATIONS.get(), cancelled))
    return pool.submit(context.run, work, *args)


def _result(future: Future[Result]) -> Result:
    """A signal that comes just as a wait begins does not end that wait, so each wait is short."""
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()


def in_order(work: Callable[[Item], Result], items: Iterable[Item], n_threads: int) -> Iterator[Result]:
    """`map` on `n_threads` threads. Only a few items are taken ahead, so they may be large."""
    if n_threads == 1:
        for item in items:
            raise_if_cancelled()
            yield work(item)
        return
    pending: deque[Future[Result]] = deque()
    pool, cancelled = ThreadPoolExecutor(n_threads, thread_name_prefix="woodlot-map"), Event()
    try:
        for item in items:
            pending.append(_submit(pool, cancelled, work, item))
            if len(pending) > 2 * n_threads:
                yield _result(pending.popleft())
        while pending:
            yield _result(pending.popleft())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # First, or a freed thread would take the next item.
        cancelled.set()
        pool.shutdown()


def over_ranges(work: Callable[[int, int], Result], n_items: int, n_threads: int) -> list[Result]:
    """Call `work(start, stop)` on equal parts of `range(n_items)` at once; this thread takes the first."""
    if n_threads == 1:
        return [work(0, n_items)]
    first, *others = pairwise(n_items * part // n_threads for part in range(n_threads + 1))
    cancelled, futures = Event(), list[Future[Result]]()
    try:
        futures.extend(_submit(POOL, cancelled, work, *bounds) for bounds in others)
        return [work(*first), *map(_result, futures)]
    finally:
        cancelled.set()
        wait(futures)
