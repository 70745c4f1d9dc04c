"""The memory that the requests in flight may take between them, in the server and in its helpers."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from woodlot_server.core.effort import SMALL_BYTES
from woodlot_server.core.errors import ApiError

SMALL_SHARE = BUFFER_SHARE = 1 / 8
MIB = 2**20


class Budget:
    """Used only from the event loop. Small requests have their own share, so they wait for no large one."""

    def __init__(self, n_bytes: int) -> None:
        self._small = _Share(int(n_bytes * SMALL_SHARE))
        self._buffers = _Share(int(n_bytes * BUFFER_SHARE))
        self._large = _Share(n_bytes - self._small.size - self._buffers.size)

    @property
    def largest(self) -> int:
        """The most that one request may take."""
        return self._large.size

    def try_to_buffer(self, n_bytes: int) -> bool:
        """For a body or reply that can as well go through a file. So a slow caller holds up no other."""
        return self._buffers.try_to_take(n_bytes)

    def free_buffer(self, n_bytes: int) -> None:
        self._buffers.give_back(n_bytes)

    @asynccontextmanager
    async def reserve(self, n_bytes: int) -> AsyncIterator[None]:
        """Wait until they are free. A request reserves once: two that each wanted more could wait forever."""
        require_room(n_bytes, self.largest)
        share = self._small if n_bytes <= min(SMALL_BYTES, self._small.size) else self._large
        await share.take(n_bytes)
        try:
            yield
        finally:
            share.give_back(n_bytes)


def require_room(n_bytes: int, room: int, remedy: str = "Send less at a time") -> None:
    if n_bytes > room:
        detail = (
            f"This request needs about {-(-n_bytes // MIB):,} MiB of memory, and one request may take "
            f"{room // MIB:,} MiB. {remedy}, or raise the server's WOODLOT_REQUEST_MEMORY_BYTES."
        )
        raise ApiError(413, "too_large_for_memory", detail)


class _Share:
    """First come, first served: if those that fit could pass, a larger request might never get its turn."""

    def __init__(self, size: int) -> None:
        self.size = self._free = size
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    def try_to_take(self, n_bytes: int) -> bool:
        if is_free := not self._waiting and n_bytes <= self._free:
            self._free -= n_bytes
        return is_free

    async def take(self, n_bytes: int) -> None:
        if self.try_to_take(n_bytes):
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((n_bytes, turn))
        try:
            await turn
        except asyncio.CancelledError:
            self.give_back(0 if turn.cancelled() else n_bytes)
            raise

    def give_back(self, n_bytes: int) -> None:
        self._free += n_bytes
        while self._waiting:
            wanted, turn = self._waiting[0]
            if not turn.cancelled():
                if wanted > self._free:
                    return
                self._free -= wanted
                turn.set_result(None)
            self._waiting.popleft()
