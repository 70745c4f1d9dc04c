import re
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from woodlot_server.core.bodies import header, read_body
from woodlot_server.core.errors import translate
from woodlot_server.core.openapi import BINARY
from woodlot_server.core.routing import API, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.core.settings import Settings
from woodlot_server.models.registry import Loaded
from woodlot_server.models.schemas import Reference
from woodlot_server.serving.answering import SMALL_JSON_BYTES, answer
from woodlot_server.serving.predict.replies import reply_type, write_reply
from woodlot_server.serving.predict.requests import ROWS_BODY, encode_rows, request_format
from woodlot_server.serving.predict.schemas import ARROW, CSV, NO_OPTIONS, Predictions, PredictOptions

router = api_router("predictions")


TABLE_REPLIES: dict[str, Any] = {
    "content": {CSV: {"schema": {"type": "string"}}, ARROW: BINARY},
    "headers": {
        name: {"description": f"With CSV and Arrow: {meaning}.", "schema": {"type": "string"}}
        for name, meaning in [
            ("Woodlot-Model", "the model's name"),
            ("Woodlot-Version", "the version that answered"),
            ("Woodlot-Warnings", "the warnings, as JSON"),
        ]
    },
}


@router.post(
    "/models/{ref}/predict",
    response_model=Predictions,
    responses={200: TABLE_REPLIES},
    openapi_extra=ROWS_BODY,
)
@needs("predict")
async def predict(request: Request, ref: Reference, options: Annotated[PredictOptions, Query()]) -> Response:
    """Columns are matched by name. CSV and Arrow replies have `prediction` and `probability_<class>`.

    With `interval` they also have `lower` and `upper`, or `in_set_<class>`.
    """
    state = request.scope["state"]
    settings: Settings = state["backend"].settings
    format, kind = request_format(header(request, b"content-type")), reply_type(header(request, b"accept"))
    body = await read_body(request, settings.max_prediction_bytes)
    loaded: Loaded = await state["registry"].get(ref)

    if format == "json" and len(body) <= SMALL_JSON_BYTES:
        encoded = encode_rows(loaded, body, format, options.for_csv, settings)
    else:
        encoded = await run_in_threadpool(encode_rows, loaded, body, format, options.for_csv, settings)
    return await answer(state, loaded, encoded, options.interval, partial(write_reply, loaded, kind))


class PredictShortcut:
    """Calls `predict` directly, because FastAPI's routing and middleware take longer than one row does.

    A request with a query string takes the ordinary way to the same function, which validates it.
    """

    PATH = re.compile(f"{API}/models/([^/]+)/predict")

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._route = next(route for route in router.routes if getattr(route, "endpoint", None) is predict)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if (
            scope.get("method") == "POST"
            and not scope["query_string"]
            and (path := self.PATH.fullmatch(scope["path"]))
        ):
            scope["route"] = self._route
            try:
                app = await predict(Request(scope, receive), path[1], NO_OPTIONS)
            except Exception as error:
                app = translate(error).response()
        await app(scope, receive, send)
