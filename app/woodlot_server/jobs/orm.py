from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from woodlot_server.core.database import Base, new_id, now


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (Index("ix_jobs_status_id", "status", "id"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    kind: Mapped[str]
    payload: Mapped[dict[str, Any]]
    # Keys of the stored objects that must stay until the job ends.
    uses: Mapped[list[Any]]
    # As in `Scheduling`. The guess rises when the job overruns it.
    expected_seconds: Mapped[float | None]
    series: Mapped[str | None]
    # How long a temporary job is kept after its end.
    keep_seconds: Mapped[float | None]
    status: Mapped[str] = mapped_column(default="queued")
    progress: Mapped[float] = mapped_column(default=0.0)
    # [round, loss] pairs, which only the event stream reads.
    curve: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    result: Mapped[dict[str, Any] | None]
    # The object that the job made for its caller to fetch. It goes when the job is deleted.
    output_key: Mapped[str | None]
    error: Mapped[dict[str, Any] | None]
    # Rises with each claim. Only the holder of the current number may write to the row.
    attempt: Mapped[int] = mapped_column(default=0)
    lease_ends_at: Mapped[datetime | None]
    n_crashes: Mapped[int] = mapped_column(default=0)
    n_lost_leases: Mapped[int] = mapped_column(default=0)
    request_id: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    expires_at: Mapped[datetime | None] = mapped_column(index=True)

    @property
    def model(self) -> str | None:
        return self.payload.get("model") or self.payload.get("name")

    def end(self, status: str) -> None:
        self.status = status
        self.ended_at = now()
        if self.keep_seconds is not None:
            self.expires_at = self.ended_at + timedelta(seconds=self.keep_seconds)
