"""The process that runs jobs. It stays warm between them, and killing it is how a job is stopped."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from ctypes import Structure, c_bool, c_double
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import DATABASE_ERRORS, translate
from woodlot_server.core.logs import configure_logging
from woodlot_server.core.process import die_with_parent, release_memory
from woodlot_server.core.settings import Settings
from woodlot_server.jobs.queue import Claim, Publish, Queue
from woodlot_server.jobs.report import Point
from woodlot_server.jobs.report import Report as Report

SPAWN = multiprocessing.get_context("spawn")  # A fork would inherit locks held by other threads.
OUTAGES = ("database_unavailable", "storage_unavailable")
PAUSE_SECONDS = 1
# Jobs that follow each other more closely than this reuse each other's memory.
REST_SECONDS = 1
# A child that rests on this much more than when it was new is replaced.
MAX_GROWTH_BYTES = 150 * 2**20

# Does the work and stores its objects, but writes no row: it may be run again, or killed at any moment.
Task = Callable[[Backend, dict[str, Any], Report], Publish]


class Tasks(NamedTuple):
    """Module-level functions, which reach the child by name."""

    by_kind: Mapping[str, Task]
    warm_up: Callable[[], None]


class Vitals(Structure):
    """What a child writes and its parent reads, in shared memory."""

    _fields_ = (("warm_since", c_double), ("is_bloated", c_bool))


class Child:
    def __init__(self, settings: Settings, tasks: Tasks) -> None:
        self.progress = SPAWN.RawValue(c_double)
        self.curve: list[Point] = []
        self.pipe, far_end = SPAWN.Pipe()
        self._vitals = SPAWN.RawValue(Vitals)
        self._begun_at = 0.0
        arguments = (settings, tasks, far_end, self._vitals, self.progress)
        self._process = SPAWN.Process(target=_serve, args=arguments, name="woodlot-jobs", daemon=True)
        self._process.start()
        far_end.close()

    @property
    def is_warm(self) -> bool:
        return bool(self._vitals.warm_since)

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def is_bloated(self) -> bool:
        """Whether it rests on memory that only its end would give back."""
        return bool(self._vitals.is_bloated)

    def seconds_at_work(self) -> float:
        """On its latest job, without the wait for its kernels."""
        return float(time.monotonic() - max(self._begun_at, self._vitals.warm_since)) if self.is_warm else 0.0

    def begin(self, claim: Claim) -> None:
        self.progress.value, self.curve, self._begun_at = 0.0, [], time.monotonic()
        with suppress(ConnectionError):  # `has_finished` will tell.
            self.pipe.send(claim)

    def has_finished(self, within: float = 0) -> bool:
        """Whether the job has ended. Raises EOFError or ConnectionError if the process died."""
        deadline = time.monotonic() + within
        while self.pipe.poll(max(0, deadline - time.monotonic())):
            if (curve := self.pipe.recv()) is None:
                return True
            self.curve = curve
        return False

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def cause_of_death(self) -> str:
        self._process.join()
        if self._process.exitcode == -signal.SIGKILL:
            return "was killed, most likely for lack of memory"
        return f"ended with exit code {self._process.exitcode}"


def _serve(settings: Settings, tasks: Tasks, pipe: Connection, vitals: Vitals, progress: c_double) -> None:
    die_with_parent()
    for number in (signal.SIGINT, signal.SIGTERM):  # They may reach the whole group; the parent decides.
        signal.signal(number, signal.SIG_IGN)
    os.nice(settings.job_niceness)  # Predictions come first. Threads started from here on inherit it.
    with suppress(OSError):  # When memory runs out, Linux is to kill the job rather than the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    configure_logging(settings.log_level)
    backend = Backend(settings)
    tasks.warm_up()
    warm_bytes = release_memory()
    vitals.warm_since = time.monotonic()
    with suppress(EOFError, ConnectionError):
        while claim := pipe.recv():
            _run(backend, tasks, claim, Report(progress, pipe.send))
            pipe.send(None)
            if not pipe.poll(REST_SECONDS):
                vitals.is_bloated = release_memory() > warm_bytes + MAX_GROWTH_BYTES


def _run(backend: Backend, tasks: Tasks, claim: Claim, report: Report) -> None:
    queue = Queue(backend)
    try:
        with backend.objects.using():
            publish = tasks.by_kind[claim.kind](backend, claim.payload, report)
            _insist(lambda: queue.succeed(claim, publish, report.curve))
    except Exception as error:
        problem = translate(error)
        if problem.code in OUTAGES:
            time.sleep(PAUSE_SECONDS)
        end = queue.interrupt if problem.code in OUTAGES else queue.fail
        _insist(lambda: end(claim, problem))


def _insist(write: Callable[[], None]) -> None:
    """Outlast a database outage. Writing twice is safe, as the first write ends the claim."""
    while True:
        try:
            return write()
        except DATABASE_ERRORS:
            time.sleep(PAUSE_SECONDS)
