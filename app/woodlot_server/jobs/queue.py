"""Jobs as workers see them: claimed for a while, and changed only by the latest claim."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import Select, select
from sqlalchemy.orm import Session, aliased

from woodlot_server.core import objects
from woodlot_server.core.backend import Backend
from woodlot_server.core.database import now
from woodlot_server.core.errors import ApiError
from woodlot_server.core.logs import fields
from woodlot_server.jobs.orm import JobRow
from woodlot_server.jobs.report import Point
from woodlot_server.jobs.schemas import ACTIVE

MAX_CRASHES = 3
# Higher, because a restart or a lost connection is seldom the job's fault.
MAX_LOST_LEASES = 10

# Writes a job's rows and returns its result, in the transaction that marks it succeeded.
Publish = Callable[[Session], dict[str, Any]]
# The entry of a result that is not shown, but names the object that the caller may fetch.
OUTPUT_KEY = "output_key"

log = logging.getLogger(__name__)


class Claim(NamedTuple):
    job_id: str
    attempt: int
    kind: str
    payload: dict[str, Any]
    expected_seconds: float | None
    is_out_of_turn: bool = False


class Queue:
    def __init__(self, backend: Backend) -> None:
        self._database = backend.database
        self._lease = timedelta(seconds=backend.settings.job_lease_seconds)

    def claim(self, before: str | None = None) -> Claim | None:
        """Take the oldest job that waits, if it is older than the job `before`."""
        jobs = _waiting().where(JobRow.id < before) if before else _waiting()
        return self._claim(jobs.order_by(JobRow.id))

    def has_shorter(self, seconds: float, ours: Sequence[Claim]) -> bool:
        """Whether a job waits that should take under `seconds` and may run beside `ours`."""
        with self._database.read() as session:
            return bool(session.scalar(select(_shorter(seconds, ours).exists())))

    def claim_shorter(self, seconds: float, ours: Sequence[Claim]) -> Claim | None:
        """Take the shortest of those jobs."""
        claim = self._claim(_shorter(seconds, ours).order_by(JobRow.expected_seconds, JobRow.id))
        return claim and claim._replace(is_out_of_turn=True)

    def _claim(self, jobs: Select[JobRow]) -> Claim | None:
        with self._database.write() as session:
            row = session.scalar(jobs.limit(1).with_for_update(skip_locked=True, of=JobRow))
            if row is None:
                return None
            row.n_lost_leases += row.status == "running"
            if row.n_lost_leases >= MAX_LOST_LEASES:
                detail = f"The server running this job went away {MAX_LOST_LEASES} times."
                _fail(row, ApiError(500, "worker_lost", detail))
                return None
            row.status, row.progress, row.attempt = "running", 0.0, row.attempt + 1
            row.started_at, row.lease_ends_at = now(), now() + self._lease
            row.curve = []
            _log(row, "A job started.")
            return Claim(row.id, row.attempt, row.kind, row.payload, row.expected_seconds)

    def heartbeat(self, claim: Claim, progress: float, curve: Sequence[Point] = ()) -> bool:
        """Renew the lease. False once the job has ended or another worker has it."""
        with self._database.write() as session:
            if row := _held(session, claim):
                row.progress, row.lease_ends_at = max(row.progress, progress), now() + self._lease
                row.curve = list(curve)
            return row is not None

    def succeed(self, claim: Claim, publish: Publish, curve: Sequence[Point] = ()) -> None:
        with self._database.write() as session:
            if row := _held(session, claim):
                result = publish(session)
                if output_key := result.pop(OUTPUT_KEY, None):
                    objects.keep(session, output_key)
                row.result, row.output_key, row.progress, row.curve = result, output_key, 1.0, list(curve)
                row.end("succeeded")
                _log(row, "A job succeeded.")

    def fail(self, claim: Claim, error: ApiError) -> None:
        with self._database.write() as session:
            if row := _held(session, claim):
                _fail(row, error)

    def interrupt(self, claim: Claim, outage: ApiError) -> None:
        """Queue the job again. An outage is no more its fault than a lost lease is, and counts as one."""
        with self._database.write() as session:
            if row := _held(session, claim):
                row.status, row.progress = "queued", 0.0
                row.n_lost_leases += 1
                if row.n_lost_leases >= MAX_LOST_LEASES:
                    _fail(row, outage)

    def hand_back(
        self, claim: Claim, crash: str | None = None, expected_seconds: float | None = None
    ) -> None:
        """Queue the job again, unless it has crashed its process too often."""
        with self._database.write() as session:
            if row := _held(session, claim):
                row.status, row.progress = "queued", 0.0
                row.expected_seconds = expected_seconds or row.expected_seconds
                row.n_crashes += crash is not None
                if row.n_crashes >= MAX_CRASHES:
                    detail = f"The job's process died {MAX_CRASHES} times. The last time it {crash}."
                    _fail(row, ApiError(500, "job_crashed", detail))


def _waiting() -> Select[JobRow]:
    """The jobs that are queued, or whose worker has stopped renewing their lease."""
    abandoned = (JobRow.status == "running") & (JobRow.lease_ends_at < now())
    return select(JobRow).where((JobRow.status == "queued") | abandoned)


def _shorter(seconds: float, ours: Sequence[Claim]) -> Select[JobRow]:
    other = aliased(JobRow)
    earlier = select(other.id).where(other.series == JobRow.series, other.id < JobRow.id)
    return _waiting().where(
        JobRow.expected_seconds < seconds,
        JobRow.n_crashes == 0,  # It may need all the memory there is.
        JobRow.id.not_in([claim.job_id for claim in ours]),
        ~earlier.where(other.status.in_(ACTIVE)).exists(),
    )


def _held(session: Session, claim: Claim) -> JobRow | None:
    held = select(JobRow).filter_by(id=claim.job_id, attempt=claim.attempt, status="running")
    return session.scalar(held.with_for_update())


def _fail(row: JobRow, error: ApiError) -> None:
    row.error = error.problem().model_dump()
    row.end("failed")
    _log(row, "A job failed.", code=error.code)  # Not its detail, which may quote a value.


def _log(row: JobRow, message: str, **more: object) -> None:
    known = fields(job_id=row.id, kind=row.kind, attempt=row.attempt, request_id=row.request_id, **more)
    log.info(message, extra=known)
