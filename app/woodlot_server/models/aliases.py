"""Moving aliases, and their history."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from woodlot.errors import WarningMessage
from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import ApiError
from woodlot_server.core.idempotency import once
from woodlot_server.core.paging import Page, Paging, read_page
from woodlot_server.models.catalogue import find, no_such_alias
from woodlot_server.models.orm import AliasRow, ModelRow, MoveRow, VersionRow
from woodlot_server.models.schemas import Alias, AliasMove, Details
from woodlot_server.models.service import change, resolve
from woodlot_server.models.signature import Signature, move_warnings, require_same, served


def set_alias(backend: Backend, name: str, alias: str, number: int, by: str, force: bool = False) -> Alias:
    with backend.database.write() as session:
        model = change(backend, session, name)
        current = served(session, name, alias)
        new = Details.model_validate(resolve(session, f"{name}@{number}").details)
        if not force:
            require_same(current, Signature.of(new))
        _move(session, model, alias, "set", number, by)
    return _moved(name, alias, number, move_warnings(current, new))


def _moved(name: str, alias: str, number: int, warnings: list[WarningMessage]) -> Alias:
    reply = Alias(name=name, alias=alias, version=number)
    return reply.model_copy(update={"warnings": warnings}) if warnings else reply


def delete_alias(backend: Backend, name: str, alias: str, by: str) -> None:
    with backend.database.write() as session:
        model = change(backend, session, name)
        if session.get(AliasRow, (name, alias)) is None:
            raise no_such_alias(session, name, alias)
        _move(session, model, alias, "delete", None, by)


def roll_back(backend: Backend, name: str, alias: str, by: str) -> Alias:
    with backend.database.write() as session:

        def undo() -> str:
            model = change(backend, session, name)
            number = _earlier_version(session, name, alias)
            _move(session, model, alias, "rollback", number, by)
            return str(number)

        return Alias(name=name, alias=alias, version=int(once(session, undo)))


def list_moves(backend: Backend, name: str, alias: str, paging: Paging) -> Page[AliasMove]:
    moves = select(MoveRow).filter_by(name=name, alias=alias)
    with backend.database.read() as session:
        if session.scalar(moves.limit(1)) is None:
            find(session, f"{name}@{alias}")  # Raises the fitting 404.
        return read_page(session, moves, MoveRow.revision, paging, AliasMove.model_validate, descending=True)


def _move(session: Session, model: ModelRow, alias: str, action: str, number: int | None, by: str) -> None:
    row = session.get(AliasRow, (model.name, alias))
    previous = row.number if row else None
    if number == previous:  # A repeated PUT must not use up a rollback.
        return
    if number is None:
        session.delete(row)
    else:
        session.merge(AliasRow(name=model.name, alias=alias, number=number))
    where = {"name": model.name, "alias": alias, "revision": model.revision}
    session.add(MoveRow(**where, action=action, version=number, previous_version=previous, moved_by=by))


def _earlier_version(session: Session, name: str, alias: str) -> int:
    moves = select(MoveRow).filter_by(name=name, alias=alias).order_by(MoveRow.revision)
    trail = _trail(session.scalars(moves))
    if not trail:
        raise no_such_alias(session, name, alias)
    number = next((number for number in reversed(trail) if number not in (None, trail[-1])), None)
    if number is None:
        raise ApiError(
            409, "no_earlier_version", f"The alias {alias!r} has no earlier version to go back to."
        )
    if session.get(VersionRow, (name, number)) is None:
        detail = f"The alias {alias!r} was at version {number} before, which is deleted. Set it with PUT."
        raise ApiError(409, "no_earlier_version", detail)
    return number


def _trail(moves: Iterable[MoveRow]) -> list[int | None]:
    """Where the alias has pointed, oldest first, without the moves that were rolled back."""
    trail: list[int | None] = []
    for move in moves:
        if move.action == "rollback":
            while trail[-1] != move.version:
                trail.pop()
        else:
            trail.append(move.version)
    return trail
