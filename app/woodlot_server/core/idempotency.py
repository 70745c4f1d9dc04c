"""`Idempotency-Key`: the key is written in the transaction that does the work, so both happen or neither."""

import hashlib
import re
from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime, timedelta
from urllib.parse import parse_qsl

from sqlalchemy import delete
from sqlalchemy.orm import Mapped, Session, mapped_column
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from woodlot_server.core.database import Base, lock, now
from woodlot_server.core.errors import ApiError

REMEMBERED_FOR = timedelta(hours=24)
KEY = re.compile(r"[ -~]{1,255}")


class IdempotencyRow(Base):
    __tablename__ = "idempotency_keys"

    # Prefixed with the id of the caller's API key, so that callers cannot meet each other's.
    key: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str]
    outcome: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


class KeyedRequest:
    """Takes the fingerprint of a request while the route reads it."""

    def __init__(self, key: str, scope: Scope, receive: Receive) -> None:
        self.key = f"{scope['user'].id if 'user' in scope else ''} {key}"
        query = sorted(
            pair for pair in parse_qsl(scope["query_string"].decode("latin-1")) if pair[0] != "wait"
        )
        self.digest = hashlib.sha256(ascii((scope["path"], query)).encode())
        self._receive = receive
        # Clients draw a new boundary for each try.
        self._hashes_body = not Headers(scope=scope).get("content-type", "").lower().startswith("multipart/")

    async def receive(self) -> Message:
        message = await self._receive()
        if self._hashes_body:
            self.digest.update(message.get("body", b""))
        return message


_request: ContextVar[KeyedRequest | None] = ContextVar("keyed_request", default=None)


class Idempotency:
    """Makes the header known to `once`, so that no route has to pass it on."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or b"idempotency-key" not in dict(scope["headers"]):
            await self._app(scope, receive, send)
        elif not KEY.fullmatch(key := Headers(scope=scope)["idempotency-key"]):
            detail = "Idempotency-Key must be 1 to 255 printable ASCII characters, such as a UUID."
            await ApiError(422, "invalid_request", detail).response()(scope, receive, send)
        else:
            request = KeyedRequest(key, scope, receive)
            token = _request.set(request)
            try:
                await self._app(scope, request.receive, send)
            finally:
                _request.reset(token)


def once(session: Session, work: Callable[[], str], content_hash: str = "") -> str:
    """Do `work` and give its outcome, such as a new id; or give the outcome of this request's first try.

    Call it once a request, after the body is read. `content_hash` stands in for a multipart body.
    """
    request = _request.get()
    if request is None:
        return work()
    lock(session, request.key)
    if (outcome := first_outcome(session, content_hash)) is None:
        outcome, fingerprint = work(), request.digest.hexdigest() + content_hash
        session.add(IdempotencyRow(key=request.key, fingerprint=fingerprint, outcome=outcome))
    return outcome


def is_keyed() -> bool:
    return _request.get() is not None


def first_outcome(session: Session, content_hash: str = "") -> str | None:
    """That of an earlier try of this request, if one took effect."""
    request = _request.get()
    if request is None or (row := session.get(IdempotencyRow, request.key)) is None:
        return None
    if row.fingerprint != request.digest.hexdigest() + content_hash:
        detail = "This Idempotency-Key came with a different request before. Use a new key for a new request."
        raise ApiError(422, "idempotency_key_reused", detail)
    return row.outcome


def forget_old_keys(session: Session) -> None:
    session.execute(delete(IdempotencyRow).where(IdempotencyRow.created_at < now() - REMEMBERED_FOR))
