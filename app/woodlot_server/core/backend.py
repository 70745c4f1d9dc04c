"""Everything that outlives a process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sqlalchemy import URL

from woodlot_server.core.changes import ChangeClock
from woodlot_server.core.database import Database, parse_url
from woodlot_server.core.objects import Objects
from woodlot_server.core.settings import Settings, SetupError
from woodlot_server.core.storage import Storage

DATABASE_FILE = "woodlot.db"


class Backend:
    """Each process opens its own, and hands it to the services."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        with _folder_of("WOODLOT_DATA_DIR"):
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.changes = ChangeClock(settings.data_dir / "last-change")
            self.key_changes = ChangeClock(settings.data_dir / "last-key-change")
        with _folder_of("WOODLOT_STORAGE_URL" if settings.storage_url else "WOODLOT_DATA_DIR"):
            self.storage = Storage.open(settings)
        url = settings.database_url
        self.database = Database(parse_url(url) if url else sqlite_in(settings.data_dir))
        self.objects = Objects(self.database, self.storage)

    def __reduce__(self) -> tuple[Callable[[Settings], "Backend"], tuple[Settings]]:
        """Sent to a helper, it arrives as the helper's own."""
        return _open_once, (self.settings,)


@cache
def _open_once(settings: Settings) -> Backend:
    return Backend(settings)


def sqlite_in(data_dir: Path) -> URL:
    return URL.create("sqlite", database=str(data_dir / DATABASE_FILE))


@contextmanager
def _folder_of(setting: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"The folder of {setting} cannot be used: {error}.") from error
