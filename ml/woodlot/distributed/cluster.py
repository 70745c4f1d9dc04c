"""The coordinator's side: find the workers, give them a job, and start it again if one of them is lost."""

import logging
import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, wait
from concurrent.futures import Future as Outcome
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from distributed import Client, Future, KilledWorker

from woodlot.compute.peers import Item, Result
from woodlot.compute.threads import POOL
from woodlot.distributed import member
from woodlot.distributed.member import Assignment, Interrupted, Work
from woodlot.errors import ClusterError
from woodlot.learn.context import Progress

ANSWER_SECONDS = 10  # for the scheduler
WORKER_SECONDS = 30  # for a worker to appear, to answer, or to send its next heartbeat
WATCH_SECONDS = 0.25
MAX_ATTEMPTS = 4
ITEMS_AHEAD = 2  # for each of the cluster's threads

log = logging.getLogger(__name__)


class ImpatientClient(Client):  # type: ignore[misc]
    """Dask's own waits for ever on a scheduler that accepts the connection and then says nothing."""

    def start(self, **options: Any) -> None:
        try:
            super().start(callback_timeout=ANSWER_SECONDS, **options)
        except TimeoutError:
            self.close(ANSWER_SECONDS)
            raise


class Cluster:
    """Closing it, or the death of its process, makes the scheduler cancel its tasks."""

    def __init__(self, scheduler: str) -> None:
        self._scheduler = scheduler
        self._heard: dict[str, tuple[float, float]] = {}  # each worker's last heartbeat, and when we saw it
        try:
            self._client = ImpatientClient(scheduler, timeout=ANSWER_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise self._unreachable() from error

    def close(self) -> None:
        with suppress(TimeoutError):
            self._client.close(ANSWER_SECONDS)

    def together(self, work: Work, report: Progress) -> Any:
        """Run `work` on all the workers at once, as peers, and give the first one's result."""
        events: deque[tuple[str, float, Any]] = deque()
        self._client.subscribe_topic(member.TOPIC, lambda event: events.append(event[1]))
        for _ in range(MAX_ATTEMPTS):
            outcome = self._attempt(work, events, report)
            if not isinstance(outcome, Interrupted):
                return outcome
            log.warning("The job was interrupted on the cluster. %s", outcome.reason)
        raise _unstable(f"The job was interrupted {MAX_ATTEMPTS} times. The last cause: {outcome.reason}")

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """A task for each item, and their results in order. Dask repeats those of a lost worker."""
        workers, pending = self._wait_for_workers(), deque[Future]()
        self._check_versions(list(workers))
        for item in items:
            pending.append(self._client.submit(member.do_alone, member.fingerprint(), work, item, pure=False))
            if len(pending) > ITEMS_AHEAD * sum(workers.values()):
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _attempt(self, work: Work, events: deque[tuple[str, float, Any]], report: Progress) -> Any:
        workers, job = sorted(self._wait_for_workers()), secrets.token_hex(8)
        self._check_versions(workers)
        listening = self._ask(workers, member.open_listener, job)
        if absent := [worker for worker in workers if worker not in listening]:
            return Interrupted(f"The worker {absent[0]} did not answer.")
        addresses = [tuple(listening[worker]) for worker in workers]
        assignment = Assignment(job, member.fingerprint(), addresses, secrets.token_bytes(32), work)
        futures = [
            self._client.submit(
                member.run_rank, assignment, rank, key=f"woodlot-{job}-{rank}", workers=[worker]
            )
            for rank, worker in enumerate(workers)
        ]
        outcomes, deadline = [POOL.submit(future.result) for future in futures], math.inf
        try:
            while True:
                done, unfinished = wait(outcomes, WATCH_SECONDS)
                while events:
                    if (event := events.popleft())[0] == job:
                        report(*event[1:])
                if lost := set(workers) - set(self._live_workers()):
                    return Interrupted(f"The worker {min(lost)} was lost.")
                if not unfinished:
                    return _first_outcome(outcomes)
                # A worker that is short of memory may never begin, and the others then give up.
                if any(each.exception() or isinstance(each.result(), Interrupted) for each in done):
                    deadline = min(deadline, time.monotonic() + WORKER_SECONDS)
                if time.monotonic() > deadline:
                    return _first_outcome([each for each in outcomes if each in done])
        finally:
            for future in futures:
                future.release()

    def _result(self, future: Future) -> Any:
        """On a thread, because a timeout of Dask's would also begin the transfer again."""
        fetching = POOL.submit(future.result)
        while not wait([fetching], WORKER_SECONDS / 10).done:
            self._wait_for_workers()
        try:
            return fetching.result()
        except CancelledError:
            self._wait_for_workers()
            raise _unstable("The scheduler cancelled a part of the job.") from None
        except KilledWorker:
            raise _unstable("Several workers died on one part of the job.") from None

    def _wait_for_workers(self) -> dict[str, int]:
        deadline = time.monotonic() + WORKER_SECONDS
        while not (workers := {address: n for address, n in self._live_workers().items() if n}):
            if time.monotonic() > deadline:
                message = (
                    f"The Dask scheduler has had no worker for {WORKER_SECONDS} seconds, or only those that "
                    "are paused for lack of memory. Start one."
                )
                raise ClusterError("cluster_empty", message)
            time.sleep(WATCH_SECONDS)
        return workers

    def _live_workers(self) -> dict[str, int]:
        """Their addresses and threads: none while paused. Dask bears with a frozen one for five minutes."""
        client = self._client
        if client.status != "running":
            raise self._unreachable()
        try:
            workers = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=ANSWER_SECONDS)[
                "workers"
            ]
        except (OSError, RuntimeError, CancelledError) as error:
            raise self._unreachable() from error
        now = time.monotonic()
        for address, worker in workers.items():
            if self._heard.get(address, (None,))[0] != worker["last_seen"]:
                self._heard[address] = worker["last_seen"], now
        return {
            address: worker["nthreads"] * (worker["status"] == "running")
            for address, worker in workers.items()
            if now - self._heard[address][1] < WORKER_SECONDS
        }

    def _check_versions(self, workers: list[str]) -> None:
        """First by means that a worker has whichever Woodlot it has, or none."""
        for label, function, arguments in (
            ("Woodlot", version, ["woodlot"]),
            ("build", member.fingerprint, []),
        ):
            ours = function(*arguments)
            for worker, theirs in self._ask(workers, function, *arguments).items():
                if theirs != ours:
                    found = "no usable Woodlot" if isinstance(theirs, Exception) else f"{label} {theirs}"
                    raise member.mismatch(worker, found, f"{label} {ours}")

    def _ask(self, workers: list[str], function: Any, *arguments: Any) -> dict[str, Any]:
        """The answers or errors of those that can be reached."""
        try:
            answers = self._client.run(
                function, *arguments, workers=workers, on_error="return", callback_timeout=WORKER_SECONDS
            )
        except OSError:
            return {}
        return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}

    def _unreachable(self) -> ClusterError:
        message = (
            f"The Dask scheduler at {self._scheduler} does not answer. Start it, or correct its address."
        )
        return ClusterError("cluster_unreachable", message)


def _first_outcome(outcomes: list[Outcome[Any]]) -> Any:
    """One worker's error interrupts all the others, and is the cause that matters."""
    try:
        results = [outcome.result() for outcome in outcomes]
    except (KilledWorker, CancelledError):
        return Interrupted("A worker was lost.")
    return next((result for result in results if isinstance(result, Interrupted)), results[0])


def _unstable(cause: str) -> ClusterError:
    return ClusterError(
        "cluster_unstable", f"{cause} See the workers' logs; they may have run out of memory."
    )
