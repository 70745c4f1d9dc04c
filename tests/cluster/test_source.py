import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pytest
from obstore.store import S3Store

from woodlot.distributed import source
from woodlot.distributed.source import Source
from woodlot.errors import ClusterError
from woodlot.io import table as tables
from woodlot.io.table import Table
from woodlot_server.core.storage import Storage

FRAME = pl.DataFrame(
    {"x": np.random.default_rng(0).normal(size=100_000), "*": np.arange(100_000), "c": ["a", None] * 50_000}
)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """As much of S3 as a signed link needs. It gives a `Source`, and the sizes of the replies so far."""
    monkeypatch.setattr(tables, "_ROW_GROUP_ROWS", 10_000)
    Table.from_frame(FRAME).save(tmp_path / "table")
    monkeypatch.setattr(tables, "_GROUP_CELLS", 1000)
    data, sent = (tmp_path / "table").read_bytes(), []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.reply(200, data)

        def do_GET(self):
            if "X-Amz-Signature=" not in self.path:
                return self.send_error(403)
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            sent.append(last + 1 - first)
            self.reply(206, data[first : last + 1])
            return self.wfile.write(data[first : last + 1])

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.send_header("Last-Modified", self.date_time_string())
            self.send_header("ETag", '"1"')
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        store = S3Store(
            "bucket",
            endpoint=f"http://127.0.0.1:{server.server_port}",
            access_key_id="name",
            secret_access_key="password",
            client_options={"allow_http": True},
        )
        try:
            yield Source(*Storage(tmp_path / "copies", store).locate("table")), sent
        finally:
            server.shutdown()


def test_a_link_holds_no_password_and_is_never_shown(bucket):
    linked, _ = bucket
    assert "password" not in linked.link
    assert "Signature" not in repr(linked)
    assert pl.read_parquet(io.BytesIO(linked.read_bytes())).equals(FRAME)


def test_only_the_wanted_row_groups_are_fetched(bucket):
    linked, sent = bucket
    table, rows = linked.open_table(), np.arange(15_000, 29_000, 3)
    sent.clear()
    assert [series.to_list() for series in table.series(["*", "x"], rows)] == [
        FRAME.get_column(name).gather(rows).to_list() for name in ("*", "x")
    ]
    distinct, codes = table.coded("c", rows)
    assert [[*distinct, None][code] for code in codes] == FRAME["c"].gather(rows).to_list()
    assert sum(sent) < 0.21 * linked.n_bytes


def test_a_refusal_is_explained_without_the_link(bucket, monkeypatch):
    linked, _ = bucket
    monkeypatch.setattr(source, "PAUSES", (0,))
    with pytest.raises(ClusterError, match=r"cannot read from the object store \(403\)\.$"):
        Source(linked.path, linked.n_bytes, linked.link.split("?")[0]).open_table()


def test_a_folder_that_is_not_shared_is_explained(tmp_path):
    with pytest.raises(ClusterError, match="Mount it at the same path"):
        Source(tmp_path / "absent", 1).open_table()
