"""The JSON of KServe's V1 and of MLflow, which differ only in the keys they use."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sized
from functools import partial
from typing import Any

import numpy as np
import orjson

from woodlot.compute.jit import Array
from woodlot.features.encode import Encoded
from woodlot.features.json_pieces import PIECE_BYTES, decoded_pieces, rows_per_piece
from woodlot.features.pieces import Pieces
from woodlot.io.body import Body
from woodlot.io.json_outline import IntricateError, LongList, Path
from woodlot.io.json_rows import find_template
from woodlot.results import Predictions
from woodlot_server.core.json_chunks import json_chunks
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.call import Call
from woodlot_server.serving.predict.requests import encode_json_rows, read_rows
from woodlot_server.serving.predict.schemas import GUESS_ALL, JSON
from woodlot_server.serving.protocols.schemas import Instances, OutputName
from woodlot_server.serving.protocols.serving import parse_python_json, refuse
from woodlot_server.serving.reading import Allowance, Rows, read_json
from woodlot_server.serving.scores import Reply, Scores

KEYS = tuple(Instances.model_fields)
BEFORE_ROWS = re.compile(
    rb'\{\s*"(instances|inputs|dataframe_records|(?P<split>dataframe_split"\s*:\s*\{[^{}]*?"data))"'
    rb"\s*:\s*(?=\[\s*(?P<bracket>[\[{]))"
)


def read_instances(output: OutputName, loaded: Loaded, body: Body, allowance: Allowance) -> Call:
    rows = (allowance.fits_template(body) and _encode_in_place(loaded, body[:], allowance)) or read_json(
        body, len(body), parse_python_json, _is_long, partial(_encode, loaded, allowance), allowance
    )
    return Call(loaded.model, allowance, rows, partial(_reply, output))


def read_csv(output: OutputName, loaded: Loaded, body: Body, allowance: Allowance) -> Call:
    rows = read_rows(loaded, body, "csv", GUESS_ALL, allowance)
    return Call(loaded.model, allowance, rows, partial(_reply, output))


def _reply(output: OutputName, scores: Scores) -> Reply:
    def values(predictions: Predictions) -> Any:
        own = output_values(predictions, output)
        return own.tolist() if own.dtype == object else own

    reply = {"predictions": scores.listed(values)}
    if scores.warnings:
        reply["warnings"] = scores.warnings
    return Reply(json_chunks(reply), JSON)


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


def _encode_in_place(loaded: Loaded, body: bytes, allowance: Allowance) -> Encoded | None:
    """A body that ends in its rows differs from our own only in its keys, so our fast reader can try it."""
    if not (head := BEFORE_ROWS.match(body)):
        return None
    names, rows = None, body[head.end() :]
    if head["split"]:
        if not (rows := rows.rstrip()).endswith(b"}"):
            return None
        try:
            names, _ = _split(_given(orjson.loads(head[0] + b"[]}}"))[1])
        except orjson.JSONDecodeError:
            return None
        rows = rows[:-1]
    if names is None and head["bracket"] == b"[":
        names = [column.name for column in loaded.model.schema.columns]
    body = b'{"columns":%b,"rows":%b' % (orjson.dumps(names), rows)
    template = find_template(body)
    return template and loaded.model.encoder.json(body, template, allowance.limits.max_rows)


def _is_long(path: Path) -> bool:
    return path != ("dataframe_split", "columns")


def _given(body: Any) -> tuple[str, Any]:
    keys = [key for key in KEYS if body.get(key) is not None] if isinstance(body, dict) else []
    if len(keys) != 1:
        refuse(f"The body must be an object with exactly one of the keys {', '.join(KEYS)}.")
    if body.get("params"):
        refuse("The model takes no `params`. For probabilities, add ?output=predict_proba to the URL.")
    return keys[0], body[keys[0]]


def _encode(loaded: Loaded, allowance: Allowance, body: Any) -> Rows:
    key, given = _given(body)
    if key == "dataframe_split":
        return _encode_rows(loaded, allowance, *_split(given))
    if isinstance(given, LongList):
        return _encode_long(loaded, allowance, given)
    if isinstance(given, dict):
        if _has_long_list(given):
            return _column_pieces(loaded, given)
        given = [given]
    if not isinstance(given, list):
        refuse(f"`{key}` must be a list of rows, or an object of columns.")
    if given and _is_frame(given[0]):
        given = [record for part in given for record in _records(part)]
    elif given and not isinstance(given[0], dict | list):
        given = [[value] for value in given] if len(loaded.model.schema.columns) == 1 else [given]
    return _encode_rows(loaded, allowance, None, given)


def _encode_rows(
    loaded: Loaded, allowance: Allowance, columns: list[str] | None, rows: list[Any] | LongList
) -> Rows:
    """Without `columns`, the rows are records, or lists in the order of the features."""
    allowance.check_rows(len(rows))
    if columns is None:
        if isinstance(rows, LongList):
            are_records = rows.first_byte == b"{"
        else:
            are_records = bool(rows) and isinstance(rows[0], Mapping)
        columns = None if are_records else [column.name for column in loaded.model.schema.columns]
    return encode_json_rows(loaded.model.encoder, columns, rows)


def _encode_long(loaded: Loaded, allowance: Allowance, given: LongList) -> Rows:
    """As `_encode` does for a list."""
    encoder, n_bytes, width = loaded.model.encoder, given.n_bytes, len(loaded.model.schema.columns)
    if len(given) == 1 and given.first_byte == b"{":
        return _column_pieces(loaded, given.only_item())
    if (largest := given.largest_part(PIECE_BYTES)) > 2 * PIECE_BYTES:
        raise IntricateError
    (first,), parts = given[:1], partial(given.parts, PIECE_BYTES)
    if _is_frame(first):

        def frames() -> Iterator[Encoded]:
            for part in parts():
                yield encoder.records([record for frame in part.items() for record in _records(frame)])

        return decoded_pieces(
            frames, min(n_bytes // width, allowance.limits.max_rows), n_bytes, largest, False
        )
    if isinstance(first, dict | list):
        return _encode_rows(loaded, allowance, None, given)
    if width > 1:
        return encode_rows_in_order(loaded, [given[: width + 1]])  # One more is enough to be refused.

    def values() -> Iterator[Encoded]:
        return (encode_rows_in_order(loaded, [[value] for value in part.items()]) for part in parts())

    return decoded_pieces(values, len(given), n_bytes, largest)


def _column_pieces(loaded: Loaded, frame: dict[str, Any]) -> Pieces:
    if set(map(type, frame.values())) != {LongList}:
        raise IntricateError
    n_rows, n_bytes = _common_length(frame), sum(column.n_bytes for column in frame.values())
    step = rows_per_piece(n_rows, n_bytes, len(frame))

    def read() -> Iterator[Encoded]:
        for start in range(0, n_rows, step):
            yield loaded.model.encoder.records(
                _records({name: own[start : start + step] for name, own in frame.items()})
            )

    return decoded_pieces(read, n_rows, n_bytes, sum(column.largest_slice(step) for column in frame.values()))


def _has_long_list(value: Any) -> bool:
    return isinstance(value, LongList) or (
        isinstance(value, dict) and any(map(_has_long_list, value.values()))
    )


def _common_length(frame: Mapping[str, Sized]) -> int:
    if len(lengths := set(map(len, frame.values()))) > 1:
        refuse("When columns are given as lists, all must be lists of the same length.")
    return lengths.pop()


def _split(frame: Any) -> tuple[list[str] | None, list[Any] | LongList]:
    columns, rows = (frame.get("columns") or [], frame.get("data")) if isinstance(frame, dict) else ([], None)
    if not (isinstance(columns, list) and isinstance(rows, list | LongList)):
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
    _common_length(frame)
    return [dict(zip(frame, row, strict=True)) for row in zip(*frame.values(), strict=True)]
