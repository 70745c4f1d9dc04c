"""From predictions to a reply in JSON, CSV or Arrow."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import lru_cache
from operator import attrgetter

import numpy as np
import polars as pl

from woodlot.compute.jit import Array
from woodlot.errors import WarningMessage
from woodlot.results import Predictions
from woodlot_server.core.bodies import media_type
from woodlot_server.core.json_chunks import Chunk, json_chunks
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.predict.schemas import ARROW, CSV, JSON
from woodlot_server.serving.scores import Reply, Scores

END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
# Proxies commonly refuse a reply whose headers pass 4 KB.
MAX_WARNINGS_HEADER = 3000
# Where a spreadsheet would start a formula. Some split cells at a semicolon or a tab, whatever the quotes.
FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])(?![+-][0-9.,]+([eE][+-]?[0-9]+|%)?\Z)")


@lru_cache
def reply_type(accept: str) -> str:
    """The first type in an Accept header that we can write; JSON when there is none."""
    return next((kind for kind in map(media_type, accept.split(",")) if kind in (JSON, CSV, ARROW)), JSON)


def write_reply(loaded: Loaded, kind: str, scores: Scores) -> Reply:
    if kind == JSON:
        return Reply(_json(loaded, scores), JSON)
    headers = {
        "Woodlot-Model": loaded.name,
        "Woodlot-Version": str(loaded.version),
        "Woodlot-Warnings": _warnings_header(scores.warnings),
    }
    return Reply(_csv(scores) if kind == CSV else _arrow(scores), kind, headers)


def _json(loaded: Loaded, scores: Scores) -> Iterable[Chunk]:
    reply: dict[str, object] = {"model": loaded.name, "version": loaded.version}
    numbers, warnings, has_bounds = scores.listed(_numbers), scores.warnings, scores.first.bounds is not None
    if classes := scores.first.labels:
        predicted = scores.listed(Predictions.predicted_classes)
        reply.update(predictions=predicted, classes=classes, probabilities=numbers, warnings=warnings)
    else:
        reply.update(predictions=numbers, warnings=warnings)
    if has_bounds and classes:
        reply["prediction_sets"] = scores.listed(attrgetter("prediction_sets"))
    elif has_bounds:
        reply["intervals"] = scores.listed(attrgetter("bounds"))
    return json_chunks(reply)


def _numbers(predictions: Predictions) -> Array:
    return np.ascontiguousarray(predictions.scores)


def _csv(scores: Scores) -> Iterator[Chunk]:
    for index, piece in enumerate(scores.pieces()):
        text = io.BytesIO()
        piece.to_polars(inert).write_csv(text, include_header=not index)
        yield text.getbuffer()


def _arrow(scores: Scores) -> Iterator[Chunk]:
    """A stream is its schema, its batches and a mark."""
    for index, piece in enumerate(scores.pieces()):
        table = piece.to_polars().to_arrow(compat_level=pl.CompatLevel.oldest())
        messages = table.to_batches() if index else [table.schema, *table.to_batches()]
        yield from (memoryview(message.serialize()) for message in messages)
    yield END_OF_STREAM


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
