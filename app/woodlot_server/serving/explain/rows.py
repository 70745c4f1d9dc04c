"""Analyses of the rows in a request's body, whose effort is known only once they have been read."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from woodlot.errors import InputError
from woodlot.features.encode import Encoded
from woodlot_server.core.bodies import stream_body
from woodlot_server.core.effort import Effort, exceeds_limits, unbounded
from woodlot_server.core.errors import ApiError
from woodlot_server.core.offloading import Content, Offload, as_bytes
from woodlot_server.core.settings import Settings
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.predict.requests import Format, encode_rows, request_format
from woodlot_server.serving.predict.schemas import JSON, CsvOptions

# A body of this size is first read in the server, within limits that are checked before it is unpacked.
SMALL_BODY_BYTES, SMALL_UNPACKED_BYTES, SMALL_ROWS = 2**18, 2**20, 10_000
BYTES_PER_BODY_BYTE = 12


@dataclass(frozen=True)
class RowAnalysis:
    loaded: Loaded
    options: CsvOptions
    settings: Settings
    analyse: Callable[[Loaded, Encoded], Content]
    effort: Callable[[Loaded, int], Effort]  # for so many rows

    async def reply(self, request: Request) -> Response:
        offload, format = Offload(request), request_format(request.headers.get("content-type", ""))
        chunks, start = stream_body(request, self.settings.max_prediction_bytes), b""
        async for chunk in chunks:
            if len(start := start + chunk) > SMALL_BODY_BYTES:
                break
        else:
            if reply := await offload.in_server(partial(self._if_small, start, format)):
                return Response(reply, media_type=JSON)
        async with offload.scratch_file() as path:
            size = await offload.save(_joined(start, chunks), path)
            effort = unbounded(BYTES_PER_BODY_BYTE * size) + self.loaded.effort
            return await offload.reply(effort, partial(self._of_file, path, format))

    def _if_small(self, body: bytes, format: Format) -> bytes | None:
        limits = {
            "max_prediction_bytes": min(SMALL_UNPACKED_BYTES, self.settings.max_prediction_bytes),
            "max_prediction_rows": min(SMALL_ROWS, self.settings.max_prediction_rows),
        }
        try:
            encoded = encode_rows(
                self.loaded, body, format, self.options, self.settings.model_copy(update=limits)
            )
        except (ApiError, InputError) as error:
            if exceeds_limits(error):
                return None
            raise
        is_small = self.effort(self.loaded, len(encoded.rows)).is_small
        return as_bytes(partial(self.analyse, self.loaded, encoded)) if is_small else None

    def _of_file(self, path: Path, format: Format) -> Content:
        encoded = encode_rows(self.loaded, path.read_bytes(), format, self.options, self.settings)
        return self.analyse(self.loaded, encoded)


async def _joined(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield start
    async for chunk in rest:
        yield chunk
