"""Large work and callers who leave, on a real server."""

import gzip
import io
import socket
from contextlib import contextmanager, suppress

import polars as pl
import psutil
import pytest

from harness.server import FULL_TREE, PATIENCE_SECONDS, Server, eventually, ok, problem
from tests.api.test_connections import read_reply

ENDLESS = b'{"column": "body_mass_g", "exact": true, "n_resamples": 1000000, "sample_size": 10000}'


@contextmanager
def calling(server, line, body=b"", n_bytes=None):
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {n_bytes or len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE_SECONDS) as connection:
        connection.sendall(head.encode() + body)
        with connection.makefile("rb") as stream:
            yield stream


def helpers(server):
    with suppress(psutil.Error):
        return [child for child in server.descendants() if "helper_process" in str(child.cmdline())]
    return helpers(server)


def n_answered(server, path):
    return sum(line.get("path") == path for line in server.log_lines())


def test_what_is_no_model_is_refused_by_its_first_bytes(server):
    with calling(server, "POST /api/v1/models/table/import", b"a,b\n" * 500, n_bytes=10**7) as stream:
        status, body = read_reply(stream)
    assert (status, b"invalid_model" in body) == (422, True)


def test_a_small_file_that_unpacks_to_a_large_table_is_read_whole(api):
    packed = gzip.compress(b"x,y\n" + b"1,2\n" * 1_200_000)
    assert ok(api.post("/datasets", content=packed), 201)["n_rows"] == 1_200_000
    reply = api.post("/datasets", files={"file": ("large.csv", b"x,y\n" + b"1,2\n" * 600_000)})
    assert [ok(reply, 201)[name] for name in ("name", "n_rows")] == ["large.csv", 600_000]
    faulty = api.post("/datasets?types=y:numeric", content=b"x,y\n" + b"1,2\n" * 600_000 + b"1,two\n")
    assert "two" in problem(faulty, 422)


def test_a_form_that_is_cut_short_is_refused(api):
    body = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nx,y\n1,2\n3,4'
    reply = api.post("/datasets", content=body, headers={"Content-Type": "multipart/form-data; boundary=x"})
    problem(reply, 422, "invalid_multipart")


def test_a_helper_explains_rows_as_the_server_does(api, regressor, mixed):
    def explain(frame):
        frame.write_parquet(file := io.BytesIO())
        headers = {"Content-Type": "application/x-parquet"}
        return ok(api.post(f"/models/{regressor}/explain", content=file.getvalue(), headers=headers))

    few, many = explain(mixed.head(3)), explain(pl.concat([mixed.head(3)] * 4000))
    assert many == few | {"contributions": few["contributions"] * 4000}


@pytest.mark.slow
def test_waits_end_with_their_callers_and_the_job_goes_on(tmp_path):
    with Server(tmp_path, "--no-worker") as server:
        job_id = ok(server.api.submit("example", target="species", **FULL_TREE), 202)["id"]
        wait, events = f"/api/v1/jobs/{job_id}", f"/api/v1/jobs/{job_id}/events"
        with calling(server, f"GET {wait}?wait=86400") as staying:
            with calling(server, f"GET {wait}?wait=86400"), calling(server, f"GET {events}") as stream:
                assert any(b"queued" in line for line in stream)
            eventually(lambda: (n_answered(server, wait), n_answered(server, events)) == (1, 1))
            ok(server.api.post(f"/jobs/{job_id}/cancel"))
            assert b'"cancelled"' in read_reply(staying)[1]


@pytest.mark.slow
def test_a_helper_ends_with_its_caller_and_with_the_server_and_its_death_fails_one_request(tmp_path):
    line = "POST /api/v1/datasets/example/bootstrap"
    with Server(tmp_path, "--no-worker") as server:
        with calling(server, line, ENDLESS):
            eventually(lambda: helpers(server))
        eventually(lambda: not helpers(server))
        with calling(server, line, ENDLESS) as stream:
            eventually(lambda: helpers(server))[0].kill()
            status, body = read_reply(stream)
        assert (status, b"helper_crashed" in body) == (503, True)
        assert not list(server.data_dir.glob("*/scratch/*"))
        with calling(server, line, ENDLESS):
            (helper,) = eventually(lambda: helpers(server))
            server.process.kill()
            with suppress(psutil.NoSuchProcess):
                eventually(lambda: helper.status() == psutil.STATUS_ZOMBIE)
        assert "Traceback" not in server.log.read_text()
