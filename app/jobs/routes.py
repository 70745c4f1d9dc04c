from starlette.concurrency import run_in_threadpool

from app.core.paging import Page
from app.core.routing import BackendDep, Id, PagingQuery, api_router
from app.jobs import service
from app.jobs.schemas import Job, Status
from app.jobs.waiting import JobsDep, Wait

router = api_router("jobs")


@router.get("/jobs")
def list_jobs(backend: BackendDep, paging: PagingQuery, status: Status | None = None) -> Page[Job]:
    """Newest first."""
    return service.list_jobs(backend.database, paging, status)


@router.get("/jobs/{id}")
async def get_job(jobs: JobsDep, id: Id, wait: Wait = 0) -> Job:
    return await jobs.get(id, wait)


@router.post("/jobs/{id}/cancel")
async def cancel_job(backend: BackendDep, jobs: JobsDep, id: Id) -> Job:
    """Stop a queued or running job. It leaves no result."""
    job = await run_in_threadpool(service.cancel, backend.database, id)
    jobs.wake_waiters()
    return job
