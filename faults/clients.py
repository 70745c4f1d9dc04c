"""Callers that go on working while things happen to the server."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event


@contextmanager
def repeating(*steps: Callable[[], object], pause: float = 0) -> Iterator[Event]:
    """Repeat each step in a thread of its own, until the event is set or the block ends.

    Each then finishes the turn that it is in.
    """
    stop = Event()

    def repeat(step: Callable[[], object]) -> None:
        step()
        while not stop.wait(pause):
            step()

    with ThreadPoolExecutor(len(steps)) as pool:
        running = [pool.submit(repeat, step) for step in steps]
        try:
            yield stop
        finally:
            stop.set()
        for each in running:
            each.result()
