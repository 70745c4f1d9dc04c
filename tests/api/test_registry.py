"""A registry on another host: it shares the server's database and objects, but not its data folder."""

import asyncio
from contextlib import asynccontextmanager
from unittest.mock import Mock

import pytest
from sqlalchemy.exc import OperationalError

from harness.server import PATIENCE_SECONDS, new_name, ok
from harness.stores import from_another_host, open_backend
from woodlot_server.core.counters import Counters
from woodlot_server.core.snapshots import SnapshotReader
from woodlot_server.models.registry import Registry, loaded_bytes


@pytest.fixture
def other_host(server, tmp_path):
    with open_backend(**from_another_host(server.folder, tmp_path)) as backend:
        yield backend


@asynccontextmanager
async def watching(backend, counters=None):
    reader = SnapshotReader(backend.database)
    registry = Registry(backend, reader, asyncio.create_task(asyncio.sleep(0)), counters or Counters())
    watch = asyncio.create_task(registry.watch())
    async with asyncio.timeout(PATIENCE_SECONDS):
        yield registry, reader
    watch.cancel()
    reader.close()


def test_it_follows_an_alias_and_outlasts_a_database_outage(api, other_host, monkeypatch):
    for _ in range(2):
        api.fit("x,y\n1,0\n2,1\n", name="remote")

    async def follow():
        async with watching(other_host) as (registry, reader):
            first, second = await asyncio.gather(registry.get("remote"), registry.get("remote@2"))
            assert first is second, "one load serves both"

            ok(api.put("/models/remote/aliases/production", json={"version": 1}))
            while (await registry.get("remote")).version != 1:
                await asyncio.sleep(0.02)

            monkeypatch.setattr(
                other_host.database, "read", Mock(side_effect=OperationalError("", None, OSError()))
            )
            other_host.changes.mark()
            assert (await registry.get("remote")).version == 1, "before the outage is noticed"
            while reader.database_is_up:
                await asyncio.sleep(0.02)
            assert (await registry.get("remote@production")).version == 1, "by a reference not used before"

            monkeypatch.undo()
            ok(api.put("/models/remote/aliases/production", json={"version": 2}))
            while (await registry.get("remote")).version != 2:
                await asyncio.sleep(0.02)

    asyncio.run(follow())


def test_the_least_recently_used_model_leaves_a_full_cache(api, server, other_host, tmp_path):
    name = new_name()
    first, second, third = (api.fit("x,y\n1,0\n2,1\n", name=name) for _ in range(3))

    async def count_loads(backend, references):
        counters = Counters()
        async with watching(backend, counters) as (registry, _):
            sizes = [loaded_bytes((await registry.get(reference)).model) for reference in references]
        return counters.totals()[0]["model_loads"], sizes[0]

    references = [first, second, first, third, first, second]
    n_loads, size = asyncio.run(count_loads(other_host, references))
    assert n_loads == 3
    with open_backend(**from_another_host(server.folder, tmp_path), model_cache_bytes=2 * size) as backend:
        assert asyncio.run(count_loads(backend, references))[0] == 4
