"""A registry on another host: it shares the server's database and objects, but not its data folder."""

import asyncio
from contextlib import asynccontextmanager
from unittest.mock import Mock

import pytest
from sqlalchemy.exc import OperationalError

from app.core.backend import Backend
from app.core.settings import Settings
from app.models.registry import Registry
from tests.api.server import PATIENCE_SECONDS, ok


@pytest.fixture
def other_host(server, tmp_path):
    database_url = f"sqlite:///{server.data_dir}/woodlot.db"
    storage_url = (server.data_dir / "objects").as_uri()
    backend = Backend(Settings(data_dir=tmp_path, database_url=database_url, storage_url=storage_url))
    yield backend
    backend.database.engine.dispose()


@asynccontextmanager
async def watching(backend):
    registry = Registry(backend, kernels=asyncio.create_task(asyncio.sleep(0)))
    watch = asyncio.create_task(registry.watch())
    async with asyncio.timeout(PATIENCE_SECONDS):
        yield registry
    watch.cancel()


def test_it_follows_an_alias_and_outlasts_a_database_outage(api, other_host, monkeypatch):
    for _ in range(2):
        api.fit("x,y\n1,0\n2,1\n", name="remote")

    async def follow():
        async with watching(other_host) as registry:
            first, second = await asyncio.gather(registry.get("remote"), registry.get("remote@2"))
            assert first is second, "one load serves both"

            ok(api.put("/models/remote/aliases/production", json={"version": 1}))
            while (await registry.get("remote")).version != 1:
                await asyncio.sleep(0.02)

            monkeypatch.setattr(
                other_host.database, "read", Mock(side_effect=OperationalError("", None, OSError()))
            )
            while registry.database_is_up:
                await asyncio.sleep(0.02)
            other_host.changes.mark()
            assert (await registry.get("remote")).version == 1

    asyncio.run(follow())
