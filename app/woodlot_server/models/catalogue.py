"""All that the references to one name can mean, read in one go."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from woodlot_server.models.orm import AliasRow, ModelRow, VersionRow
from woodlot_server.models.service import DEFAULT_ALIAS

NAMES_PER_QUERY = 1000


class Target(NamedTuple):
    name: str
    version: int
    object_key: str


class Entry(NamedTuple):
    revision: int
    targets: dict[str, Target]  # by reference


def count_changes(session: Session) -> int:
    """A number that rises whenever any reference may have changed its meaning."""
    return session.scalar(select(func.sum(ModelRow.revision))) or 0


def read_changed(session: Session, known: Mapping[str, int | None]) -> dict[str, Entry]:
    """The entries of those names whose revision is no longer the one given."""
    names, changed = list(known), {}
    for start in range(0, len(names), NAMES_PER_QUERY):
        some = ModelRow.name.in_(names[start : start + NAMES_PER_QUERY])
        for name, revision in session.execute(select(ModelRow.name, ModelRow.revision).where(some)).all():
            if revision != known[name]:
                changed[name] = Entry(revision, _read_targets(session, name))
    return changed


def _read_targets(session: Session, name: str) -> dict[str, Target]:
    versions = select(VersionRow.number, VersionRow.object_key, AliasRow.alias).outerjoin(VersionRow.aliases)
    targets = {}
    for number, key, alias in session.execute(
        versions.where(VersionRow.name == name).order_by(VersionRow.number)
    ):
        targets[name] = targets[f"{name}@{number}"] = Target(name, number, key)
        if alias:
            targets[f"{name}@{alias}"] = targets[name]
    if default := targets.get(f"{name}@{DEFAULT_ALIAS}"):
        targets[name] = default
    return targets
