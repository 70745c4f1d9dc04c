"""Backups across revisions of the database, and of stores that have lost objects."""

import shutil

import pytest
from sqlalchemy import text

from harness.stores import open_backend, stores
from tests.api.test_damage import overwrite
from tests.api.test_orphans import store
from woodlot_server.core import bundled, objects
from woodlot_server.core.backup import BackupError, back_up, check_objects, restore
from woodlot_server.core.settings import SetupError

LATER = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "later", {head!r}


def upgrade():
    op.add_column("objects", sa.Column("shout", sa.String()))
    op.execute("UPDATE objects SET shout = upper(key)")
"""


@pytest.fixture
def source(backend):
    with backend.objects.create("thing") as path:
        path.write_text("content")
    with backend.database.write() as session:
        objects.keep(session, "thing")
    return backend


@pytest.fixture
def target(tmp_path):
    with open_backend(**stores(tmp_path / "target")) as target:
        yield target


@pytest.fixture
def upgrade(source, tmp_path, monkeypatch):
    """Makes this program one that has a further migration."""

    def upgrade():
        folder = shutil.copytree(bundled.MIGRATIONS, tmp_path / "migrations")
        (folder / "versions/later.py").write_text(LATER.format(head=source.database.revision()))
        monkeypatch.setattr(bundled, "MIGRATIONS", folder)

    return upgrade


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def test_an_older_database_is_backed_up_as_it_is_and_migrated_when_restored(
    source, target, upgrade, tmp_path
):
    folder, revision = tmp_path / "backup", source.database.revision()
    upgrade()
    back_up(source, folder)
    assert source.database.revision() == revision
    before = snapshot(folder)
    restore(folder, target)
    assert snapshot(folder) == before
    with target.database.read() as session:
        assert session.execute(text("SELECT key, shout FROM objects")).all() == [("thing", "THING")]
    assert target.storage.path("thing").read_text() == "content"


def test_a_newer_database_or_backup_is_refused(source, target, upgrade, tmp_path, monkeypatch):
    upgrade()
    source.database.migrate()
    back_up(source, tmp_path / "backup")
    monkeypatch.undo()
    with pytest.raises(SetupError, match="newer Woodlot"):
        source.database.migrate()
    with pytest.raises(BackupError, match="newer Woodlot"):
        back_up(source, tmp_path / "other")
    with pytest.raises(BackupError, match="newer Woodlot"):
        restore(tmp_path / "backup", target)
    assert target.database.revision() is None


@pytest.mark.parametrize("name", ["backup.json", "woodlot.db"])
@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_text("nonsense" * 99)]
)
def test_a_backups_missing_or_damaged_file_is_named(source, target, tmp_path, name, damage):
    back_up(source, tmp_path / "backup")
    damage(tmp_path / "backup" / name)
    with pytest.raises(BackupError, match=name):
        restore(tmp_path / "backup", target)


@pytest.mark.parametrize("fault", ["damaged", "missing"])
def test_a_backup_saves_what_is_whole_and_can_be_tried_again(source, target, tmp_path, fault):
    folder = tmp_path / "backup"
    store(source, "other", kept=True)
    source.storage.delete("thing") if fault == "missing" else overwrite(source, "thing", b"contenT")
    assert check_objects(source) == ({"thing": fault}, 2, 0)
    assert back_up(source, folder) == {"thing": fault}
    assert (folder / "lost.txt").read_text() == f"{fault}\tthing\n"
    assert restore(folder, target) == {"thing": "missing"}
    assert target.objects.path("other").read_text() == "other"

    # The second try also keeps what only the first could save.
    overwrite(source, "thing", b"content")
    source.storage.delete("other")
    assert back_up(source, folder) == {}
    assert {path.name for path in folder.iterdir()} == {"backup.json", "objects", "woodlot.db"}
    assert (folder / "objects/other").read_text() == "other"
    with pytest.raises(BackupError, match="not an empty folder"):
        back_up(source, folder)


def test_a_backup_that_broke_off_does_not_block_the_next(source, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(source.storage, "read", lambda key: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            back_up(source, tmp_path / "backup")
    assert back_up(source, tmp_path / "backup") == {}


def test_an_object_that_is_deleted_during_a_backup_is_no_loss(source, tmp_path, monkeypatch):
    read = source.storage.read

    def delete_first(key):
        with source.database.write() as session:
            objects.doom(session, key)
        source.objects.purge()
        return read(key)

    monkeypatch.setattr(source.storage, "read", delete_first)
    assert back_up(source, tmp_path / "backup") == {}


def test_damage_to_a_backup_is_not_restored(source, target, tmp_path):
    back_up(source, tmp_path / "backup")
    (tmp_path / "backup/objects/thing").write_text("contenT")
    assert restore(tmp_path / "backup", target) == {"thing": "damaged"}
    assert check_objects(target)[0] == {"thing": "missing"}
