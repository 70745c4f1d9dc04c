"""Where a request's work runs, so that predictions never wait for its threads, its GIL or its memory.

Large work runs in a helper process. Small work runs on a thread of the server, since a helper takes
seconds to start; when there is so much of it that predictions would notice, it gets a helper of its own.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request

from woodlot_server.core.backend import Backend
from woodlot_server.core.budget import MIB, Budget
from woodlot_server.core.effort import SMALL_BYTES, Effort
from woodlot_server.core.errors import ApiError
from woodlot_server.core.helper_pool import OutgrownError, Pool, Room
from woodlot_server.core.leaving import while_caller_waits

Result = TypeVar("Result")

# Most threads wait for a disk or the network. Only a few may work on a loaded model.
N_THREADS, N_WORKING_THREADS = 32, 4
# Small work may hold the server's CPU for this share of the time, and for this long in one burst.
SHARE, BURST_SECONDS = 0.01, 0.5
HELPER_BYTES = 160 * MIB  # before it has any work


class Helpers:
    """Used only from the event loop. `warm_up` loads in a helper what small work would otherwise wait for."""

    def __init__(self, backend: Backend, budget: Budget, warm_up: Callable[[], None]) -> None:
        self._budget = budget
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
        killed at any moment, and run again, and so writes only to scratch files.

        Large work reserves its memory from the budget, so the caller must hold no reservation.
        """
        if not effort.is_small:
            async with while_caller_waits(request):
                return await self.run_to_end(effort, work)
        if effort.model_bytes > SMALL_BYTES:
            return await self.in_server(request, work)
        self._n_small += 1
        try:
            async with _turn(request, self._small_turn):
                return await self._run_small(work)
        finally:
            self._n_small -= 1

    async def run_to_end(self, effort: Effort, work: Callable[[], Result]) -> Result:
        """As `run`, for large work that is of use to later callers too."""
        async with self._large_turns:
            return await self._run_large(effort, work)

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

    async def _run_large(self, effort: Effort, work: Callable[[], Result]) -> Result:
        """Work that outgrows its guess is given all the memory that one request may take."""
        most = self._budget.largest
        for n_bytes in sorted({min(HELPER_BYTES + effort.n_bytes + effort.model_bytes, most), most}):
            with suppress(OutgrownError):
                async with self._budget.reserve(n_bytes):
                    return await self._for_large.call(work, Room(n_bytes + HELPER_BYTES, most + HELPER_BYTES))
        detail = (
            f"This request needs more than the {most // MIB:,} MiB of memory that one request may take. "
            "Ask for less at a time, or raise the server's WOODLOT_REQUEST_MEMORY_BYTES."
        )
        raise ApiError(413, "too_large_for_memory", detail)

    async def _run_small(self, work: Callable[[], Result]) -> Result:
        is_overdrawn = self._paid_off_at > time.monotonic() + BURST_SECONDS / SHARE
        if is_overdrawn and not self._for_small.is_started and not self._warming:
            self._warming = asyncio.create_task(self._warm())
        # One request after another never waits for the helper to start. A crowd does.
        if self._warming and self._n_small > 1:
            await asyncio.shield(self._warming)
        if self._for_small.is_started and not self._warming:
            return await self._for_small.call(work)
        return await self.in_thread(partial(self._run_timed, work))

    async def _warm(self) -> None:
        try:
            with suppress(ApiError):  # It is in the log, and small work goes on in the server.
                await self._for_small.call(self._warm_up)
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
