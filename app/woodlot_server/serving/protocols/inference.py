"""A V2 request, from its bytes to the encoder, and its reply."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import orjson
import polars as pl
from pydantic import ValidationError

from woodlot.features.encode import Encoded
from woodlot.features.json_pieces import PIECE_BYTES
from woodlot.io.body import Body
from woodlot.io.json_outline import Path
from woodlot.results import Predictions
from woodlot.trees.model import TreeModel
from woodlot_server.core.json_chunks import Chunk, json_chunks
from woodlot_server.core.validation import invalid_request
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.call import Call
from woodlot_server.serving.predict.schemas import JSON
from woodlot_server.serving.protocols.instances import encode_rows_in_order, output_values
from woodlot_server.serving.protocols.large_tensors import LargeTensors
from woodlot_server.serving.protocols.schemas import (
    Datatype,
    InferenceRequest,
    OutputName,
    RequestedOutput,
    Tensor,
    TensorParameters,
)
from woodlot_server.serving.protocols.serving import parse_python_json, refuse
from woodlot_server.serving.protocols.tensors import Values, pack, read_tensors
from woodlot_server.serving.reading import Allowance, Rows, read_json
from woodlot_server.serving.scores import JSON_BYTES, Reply, Scores

JSON_LENGTH = "Inference-Header-Content-Length"
OCTETS = "application/octet-stream"
MIN_FRAME_ROWS = 100  # for fewer, Python values are encoded sooner than a frame is built
NO_PARAMETERS = TensorParameters()
_SINGLE = [1], [1, 1]


def read_inference(json_length: str | None, loaded: Loaded, body: Body, allowance: Allowance) -> Call:
    end = len(body)
    if json_length is not None:
        if not (json_length.isdecimal() and len(json_length) < 20 and int(json_length) <= end):
            refuse(f"{JSON_LENGTH} must be the length of the JSON that starts the body.")
        end = int(json_length)
    inference = _Inference(loaded, body, end, allowance)
    rows = read_json(body, end, parse_python_json, _is_long, inference.read, allowance)
    return Call(loaded.model, allowance, rows, inference.reply, writes_text=json_length is None)


def _is_long(path: Path) -> bool:
    return path[-1:] in ((), ("data",))


class _Inference:
    def __init__(self, loaded: Loaded, body: Body, json_end: int, allowance: Allowance) -> None:
        self._loaded, self._body, self._json_end, self._allowance = loaded, body, json_end, allowance

    def read(self, fields: Any) -> Rows:
        try:
            self._request = InferenceRequest.model_validate(fields)
        except ValidationError as error:
            errors = [each | {"loc": ("body", *each["loc"])} for each in error.errors()]
            raise invalid_request(errors, fields, None) from None
        loaded, body, tensors = self._loaded, self._body, self._request.inputs
        if self._json_end == len(body) and (row := _one_row(tensors)):
            return loaded.model.encoder.rows([tensor.name for tensor in tensors], [row])
        self._allowance.check_rows(max(tensor.shape[0] for tensor in tensors))
        if len(body) <= PIECE_BYTES:
            return _encode(loaded, tensors, read_tensors(tensors, memoryview(body[:])[self._json_end :]))
        large = LargeTensors(tensors, body, self._json_end)
        is_one_row = _is_matrix(loaded, tensors) and tensors[0].shape == [len(loaded.model.schema.columns)]
        return large.pieces(partial(_encode, loaded), self._allowance.piece_cells, is_one_row)

    def reply(self, scores: Scores) -> Reply:
        request, model = self._request, self._loaded.model.tree_model
        asked = request.parameters or NO_PARAMETERS
        is_frame = asked.content_type == "pd"
        # MLServer makes a column of each output, and probabilities are not one column.
        usual = PREDICT if is_frame or model.classes is None else BOTH
        outputs, binary = [], []
        for wanted in request.outputs or usual:
            is_label = wanted.name == "predict"
            datatype = prediction_type(model) if is_label else "FP64"
            shape = [scores.n_rows] if is_label else [scores.n_rows, len(model.classes or ())]
            output: dict[str, Any] = {"name": wanted.name, "shape": shape, "datatype": datatype}
            is_binary = (wanted.parameters or NO_PARAMETERS).binary_data
            if asked.binary_data_output if is_binary is None else is_binary:
                binary.append(packed := partial(_packed, scores, wanted.name, datatype))
                output["parameters"] = {"binary_data_size": sum(map(len, packed()))}
            else:
                output["data"] = scores.listed(partial(_flat, wanted.name))
                output["parameters"] = {"content_type": "str" if datatype == "BYTES" else "np"}
            outputs.append(output)

        reply: dict[str, Any] = {"model_name": self._loaded.name, "model_version": str(self._loaded.version)}
        reply |= {"outputs": outputs, "parameters": {"content_type": "pd"} if is_frame else {}}
        if request.id is not None:
            reply["id"] = request.id
        if scores.warnings:
            reply["parameters"]["warnings"] = orjson.dumps(scores.warnings).decode()
        if not binary:
            return Reply(json_chunks(reply), JSON)
        # The length of the JSON goes in a header, which is sent only once all the chunks are written.
        headers: dict[str, str] = {}

        def chunks() -> Iterator[Chunk]:
            n_bytes = 0
            for chunk in json_chunks(reply):
                n_bytes += len(chunk)
                yield chunk
            headers[JSON_LENGTH] = str(n_bytes)
            for packed in binary:
                yield from packed()

        return Reply(chunks(), OCTETS, headers)


def _flat(name: OutputName, predictions: Predictions) -> Values:
    values = output_values(predictions, name)
    return values.tolist() if values.dtype == object else values.ravel()


def _packed(scores: Scores, name: OutputName, datatype: Datatype) -> Iterator[bytes]:
    return (pack(output_values(piece, name), datatype) for piece in scores.pieces(JSON_BYTES))


PREDICT = [RequestedOutput(name="predict")]
BOTH = [*PREDICT, RequestedOutput(name="predict_proba")]


def prediction_type(model: TreeModel) -> Datatype:
    match model.classes:
        case [bool(), *_]:
            return "BOOL"
        case [int(), *_]:
            return "UINT64" if any(int(label) >= 2**63 for label in model.classes) else "INT64"
        case [str(), *_]:
            return "BYTES"
    return "FP64"


def _one_row(tensors: list[Tensor]) -> list[Any] | None:
    """The commonest request has one plain value for each feature, and needs no more checks than these."""
    row = []
    for tensor in tensors:
        data, parameters = tensor.data, tensor.parameters
        if tensor.shape not in _SINGLE or (parameters and parameters.binary_data_size is not None):
            return None
        if type(data) is not list or len(data) != 1 or type(data[0]) is list:
            return None
        row.append(data[0])
    return row if len(row) > 1 else None


def _is_matrix(loaded: Loaded, tensors: list[Tensor]) -> bool:
    """Whether one tensor holds all the features. Refuses shapes that are neither that nor columns."""
    name, shape, columns = tensors[0].name, tensors[0].shape, loaded.model.schema.columns
    is_column = [math.prod(tensor.shape[1:]) == 1 for tensor in tensors]
    if len(tensors) == 1 and not (is_column[0] and any(column.name == name for column in columns)):
        width = len(columns)
        if shape[-1] != width and not (width == len(shape) == 1):
            refuse(
                f"Input {name!r} has the shape {shape}. Send [N, {width}] in the order of the model's "
                "features, or one input for each feature, named after it."
            )
        return True
    n_rows = shape[0]
    for tensor, fits in zip(tensors, is_column, strict=True):
        if not fits or tensor.shape[0] != n_rows:
            refuse(f"Input {tensor.name!r} has the shape {tensor.shape}, not [{n_rows}] or [{n_rows}, 1].")
    return False


def _encode(loaded: Loaded, tensors: list[Tensor], values: list[Values]) -> Encoded:
    names, n_rows = [tensor.name for tensor in tensors], tensors[0].shape[0]
    categories = loaded.model.schema.categories
    if _is_matrix(loaded, tensors):
        names = [column.name for column in loaded.model.schema.columns]
        flat, width = values[0], len(names)
        n_rows = len(flat) // width
        if isinstance(flat, list) or (n_rows < MIN_FRAME_ROWS and not (categories and _is_narrow(flat))):
            flat = _as_list(flat)
            return encode_rows_in_order(loaded, [flat[at : at + width] for at in range(0, len(flat), width)])
        values = list(flat.reshape(n_rows, width).T)
    if categories:
        values = [
            _as_written(own) if name in categories else own for name, own in zip(names, values, strict=True)
        ]
    are_arrays = all(isinstance(own, np.ndarray) for own in values)
    if are_arrays and n_rows >= MIN_FRAME_ROWS and len(set(names)) == len(names):
        return loaded.model.encoder.frame(pl.DataFrame(dict(zip(names, values, strict=True))))
    return loaded.model.encoder.rows(names, list(zip(*map(_as_list, values), strict=True)))


def _is_narrow(values: Values) -> bool:
    return isinstance(values, np.ndarray) and values.dtype in (np.float16, np.float32)


def _as_written(values: Values) -> Values:
    """A level such as 0.3 is the shortest decimal that gives the tensor's number."""
    if not _is_narrow(values):
        return values
    distinct, places = (
        (values, slice(None)) if len(values) < MIN_FRAME_ROWS else np.unique(values, return_inverse=True)
    )
    return np.asarray(distinct).astype(str).astype(np.float64)[places]


def _as_list(values: Values) -> list[Any]:
    return values if isinstance(values, list) else values.tolist()
