"""Backing up and restoring. A backup is a data folder with SQLite, whatever it was made from."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import MetaData, Table, insert, inspect, select
from sqlalchemy.exc import DatabaseError

from woodlot_server.core.backend import DATABASE_FILE, Backend, sqlite_in
from woodlot_server.core.database import NEWER, Database
from woodlot_server.core.settings import Settings
from woodlot_server.core.storage import Storage

FORMAT_VERSION = 1
MANIFEST = "backup.json"
MAX_TRIES = 5

Rows = dict[str, list[dict[str, Any]]]  # by table
Download = Callable[[str, Path], object]


class BackupError(Exception):
    """Its text says what to do."""


def back_up(source: Backend, folder: Path) -> None:
    """Safe while servers run, also older ones: the backup has the database's revision, not this program's."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BackupError(f"{folder} is not an empty folder. Name a new one.")
    if (revision := source.database.revision()) is None:
        raise BackupError("There is no Woodlot database here. Use the WOODLOT_* settings of the server.")
    if source.database.is_newer():
        raise BackupError(NEWER)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    target = Backend(Settings(data_dir=folder, database_url=None, storage_url=None))
    try:
        target.database.migrate(revision)
        _copy(_table_names(target.database), source.database, source.storage.download, target)
    finally:
        target.database.engine.dispose()
    (folder / MANIFEST).write_text(json.dumps({"format_version": FORMAT_VERSION}))


def restore(folder: Path, target: Backend) -> None:
    """Only reads the folder. It is a copy of its database that is migrated to this program's revision."""
    newer = BackupError(f"{folder} was made by a newer Woodlot, so upgrade this one to restore it.")
    if _format_version(folder) != FORMAT_VERSION:
        raise newer
    with target.storage.scratch_file() as draft:
        draft.mkdir()
        for path in folder.glob(f"{DATABASE_FILE}*"):  # With its log, if a server has run on the backup.
            shutil.copyfile(path, draft / path.name)
        source = Database(sqlite_in(draft))
        try:
            _check_database(source, folder)
            if source.is_newer():
                raise newer
            source.migrate()
            target.database.migrate()
            _copy(
                _table_names(source),
                source,
                lambda key, path: shutil.copyfile(folder / "objects" / key, path),
                target,
            )
        finally:
            source.engine.dispose()


def _format_version(folder: Path) -> object:
    try:
        return json.loads((folder / MANIFEST).read_text())["format_version"]
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        raise BackupError(f"{folder} is not a finished backup: it has no valid {MANIFEST}.") from None


def _check_database(copy: Database, folder: Path) -> None:
    with suppress(DatabaseError):
        if copy.revision():
            return
    raise BackupError(f"{folder / DATABASE_FILE} is missing or damaged. Restore another backup.")


def _copy(names: list[str], source: Database, download: Download, target: Backend) -> None:
    """The rows go in last and together, so a copy that breaks off leaves an empty database."""
    tables = _reflect(target.database, names)
    if any(_read_rows(target.database, tables).values()):
        raise BackupError("The database already holds data. Restore into an empty one.")
    rows = _copy_objects(partial(_read_rows, source, _reflect(source, names)), download, target.storage)
    with target.database.write() as session:
        for table in tables:
            if rows[table.name]:
                session.execute(insert(table), rows[table.name])


def _copy_objects(read_rows: Callable[[], Rows], download: Download, target: Storage) -> Rows:
    """Gives the rows of a moment whose objects have all been copied."""
    copied = set[str]()
    for _ in range(MAX_TRIES):
        rows = read_rows()
        rows["objects"] = [row for row in rows["objects"] if row["state"] == "kept"]
        wanted, missing = {row["key"] for row in rows["objects"]}, []
        for key in wanted - copied:
            try:
                with target.create(key) as path:
                    download(key, path)
                copied.add(key)
            except FileNotFoundError:  # Deleted since the rows were read, unless it is lost.
                missing.append(key)
        if not missing:
            for key in copied - wanted:
                target.delete(key)
            return rows
    raise BackupError(f"The database names {len(missing)} objects that are not stored, such as {missing[0]}.")


def _table_names(backup: Database) -> list[str]:
    """The backup tells which tables are ours: a server's database may hold other programs' too."""
    return [name for name in inspect(backup.engine).get_table_names() if name != "alembic_version"]


def _reflect(database: Database, names: list[str]) -> list[Table]:
    """The tables as the database has them, each after those that it refers to."""
    metadata = MetaData()
    metadata.reflect(database.engine, only=names)
    return metadata.sorted_tables


def _read_rows(database: Database, tables: list[Table]) -> Rows:
    with database.frozen() as connection:
        return {table.name: list(map(dict, connection.execute(select(table)).mappings())) for table in tables}
