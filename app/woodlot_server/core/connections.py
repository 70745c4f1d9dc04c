"""Changes to how uvicorn speaks HTTP/1.1. They rest on its internals, so its version is capped."""

import asyncio
import random
from contextvars import Context
from functools import partial
from typing import Any, Literal, NamedTuple, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT, FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from woodlot_server.core.errors import PROBLEM_JSON, ApiError
from woodlot_server.core.pacing import Pacer
from woodlot_server.core.transport import Transport

INVALID = "Invalid HTTP request received."
MAX_HEAD_BYTES = 2**18
# A body that comes more slowly counts as stalled.
MIN_BYTES_PER_SECOND = 16
# A stall is counted in looks and not in seconds, so that one of the server's own is blamed on no caller.
LOOKS_PER_STALL = 4


class Awaited(NamedTuple):
    """What the server waits for the caller to do. It stays equal while the caller makes no progress."""

    what: Literal["head", "body", "reading"]
    cycle: RequestResponseCycle | None
    progress: int = 0


def _tell_of_leaving(cycle: RequestResponseCycle) -> bool:
    cycle.message_event.set()
    return True


class HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket = Transport(transport, self.loop)
        self.transport = cast(asyncio.Transport, self._socket)
        self.flow = FlowControl(self.transport)
        self._stall_seconds: float = self.app_state["backend"].settings.stall_seconds
        self._running: RequestResponseCycle | None = None
        self._has_begun = False
        self._awaited: Awaited | None = None
        self._n_received = self._n_head_bytes = self._n_idle_looks = 0
        self._pacer: Pacer = self.app_state["pacer"]
        self._scope_needed = self.app_state["scope_needed"]
        # At random, so that connections that came in one crowd are not refused in one.
        first_look = random.random() * self._stall_seconds / LOOKS_PER_STALL
        self._look = self.loop.call_later(first_look, self._look_for_stall)
        self._keep_alive()

    def connection_lost(self, exc: Exception | None) -> None:
        """Uvicorn would tell only a pipeline's last request, and out of turn."""
        cycle, self.cycle = self._running, None  # type: ignore[assignment]
        super().connection_lost(exc)
        self._look.cancel()
        self._unset_keepalive_if_required()
        if cycle and not cycle.response_complete:
            cycle.disconnected = True
            if self._has_begun:
                self._pacer.in_turn(partial(_tell_of_leaving, cycle))

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._n_received += len(data)
        earlier = self.scope
        self._feed(data)
        cycle = self.cycle
        if self.scope is not (cycle and cycle.scope):  # within a head
            self._n_head_bytes = self._n_head_bytes + len(data) if self.scope is earlier else 0
            if self._n_head_bytes > MAX_HEAD_BYTES:
                detail = f"A request's address and headers may take {MAX_HEAD_BYTES:,} bytes."
                self._refuse(ApiError(431, "head_too_large", detail))
        elif cycle is None or cycle.response_complete:  # blank lines, or the body of a refused request
            self._keep_alive()
            if len(data) > HIGH_WATER_LIMIT:
                self.flow.pause_reading()
                self.flow.resume_reading()  # at its next turn

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running, self._has_begun = cycle, False
        need = self._scope_needed(cycle.scope["method"], cycle.scope["path"])
        if need == "predict":
            self._pacer.note_prediction()
        if need in ("predict", "nothing"):
            self._begin(cycle, app)
        else:
            self._pacer.in_turn(partial(self._begin, cycle, app))

    def _begin(self, cycle: RequestResponseCycle, app: Any) -> bool:
        if not cycle.disconnected:
            self._has_begun = True
            Context().run(super()._start_asgi_task, cycle, app)  # Or it could inherit another request's key.
        return not cycle.disconnected

    def _keep_alive(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def _look_for_stall(self) -> None:
        self._look = self.loop.call_later(self._stall_seconds / LOOKS_PER_STALL, self._look_for_stall)
        earlier, self._awaited = self._awaited, self._find_awaited()
        self._n_idle_looks = self._n_idle_looks + 1 if earlier and earlier == self._awaited else 0
        if earlier and self._n_idle_looks >= LOOKS_PER_STALL:
            if earlier.what == "reading":
                self.transport.abort()
            else:
                detail = f"The request's {earlier.what} stalled for {self._stall_seconds:g} s. Send it again."
                self._refuse(ApiError(408, "request_timeout", detail))

    def _find_awaited(self) -> Awaited | None:
        cycle = self._running
        if self.transport.get_write_buffer_size():
            return Awaited("reading", None, self._socket.n_sent)
        if cycle is None or cycle.response_complete:
            return None if self.scope is (cycle and cycle.scope) else Awaited("head", cycle)
        if cycle.more_body and not cycle.waiting_for_100_continue and not self.flow.read_paused:
            return Awaited("body", cycle, int(self._n_received / MIN_BYTES_PER_SECOND / self._stall_seconds))
        return None

    def _refuse(self, error: ApiError) -> None:
        """Close the connection, and say why unless the reply to an earlier request is still due."""
        cycle = self._running
        is_free = cycle is None or cycle.response_complete or (cycle.more_body and not cycle.response_started)
        if is_free and not self.transport.is_closing():
            body = error.problem().model_dump_json().encode()
            head = f"content-type: {PROBLEM_JSON}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
            self.transport.write(STATUS_LINE[error.status_code] + head.encode() + body)
        if cycle:
            cycle.disconnected = True
            cycle.message_event.set()
        self.transport.close()

    def _feed(self, data: bytes) -> None:
        """httptools skips the body of a request that offers an upgrade, as Java and `curl --http2` do.

        We take no such offer, so a new parser is given the same request without it.
        """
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
