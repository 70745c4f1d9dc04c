"""One reader of the database for all the requests that wait for a job, however many they are."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from woodlot_server.core.database import Database
from woodlot_server.core.errors import DATABASE_ERRORS
from woodlot_server.jobs import service
from woodlot_server.jobs.schemas import ACTIVE, JobEvent

# For progress, and for jobs that end in another process's worker: ours tells us at once.
POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


class Watched:
    def __init__(self) -> None:
        self.latest: JobEvent | None = None
        self.n_watchers = 0
        # Both are also set when the job is deleted, or the server stops.
        self.ended, self.next_change = asyncio.Event(), asyncio.Event()

    def update(self, event: JobEvent | None) -> None:
        """None if there will be no more news."""
        if event is None or event != self.latest:
            self.latest = event or self.latest
            if event is None or event.status not in ACTIVE:
                self.ended.set()
            self.next_change.set()
            self.next_change = asyncio.Event()


class Watcher:
    """Used only from the event loop."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._watched: dict[str, Watched] = {}
        self._woken = asyncio.Event()
        self._polling: asyncio.Task[None] | None = None
        self._is_stopping = False

    @contextmanager
    def watch(self, job_id: str) -> Iterator[Watched]:
        if not (watched := self._watched.get(job_id)):
            watched = self._watched[job_id] = Watched()
            self.wake()
        if self._is_stopping:
            watched.update(None)
        elif not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        watched.n_watchers += 1
        try:
            yield watched
        finally:
            watched.n_watchers -= 1
            if not watched.n_watchers:
                del self._watched[job_id]

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._is_stopping = True
        for watched in self._watched.values():
            watched.update(None)

    async def _poll(self) -> None:
        while self._watched and not self._is_stopping:
            self._woken.clear()
            try:
                with suppress(*DATABASE_ERRORS):  # A job outlasts an outage, so the wait for it does too.
                    await self._read()
            except Exception:
                log.exception("Jobs cannot be watched just now.")
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._woken.wait()

    async def _read(self) -> None:
        active = {job_id: each for job_id, each in self._watched.items() if not each.ended.is_set()}
        queued = {job_id for job_id, each in active.items() if each.latest and each.latest.status == "queued"}
        news = await asyncio.to_thread(service.read_news, self._database, set(active), queued)
        for job_id, event in news.items():
            active[job_id].update(event)
