"""Versions that come from a file, and go to one."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal

from woodlot.formats.foreign import ImportOptions
from woodlot.formats.importing import Format, recognise
from woodlot.model import load
from woodlot_server.core.backend import Backend
from woodlot_server.core.effort import Effort
from woodlot_server.models.schemas import Details, Version
from woodlot_server.models.service import Stored, add_version, get_version, new_model_key, open_version

ExportFormat = Literal["woodlot", "onnx"]

HEAD_BYTES = 1024  # Every format shows itself within these.
# The seconds and the bytes of memory that each byte of a file takes.
IMPORTING: dict[Format, tuple[float, int]] = {
    "woodlot": (1e-8, 4),
    "lightgbm": (3e-8, 6),
    "xgboost": (3e-8, 12),
}
# A forest is unpacked for ONNX, to about four times its file.
EXPORTING: dict[ExportFormat, tuple[float, int]] = {"woodlot": (1e-8, 2), "onnx": (2e-7, 20)}


async def only_a_model(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The same chunks, refused as soon as the first bytes show that they are no model."""
    head = b""
    async for chunk in chunks:
        if len(head) < HEAD_BYTES and len(head := head + chunk[: HEAD_BYTES - len(head)]) == HEAD_BYTES:
            recognise(head)
        yield chunk


def importing_effort(path: Path) -> Effort:
    with path.open("rb") as file:
        seconds, n_bytes = IMPORTING[recognise(file.read(HEAD_BYTES))]
    size = path.stat().st_size
    return Effort(size * seconds, size * n_bytes)


def convert(path: Path, destination: Path, format: Format | None, options: ImportOptions) -> Details:
    """Write the file's model in our own format."""
    with path.open("rb") as file:
        found = recognise(file.read(HEAD_BYTES))
    model = load(path, format, **options.model_dump())
    model.save(destination, "woodlot")
    return Details.of(model, imported_from=found)


def add_import(backend: Backend, name: str, converted: Path, details: Details, force: bool) -> Version:
    with backend.objects.create(object_key := new_model_key()) as path:
        converted.replace(path)
    with backend.database.write() as session:
        number = add_version(backend, session, name, object_key, details, force)
    return get_version(backend, f"{name}@{number}")


def exporting_effort(backend: Backend, version: Stored, format: ExportFormat) -> Effort:
    (seconds, n_bytes), size = EXPORTING[format], backend.storage.size(version.object_key)
    return Effort(size * seconds, size * n_bytes)


def export(backend: Backend, version: Stored, format: ExportFormat, path: Path) -> None:
    open_version(backend, version).save(path, format)
