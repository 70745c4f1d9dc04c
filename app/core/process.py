"""What each of the service's processes does when it starts."""

import gc
import logging
import multiprocessing
import os
import time
from collections.abc import Callable
from threading import Thread

from ml.compute.jit import KernelGroup, is_cached

log = logging.getLogger(__name__)


def configure_logging() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("alembic").setLevel(logging.WARNING)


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
