"""From the model's scores to a reply in JSON, CSV or Arrow."""

import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray
from starlette.responses import Response

from woodlot.errors import WarningMessage
from woodlot_server.core.bodies import media_type
from woodlot_server.models.registry import Loaded
from woodlot_server.models.schemas import Label
from woodlot_server.serving.predict.schemas import ARROW, CSV, JSON

Bounds = NDArray[Any] | None  # as `woodlot.evaluate.intervals.bounds` gives them

# Proxies commonly refuse a reply whose headers pass 4 KB.
MAX_WARNINGS_HEADER = 3000
# Where a spreadsheet would start a formula. Some split cells at a semicolon or a tab, whatever the quotes.
FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])(?![+-][0-9.]+\Z)")


@lru_cache
def reply_type(accept: str) -> str:
    """The first type in an Accept header that we can write; JSON when there is none."""
    return next((kind for kind in map(media_type, accept.split(",")) if kind in (JSON, CSV, ARROW)), JSON)


def write_reply(
    loaded: Loaded, scores: NDArray[np.float64], bounds: Bounds, warnings: Sequence[WarningMessage], kind: str
) -> Response:
    if kind == JSON:
        return Response(_json(loaded, scores, bounds, warnings), media_type=JSON)
    classes = loaded.model.classes
    body = io.BytesIO()
    if kind == CSV:
        prediction_frame(scores, bounds, classes, inert).write_csv(body)
    else:
        prediction_frame(scores, bounds, classes).write_ipc_stream(body, compat_level=pl.CompatLevel.oldest())
    headers = {
        "Woodlot-Model": loaded.name,
        "Woodlot-Version": str(loaded.version),
        "Woodlot-Warnings": _warnings_header(warnings),
    }
    return Response(body.getbuffer(), headers=headers, media_type=kind)


def _json(
    loaded: Loaded, scores: NDArray[np.float64], bounds: Bounds, warnings: Sequence[WarningMessage]
) -> bytes:
    reply: dict[str, object] = {"model": loaded.name, "version": loaded.version}
    scores = np.ascontiguousarray(scores)
    if classes := loaded.model.classes:
        predictions = [classes[index] for index in scores.argmax(axis=1).tolist()]
        reply.update(predictions=predictions, classes=classes, probabilities=scores, warnings=warnings)
    else:
        reply.update(predictions=scores, warnings=warnings)
    if bounds is not None and classes:
        reply["prediction_sets"] = [list(compress(classes, row)) for row in bounds.tolist()]
    elif bounds is not None:
        reply["intervals"] = bounds
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def prediction_frame(
    scores: NDArray[np.float64],
    bounds: Bounds,
    classes: Sequence[Label] | None,
    escape: Callable[[str], str] = str,
) -> pl.DataFrame:
    if classes is None:
        ends = {} if bounds is None else {"lower": bounds[:, 0], "upper": bounds[:, 1]}
        return pl.DataFrame({"prediction": scores} | ends)
    labels = pl.Series([escape(label) if isinstance(label, str) else label for label in classes])
    columns = [labels.gather(scores.argmax(axis=1)).alias("prediction")]
    spellings = [label if isinstance(label, str) else json.dumps(label) for label in classes]
    for prefix, values in (("probability", scores), ("in_set", bounds)):
        if values is not None:
            names = [escape(f"{prefix}_{spelling}") for spelling in spellings]
            columns += map(pl.Series, names, values.T)
    return pl.DataFrame(columns)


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
