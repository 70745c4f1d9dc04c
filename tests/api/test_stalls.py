"""Callers that fall silent, against uvicorn with our protocol and a tiny application."""

import asyncio
import json
import socket
from contextvars import ContextVar
from types import SimpleNamespace

import pytest
import uvicorn

from woodlot_server.core import pacing
from woodlot_server.core.connections import HttpProtocol
from woodlot_server.core.settings import Settings

STALL_SECONDS = 0.4
N_REPLY_BYTES = 2**22
KEY = ContextVar("key", default=None)


class Application:
    """Reads the body, and then answers as the path says."""

    def __init__(self):
        self.has_ended = asyncio.Event()
        self.begun = []  # Each request's path, and what it found in `KEY`.

    async def __call__(self, scope, receive, send):
        self.begun.append((scope["path"], KEY.get()))
        KEY.set(scope["path"])
        try:
            while scope["path"] != "/refuse" and (await receive()).get("more_body"):
                pass
            if scope["path"] == "/forever":
                await receive()
            if scope["path"] == "/slow":
                await asyncio.sleep(3 * STALL_SECONDS)
            body = bytes(N_REPLY_BYTES if scope["path"] == "/large" else 0)
            headers = [(b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": body})
        finally:
            self.has_ended.set()


def head(path="/", n_bytes=0, closes=True):
    closing = "Connection: close\r\n" * closes
    return f"POST {path} HTTP/1.1\r\nHost: x\r\n{closing}Content-Length: {n_bytes}\r\n\r\n".encode()


def converse(talk):
    async def run():
        application, state = Application(), uvicorn.server.ServerState()
        config = uvicorn.Config(application, ws="none", log_config=None, timeout_keep_alive=1)
        given = {
            "backend": SimpleNamespace(settings=Settings(stall_seconds=STALL_SECONDS)),
            "pacer": pacing.Pacer(),
            "scope_needed": lambda _, path: "predict" if path == "/predict" else "train",
        }
        listening = await asyncio.get_running_loop().create_server(
            lambda: HttpProtocol(config, state, given), "127.0.0.1", 0
        )
        async with listening, asyncio.timeout(60):
            client = socket.socket()
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
            client.connect(listening.sockets[0].getsockname())
            reader, writer = await asyncio.open_connection(sock=client)
            await talk(SimpleNamespace(reader=reader, writer=writer, application=application, state=state))
            writer.close()

    asyncio.run(run())


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (head()[:20], "request_timeout"),
        (head(closes=False) + head()[:20], "request_timeout"),
        (head(n_bytes=100) + b"half", "request_timeout"),
        (b"GET /" + b"x" * 2**20, "head_too_large"),
    ],
    ids=["head", "second head", "body", "endless head"],
)
def test_a_request_that_never_ends_is_refused(sent, code):
    async def talk(wire):
        wire.writer.write(sent)
        await wire.reader.readuntil(b"problem+json")
        await wire.reader.readuntil(b"\r\n\r\n")
        assert json.loads(await wire.reader.readuntil(b"}"))["code"] == code
        while wire.state.connections or wire.state.tasks:
            await asyncio.sleep(0.01)

    converse(talk)


@pytest.mark.parametrize(
    "sent", [b"", b"\r\n", head("/refuse", 10**6, closes=False) + bytes(500_000)], ids=len
)
def test_a_silent_connection_is_closed(sent):
    async def talk(wire):
        wire.writer.write(sent)
        assert b"408" not in await wire.reader.read()

    converse(talk)


def test_a_reader_that_stalls_is_cut_off():
    async def talk(wire):
        wire.writer.write(head("/large"))
        await wire.application.has_ended.wait()
        while wire.state.connections:
            await asyncio.sleep(0.01)
        assert len(await wire.reader.read()) < N_REPLY_BYTES

    converse(talk)


def test_steady_senders_and_readers_and_slow_answers_are_left_alone():
    async def talk(wire):
        wire.writer.write(head("/slow", 2000, closes=False))
        for _ in range(20):
            wire.writer.write(bytes(100))
            await asyncio.sleep(STALL_SECONDS / 10)
        assert (await wire.reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        wire.writer.write(head("/large"))
        await wire.reader.readuntil(b"\r\n\r\n")
        for _ in range(16):
            await wire.reader.readexactly(N_REPLY_BYTES // 16)
            await asyncio.sleep(STALL_SECONDS / 8)

    converse(talk)


def test_a_request_hears_of_its_callers_leaving_though_another_follows_it():
    async def talk(wire):
        wire.writer.write(head("/forever", closes=False) + head())
        wire.writer.close()
        await wire.application.has_ended.wait()

    converse(talk)


def test_a_request_inherits_nothing_from_the_one_before_it():
    async def talk(wire):
        wire.writer.write(head("/first", closes=False) + head("/second"))
        await wire.reader.read()
        assert wire.application.begun == [("/first", None), ("/second", None)]

    converse(talk)


def test_beside_predictions_others_take_turns_and_one_that_left_is_dropped(monkeypatch):
    monkeypatch.setattr(pacing, "TURN_SECONDS", 1)
    monkeypatch.setattr(pacing, "EXPECTING_SECONDS", 60)

    async def talk(wire):
        async def send(path):
            reader, writer = await asyncio.open_connection(*wire.writer.get_extra_info("peername"))
            writer.write(head(path))
            return reader, writer

        async def finish(reader, writer):
            assert (await reader.read()).startswith(b"HTTP/1.1 200")
            writer.close()

        await finish(*await send("/predict"))
        await finish(*await send("/first"))
        (await send("/left"))[1].close()
        waiting = await send("/second")
        await finish(*await send("/predict"))
        await finish(*waiting)
        assert [path for path, _ in wire.application.begun] == ["/predict", "/first", "/predict", "/second"]

    converse(talk)
