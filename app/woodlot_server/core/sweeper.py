"""Clears away what killed processes left behind, and what has expired."""

import logging
import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from threading import Thread

from woodlot_server.core.backend import Backend
from woodlot_server.core.database import now
from woodlot_server.core.idempotency import forget_old_keys
from woodlot_server.core.objects import doom_orphans

LONGEST_PAUSE_SECONDS = 60

# Deletes the rows of one domain that have expired, and dooms their objects.
Expiry = Callable[[Backend], None]

log = logging.getLogger(__name__)


def sweep(backend: Backend, expiries: Iterable[Expiry] = ()) -> None:
    backend.storage.sweep_scratch()  # First, since a full disk may be what stops the database.
    with backend.database.write() as session:
        doom_orphans(session, now() - timedelta(seconds=backend.settings.orphan_seconds))
        forget_old_keys(session)
    for expire in expiries:
        expire(backend)
    backend.objects.purge()
    backend.storage.sweep_copies()
    backend.objects.record_checksums()


def keep_sweeping(backend: Backend, expiries: Iterable[Expiry]) -> None:
    """For as long as this process lives. It may be killed at any point of a sweep."""

    settings = backend.settings

    def run() -> None:
        while True:
            try:
                sweep(backend, expiries)
            except Exception as error:
                log.warning("Orphans could not be cleared away just now (%s).", type(error).__name__)
            time.sleep(min(settings.orphan_seconds, settings.temporary_seconds, LONGEST_PAUSE_SECONDS))

    Thread(target=run, name="sweeper", daemon=True).start()
