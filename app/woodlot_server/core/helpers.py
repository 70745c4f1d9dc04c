"""Where a request's work runs, so that predictions never wait for its threads, its GIL or its memory.

Large work runs in a helper process. Small work runs on a thread of the server, since a helper takes
seconds to start; when there is so much of it that predictions would notice, it gets a helper of its own.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request

from woodlot_server.core.backend import Backend
from woodlot_server.core.effort import SMALL_BYTES, Effort
from woodlot_server.core.errors import ApiError
from woodlot_server.core.helper_process import Call, Helper, HelperDiedError
from woodlot_server.core.leaving import while_caller_waits
from woodlot_server.core.logs import request_id

Result = TypeVar("Result")

# Most threads wait for a disk or the network. Only a few may work on a loaded model.
N_THREADS, N_WORKING_THREADS = 32, 4
# Small work may hold the server's CPU for this share of the time, and for this long in one burst.
SHARE, BURST_SECONDS = 0.01, 0.5
# An idle helper ends after the first if it holds more than `RESTING_BYTES`, and else after the second.
REST_SECONDS, IDLE_SECONDS = 2, 120
RESTING_BYTES = 256 * 2**20

log = logging.getLogger(__name__)


class Pool:
    """Helpers that start on demand and end when idle."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._idle: dict[Helper, asyncio.Task[None]] = {}
        self._all: set[Helper] = set()

    @property
    def is_started(self) -> bool:
        return bool(self._all)

    async def call(self, work: Callable[[], Result], releases_memory: bool) -> Result:
        """To cancel this kills the helper."""
        helper = await self._take()
        try:
            outcome: tuple[Result, Exception | None] = await helper.call(
                Call(work, self._backend, request_id.get(), releases_memory)
            )
        except BaseException as error:
            await self._end(helper)
            if not isinstance(error, HelperDiedError):
                raise
            log.warning("A helper process %s.", error)
            detail = f"The process that worked on this request {error}. Nothing was changed."
            raise ApiError(503, "helper_crashed", f"{detail} Try again, or with less data.") from None
        self._idle[helper] = asyncio.create_task(self._retire(helper))
        result, refusal = outcome
        if refusal:
            raise refusal
        return result

    async def close(self) -> None:
        for retiring in self._idle.values():
            retiring.cancel()
        await asyncio.gather(*map(self._end, list(self._all)))

    async def _take(self) -> Helper:
        while self._idle:
            helper, retiring = self._idle.popitem()  # The latest, so that those not needed can end.
            retiring.cancel()
            if helper.is_alive():
                return helper
            await self._end(helper)
        self._all.add(helper := Helper(self._backend.settings))
        return helper

    async def _retire(self, helper: Helper) -> None:
        await asyncio.sleep(REST_SECONDS)
        if helper.own_bytes() <= RESTING_BYTES:
            await asyncio.sleep(IDLE_SECONDS)
        del self._idle[helper]
        await self._end(helper)

    async def _end(self, helper: Helper) -> None:
        if helper in self._all:
            self._all.remove(helper)
            await helper.kill()


class Helpers:
    """Used only from the event loop. `warm_up` loads in a helper what small work would otherwise wait for."""

    def __init__(self, backend: Backend, warm_up: Callable[[], None]) -> None:
        self._for_large, self._for_small = Pool(backend), Pool(backend)
        self._warm_up = warm_up
        self._warming: asyncio.Task[None] | None = None
        self._server_turns, self._threads = asyncio.Semaphore(N_WORKING_THREADS), CapacityLimiter(N_THREADS)
        self._large_turns, self._small_turn = (
            asyncio.Semaphore(backend.settings.max_helpers),
            asyncio.Semaphore(),
        )
        self._n_small = 0
        self._paid_off_at = 0.0  # when `SHARE` will have made up for the small work done in the server

    async def run(self, request: Request, effort: Effort, work: Callable[[], Result]) -> Result:
        """Give `work()`, or raise `ClientDisconnect` if the caller leaves. The body must have been read.

        `work` is a `partial` of a module's function. It and its result must pickle and be small, so what is
        large goes through a scratch file. A `Backend` or a `Loaded` arrives as the helper's own. It may be
        killed at any moment, and so writes only to scratch files.
        """
        if not effort.is_small:
            async with while_caller_waits(request), self._large_turns:
                return await self._for_large.call(work, releases_memory=True)
        if effort.model_bytes > SMALL_BYTES:
            return await self.in_server(request, work)
        self._n_small += 1
        try:
            async with _turn(request, self._small_turn):
                return await self._run_small(work)
        finally:
            self._n_small -= 1

    async def in_server(self, request: Request, work: Callable[[], Result]) -> Result:
        """For small work on a loaded model, which a helper would first have to load."""
        async with _turn(request, self._server_turns):
            return await self.in_thread(work)

    async def in_thread(self, work: Callable[[], Result]) -> Result:
        """For what waits for a disk, the database or the bucket, on threads that no prediction needs."""
        return await to_thread.run_sync(work, limiter=self._threads)

    async def close(self) -> None:
        if self._warming:
            self._warming.cancel()
        await asyncio.gather(self._for_large.close(), self._for_small.close())

    async def _run_small(self, work: Callable[[], Result]) -> Result:
        is_overdrawn = self._paid_off_at > time.monotonic() + BURST_SECONDS / SHARE
        if is_overdrawn and not self._for_small.is_started and not self._warming:
            self._warming = asyncio.create_task(self._warm())
        # One request after another never waits for the helper to start. A crowd does.
        if self._warming and self._n_small > 1:
            await asyncio.shield(self._warming)
        if self._for_small.is_started and not self._warming:
            return await self._for_small.call(work, releases_memory=False)
        return await self.in_thread(partial(self._run_timed, work))

    async def _warm(self) -> None:
        try:
            with suppress(ApiError):  # It is in the log, and small work goes on in the server.
                await self._for_small.call(self._warm_up, releases_memory=True)
        finally:
            self._warming, self._paid_off_at = None, 0.0

    def _run_timed(self, work: Callable[[], Result]) -> Result:
        started = time.thread_time()
        try:
            return work()
        finally:
            owed = (time.thread_time() - started) / SHARE
            self._paid_off_at = max(self._paid_off_at, time.monotonic()) + owed


@asynccontextmanager
async def _turn(request: Request, turns: asyncio.Semaphore) -> AsyncIterator[None]:
    """Small work is dropped if its caller leaves before its turn. Once begun, it is cheaper to finish."""
    async with AsyncExitStack() as stack:
        async with while_caller_waits(request) if turns.locked() else nullcontext():
            await stack.enter_async_context(turns)
        yield
