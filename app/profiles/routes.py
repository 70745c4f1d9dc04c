from typing import Annotated

from fastapi import Query

from app.core.routing import BackendDep, api_router
from app.datasets.routes import DatasetId
from app.datasets.service import open_table
from app.profiles.schemas import Profile
from ml.table.profile import profile

router = api_router("datasets")


@router.get("/datasets/{id}/profile")
def get_profile(
    backend: BackendDep,
    dataset_id: DatasetId,
    column: Annotated[list[str] | None, Query(description="Only these columns; repeat for several.")] = None,
) -> Profile:
    """Each column's missing and distinct values, and its range and histogram or its most frequent levels."""
    table = open_table(backend, dataset_id)
    return Profile(n_rows=table.n_rows, columns=profile(table, column))
