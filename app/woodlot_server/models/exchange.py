"""Versions that come from a file."""

from woodlot.formats.foreign import ImportOptions
from woodlot.formats.importing import Format, recognise
from woodlot.model import load
from woodlot_server.core.backend import Backend
from woodlot_server.models.schemas import Details, Version
from woodlot_server.models.service import add_version, get_version, store_model


def import_model(
    backend: Backend, name: str, data: bytes, format: Format | None, options: ImportOptions
) -> Version:
    model = load(data, format, **options.model_dump())
    details, object_key = Details.of(model, imported_from=recognise(data)), store_model(backend, model)
    with backend.database.write() as session:
        number = add_version(backend, session, name, object_key, details)
    return get_version(backend, f"{name}@{number}")
