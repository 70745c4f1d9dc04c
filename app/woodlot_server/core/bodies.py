"""Reading request bodies, within limits."""

import io
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from typing import Any

import orjson
from starlette.requests import ClientDisconnect, Request

from woodlot_server.core.errors import ApiError


async def stream_body(request: Request, limit: int) -> AsyncGenerator[bytes]:
    size, has_more = 0, True
    while has_more:
        chunk, has_more = await _next_chunk(request, size, limit)
        size += len(chunk)
        yield chunk


async def read_body(request: Request, limit: int) -> bytes:
    """Not by `stream_body`: most bodies are one chunk, which needs no generator or buffer."""
    chunk, has_more = await _next_chunk(request, 0, limit)
    if not has_more:
        return chunk
    body = io.BytesIO()  # Unlike joining the chunks, this never holds a large body twice.
    body.write(chunk)
    while has_more:
        chunk, has_more = await _next_chunk(request, body.tell(), limit)
        body.write(chunk)
    return body.getvalue()


async def _next_chunk(request: Request, n_read: int, limit: int) -> tuple[bytes, bool]:
    if not n_read:
        _check_size(int(header(request, b"content-length") or 0), limit)
    message = await request.receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    _check_size(n_read + len(chunk := message.get("body", b"")), limit)
    return chunk, message.get("more_body", False)


def header(request: Request, name: bytes) -> str:
    """`request.headers.get(name, "")`, without building the `Headers` object."""
    for key, value in request.scope["headers"]:
        if key == name:
            return str(value, "latin-1")
    return ""


def media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


def parse_json(body: bytes) -> Any:
    try:
        return orjson.loads(body.removeprefix(BOM_UTF8))  # Windows tools write one.
    except orjson.JSONDecodeError as error:
        detail = f"The body is not valid JSON: {error}."
        if error.doc[error.pos :].lstrip("-").startswith(("NaN", "Infinity")):
            detail += " JSON has no NaN or Infinity; send null for a missing value."
        raise ApiError(422, "malformed_json", detail) from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ApiError(
            413, "body_too_large", f"The body is larger than this route's limit of {limit:,} bytes."
        )
