"""Clears away what killed processes left behind, and what has expired."""

import logging
import time
from datetime import timedelta
from threading import Thread

from woodlot_server.core.backend import Backend
from woodlot_server.core.database import now
from woodlot_server.core.idempotency import forget_old_keys
from woodlot_server.core.objects import doom_orphans

LONGEST_PAUSE_SECONDS = 60

log = logging.getLogger(__name__)


def sweep(backend: Backend) -> None:
    backend.storage.sweep_scratch()  # First, since a full disk may be what stops the database.
    with backend.database.write() as session:
        doom_orphans(session, now() - timedelta(seconds=backend.settings.orphan_seconds))
        forget_old_keys(session)
    backend.objects.purge()
    backend.storage.sweep_copies()


def keep_sweeping(backend: Backend) -> None:
    """For as long as this process lives. It may be killed at any point of a sweep."""

    def run() -> None:
        while True:
            try:
                sweep(backend)
            except Exception as error:
                log.warning("Orphans could not be cleared away just now (%s).", type(error).__name__)
            time.sleep(min(backend.settings.orphan_seconds, LONGEST_PAUSE_SECONDS))

    Thread(target=run, name="sweeper", daemon=True).start()
