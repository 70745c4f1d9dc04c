"""A thread that claims jobs, gives them to child processes and keeps their leases.

Jobs run one at a time, oldest first, in one warm child. While one takes a while, short jobs pass it in a
second child, shortest first. That child exists only when it is needed, since it costs as much memory as the
first. One that was wrongly taken for short goes back to the queue when it holds up a shorter one.
"""

import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from threading import Event, Thread

from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import DATABASE_ERRORS
from woodlot_server.core.logs import fields
from woodlot_server.jobs.child import Child, Tasks
from woodlot_server.jobs.queue import Claim, Queue
from woodlot_server.jobs.scheduling import SHORT_SECONDS

HEARTBEAT_SECONDS = 0.5
# Only for jobs that other processes queued or abandoned: our own call `wake`.
POLL_SECONDS = 0.5
# A job that cannot be handed back in this time, for want of a database, is left to lose its lease.
STOP_SECONDS = 10
# No job is passed before it has run this long, so a burst of small ones needs no second child.
HEAD_START_SECONDS = 0.5
# A job that passes another may run this long, however many wait for it.
TURN_SECONDS = 5
# Beside a job this long, starting the second child before it is needed costs next to nothing.
STANDBY_SECONDS = 30
# How long the second child outlives its use.
LINGER_SECONDS = 10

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
        # Not an Event, which could not be waited for together with the children's pipes.
        self._waker, self._woken = socket.socketpair()
        self._waker.setblocking(False)
        self._stopping = Event()
        self._children = [self._new_child()]
        self._running: dict[Child, Claim] = {}
        self._next_heartbeat = 0.0
        self._needed_two_at = 0.0
        self._thread = Thread(target=self._work, name="worker", daemon=True)
        self._thread.start()

    @property
    def is_warm(self) -> bool:
        return any(child.is_warm for child in self._children)

    def wake(self) -> None:
        with suppress(OSError):  # It has been woken already, or has stopped.
            self._waker.send(b"!")

    def begin_stopping(self) -> None:
        """Running jobs go back to the queue."""
        self._stopping.set()
        self.wake()

    def stop(self) -> None:
        self.begin_stopping()
        self._thread.join(STOP_SECONDS)
        for child in self._children:
            child.kill()
        self._waker.close()
        self._woken.close()

    def _work(self) -> None:
        while not self._stopping.is_set():
            pause = self._poll_seconds
            try:
                self._tend_children()
                self._start_job()
            except DATABASE_ERRORS:
                log.warning("The worker cannot reach the database, and will try again.")
                pause = 4 * POLL_SECONDS
            except Exception:
                log.exception("The worker cannot start jobs just now, and will try again.")
                pause = 10 * POLL_SECONDS
            try:
                self._supervise(pause)
            except Exception as error:
                log.warning("The worker has lost track of a job (%s).", type(error).__name__)
        with suppress(*DATABASE_ERRORS):
            for child in list(self._running):
                self._interrupt(child, grace=HEARTBEAT_SECONDS)

    def _tend_children(self) -> None:
        """Keep one child at rest, and two while a long job runs or a bloated child awaits its successor."""
        self._children = [child for child in self._children if child in self._running or child.is_alive()]
        idle = self._idle()
        if len(self._children) < 2:
            if not self._children or self._is_long_job_running() or any(child.is_bloated() for child in idle):
                self._add_child()
        elif bloated := next(filter(Child.is_bloated, idle), None):
            if all(child.is_warm for child in self._children):
                self._remove(bloated)
        elif self._running:
            if len(self._running) == 2 or self._is_long_job_running():
                self._needed_two_at = time.monotonic()
        elif time.monotonic() - self._needed_two_at > LINGER_SECONDS:
            self._remove(idle[-1])

    def _start_job(self) -> None:
        if not self._running:
            self._begin(self._idle()[0], self._queue.claim())
            return
        first, *passing = sorted(self._running, key=lambda child: self._running[child].job_id)
        ours = list(self._running.values())
        if passing:
            seconds, claim = passing[0].seconds_at_work(), self._running[passing[0]]
            if seconds > TURN_SECONDS and self._queue.has_shorter(min(seconds / 2, SHORT_SECONDS), ours):
                # Doubled each time, so that it soon counts as long.
                self._interrupt(passing[0], expected_seconds=2 * max(seconds, claim.expected_seconds or 0))
                self._add_child()
            return
        spare = next(iter(self._idle()), None)
        # The job that was passed has ended. The next in line goes first, or short ones could starve it.
        if spare and ours[0].is_out_of_turn and (older := self._queue.claim(before=ours[0].job_id)):
            self._begin(spare, older)
        elif first.seconds_at_work() > HEAD_START_SECONDS and self._queue.has_shorter(SHORT_SECONDS, ours):
            if not spare:
                self._add_child()
            elif spare.is_warm:  # Until then the first child may still be the quicker way.
                self._begin(spare, self._queue.claim_shorter(SHORT_SECONDS, ours))

    def _supervise(self, seconds: float) -> None:
        """Follow the running jobs until one ends, `wake` is called or the time is up."""
        deadline, n_running = time.monotonic() + seconds, len(self._running)
        while len(self._running) == n_running and (left := deadline - time.monotonic()) > 0:
            pipes = [child.pipe for child in self._running]
            ready = wait([self._woken, *pipes], min(left, HEARTBEAT_SECONDS))
            for child in [child for child in self._running if child.pipe in ready]:
                self._hear(child)
            if time.monotonic() >= self._next_heartbeat:
                self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
                for child in [child for child in self._running if not self._still_holds(child)]:
                    self._interrupt(child)
            if self._woken in ready:
                self._woken.recv(2**16)
                return

    def _begin(self, child: Child, claim: Claim | None) -> None:
        if claim:
            if not self._running:
                self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
            self._running[child] = claim
            child.begin(claim)

    def _hear(self, child: Child) -> None:
        try:
            if not child.has_finished():
                return
            del self._running[child]
        except (EOFError, ConnectionError):
            claim, cause = self._running.pop(child), child.cause_of_death()
            log.warning("A job's process %s.", cause, extra=fields(job_id=claim.job_id))
            self._queue.hand_back(claim, crash=cause)
        self._on_job_end()

    def _interrupt(self, child: Child, grace: float = 0.1, expected_seconds: float | None = None) -> None:
        claim = self._running.pop(child)
        with suppress(EOFError, ConnectionError):
            # The child may have ended the job itself a moment ago; then it is worth keeping warm.
            if child.has_finished(within=grace):
                self._on_job_end()
                return
        self._remove(child)
        self._queue.hand_back(claim, expected_seconds=expected_seconds)
        self._on_job_end()

    def _still_holds(self, child: Child) -> bool:
        claim = self._running[child]
        try:
            return self._queue.heartbeat(claim, child.progress.value, child.curve)
        except DATABASE_ERRORS:
            # Carrying on is safe: a job that was taken over meanwhile cannot publish.
            log.warning("A job's lease could not be renewed.", extra=fields(job_id=claim.job_id))
            return True

    def _is_long_job_running(self) -> bool:
        return any(
            child.is_warm and max(child.seconds_at_work(), claim.expected_seconds or 0) > STANDBY_SECONDS
            for child, claim in self._running.items()
        )

    def _idle(self) -> list[Child]:
        """The warm ones first, and of those the oldest."""
        idle = [child for child in self._children if child not in self._running]
        return sorted(idle, key=lambda child: not child.is_warm)

    def _add_child(self) -> None:
        if len(self._children) < 2:
            self._children = [*self._children, self._new_child()]
            self._needed_two_at = time.monotonic()

    def _remove(self, child: Child) -> None:
        self._children = [other for other in self._children if other is not child]
        child.kill()
