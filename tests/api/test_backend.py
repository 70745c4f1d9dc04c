import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from obstore.store import MemoryStore, S3Store
from sqlalchemy import NullPool, create_engine, text

from harness.stores import POSTGRES, S3, stores
from woodlot_server import main  # noqa: F401 (it imports every table)
from woodlot_server.core.backend import Backend
from woodlot_server.core.changes import ChangeClock
from woodlot_server.core.database import Base, Database, has_safe_wal
from woodlot_server.core.settings import Settings
from woodlot_server.core.snapshots import SnapshotReader
from woodlot_server.core.storage import Storage


@pytest.mark.skipif(
    not (POSTGRES and S3), reason="set WOODLOT_TEST_DATABASE_URL and WOODLOT_TEST_STORAGE_URL"
)
def test_the_server_uses_postgres_and_s3(server, mixed_id):
    settings = stores(server.folder)
    with create_engine(settings["database_url"], poolclass=NullPool).connect() as connection:
        assert connection.dialect.name == "postgresql"
        assert mixed_id in connection.scalars(text("SELECT id FROM datasets")).all()
    assert S3Store.from_url(settings["storage_url"]).head(f"dataset-{mixed_id}.parquet")["size"] > 0


def test_the_migrations_build_the_tables_that_the_code_expects(backend):
    with backend.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_servers_that_start_at_once_migrate_once(tmp_path):
    databases = [Backend(Settings(**stores(tmp_path))).database for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Database.migrate, databases))
    with databases[0].engine.connect() as connection:
        assert len(MigrationContext.configure(connection).get_current_heads()) == 1
    for database in databases:
        database.engine.dispose()


def test_only_fixed_sqlite_builds_get_a_write_ahead_log():
    assert all(map(has_safe_wal, [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]))
    assert not any(map(has_safe_wal, [(3, 40, 1), (3, 44, 5), (3, 45, 9), (3, 50, 6), (3, 51, 2)]))


def test_an_object_in_a_bucket_can_be_read_from_another_host(tmp_path):
    bucket = MemoryStore()
    writer, reader, latecomer = (Storage(tmp_path / host, bucket) for host in "abc")
    with writer.create("key") as path:
        path.write_bytes(b"content")
    assert reader.path("key").read_bytes() == b"content"
    writer.delete("key")
    with pytest.raises(FileNotFoundError):
        latecomer.path("key")
    with writer.create("other") as path:
        path.write_bytes(b"content")
    reader.path("other")
    reader.sweep_copies()
    assert {path.name for path in (tmp_path / "b").iterdir()} == {"other", "scratch"}


def test_nothing_read_before_a_commit_ends_is_trusted(backend):
    other_process = ChangeClock(backend.settings.data_dir / "last-change")
    with backend.database.write() as session:
        backend.changes.mark_on_commit(session)
        during = time.monotonic()
        assert other_process.changed_since(during)
    assert other_process.changed_since(during)
    assert not other_process.changed_since(time.monotonic() + 0.001)


def test_a_snapshot_read_can_be_cancelled_just_as_it_ends(backend):
    """Or a watch would go on for ever, and its server would never stop."""

    async def cancel_late():
        reader, is_awaited = SnapshotReader(backend.database), Event()
        # From Python 3.13 on, a read that ends before it is awaited returns without a turn of the loop.
        reading = asyncio.create_task(reader.read(lambda _: is_awaited.wait()))
        await asyncio.sleep(0)
        is_awaited.set()
        reader.close()
        asyncio.get_running_loop().call_soon(reading.cancel)
        await asyncio.wait([reading])
        return reading.cancelled()

    assert asyncio.run(cancel_late())
