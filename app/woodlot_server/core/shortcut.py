"""Spares the busiest routes FastAPI's routing and validation, which take longer than one row's prediction.

The first request to a URL takes the ordinary way, and its endpoint and validated arguments are remembered.
Later requests to that URL call the endpoint with the same arguments. So an invalid URL is never remembered,
and is always refused by the framework.
"""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any, Protocol, TypeVar, cast

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_URLS, MAX_URL_LENGTH = 4096, 1000

Direct = Callable[[Request], Awaitable[Response]]
Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Response]])


class Route(Protocol):
    def error_response(self, error: Exception) -> Response: ...


def shortcut(endpoint: Endpoint) -> Endpoint:
    """For a POST endpoint whose arguments, but for `request`, all come from its URL and are immutable."""

    @wraps(endpoint)
    async def noting_arguments(request: Request, **arguments: Any) -> Response:
        request.scope["direct"] = direct = partial(endpoint, **arguments)
        return await direct(request)

    return cast(Endpoint, noting_arguments)


class Shortcuts:
    """It lies inside the middleware that checks keys and counts requests, which so see every one."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._known: dict[tuple[str, bytes], tuple[Route, Direct]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        url = scope["path"], scope["query_string"]
        if not (known := self._known.get(url)):
            await self._app(scope, receive, send)
            if "direct" in scope and sum(map(len, url)) <= MAX_URL_LENGTH:
                if len(self._known) >= MAX_URLS:
                    self._known.clear()
                self._known[url] = scope["route"], scope["direct"]
            return None
        route, direct = known
        scope["route"] = route
        try:
            response = await direct(Request(scope, receive))
        except Exception as error:
            response = route.error_response(error)
        return await response(scope, receive, send)
