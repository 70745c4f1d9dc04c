"""Jobs as their callers see them."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.database import Database
from app.core.errors import ApiError
from app.core.paging import Page, Paging, read_page
from app.jobs.orm import JobRow
from app.jobs.schemas import ACTIVE, Job, Status


def submit(database: Database, kind: str, payload: dict[str, Any], uses: Iterable[str]) -> Job:
    row = JobRow(kind=kind, payload=payload, uses=list(uses))
    with database.write() as session:
        session.add(row)
    return Job.model_validate(row)


def get_job(database: Database, job_id: str) -> Job:
    with database.read() as session:
        return Job.model_validate(_find(session, job_id))


def list_jobs(database: Database, paging: Paging, status: Status | None) -> Page[Job]:
    query = select(JobRow).filter_by(status=status) if status else select(JobRow)
    with database.read() as session:
        return read_page(session, query, JobRow.id, paging, Job.model_validate, descending=True)


def cancel(database: Database, job_id: str) -> Job:
    """From here on the job can publish nothing. Its worker stops it at the next heartbeat."""
    with database.write() as session:
        row = _find(session, job_id, lock=True)
        if row.status in ACTIVE:
            row.end("cancelled")
        elif row.status != "cancelled":
            raise ApiError(409, "job_ended", f"The job has already {row.status}.")
    return Job.model_validate(row)


def require_unused(session: Session, object_key: str) -> None:
    for job_id, uses in session.execute(select(JobRow.id, JobRow.uses).where(JobRow.status.in_(ACTIVE))):
        if object_key in uses:
            raise ApiError(409, "in_use", f"Job {job_id} uses this. Wait for it to end, or cancel it.")


def _find(session: Session, job_id: str, *, lock: bool = False) -> JobRow:
    if row := session.get(JobRow, job_id, with_for_update=lock or None):
        return row
    raise ApiError(404, "job_not_found", f"There is no job {job_id!r}.")
