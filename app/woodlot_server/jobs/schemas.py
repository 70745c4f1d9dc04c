from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from woodlot_server.core.errors import Problem

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ACTIVE = ("queued", "running")


class Job(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    kind: str
    model: str | None = Field(description="The name of the model that it trains or uses.")
    status: Status
    progress: float = Field(description="From 0 to 1.")
    result: dict[str, Any] | None = Field(
        description="Once it has succeeded. Training gives `{model, version}`."
    )
    error: Problem | None = Field(description="Once it has failed.")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    expires_at: datetime | None = Field(description="When a temporary job that has ended is deleted.")


class JobEvent(Job):
    curve: list[tuple[int, float]] = Field(description="`[round, loss]` so far, thinned to 500 points.")
