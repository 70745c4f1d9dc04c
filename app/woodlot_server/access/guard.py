"""Decides, before routing, whether a request gets in. Routes added later are therefore closed too."""

import re
from base64 import b64decode
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from woodlot_server.access.keyring import LOCAL
from woodlot_server.access.service import digest
from woodlot_server.access.session import DOCS_COOKIE, cookies, session
from woodlot_server.core.errors import ApiError
from woodlot_server.core.scopes import RANK, scope_finder

RawHeaders = dict[bytes, bytes]
# Finds one kind of credential in a request, and gives the digest of the key that it stands for.
# A kind that browsers send by themselves, such as a cookie, must check that our own page sent the request.
Credential = Callable[[Scope, RawHeaders], str | None]


# The pages of /docs. FastAPI defines their routes, so they cannot declare a scope.
DOCS = re.compile(r"/docs|/openapi\.json|/static-offline-docs/[^/]+")


def is_docs(scope: Scope) -> bool:
    return bool(DOCS.fullmatch(scope["path"])) and scope["method"] in ("GET", "HEAD")


def bearer_key(headers: RawHeaders) -> bytes | None:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else None


def bearer(scope: Scope, headers: RawHeaders) -> str | None:
    key = bearer_key(headers)
    return None if key is None else digest(key)


def docs_password(scope: Scope, headers: RawHeaders) -> str | None:
    """A browser asks for it and then sends it unasked, for any site. So it opens only the pages of /docs."""
    scheme, _, pair = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic" and is_docs(scope):
        with suppress(ValueError):
            return digest(b64decode(pair).partition(b":")[2])
    return None


def docs_cookie(scope: Scope, headers: RawHeaders) -> str | None:
    """A link cannot send a session's token, so signing in also sets a cookie that opens only /docs."""
    return cookies(headers).get(DOCS_COOKIE) if is_docs(scope) else None


CREDENTIALS: tuple[Credential, ...] = (bearer, session, docs_password, docs_cookie)


class Guard:
    """Leaves the `Caller` in the request as its `user`, and the route's scope as `needs`."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._scope_needed = scope_finder(routes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (refusal := await self._check(scope)):
            app = refusal.response()
        await app(scope, receive, send)

    async def _check(self, scope: Scope) -> ApiError | None:
        need = "predict" if is_docs(scope) else self._scope_needed(scope["method"], scope["path"])
        scope["needs"] = need
        if need == "nothing":
            return None
        headers, key_digest = dict(scope["headers"]), None
        for credential in CREDENTIALS:
            if key_digest := credential(scope, headers):
                break
        caller = await scope["state"]["keyring"].identify(key_digest)
        if caller is None:
            return _unauthorized(scope)
        scope["user"] = caller
        if caller is LOCAL:
            return _check_local(headers, scope)
        if RANK[caller.scope] < RANK[need]:
            detail = f"This key has the scope {caller.scope!r}. The route, if it exists, needs {need!r}."
            return ApiError(403, "insufficient_scope", detail)
        return None


def _unauthorized(scope: Scope) -> ApiError:
    detail, challenge = "Send a valid API key in the header `Authorization: Bearer KEY`.", "Bearer"
    if is_docs(scope):
        detail += " In a browser, give the key as the password, with any user name."
        # Alone: Chromium asks for no password if another challenge shares the header.
        challenge = 'Basic realm="Woodlot: give an API key as the password"'
    return ApiError(401, "unauthorized", detail, {"WWW-Authenticate": challenge})


def _check_local(headers: RawHeaders, scope: Scope) -> ApiError | None:
    """A web page can make a browser call localhost, but cannot choose the Host and Origin it sends."""
    host = headers.get(b"host", b"")
    if not (is_loopback(scope["server"][0]) and _names_loopback(host)):
        detail = (
            "Without an API key, Woodlot answers only as localhost. Set WOODLOT_API_KEY to use another name."
        )
        return ApiError(403, "foreign_host", detail)
    if headers.get(b"origin") not in (None, b"http://" + host):
        return ApiError(
            403, "foreign_origin", "Without an API key, Woodlot refuses calls from other web sites."
        )
    return None


@lru_cache
def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache
def _names_loopback(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header.decode()}").hostname or "")
    except ValueError:
        return False
