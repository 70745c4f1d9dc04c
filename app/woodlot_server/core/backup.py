"""Backing up and restoring. A backup is a data folder with SQLite, whatever it was made from."""

import json
from pathlib import Path
from typing import Any

from sqlalchemy import Table, insert, select

from woodlot_server.core.backend import Backend
from woodlot_server.core.database import Base
from woodlot_server.core.idempotency import IdempotencyRow  # noqa: F401 (no domain has to import this table)
from woodlot_server.core.settings import Settings

FORMAT_VERSION = 1
MANIFEST = "backup.json"
MAX_TRIES = 5

Rows = dict[Table, list[dict[str, Any]]]


class BackupError(Exception):
    """Its text says what to do."""


def back_up(source: Backend, folder: Path) -> None:
    """Safe while servers run. The caller has imported every domain's tables."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BackupError(f"{folder} is not an empty folder. Name a new one.")
    if not source.database.is_migrated():
        raise BackupError("There is no Woodlot database here. Use the WOODLOT_* settings of the server.")
    _copy(source, _open(folder))
    (folder / MANIFEST).write_text(json.dumps({"format_version": FORMAT_VERSION}))


def restore(folder: Path, target: Backend) -> None:
    if not (folder / MANIFEST).is_file():
        raise BackupError(f"{folder} is not a finished backup: it has no {MANIFEST}.")
    if json.loads((folder / MANIFEST).read_text())["format_version"] != FORMAT_VERSION:
        raise BackupError(f"{folder} was made by a newer Woodlot. Upgrade this one.")
    _copy(_open(folder), target)


def _open(folder: Path) -> Backend:
    return Backend(Settings(data_dir=folder, database_url=None, storage_url=None))


def _copy(source: Backend, target: Backend) -> None:
    """The rows go in last and together, so a copy that breaks off leaves an empty database."""
    try:
        target.database.migrate()
        if any(_read_rows(target).values()):
            raise BackupError("The database already holds data. Restore into an empty one.")
        rows = _copy_objects(source, target)
        with target.database.write() as session:
            for table in filter(rows.get, Base.metadata.sorted_tables):
                session.execute(insert(table), rows[table])
    finally:
        source.database.engine.dispose()
        target.database.engine.dispose()


def _copy_objects(source: Backend, target: Backend) -> Rows:
    """Gives the rows of a moment whose objects have all been copied."""
    objects, copied = Base.metadata.tables["objects"], set[str]()
    for _ in range(MAX_TRIES):
        rows = _read_rows(source)
        rows[objects] = [row for row in rows[objects] if row["state"] == "kept"]
        wanted, missing = {row["key"] for row in rows[objects]}, []
        for key in wanted - copied:
            try:
                with target.storage.create(key) as path:
                    source.storage.download(key, path)
                copied.add(key)
            except FileNotFoundError:  # Deleted since the rows were read, unless it is lost.
                missing.append(key)
        if not missing:
            for key in copied - wanted:
                target.storage.delete(key)
            return rows
    raise BackupError(f"The database names {len(missing)} objects that are not stored, such as {missing[0]}.")


def _read_rows(backend: Backend) -> Rows:
    with backend.database.frozen() as connection:
        return {
            table: [dict(row) for row in connection.execute(select(table)).mappings()]
            for table in Base.metadata.sorted_tables
        }
