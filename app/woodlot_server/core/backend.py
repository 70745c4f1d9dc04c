"""Everything that outlives a process."""

from sqlalchemy import URL

from woodlot_server.core.changes import ChangeClock
from woodlot_server.core.database import Database
from woodlot_server.core.objects import Objects
from woodlot_server.core.settings import Settings
from woodlot_server.core.storage import Storage


class Backend:
    """Each process opens its own, and hands it to the services."""

    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        sqlite = URL.create("sqlite", database=str(settings.data_dir / "woodlot.db"))
        self.settings = settings
        self.database = Database(settings.database_url or sqlite)
        self.storage = Storage.open(settings)
        self.objects = Objects(self.database, self.storage)
        self.changes = ChangeClock(settings.data_dir / "last-change")
        self.key_changes = ChangeClock(settings.data_dir / "last-key-change")
