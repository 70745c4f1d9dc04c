"""A thread that claims one job at a time, gives it to the child process and keeps its lease."""

import logging
from collections.abc import Callable
from functools import partial
from threading import Event, Thread

from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import DATABASE_ERRORS
from woodlot_server.core.logs import fields
from woodlot_server.jobs.child import Child, Tasks
from woodlot_server.jobs.queue import Claim, Queue

HEARTBEAT_SECONDS = 0.5
# Only for jobs that other processes queued or abandoned: our own call `wake`.
POLL_SECONDS = 0.5
# A job that cannot be handed back in this time, for want of a database, is left to lose its lease.
STOP_SECONDS = 10

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        backend: Backend,
        tasks: Tasks,
        on_job_end: Callable[[], object] = lambda: None,
        poll_seconds: float = POLL_SECONDS,
    ) -> None:
        self._poll_seconds = poll_seconds
        self._queue = Queue(backend)
        self._new_child = partial(Child, backend.settings, tasks)
        self._on_job_end = on_job_end
        self._woken = Event()
        self._stopping = Event()
        self._child = self._new_child()
        self._thread = Thread(target=self._work, name="worker", daemon=True)
        self._thread.start()

    @property
    def is_warm(self) -> bool:
        return bool(self._child.is_warm.value)

    def wake(self) -> None:
        self._woken.set()

    def begin_stopping(self) -> None:
        """A running job goes back to the queue."""
        self._stopping.set()
        self.wake()

    def stop(self) -> None:
        self.begin_stopping()
        self._thread.join(STOP_SECONDS)
        self._child.kill()

    def _work(self) -> None:
        while not self._stopping.is_set():
            try:
                self._take_turn()
            except DATABASE_ERRORS:
                log.warning("The worker cannot reach the database, and will try again.")
                self._stopping.wait(4 * POLL_SECONDS)
            except Exception:
                log.exception("The worker cannot run jobs just now, and will try again.")
                self._stopping.wait(10 * POLL_SECONDS)

    def _take_turn(self) -> None:
        if not self._child.is_alive():
            self._child = self._new_child()
        self._woken.clear()
        claim = self._queue.claim()
        if claim is None:
            self._woken.wait(self._poll_seconds)
            return
        try:
            self._supervise(claim)
        except (EOFError, ConnectionError):
            cause = self._child.cause_of_death()
            log.warning("A job's process %s.", cause, extra=fields(job_id=claim.job_id))
            self._queue.hand_back(claim, crash=cause)
        except Exception:
            self._child.kill()  # It may still be at work, and must not be given a second job.
            raise
        self._on_job_end()

    def _supervise(self, claim: Claim) -> None:
        self._child.begin(claim)
        while not self._child.wait(HEARTBEAT_SECONDS):
            if self._stopping.is_set() or not self._still_holds(claim):
                # The child may have ended the job itself a moment ago; then it is worth keeping warm.
                if not self._child.wait(0.1):
                    self._child.kill()
                    self._queue.hand_back(claim)
                return

    def _still_holds(self, claim: Claim) -> bool:
        try:
            return self._queue.heartbeat(claim, self._child.progress.value, self._child.curve)
        except DATABASE_ERRORS:
            # Carrying on is safe: a job that was taken over meanwhile cannot publish.
            log.warning("A job's lease could not be renewed.", extra=fields(job_id=claim.job_id))
            return True
