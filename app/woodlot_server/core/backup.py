"""Checking, backing up and restoring. A backup is a data folder with SQLite, whatever it was made from."""

import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import MetaData, Table, insert, inspect, select
from sqlalchemy.exc import DatabaseError

from woodlot_server.core import checksums
from woodlot_server.core.backend import DATABASE_FILE, Backend, sqlite_in
from woodlot_server.core.checksums import Fault, LostError, detecting_loss, require
from woodlot_server.core.database import NEWER, Database
from woodlot_server.core.settings import Settings
from woodlot_server.core.storage import Storage

FORMAT_VERSION = 1
MANIFEST = "backup.json"
# Lists the objects that could not be saved, and so marks a backup as incomplete.
LOSSES = "lost.txt"
DRAFT = "unfinished-woodlot-backup"
OBJECTS = "objects"  # the table, and the folder
MAX_TRIES = 5

Rows = dict[str, list[dict[str, Any]]]  # by table
Reader = Callable[[str], Iterable[bytes]]
Losses = dict[str, Fault]  # by key


class BackupError(Exception):
    """Its text says what to do."""


def back_up(source: Backend, folder: Path) -> Losses:
    """Safe while servers run, also older ones: the backup has the database's revision, not this program's.

    It is made in a folder of its own, so an incomplete one that it replaces stays until this one is done.
    """
    if folder.exists() and not _is_free(folder):
        raise BackupError(f"{folder} is not an empty folder. Name a new one.")
    revision, draft = _revision(source.database), folder / DRAFT
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.rmtree(draft, ignore_errors=True)
    target = Backend(Settings(data_dir=draft, database_url=None, storage_url=None))
    try:
        target.database.migrate(revision)
        readers: list[Reader] = [source.storage.read, partial(_read_saved, folder)]
        losses = _copy(_table_names(target.database), source.database, readers, target)
    finally:
        target.database.engine.dispose()
    (folder / LOSSES).write_text("".join(f"{fault}\t{key}\n" for key, fault in sorted(losses.items())))
    (folder / MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(folder / OBJECTS, ignore_errors=True)
    for name in (OBJECTS, DATABASE_FILE):
        (draft / name).replace(folder / name)
    shutil.rmtree(draft)
    (folder / MANIFEST).write_text(json.dumps({"format_version": FORMAT_VERSION}))
    if not losses:
        (folder / LOSSES).unlink()
    return losses


def check_objects(backend: Backend) -> tuple[Losses, int, int]:
    """Changes nothing. Also gives the number of objects, and of those that have no checksum."""
    _revision(backend.database)
    tables = _reflect(backend.database, [OBJECTS])
    listed, losses = _checksums(_read_rows(backend.database, tables)), Losses()
    for key, expected in listed.items():
        try:
            with detecting_loss():
                require(checksums.of_chunks(backend.storage.read(key)), expected)
        except LostError as error:
            losses[key] = error.fault
    still_listed = _checksums(_read_rows(backend.database, tables))
    losses = {key: fault for key, fault in losses.items() if key in still_listed}
    return losses, len(listed), list(listed.values()).count(None)


def restore(folder: Path, target: Backend) -> Losses:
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
            return _copy(_table_names(source), source, [partial(_read_saved, folder)], target)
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


def _copy(names: list[str], source: Database, readers: list[Reader], target: Backend) -> Losses:
    """The rows go in last and together, so a copy that breaks off leaves an empty database.

    Those of a lost object go in too, so that the loss is named wherever the object is asked for.
    """
    tables = _reflect(target.database, names)
    if any(_read_rows(target.database, tables).values()):
        raise BackupError("The database already holds data. Restore into an empty one.")
    read_rows = partial(_read_rows, source, _reflect(source, names))
    rows, losses = _copy_objects(read_rows, readers, target.storage)
    with target.database.write() as session:
        for table in tables:
            if rows[table.name]:
                session.execute(insert(table), rows[table.name])
    return losses


def _copy_objects(
    read_rows: Callable[[], Rows], readers: list[Reader], target: Storage
) -> tuple[Rows, Losses]:
    """Gives the rows of a moment whose objects have all been copied, or are lost."""
    copied, losses = dict[str, str](), Losses()
    for _ in range(MAX_TRIES):
        rows, n_lost = read_rows(), len(losses)
        wanted = _checksums(rows)
        for key in wanted.keys() - copied.keys() - losses.keys():
            try:
                copied[key] = _copy_object(key, wanted[key], readers, target)
            except LostError as error:  # Or deleted since the rows were read, which the next round shows.
                losses[key] = error.fault
        if len(losses) == n_lost:
            for key in copied.keys() - wanted.keys():
                target.delete(key)
            rows[OBJECTS] = [row for row in rows[OBJECTS] if row["key"] in wanted]
            for row in rows[OBJECTS]:
                if "checksum" in row:
                    row["checksum"] = copied.get(row["key"], row["checksum"])
            return rows, {key: fault for key, fault in losses.items() if key in wanted}
    raise BackupError("Objects keep being deleted while they are copied. Try again at a quieter time.")


def _copy_object(key: str, expected: str | None, readers: list[Reader], target: Storage) -> str:
    """From the first reader that has it whole. Gives its checksum."""
    errors = []
    for read in readers:
        try:
            with target.create(key) as path:
                with path.open("wb") as file, detecting_loss():
                    file.writelines(read(key))
                require(found := checksums.of_file(path), expected)
            return found
        except LostError as error:
            errors.append(error)
    raise errors[0]


def _read_saved(backup: Path, key: str) -> Iterable[bytes]:
    return checksums.read_chunks(backup / OBJECTS / key)


def _checksums(rows: Rows) -> dict[str, str | None]:
    """Of the objects in use, by key. A database of an earlier revision has none."""
    return {row["key"]: row.get("checksum") for row in rows[OBJECTS] if row["state"] == "kept"}


def _revision(database: Database) -> str:
    if (revision := database.revision()) is None:
        raise BackupError("There is no Woodlot database here. Use the WOODLOT_* settings of the server.")
    if database.is_newer():
        raise BackupError(NEWER)
    return revision


def _is_free(folder: Path) -> bool:
    """Whether it holds nothing but a backup that broke off or is incomplete."""
    if not folder.is_dir():
        return False
    names = {path.name for path in folder.iterdir()}
    return names <= ({DRAFT, LOSSES, MANIFEST, OBJECTS, DATABASE_FILE} if LOSSES in names else {DRAFT})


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
