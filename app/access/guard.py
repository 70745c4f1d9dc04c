"""Decides, before routing, whether a request gets in. Routes added later are therefore closed too."""

from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from app.core.errors import ApiError

OPEN_PATHS = frozenset({"/health/live", "/health/ready"})


class Guard:
    def __init__(self, app: ASGIApp, key: SecretStr | None) -> None:
        self._app = app
        self._key = key.get_secret_value().encode() if key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and scope["path"] not in OPEN_PATHS:
            headers = dict(scope["headers"])
            if refusal := _check_key(headers, self._key) if self._key else _check_local(headers, scope):
                app = refusal.response()
        await app(scope, receive, send)


def _check_key(headers: dict[bytes, bytes], key: bytes) -> ApiError | None:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer" and compare_digest(given.strip(), key):
        return None
    detail = "Send the API key in the header `Authorization: Bearer KEY`."
    return ApiError(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})


def _check_local(headers: dict[bytes, bytes], scope: Scope) -> ApiError | None:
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
