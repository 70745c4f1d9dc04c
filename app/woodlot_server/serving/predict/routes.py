import re
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from woodlot.io.body import Body
from woodlot_server.core.bodies import header
from woodlot_server.core.errors import translate
from woodlot_server.core.openapi import BINARY
from woodlot_server.core.routing import API, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.models.registry import Loaded
from woodlot_server.models.schemas import Reference
from woodlot_server.serving.answering import Answerer
from woodlot_server.serving.call import Call
from woodlot_server.serving.predict.replies import reply_type, write_reply
from woodlot_server.serving.predict.requests import ROWS_BODY, Format, read_rows, request_format
from woodlot_server.serving.predict.schemas import ARROW, CSV, NO_OPTIONS, Predictions, PredictOptions
from woodlot_server.serving.reading import Allowance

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
    format, kind = request_format(header(request, b"content-type")), reply_type(header(request, b"accept"))
    answerer: Answerer = request.scope["state"]["answerer"]
    return await answerer.answer(request, ref, partial(_read, format, options, kind), format)


def _read(
    format: Format, options: PredictOptions, kind: str, loaded: Loaded, body: Body, allowance: Allowance
) -> Call:
    rows = read_rows(loaded, body, format, options.for_csv, allowance)
    return Call(
        loaded.model, allowance, rows, partial(write_reply, loaded, kind), options.interval, kind != ARROW
    )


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
