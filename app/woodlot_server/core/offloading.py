"""How a route has its work done away from predictions. `helpers.py` decides where."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO, TypeVar

from fastapi import Depends, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from woodlot_server.core.backend import Backend
from woodlot_server.core.effort import Effort
from woodlot_server.core.helpers import Helpers

Result = TypeVar("Result")
# A reply's body: whole, in pieces, or as the object whose JSON it is.
Content = BaseModel | str | bytes | Iterable[bytes | memoryview]

CHUNK_BYTES = 2**18
# Handing each chunk of a body to a thread would take longer than writing it.
WRITE_BYTES = 2**19


class Offload:
    """Belongs to one request, and stops its work if the caller leaves."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._helpers: Helpers = request.scope["state"]["helpers"]
        self._backend: Backend = request.scope["state"]["backend"]

    async def run(self, effort: Effort, work: Callable[[], Result]) -> Result:
        """See `Helpers.run` for what `work` may be."""
        return await self._helpers.run(self._request, effort, work)

    async def in_server(self, work: Callable[[], Result]) -> Result:
        return await self._helpers.in_server(self._request, work)

    async def in_thread(self, work: Callable[[], Result]) -> Result:
        return await self._helpers.in_thread(work)

    @asynccontextmanager
    async def saved(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[Path]:
        """A request's body in a scratch file. One that stalls at its start takes no file."""
        waiting = await _gather(chunks)
        async with self.scratch_file() as path:
            with path.open("wb") as file:
                while waiting:
                    await self.in_thread(partial(file.writelines, waiting))
                    waiting.clear()  # Or a sender that stalls would keep them in memory.
                    waiting = await _gather(chunks)
            yield path

    async def reply(
        self,
        effort: Effort,
        work: Callable[[], Content],
        media_type: str = "application/json",
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """As `run`, for work that gives the reply's body. A large one is never in the server's memory."""
        if effort.is_small:
            return Response(await self.run(effort, partial(as_bytes, work)), 200, headers, media_type)
        async with self.scratch_file() as path:
            await self.run(effort, partial(_write, work, path))
            return self.file_reply(path, media_type, headers)

    def file_reply(self, path: Path, media_type: str, headers: Mapping[str, str] | None = None) -> Response:
        """The file may be removed as soon as this returns."""
        headers = {**(headers or {}), "Content-Length": str(path.stat().st_size)}
        return _OpenFileResponse(path.open("rb"), self._helpers, media_type, headers)

    @asynccontextmanager
    async def scratch_file(self) -> AsyncIterator[Path]:
        """As `Storage.scratch_file`. To remove a large file would hold up the event loop."""
        with ExitStack() as stack:
            try:
                yield await self.in_thread(partial(stack.enter_context, self._backend.storage.scratch_file()))
            finally:
                await self.in_thread(stack.close)


class _OpenFileResponse(StreamingResponse):
    def __init__(self, file: BinaryIO, helpers: Helpers, media_type: str, headers: Mapping[str, str]) -> None:
        self._file, self._helpers = file, helpers
        super().__init__(self._chunks(), 200, headers, media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._helpers.in_thread(self._file.close)

    async def _chunks(self) -> AsyncIterator[bytes]:
        while chunk := await self._helpers.in_thread(partial(self._file.read, CHUNK_BYTES)):
            yield chunk


async def _gather(chunks: AsyncIterator[bytes]) -> list[bytes]:
    gathered, size = [], 0
    async for chunk in chunks:
        gathered.append(chunk)
        if (size := size + len(chunk)) >= WRITE_BYTES:
            break
    return gathered


def as_bytes(work: Callable[[], Content]) -> bytes:
    return b"".join(_pieces(work()))


def _write(work: Callable[[], Content], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(_pieces(work()))


def _pieces(content: Content) -> Iterable[bytes | memoryview]:
    if isinstance(content, BaseModel):
        content = content.model_dump_json()
    if isinstance(content, str):
        content = content.encode()
    return [content] if isinstance(content, bytes) else content


async def _offload(request: Request) -> Offload:
    return Offload(request)


OffloadDep = Annotated[Offload, Depends(_offload)]
