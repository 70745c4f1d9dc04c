"""The metadata database, SQLite or Postgres."""

import re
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
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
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
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import DeclarativeBase, Session, sessionmaker

from woodlot_server.core import bundled
from woodlot_server.core.settings import SetupError

DRIVERS = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
POSTGRES_OPTIONS = {
    # A database that has gone silent must give an error, not hold the request.
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 10,
    # Or a database in SQL_ASCII would answer with bytes for text.
    "client_encoding": "utf8",
    # Behind PgBouncer each transaction may get another connection, so none may leave anything on one.
    "prepare_threshold": None,
}
NEWER = (
    "The database was last used by a newer Woodlot, or by another program: "
    "upgrade this one, or change WOODLOT_DATABASE_URL or WOODLOT_DATA_DIR."
)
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


def parse_url(text: str) -> URL:
    """Takes the URLs that other programs use, whichever driver they name."""
    if re.match(r"\w[\w+]*://[^:/]*:[^@]*@.*@", text):  # The rest of the password would be shown as the host.
        raise SetupError("WOODLOT_DATABASE_URL has a second @: in a password, write it as %40.")
    try:
        url = make_url(text)
        url = url.set(drivername=DRIVERS[url.get_backend_name()])
        url.get_dialect()().create_connect_args(url)
    except (ArgumentError, KeyError, ValueError):
        raise SetupError(
            "WOODLOT_DATABASE_URL must be sqlite:///file or postgresql://user:password@host:port/database."
        ) from None
    if url.drivername == "sqlite" and url.database in (None, "", ":memory:"):
        raise SetupError("WOODLOT_DATABASE_URL must name a file, since several processes share the database.")
    return url


class Database:
    def __init__(self, url: URL) -> None:
        is_sqlite = url.get_backend_name() == "sqlite"
        # orjson writes NaN as null; Postgres refuses NaN.
        self.engine = create_engine(
            url,
            json_serializer=lambda value: orjson.dumps(value).decode(),
            pool_pre_ping=True,
            pool_timeout=10,
            hide_parameters=True,
            connect_args={} if is_sqlite else POSTGRES_OPTIONS,
        )
        if is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            event.listen(self.engine, "begin", _begin_postgres)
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

    def revision(self) -> str | None:
        """The last migration that was applied; None for a database that Woodlot has not used."""
        with self.engine.connect() as connection:
            return MigrationContext.configure(connection).get_current_revision()

    def is_newer(self) -> bool:
        """Whether a later Woodlot has migrated it."""
        known = {script.revision for script in ScriptDirectory(bundled.MIGRATIONS).walk_revisions()}
        return self.revision() not in {None, *known}

    def migrate(self, revision: str = "head") -> None:
        if self.is_newer():
            raise SetupError(NEWER)
        if self.engine.name == "postgresql" and self.revision() is None:
            self._require_unicode()
        config = Config()
        config.set_main_option("script_location", str(bundled.MIGRATIONS).replace("%", "%%"))
        with self.write() as session:
            lock(session, "migrations")  # Alembic takes none.
            config.attributes["connection"] = session.connection()
            command.upgrade(config, revision)

    def _require_unicode(self) -> None:
        with self.read() as session:
            encoding = session.scalar(select(func.current_setting("server_encoding")))
        if encoding not in ("UTF8", "SQL_ASCII"):  # The second stores whatever bytes it is given.
            raise SetupError(
                f"WOODLOT_DATABASE_URL names a database in {encoding}, which cannot hold all text: "
                "create one with ENCODING 'UTF8'."
            )


def lock(session: Session, name: str) -> None:
    """Keep out others who ask for `name` until the transaction ends. SQLite writers take turns anyway."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()) - 2**31)))


def has_safe_wal(version: tuple[int, int, int]) -> bool:
    """Other SQLite builds can corrupt a database when two connections write and reset its log at once."""
    first_fixed = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version >= first_fixed.get(version[:2], (3, 51, 3))


def _begin_postgres(connection: Connection) -> None:
    # Or a host that vanishes in a transaction would keep its job locked for hours.
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` opens transactions instead of the driver.
    journal = "WAL" if has_safe_wal(sqlite3.sqlite_version_info) else "TRUNCATE"
    for pragma in ("busy_timeout=30000", "foreign_keys=ON", "synchronous=FULL", f"journal_mode={journal}"):
        connection.execute(f"PRAGMA {pragma}").close()


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads first and asks for the write lock later fails at once instead of waiting.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
