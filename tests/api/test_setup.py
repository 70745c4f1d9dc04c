"""A setting works, or ends the start with one sentence that names it and shows no password."""

import logging
import os
import secrets
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from obstore.exceptions import BaseError as BucketError
from sqlalchemy import func, make_url, select, text
from typer.testing import CliRunner

from harness.stores import POSTGRES, S3, create_database, open_backend, run_in_postgres, stores
from woodlot_server.cli.main import cli
from woodlot_server.core import bucket
from woodlot_server.core.database import parse_url
from woodlot_server.core.settings import read_settings
from woodlot_server.models.orm import ModelRow, VersionRow

needs_postgres = pytest.mark.skipif(not POSTGRES, reason="set WOODLOT_TEST_DATABASE_URL")


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """What `woodlot serve` says as it gives up, with these variables."""
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("the server started"))
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    monkeypatch.setattr(logging, "captureWarnings", lambda _: None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("nonsense" * 99)

    def refusal(*arguments, **variables):
        variables = {"WOODLOT_DATA_DIR": "data", "POLARS_MAX_THREADS": "1"} | variables
        done = CliRunner().invoke(
            cli, ["serve", "--port", "0", *arguments], env=variables, catch_exceptions=False
        )
        [sentence] = done.output.splitlines()
        assert done.exit_code == 1
        assert sentence.endswith((".", "?"))
        assert "s3cret" not in sentence
        return sentence

    return refusal


@pytest.fixture
def dead_port():
    """Ours, and not listening."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("THREADS", "s3cret", "integer"),
        ("THREADS", "1000000", "4096"),
        ("ORPHAN_SECONDS", "inf", "less than"),
        ("JOB_LEASE_SECONDS", "nan", "than or equal"),
        ("KEEP_ALIVE_SECONDS", "0", "greater than"),
        ("MAX_UPLOAD_BYTES", "5 s3cret", "2GiB"),
        ("LOG_LEVEL", "loud", "'debug'"),
        ("API_KEY", "s3cret\n", "line break"),
        ("APIKEY", "s3cret", "WOODLOT_API_KEY"),
        ("DATABSE_URL", "sqlite:///x", "WOODLOT_DATABASE_URL"),
        ("DASK_SCHEDULER", "http://127.0.0.1", "tcp://"),
        ("DATA_DIR", "file", "File exists"),
        ("STORAGE_URL", "s3://", "s3://bucket"),
        ("STORAGE_URL", "s3://me:s3cret@bucket", "s3://bucket"),
        ("STORAGE_URL", "file://relative/folder", "file:///"),
        ("STORAGE_URL", "file://{folder}/file", "Not a directory"),
        ("DATABASE_URL", "s3cret", "postgresql://"),
        ("DATABASE_URL", "mysql://me:s3cret@127.0.0.1:{port}/x", "postgresql://"),
        ("DATABASE_URL", "postgresql://me:s3cret/x", "postgresql://"),
        ("DATABASE_URL", "postgresql://me:a@s3cret@127.0.0.1:{port}/x", "%40"),
        ("DATABASE_URL", "postgres://me:s3cret@127.0.0.1:{port}/x", "refused"),
        ("DATABASE_URL", "postgresql://me:s3cret@127.0.0.1:{port}/x?pgbouncer=true", "pgbouncer"),
        ("DATABASE_URL", "sqlite://", "name a file"),
        ("DATABASE_URL", "sqlite:///x?timeout=soon", "sqlite:///"),
        ("DATABASE_URL", "sqlite:///file", "not a database"),
        ("DATABASE_URL", "sqlite:///nowhere/x", "unable to open"),
    ],
)
def test_a_wrong_setting_is_named(refusal, tmp_path, dead_port, name, value, cause):
    sentence = refusal(**{f"WOODLOT_{name}": value.format(folder=tmp_path, port=dead_port)})
    assert f"WOODLOT_{name}" in sentence
    assert cause in sentence


def test_a_taken_address_is_named(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"--port {port} cannot be listened on: Address already in use." in refusal("--port", str(port))


def test_other_programs_variables_are_left_alone(monkeypatch):
    for name in ("URL", "PORT", "API_PORT", "DATABASE_PORT", "SERVICE_HOST", "TEST_STORAGE_URL"):
        monkeypatch.setenv(f"WOODLOT_{name}", "x")
    monkeypatch.setenv("WOODLOT_LOG_LEVEL", "WARNING")
    settings = read_settings()
    assert (settings.log_level, settings.keep_alive_seconds > 60) == ("warning", True)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2", "postgresql+asyncpg"])
def test_any_spelling_of_postgres_is_taken(scheme):
    assert parse_url(f"{scheme}://me:a%40b@host/x") == make_url("postgresql+psycopg://me:a%40b@host/x")


@needs_postgres
def test_a_database_in_sql_ascii_holds_any_text_and_one_in_latin1_is_refused(refusal, tmp_path):
    ascii_url, latin_url = (
        create_database(f"test_{secrets.token_hex(6)}", f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
        for encoding in ("SQL_ASCII", "LATIN1")
    )
    assert "ENCODING 'UTF8'" in refusal(WOODLOT_DATABASE_URL=latin_url)
    with open_backend(data_dir=tmp_path, database_url=ascii_url) as backend:
        backend.database.migrate()
        with backend.database.write() as session:
            session.add(ModelRow(name="树"))
            session.flush()
            session.add(VersionRow(name="树", number=1, object_key="", details={"é": "€"}))
        with backend.database.read() as session:
            assert session.execute(select(VersionRow.name, VersionRow.details)).one() == ("树", {"é": "€"})


@needs_postgres
def test_a_user_who_may_not_create_tables_or_log_in_is_told(refusal, tmp_path):
    user = f"test_{secrets.token_hex(6)}"
    run_in_postgres(f"CREATE USER {user} PASSWORD 's3cret'")
    for password, cause in [("s3cret", "permission denied for schema public"), ("s3cret2", "authentication")]:
        url = make_url(stores(tmp_path)["database_url"]).set(username=user, password=password)
        assert cause in refusal(WOODLOT_DATABASE_URL=url.render_as_string(hide_password=False))


@needs_postgres
def test_a_transaction_leaves_nothing_on_a_connection_that_a_pooler_could_hand_on(backend):
    timeout = "idle_in_transaction_session_timeout"
    for _ in range(10):
        with backend.database.write() as session:
            assert session.scalar(select(func.current_setting(timeout))) == "1min"
            assert session.scalar(text("SELECT count(*) FROM pg_prepared_statements")) == 0
    with backend.database.engine.connect() as connection:
        assert connection.connection.execute(f"SHOW {timeout}").fetchone() == ("0",)


class SlowStore(BaseHTTPRequestHandler):
    """Moves an object in ten pieces, with the server's `pause` before each. Only the bucket `slow` exists."""

    def do_GET(self):
        if self.path.startswith("/slow/"):
            self.answer(200, 10)
            with suppress(ConnectionError):
                for _ in range(10):
                    time.sleep(self.server.pause)
                    self.wfile.write(b"x")
        else:
            body = b"<Error><Code>NoSuchBucket</Code><Token>s3cret</Token></Error>"
            self.answer(404, len(body))
            self.wfile.write(body)

    def do_PUT(self):
        for _ in range(10):
            time.sleep(self.server.pause)
            self.rfile.read(int(self.headers["Content-Length"]) // 10)
        self.answer(200, 0)

    def answer(self, status, length):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.send_header("ETag", '"0"')
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def slow_store(monkeypatch):
    """At an http:// endpoint, with no AWS_ALLOW_HTTP."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowStore) as store:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{store.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3cret")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setitem(bucket.RETRIES, "max_retries", 0)
        Thread(target=store.serve_forever, args=[0.01]).start()
        yield store
        store.shutdown()


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        (
            "AWS_REGION",
            "eu-west-1",
            "WOODLOT_STORAGE_URL and the AWS_* variables cannot be used: it does not exist.",
        ),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:{port}", "error sending request"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:{port}", "AWS_ENDPOINT_URL must be a URL"),
        ("AWS_ENDPOINT_URL", "http://me:s3cret@127.0.0.1:{port}", "AWS_ENDPOINT_URL must be a URL"),
        ("AWS_ACCESS_KEY_ID", "s3cret\n", "AWS_ACCESS_KEY_ID must be one line"),
        ("AWS_REGION", "eu west", "AWS_REGION must be a region"),
        ("AWS_TIMEOUT", "soon", "AWS_* variables"),
    ],
)
def test_a_bucket_that_cannot_be_used_is_named(refusal, slow_store, dead_port, name, value, cause):
    assert cause in refusal(WOODLOT_STORAGE_URL="s3://missing", **{name: value.format(port=dead_port)})


@pytest.mark.skipif(not S3, reason="set WOODLOT_TEST_STORAGE_URL")
def test_a_real_store_tells_of_a_missing_bucket_and_of_a_wrong_secret(refusal):
    assert "does not exist" in refusal(WOODLOT_STORAGE_URL="s3://missing")
    assert "SignatureDoesNotMatch" in refusal(WOODLOT_STORAGE_URL=S3, AWS_SECRET_ACCESS_KEY="s3cret")


def test_a_download_that_stalls_is_given_up(slow_store, tmp_path, monkeypatch):
    slow_store.pause = 1
    monkeypatch.setitem(bucket.TIMEOUTS, "read_timeout", "50ms")
    with open_backend(data_dir=tmp_path, storage_url="s3://slow") as backend, pytest.raises(BucketError):
        backend.storage.path("stalled")
    assert not (tmp_path / "copies/stalled").exists()


@pytest.mark.slow
def test_transfers_may_take_longer_than_thirty_seconds(slow_store, tmp_path):
    slow_store.pause = 3.2
    with open_backend(data_dir=tmp_path, storage_url="s3://slow") as backend, ThreadPoolExecutor() as pool:
        download = pool.submit(backend.storage.path, "down")
        with backend.storage.create("up") as path:
            path.write_bytes(bytes(2_000_000))
        assert download.result().read_bytes() == b"x" * 10
        assert backend.storage.path("up").stat().st_size == 2_000_000
