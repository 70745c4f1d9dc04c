"""What the protocols share: their own shape of error, Python's JSON, and the way to the predictor."""

import re
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar, NoReturn

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from woodlot_server.core.bodies import header, parse_json
from woodlot_server.core.errors import ApiError, translate
from woodlot_server.core.openapi import described
from woodlot_server.core.validation import invalid_request
from woodlot_server.serving.answering import Answerer, Read
from woodlot_server.serving.predict.schemas import JSON
from woodlot_server.serving.protocols.schemas import InferenceError, MlflowError

LARGEST = b"1.7976931348623157e308"
NOT_JSON = {b"NaN": b"null", b"Infinity": LARGEST}
STRING_OR_NOT_JSON = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|Infinity')


class InferenceRoute(APIRoute):
    """Other servers' clients expect 400 for bad input, and an error in their own shape."""

    error: ClassVar[type[InferenceError | MlflowError]] = InferenceError

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_in_kind(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as invalid:
                return self.error_response(invalid_request(invalid.errors(), None, None))
            except Exception as error:
                return self.error_response(error)

        return handle_in_kind

    def error_response(self, error: Exception) -> Response:
        known = translate(error)
        status = 400 if known.status_code == 422 else known.status_code
        return Response(self.error.of(status, known.detail).model_dump_json(), status, known.headers, JSON)


class MlflowRoute(InferenceRoute):
    error = MlflowError


def protocol_router(prefix: str, route: type[InferenceRoute] = InferenceRoute) -> APIRouter:
    errors = {"description": "An error", "content": {JSON: described(route.error)}}
    return APIRouter(prefix=prefix, tags=["protocols"], route_class=route, responses={"default": errors})


async def serve(request: Request, ref: str, read: Read, format: str = "json") -> Response:
    answerer: Answerer = request.scope["state"]["answerer"]
    encoding = header(request, b"content-encoding").lower() or "identity"
    return await answerer.answer(request, ref, read, format, encoding)


def refuse(detail: str) -> NoReturn:
    raise ApiError(400, "invalid_request", detail)


def parse_python_json(body: bytes) -> Any:
    """JSON that may hold NaN and Infinity, as Python's json module writes them."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return parse_json(STRING_OR_NOT_JSON.sub(lambda found: NOT_JSON.get(found[0], found[0]), body))
