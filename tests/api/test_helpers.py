"""The helper processes, with no server."""

import asyncio
import os
import signal
import time
from functools import partial

import psutil
import pytest
from starlette.requests import ClientDisconnect, Request

from woodlot.errors import InputError
from woodlot_server.core import helper_pool
from woodlot_server.core import helpers as module
from woodlot_server.core.budget import Budget
from woodlot_server.core.effort import Effort, unbounded
from woodlot_server.core.errors import ApiError
from woodlot_server.core.helpers import Helpers

LARGE, SMALL = unbounded(0), Effort()


class Caller(Request):
    def __init__(self):
        self.has_left = asyncio.Event()
        super().__init__({"type": "http"}, self._wait)

    async def _wait(self):
        await self.has_left.wait()
        return {"type": "http.disconnect"}


def refuse():
    raise InputError("bad_value", "No.")


def never_end(started):
    started.write_text(str(os.getpid()))
    time.sleep(3600)


def hoard():
    held = b"x" * 2**29
    time.sleep(3600)
    return held


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
def with_helpers(backend):
    backend.settings = backend.settings.model_copy(update={"job_niceness": 0, "max_helpers": 1})

    async def run(test):
        helpers = Helpers(backend, Budget(2**28), os.getpid)
        try:
            await test(helpers)
        finally:
            await helpers.close()

    return lambda test: asyncio.run(run(test))


def test_a_helper_outlives_errors_and_is_killed_when_its_caller_leaves(with_helpers, tmp_path):
    async def test(helpers):
        pid = await helpers.run(Caller(), LARGE, os.getpid)
        assert pid != os.getpid()
        with pytest.raises(InputError, match="No"):
            await helpers.run(Caller(), LARGE, refuse)
        with pytest.raises(ApiError) as fault:
            await helpers.run(Caller(), LARGE, partial(int, "secret"))
        assert (fault.value.code, "secret" in fault.value.detail) == ("internal_error", False)

        callers = {Caller(): tmp_path / "running", Caller(): tmp_path / "queued"}
        calls = [
            asyncio.create_task(helpers.run(c, LARGE, partial(never_end, p))) for c, p in callers.items()
        ]
        await until((tmp_path / "running").exists)
        assert await helpers.run(Caller(), SMALL, os.getpid) == os.getpid()
        for caller, call in zip(reversed(callers), reversed(calls), strict=True):
            caller.has_left.set()
            with pytest.raises(ClientDisconnect):
                await call
        assert not psutil.pid_exists(pid)
        assert not (tmp_path / "queued").exists()

    with_helpers(test)


@pytest.mark.slow
def test_a_helpers_death_fails_one_request_and_an_idle_helper_ends(with_helpers, monkeypatch):
    async def test(helpers):
        with pytest.raises(ApiError, match="lack of memory") as death:
            await helpers.run(Caller(), LARGE, partial(signal.raise_signal, signal.SIGKILL))
        assert (death.value.status_code, death.value.code) == (503, "helper_crashed")
        monkeypatch.setattr(helper_pool, "REST_SECONDS", 0)
        monkeypatch.setattr(helper_pool, "IDLE_SECONDS", 0)
        pid = await helpers.run(Caller(), LARGE, os.getpid)
        await until(lambda: not psutil.pid_exists(pid))

    with_helpers(test)


def test_a_crowd_of_small_work_leaves_the_server(with_helpers, monkeypatch):
    monkeypatch.setattr(module, "BURST_SECONDS", 0)

    async def test(helpers):
        await helpers.run(Caller(), SMALL, partial(sum, range(10**7)))
        pids = await asyncio.gather(*(helpers.run(Caller(), SMALL, os.getpid) for _ in range(20)))
        assert len(set(pids[1:])) == 1
        assert pids[-1] != os.getpid()

    with_helpers(test)


@pytest.mark.slow
def test_work_that_outgrows_the_budget_is_refused_and_frees_it(with_helpers):
    async def test(helpers):
        with pytest.raises(ApiError, match="192 MiB") as refusal:
            await helpers.run(Caller(), LARGE, hoard)
        assert refusal.value.code == "too_large_for_memory"
        assert await helpers.run(Caller(), unbounded(2**40), partial(abs, -1)) == 1

    with_helpers(test)
