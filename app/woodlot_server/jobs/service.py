"""Jobs as their callers see them."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session, undefer

from woodlot_server.core import objects
from woodlot_server.core.backend import Backend
from woodlot_server.core.database import Database, lock, new_id, now
from woodlot_server.core.errors import RETRY_SOON, ApiError
from woodlot_server.core.idempotency import first_outcome, once
from woodlot_server.core.logs import request_id
from woodlot_server.core.paging import Page, Paging, read_page
from woodlot_server.jobs.orm import JobRow
from woodlot_server.jobs.scheduling import LONG, Scheduling
from woodlot_server.jobs.schemas import ACTIVE, Job, JobEvent, Status


def submit(
    backend: Backend, kind: str, payload: dict[str, Any], uses: Iterable[str], scheduling: Scheduling = LONG
) -> Job:
    """`uses` are the keys of the objects that may not be deleted until the job ends."""
    row = JobRow(id=new_id(), kind=kind, payload=payload, uses=list(uses), request_id=request_id.get())
    row.expected_seconds, row.series = scheduling.expected_seconds, scheduling.series
    row.keep_seconds = backend.settings.temporary_seconds if scheduling.is_temporary else None
    with backend.database.write() as session:

        def add() -> str:
            _require_room(session, backend.settings.max_queued_jobs)
            objects.hold(session, row.uses)
            session.add(row)
            return row.id

        return Job.model_validate(_find(session, once(session, add)))


def submitted_before(database: Database) -> Job | None:
    """The job that an earlier try of this request started."""
    with database.read() as session:
        job_id = first_outcome(session)
        return Job.model_validate(_find(session, job_id)) if job_id else None


def get_job(database: Database, job_id: str) -> Job:
    with database.read() as session:
        return Job.model_validate(_find(session, job_id))


def read_news(database: Database, job_ids: set[str], were_queued: set[str]) -> dict[str, JobEvent | None]:
    """These jobs as they stand, but for those that are still queued. None stands for a deleted one."""
    with database.read() as session:
        if were_queued:
            job_ids = job_ids - were_queued.intersection(
                session.scalars(select(JobRow.id).filter_by(status="queued"))
            )
        rows = {job_id: session.get(JobRow, job_id, options=[undefer(JobRow.curve)]) for job_id in job_ids}
        return {job_id: JobEvent.model_validate(row) if row else None for job_id, row in rows.items()}


def output_key(database: Database, job_id: str) -> str:
    with database.read() as session:
        row = _find(session, job_id)
    if row.status != "succeeded":
        raise ApiError(409, "job_not_succeeded", f"The job has no output, as its status is {row.status!r}.")
    if row.output_key is None:
        raise ApiError(404, "output_not_found", f"A {row.kind} job makes no file; read its `result`.")
    return row.output_key


def list_jobs(database: Database, paging: Paging, status: Status | None) -> Page[Job]:
    query = select(JobRow).filter_by(status=status) if status else select(JobRow)
    with database.read() as session:
        return read_page(session, query, JobRow.id, paging, Job.model_validate, descending=True)


def cancel(database: Database, job_id: str) -> Job:
    """From here on the job can publish nothing. Its worker stops it at the next heartbeat."""
    with database.write() as session:
        row = _find(session, job_id, for_update=True)
        if row.status in ACTIVE:
            row.end("cancelled")
        elif row.status != "cancelled":
            raise ApiError(409, "job_ended", f"The job has already {row.status}.")
    return Job.model_validate(row)


def delete_job(backend: Backend, job_id: str) -> None:
    with backend.database.write() as session:
        row = _find(session, job_id, for_update=True)
        if row.status in ACTIVE:
            raise ApiError(409, "in_use", f"The job is {row.status}. Wait for it to end, or cancel it.")
        _delete(session, row)
    backend.objects.purge()


def delete_expired_jobs(backend: Backend) -> None:
    expired = select(JobRow).where(JobRow.expires_at < now())
    with backend.database.write() as session:
        for row in session.scalars(expired.with_for_update(skip_locked=True)).all():
            _delete(session, row)


def count_jobs(session: Session) -> tuple[dict[str, int], float]:
    """The number of jobs with each status, and the seconds that the oldest queued one has waited."""
    counts = session.execute(select(JobRow.status, func.count()).group_by(JobRow.status))
    oldest = session.scalar(select(func.min(JobRow.created_at)).where(JobRow.status == "queued"))
    return dict(counts.all()), (now() - oldest).total_seconds() if oldest else 0.0


def require_unused(session: Session, object_key: str) -> None:
    """Call it after `objects.doom`, which waits for a job that is being submitted."""
    for job_id, uses in session.execute(select(JobRow.id, JobRow.uses).where(JobRow.status.in_(ACTIVE))):
        if object_key in uses:
            raise ApiError(409, "in_use", f"Job {job_id} uses this. Wait for it to end, or cancel it.")


def _delete(session: Session, row: JobRow) -> None:
    if row.output_key:
        objects.doom(session, row.output_key)
    session.delete(row)


def _require_room(session: Session, limit: int) -> None:
    lock(session, "queue")
    if session.execute(select(func.count()).where(JobRow.status == "queued")).scalar_one() >= limit:
        detail = f"The queue is full, with {limit:,} jobs waiting. Try again later, or cancel some."
        raise ApiError(429, "queue_full", detail, RETRY_SOON)


def _find(session: Session, job_id: str, *, for_update: bool = False) -> JobRow:
    if row := session.get(JobRow, job_id, with_for_update=for_update or None):
        return row
    raise ApiError(404, "job_not_found", f"There is no job {job_id!r}.")
