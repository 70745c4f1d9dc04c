"""Puts the service together."""

import asyncio
import gc
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import iter_route_contexts
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from woodlot.predict.warm import warm_up
from woodlot_server.access.guard import Guard
from woodlot_server.access.keyring import Keyring
from woodlot_server.core import openapi
from woodlot_server.core.backend import Backend
from woodlot_server.core.budget import Budget
from woodlot_server.core.counters import FOLDER_VARIABLE, Counters
from woodlot_server.core.errors import translate
from woodlot_server.core.helpers import Helpers
from woodlot_server.core.idempotency import Idempotency
from woodlot_server.core.logs import configure_logging
from woodlot_server.core.pacing import Pacer
from woodlot_server.core.process import die_with_parent, load_kernels, on_stop_signal
from woodlot_server.core.scopes import scope_finder
from woodlot_server.core.settings import Settings
from woodlot_server.core.shortcut import Shortcuts
from woodlot_server.core.snapshots import SnapshotReader
from woodlot_server.core.sweeper import keep_sweeping
from woodlot_server.jobs.waiting import Jobs
from woodlot_server.models.registry import Registry
from woodlot_server.monitoring.observer import Observer
from woodlot_server.routers import ROUTERS
from woodlot_server.serving.answering import Answerer
from woodlot_server.tasks import EXPIRIES, RESULTS, TASKS

# How long a thread may keep the GIL from the event loop, which asks for it several times in each request.
SWITCH_SECONDS = 0.0001
# A full collection stalls everyone while it visits every request in flight, so they are a tenth as frequent
# as usual. The partial ones are smaller.
GC_THRESHOLDS = (700, 4, 250)


def create_app(runs_jobs: bool = True) -> ASGIApp:
    """What each server process runs."""
    die_with_parent()
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.set_threshold(*GC_THRESHOLDS)
    settings = Settings()
    configure_logging(settings.log_level)
    api = create_api(settings, runs_jobs)
    routes = [(m, route.path or "") for route in iter_route_contexts(api.routes) for m in route.methods or ()]
    folder = os.environ.get(FOLDER_VARIABLE)
    api.state.counters = Counters(routes, Path(folder) if folder else None)
    return Observer(Guard(Idempotency(Shortcuts(api)), api.routes), api.state.counters)


def create_app_without_worker() -> ASGIApp:
    return create_app(runs_jobs=False)


def create_api(settings: Settings, runs_jobs: bool = True) -> FastAPI:
    api = FastAPIOffline(
        title="Woodlot",
        summary="Trains and serves decision trees, forests and boosters.",
        description="The examples work as they stand: send one of `POST /models`, then predict with it.",
        version=version("woodlot"),
        redoc_url=None,
        lifespan=partial(_lifespan, settings, runs_jobs),
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _explain, Exception: _explain},
    )
    for router in ROUTERS:
        api.include_router(router)
    generate = api.openapi
    api.openapi = cache(lambda: openapi.complete(generate(), RESULTS))  # type: ignore[method-assign]
    return api


@asynccontextmanager
async def _lifespan(settings: Settings, runs_jobs: bool, api: FastAPI) -> AsyncIterator[dict[str, Any]]:
    backend, counters = Backend(settings), api.state.counters
    reader = SnapshotReader(backend.database)
    keyring = Keyring(backend, reader)
    keep_sweeping(backend, EXPIRIES)
    # The child loads the training kernels while a thread here loads the prediction kernels.
    jobs = Jobs(backend, TASKS if runs_jobs else None)
    on_stop_signal(partial(asyncio.get_running_loop().call_soon_threadsafe, jobs.begin_stopping))
    kernels = asyncio.create_task(asyncio.to_thread(load_kernels, "predict", warm_up))
    registry = Registry(backend, reader, kernels, counters)
    budget = Budget(settings.request_memory_bytes)
    helpers = Helpers(backend, budget, _warm_helper)
    watches = asyncio.gather(registry.watch(), keyring.watch())
    try:
        yield {
            "answerer": Answerer(backend, registry, budget, counters),
            "backend": backend,
            "budget": budget,
            "counters": counters,
            "helpers": helpers,
            "jobs": jobs,
            "kernels": kernels,
            "keyring": keyring,
            "pacer": Pacer(),
            "reader": reader,
            "registry": registry,
            "scope_needed": scope_finder(api.routes),
        }
    finally:
        if jobs.worker:
            jobs.worker.stop()
        await helpers.close()
        watches.cancel()
        with suppress(asyncio.CancelledError):
            await watches


def _warm_helper() -> None:
    """To find this function, a helper imports every route."""
    warm_up()


async def _explain(_: Request, error: Exception) -> Response:
    return translate(error).response()
