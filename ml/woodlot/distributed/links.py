"""Connections from worker to worker. A tree needs dozens of exchanges, and one through Dask takes 1.6 ms."""

import hmac
import select
import socket
import struct
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

Address = tuple[str, int]
Check = Callable[[], None]  # raises if the job is no longer wanted

CONNECT_SECONDS = 60
HANDSHAKE_SECONDS = 5
CHECK_SECONDS = 0.2
NUMBER = struct.Struct("!q")
HANDSHAKE_BYTES = NUMBER.size + 32


class Link:
    """Carries messages, each led by its length. A peer may compute for minutes, so waits have no limit."""

    def __init__(self, connection: socket.socket, check: Check) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):  # Linux would take two hours to notice a cut cable.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 10)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
        connection.setblocking(False)
        self._socket, self._check = connection, check
        self._inbox = np.empty(0, np.uint8)
        self.n_sent = self.n_bytes_sent = 0

    def close(self) -> None:
        self._socket.close()

    def swap(self, message: Any, receives: bool = True) -> memoryview:
        """Send a buffer, unless it is None, while receiving one. That one is valid until the next call."""
        self._check()
        try:
            return self._swap(message, receives)
        except OSError as error:  # A host that is gone shows as a timeout, or as having no route.
            raise ConnectionError(str(error)) from error

    def _swap(self, message: Any, receives: bool) -> memoryview:
        outgoing = []
        if message is not None:
            body = memoryview(message).cast("B")
            outgoing = [memoryview(NUMBER.pack(len(body))), body]
            self.n_sent, self.n_bytes_sent = self.n_sent + 1, self.n_bytes_sent + len(body)
        length = bytearray(NUMBER.size)
        received, has_length = memoryview(length if receives else b""), not receives
        wanted = received
        while outgoing or wanted:
            if outgoing:
                self._send_some(outgoing)
            n_read = self._read_some(wanted) if wanted else 0
            wanted = wanted[n_read:]
            if not wanted and not has_length:
                received = wanted = self._room(*NUMBER.unpack(length))
                has_length = True
            elif not n_read and (outgoing or wanted):
                self._wait(select.POLLOUT * bool(outgoing) | select.POLLIN * bool(wanted))
        return received

    def _send_some(self, outgoing: list[memoryview]) -> None:
        with suppress(BlockingIOError):
            n_bytes = self._socket.sendmsg(outgoing)
            while outgoing and n_bytes >= len(outgoing[0]):
                n_bytes -= len(outgoing.pop(0))
            if outgoing:
                outgoing[0] = outgoing[0][n_bytes:]

    def _read_some(self, wanted: memoryview) -> int:
        try:
            if n_bytes := self._socket.recv_into(wanted):
                return n_bytes
        except BlockingIOError:
            return 0
        raise ConnectionError("Another worker has left the job.")

    def _room(self, n_bytes: int) -> memoryview:
        if len(self._inbox) < n_bytes:
            self._inbox = np.empty(n_bytes, np.uint8)
        return self._inbox[:n_bytes].data

    def _wait(self, events: int) -> None:
        poll = select.poll()
        poll.register(self._socket, events)
        while not poll.poll(1000 * CHECK_SECONDS):
            self._check()


def listen(host: str) -> socket.socket:
    return socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def connect_peers(
    listener: socket.socket,
    rank: int,
    partners: Collection[int],
    addresses: Sequence[Address],
    secret: bytes,
    check: Check,
) -> dict[int, Link]:
    """Call the partners of lower rank, and wait for the others. Each end proves that it knows the secret."""

    def handshake(sender: int, receiver: int) -> bytes:
        return NUMBER.pack(sender) + hmac.digest(secret, f"{sender} to {receiver}".encode(), "sha256")

    deadline, connections = time.monotonic() + CONNECT_SECONDS, {}
    with ExitStack() as unless_connected, listener:
        for other in (other for other in partners if other < rank):
            own = unless_connected.enter_context(
                socket.create_connection(addresses[other], HANDSHAKE_SECONDS)
            )
            own.sendall(handshake(rank, other))
            connections[other] = own
        called = list(connections)
        listener.settimeout(CHECK_SECONDS)
        while awaited := set(partners) - set(connections):
            check()
            if time.monotonic() > deadline:
                raise TimeoutError("Another worker did not join the job in time.")
            with suppress(TimeoutError, ConnectionError), ExitStack() as unless_known:
                own = unless_known.enter_context(listener.accept()[0])
                heard = _read_handshake(own, HANDSHAKE_SECONDS)
                for other in awaited:
                    if hmac.compare_digest(heard, handshake(other, rank)):
                        own.sendall(handshake(rank, other))
                        connections[other] = own
                        unless_connected.enter_context(unless_known.pop_all())
        for other in called:
            if not hmac.compare_digest(
                _read_handshake(connections[other], CONNECT_SECONDS), handshake(other, rank)
            ):
                raise ConnectionError("Another worker did not know the job's secret.")
        unless_connected.pop_all()
    return {other: Link(own, check) for other, own in connections.items()}


def _read_handshake(connection: socket.socket, seconds: float) -> bytes:
    connection.settimeout(seconds)
    heard = b""
    while len(heard) < HANDSHAKE_BYTES and (more := connection.recv(HANDSHAKE_BYTES - len(heard))):
        heard += more
    return heard
