from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from woodlot.features.profile import ColumnProfile, profile
from woodlot_server.core.routing import BackendDep, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets.routes import DatasetId
from woodlot_server.datasets.service import open_table

router = api_router("datasets")


class Profile(BaseModel):
    n_rows: int
    columns: list[ColumnProfile]


@router.get("/datasets/{id}/profile")
@needs("train")
def get_profile(
    backend: BackendDep,
    dataset_id: DatasetId,
    column: Annotated[list[str] | None, Query(description="Only these columns; repeat for several.")] = None,
) -> Profile:
    """Each column's missing and distinct values, and its range and histogram or its most frequent levels."""
    table = open_table(backend, dataset_id)
    return Profile(n_rows=table.n_rows, columns=profile(table, column))
