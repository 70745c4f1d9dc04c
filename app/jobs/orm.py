from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Base, new_id, now


class JobRow(Base):
    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    kind: Mapped[str]
    payload: Mapped[dict[str, Any]]
    # Keys of the stored objects that must stay until the job ends.
    uses: Mapped[list[Any]]
    status: Mapped[str] = mapped_column(default="queued", index=True)
    progress: Mapped[float] = mapped_column(default=0.0)
    result: Mapped[dict[str, Any] | None]
    error: Mapped[dict[str, Any] | None]
    # Rises with each claim. Only the holder of the current number may write to the row.
    attempt: Mapped[int] = mapped_column(default=0)
    lease_ends_at: Mapped[datetime | None]
    n_crashes: Mapped[int] = mapped_column(default=0)
    n_lost_leases: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]

    def end(self, status: str) -> None:
        self.status = status
        self.ended_at = now()
