"""Tells every process on this host, at the cost of one memory read, that what it remembers may be stale."""

import time
from mmap import mmap
from pathlib import Path

from sqlalchemy import event
from sqlalchemy.orm import Session, SessionTransaction

LONGEST_COMMIT_SECONDS = 5


class ChangeClock:
    """The `time.monotonic()` of the last change, in a file that all processes map."""

    def __init__(self, path: Path) -> None:
        with path.open("a+b") as file:
            # Written, not just sized: storing to a hole in a mapped file kills the process on a full disk.
            file.write(bytes(max(0, 8 - file.tell())))
            file.flush()
            self._time = memoryview(mmap(file.fileno(), 8)).cast("d")
        self.mark()  # The stored time may date from before a reboot.

    def changed_since(self, moment: float) -> bool:
        return self._time[0] >= moment

    def mark(self) -> None:
        self._time[0] = time.monotonic()

    def mark_on_commit(self, session: Session) -> None:
        # Others can see a commit before we hear of it, so nothing remembered is trusted in between.
        self._time[0] = time.monotonic() + LONGEST_COMMIT_SECONDS

        @event.listens_for(session, "after_transaction_end")
        def mark(_: Session, transaction: SessionTransaction) -> None:
            if transaction.parent is None:
                self.mark()
