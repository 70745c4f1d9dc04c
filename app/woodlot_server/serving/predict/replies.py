"""From predictions to a reply in JSON, CSV or Arrow."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache

import numpy as np
import orjson
import polars as pl
from starlette.responses import Response

from woodlot.errors import WarningMessage
from woodlot.results import Predictions
from woodlot_server.core.bodies import media_type
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.predict.schemas import ARROW, CSV, JSON

# Proxies commonly refuse a reply whose headers pass 4 KB.
MAX_WARNINGS_HEADER = 3000
# Where a spreadsheet would start a formula. Some split cells at a semicolon or a tab, whatever the quotes.
FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])(?![+-][0-9.,]+([eE][+-]?[0-9]+|%)?\Z)")


@lru_cache
def reply_type(accept: str) -> str:
    """The first type in an Accept header that we can write; JSON when there is none."""
    return next((kind for kind in map(media_type, accept.split(",")) if kind in (JSON, CSV, ARROW)), JSON)


def write_reply(loaded: Loaded, kind: str, predictions: Predictions) -> Response:
    if kind == JSON:
        return Response(_json(loaded, predictions), media_type=JSON)
    body = io.BytesIO()
    if kind == CSV:
        predictions.to_polars(inert).write_csv(body)
    else:
        predictions.to_polars().write_ipc_stream(body, compat_level=pl.CompatLevel.oldest())
    headers = {
        "Woodlot-Model": loaded.name,
        "Woodlot-Version": str(loaded.version),
        "Woodlot-Warnings": _warnings_header(predictions.messages),
    }
    return Response(body.getbuffer(), headers=headers, media_type=kind)


def _json(loaded: Loaded, predictions: Predictions) -> bytes:
    """Numbers are written from their arrays, which is several times quicker than from lists."""
    reply: dict[str, object] = {"model": loaded.name, "version": loaded.version}
    scores, warnings = np.ascontiguousarray(predictions.scores), predictions.messages
    if classes := predictions.labels:
        predicted = predictions.predicted_classes()
        reply.update(predictions=predicted, classes=classes, probabilities=scores, warnings=warnings)
    else:
        reply.update(predictions=scores, warnings=warnings)
    if predictions.bounds is not None and classes:
        reply["prediction_sets"] = predictions.prediction_sets
    elif predictions.bounds is not None:
        reply["intervals"] = predictions.bounds
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def inert(text: str) -> str:
    """The apostrophe makes a spreadsheet show the text instead of running it."""
    return FORMULA.sub(r"\1'", text)


def _warnings_header(warnings: Sequence[WarningMessage]) -> str:
    """JSON in ASCII, so that no column name or value can break out of the header."""
    header = json.dumps([asdict(warning) for warning in warnings])
    if len(header) > MAX_WARNINGS_HEADER:
        message = f"There are {len(warnings)} warnings, too many for a header. Ask for JSON to read them."
        return _warnings_header([WarningMessage("many_warnings", message)])
    return header
