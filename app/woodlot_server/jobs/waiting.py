"""Starting jobs from a request, and holding the reply until they end."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, Query, Response
from starlette.concurrency import run_in_threadpool

from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import DATABASE_ERRORS
from woodlot_server.core.idempotency import is_keyed
from woodlot_server.core.routing import API, AlreadyAnsweredError, BackendDep, from_state
from woodlot_server.jobs import service
from woodlot_server.jobs.child import Tasks
from woodlot_server.jobs.scheduling import LONG, Scheduling
from woodlot_server.jobs.schemas import ACTIVE, Job, JobEvent
from woodlot_server.jobs.worker import Worker

# Only for jobs that end in another process's worker: ours tells us at once.
POLL_SECONDS = 0.2


class Jobs:
    """This process's worker, if it has one, and the requests that wait for a job."""

    def __init__(self, backend: Backend, tasks: Tasks | None) -> None:
        loop = asyncio.get_running_loop()
        self._backend = backend
        self._database = backend.database
        self._is_stopping = False
        self._next_end = asyncio.Event()
        self.worker = tasks and Worker(backend, tasks, lambda: loop.call_soon_threadsafe(self.wake_waiters))

    async def start(
        self,
        kind: str,
        payload: dict[str, Any],
        uses: Iterable[str],
        wait: float,
        scheduling: Scheduling = LONG,
    ) -> Response:
        """Queue a job and give the reply of a route declared with `**STARTS_JOB`."""
        job = await run_in_threadpool(service.submit, self._backend, kind, payload, uses, scheduling)
        return await self.reply(job, wait)

    async def reply(self, job: Job, wait: float) -> Response:
        next_end = self._next_end
        if self.worker:
            self.worker.wake()
        if wait:
            job = await self._wait(job, wait, next_end)
        status = 202 if job.status in ACTIVE else 200
        return Response(
            job.model_dump_json(), status, {"Location": f"{API}/jobs/{job.id}"}, "application/json"
        )

    async def get(self, job_id: str, wait: float) -> Job:
        next_end = self._next_end
        return await self._wait(await self._read(job_id), wait, next_end)

    async def follow(self, job_id: str) -> AsyncIterator[JobEvent]:
        """The job now and after each change, until it ends or the server stops."""
        last = None
        while not self._is_stopping and (last is None or last.status in ACTIVE):
            next_end = self._next_end
            with suppress(*DATABASE_ERRORS):  # The job outlasts an outage, so its stream does too.
                event = await run_in_threadpool(service.get_event, self._database, job_id)
                if event != last:
                    yield (last := event)
            if last is None or last.status in ACTIVE:
                await _pause(next_end, POLL_SECONDS)

    def begin_stopping(self) -> None:
        """Hand back the running jobs and answer those who wait, so that neither holds up the stop."""
        self._is_stopping = True
        self.wake_waiters()
        if self.worker:
            self.worker.begin_stopping()

    def wake_waiters(self) -> None:
        self._next_end.set()
        self._next_end = asyncio.Event()

    async def _wait(self, job: Job, seconds: float, next_end: asyncio.Event) -> Job:
        """`next_end` is taken before each read of the job, so an end just after the read is not missed."""
        deadline = time.monotonic() + seconds
        while job.status in ACTIVE and not self._is_stopping and (left := deadline - time.monotonic()) > 0:
            await _pause(next_end, min(left, POLL_SECONDS))
            next_end = self._next_end
            with suppress(*DATABASE_ERRORS):  # The job was accepted, and an error would say otherwise.
                job = await self._read(job.id)
        return job

    async def _read(self, job_id: str) -> Job:
        return await run_in_threadpool(service.get_job, self._database, job_id)


async def _pause(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


JobsDep = Annotated[Jobs, from_state("jobs")]
Wait = Annotated[
    float,
    Query(ge=0, le=86_400, description="Hold the reply until the job ends, for at most this many seconds."),
]


async def _replay(backend: BackendDep, jobs: JobsDep, wait: Wait = 0) -> None:
    """A retry skips the route's checks: what they look at may have been deleted since the first try."""
    if is_keyed() and (job := await run_in_threadpool(service.submitted_before, backend.database)):
        raise AlreadyAnsweredError(await jobs.reply(job, wait))


STARTS_JOB: dict[str, Any] = {
    "dependencies": [Depends(_replay)],
    "status_code": 202,
    "response_model": Job,
    "response_description": "The job is queued or running; `Location` names it.",
    "responses": {200: {"model": Job, "description": "The job ended within `wait`; see its `status`."}},
}
