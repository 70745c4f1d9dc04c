from asyncio import Task
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from app.core.routing import from_state
from app.jobs.waiting import JobsDep
from app.models.registry import RegistryDep

router = APIRouter(prefix="/health", tags=["health"])


class Liveness(BaseModel):
    live: Literal[True] = True


class Readiness(BaseModel):
    ready: bool = Field(description="Whether the prediction kernels are compiled.")
    training: Literal["ready", "starting"] = Field(description="Jobs wait while the training kernels load.")
    database: Literal["up", "down"] = Field(description="Loaded models go on predicting while it is down.")


@router.get("/live")
async def get_liveness() -> Liveness:
    return Liveness()


@router.get("/ready", responses={503: {"model": Readiness, "description": "Still starting"}})
async def get_readiness(
    kernels: Annotated[Task[None], from_state("kernels")],
    jobs: JobsDep,
    registry: RegistryDep,
    response: Response,
) -> Readiness:
    ready = kernels.done() and kernels.exception() is None
    response.status_code = 200 if ready else 503
    return Readiness(
        ready=ready,
        training="ready" if jobs.worker.is_warm else "starting",
        database="up" if registry.database_is_up else "down",
    )
