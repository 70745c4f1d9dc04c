"""A full disk, a database that hangs, and an orderly stop, each under a live server."""

import logging
import socket
import sqlite3
from contextlib import closing, contextmanager

import numpy as np
import polars as pl
import psutil
import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from harness.server import FULL_TREE, PATIENCE_SECONDS, Server, eventually, ok, problem
from harness.stores import POSTGRES, open_backend, stores
from woodlot_server.core.database import has_safe_wal
from woodlot_server.core.errors import translate
from woodlot_server.core.logs import JsonFormatter


@contextmanager
def full_disk(process):
    """No file of this process can grow past 1 MB."""
    unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (2**20, unlimited[1]))
    yield
    process.rlimit(psutil.RLIMIT_FSIZE, unlimited)


@contextmanager
def hung_database(server):
    with open_backend(**stores(server.folder)) as backend, backend.database.write() as session:
        if POSTGRES:
            session.execute(text("LOCK TABLE models, api_keys"))
        else:
            session.connection().connection.executescript("BEGIN EXCLUSIVE")  # It commits first.
        backend.changes.mark()
        yield


@pytest.mark.skipif(not psutil.LINUX, reason="sets the limits of another process")
@pytest.mark.slow
def test_outages_damage_nothing_and_loaded_models_go_on_predicting(tmp_path):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(30_000, 2)), schema=["x", "y"]).write_csv()
    with Server(tmp_path, job_niceness=1) as server:
        api = server.api
        model, dataset_id = api.fit("x,y\n1,0.5\n2,1.5\n3,2.5\n"), api.upload(table)
        before = (api.predict(model, [{"x": 2}]), api.pages("/datasets"), api.pages("/models"))
        assert server.job_process().nice() == min(19, psutil.Process().nice() + 1)
        files = server.stored_files()

        with full_disk(psutil.Process(server.process.pid)), full_disk(server.job_process()):
            problem(api.post("/datasets", content=table), 507, "disk_full")
            assert ok(api.submit(dataset_id, PATIENCE_SECONDS, **FULL_TREE))["error"]["code"] == "disk_full"
            assert api.predict(model, [{"x": 2}]) == before[0]
        assert server.stored_files() == files

        if POSTGRES or not has_safe_wal(sqlite3.sqlite_version_info):  # With WAL no lock stops a reader.
            with hung_database(server):
                assert api.predict(model, [{"x": 2}]) == before[0]
                eventually(lambda: server.readiness()["database"] == "down")
                assert "woodlot_database_up 0" in api.get(f"{server.url}/metrics").text
            eventually(lambda: server.readiness()["database"] == "up")
        assert (api.predict(model, [{"x": 2}]), api.pages("/datasets"), api.pages("/models")) == before

        # An upload that has begun is finished before the server stops.
        with socket.create_connection(("127.0.0.1", server.port), PATIENCE_SECONDS) as upload:
            head = "POST /api/v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8\r\n"
            upload.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert upload.recv(4096).startswith(b"HTTP/1.1 100")
            server.process.terminate()
            eventually(lambda: "Waiting for connections to close" in server.log.read_text())
            upload.sendall(b"x,y\n1,2\n")
            assert upload.recv(4096).startswith(b"HTTP/1.1 201")


def test_a_full_sqlite_file_is_a_full_disk():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("PRAGMA max_page_count=1")
        with pytest.raises(sqlite3.OperationalError) as full:
            connection.execute("CREATE TABLE t (x)")
    assert translate(OperationalError("", None, full.value)).code == "disk_full"


def test_a_logged_fault_has_its_place_and_type_but_not_its_text():
    value = "s3cret"
    with pytest.raises(ValueError, match=value) as fault:
        float(value)
    record = logging.makeLogRecord({"levelname": "ERROR", "exc_info": (fault.type, fault.value, fault.tb)})
    line = JsonFormatter(shows_error_text=False).format(record)
    assert ("ValueError" in line, "float(value)" in line, value in line) == (True, True, False)
