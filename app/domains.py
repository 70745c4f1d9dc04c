"""Finds what each folder of `app` offers: a `router` in routes.py, and `TASKS` and `RESULT` in tasks.py."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from fastapi import APIRouter
from pydantic import BaseModel

from app.core.process import load_kernels
from app.jobs.child import Tasks
from ml.training.warm import warm_up

# /docs lists these first, in the order that a newcomer needs them.
FIRST = ("datasets", "training", "predictions", "models", "jobs")


def routers() -> list[APIRouter]:
    return [module.router for module in _modules("routes")]


def tasks() -> Tasks:
    return Tasks(
        {kind: task for module in _modules("tasks") for kind, task in module.TASKS.items()}, _warm_up
    )


def job_results() -> list[type[BaseModel]]:
    return [module.RESULT for module in _modules("tasks")]


def import_tables() -> None:
    _modules("orm")


def _modules(role: str) -> list[ModuleType]:
    found = {path.parent.name for path in Path(__file__).parent.glob(f"*/{role}.py")}
    domains = [*(name for name in FIRST if name in found), *sorted(found - set(FIRST))]
    return [import_module(f"app.{domain}.{role}") for domain in domains]


def _warm_up() -> None:
    load_kernels("training", warm_up)
