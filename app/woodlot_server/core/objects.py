"""The database's list of stored objects, which lets a crash at any moment leave nothing behind for good.

An object is listed as `loose` before it is stored, becomes `kept` in the transaction of the row that points
to it, and `doomed` in the one that deletes that row. Only doomed objects are ever removed, so a server that
is started on the wrong database, or shares a bucket, harms no file.
"""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from obstore.exceptions import BaseError as BucketError
from sqlalchemy import delete, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Mapped, Session, mapped_column

from woodlot_server.core.database import Base, Database, now
from woodlot_server.core.errors import ApiError
from woodlot_server.core.storage import Storage

log = logging.getLogger(__name__)


class ObjectRow(Base):
    __tablename__ = "objects"

    key: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[str] = mapped_column(default="loose", index=True)
    created_at: Mapped[datetime] = mapped_column(default=now)


class Objects:
    def __init__(self, database: Database, storage: Storage) -> None:
        self._database = database
        self._storage = storage

    @contextmanager
    def create(self, key: str) -> Iterator[Path]:
        """A path to write a new object to. It is an orphan until `keep` is committed."""
        with self._storage.create(key) as path:
            yield path
            with self._database.write() as session:
                session.add(ObjectRow(key=key))
        # If storing took so long that the row was swept meanwhile, no later sweep would find the object.
        with self._database.read() as session:
            state = session.scalar(select(ObjectRow.state).filter_by(key=key))
        if state != "loose":
            self._storage.delete(key)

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
        raise ApiError(409, "just_deleted", "The dataset or the model has just been deleted.")
