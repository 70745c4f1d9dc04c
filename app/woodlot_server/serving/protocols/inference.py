"""A V2 request, from its bytes to the encoder, and its reply."""

import math
from typing import Any

import numpy as np
import polars as pl
from fastapi import Response
from pydantic import ValidationError

from woodlot.features.encode import Encoded
from woodlot.results import Predictions
from woodlot.trees.model import TreeModel
from woodlot_server.core.settings import Settings
from woodlot_server.core.validation import invalid_request
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.predict.schemas import JSON
from woodlot_server.serving.protocols.instances import encode_rows_in_order, output_values
from woodlot_server.serving.protocols.schemas import (
    Datatype,
    InferenceRequest,
    RequestedOutput,
    Tensor,
    TensorParameters,
)
from woodlot_server.serving.protocols.serving import limit_rows, parse_python_json, refuse, to_json
from woodlot_server.serving.protocols.tensors import Values, pack, read_tensors

JSON_LENGTH = "Inference-Header-Content-Length"
OCTETS = "application/octet-stream"
MIN_FRAME_ROWS = 100  # for fewer, Python values are encoded sooner than a frame is built
NO_PARAMETERS = TensorParameters()


class Inference:
    def __init__(self, json_length: str | None, loaded: Loaded, body: bytes, settings: Settings) -> None:
        end = len(body)
        if json_length is not None:
            if not (json_length.isdecimal() and len(json_length) < 20 and int(json_length) <= end):
                refuse(f"{JSON_LENGTH} must be the length of the JSON that starts the body.")
            end = int(json_length)
        fields = parse_python_json(body[:end])
        try:
            self._request = request = InferenceRequest.model_validate(fields)
        except ValidationError as error:
            errors = [each | {"loc": ("body", *each["loc"])} for each in error.errors()]
            raise invalid_request(errors, fields, None) from None
        self._loaded = loaded
        limit_rows(max(tensor.shape[0] for tensor in request.inputs), settings)
        self.encoded = _encode(loaded, request.inputs, read_tensors(request.inputs, memoryview(body)[end:]))

    def reply(self, predictions: Predictions) -> Response:
        request, model = self._request, self._loaded.model.tree_model
        asked = request.parameters or NO_PARAMETERS
        is_frame = asked.content_type == "pd"
        # MLServer makes a column of each output, and probabilities are not one column.
        usual = PREDICT if is_frame or model.classes is None else BOTH
        outputs, binary = [], []
        for wanted in request.outputs or usual:
            values = output_values(predictions, wanted.name)
            datatype = prediction_type(model) if wanted.name == "predict" else "FP64"
            output: dict[str, Any] = {"name": wanted.name, "shape": values.shape, "datatype": datatype}
            is_binary = (wanted.parameters or NO_PARAMETERS).binary_data
            if asked.binary_data_output if is_binary is None else is_binary:
                binary.append(pack(values, datatype))
                output["parameters"] = {"binary_data_size": len(binary[-1])}
            else:
                output["data"] = values.tolist() if datatype == "BYTES" else values.ravel()
                output["parameters"] = {"content_type": "str" if datatype == "BYTES" else "np"}
            outputs.append(output)

        reply: dict[str, Any] = {"model_name": self._loaded.name, "model_version": str(self._loaded.version)}
        reply |= {"outputs": outputs, "parameters": {"content_type": "pd"} if is_frame else {}}
        if request.id is not None:
            reply["id"] = request.id
        if self.encoded.warnings:
            reply["parameters"]["warnings"] = to_json(self.encoded.warnings).decode()
        text = to_json(reply)
        if not binary:
            return Response(text, media_type=JSON)
        return Response(b"".join([text, *binary]), headers={JSON_LENGTH: str(len(text))}, media_type=OCTETS)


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


def _encode(loaded: Loaded, tensors: list[Tensor], values: list[Values]) -> Encoded:
    names, shape = [tensor.name for tensor in tensors], tensors[0].shape
    features = [column.name for column in loaded.model.schema.columns]
    categories = loaded.model.schema.categories
    n_rows, is_column = shape[0], [math.prod(tensor.shape[1:]) == 1 for tensor in tensors]
    if len(tensors) == 1 and not (is_column[0] and names[0] in features):
        width = len(features)
        if shape[-1] != width and not (width == len(shape) == 1):
            refuse(
                f"Input {names[0]!r} has the shape {shape}. Send [N, {width}] in the order of the model's "
                "features, or one input for each feature, named after it."
            )
        flat, n_rows = values[0], len(values[0]) // width
        if isinstance(flat, list) or (n_rows < MIN_FRAME_ROWS and not (categories and _is_narrow(flat))):
            flat = _as_list(flat)
            return encode_rows_in_order(loaded, [flat[at : at + width] for at in range(0, len(flat), width)])
        names, values = features, list(flat.reshape(n_rows, width).T)
    else:
        for tensor, fits in zip(tensors, is_column, strict=True):
            if not fits or tensor.shape[0] != n_rows:
                refuse(
                    f"Input {tensor.name!r} has the shape {tensor.shape}, not [{n_rows}] or [{n_rows}, 1]."
                )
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
