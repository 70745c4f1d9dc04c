"""What the callers are told. It is sent to their processes, so it names files and holds none."""

import socket
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

from harness.server import PATIENCE_SECONDS

# A large body is this many rows over and over, so a small request tells what its reply must hold.
N_REPEATED = N_CLASSES = 1000
MANY_ROWS = 2_000_000
N_BATCH_ROWS = 344


@dataclass
class Scene:
    port: int
    folder: Path
    ids: dict[str, str] = field(default_factory=dict)
    expected: dict[str, list[Any]] = field(default_factory=dict)  # by model, for the repeated rows

    def file(self, name: str) -> Path:
        return self.folder / name

    def connection(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, PATIENCE_SECONDS)

    def begin(self, method: str, path: str, n_bytes: int = 0, *headers: str) -> socket.socket:
        """Sends a request's head. Plain sockets can stall and leave, and they cost the sender least."""
        lines = [f"{method} /api/v1{path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {n_bytes}"]
        connection = socket.create_connection(("127.0.0.1", self.port), 2 * PATIENCE_SECONDS)
        connection.sendall("\r\n".join([*lines, *headers, "", ""]).encode())
        return connection

    def send(self, path: str, name: str, *headers: str) -> socket.socket:
        """Posts a file, and reads no reply."""
        connection = self.begin("POST", path, self.file(name).stat().st_size, *headers)
        with self.file(name).open("rb") as file:
            connection.sendfile(file)
        return connection


def reply_on(connection: socket.socket) -> HTTPResponse:
    """To close the reply then closes the connection."""
    with connection:
        reply = HTTPResponse(connection)
    reply.begin()
    return reply
