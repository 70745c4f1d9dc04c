import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from obstore.store import MemoryStore

from app import domains
from app.core.changes import ChangeClock
from app.core.database import Base, Database, has_safe_wal
from app.core.storage import Storage


def test_the_migrations_build_the_tables_that_the_code_expects(backend):
    domains.routers()  # imports every table
    with backend.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_servers_that_start_at_once_migrate_once(tmp_path):
    databases = [Database(f"sqlite:///{tmp_path}/woodlot.db") for _ in range(4)]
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


def test_only_old_scratch_files_are_swept(backend):
    with backend.storage.scratch_file() as old, backend.storage.scratch_file() as recent:
        os.utime(old.parent, (0, 0))
        backend.storage.sweep_scratch()
        assert (old.parent.exists(), recent.parent.exists()) == (False, True)


def test_nothing_read_before_a_commit_ends_is_trusted(backend):
    other_process = ChangeClock(backend.settings.data_dir / "last-change")
    with backend.database.write() as session:
        backend.changes.mark_on_commit(session)
        during = time.monotonic()
        assert other_process.changed_since(during)
    assert other_process.changed_since(during)
    assert not other_process.changed_since(time.monotonic() + 0.001)
