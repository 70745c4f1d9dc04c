import os
from contextlib import contextmanager
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from woodlot_server.core import objects
from woodlot_server.core.database import now
from woodlot_server.core.errors import ApiError
from woodlot_server.core.sweeper import sweep
from woodlot_server.jobs import service


def store(backend, key, age=timedelta(days=1), kept=False):
    with backend.objects.create(key) as path:
        path.write_text(key)
    with backend.database.write() as session:
        session.execute(update(objects.ObjectRow).filter_by(key=key).values(created_at=now() - age))
        if kept:
            objects.keep(session, key)


def exists(backend, key):
    try:
        return backend.storage.path(key).exists()
    except FileNotFoundError:
        return False


def test_only_orphans_and_half_deleted_objects_are_swept(backend):
    store(backend, "orphan")
    store(backend, "being-published", age=timedelta())
    store(backend, "in-use", kept=True)
    store(backend, "half-deleted", kept=True)
    with backend.database.write() as session:
        objects.doom(session, "half-deleted")
    with backend.storage.create("of-another-database") as path:
        path.write_text("precious")
    sweep(backend)
    keys = ["orphan", "being-published", "in-use", "half-deleted", "of-another-database"]
    assert [exists(backend, key) for key in keys] == [False, True, True, False, True]
    with backend.database.read() as session:
        assert set(session.scalars(select(objects.ObjectRow.key))) == {"being-published", "in-use"}


def test_nothing_can_come_to_point_to_a_swept_object(backend):
    store(backend, "slow")
    sweep(backend)
    with pytest.raises(ApiError, match="503"), backend.database.write() as session:
        objects.keep(session, "slow")
    with pytest.raises(ApiError, match="409"):
        service.submit(backend, "test", {}, ["slow"])


def test_an_object_that_arrives_after_its_row_was_swept_is_removed(backend, monkeypatch):
    create = backend.storage.create

    @contextmanager
    def slowly(key):
        with create(key) as path:
            yield path
            with backend.database.write() as session:
                objects.doom(session, key)
            backend.objects.purge()

    monkeypatch.setattr(backend.storage, "create", slowly)
    store(backend, "late")
    assert not exists(backend, "late")


def test_only_the_scratch_files_of_dead_processes_are_swept(backend):
    with backend.storage.scratch_file() as live:
        dead = live.parent.with_name("dead")
        dead.mkdir()
        (dead / "lock").touch()
        for folder in (live.parent, dead):
            os.utime(folder, (0, 0))
        sweep(backend)
        assert (live.parent.exists(), dead.exists()) == (True, False)
