"""Keep the library working in a forked process, as `multiprocessing`, Gunicorn and Celery make them.

Polars' threads do not survive a fork and cannot be started again, so a child whose parent has used them hangs
in its first parallel operation. Such a child has its calls made by a fresh Python process instead.
"""

import io
import os
import pickle
import re
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, ParamSpec, TypeVar
from weakref import WeakSet

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_THREADS = Path("/proc/self/task")
_POLARS_THREAD = re.compile(rb"polars-\d|async-executor|tokio")
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"


def fork_safe(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a public function that may use Polars. Its arguments and its result must pickle."""

    @wraps(function)
    def safe(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if _delegate is None:
            return function(*args, **keywords)
        result: Result = _delegate.call(safe, args, keywords)
        return result

    return safe


class Resident:
    """An object that is costly to copy, and which the fresh process therefore keeps between calls."""

    unpickled: ClassVar[tuple[str, ...]] = ()  # attributes that its pickle lacks, but that process needs


class _Delegate:
    """The fresh process. It starts at the first call, and ends when this process does."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._sent: WeakSet[Resident] = WeakSet()

    def call(self, function: Callable[..., Any], args: Any, keywords: Any) -> Any:
        with self._lock:
            # Taken over only if the call succeeds, for otherwise they may not have arrived.
            sent, self._sent = self._sent, WeakSet()
            request = _dumps((Path.cwd(), function, args, keywords), sent)
            process, connection = self._running = self._running or _start()
            try:
                connection.send(set(map(id, sent)))
                connection.send_bytes(request)
                result, error, warned = connection.recv()
                self._sent = self._sent if error else sent
            except BaseException as interruption:
                self._running = None
                connection.close()
                process.kill()
                if isinstance(interruption, EOFError | ConnectionError):
                    message = f"The process that works for this forked one ended with code {process.wait()}."
                    raise ChildProcessError(message) from None
                process.wait()
                raise
        for warning in warned:
            warnings.warn(warning, stacklevel=3)
        if error:
            raise error
        return result


def _dumps(value: object, sent: WeakSet[Resident] | None = None) -> memoryview:
    """`sent` are the objects that the receiver keeps. It gains those that are pickled."""
    file = io.BytesIO()
    pickler = _Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.sent = sent
    pickler.dump(value)
    return file.getbuffer()


class _Pickler(pickle.Pickler):
    sent: WeakSet[Resident] | None

    def reducer_override(self, value: Any) -> Any:
        import polars as pl  # Not at the top, since `import woodlot` must leave Polars unloaded.
        import pyarrow as pa

        if isinstance(value, Resident):
            state = {name: getattr(value, name) for name in value.unpickled}
            if self.sent is None:
                return *value.__reduce__(), state
            if value in self.sent:
                return _resident, (id(value),)
            self.sent.add(value)
            return _resident, (id(value), pickle.dumps(value)), state
        # Polars' own pickling needs its threads, and its Arrow stream does not.
        return (pl.from_arrow, (pa.table(value),)) if isinstance(value, pl.DataFrame) else NotImplemented


def _resident(key: int, pickled: bytes | None = None) -> Resident:
    if pickled:
        _residents[key] = pickle.loads(pickled)
    return _residents[key]


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    """Not by `multiprocessing`, which allows the workers of its pools no children."""
    ours, theirs = Pipe()
    with theirs:
        command = [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)]
        return subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True), ours


def serve(descriptor: int) -> None:
    """The main loop of the fresh process."""
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        while True:
            for key in _residents.keys() - connection.recv():
                del _residents[key]
            request, result, error = connection.recv_bytes(), None, None
            with warnings.catch_warnings(record=True, action="always") as warned:
                try:
                    folder, function, args, keywords = pickle.loads(request)
                    os.chdir(folder)
                    result = function(*args, **keywords)
                except Exception as raised:
                    error = raised
            connection.send_bytes(_dumps((result, error, [each.message for each in warned])))


def _has_polars_threads() -> bool:
    """Only Linux names a process's threads. Elsewhere they are taken to exist."""
    for thread in _THREADS.glob("*/comm"):
        with suppress(OSError):  # The thread has ended.
            if _POLARS_THREAD.match(thread.read_bytes()):
                return True
    return not _THREADS.exists()


def _before_fork() -> None:
    global _child_needs_delegate
    _child_needs_delegate = _delegate is not None or ("polars" in sys.modules and _has_polars_threads())


def _after_fork() -> None:
    global _delegate
    _delegate = _Delegate() if _child_needs_delegate else None


_residents: dict[int, Resident] = {}  # in the fresh process, by their ids in the forked one
_delegate: _Delegate | None = None
_child_needs_delegate = False
os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
