"""Starting jobs from a request, and holding the reply until they end."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Response
from starlette.concurrency import run_in_threadpool

from app.core.backend import Backend
from app.core.routing import API, from_state
from app.jobs import service
from app.jobs.child import Tasks
from app.jobs.schemas import ACTIVE, Job
from app.jobs.worker import Worker

# Only for jobs that end in another process's worker: ours tells us at once.
POLL_SECONDS = 0.2


class Jobs:
    """This process's worker, and the requests that wait for a job."""

    def __init__(self, backend: Backend, tasks: Tasks) -> None:
        loop = asyncio.get_running_loop()
        self._database = backend.database
        self._next_end = asyncio.Event()
        self.worker = Worker(backend, tasks, on_job_end=lambda: loop.call_soon_threadsafe(self.wake_waiters))

    async def start(self, kind: str, payload: dict[str, Any], uses: Iterable[str], wait: float) -> Response:
        """Queue a job and give the reply of a route declared with `**STARTS_JOB`."""
        job = await run_in_threadpool(service.submit, self._database, kind, payload, uses)
        next_end = self._next_end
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

    def wake_waiters(self) -> None:
        self._next_end.set()
        self._next_end = asyncio.Event()

    async def _wait(self, job: Job, seconds: float, next_end: asyncio.Event) -> Job:
        """`next_end` is taken before each read of the job, so an end just after the read is not missed."""
        deadline = time.monotonic() + seconds
        # A server that is stopping cancels its requests. The caller still needs the job, which outlives it.
        with suppress(asyncio.CancelledError):
            while job.status in ACTIVE and (left := deadline - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, POLL_SECONDS)):
                        await next_end.wait()
                next_end = self._next_end
                job = await self._read(job.id)
        return job

    async def _read(self, job_id: str) -> Job:
        return await run_in_threadpool(service.get_job, self._database, job_id)


JobsDep = Annotated[Jobs, from_state("jobs")]
Wait = Annotated[
    float,
    Query(ge=0, le=86_400, description="Hold the reply until the job ends, for at most this many seconds."),
]
STARTS_JOB: dict[str, Any] = {
    "status_code": 202,
    "response_model": Job,
    "response_description": "The job is queued or running; `Location` names it.",
    "responses": {200: {"model": Job, "description": "The job ended within `wait`; see its `status`."}},
}
