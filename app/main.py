"""Puts the service together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from app import domains
from app.access.guard import Guard
from app.core import openapi
from app.core.backend import Backend
from app.core.errors import translate
from app.core.process import configure_logging, die_with_parent, load_kernels
from app.core.settings import Settings
from app.jobs.waiting import Jobs
from app.models.registry import Registry
from app.predictions.routes import PredictShortcut
from ml.predict.warm import warm_up


def create_app() -> ASGIApp:
    """What each server process runs."""
    die_with_parent()
    configure_logging()
    settings = Settings()
    return Guard(PredictShortcut(create_api(settings)), settings.api_key)


def create_api(settings: Settings) -> FastAPI:
    api = FastAPIOffline(
        title="Woodlot",
        summary="Trains and serves decision trees, forests and boosters.",
        description="The examples work as they stand: send one of `POST /models`, then predict with it.",
        version=version("woodlot"),
        redoc_url=None,
        lifespan=partial(_lifespan, settings),
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _explain, Exception: _explain},
    )
    for router in domains.routers():
        api.include_router(router)
    api.add_route("/", lambda _: RedirectResponse("docs"), include_in_schema=False)
    generate = api.openapi
    api.openapi = cache(lambda: openapi.complete(generate()))  # type: ignore[method-assign]
    return api


@asynccontextmanager
async def _lifespan(settings: Settings, _: FastAPI) -> AsyncIterator[dict[str, Any]]:
    backend = Backend(settings)
    backend.database.migrate()
    backend.storage.sweep_scratch()
    # The child loads the training kernels while a thread here loads the prediction kernels.
    jobs = Jobs(backend, domains.tasks())
    kernels = asyncio.create_task(asyncio.to_thread(load_kernels, "predict", warm_up))
    registry = Registry(backend, kernels)
    watch = asyncio.create_task(registry.watch())
    yield {"backend": backend, "jobs": jobs, "kernels": kernels, "registry": registry}
    watch.cancel()
    jobs.worker.stop()


async def _explain(_: Request, error: Exception) -> Response:
    return translate(error).response()
