"""Where the tests keep their data: SQLite and a folder, unless the environment names Postgres or S3."""

import os
import secrets
from contextlib import contextmanager
from functools import cache

from sqlalchemy import NullPool, create_engine, make_url, text

from woodlot_server.core.backend import Backend
from woodlot_server.core.settings import Settings

POSTGRES = os.environ.get("WOODLOT_TEST_DATABASE_URL")
S3 = os.environ.get("WOODLOT_TEST_STORAGE_URL")


def run_in_postgres(statement):
    with create_engine(POSTGRES, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.execute(text(statement))


def create_database(name, options=""):
    """Gives its URL. A schema would be quicker, but PgBouncer passes on no search path."""
    run_in_postgres(f"CREATE DATABASE {name} {options}")
    return make_url(POSTGRES).set(database=name).render_as_string(hide_password=False)


@cache
def stores(folder):
    """The settings of a database and an object store that belong to this folder alone."""
    name = f"test_{secrets.token_hex(6)}"
    settings = {"data_dir": folder / "data", "database_url": None, "storage_url": None}
    if POSTGRES:
        settings["database_url"] = create_database(name)
    if S3:
        settings["storage_url"] = f"{S3.rstrip('/')}/{name}"
    return settings


def from_another_host(folder, own_folder):
    """The settings of a host that shares `folder`'s database and objects, but not its data folder."""
    theirs = stores(folder)
    return {
        "data_dir": own_folder,
        "database_url": theirs["database_url"] or f"sqlite:///{theirs['data_dir']}/woodlot.db",
        "storage_url": theirs["storage_url"] or (theirs["data_dir"] / "objects").as_uri(),
    }


@contextmanager
def open_backend(**settings):
    backend = Backend(Settings(**{"api_key": None, "job_niceness": 0} | settings))
    try:
        yield backend
    finally:
        backend.database.engine.dispose()
