"""Looks behind the API, for what a kill may leave that no route shows."""

import time
from collections.abc import Callable
from pathlib import Path

import psutil
from obstore.store import S3Store
from sqlalchemy import select

from woodlot_server.core.backend import Backend
from woodlot_server.core.objects import ObjectRow
from woodlot_server.datasets.orm import DatasetRow
from woodlot_server.datasets.service import object_key, original_key
from woodlot_server.models.orm import VersionRow
from woodlot_server.models.service import findings_key

SWEEP_PATIENCE_SECONDS = 90
EXIT_PATIENCE_SECONDS = 10


def after_sweeping(backend: Backend) -> list[str]:
    deadline = time.monotonic() + SWEEP_PATIENCE_SECONDS
    while (faults := leftovers(backend)) and time.monotonic() < deadline:
        time.sleep(1)
    return faults


def surviving(find: Callable[[], list[psutil.Process]]) -> list[str]:
    """Call it once their parents have been killed."""
    deadline = time.monotonic() + EXIT_PATIENCE_SECONDS
    while (processes := find()) and time.monotonic() < deadline:
        time.sleep(0.1)
    for process in processes:
        process.kill()
    return [f"process {process.pid} outlived its parent" for process in processes]


def leftovers(backend: Backend) -> list[str]:
    with backend.database.read() as session:
        models = session.scalars(select(VersionRow.object_key)).all()
        datasets = session.scalars(select(DatasetRow.id)).all()
        listed = set(session.scalars(select(ObjectRow.key)))
    originals = listed.intersection(map(original_key, datasets))  # Not every dataset keeps its file.
    needed = {*map(object_key, datasets), *originals, *models, *map(findings_key, models)}
    stored = _stored_keys(backend)
    return [
        *(f"object {key} is lost" for key in needed - stored),
        *(f"object {key} is an orphan" for key in (stored | listed) - needed),
        *(f"{path} was left behind" for path in backend.settings.data_dir.glob("*/scratch/*")),
    ]


def _stored_keys(backend: Backend) -> set[str]:
    if url := backend.settings.storage_url:
        return {entry["path"] for page in S3Store.from_url(url).list() for entry in page}
    return {path.name for path in filter(Path.is_file, (backend.settings.data_dir / "objects").iterdir())}
