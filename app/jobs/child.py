"""The process that runs jobs. It stays warm between them, and killing it is how a job is stopped."""

import multiprocessing
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from ctypes import c_bool, c_double
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from app.core.backend import Backend
from app.core.errors import translate
from app.core.process import configure_logging, die_with_parent
from app.core.settings import Settings
from app.jobs.queue import Claim, Publish, Queue

Report = Callable[[float], None]
# Does the work and stores its objects, but writes no row: it may be run again, or killed at any moment.
Task = Callable[[Backend, dict[str, Any], Report], Publish]


class Tasks(NamedTuple):
    """Module-level functions, which reach the child by name."""

    by_kind: Mapping[str, Task]
    warm_up: Callable[[], None]


class Child:
    def __init__(self, settings: Settings, tasks: Tasks) -> None:
        spawn = multiprocessing.get_context("spawn")  # A fork would inherit locks held by other threads.
        self.is_warm = spawn.RawValue(c_bool)
        self.progress = spawn.RawValue(c_double)
        self._pipe, far_end = spawn.Pipe()
        arguments = (settings, tasks, far_end, self.is_warm, self.progress)
        self._process = spawn.Process(target=_serve, args=arguments, name="woodlot-jobs", daemon=True)
        self._process.start()
        far_end.close()

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def begin(self, claim: Claim) -> None:
        self.progress.value = 0.0
        self._pipe.send(claim)

    def wait(self, seconds: float) -> bool:
        """Whether the job ended in this time. Raises EOFError or ConnectionError if the process died."""
        return self._pipe.poll(seconds) and bool(self._pipe.recv())

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def cause_of_death(self) -> str:
        self._process.join()
        if self._process.exitcode == -signal.SIGKILL:
            return "was killed, most likely for lack of memory"
        return f"ended with exit code {self._process.exitcode}"


def _serve(settings: Settings, tasks: Tasks, pipe: Connection, is_warm: c_bool, progress: c_double) -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent decides.
    configure_logging()
    backend = Backend(settings)
    queue = Queue(backend)
    tasks.warm_up()
    is_warm.value = True

    def report(fraction: float) -> None:
        progress.value = fraction

    with suppress(EOFError, ConnectionError):
        while claim := pipe.recv():
            kind, payload = queue.read(claim)
            try:
                queue.succeed(claim, tasks.by_kind[kind](backend, payload, report))
            except Exception as error:
                queue.fail(claim, translate(error))
            pipe.send(True)
