"""The keys that exist, kept in memory so that checking one touches no database."""

import asyncio
import time
from typing import Annotated, NamedTuple

from fastapi import Depends, Request
from sqlalchemy import select
from sqlalchemy.orm import Session

from woodlot_server.access.orm import KeyRow
from woodlot_server.access.service import digest
from woodlot_server.core.backend import Backend
from woodlot_server.core.snapshots import REFRESH_SECONDS, SnapshotReader


class Caller(NamedTuple):
    id: str
    name: str
    scope: str


LOCAL = Caller("local", "localhost", "admin")
CONFIGURED = Caller("configured", "WOODLOT_API_KEY", "admin")


class Keyring:
    """Used only from the event loop."""

    def __init__(self, backend: Backend, reader: SnapshotReader) -> None:
        key = backend.settings.api_key
        self._configured = {digest(key.get_secret_value().encode()): CONFIGURED} if key else {}
        self._changes = backend.key_changes
        self._reader = reader
        self._refreshing = asyncio.Lock()
        self._read_at = time.monotonic()
        # Not through the reader: a server that has never seen the keys must not start as if there were none.
        with backend.database.read() as session:
            self._callers = self._read(session)

    async def identify(self, key_digest: str | None) -> Caller | None:
        """The owner of the key with this digest; `LOCAL` for anyone while no key exists."""
        is_miss = key_digest is not None and key_digest not in self._callers and bool(self._callers)
        if (is_miss or self._changes.changed_since(self._read_at)) and self._reader.database_is_up:
            await self._refresh()
        return self._callers.get(key_digest or "") if self._callers else LOCAL

    async def watch(self) -> None:
        """Follow the changes made on other hosts, which do not share our clock file."""
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            if self._reader.database_is_up:
                await self._refresh()

    async def _refresh(self) -> None:
        """Callers that come together share one read, so a flood of wrong keys costs the database little."""
        asked_at = time.monotonic()
        async with self._refreshing:
            if self._read_at < asked_at and self._reader.database_is_up:
                started_at = time.monotonic()
                if (callers := await self._reader.read(self._read)) is not None:
                    self._callers, self._read_at = callers, started_at

    def _read(self, session: Session) -> dict[str, Caller]:
        rows = session.execute(select(KeyRow.digest, KeyRow.id, KeyRow.name, KeyRow.scope))
        return {row.digest: Caller(row.id, row.name, row.scope) for row in rows} | self._configured


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["user"]
    return caller


CallerDep = Annotated[Caller, Depends(_caller)]
