"""How the snapshots of keys and aliases read the database, without ever being stuck on it."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from woodlot_server.core.database import Database

REFRESH_SECONDS = 0.5
PATIENCE_SECONDS = 3

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class SnapshotReader:
    def __init__(self, database: Database) -> None:
        self.database_is_up = True
        self._database = database
        # Not the requests' threads, which may all be busy parsing uploads.
        self._threads = ThreadPoolExecutor(4, "snapshot")

    def close(self) -> None:
        """Waits for the reads under way, so that the database can be closed after it."""
        self._threads.shutdown()

    async def read(self, query: Callable[[Session], Result]) -> Result | None:
        """None if the database fails or hangs: the caller goes on with what it read last."""

        def run() -> Result:
            with self._database.read() as session:
                return query(session)

        try:
            # Not `wait_for`: on Python 3.11 it swallows a cancel that comes just as the read ends.
            async with asyncio.timeout(PATIENCE_SECONDS):
                result = await asyncio.wrap_future(self._threads.submit(run))
        except (SQLAlchemyError, TimeoutError):
            if self.database_is_up:
                log.warning("The database is down. Keys and aliases stay as they were last read.")
            self.database_is_up = False
            return None
        if not self.database_is_up:
            log.info("The database is up again.")
        self.database_is_up = True
        return result
