"""Streaming an upload to disk."""

import shutil
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import BinaryIO

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from woodlot_server.core.bodies import media_type, stream_body
from woodlot_server.core.errors import ApiError
from woodlot_server.datasets.schemas import MAX_NAME_LENGTH

# Handing each chunk to a thread would take longer than writing it.
WRITE_BYTES = 2**22
HOW_TO_UPLOAD = "Send only the field `file`, as `curl -F file=@table.csv` does. Options go in the query."


async def receive_file(request: Request, destination: Path, limit: int) -> str | None:
    """Write the body, or its multipart field `file`, to `destination`. Gives the file's name, if any."""
    chunks = stream_body(request, limit)
    with destination.open("wb") as file:
        if media_type(request.headers.get("content-type", "")) == "multipart/form-data":
            return await _receive_part(request.headers, chunks, file)
        waiting, size = [], 0
        async for chunk in chunks:
            waiting.append(chunk)
            if (size := size + len(chunk)) >= WRITE_BYTES:
                await run_in_threadpool(file.writelines, waiting)
                waiting, size = [], 0
        await run_in_threadpool(file.writelines, waiting)
    return None


async def _receive_part(headers: Headers, chunks: AsyncGenerator[bytes], file: BinaryIO) -> str:
    try:
        form = await MultiPartParser(headers, chunks, max_files=1, max_fields=0).parse()
    except MultiPartException as error:
        raise ApiError(422, "invalid_multipart", f"{error.message} {HOW_TO_UPLOAD}") from None
    try:
        part = form.get("file")
        if not isinstance(part, UploadFile):
            raise ApiError(422, "invalid_multipart", HOW_TO_UPLOAD)
        await run_in_threadpool(shutil.copyfileobj, part.file, file)
        return "".join(filter(str.isprintable, part.filename or ""))[:MAX_NAME_LENGTH]
    finally:
        await form.close()
