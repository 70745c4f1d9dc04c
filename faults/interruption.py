import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# `timeout` sends its signal to a command and again to its group.
REPEAT_SECONDS = 1


@contextmanager
def deferred_interruption() -> Iterator[Event]:
    """The first stop signal only sets the event."""
    interrupted, first_at = Event(), 0.0

    def handle(*_: object) -> None:
        nonlocal first_at
        if not interrupted.is_set():
            first_at = time.monotonic()
            interrupted.set()
        elif time.monotonic() > first_at + REPEAT_SECONDS:
            raise KeyboardInterrupt

    earlier = {number: signal.signal(number, handle) for number in STOP_SIGNALS}
    try:
        yield interrupted
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
