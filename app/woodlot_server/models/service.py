from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, selectinload, undefer

from woodlot.errors import InputError
from woodlot.model import Model, load_stored
from woodlot.training import findings
from woodlot.training.findings import Findings
from woodlot_server.core import objects
from woodlot_server.core.backend import Backend
from woodlot_server.core.database import new_id
from woodlot_server.core.effort import Effort
from woodlot_server.core.errors import ApiError
from woodlot_server.core.idempotency import once
from woodlot_server.core.paging import Page, Paging, read_page
from woodlot_server.jobs.service import require_unused
from woodlot_server.models.catalogue import find, no_such_model, no_such_version
from woodlot_server.models.orm import ModelRow, VersionRow
from woodlot_server.models.schemas import Changes, Details, ModelSummary, Version
from woodlot_server.models.signature import Signature, require_same, served

LOADING_SECONDS_PER_BYTE, LOADING_BYTES_PER_BYTE = 5e-9, 2


def new_model_key() -> str:
    return f"model-{new_id()}.safetensors"


def store_model(backend: Backend, model: Model) -> str:
    """Write the model's file, and give the key for `add_version`."""
    object_key = new_model_key()
    with backend.objects.create(object_key) as path:
        model.save(path, "woodlot")
    return object_key


def findings_key(object_key: str) -> str:
    """The object beside a model's file that holds what training found out. Not every version has one."""
    return f"findings-{object_key}"


def read_findings(backend: Backend, object_key: str) -> Findings:
    """Empty for an imported model, and for some of release 0.1."""
    key = findings_key(object_key)
    if backend.objects.is_listed(key):
        return findings.loads(backend.objects.path(key).read_bytes())
    return Findings()


def add_version(
    backend: Backend, session: Session, name: str, object_key: str, details: Details, force: bool = False
) -> int:
    """Give the new version's number; to a retried request, that of its first try."""
    return int(once(session, lambda: str(_add_version(backend, session, name, object_key, details, force))))


def _add_version(
    backend: Backend, session: Session, name: str, object_key: str, details: Details, force: bool
) -> int:
    objects.keep(session, object_key)
    if session.get(objects.ObjectRow, findings_key(object_key)):
        objects.keep(session, findings_key(object_key))
    if session.get(ModelRow, name) is None:
        with suppress(IntegrityError), session.begin_nested():  # Another job may be adding the same name.
            session.add(ModelRow(name=name))
    model = change(backend, session, name)
    if not force:
        require_same(served(session, name), Signature.of(details))
    model.last_number += 1
    session.add(
        VersionRow(
            name=name,
            number=model.last_number,
            object_key=object_key,
            details=details.model_dump(mode="json"),
        )
    )
    return model.last_number


def check_signature(backend: Backend, name: str, signature: Signature) -> None:
    """Refuse early what `add_version` would."""
    with backend.database.read() as session:
        require_same(served(session, name), signature)


def resolve(session: Session, reference: str) -> VersionRow:
    name, number, _ = find(session, reference)
    row = session.scalar(select(VersionRow).filter_by(name=name, number=number))
    if row is None:  # Deleted just now.
        raise no_such_version(name, number)
    return row


def load_model(backend: Backend, object_key: str) -> Model:
    """Enough to predict with. For the card, which the database keeps, see `open_version`."""
    try:
        with backend.objects.using():
            return load_stored(backend.objects.path(object_key))
    except InputError as error:
        if error.code == "invalid_model":  # It was damaged before it had a checksum.
            raise backend.objects.lost(object_key, "damaged") from None
        raise


def loading_effort(backend: Backend, object_key: str) -> Effort:
    size = backend.storage.size(object_key)
    return Effort(size * LOADING_SECONDS_PER_BYTE, size * LOADING_BYTES_PER_BYTE)


class Stored(NamedTuple):
    reference: str  # by number, so that a moved alias cannot change its meaning
    object_key: str
    details: Details


def find_version(backend: Backend, reference: str) -> Stored:
    with backend.database.read() as session:
        row = resolve(session, reference)
        return Stored(f"{row.name}@{row.number}", row.object_key, Details.model_validate(row.details))


def open_version(backend: Backend, version: Stored) -> Model:
    return load_model(backend, version.object_key).with_card(version.details)


def annotate_version(backend: Backend, reference: str, changes: Changes) -> Version:
    with backend.database.write() as session:
        change(backend, session, resolve(session, reference).name)
        session.expire_all()
        row = resolve(session, reference)  # Again, now that nobody else can change the name.
        row.details = row.details | changes.model_dump(exclude_none=True)
        return _describe(row)


def get_version(backend: Backend, reference: str) -> Version:
    with backend.database.read() as session:
        return _describe(resolve(session, reference))


def list_versions(backend: Backend, name: str, paging: Paging) -> Page[Version]:
    versions = select(VersionRow).filter_by(name=name).options(selectinload(VersionRow.aliases))
    with backend.database.read() as session:
        resolve(session, name)
        return read_page(session, versions, VersionRow.number, paging, _describe)


def list_models(backend: Backend, paging: Paging) -> Page[ModelSummary]:
    models = select(ModelRow).where(ModelRow.latest_number.is_not(None))
    models = models.options(undefer(ModelRow.latest_number), selectinload(ModelRow.aliases))
    with backend.database.read() as session:
        return read_page(session, models, ModelRow.name, paging, _summarise)


def delete_version(backend: Backend, reference: str) -> None:
    with backend.database.write() as session:
        change(backend, session, resolve(session, reference).name)
        row = resolve(session, reference)  # Again, now that nobody else can change the name.
        if row.aliases:
            detail = (
                f"The alias {row.aliases[0].alias!r} points to version {row.number}. Move or delete it first."
            )
            raise ApiError(409, "in_use", detail)
        objects.doom(session, row.object_key)
        objects.doom(session, findings_key(row.object_key))
        require_unused(session, row.object_key)
        session.delete(row)
    backend.objects.purge()


def change(backend: Backend, session: Session, name: str) -> ModelRow:
    """Lock the name until the transaction ends, and then have every process look its references up again."""
    revise = update(ModelRow).filter_by(name=name).values(revision=ModelRow.revision + 1).returning(ModelRow)
    model = session.scalar(revise, execution_options={"populate_existing": True})
    if model is None:
        raise no_such_model(session, name)
    backend.changes.mark_on_commit(session)
    return model


def _describe(row: VersionRow) -> Version:
    aliases = [alias.alias for alias in row.aliases]
    return Version(
        name=row.name, version=row.number, aliases=aliases, created_at=row.created_at, **row.details
    )


def _summarise(row: ModelRow) -> ModelSummary:
    aliases = {alias.alias: alias.number for alias in row.aliases}
    return ModelSummary(name=row.name, latest_version=row.latest_number, aliases=aliases)
