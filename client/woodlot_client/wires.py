"""The only code that differs between the blocking client and the async one: how each waits."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from typing import Any, Protocol, TypeVar

import anyio
import httpx

Result = TypeVar("Result")
Sink = Callable[[bytes], object]


class Wire(Protocol):
    def __init__(self, **options: Any) -> None: ...

    async def send(self, request: httpx.Request, sink: Sink | None) -> httpx.Response:
        """The body of a successful reply goes to `sink`, if there is one."""

    def stream(self, pieces: Iterator[bytes]) -> Iterator[bytes] | AsyncIterator[bytes]: ...

    async def compute(self, work: Callable[[], Result]) -> Result: ...

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...


class BlockingWire:
    """Its coroutines block instead of suspending, so they need no event loop."""

    def __init__(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    async def send(self, request: httpx.Request, sink: Sink | None) -> httpx.Response:
        with closing(self._http.send(request, stream=True)) as reply:
            if sink and reply.is_success:
                for piece in reply.iter_bytes():
                    sink(piece)
            else:
                reply.read()
        return reply

    def stream(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        return pieces

    async def compute(self, work: Callable[[], Result]) -> Result:
        return work()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self._http.close()


class AsyncWire:
    def __init__(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def send(self, request: httpx.Request, sink: Sink | None) -> httpx.Response:
        async with aclosing(await self._http.send(request, stream=True)) as reply:
            if sink and reply.is_success:
                async for piece in reply.aiter_bytes():
                    await anyio.to_thread.run_sync(sink, piece)
            else:
                await reply.aread()
        return reply

    async def stream(self, pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
        while piece := await self.compute(lambda: next(pieces, b"")):
            yield piece

    async def compute(self, work: Callable[[], Result]) -> Result:
        return await anyio.to_thread.run_sync(work)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def close(self) -> None:
        await self._http.aclose()
