from typing import Annotated

from fastapi import Body

from woodlot_server.access.keyring import Caller, CallerDep
from woodlot_server.core.openapi import example
from woodlot_server.core.paging import Page
from woodlot_server.core.routing import BackendDep, PagingQuery, api_router
from woodlot_server.core.scopes import RANK, needs
from woodlot_server.models import aliases, service
from woodlot_server.models.schemas import (
    Alias,
    AliasMove,
    AliasName,
    AliasTarget,
    Changes,
    ModelSummary,
    Name,
    Reference,
    Version,
)

router = api_router("models")


def _shown_to(caller: Caller, version: Version) -> Version:
    return version if RANK[caller.scope] >= RANK["train"] else version.without_data()


@router.get("/models")
@needs("predict")
def list_models(backend: BackendDep, paging: PagingQuery) -> Page[ModelSummary]:
    """By name."""
    return service.list_models(backend, paging)


@router.get("/models/{ref}")
@needs("predict")
def get_model(backend: BackendDep, caller: CallerDep, ref: Reference) -> Version:
    """Warnings that quote the training data are shown only to a key that may train."""
    return _shown_to(caller, service.get_version(backend, ref))


@router.patch("/models/{ref}")
@needs("train")
def update_model(
    backend: BackendDep,
    ref: Reference,
    changes: Annotated[Changes, Body(openapi_examples=example({"tags": {"team": "birds"}}))],
) -> Version:
    """Change a version's description or tags."""
    return service.annotate_version(backend, ref, changes)


@router.delete("/models/{ref}", status_code=204)
@needs("admin")
def delete_model(backend: BackendDep, ref: Reference) -> None:
    """Delete the one version that the reference means. Refused while an alias or a job uses it."""
    service.delete_version(backend, ref)


@router.get("/models/{name}/versions")
@needs("predict")
def list_versions(backend: BackendDep, caller: CallerDep, name: Name, paging: PagingQuery) -> Page[Version]:
    """Oldest first."""
    page = service.list_versions(backend, name, paging)
    return page.model_copy(update={"items": [_shown_to(caller, version) for version in page.items]})


@router.put("/models/{name}/aliases/{alias}", response_model_exclude_unset=True)
@needs("admin")
def set_alias(
    backend: BackendDep,
    caller: CallerDep,
    name: Name,
    alias: AliasName,
    target: Annotated[AliasTarget, Body(openapi_examples=example({"version": 1}))],
) -> Alias:
    """Point the alias at a version, in one step."""
    return aliases.set_alias(backend, name, alias, target.version, caller.name, target.force)


@router.get("/models/{name}/aliases/{alias}/history")
@needs("train")
def list_alias_moves(
    backend: BackendDep, name: Name, alias: AliasName, paging: PagingQuery
) -> Page[AliasMove]:
    """Newest first."""
    return aliases.list_moves(backend, name, alias, paging)


@router.post("/models/{name}/aliases/{alias}/rollback", response_model_exclude_unset=True)
@needs("admin")
def roll_back_alias(backend: BackendDep, caller: CallerDep, name: Name, alias: AliasName) -> Alias:
    """Undo the alias's last move, or its deletion. Each further call goes one more step back."""
    return aliases.roll_back(backend, name, alias, caller.name)


@router.delete("/models/{name}/aliases/{alias}", status_code=204)
@needs("admin")
def delete_alias(backend: BackendDep, caller: CallerDep, name: Name, alias: AliasName) -> None:
    aliases.delete_alias(backend, name, alias, caller.name)
