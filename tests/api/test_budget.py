import asyncio

import pytest

from woodlot_server.core import settings
from woodlot_server.core.budget import MIB, Budget
from woodlot_server.core.errors import ApiError
from woodlot_server.core.settings import Settings


class Callers:
    """Each holds its memory until it is cancelled. Large requests have 600 MiB and small ones 100."""

    def __init__(self):
        self.budget, self.admitted, self._tasks = Budget(800 * MIB), [], {}

    async def come(self, **sizes):
        for name, size in sizes.items():
            self._tasks[name] = asyncio.create_task(self._hold(name, size * MIB))
        await self._settle()

    async def leave(self, *names):
        for name in names:
            self._tasks[name].cancel()
        await self._settle()

    async def _hold(self, name, n_bytes):
        async with self.budget.reserve(n_bytes):
            self.admitted.append(name)
            await asyncio.Event().wait()

    async def _settle(self):
        for _ in range(5):
            await asyncio.sleep(0)


def test_large_requests_wait_in_order_and_small_ones_pass_them():
    async def play():
        callers = Callers()
        await callers.come(first=400, second=600, would_fit=100, small=30)
        assert callers.admitted == ["first", "small"]
        await callers.leave("first")
        assert callers.admitted[2:] == ["second"]
        await callers.leave("second")
        assert callers.admitted[3:] == ["would_fit"]

    asyncio.run(play())


@pytest.mark.parametrize("leaving", [("first", "second"), ("second", "first")])
def test_a_caller_who_leaves_the_queue_keeps_nothing(leaving):
    async def play():
        callers = Callers()
        await callers.come(first=400, second=600, third=600)
        await callers.leave(*leaving)
        assert callers.admitted == ["first", "third"]

    asyncio.run(play())


def test_what_can_never_fit_is_refused_without_waiting():
    async def play():
        callers = Callers()
        await callers.come(first=600)
        with pytest.raises(ApiError, match=r"601 MiB.*600 MiB.*WOODLOT_REQUEST_MEMORY_BYTES") as refusal:
            async with callers.budget.reserve(601 * MIB):
                pass
        assert (refusal.value.status_code, refusal.value.code) == (413, "too_large_for_memory")

    asyncio.run(play())


@pytest.mark.parametrize(
    ("limit", "workers", "requests", "models"),
    [(2048, 1, 624, 312), (4096, 2, 624, 312), (32_768, 1, 15_984, 2048), (1024, 1, 256, 256)],
)
def test_the_defaults_share_the_memory_limit(monkeypatch, limit, workers, requests, models):
    monkeypatch.setattr(settings, "available_memory", lambda: limit * MIB)
    given = Settings(workers=workers)
    assert (given.request_memory_bytes, given.model_cache_bytes) == (requests * MIB, models * MIB)
