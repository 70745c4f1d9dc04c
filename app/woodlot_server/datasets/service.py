import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import polars as pl
from pydantic_core import to_jsonable_python
from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, defer
from sqlalchemy.orm.interfaces import ORMOption

from woodlot.compute.threads import POOL
from woodlot.features.by_schema import read_by_schema
from woodlot.features.schema import Schema
from woodlot.io.options import COLUMNAR
from woodlot.io.read import Limits, ReadOptions, read_source, read_table
from woodlot.io.source import Source
from woodlot.io.table import Original, Table
from woodlot_server.core import bundled, checksums, objects
from woodlot_server.core.backend import Backend
from woodlot_server.core.database import now
from woodlot_server.core.errors import ApiError
from woodlot_server.core.idempotency import once
from woodlot_server.core.paging import Page, Paging, read_page
from woodlot_server.core.storage import sync
from woodlot_server.datasets.orm import DatasetRow
from woodlot_server.datasets.schemas import EXAMPLE_ID, Dataset
from woodlot_server.jobs.service import require_unused

EXAMPLE_FILE = bundled.EXAMPLE / "penguins.csv"
EXAMPLE_OPTIONS = ReadOptions(missing=["NA"])  # Among text, as in `sex`, it would be a level.
MAX_CHECKED_CELLS = 2**21
WITHOUT_DETAILS = defer(DatasetRow.details)  # Those of a wide table are slow to read.


def object_key(dataset_id: str) -> str:
    return f"dataset-{dataset_id}.parquet"


def original_key(dataset_id: str) -> str:
    """The file as it was uploaded, kept if it says more than the typed table does."""
    return f"dataset-{dataset_id}.original"


class Parsed(NamedTuple):
    """An upload that has been read, and whose files are yet to be stored."""

    table: Path
    original: Path | None  # if it is to be kept
    sha256: str
    details: dict[str, Any]


def parse(source: Path, options: ReadOptions, schema: Schema | None, limits: Limits) -> Parsed:
    """The table is written beside `source`."""

    def read(opened: Source) -> Table:
        if opened.guesses.format not in COLUMNAR:  # It will be kept, and can reach the disk meanwhile.
            POOL.submit(sync, source)
        return read_by_schema(opened, schema) if schema else read_source(opened)

    destination = source.with_name("table")
    with source.open("rb") as file:
        digest = POOL.submit(hashlib.file_digest, file, "sha256")
        table = read_table(source, destination, options, limits, read, schema.encoding if schema else None)
        sha256 = digest.result().hexdigest()
    details = {
        "n_rows": table.n_rows,
        "columns": table.columns,
        "read_as": table.guesses,
        "warnings": table.warnings,
    }
    return Parsed(destination, source if table.needs_original else None, sha256, to_jsonable_python(details))


def create_dataset(
    backend: Backend, dataset_id: str, name: str, parsed: Parsed, is_temporary: bool = False
) -> Dataset:
    """The files are moved. A retried request gets the dataset of its first try, which has another id."""
    row, keys = _new_row(dataset_id, name, parsed), []
    if is_temporary:
        row.expires_at = now() + timedelta(seconds=backend.settings.temporary_seconds)
    for key, file in {
        object_key(dataset_id): parsed.table,
        original_key(dataset_id): parsed.original,
    }.items():
        if file:
            keys.append(key)
            with backend.objects.create(key) as destination:
                file.replace(destination)
    with backend.database.write() as session:

        def add() -> str:
            for key in keys:
                objects.keep(session, key)
            session.add(row)
            return row.id

        return _describe(_find(session, once(session, add, row.sha256)))


def content_hash(backend: Backend, dataset_id: str) -> str:
    return _look_up(backend, dataset_id, WITHOUT_DETAILS).sha256


def get_dataset(backend: Backend, dataset_id: str) -> Dataset:
    return _describe(_look_up(backend, dataset_id))


def open_table(backend: Backend, dataset_id: str) -> Table:
    key = object_key(_look_up(backend, dataset_id, WITHOUT_DETAILS).id)
    try:
        table = Table.open(backend.objects.path(key))
    except pl.exceptions.ComputeError:  # It was damaged before it had a checksum.
        raise backend.objects.lost(key, "damaged") from None
    if table.header.version == 1:
        table.assume_read_as(get_dataset(backend, dataset_id).read_as)
    elif table.header.reading:
        table.original = Original(
            lambda: backend.objects.path(original_key(dataset_id)).open("rb"), str(backend.storage.scratch)
        )
    return table


class _LeftToJobError(Exception):
    pass


@contextmanager
def quick_check(*tables: Table | None) -> Iterator[None]:
    """For a check before a job, which ends early where it would have to read a large file again."""

    def give_up() -> NoReturn:
        raise _LeftToJobError

    for table in filter(None, tables):
        if table.original and table.n_rows * len(table.types) > MAX_CHECKED_CELLS:
            table.original = Original(give_up)
    with suppress(_LeftToJobError):
        yield


def list_datasets(backend: Backend, paging: Paging) -> Page[Dataset]:
    with backend.database.read() as session:
        return read_page(session, select(DatasetRow), DatasetRow.id, paging, _describe, descending=True)


def delete_dataset(backend: Backend, dataset_id: str) -> None:
    with backend.database.write() as session:
        _delete(session, _find(session, dataset_id))
    backend.objects.purge()


def keep_for_good(session: Session, dataset_id: str) -> None:
    session.execute(update(DatasetRow).filter_by(id=dataset_id).values(expires_at=None))


def delete_expired_datasets(backend: Backend) -> None:
    """One that a job uses stays until the job has ended."""
    expired = select(DatasetRow).options(WITHOUT_DETAILS).where(DatasetRow.expires_at < now())
    with backend.database.read() as session:
        ids = [row.id for row in session.scalars(expired)]
    for dataset_id in ids:
        with suppress(ApiError), backend.database.write() as session:
            if row := session.scalar(expired.filter_by(id=dataset_id).with_for_update()):
                _delete(session, row)


def _delete(session: Session, row: DatasetRow) -> None:
    session.delete(row)
    if row.id != EXAMPLE_ID:  # Its key is used again, so a late purge could hit the next copy.
        objects.doom(session, object_key(row.id))
        objects.doom(session, original_key(row.id))
    require_unused(session, object_key(row.id))


def _new_row(dataset_id: str, name: str, parsed: Parsed) -> DatasetRow:
    return DatasetRow(
        id=dataset_id, name=name, sha256=parsed.sha256, created_at=now(), details=parsed.details
    )


def _ensure_example(backend: Backend) -> None:
    """Stored when first named, so the examples in /docs always work and no server lists it unasked."""
    with backend.database.read() as session:
        if session.get(DatasetRow, EXAMPLE_ID):
            return
    keys = object_key(EXAMPLE_ID), original_key(EXAMPLE_ID)
    with backend.storage.create(keys[0]) as table, backend.storage.create(keys[1]) as original:
        shutil.copyfile(EXAMPLE_FILE, original)
        parsed = parse(original, EXAMPLE_OPTIONS, None, Limits())
        parsed.table.replace(table)
        sums = [checksums.of_file(table), checksums.of_file(original)]
    with suppress(IntegrityError), backend.database.write() as session:  # Another request may be first.
        for key, checksum in zip(keys, sums, strict=True):
            session.merge(objects.ObjectRow(key=key, state="kept", checksum=checksum))
        session.add(_new_row(EXAMPLE_ID, EXAMPLE_FILE.name, parsed))


def _look_up(backend: Backend, dataset_id: str, *options: ORMOption) -> DatasetRow:
    if dataset_id == EXAMPLE_ID:
        _ensure_example(backend)
    with backend.database.read() as session:
        return _find(session, dataset_id, *options)


def _find(session: Session, dataset_id: str, *options: ORMOption) -> DatasetRow:
    if row := session.get(DatasetRow, dataset_id, options=options):
        return row
    raise ApiError(
        404, "dataset_not_found", f"There is no dataset {dataset_id!r}. Use the `id` of an upload."
    )


def _describe(row: DatasetRow) -> Dataset:
    return Dataset(
        id=row.id,
        name=row.name,
        sha256=row.sha256,
        created_at=row.created_at,
        expires_at=row.expires_at,
        **row.details,
    )
