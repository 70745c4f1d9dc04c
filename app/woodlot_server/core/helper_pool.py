"""Helpers that start on demand, are kept within their memory, and end when idle."""

import asyncio
import logging
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from woodlot_server.core.backend import Backend
from woodlot_server.core.budget import MIB
from woodlot_server.core.errors import ApiError
from woodlot_server.core.helper_process import Call, Helper, HelperDiedError
from woodlot_server.core.logs import request_id

Result = TypeVar("Result")

# An idle helper ends after the first if it holds more than `RESTING_BYTES`, and else after the second.
REST_SECONDS, IDLE_SECONDS = 2, 120
RESTING_BYTES = 256 * MIB
LOOK_SECONDS = 0.05  # between looks at a working helper's memory

log = logging.getLogger(__name__)


class Room(NamedTuple):
    """Bytes of memory, for one helper and for its whole pool."""

    reserved: int
    of_all: int


class OutgrownError(Exception):
    pass


class Pool:
    """Used only from the event loop. Its callers bound how many calls run at once."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._idle: dict[Helper, asyncio.Task[None]] = {}
        self._all: set[Helper] = set()

    @property
    def is_started(self) -> bool:
        return bool(self._all)

    async def call(self, work: Callable[[], Result], room: Room | None = None) -> Result:
        """To cancel this kills the helper. So does outgrowing `room`, which raises `OutgrownError`."""
        helper = await self._take()
        guard = asyncio.create_task(self._guard(helper, room)) if room else None
        try:
            call = Call(work, self._backend, request_id.get(), releases_memory=room is not None)
            outcome: tuple[Result, Exception | None] = await helper.call(call)
        except BaseException as error:
            has_outgrown = guard and guard.done()
            await self._end(helper)
            if isinstance(error, HelperDiedError) and has_outgrown:
                raise OutgrownError from None
            if not isinstance(error, HelperDiedError):
                raise
            log.warning("A helper process %s.", error)
            detail = f"The process that worked on this request {error}. Nothing was changed."
            raise ApiError(503, "helper_crashed", f"{detail} Try again, or with less data.") from None
        finally:
            if guard:
                guard.cancel()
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

    async def _guard(self, helper: Helper, room: Room) -> None:
        """Efforts are guesses, so a helper may take more than it reserved while the others leave it free."""
        while (
            helper.own_bytes() <= room.reserved or sum(each.own_bytes() for each in self._all) <= room.of_all
        ):
            await asyncio.sleep(LOOK_SECONDS)
        helper.interrupt()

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
