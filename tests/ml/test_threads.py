import signal
import threading
from concurrent.futures import CancelledError

import pytest

from harness.server import eventually
from woodlot.compute.threads import in_order, over_ranges, raise_if_cancelled


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def all_mapping_threads_end():
    """One that Ctrl-C caught as it was being started is not waited for, and ends a moment later."""
    # It cannot be joined while it starts, and Ctrl-C may leave it listed without ever starting it.
    return eventually(
        lambda: not any("woodlot-map" in t.name and t.is_alive() for t in threading.enumerate())
    )


def test_ctrl_c_drops_queued_work_and_ends_nested_work():
    started, stopped, all_running = [], [], threading.Barrier(4, action=press_ctrl_c)

    def until_cancelled(start, _):
        all_running.wait(60)
        for _ in range(60_000):
            try:
                raise_if_cancelled()
            except CancelledError:
                return stopped.append(start)
            threading.Event().wait(0.001)
        return None

    def work(item):
        started.append(item)
        over_ranges(until_cancelled, 2, 2)

    with pytest.raises(KeyboardInterrupt):
        list(in_order(work, range(100), 2))
    assert all_mapping_threads_end()
    assert sorted(started) == [0, 1]
    assert sorted(stopped) == [0, 0, 1, 1]
    # The pooled threads are reused, and have forgotten it.
    assert over_ranges(lambda start, _: raise_if_cancelled() or start, 4, 4) == [0, 1, 2, 3]
