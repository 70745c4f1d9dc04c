"""The metadata database, SQLite or Postgres."""

import secrets
import sqlite3
import time
import zlib
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, ClassVar

import orjson
from alembic import command
from alembic.config import Config
from sqlalchemy import (
    JSON,
    URL,
    Connection,
    DateTime,
    Dialect,
    TypeDecorator,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
)
from sqlalchemy.orm import DeclarativeBase, Session, sessionmaker

from woodlot_server.core import bundled

# A database that has gone silent must give an error, not hold the request.
POSTGRES_TIMEOUTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 10}
# For callers' text that reaches a query: Postgres refuses NUL.
PRINTABLE = r"^[^\x00-\x1f]*$"


class UtcDateTime(TypeDecorator[datetime]):
    """Stored without a zone, because SQLite has none."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {datetime: UtcDateTime, dict[str, Any]: JSON, list[Any]: JSON}


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    """Ids sort by the time they were made, so they also order queues and pages."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


class Database:
    def __init__(self, url: str | URL) -> None:
        is_sqlite = make_url(url).get_backend_name() == "sqlite"
        # orjson writes NaN as null; Postgres refuses NaN.
        self.engine = create_engine(
            url,
            json_serializer=lambda value: orjson.dumps(value).decode(),
            pool_pre_ping=True,
            pool_timeout=10,
            hide_parameters=True,
            connect_args={} if is_sqlite else POSTGRES_TIMEOUTS,
        )
        if is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            event.listen(self.engine, "connect", _configure_postgres)
        self._readers = sessionmaker(self.engine)
        self._writers = sessionmaker(self.engine.execution_options(writes=True), expire_on_commit=False)

    def read(self) -> Session:
        return self._readers()

    def write(self) -> AbstractContextManager[Session]:
        """One transaction, committed at the end of the block."""
        return self._writers.begin()

    def frozen(self) -> Connection:
        """A connection whose reads all see one moment, as those of any SQLite transaction do."""
        options = {"isolation_level": "REPEATABLE READ"} if self.engine.name == "postgresql" else {}
        return self.engine.execution_options(**options).connect()

    def is_migrated(self) -> bool:
        return inspect(self.engine).has_table("alembic_version")

    def migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", str(bundled.MIGRATIONS).replace("%", "%%"))
        with self.write() as session:
            lock(session, "migrations")  # Alembic takes none.
            config.attributes["connection"] = session.connection()
            command.upgrade(config, "head")


def lock(session: Session, name: str) -> None:
    """Keep out others who ask for `name` until the transaction ends. SQLite writers take turns anyway."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()) - 2**31)))


def has_safe_wal(version: tuple[int, int, int]) -> bool:
    """Other SQLite builds can corrupt a database when two connections write and reset its log at once."""
    first_fixed = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version >= first_fixed.get(version[:2], (3, 51, 3))


def _configure_postgres(connection: Any, _: object) -> None:
    # Or a host that vanishes in a transaction would keep its job locked for hours.
    connection.execute("SET idle_in_transaction_session_timeout = '60s'")
    connection.commit()


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` opens transactions instead of the driver.
    journal = "WAL" if has_safe_wal(sqlite3.sqlite_version_info) else "TRUNCATE"
    for pragma in ("busy_timeout=30000", "foreign_keys=ON", "synchronous=FULL", f"journal_mode={journal}"):
        connection.execute(f"PRAGMA {pragma}").close()


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads first and asks for the write lock later fails at once instead of waiting.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
