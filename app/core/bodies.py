"""Reading request bodies, within limits."""

import io
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from typing import Any

import orjson
from starlette.requests import Request

from app.core.errors import ApiError


async def stream_body(request: Request, limit: int) -> AsyncGenerator[bytes]:
    _check_size(int(request.headers.get("content-length", 0)), limit)
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        _check_size(size, limit)
        yield chunk


async def read_body(request: Request, limit: int) -> bytes:
    # Unlike joining the chunks, this never holds a large body twice.
    body = io.BytesIO()
    async for chunk in stream_body(request, limit):
        body.write(chunk)
    return body.getvalue()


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
