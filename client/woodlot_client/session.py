"""Sending one request until it is answered."""

import os
import random
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from itertools import count
from time import monotonic, time
from typing import Any, BinaryIO

import httpx

from woodlot_client.bodies import JSON, PIECE_BYTES, Body
from woodlot_client.errors import InvalidInputError, UnreachableError, is_problem, not_woodlot, refusal
from woodlot_client.progress import Advance, progress_bar
from woodlot_client.wires import Wire

DEFAULT_URL = "http://127.0.0.1:8000"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
CONNECT_SECONDS = 5
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 5
NETWORK_ERRORS = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError, httpx.ProxyError)


class Session:
    def __init__(
        self,
        wire: type[Wire],
        url: str | None,
        api_key: str | None,
        timeout: float,
        retry_seconds: float,
        shows_progress: bool,
        http_options: Mapping[str, Any],
    ) -> None:
        address = _address(url or os.environ.get("WOODLOT_URL") or DEFAULT_URL)
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.shows_progress = shows_progress
        self._api = f"{str(address).rstrip('/')}/api/v1"
        self._headers = _authorization(os.environ.get("WOODLOT_API_KEY", "") if api_key is None else api_key)
        self._timeout = httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)).as_dict()
        self._retry_seconds = retry_seconds
        self._has_answered = False
        defaults = {
            "trust_env": address.host not in LOOPBACK,  # A proxy would call its own localhost.
            "verify": address.scheme == "https",  # Loading certificates is slow. No redirect is followed.
        }
        self._headers |= dict(http_options.get("headers", {}))
        self.wire = wire(**defaults | dict(http_options))

    async def json(self, method: str, path: str, body: Body | None = None, /, **query: Any) -> Any:
        reply = await self.send(method, path, body, query)
        return reply.json() if reply.content else None

    async def send(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        query: Mapping[str, Any] | None = None,
        accept: str = JSON,
        into: BinaryIO | None = None,
        may_retry: bool = True,
    ) -> httpx.Response:
        """Every try of a POST has the same Idempotency-Key, so the server does the work once."""
        headers = self._headers | {"Accept": accept}
        if method == "POST":
            headers["Idempotency-Key"] = uuid.uuid4().hex
        params = {name: value for name, value in (query or {}).items() if value is not None}
        url = httpx.URL(self._api + path, params=params) if params else httpx.URL(self._api + path)
        first_failure, may_have_worked = None, False
        for n_tries in count():
            pause = random.uniform(0.5, 1) * min(
                FIRST_PAUSE_SECONDS * 2 ** min(n_tries, 9), LONGEST_PAUSE_SECONDS
            )
            try:
                reply = await self._try(method, url, headers, body, into)
            except NETWORK_ERRORS as cause:
                error: Exception = self._unreachable(cause)
                is_unsent = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
                # A server that has never answered is most likely not there at all.
                is_passing = self._has_answered or not is_unsent
                may_have_worked |= not is_unsent
            else:
                self._has_answered = True
                if reply.is_success:
                    return _checked(reply, accept)
                if may_have_worked and method == "DELETE" and reply.status_code == 404:
                    return httpx.Response(204)
                error, asked = refusal(reply), _retry_after(reply)
                is_proxys = not is_problem(reply)
                is_passing = reply.status_code in (429, 502, 503, 504) and (asked is not None or is_proxys)
                may_have_worked |= reply.status_code >= 500
                pause += asked or 0
            first_failure = first_failure or monotonic()
            if not (may_retry and is_passing) or monotonic() + pause > first_failure + self._retry_seconds:
                break
            await self.wire.sleep(pause)
        raise error

    async def _try(
        self, method: str, url: httpx.URL, headers: dict[str, str], body: Body | None, into: BinaryIO | None
    ) -> httpx.Response:
        if into:
            into.seek(0)
            into.truncate()

        async def send(content: Any) -> httpx.Response:
            extensions = {"timeout": self._timeout}
            request = httpx.Request(method, url, headers=headers, content=content, extensions=extensions)
            return await self.wire.send(request, into.write if into else None)

        if body is None:
            return await send(None)
        size = body.size
        headers = headers | {"Content-Type": body.media_type, "Content-Length": str(size)}
        if size <= PIECE_BYTES:
            return await send(b"".join(body.pieces()))
        with progress_bar(self.shows_progress) as advance, closing(body.pieces()) as pieces:
            return await send(self.wire.stream(_counted(pieces, size, advance)))

    def _unreachable(self, cause: Exception) -> UnreachableError:
        reason = str(cause).rstrip(".") or type(cause).__name__
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            detail = (
                f"No Woodlot server answers at {self.url} ({reason}). "
                "Start one with `woodlot serve`, or set WOODLOT_URL to where yours is."
            )
        else:
            detail = f"The server at {self.url} did not finish its reply ({reason})."
        error = UnreachableError("unreachable", detail)
        error.__cause__ = cause
        return error


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url.rstrip("/").removesuffix("/api/v1"))
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    raise InvalidInputError("invalid_url", f"The server's URL must look like {DEFAULT_URL}")


def _authorization(key: str) -> dict[str, str]:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):  # httpx would put the key into its message.
        raise InvalidInputError("invalid_key", "The API key must be one line of ASCII text.")
    return {"Authorization": f"Bearer {key}"} if key else {}


def _checked(reply: httpx.Response, accept: str) -> httpx.Response:
    """Another program on the port, or a proxy's sign-in page, may answer 200 to anything."""
    kind = reply.headers.get("content-type", "")
    if kind.startswith("text/html") or (accept != "*/*" and reply.status_code != 204 and accept not in kind):
        raise not_woodlot(reply)
    return reply


def _retry_after(reply: httpx.Response) -> float | None:
    text = reply.headers.get("retry-after", "")
    if text.isdecimal():
        return float(text)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(text).timestamp() - time())
    return None


def _counted(pieces: Iterator[bytes], size: int, advance: Advance) -> Iterator[bytes]:
    sent = 0
    for piece in pieces:
        yield piece
        sent += len(piece)
        advance("Sending", sent / size)
