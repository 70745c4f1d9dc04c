"""An ONNX graph under construction."""

from collections.abc import Collection
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper

from woodlot.formats.onnx_export import wire

ML = "ai.onnx.ml"
Value = str  # the name of a tensor


class Graph:
    def __init__(self, taken: Collection[str]) -> None:
        """No value will be given one of the names `taken`."""
        self.pieces: wire.Pieces = []  # the nodes and the constants of a `GraphProto`
        self._names = (name for name in map("_{}".format, count()) if name not in taken)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, n_outputs: int, operator: str, /, *inputs: Any, **attributes: Any) -> list[Value]:
        """Add a node. An input that is not a value's name becomes a constant."""
        values = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        outputs = [next(self._names) for _ in range(n_outputs)]
        domain = attributes.pop("domain", None)
        node: wire.Pieces = [helper.make_node(operator, values, outputs, domain=domain).SerializeToString()]
        for name, given in attributes.items():
            if given is not None:
                node += wire.field(NodeProto, "attribute", wire.attribute(name, given))
        self.pieces += wire.field(GraphProto, "node", node)
        return outputs

    def rename(self, value: Value, name: str) -> None:
        node = helper.make_node("Identity", [value], [name])
        self.pieces += wire.field(GraphProto, "node", [node.SerializeToString()])

    def _constant(self, value: Any) -> Value:
        name = next(self._names)
        self.pieces += wire.field(GraphProto, "initializer", wire.tensor(np.asarray(value), name))
        return name
