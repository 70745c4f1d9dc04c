"""HTTP as other programs speak it, written straight to a socket."""

import json
import socket
import time
from http.client import HTTPConnection, parse_headers

import pytest

from harness.server import PATIENCE_SECONDS

H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"


def upload(n_rows, headers=H2C, is_chunked=False):
    body = "x,y\n" + "1,2\n" * n_rows
    if is_chunked:
        headers += "Transfer-Encoding: chunked\r\n"
        body = f"4\r\n{body[:4]}\r\n{len(body) - 4:x}\r\n{body[4:]}\r\n0\r\n\r\n"
    else:
        headers += f"Content-Length: {len(body)}\r\n"
    return f"POST /api/v1/datasets?name=h2c HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n{body}".encode()


def read_reply(stream):
    status = int(stream.readline().split()[1])
    return status, stream.read(int(parse_headers(stream).get("content-length", 0)))


def uploaded_rows(stream):
    status, body = read_reply(stream)
    assert status == 201, body
    return json.loads(body)["n_rows"]


@pytest.fixture
def wire(server):
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE_SECONDS) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with connection.makefile("rb") as stream:
            yield connection.sendall, stream


@pytest.mark.parametrize("piece", [7, 10**7])
def test_pipelined_requests_that_offer_an_upgrade_keep_their_bodies(wire, piece):
    send, stream = wire
    data = (
        upload(1)
        + upload(2, is_chunked=True)
        + upload(3, "")
        + upload(4, "Connection: upgrade\r\nUpgrade: x\r\n")
    )
    for start in range(0, len(data), piece):
        send(data[start : start + piece])
    assert [uploaded_rows(stream) for _ in range(4)] == [1, 2, 3, 4]
    send(upload(200_000, H2C + "Connection: close\r\n"))
    assert uploaded_rows(stream) == 200_000
    assert stream.read() == b""


def test_an_offered_upgrade_may_wait_for_leave_to_send_its_body(wire):
    send, stream = wire
    head, blank_line, body = upload(5, H2C + "Expect: 100-continue\r\n").partition(b"\r\n\r\n")
    send(head + blank_line)
    assert read_reply(stream) == (100, b"")
    send(body)
    assert uploaded_rows(stream) == 5


@pytest.mark.parametrize(
    "data",
    [
        upload(1, is_chunked=True).replace(b"\r\n4\r\n", b"\r\nfour\r\n"),
        b"CONNECT / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    ],
)
def test_what_is_no_request_of_ours_is_refused_and_the_connection_closed(wire, data):
    send, stream = wire
    send(data)
    assert read_reply(stream)[0] == 400
    assert stream.read() == b""


@pytest.mark.slow
def test_an_idle_connection_outlasts_uvicorns_five_seconds(server):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_SECONDS)
    for pause in (0, 6):
        time.sleep(pause)
        connection.request("GET", "/health/live")
        assert connection.getresponse().read() == b'{"live":true}'
    connection.close()
