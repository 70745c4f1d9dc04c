"""Puts the graph together: inputs, features, trees, link and outputs."""

import json
from dataclasses import replace

import numpy as np
from onnx import ModelProto, TensorProto, helper

from woodlot.errors import InputError
from woodlot.formats.onnx_export import wire
from woodlot.formats.onnx_export.ensemble import sum_trees
from woodlot.formats.onnx_export.features import encode
from woodlot.formats.onnx_export.graph import ML, Graph, Value
from woodlot.trees.model import TreeModel

OPSETS = {"": 21, ML: 5}
IR_VERSION = 10
MAX_MODEL_BYTES = 2**30  # a protobuf message ends at twice this


def dumps(model: TreeModel) -> bytes:
    return b"".join(pieces(model))


def pieces(model: TreeModel) -> wire.Pieces:
    """The file, part by part."""
    trees = model.trees.unpacked()
    model, (n_rows, width) = replace(model, trees=trees), trees.value.shape
    n_vector_bytes = 8 * len(np.unique(trees.output)) * n_rows * len(model.base) if width > 1 else 0
    if max(model.n_bytes + 4 * trees.levels.size, n_vector_bytes) > MAX_MODEL_BYTES:
        raise InputError("unsupported_model", "The model is too large for one ONNX file.")
    names = {column.name for column in model.schema.columns}
    graph = Graph(names)
    scores = sum_trees(graph, model, encode(graph, model.schema, model.target_encoding))
    if model.averaged:
        scores = graph("Div", scores, float(model.n_trees))
    scores = _link(graph, model, graph("Add", scores, model.base))

    if model.classes is None:
        results = {"prediction": (graph("Squeeze", scores, [1]), TensorProto.DOUBLE, ["N"])}
    else:
        if len(model.base) == 1:
            scores = graph("Concat", graph("Sub", 1.0, scores), scores, axis=1)
        labels = np.array(model.classes, object if isinstance(model.classes[0], str) else None)
        # As NumPy does, ArgMax gives a tie to the first class.
        chosen = graph("Gather", labels, graph("ArgMax", scores, axis=1, keepdims=0))
        results = {
            "prediction": (chosen, helper.np_dtype_to_tensor_dtype(labels.dtype), ["N"]),
            "probabilities": (scores, TensorProto.DOUBLE, ["N", len(labels)]),  # type: ignore[list-item]
        }
    outputs = []
    for name, (value, kind, shape) in results.items():
        while name in names:  # ONNX has one namespace for inputs and outputs.
            name += "_"
        graph.rename(value, name)
        outputs.append(helper.make_tensor_value_info(name, kind, shape))
    inputs = [
        helper.make_tensor_value_info(
            column.name, TensorProto.STRING if column.has_text_levels else TensorProto.DOUBLE, ["N", 1]
        )
        for column in model.schema.columns
    ]
    proto = ModelProto(
        opset_import=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="woodlot",
    )
    if model.classes:
        helper.set_model_props(proto, {"classes": json.dumps(model.classes)})
    ends = helper.make_graph([], "woodlot", inputs, outputs).SerializeToString()
    return [proto.SerializeToString(), *wire.field(ModelProto, "graph", [ends, *graph.pieces])]


def _link(graph: Graph, model: TreeModel, raw_scores: Value) -> Value:
    """Ordinary nodes, because onnxruntime has ignored `post_transform`."""
    match model.link:
        case "identity":
            return raw_scores
        case "exp":
            return graph("Exp", graph("Clip", raw_scores, -700.0, 700.0))
        case "logistic":
            return graph("Div", 1.0, graph("Add", 1.0, graph("Exp", graph("Neg", raw_scores))))
        case "softmax":
            return graph("Softmax", raw_scores, axis=1)
