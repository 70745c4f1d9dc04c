"""From a request's body to a dataset: the server receives and stores, and a helper reads."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from starlette.requests import Request

from woodlot.errors import InputError
from woodlot.features.schema import Schema
from woodlot.io.options import Limits
from woodlot_server.core.backend import Backend
from woodlot_server.core.bodies import media_type, stream_body
from woodlot_server.core.database import new_id
from woodlot_server.core.effort import SMALL_BYTES, Effort, exceeds_limits, unbounded
from woodlot_server.core.offloading import Offload
from woodlot_server.datasets import service
from woodlot_server.datasets.multipart import extract_file
from woodlot_server.datasets.schemas import Dataset, UploadOptions
from woodlot_server.datasets.service import Parsed

# A file of this size is first read as small work, within limits that its reader checks before it unpacks it.
SMALL_FILE_BYTES = 2 * 2**20
SMALL_TABLE = Limits(max_bytes=4 * 2**20, max_columns=500, max_rows=500_000)
SMALL = Effort(n_bytes=SMALL_BYTES)
# The memory that reading takes: its buffers, and the rest by the file's size. Packed files start with these.
BUFFER_BYTES, BYTES_PER_TEXT_BYTE, BYTES_PER_PACKED_BYTE = 128 * 2**20, 4, 40
PACKED = (b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"ARRO", b"\xff\xff\xff\xff")
HELD_SHARE = 1 / 4  # of the memory that a request may take. The rest of a table waits on disk.


async def upload(
    backend: Backend, request: Request, options: UploadOptions, schema: Schema | None
) -> Dataset:
    offload, dataset_id, file_name = Offload(request), new_id(), None
    content_type = request.headers.get("content-type", "")
    async with offload.saved(stream_body(request, backend.settings.max_upload_bytes)) as source:
        if media_type(content_type) == "multipart/form-data":
            effort = SMALL if source.stat().st_size <= SMALL_FILE_BYTES else unbounded(0)
            extracted = source.with_name("extracted")
            file_name = await offload.run(effort, partial(extract_file, content_type, source, extracted))
            await offload.in_thread(partial(extracted.replace, source))
        parsed = await _parse(backend, offload, source, options, schema, request.state.budget.largest)
        name = options.name or file_name or dataset_id
        return await offload.in_thread(
            partial(service.create_dataset, backend, dataset_id, name, parsed, options.temporary)
        )


async def _parse(
    backend: Backend, offload: Offload, source: Path, options: UploadOptions, schema: Schema | None, room: int
) -> Parsed:
    parse, most = partial(service.parse, source, options, schema), backend.settings.max_upload_bytes
    if (size := source.stat().st_size) <= SMALL_FILE_BYTES:
        try:
            limits = replace(SMALL_TABLE, max_bytes=min(SMALL_TABLE.max_bytes, most))
            return await offload.run(SMALL, partial(parse, limits))
        except InputError as error:
            if not exceeds_limits(error):
                raise
    with source.open("rb") as file:
        per_byte = BYTES_PER_PACKED_BYTE if file.read(4).startswith(PACKED) else BYTES_PER_TEXT_BYTE
    limits = Limits(max_bytes=most, held_bytes=int(room * HELD_SHARE))
    return await offload.run(unbounded(BUFFER_BYTES + per_byte * size), partial(parse, limits))
