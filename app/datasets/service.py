from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.core.backend import Backend
from app.core.database import now
from app.core.errors import ApiError
from app.core.paging import Page, Paging, read_page
from app.datasets.orm import DatasetRow
from app.datasets.schemas import EXAMPLE_ID, Dataset
from app.jobs.service import require_unused
from ml.table.read import Limits, ReadOptions, read_table
from ml.table.table import Table

EXAMPLE_FILE = Path(str(files("app") / "example" / "penguins.csv"))


def object_key(dataset_id: str) -> str:
    return f"dataset-{dataset_id}.parquet"


def create_dataset(
    backend: Backend, dataset_id: str, name: str, source: Path, options: ReadOptions
) -> Dataset:
    with backend.storage.create(object_key(dataset_id)) as destination:
        table = read_table(source, destination, options, Limits(max_bytes=backend.settings.max_upload_bytes))
    dataset = Dataset(
        id=dataset_id,
        name=name,
        n_rows=table.n_rows,
        columns=list(table.columns),
        read_as=table.guesses,
        warnings=list(table.notices),
        created_at=now(),
    )
    details = dataset.model_dump(mode="json", exclude={"id", "name", "created_at"})
    with backend.database.write() as session:
        session.add(DatasetRow(id=dataset_id, name=name, created_at=dataset.created_at, details=details))
    return dataset


def get_dataset(backend: Backend, dataset_id: str) -> Dataset:
    if dataset_id == EXAMPLE_ID:
        _ensure_example(backend)
    with backend.database.read() as session:
        return _describe(_find(session, dataset_id))


def open_table(backend: Backend, dataset_id: str) -> Table:
    return Table.open(backend.storage.path(object_key(get_dataset(backend, dataset_id).id)))


def list_datasets(backend: Backend, paging: Paging) -> Page[Dataset]:
    with backend.database.read() as session:
        return read_page(session, select(DatasetRow), DatasetRow.id, paging, _describe, descending=True)


def delete_dataset(backend: Backend, dataset_id: str) -> None:
    with backend.database.write() as session:
        session.delete(_find(session, dataset_id))
        require_unused(session, object_key(dataset_id))
    backend.storage.delete(object_key(dataset_id))


def _ensure_example(backend: Backend) -> None:
    """Stored when first named, so the examples in /docs always work and no server lists it unasked."""
    with backend.database.read() as session:
        if session.get(DatasetRow, EXAMPLE_ID):
            return
    with suppress(IntegrityError):  # Another request stored the same table first.
        create_dataset(backend, EXAMPLE_ID, EXAMPLE_FILE.name, EXAMPLE_FILE, ReadOptions())


def _find(session: Session, dataset_id: str) -> DatasetRow:
    if row := session.get(DatasetRow, dataset_id):
        return row
    raise ApiError(
        404, "dataset_not_found", f"There is no dataset {dataset_id!r}. Use the `id` of an upload."
    )


def _describe(row: DatasetRow) -> Dataset:
    return Dataset(id=row.id, name=row.name, created_at=row.created_at, **row.details)
