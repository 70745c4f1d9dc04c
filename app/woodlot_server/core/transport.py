"""A connection's socket, as uvicorn sees it."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

# A longer write gains nothing from company, and uvicorn must see at once that it filled the buffer.
MAX_GATHERED_BYTES = 65_536
# The system would hold megabytes for each slow reader, and hide its progress for minutes.
MAX_UNSENT_BYTES = 2**17
# conda-forge's Python is built with Linux headers that are too old to name it.
TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)


class ReadingTurns:
    """Lets one large body be read in each round of the event loop, so that a round stays short."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Transport, None] = {}
        self._is_scheduled = False

    def join(self, transport: asyncio.Transport) -> None:
        self._waiting[transport] = None
        if not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_soon(self._next)

    def leave(self, transport: asyncio.Transport) -> None:
        self._waiting.pop(transport, None)

    def _next(self) -> None:
        self._is_scheduled = bool(self._waiting)
        if self._waiting:
            self.leave(transport := next(iter(self._waiting)))
            asyncio.get_running_loop().call_soon(self._next)
            if not transport.is_closing():
                transport.resume_reading()


_TURNS = ReadingTurns()


class Transport:
    """Uvicorn writes a reply's head and body apart. This sends them in one packet, which is faster."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._held: bytes | None = None
        self._n_written = 0
        self.is_closing = transport.is_closing
        with suppress(OSError):  # Some sandboxes lack the option.
            transport.get_extra_info("socket").setsockopt(
                socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES
            )

    @property
    def n_sent(self) -> int:
        return self._n_written - self._transport.get_write_buffer_size()

    def write(self, data: bytes) -> None:
        self._n_written += len(data)
        if len(data) > MAX_GATHERED_BYTES:
            self._flush()
            self._transport.write(data)
            return
        held, self._held = self._held, None
        if held is None:
            self._held = data
            self._loop.call_soon(self._flush)
        else:
            self._transport.writelines((held, data))

    def pause_reading(self) -> None:
        _TURNS.leave(self._transport)
        self._transport.pause_reading()

    def resume_reading(self) -> None:
        _TURNS.join(self._transport)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, None
        if held is not None and not self._transport.is_closing():
            self._transport.write(held)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
