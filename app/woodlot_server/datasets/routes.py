from typing import Annotated

from fastapi import Path, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from woodlot_server.core.database import PRINTABLE, new_id
from woodlot_server.core.openapi import BINARY, example, request_body, text
from woodlot_server.core.paging import Page
from woodlot_server.core.routing import API, BackendDep, PagingQuery, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets import service
from woodlot_server.datasets.schemas import EXAMPLE_ID, ID_HELP, Dataset, Rows, UploadOptions
from woodlot_server.datasets.upload import receive_file
from woodlot_server.models.registry import RegistryDep

router = api_router("datasets")

DatasetId = Annotated[
    str, Path(alias="id", pattern=PRINTABLE, description=ID_HELP, openapi_examples=example(EXAMPLE_ID))
]
FORM = {"schema": {"type": "object", "required": ["file"], "properties": {"file": BINARY["schema"]}}}
UPLOAD = {
    "text/csv": text("size,colour,price\n1.5,red,10\n2.5,blue,20\n"),
    "application/octet-stream": BINARY,
    "multipart/form-data": FORM,
}


@router.post("/datasets", status_code=201, openapi_extra=request_body(UPLOAD))
@needs("train")
async def upload_dataset(
    backend: BackendDep,
    registry: RegistryDep,
    request: Request,
    response: Response,
    options: Annotated[UploadOptions, Query()],
) -> Dataset:
    """Store a table, sent as the raw body or as the multipart field `file`. Its content tells its format."""
    dataset_id = new_id()
    schema = None if options.model is None else (await registry.get(options.model)).model.schema
    with backend.storage.scratch_file() as source:
        file_name = await receive_file(request, source, backend.settings.max_upload_bytes)
        name = options.name or file_name or dataset_id
        dataset = await run_in_threadpool(
            service.create_dataset, backend, dataset_id, name, source, options, schema, options.temporary
        )
    response.headers["Location"] = f"{API}/datasets/{dataset.id}"
    return dataset


@router.get("/datasets")
@needs("train")
def list_datasets(backend: BackendDep, paging: PagingQuery) -> Page[Dataset]:
    """Newest first."""
    return service.list_datasets(backend, paging)


@router.get("/datasets/{id}")
@needs("train")
def get_dataset(backend: BackendDep, dataset_id: DatasetId) -> Dataset:
    return service.get_dataset(backend, dataset_id)


@router.get("/datasets/{id}/rows")
@needs("train")
def get_rows(
    backend: BackendDep,
    dataset_id: DatasetId,
    limit: Annotated[int, Query(ge=0, le=10_000)] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> Rows:
    """The rows as they were parsed."""
    return Rows(rows=service.open_table(backend, dataset_id).rows(offset, limit))


@router.delete("/datasets/{id}", status_code=204)
@needs("admin")
def delete_dataset(backend: BackendDep, dataset_id: DatasetId) -> None:
    """Models trained on it stay. Refused while a job uses it."""
    service.delete_dataset(backend, dataset_id)
