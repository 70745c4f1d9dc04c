"""What references such as `name`, `name@3` and `name@alias` mean."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from woodlot.errors import did_you_mean
from woodlot_server.core.errors import ApiError
from woodlot_server.models.orm import AliasRow, ModelRow, VersionRow
from woodlot_server.models.schemas import NAME

REFERENCE = re.compile(f"(?P<name>{NAME})(@((?P<number>[1-9][0-9]{{0,8}})|(?P<alias>{NAME})))?")
DEFAULT_ALIAS = "production"
NAMES_PER_QUERY = 1000


class Target(NamedTuple):
    name: str
    version: int
    object_key: str


class Entry(NamedTuple):
    revision: int
    targets: dict[str, Target]  # by reference


def find(session: Session, reference: str) -> Target:
    """The version that the reference means now, or the 404 that says which part of it is wrong."""
    parts = REFERENCE.fullmatch(reference)
    if parts is None:
        raise ApiError(404, "model_not_found", f"{reference!r} is not `name`, `name@3` or `name@alias`.")
    name, number, alias = parts.group("name", "number", "alias")
    targets = _read_targets(session, name)
    if reference in targets:
        return targets[reference]
    if not targets:
        raise no_such_model(session, name)
    raise no_such_alias(session, name, alias) if alias else no_such_version(name, int(number))


def lookup(session: Session, reference: str) -> Target | None:
    return _read_targets(session, reference.partition("@")[0]).get(reference)


def model_names(session: Session) -> list[str]:
    return list(session.scalars(select(VersionRow.name).distinct().order_by(VersionRow.name)))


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
    """Every reference to the name. The bare name means the default alias, or else the newest version."""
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


def no_such_model(session: Session, name: str) -> ApiError:
    near = did_you_mean(name, session.scalars(select(VersionRow.name).distinct().limit(1000)))
    return ApiError(404, "model_not_found", f"There is no model {name!r}.{near}")


def no_such_alias(session: Session, name: str, alias: str) -> ApiError:
    near = did_you_mean(alias, session.scalars(select(AliasRow.alias).filter_by(name=name)))
    return ApiError(404, "alias_not_found", f"The model {name!r} has no alias {alias!r}.{near}")


def no_such_version(name: str, number: int) -> ApiError:
    return ApiError(404, "version_not_found", f"The model {name!r} has no version {number}.")
