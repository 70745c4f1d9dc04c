import hashlib
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from woodlot_server.access.orm import KeyRow
from woodlot_server.access.schemas import Key, KeyRequest, NewKey
from woodlot_server.core.backend import Backend
from woodlot_server.core.database import lock, new_id
from woodlot_server.core.errors import ApiError
from woodlot_server.core.idempotency import once
from woodlot_server.core.paging import Page, Paging, read_page


def digest(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def create_key(backend: Backend, request: KeyRequest) -> NewKey:
    secret = f"woodlot_{secrets.token_urlsafe(32)}"
    row = KeyRow(id=new_id(), name=request.name, scope=request.scope, digest=digest(secret.encode()))
    with backend.database.write() as session:
        if (first_id := once(session, lambda: row.id)) != row.id:
            detail = f"This request already made the key {first_id}, whose secret cannot be shown again."
            raise ApiError(409, "key_already_made", f"{detail} Revoke it, and make another.")
        lock(session, "keys")
        session.add(row)
        _require_an_admin(
            backend, session, "Make an admin key first: once any key exists, every call needs one."
        )
        backend.key_changes.mark_on_commit(session)
    return NewKey(**dict(Key.model_validate(row)), key=secret)


def list_keys(backend: Backend, paging: Paging) -> Page[Key]:
    with backend.database.read() as session:
        return read_page(session, select(KeyRow), KeyRow.id, paging, Key.model_validate)


def revoke_key(backend: Backend, key_id: str) -> None:
    with backend.database.write() as session:
        lock(session, "keys")
        row = session.get(KeyRow, key_id)
        if row is None:
            raise ApiError(404, "key_not_found", f"There is no key with the id {key_id!r}.")
        session.delete(row)
        _require_an_admin(backend, session, "This is the last admin key. Make another before you revoke it.")
        backend.key_changes.mark_on_commit(session)


def _require_an_admin(backend: Backend, session: Session, detail: str) -> None:
    """So that nobody locks themselves out, and revoking a key never opens the server."""
    if not (backend.settings.api_key or session.scalar(select(KeyRow.id).filter_by(scope="admin").limit(1))):
        raise ApiError(409, "admin_key_needed", detail)
