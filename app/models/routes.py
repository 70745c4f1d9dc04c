from typing import Annotated

from fastapi import Body

from app.core.openapi import example
from app.core.paging import Page
from app.core.routing import BackendDep, PagingQuery, api_router
from app.models import service
from app.models.schemas import Alias, AliasName, AliasTarget, ModelSummary, Name, Reference, Version

router = api_router("models")


@router.get("/models")
def list_models(backend: BackendDep, paging: PagingQuery) -> Page[ModelSummary]:
    """By name."""
    return service.list_models(backend, paging)


@router.get("/models/{ref}")
def get_model(backend: BackendDep, ref: Reference) -> Version:
    return service.get_version(backend, ref)


@router.delete("/models/{ref}", status_code=204)
def delete_model(backend: BackendDep, ref: Reference) -> None:
    """Delete the one version that the reference means. Refused while an alias or a job uses it."""
    service.delete_version(backend, ref)


@router.get("/models/{name}/versions")
def list_versions(backend: BackendDep, name: Name, paging: PagingQuery) -> Page[Version]:
    """Oldest first."""
    return service.list_versions(backend, name, paging)


@router.put("/models/{name}/aliases/{alias}")
def set_alias(
    backend: BackendDep,
    name: Name,
    alias: AliasName,
    target: Annotated[AliasTarget, Body(openapi_examples=example({"version": 1}))],
) -> Alias:
    return service.set_alias(backend, name, alias, target.version)


@router.delete("/models/{name}/aliases/{alias}", status_code=204)
def delete_alias(backend: BackendDep, name: Name, alias: AliasName) -> None:
    service.delete_alias(backend, name, alias)
