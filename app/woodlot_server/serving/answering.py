"""The one way from a request's body to its predictions, under `/predict` and every protocol.

The size of the work decides where it is done:

- about a millisecond: on the event loop, which saves two thread switches;
- light: on a few threads that take nothing longer, and whose number bounds their memory;
- large: in pieces, on other threads, once the budget has the memory;
- heavy, which would hold the GIL or the CPUs for long: in pieces, in a helper. While small predictions come
  beside large ones, and would notice them, all that is more than small work is heavy.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from woodlot.io.body import Body
from woodlot.io.source import GZIP
from woodlot_server.core.backend import Backend
from woodlot_server.core.bodies import header, read_body
from woodlot_server.core.budget import Budget, require_room
from woodlot_server.core.counters import Counters
from woodlot_server.core.effort import SMALL_BYTES, Effort, unbounded
from woodlot_server.core.json_chunks import Chunk
from woodlot_server.core.leaving import while_caller_waits
from woodlot_server.core.offloading import Offload
from woodlot_server.models.registry import Loaded, Registry
from woodlot_server.serving.call import Call
from woodlot_server.serving.reading import Allowance
from woodlot_server.serving.receiving import CHUNK_BYTES, FREE_BYTES, Received
from woodlot_server.serving.scores import Reply

SMALL_JSON_BYTES, SMALL_STEPS = 32_000, 500_000
LIGHT_STEPS, LIGHT_BODY_BYTES, LIGHT_REPLY_BYTES = 2 * 10**8, 2**23, 2**20
HEAVY_STEPS, HEAVY_SECONDS = 2 * 10**10, 0.25
SECONDS_PER_MODEL_BYTE = 5e-9  # for a helper to load it
MIXED_SECONDS = 60  # for which small predictions are expected beside large ones, once that was seen

Read = Callable[[Loaded, Body, Allowance], Call]  # must pickle


class Answerer:
    """Used only from the event loop."""

    def __init__(self, backend: Backend, registry: Registry, budget: Budget, counters: Counters) -> None:
        self._registry, self._budget, self._counters = registry, budget, counters
        self.allowance = Allowance.of(backend, budget)
        self._light = ThreadPoolExecutor(backend.settings.threads + 2, "light-prediction")
        self._large = ThreadPoolExecutor(backend.settings.threads + 1, "large-prediction")
        self._n_small, self._mixed_until = 0, 0.0

    async def answer(
        self, request: Request, ref: str, read: Read, format: str, encoding: str = "identity"
    ) -> Response:
        n_small = self._n_small
        if encoding == "identity" and 0 < int(header(request, b"content-length") or 0) <= FREE_BYTES:
            body = await read_body(request, self.allowance.limits.max_bytes)
            loaded = await self._registry.get(ref)
            if isinstance(outcome := await self._begin(request, loaded, body, read, format), Response):
                return outcome
            async with Received(request, FREE_BYTES) as received:
                received.body = body
                return await self._finish(request, loaded, received, read, outcome, n_small)
        # Longer text gains nothing from being in memory, as its reader takes far longer than a file does.
        is_text, allowance = format in ("json", "csv"), self.allowance
        async with Received(
            request, allowance.whole_bytes if is_text else allowance.limits.max_bytes
        ) as received:
            await received.read(encoding)
            loaded = await self._registry.get(ref)
            outcome = await self._begin(request, loaded, received.body, read, format)
            if isinstance(outcome, Response):
                return outcome
            return await self._finish(request, loaded, received, read, outcome, n_small)

    async def _begin(
        self, request: Request, loaded: Loaded, body: Body, read: Read, format: str
    ) -> Response | Call:
        """The reply, unless the work turns out to be large."""
        call = None
        if format == "json" and len(body) <= SMALL_JSON_BYTES:
            call = read(loaded, body, self.allowance)
            if call.n_steps <= SMALL_STEPS:
                self._counters.add("predicted_rows", call.n_rows)
                self._n_small += 1
                return call.answer(1)

        def begin() -> tuple[Call, Response | None]:
            own = call or read(loaded, body, self.allowance)
            is_light = own.n_steps <= LIGHT_STEPS and own.reply_bytes <= LIGHT_REPLY_BYTES
            return own, own.answer(self.allowance.n_threads) if is_light and own.effort.is_small else None

        if len(body) <= LIGHT_BODY_BYTES and body[:2] != GZIP:
            call, reply = await asyncio.get_running_loop().run_in_executor(self._light, begin)
        else:  # Even to measure it takes a while.
            call, reply = await Offload(request).in_server(begin)
        if reply:
            self._n_small += 1
            self._counters.add("predicted_rows", call.n_rows)
        return reply or call

    async def _finish(
        self, request: Request, loaded: Loaded, received: Received, read: Read, call: Call, n_small: int
    ) -> Response:
        """`n_small` is how many small predictions had been answered when this one came."""
        self._note_mixing(n_small)
        try:
            return await self._answer_large(request, loaded, received, read, call)
        finally:
            self._note_mixing(n_small)

    def _note_mixing(self, n_small: int) -> None:
        if self._n_small > n_small:
            self._mixed_until = time.monotonic() + MIXED_SECONDS

    async def _answer_large(
        self, request: Request, loaded: Loaded, received: Received, read: Read, call: Call
    ) -> Response:
        effort = call.effort + loaded.effort
        require_room(effort.n_bytes, self._budget.largest)
        is_heavy = self._is_heavy(effort, call.n_steps)
        if not is_heavy and self._budget.try_to_buffer(n_bytes := call.reply_bytes):
            free, chunks = partial(self._budget.free_buffer, n_bytes), list[Chunk]()
            try:
                reply = await self._in_server(request, call, partial(call.answer_in_pieces, chunks.append))
            except BaseException:
                free()
                raise
            self._counters.add("predicted_rows", call.n_rows)
            return _BufferedResponse(chunks, reply, free)
        offload = Offload(request)
        async with offload.scratch_file() as path:
            if is_heavy:
                work = partial(_in_helper, read, loaded, await received.on_disk(), self.allowance, path)
                reply, n_rows = await offload.run(unbounded(effort.n_bytes) + loaded.effort, work)
            else:
                reply = await self._in_server(request, call, partial(_to_file, call, path))
                n_rows = call.n_rows
            self._counters.add("predicted_rows", n_rows)
            return offload.file_reply(path, reply.media_type, reply.headers)

    def _is_heavy(self, effort: Effort, n_steps: int) -> bool:
        """The server has the model already, so it keeps what a helper would have no room for, if it can."""
        if effort.n_bytes + effort.model_bytes > self._budget.largest:
            return math.isinf(effort.seconds)
        if time.monotonic() < self._mixed_until and not effort.is_small and effort.model_bytes <= SMALL_BYTES:
            return True
        is_long = effort.seconds > HEAVY_SECONDS + effort.model_bytes * SECONDS_PER_MODEL_BYTE
        return is_long or n_steps > HEAVY_STEPS

    async def _in_server(self, request: Request, call: Call, work: Callable[[Event], Reply]) -> Reply:
        async with while_caller_waits(request), self._budget.reserve(call.effort.n_bytes):
            has_left = Event()
            running = self._large.submit(work, has_left)
            try:
                return await asyncio.wrap_future(running)
            except asyncio.CancelledError:
                has_left.set()
                if not running.cancel():  # Its memory is free only once it has stopped.
                    with suppress(Exception):
                        await asyncio.wrap_future(running)
                raise


def _in_helper(read: Read, loaded: Loaded, body: Body, allowance: Allowance, path: Path) -> tuple[Reply, int]:
    call = read(loaded, body, allowance)
    return _to_file(call, path, Event()), call.n_rows


def _to_file(call: Call, path: Path, has_left: Event) -> Reply:
    with path.open("wb") as file:
        return call.answer_in_pieces(file.write, has_left)


class _BufferedResponse(StreamingResponse):
    """Sent in parts, so that the budget counts it for as long as a slow caller takes to read it."""

    def __init__(self, chunks: list[Chunk], reply: Reply, free: Callable[[], None]) -> None:
        headers = {**(reply.headers or {}), "Content-Length": str(sum(map(len, chunks)))}
        super().__init__(_in_parts(chunks), 200, headers, reply.media_type)
        self._free = free

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._free()


async def _in_parts(chunks: list[Chunk]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        for start in range(0, len(chunk), CHUNK_BYTES):
            yield bytes(chunk[start : start + CHUNK_BYTES])
            await asyncio.sleep(0)  # Sending waits only when the socket is full.
