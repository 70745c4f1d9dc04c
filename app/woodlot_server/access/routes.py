from typing import Annotated

from fastapi import Body, Response

from woodlot_server.access import service
from woodlot_server.access.schemas import Key, KeyRequest, NewKey
from woodlot_server.core.openapi import example
from woodlot_server.core.paging import Page
from woodlot_server.core.routing import BackendDep, Id, PagingQuery, api_router
from woodlot_server.core.scopes import needs

router = api_router("keys")


@router.post("/keys", status_code=201)
@needs("admin")
def create_key(
    backend: BackendDep,
    request: Annotated[KeyRequest, Body(openapi_examples=example({"name": "operator", "scope": "admin"}))],
    response: Response,
) -> NewKey:
    """**Once any key exists, every call needs one.** Keep the reply's `key`: it is shown only once."""
    response.headers["Cache-Control"] = "no-store"
    return service.create_key(backend, request)


@router.get("/keys")
@needs("admin")
def list_keys(backend: BackendDep, paging: PagingQuery) -> Page[Key]:
    """Oldest first, without their secrets."""
    return service.list_keys(backend, paging)


@router.delete("/keys/{id}", status_code=204)
@needs("admin")
def revoke_key(backend: BackendDep, id: Id) -> None:
    service.revoke_key(backend, id)
