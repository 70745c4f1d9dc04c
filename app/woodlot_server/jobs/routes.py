from collections.abc import AsyncIterable
from typing import Annotated

from fastapi import Depends
from fastapi.sse import EventSourceResponse
from starlette.concurrency import run_in_threadpool

from woodlot_server.core.paging import Page
from woodlot_server.core.routing import BackendDep, Id, PagingQuery, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.jobs import service
from woodlot_server.jobs.schemas import Job, JobEvent, Status
from woodlot_server.jobs.waiting import JobsDep, Wait

router = api_router("jobs")


@router.get("/jobs")
@needs("train")
def list_jobs(backend: BackendDep, paging: PagingQuery, status: Status | None = None) -> Page[Job]:
    """Newest first."""
    return service.list_jobs(backend.database, paging, status)


@router.get("/jobs/{id}")
@needs("train")
async def get_job(jobs: JobsDep, id: Id, wait: Wait = 0) -> Job:
    return await jobs.get(id, wait)


def _existing(backend: BackendDep, id: Id) -> str:
    """A dependency, because a stream cannot turn into a 404 once it has begun."""
    return service.get_job(backend.database, id).id


@router.get("/jobs/{id}/events", response_class=EventSourceResponse)
@needs("train")
async def follow_job(jobs: JobsDep, job_id: Annotated[str, Depends(_existing)]) -> AsyncIterable[JobEvent]:
    """Server-sent events: the job as it stands, and again whenever it changes, until it has ended."""
    async for event in jobs.follow(job_id):
        yield event


@router.post("/jobs/{id}/cancel")
@needs("train")
async def cancel_job(backend: BackendDep, jobs: JobsDep, id: Id) -> Job:
    """Stop a queued or running job. It leaves no result."""
    job = await run_in_threadpool(service.cancel, backend.database, id)
    jobs.watcher.wake()
    return job


@router.delete("/jobs/{id}", status_code=204)
@needs("admin")
def delete_job(backend: BackendDep, id: Id) -> None:
    """Forget a job that has ended, and delete its output. A model that it trained stays."""
    service.delete_job(backend, id)
