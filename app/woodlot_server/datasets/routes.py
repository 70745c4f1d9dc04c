from collections.abc import Iterable
from functools import partial
from typing import Annotated

from fastapi import Path, Query, Request, Response

from woodlot.io.table import SHOWN_CELLS
from woodlot_server.core.backend import Backend
from woodlot_server.core.database import PRINTABLE
from woodlot_server.core.effort import Effort
from woodlot_server.core.errors import ApiError
from woodlot_server.core.json_chunks import Chunk, json_chunks
from woodlot_server.core.offloading import OffloadDep
from woodlot_server.core.openapi import BINARY, example, request_body, text
from woodlot_server.core.paging import Page
from woodlot_server.core.routing import API, BackendDep, PagingQuery, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets import service
from woodlot_server.datasets.schemas import EXAMPLE_ID, ID_HELP, Dataset, Rows, UploadOptions
from woodlot_server.datasets.shape import listing_effort, shape_of
from woodlot_server.datasets.upload import upload
from woodlot_server.models.registry import RegistryDep

router = api_router("datasets")

DatasetId = Annotated[
    str, Path(alias="id", pattern=PRINTABLE, description=ID_HELP, openapi_examples=example(EXAMPLE_ID))
]
MAX_PAGE_CELLS = 10_000_000
SECONDS_PER_SHOWN_CELL, BYTES_PER_SHOWN_CELL = 1e-6, 200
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
    schema = None if options.model is None else (await registry.get(options.model)).model.schema
    dataset = await upload(backend, request, options, schema)
    response.headers["Location"] = f"{API}/datasets/{dataset.id}"
    return dataset


@router.get("/datasets", response_model=Page[Dataset])
@needs("train")
async def list_datasets(backend: BackendDep, offload: OffloadDep, paging: PagingQuery) -> Response:
    """Newest first."""
    effort = await offload.in_thread(partial(listing_effort, backend, paging))
    return await offload.reply(effort, partial(service.list_datasets, backend, paging))


@router.get("/datasets/{id}")
@needs("train")
def get_dataset(backend: BackendDep, dataset_id: DatasetId) -> Dataset:
    return service.get_dataset(backend, dataset_id)


@router.get("/datasets/{id}/rows", response_model=Rows)
@needs("train")
async def get_rows(
    backend: BackendDep,
    offload: OffloadDep,
    dataset_id: DatasetId,
    limit: Annotated[int, Query(ge=0, le=10_000)] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> Response:
    """The rows as they were parsed. A page may hold 10,000,000 cells."""
    shape = await offload.in_thread(partial(shape_of, backend, dataset_id))
    n_cells = min(limit, max(0, shape.n_rows - offset)) * shape.n_columns
    if n_cells > MAX_PAGE_CELLS:
        most = MAX_PAGE_CELLS // shape.n_columns
        detail = f"A page may hold {MAX_PAGE_CELLS:,} cells, not {n_cells:,}. Set `limit` to {most} or less."
        raise ApiError(422, "too_many_cells", detail)
    writing = Effort(n_cells * SECONDS_PER_SHOWN_CELL, min(n_cells, SHOWN_CELLS) * BYTES_PER_SHOWN_CELL)
    work = partial(_read_rows, backend, dataset_id, offset, limit)
    return await offload.reply(shape.reading(n_rows=limit) + writing, work)


def _read_rows(backend: Backend, dataset_id: str, offset: int, limit: int) -> Iterable[Chunk]:
    return json_chunks({"rows": service.open_table(backend, dataset_id).row_pieces(offset, limit)})


@router.delete("/datasets/{id}", status_code=204)
@needs("admin")
def delete_dataset(backend: BackendDep, dataset_id: DatasetId) -> None:
    """Models trained on it stay. Refused while a job uses it."""
    service.delete_dataset(backend, dataset_id)
