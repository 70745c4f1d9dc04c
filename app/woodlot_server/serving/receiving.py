"""A body of rows is kept in memory while the budget has room for it, and otherwise in a scratch file."""

import io
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack
from functools import partial

from starlette.requests import Request

from woodlot.io.body import Body, FileBytes
from woodlot_server.core.bodies import header, stream_body
from woodlot_server.core.budget import Budget
from woodlot_server.core.errors import ApiError
from woodlot_server.core.leaving import while_caller_waits
from woodlot_server.core.offloading import Offload

FREE_BYTES = 2**16  # The connection's own buffers hold as much.
CHUNK_BYTES = 2**20


class Received(AsyncExitStack):
    """The body lasts until the end of the `async with` block."""

    body: Body

    def __init__(self, request: Request, most_buffered: int) -> None:
        super().__init__()
        state = request.scope["state"]
        self._request, self._offload = request, Offload(request)
        self._budget: Budget = state["budget"]
        self._limit: int = state["backend"].settings.max_prediction_bytes
        self._most_buffered = most_buffered
        self._n_buffered = 0
        self.callback(self._free)

    async def read(self, encoding: str = "identity") -> None:
        declared = int(header(self._request, b"content-length") or 0)
        await self._keep(stream_body(self._request, self._limit), declared)
        if encoding != "identity":
            packed = await self.on_disk() if len(self.body) > FREE_BYTES else self.body
            async with while_caller_waits(self._request):
                await self._keep(self._from_thread(_inflate(packed, encoding, self._limit)), 0)

    async def on_disk(self) -> FileBytes:
        """For a helper to read."""
        if isinstance(self.body, FileBytes):
            return self.body
        return await self._save(self._from_thread(iter([self.body])))

    async def _keep(self, chunks: AsyncIterator[bytes], expected: int) -> None:
        buffer = io.BytesIO()  # Unlike joining the chunks, this never holds a large body twice.
        if self._make_room(expected):
            async for chunk in chunks:
                buffer.write(chunk)
                if not self._make_room(buffer.tell()):
                    break
            else:
                self.body = buffer.getvalue()
                return
        await self._save(_joined(buffer, chunks))

    async def _save(self, chunks: AsyncIterator[bytes]) -> FileBytes:
        path = await self.enter_async_context(self._offload.saved(chunks))
        self.body = saved = FileBytes(path, path.stat().st_size)
        self._free()
        return saved

    def _make_room(self, size: int) -> bool:
        if (n_more := size - self._n_buffered) > 0 and size > FREE_BYTES:
            if size > self._most_buffered or not self._budget.try_to_buffer(n_more):
                return False
            self._n_buffered = size
        return True

    def _free(self) -> None:
        self._budget.free_buffer(self._n_buffered)
        self._n_buffered = 0

    async def _from_thread(self, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        while (chunk := await self._offload.in_thread(partial(next, chunks, None))) is not None:
            yield chunk


async def _joined(start: io.BytesIO, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    with start:
        yield start.getvalue()
    async for chunk in rest:
        yield chunk


def _inflate(body: Body, encoding: str, limit: int) -> Iterator[bytes]:
    if encoding not in ("gzip", "deflate"):
        raise ApiError(415, "unsupported_media_type", f"Compress with gzip or deflate, not {encoding!r}.")
    inflater, size = zlib.decompressobj(zlib.MAX_WBITS | 32), 0  # either header
    for start in range(0, len(body), CHUNK_BYTES):
        packed = body[start : start + CHUNK_BYTES]
        while not inflater.unused_data:
            try:
                plain = inflater.decompress(packed, CHUNK_BYTES)
            except zlib.error as error:
                raise ApiError(400, "invalid_request", f"The body is not {encoding}: {error}.") from None
            if (size := size + len(plain)) > limit:
                detail = f"Unpacked, the body passes the limit of {limit:,} bytes."
                raise ApiError(413, "body_too_large", detail)
            yield plain
            if not (packed := inflater.unconsumed_tail) and len(plain) < CHUNK_BYTES:
                break
    if not inflater.eof or inflater.unused_data:
        raise ApiError(400, "invalid_request", f"The body is not one whole {encoding} stream.")
