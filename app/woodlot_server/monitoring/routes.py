from asyncio import Task
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, Field

from woodlot_server.core.counters import Counters
from woodlot_server.core.routing import from_state
from woodlot_server.core.scopes import needs
from woodlot_server.core.snapshots import SnapshotReader
from woodlot_server.jobs.service import count_jobs
from woodlot_server.jobs.waiting import JobsDep
from woodlot_server.monitoring.metrics import Metrics

router = APIRouter(tags=["health"])

ReaderDep = Annotated[SnapshotReader, from_state("reader")]


class Liveness(BaseModel):
    live: Literal[True] = True


class Readiness(BaseModel):
    ready: bool = Field(description="Whether the prediction kernels are compiled.")
    training: Literal["ready", "starting", "elsewhere"] = Field(
        description="Jobs wait while the training kernels load. With `--no-worker` they run elsewhere."
    )
    database: Literal["up", "down"] = Field(description="Loaded models go on predicting while it is down.")


@router.get("/health/live")
@needs("nothing")
async def get_liveness() -> Liveness:
    return Liveness()


@router.get("/health/ready", responses={503: {"model": Readiness, "description": "Still starting"}})
@needs("nothing")
async def get_readiness(
    kernels: Annotated[Task[None], from_state("kernels")],
    jobs: JobsDep,
    reader: ReaderDep,
    response: Response,
) -> Readiness:
    ready = kernels.done() and kernels.exception() is None
    response.status_code = 200 if ready else 503
    return Readiness(
        ready=ready,
        training="elsewhere" if not jobs.worker else "ready" if jobs.worker.is_warm else "starting",
        database="up" if reader.database_is_up else "down",
    )


@router.get("/metrics", response_class=PlainTextResponse)
@needs("predict")
async def get_metrics(counters: Annotated[Counters, from_state("counters")], reader: ReaderDep) -> Response:
    """For Prometheus: the totals of all this server's processes."""
    jobs = await reader.read(count_jobs) if reader.database_is_up else None
    return Response(generate_latest(Metrics(counters, jobs)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
