"""What the protocols share: their own shape of error, compressed bodies, and the way to the predictor."""

import re
import zlib
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar, NoReturn, Protocol

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from woodlot.features.encode import Encoded
from woodlot.results import Predictions
from woodlot_server.core.bodies import parse_json, read_body
from woodlot_server.core.errors import ApiError, translate
from woodlot_server.core.openapi import described
from woodlot_server.core.settings import Settings
from woodlot_server.core.validation import invalid_request
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.answering import SMALL_JSON_BYTES, answer
from woodlot_server.serving.predict.schemas import JSON
from woodlot_server.serving.protocols.schemas import InferenceError, MlflowError

LARGEST = b"1.7976931348623157e308"
NOT_JSON = {b"NaN": b"null", b"Infinity": LARGEST}
STRING_OR_NOT_JSON = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|Infinity')


class Call(Protocol):
    """One request, as a protocol has read it."""

    @property
    def encoded(self) -> Encoded: ...

    def reply(self, predictions: Predictions) -> Response: ...


class InferenceRoute(APIRoute):
    """Other servers' clients expect 400 for bad input, and an error in their own shape."""

    error: ClassVar[type[InferenceError | MlflowError]] = InferenceError

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_in_kind(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as invalid:
                error = invalid_request(invalid.errors(), None, None)
            except Exception as other:
                error = translate(other)
            status = 400 if error.status_code == 422 else error.status_code
            return Response(
                self.error.of(status, error.detail).model_dump_json(), status, error.headers, JSON
            )

        return handle_in_kind


class MlflowRoute(InferenceRoute):
    error = MlflowError


def protocol_router(prefix: str, route: type[InferenceRoute] = InferenceRoute) -> APIRouter:
    errors = {"description": "An error", "content": {JSON: described(route.error)}}
    return APIRouter(prefix=prefix, tags=["protocols"], route_class=route, responses={"default": errors})


async def serve(request: Request, ref: str, read: Callable[[Loaded, bytes, Settings], Call]) -> Response:
    state = request.scope["state"]
    settings: Settings = state["backend"].settings
    body = await read_body(request, settings.max_prediction_bytes)
    loaded: Loaded = await state["registry"].get(ref)
    if (encoding := request.headers.get("content-encoding", "identity").lower()) != "identity":
        body = await run_in_threadpool(_inflate, body, encoding, settings.max_prediction_bytes)
    is_small = len(body) <= SMALL_JSON_BYTES
    call = read(loaded, body, settings) if is_small else await run_in_threadpool(read, loaded, body, settings)
    return await answer(state, loaded, call.encoded, None, call.reply)


def refuse(detail: str) -> NoReturn:
    raise ApiError(400, "invalid_request", detail)


def limit_rows(n_rows: int, settings: Settings) -> None:
    if n_rows > settings.max_prediction_rows:
        refuse(f"A request may hold {settings.max_prediction_rows:,} rows. Send fewer.")


def parse_python_json(body: bytes) -> Any:
    """JSON that may hold NaN and Infinity, as Python's json module writes them."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return parse_json(STRING_OR_NOT_JSON.sub(lambda found: NOT_JSON.get(found[0], found[0]), body))


def to_json(reply: object) -> bytes:
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def _inflate(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in ("gzip", "deflate"):
        raise ApiError(415, "unsupported_media_type", f"Compress with gzip or deflate, not {encoding!r}.")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
    try:
        plain = inflater.decompress(body, limit + 1)
    except zlib.error as error:
        refuse(f"The body is not {encoding}: {error}.")
    if len(plain) > limit:
        raise ApiError(413, "body_too_large", f"Unpacked, the body passes the limit of {limit:,} bytes.")
    if not inflater.eof or inflater.unused_data:
        refuse(f"The body is not one whole {encoding} stream.")
    return plain
