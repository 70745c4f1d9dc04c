"""Backups across revisions of the database."""

import shutil

import pytest
from sqlalchemy import text

from harness.stores import open_backend, stores
from woodlot_server.core import bundled, objects
from woodlot_server.core.backup import BackupError, back_up, restore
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
