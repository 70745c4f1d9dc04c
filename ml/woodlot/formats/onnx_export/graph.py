"""An ONNX graph under construction."""

from collections.abc import Collection
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

ML = "ai.onnx.ml"
Value = str  # the name of a tensor


class Graph:
    def __init__(self, taken: Collection[str]) -> None:
        """No value will be given one of the names `taken`."""
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (name for name in map("_{}".format, count()) if name not in taken)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, n_outputs: int, operator: str, /, *inputs: Any, **attributes: Any) -> list[Value]:
        """Add a node. An input that is not a value's name becomes a constant."""
        values = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        outputs = [next(self._names) for _ in range(n_outputs)]
        for name, given in attributes.items():
            attributes[name] = numpy_helper.from_array(given) if isinstance(given, np.ndarray) else given
        self.nodes.append(helper.make_node(operator, values, outputs, **attributes))
        return outputs

    def rename(self, value: Value, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))

    def _constant(self, value: Any) -> Value:
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return str(self.constants[-1].name)
