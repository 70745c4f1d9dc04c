"""Protobuf messages as lists of their bytes' pieces.

The library copies a message each time it is put into another, and takes numbers only as Python objects. But
pieces that follow each other are read as one message, so large fields can be encoded apart and never copied.
"""

from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from woodlot.compute.jit import Array

Pieces = list[bytes | memoryview]

INTS_AT_ONCE = 2**16
LENGTH_DELIMITED = 2


class Ints(NamedTuple):
    """An attribute that is a list of whole numbers, and not a tensor."""

    values: Array


def field(message_type: Any, name: str, content: Pieces) -> Pieces:
    """A field that holds bytes or another message."""
    tag = message_type.DESCRIPTOR.fields_by_name[name].number << 3 | LENGTH_DELIMITED
    return [_varint(tag) + _varint(sum(map(len, content))), *content]


def tensor(array: Array, name: str | None = None) -> Pieces:
    if array.dtype.kind not in "biuf":
        return [numpy_helper.from_array(array, name).SerializeToString()]
    head = TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
    raw = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    return [head.SerializeToString(), *field(TensorProto, "raw_data", [raw.data])]


def attribute(name: str, value: Any) -> Pieces:
    if isinstance(value, np.ndarray):
        head = AttributeProto(name=name, type=AttributeProto.TENSOR)
        return [head.SerializeToString(), *field(AttributeProto, "t", tensor(value))]
    if isinstance(value, Ints):
        parts = np.split(value.values, range(INTS_AT_ONCE, len(value.values), INTS_AT_ONCE))
        encoded = (AttributeProto(ints=part.astype(np.int64).tolist()).SerializeToString() for part in parts)
        return [AttributeProto(name=name, type=AttributeProto.INTS).SerializeToString(), *encoded]
    return [helper.make_attribute(name, value).SerializeToString()]


def _varint(number: int) -> bytes:
    """Seven bits to a byte, the lowest first. The top bit says that more follow."""
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
