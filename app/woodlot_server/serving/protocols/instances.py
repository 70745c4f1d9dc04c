"""The JSON of KServe's V1 and of MLflow, which differ only in the keys they use."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson
from fastapi import Response

from woodlot.compute.jit import Array
from woodlot.features.encode import Encoded
from woodlot.io.json_rows import find_template
from woodlot.results import Predictions
from woodlot_server.core.settings import Settings
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.predict.requests import TEMPLATE_BYTES, encode_rows
from woodlot_server.serving.predict.schemas import GUESS_ALL, JSON
from woodlot_server.serving.protocols.schemas import Instances, OutputName
from woodlot_server.serving.protocols.serving import limit_rows, parse_python_json, refuse, to_json

KEYS = tuple(Instances.model_fields)
BEFORE_ROWS = re.compile(
    rb'\{\s*"(instances|inputs|dataframe_records|(?P<split>dataframe_split"\s*:\s*\{[^{}]*?"data))"'
    rb"\s*:\s*(?=\[\s*(?P<bracket>[\[{]))"
)


@dataclass(frozen=True)
class InstancesCall:
    output: OutputName
    encoded: Encoded

    @classmethod
    def from_json(cls, output: OutputName, loaded: Loaded, body: bytes, settings: Settings) -> Self:
        if encoded := _encode_in_place(loaded, body, settings):
            limit_rows(len(encoded.matrix), settings)
            return cls(output, encoded)
        columns, rows = _table(parse_python_json(body), len(loaded.model.schema.columns))
        limit_rows(len(rows), settings)
        if columns is not None:
            return cls(output, loaded.model.encoder.rows(columns, rows))
        if rows and isinstance(rows[0], Mapping):
            return cls(output, loaded.model.encoder.records(rows))
        return cls(output, encode_rows_in_order(loaded, rows))

    @classmethod
    def from_csv(cls, output: OutputName, loaded: Loaded, body: bytes, settings: Settings) -> Self:
        return cls(output, encode_rows(loaded, body, "csv", GUESS_ALL, settings))

    def reply(self, predictions: Predictions) -> Response:
        values = output_values(predictions, self.output)
        reply: dict[str, Any] = {"predictions": values.tolist() if values.dtype == object else values}
        if self.encoded.warnings:
            reply["warnings"] = self.encoded.warnings
        return Response(to_json(reply), media_type=JSON)


def output_values(predictions: Predictions, output: OutputName) -> Array:
    classes = predictions.labels
    if classes is None and output == "predict_proba":
        refuse("The model predicts numbers, so its only output is `predict`.")
    if classes is None or output == "predict_proba":
        return np.ascontiguousarray(predictions.scores)
    labels = np.array(classes, object if isinstance(classes[0], str) else None)
    return np.asarray(labels[predictions.class_indices])


def encode_rows_in_order(loaded: Loaded, rows: list[Any]) -> Encoded:
    return loaded.model.encoder.rows([column.name for column in loaded.model.schema.columns], rows)


def _encode_in_place(loaded: Loaded, body: bytes, settings: Settings) -> Encoded | None:
    """A body that ends in its rows differs from our own only in its keys, so our fast reader can try it."""
    if len(body) <= TEMPLATE_BYTES or not (head := BEFORE_ROWS.match(body)):
        return None
    names, rows = None, body[head.end() :]
    if head["split"]:
        if not (rows := rows.rstrip()).endswith(b"}"):
            return None
        try:
            names, _ = _table(orjson.loads(head[0] + b"[]}}"), 0)
        except orjson.JSONDecodeError:
            return None
        rows = rows[:-1]
    if names is None and head["bracket"] == b"[":
        names = [column.name for column in loaded.model.schema.columns]
    body = b'{"columns":%b,"rows":%b' % (to_json(names), rows)
    template = find_template(body)
    return template and loaded.model.encoder.json(body, template, settings.max_prediction_rows)


def _table(body: Any, n_features: int) -> tuple[list[str] | None, list[Any]]:
    """The names of the columns, if the rows are lists and not in the features' order, and the rows."""
    keys = [key for key in KEYS if body.get(key) is not None] if isinstance(body, dict) else []
    if len(keys) != 1:
        refuse(f"The body must be an object with exactly one of the keys {', '.join(KEYS)}.")
    if body.get("params"):
        refuse("The model takes no `params`. For probabilities, add ?output=predict_proba to the URL.")
    given = body[keys[0]]
    if keys == ["dataframe_split"]:
        return _split(given)
    if isinstance(given, dict):
        given = [given]
    if not isinstance(given, list):
        refuse(f"`{keys[0]}` must be a list of rows, or an object of columns.")
    if given and _is_frame(given[0]):
        return None, [record for part in given for record in _records(part)]
    if given and not isinstance(given[0], dict | list):
        return None, [[value] for value in given] if n_features == 1 else [given]
    return None, given


def _split(frame: Any) -> tuple[list[str] | None, list[Any]]:
    columns, rows = (frame.get("columns") or [], frame.get("data")) if isinstance(frame, dict) else ([], None)
    if not (isinstance(columns, list) and isinstance(rows, list)):
        refuse('`dataframe_split` must be {"columns": ["column"], "data": [[value]]}.')
    # pandas numbers the columns of a frame that has no names.
    return None if columns == list(range(len(columns))) else list(map(str, columns)), rows


def _is_frame(part: Any) -> bool:
    """KServe reads each instance as a pandas frame: records, or columns as lists or keyed by row label."""
    if isinstance(part, list):
        return bool(part) and all(isinstance(record, dict) for record in part)
    return isinstance(part, dict) and set(map(type, part.values())) in ({list}, {dict})


def _records(frame: Any) -> list[Mapping[str, Any]]:
    """As in pandas, a row that lacks one of the frame's columns has a gap there."""
    if not _is_frame(frame):
        refuse("When the first instance holds several rows, as columns or as records, all must.")
    if isinstance(frame, list):
        gaps = {name: None for record in frame for name in record}
        return [ChainMap(record, gaps) for record in frame]
    if isinstance(next(iter(frame.values())), dict):
        by_label = defaultdict[str, dict[str, Any]](dict)
        for name, column in frame.items():
            for label, value in column.items():
                by_label[label][name] = value
        return _records(list(by_label.values())) if by_label else []
    if len(set(map(len, frame.values()))) > 1:
        refuse("When columns are given as lists, all must be lists of the same length.")
    return [dict(zip(frame, row, strict=True)) for row in zip(*frame.values(), strict=True)]
