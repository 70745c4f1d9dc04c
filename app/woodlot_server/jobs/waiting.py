"""Starting jobs from a request, and holding the reply until they end."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import DATABASE_ERRORS
from woodlot_server.core.idempotency import is_keyed
from woodlot_server.core.leaving import while_caller_waits
from woodlot_server.core.routing import API, AlreadyAnsweredError, BackendDep
from woodlot_server.jobs import service
from woodlot_server.jobs.child import Tasks
from woodlot_server.jobs.scheduling import LONG, Scheduling
from woodlot_server.jobs.schemas import ACTIVE, Job, JobEvent
from woodlot_server.jobs.watching import Watcher
from woodlot_server.jobs.worker import Worker


class Jobs:
    """This process's worker, if it has one, and its watch on the jobs that requests wait for."""

    def __init__(self, backend: Backend, tasks: Tasks | None) -> None:
        loop, self.watcher = asyncio.get_running_loop(), Watcher(backend.database)
        self.worker = tasks and Worker(backend, tasks, lambda: loop.call_soon_threadsafe(self.watcher.wake))

    def begin_stopping(self) -> None:
        """Hand back the running jobs and answer those who wait, so that neither holds up the stop."""
        self.watcher.stop()
        if self.worker:
            self.worker.begin_stopping()


class Waiter:
    """Belongs to one request. Its wait ends if the caller leaves, and the job goes on."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._backend: Backend = request.state.backend
        jobs: Jobs = request.state.jobs
        self.worker, self.watcher = jobs.worker, jobs.watcher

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
        if self.worker:
            self.worker.wake()
        job = await self._wait(job, wait)
        status = 202 if job.status in ACTIVE else 200
        return Response(
            job.model_dump_json(), status, {"Location": f"{API}/jobs/{job.id}"}, "application/json"
        )

    async def get(self, job_id: str, wait: float) -> Job:
        return await self._wait(
            await run_in_threadpool(service.get_job, self._backend.database, job_id), wait
        )

    async def follow(self, job_id: str) -> AsyncIterator[JobEvent]:
        """The job now and after each change, until it ends or the server stops."""
        with self.watcher.watch(job_id) as watched:
            while True:
                next_change, has_ended = watched.next_change, watched.ended.is_set()
                if watched.latest:
                    yield watched.latest
                if has_ended:
                    return
                await next_change.wait()

    async def _wait(self, job: Job, seconds: float) -> Job:
        if not seconds or job.status not in ACTIVE:
            return job
        with self.watcher.watch(job.id) as watched, suppress(TimeoutError):
            async with while_caller_waits(self._request), asyncio.timeout(seconds):
                await watched.ended.wait()
        if watched.latest and watched.latest.status not in ACTIVE:
            return Job.model_validate(dict(watched.latest))
        with suppress(*DATABASE_ERRORS):  # The job was accepted, and an error would say otherwise.
            return await self.get(job.id, 0)
        return job


async def _waiter(request: Request) -> Waiter:
    return Waiter(request)


JobsDep = Annotated[Waiter, Depends(_waiter)]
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
