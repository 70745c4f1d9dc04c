from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response

from woodlot.io.body import Body
from woodlot_server.core.bodies import header
from woodlot_server.core.openapi import BINARY
from woodlot_server.core.routing import api_router
from woodlot_server.core.scopes import needs
from woodlot_server.core.shortcut import shortcut
from woodlot_server.models.registry import Loaded
from woodlot_server.models.schemas import Reference
from woodlot_server.serving.answering import Answerer
from woodlot_server.serving.call import Call
from woodlot_server.serving.predict.replies import reply_type, write_reply
from woodlot_server.serving.predict.requests import ROWS_BODY, Format, read_rows, request_format
from woodlot_server.serving.predict.schemas import ARROW, CSV, Predictions, PredictOptions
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
@shortcut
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
