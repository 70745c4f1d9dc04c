"""The process that the kill trial's processes are forked from. It has every module and kernel loaded."""

import gc
import multiprocessing
import os
import sys
from importlib import import_module
from multiprocessing import reduction
from typing import Any

from numba.core.dispatcher import Dispatcher

from woodlot.training.warm import warm_up

MODULES = ("faults.forks", "woodlot_server.main", "psycopg", "uvicorn", "uvloop", "pyarrow.parquet")


def _kernels_used() -> list[tuple[str, str, Any]]:
    warm_up()
    return [
        (module_name, name, signature)
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("woodlot.")
        for name, value in vars(module).items()
        if isinstance(value, Dispatcher) and not value.targetoptions.get("no_cpython_wrapper")
        for signature in value.signatures
    ]


def _load() -> None:
    for module in MODULES:
        import_module(module)
    # To train here would start Polars' threads, without which a fork would hang.
    reader, writer = multiprocessing.Pipe(duplex=False)
    if not (pid := os.fork()):
        try:
            writer.send(_kernels_used())
        finally:
            os._exit(0)
    writer.close()
    for module, name, signature in reader.recv():
        getattr(import_module(module), name).compile(signature)
    os.waitpid(pid, 0)
    gc.freeze()


def _receive_or_nothing(connection: Any, size: int, receive: Any = reduction.recvfds) -> list[int]:
    """A process that is killed as it asks for a fork would end the template. Its fork now ends instead."""
    try:
        return list(receive(connection, size))
    except (EOFError, ConnectionError):
        return [os.open(os.devnull, os.O_RDONLY), os.open(os.devnull, os.O_WRONLY)]


reduction.recvfds = _receive_or_nothing
os.setsid()  # Ctrl-C is for the trial, which then audits its servers before it stops them.
_load()
