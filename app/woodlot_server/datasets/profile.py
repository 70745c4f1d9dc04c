from functools import partial
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel

from woodlot.features.profile import ColumnProfile, profile
from woodlot_server.core.backend import Backend
from woodlot_server.core.effort import Effort
from woodlot_server.core.offloading import OffloadDep
from woodlot_server.core.routing import BackendDep, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets.routes import DatasetId
from woodlot_server.datasets.service import open_table
from woodlot_server.datasets.shape import shape_of

router = api_router("datasets")

SECONDS_PER_COLUMN = 4e-4


class Profile(BaseModel):
    n_rows: int
    columns: list[ColumnProfile]


@router.get("/datasets/{id}/profile", response_model=Profile)
@needs("train")
async def get_profile(
    backend: BackendDep,
    offload: OffloadDep,
    dataset_id: DatasetId,
    column: Annotated[list[str] | None, Query(description="Only these columns; repeat for several.")] = None,
) -> Response:
    """Each column's missing and distinct values, and its range and histogram or its most frequent levels."""
    shape = await offload.in_thread(partial(shape_of, backend, dataset_id))
    n_columns = len(column) if column else shape.n_columns
    effort = shape.reading(n_columns) + Effort(n_columns * SECONDS_PER_COLUMN)
    return await offload.reply(effort, partial(_profile, backend, dataset_id, column))


def _profile(backend: Backend, dataset_id: str, column: list[str] | None) -> Profile:
    table = open_table(backend, dataset_id)
    return Profile(n_rows=table.n_rows, columns=profile(table, column))
