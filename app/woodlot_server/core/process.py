"""What each of the service's processes does when it starts, and when it comes to rest."""

import ctypes
import gc
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from threading import Thread
from types import FrameType

import psutil
import pyarrow as pa

from woodlot.compute.cache import KernelGroup, is_cached

log = logging.getLogger(__name__)


def on_stop_signal(callback: Callable[[], object]) -> None:
    """Call back on Ctrl-C and SIGTERM, as well as the handler that the web server has set."""
    for number in (signal.SIGINT, signal.SIGTERM):
        earlier = signal.getsignal(number)

        def handle(number: int, frame: FrameType | None, earlier: object = earlier) -> None:
            callback()
            if callable(earlier):
                earlier(number, frame)

        signal.signal(number, handle)


def die_with_parent() -> None:
    """End this process when the one that spawned it ends, even by `kill -9`."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        Thread(target=watch, name="parent-watch", daemon=True).start()


def load_kernels(name: KernelGroup, warm_up: Callable[[], None]) -> None:
    if not is_cached(name):
        log.info("Compiling the %s kernels for this CPU. Later starts load them from the cache.", name)
    started = time.monotonic()
    try:
        warm_up()
    except Exception:
        log.exception("The %s kernels could not be loaded.", name)
        raise
    # Numba leaves so many objects behind that a full collection would stall a request or a small job.
    gc.freeze()
    log.info("The %s kernels are ready after %.1f s.", name, time.monotonic() - started)


def release_memory() -> int:
    """Give freed memory back to the system, and tell how many bytes stay resident."""
    gc.collect()
    trim_heaps()
    return int(psutil.Process().memory_info().rss)


def trim_heaps() -> None:
    pa.default_memory_pool().release_unused()
    # glibc has a heap for each thread, and keeps all that was freed below a block still in use.
    # Other C libraries lack the call.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
