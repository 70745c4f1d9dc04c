"""What a name's callers rely on, and which changes of it need `force`."""

import reprlib
from collections.abc import Sequence
from typing import NamedTuple, Self

from sqlalchemy.orm import Session

from woodlot.errors import WarningMessage
from woodlot_server.core.errors import ApiError
from woodlot_server.models.catalogue import lookup
from woodlot_server.models.orm import VersionRow
from woodlot_server.models.schemas import Details, Label


class Signature(NamedTuple):
    """None stands for what is not known, which agrees with anything."""

    target: str | None
    task: str | None = None
    classes: Sequence[Label] | None = None

    @classmethod
    def of(cls, details: Details) -> Self:
        return cls(details.target, details.task, details.classes)


class Served(NamedTuple):
    reference: str
    details: Details


def served(session: Session, name: str, alias: str | None = None) -> Served | None:
    """The version that answers for the alias, or else for the bare name."""
    target = (alias and lookup(session, f"{name}@{alias}")) or lookup(session, name)
    row = session.get(VersionRow, (name, target.version)) if target else None
    return Served(f"{name}@{row.number}", Details.model_validate(row.details)) if row else None


def require_same(current: Served | None, new: Signature) -> None:
    if current and (change := _change(Signature.of(current.details), new)):
        detail = (
            f"{current.reference} {change}, so its callers would get answers of another kind. "
            "Use another name, or give `force` to replace it all the same."
        )
        raise ApiError(409, "signature_changed", detail)


def move_warnings(current: Served | None, new: Details) -> list[WarningMessage]:
    """What callers may have to change, although the answers are of the same kind."""
    if current is None:
        return []
    warnings, old = [], current.details
    known = set(old.features)
    if added := [name for name in new.features if name not in known]:
        message = (
            f"This version needs columns that {current.reference} did not: {', '.join(map(repr, added))}. "
            "A request without them is refused."
        )
        warnings.append(WarningMessage("new_columns", message))
    if old.classes and new.classes and _as_json(old.classes) != _as_json(new.classes):
        message = (
            f"The classes are now {_few(new.classes)}, and were {_few(old.classes)} in {current.reference}. "
            "Probabilities follow their order."
        )
        warnings.append(WarningMessage("classes_changed", message))
    return warnings


def _change(old: Signature, new: Signature) -> str | None:
    if None not in (old.target, new.target) and old.target != new.target:
        return f"predicts {old.target!r}, and the new version {new.target!r}"
    if new.task and old.task != new.task:
        return f"is for {old.task}, and the new version for {new.task}"
    # Retraining may well add or lose a class. With none in common, no caller knows any answer.
    if old.classes and new.classes and _as_json(old.classes).isdisjoint(_as_json(new.classes)):
        return f"has the classes {_few(old.classes)}, and the new version {_few(new.classes)}"
    return None


def _as_json(classes: Sequence[Label]) -> set[tuple[bool, Label]]:
    """Python takes true for 1, but a caller in another language does not."""
    return {(isinstance(label, bool), label) for label in classes}


def _few(classes: Sequence[Label]) -> str:
    return reprlib.repr(list(classes))
