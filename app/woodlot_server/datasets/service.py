import hashlib
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, defer
from sqlalchemy.orm.interfaces import ORMOption

from woodlot.compute.threads import POOL
from woodlot.io.read import Limits, ReadOptions, read_table
from woodlot.io.table import Table
from woodlot_server.core import bundled, objects
from woodlot_server.core.backend import Backend
from woodlot_server.core.database import now
from woodlot_server.core.errors import ApiError
from woodlot_server.core.idempotency import once
from woodlot_server.core.paging import Page, Paging, read_page
from woodlot_server.datasets.orm import DatasetRow
from woodlot_server.datasets.schemas import EXAMPLE_ID, Dataset
from woodlot_server.jobs.service import require_unused

EXAMPLE_FILE = bundled.EXAMPLE / "penguins.csv"
EXAMPLE_OPTIONS = ReadOptions(missing=["NA"])  # Among text, as in `sex`, it would be a level.
WITHOUT_DETAILS = defer(DatasetRow.details)  # Those of a wide table are slow to read.


def object_key(dataset_id: str) -> str:
    return f"dataset-{dataset_id}.parquet"


def create_dataset(
    backend: Backend, dataset_id: str, name: str, source: Path, options: ReadOptions
) -> Dataset:
    """A retried request gets the dataset of its first try, which has another id."""
    key = object_key(dataset_id)
    with backend.objects.create(key) as destination:
        row = _read(backend, dataset_id, name, source, destination, options)
    with backend.database.write() as session:

        def add() -> str:
            objects.keep(session, key)
            session.add(row)
            return row.id

        return _describe(_find(session, once(session, add, row.sha256)))


def content_hash(backend: Backend, dataset_id: str) -> str:
    return _look_up(backend, dataset_id, WITHOUT_DETAILS).sha256


def get_dataset(backend: Backend, dataset_id: str) -> Dataset:
    return _describe(_look_up(backend, dataset_id))


def open_table(backend: Backend, dataset_id: str) -> Table:
    return Table.open(backend.storage.path(object_key(_look_up(backend, dataset_id, WITHOUT_DETAILS).id)))


def list_datasets(backend: Backend, paging: Paging) -> Page[Dataset]:
    with backend.database.read() as session:
        return read_page(session, select(DatasetRow), DatasetRow.id, paging, _describe, descending=True)


def delete_dataset(backend: Backend, dataset_id: str) -> None:
    with backend.database.write() as session:
        session.delete(_find(session, dataset_id))
        if dataset_id != EXAMPLE_ID:  # Its key is used again, so a late purge could hit the next copy.
            objects.doom(session, object_key(dataset_id))
        require_unused(session, object_key(dataset_id))
    backend.objects.purge()


def _read(
    backend: Backend, dataset_id: str, name: str, source: Path, destination: Path, options: ReadOptions
) -> DatasetRow:
    with source.open("rb") as file:
        digest = POOL.submit(hashlib.file_digest, file, "sha256")
        table = read_table(source, destination, options, Limits(max_bytes=backend.settings.max_upload_bytes))
        sha256 = digest.result().hexdigest()
    dataset = Dataset(
        id=dataset_id,
        name=name,
        sha256=sha256,
        n_rows=table.n_rows,
        columns=list(table.columns),
        read_as=table.guesses,
        warnings=list(table.warnings),
        created_at=now(),
    )
    details = dataset.model_dump(mode="json", exclude={"id", "name", "sha256", "created_at"})
    return DatasetRow(id=dataset_id, name=name, sha256=sha256, created_at=dataset.created_at, details=details)


def _ensure_example(backend: Backend) -> None:
    """Stored when first named, so the examples in /docs always work and no server lists it unasked."""
    with backend.database.read() as session:
        if session.get(DatasetRow, EXAMPLE_ID):
            return
    key = object_key(EXAMPLE_ID)
    with backend.storage.create(key) as destination:
        row = _read(backend, EXAMPLE_ID, EXAMPLE_FILE.name, EXAMPLE_FILE, destination, EXAMPLE_OPTIONS)
    with suppress(IntegrityError), backend.database.write() as session:  # Another request may be first.
        session.merge(objects.ObjectRow(key=key, state="kept"))
        session.add(row)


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
    return Dataset(id=row.id, name=row.name, sha256=row.sha256, created_at=row.created_at, **row.details)
