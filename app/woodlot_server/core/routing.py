"""How every route under /api/v1 behaves."""

import os
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from fastapi import APIRouter, Depends, Path, Query, Request, Response, params
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import Receive, Scope, Send

from woodlot.arguments import suggest
from woodlot_server.core.backend import Backend
from woodlot_server.core.bodies import parse_json, read_body
from woodlot_server.core.database import PRINTABLE
from woodlot_server.core.errors import PROBLEM_JSON, ApiError, Problem, translate
from woodlot_server.core.objects import just_deleted, tracking
from woodlot_server.core.openapi import described
from woodlot_server.core.paging import Paging
from woodlot_server.core.validation import invalid_request

API = "/api/v1"
MAX_JSON_BYTES = 4 * 2**20


class JsonRequest(Request):
    """A body of limited size, read as strict JSON whatever its Content-Type: `curl -d` calls it a form."""

    def __init__(self, request: Request) -> None:
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            self._body = await read_body(self, MAX_JSON_BYTES)
        return self._body

    async def json(self) -> Any:
        return parse_json(await self.body())


def read_signature(endpoint: Callable[..., Any], path: str) -> tuple[set[str], Any]:
    """The names of a route's query parameters, and the type of its JSON body if it has one."""
    query, body_type = set[str](), None
    for name, hint in get_type_hints(endpoint, include_extras=True).items():
        kind, *marks = get_args(hint) if get_origin(hint) is Annotated else [hint]
        source = next(
            (mark for mark in marks if isinstance(mark, params.Param | params.Body | params.Depends)), None
        )
        is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
        if name == "return" or f"{{{name}}}" in path or kind in (Request, Response):
            continue
        if isinstance(source, params.Body) or (source is None and is_model):
            body_type = kind
        elif source is None or isinstance(source, params.Query):
            fields = kind.model_fields if is_model else {name: source}
            query |= {getattr(field, "alias", None) or key for key, field in fields.items()}
    return query, body_type


class AlreadyAnsweredError(Exception):
    """Raised by a dependency that has the reply, so that the route does not run."""

    def __init__(self, response: Response) -> None:
        self.response = response


class ObjectResponse(FileResponse):
    """A stored object, which may be deleted between the route's end and the opening of its file."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        except (FileNotFoundError, RuntimeError):
            if os.access(self.path, os.F_OK):
                raise
            raise just_deleted() from None


@asynccontextmanager
async def _using_objects(request: Request) -> AsyncIterator[None]:
    with tracking() as usage:
        try:
            yield
        except Exception as error:
            if usage.opened or usage.created:
                await run_in_threadpool(request.state.backend.objects.settle, usage, error)
            raise
        if usage.created:
            await run_in_threadpool(request.state.backend.objects.settle, usage)


class StrictRoute(APIRoute):
    """Refuses unknown query parameters, and explains invalid input in plain words."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known, body_type = read_signature(self.endpoint, self.path)

        async def handle_strictly(request: Request) -> Response:
            for name in request.query_params:
                if name not in known:
                    detail = f"This route has no query parameter {name!r}.{suggest(name, known)}"
                    raise ApiError(422, "unknown_parameter", detail)
            try:
                async with _using_objects(request):
                    return await handle(JsonRequest(request) if body_type else request)
            except AlreadyAnsweredError as early:
                return early.response
            except RequestValidationError as error:
                raise invalid_request(error.errors(), error.body, body_type) from None
            except Exception as error:
                raise translate(error) from None

        return handle_strictly

    def error_response(self, error: Exception) -> Response:
        return translate(error).response()


def api_router(tag: str) -> APIRouter:
    """A route's operation id is the name of its function, so renaming one breaks generated clients."""
    return APIRouter(
        prefix=API,
        tags=[tag],
        route_class=StrictRoute,
        responses={"default": {"description": "A problem", "content": {PROBLEM_JSON: described(Problem)}}},
    )


def from_state(name: str) -> Any:
    """A dependency on one of the objects that the application made when it started."""

    async def get(request: Request) -> Any:
        return getattr(request.state, name)

    return Depends(get)


BackendDep = Annotated[Backend, from_state("backend")]
PagingQuery = Annotated[Paging, Query()]
Id = Annotated[str, Path(pattern=PRINTABLE)]
