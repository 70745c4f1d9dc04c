"""The database's list of stored objects, which lets a crash at any moment leave nothing behind for good.

An object is listed as `loose` before it is stored, becomes `kept` in the transaction of the row that points
to it, and `doomed` in the one that deletes that row. Only doomed objects are ever removed, so a server that
is started on the wrong database, or shares a bucket, harms no file.

The list also has each object's checksum, against which the object is checked before it is read.
"""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from obstore.exceptions import BaseError as BucketError
from sqlalchemy import delete, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Mapped, Session, mapped_column

from woodlot.errors import InputError
from woodlot_server.core import checksums
from woodlot_server.core.checksums import Fault, LostError, detecting_loss, require
from woodlot_server.core.database import Base, Database, now
from woodlot_server.core.errors import DATABASE_ERRORS, ApiError
from woodlot_server.core.logs import fields
from woodlot_server.core.storage import Storage

log = logging.getLogger(__name__)


class ObjectRow(Base):
    __tablename__ = "objects"

    key: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[str] = mapped_column(default="loose", index=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    # None for an object of version 0.1 that has not been read since.
    checksum: Mapped[str | None]


@dataclass
class Usage:
    """The keys of the objects that one request or job has opened and created."""

    opened: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)


_usage: ContextVar[Usage | None] = ContextVar("usage", default=None)


class Objects:
    def __init__(self, database: Database, storage: Storage) -> None:
        self._database = database
        self._storage = storage

    @contextmanager
    def create(self, key: str) -> Iterator[Path]:
        """A path to write a new object to. It is an orphan until `keep` is committed."""
        with self._storage.create(key) as path:
            yield path
            row = ObjectRow(key=key, checksum=checksums.of_file(path))
            with self._database.write() as session:
                session.add(row)
            if usage := _usage.get():
                usage.created.add(key)
        # If storing took so long that the row was swept meanwhile, no later sweep would find the object.
        with self._database.read() as session:
            state = session.scalar(select(ObjectRow.state).filter_by(key=key))
        if state != "loose":
            self._storage.delete(key)

    def is_listed(self, key: str) -> bool:
        with self._database.read() as session:
            return session.get(ObjectRow, key) is not None

    def path(self, key: str) -> Path:
        """Where the object can be read, once it has been found whole."""
        with self._opening(key) as expected:
            # A copy from before there were checksums proves nothing about the object.
            path = self._storage.path(key, afresh=expected is None)
            found = checksums.of_unchanged_file(path)
            if expected is None:
                self._record(key, found)
            elif found != expected:
                if not self._storage.has_copies:
                    raise LostError("damaged")
                log.warning("The copy of an object is damaged, and is fetched again.", extra=fields(key=key))
                require(checksums.of_file(self._storage.path(key, afresh=True)), expected)
            return path

    def locate(self, key: str) -> tuple[Path, int, str | None]:
        """As `Storage.locate`. Another machine reads only parts, so the whole is checked here."""
        self.path(key)
        with self._opening(key) as expected:
            if self._storage.has_copies:
                require(checksums.of_chunks(self._storage.read(key)), expected)
            return self._storage.locate(key)

    def lost(self, key: str, fault: Fault) -> ApiError:
        log.error("A stored object is %s.", fault, extra=fields(key=key))
        detail = (
            f"The stored object {key} is {fault}. Put it back from a backup, or delete what it belongs to. "
            "`woodlot check` lists all such objects."
        )
        return ApiError(500, f"object_{fault}", detail)

    @contextmanager
    def using(self) -> Iterator[None]:
        """Around work that blocks. On the event loop, use `tracking` and call `settle` in a thread."""
        with tracking() as usage:
            try:
                yield
            except Exception as error:
                self.settle(usage, error)
                raise
            self.settle(usage)

    def settle(self, usage: Usage, error: Exception | None = None) -> None:
        """End a request's or a job's use of objects.

        What it stored and did not keep is removed. Files are read long after they were opened, by libraries
        that each fail in their own way, so if an object's deletion or loss explains `error`, that is raised.
        """
        if usage.created:
            with suppress(*DATABASE_ERRORS):  # The sweeper will find them.
                self._discard(usage.created)
        if error and not isinstance(error, (ApiError, InputError, BucketError, *DATABASE_ERRORS)):
            for key in list(usage.opened):
                with self._opening(key) as expected:
                    require(checksums.of_file(self._storage.path(key)), expected)

    def record_checksums(self) -> None:
        """For the objects that have none. Those in a bucket get theirs when they are first fetched."""
        if not self._storage.has_copies:
            with self._database.read() as session:
                keys = session.scalars(select(ObjectRow.key).filter_by(state="kept", checksum=None)).all()
            for key in keys:
                with suppress(OSError):
                    self._record(key, checksums.of_file(self._storage.path(key)))

    def purge(self) -> None:
        """Remove the doomed objects. What cannot be removed now is left for the next call."""
        try:
            with self._database.read() as session:
                keys = session.scalars(select(ObjectRow.key).filter_by(state="doomed")).all()
            for key in keys:
                self._storage.delete(key)
                with self._database.write() as session:
                    session.execute(delete(ObjectRow).filter_by(key=key))
        except (SQLAlchemyError, BucketError, OSError) as error:
            log.warning("Deleted objects could not be removed yet (%s).", type(error).__name__)

    @contextmanager
    def _opening(self, key: str) -> Iterator[str | None]:
        """Gives the checksum, and turns the object's deletion or loss into the error for the caller."""
        if usage := _usage.get():
            usage.opened.add(key)
        expected = self._find(key).checksum
        try:
            with detecting_loss():
                yield expected
        except LostError as error:
            self._find(key)
            raise self.lost(key, error.fault) from None

    def _find(self, key: str) -> ObjectRow:
        with self._database.read() as session:
            row = session.get(ObjectRow, key)
        if row is None or row.state == "doomed":
            raise just_deleted() from None
        return row

    def _record(self, key: str, checksum: str) -> None:
        with suppress(*DATABASE_ERRORS), self._database.write() as session:  # A full disk stops no reader.
            session.execute(update(ObjectRow).filter_by(key=key, checksum=None).values(checksum=checksum))

    def _discard(self, keys: Collection[str]) -> None:
        is_unkept = ObjectRow.key.in_(keys) & (ObjectRow.state == "loose")
        with self._database.read() as session:
            if session.scalar(select(ObjectRow.key).where(is_unkept)) is None:
                return
        with self._database.write() as session:
            session.execute(update(ObjectRow).where(is_unkept).values(state="doomed"))
        self.purge()


@contextmanager
def tracking() -> Iterator[Usage]:
    token = _usage.set(usage := Usage())
    try:
        yield usage
    finally:
        _usage.reset(token)


def just_deleted() -> ApiError:
    return ApiError(409, "just_deleted", "The dataset, model or job has just been deleted.")


def keep(session: Session, key: str) -> None:
    kept = update(ObjectRow).filter_by(key=key, state="loose").values(state="kept").returning(ObjectRow.key)
    if session.scalar(kept) is None:
        detail = "Storing the result took so long that it was cleared away as an orphan; try again."
        raise ApiError(503, "storage_unavailable", detail)


def doom(session: Session, key: str) -> None:
    session.execute(update(ObjectRow).filter_by(key=key).values(state="doomed"))


def doom_orphans(session: Session, older_than: datetime) -> None:
    orphans = update(ObjectRow).filter_by(state="loose").where(ObjectRow.created_at < older_than)
    session.execute(orphans.values(state="doomed"))


def hold(session: Session, keys: Collection[str]) -> None:
    """Keep others from dooming these objects until the transaction ends."""
    kept = select(ObjectRow.key).where(ObjectRow.key.in_(keys)).filter_by(state="kept")
    if set(keys) - set(session.scalars(kept.with_for_update(read=True))):
        raise just_deleted()
