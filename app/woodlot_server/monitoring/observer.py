"""Gives each request an id, counts it and logs it."""

import logging
import re
import secrets
from itertools import count
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from woodlot_server.core.counters import UNROUTED, Counters
from woodlot_server.core.logs import fields, request_id

ID = re.compile(rb"[\w.:/+=-]{1,128}")

log = logging.getLogger(__name__)


class Observer:
    def __init__(self, app: ASGIApp, counters: Counters) -> None:
        self._app = app
        self._counters = counters
        self._ids = map(f"{secrets.token_hex(6)}-{{:x}}".format, count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, is_unfinished = perf_counter(), 500, False
        given = dict(scope["headers"]).get(b"x-request-id")
        identifier = given.decode() if given and ID.fullmatch(given) else next(self._ids)
        request_id.set(identifier)

        async def send_with_id(message: Message) -> None:
            nonlocal status, is_unfinished
            if message["type"] == "http.response.start":
                status, is_unfinished = message["status"], True
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", identifier.encode())]
            else:
                is_unfinished = message.get("more_body", False)
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
            if is_unfinished:  # The caller left, or stopped reading.
                status = 400
        except BaseException:
            if is_unfinished:
                status = 500
            raise
        finally:
            seconds = perf_counter() - started
            route = getattr(scope.get("route"), "path", UNROUTED[1])
            self._counters.observe(scope["method"], route, status, seconds)
            need = scope.get("needs")
            # These come thousands a second, and a line of log would cost as much as a prediction.
            is_routine = not given and (need == "nothing" or (need == "predict" and status < 400))
            if log.isEnabledFor(level := logging.DEBUG if is_routine else logging.INFO):
                _log(level, scope, status, seconds)


def _log(level: int, scope: Scope, status: int, seconds: float) -> None:
    """Without the query, whose options may name values."""
    known = fields(
        method=scope["method"],
        path=scope["path"][:200],
        status=status,
        milliseconds=round(1000 * seconds, 2),
        key_id=scope["user"].id if "user" in scope else None,
    )
    log.log(level, "A request was answered.", extra=known)
