"""Two changes to how uvicorn speaks HTTP/1.1. They rest on its internals, so its version is capped."""

import asyncio
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# A longer write gains nothing from company, and uvicorn must see at once that it filled the buffer.
MAX_GATHERED_BYTES = 65_536
INVALID = "Invalid HTTP request received."


class GatheringTransport:
    """Uvicorn writes a reply's head and body apart. This sends them in one packet, which is faster."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._held: bytes | None = None
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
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

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, None
        if held is not None and not self._transport.is_closing():
            self._transport.write(held)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, GatheringTransport(transport, self.loop))

    def data_received(self, data: bytes) -> None:
        """httptools skips the body of a request that offers an upgrade, as Java and `curl --http2` do.

        We take no such offer, so a new parser is given the same request without it.
        """
        self._unset_keepalive_if_required()
        rest: bytes | memoryview = data
        try:
            while True:
                try:
                    return self.parser.feed_data(rest)
                except HttpParserUpgrade as upgrade:
                    rest = memoryview(rest)[upgrade.args[0] :]
                if self.scope["method"] == "CONNECT":  # An upgrade whatever its headers say.
                    return self.send_400_response(INVALID)
                self._replay_head()
        except HttpParserError:
            self.logger.warning(INVALID)
            self.send_400_response(INVALID)

    def _should_upgrade(self) -> bool:
        """Asked only about a request that offers one. Yes keeps uvicorn from running it without its body."""
        return True

    def _replay_head(self) -> None:
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.scope["http_version"].encode())
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's own parser.
        self.parser.feed_data(b"\r\n".join([start, *headers, b"", b""]))
