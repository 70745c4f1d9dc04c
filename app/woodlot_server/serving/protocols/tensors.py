"""V2's tensors, in JSON and in the binary extension."""

import math
import struct
from array import array
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from woodlot.compute.jit import Array
from woodlot_server.serving.protocols.schemas import Datatype, Tensor
from woodlot_server.serving.protocols.serving import refuse

DTYPES: dict[Datatype, str] = {
    "BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8",
    "INT8": "i1", "INT16": "<i2", "INT32": "<i4", "INT64": "<i8",
    "UINT8": "u1", "UINT16": "<u2", "UINT32": "<u4", "UINT64": "<u8",
}  # fmt: skip
LENGTH = struct.Struct("<I")  # before each element of a BYTES tensor
MIN_ARRAY_VALUES = 1000  # for fewer, the encoder is as quick with a list

Values = list[Any] | Array  # flat


def read_tensors(tensors: Sequence[Tensor], binary: memoryview) -> list[Values]:
    spans = zip(tensors, binary_spans(tensors, 0, len(binary)), strict=True)
    return [read_tensor(tensor, None if span is None else binary[span]) for tensor, span in spans]


def binary_spans(tensors: Sequence[Tensor], start: int, end: int) -> list[slice | None]:
    """Where each tensor's bytes are, or None if its values are in the JSON."""
    spans: list[slice | None] = []
    for tensor in tensors:
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is not None and start + size > end:
            refuse(f"Input {tensor.name!r} is cut short. Check the header Inference-Header-Content-Length.")
        spans.append(None if size is None else slice(start, start := start + size))
    if start < end:
        refuse(f"The body ends with {end - start:,} bytes that no `binary_data_size` accounts for.")
    return spans


def read_tensor(tensor: Tensor, binary: memoryview | None) -> Values:
    values = _flatten(tensor) if binary is None else _unpack(tensor, binary)
    check_count(tensor, len(values))
    return values


def check_count(tensor: Tensor, n_values: int) -> None:
    if n_values != math.prod(tensor.shape):
        refuse(f"Input {tensor.name!r} has {n_values:,} values, but the shape {tensor.shape}.")


def pack(values: Array, datatype: Datatype) -> bytes:
    if datatype != "BYTES":
        return values.astype(DTYPES[datatype], copy=False).tobytes()
    texts = values.tolist()
    packed = {text: LENGTH.pack(len(text.encode())) + text.encode() for text in set(texts)}
    return b"".join(map(packed.__getitem__, texts))


def _flatten(tensor: Tensor) -> Values:
    data = tensor.data
    if not isinstance(data, list):
        refuse(f"Input {tensor.name!r} needs `data` as a list, or the parameter `binary_data_size`.")
    if data and isinstance(data[0], list):
        if set(map(type, data)) != {list} or set(map(len, data)) != {math.prod(tensor.shape[1:])}:
            refuse(f"The rows of input {tensor.name!r} do not have the shape {tensor.shape}.")
        data = list(chain.from_iterable(data))
    if tensor.datatype.startswith("FP") and len(data) >= MIN_ARRAY_VALUES:
        with suppress(TypeError):  # Anything but numbers is left to the encoder.
            return np.frombuffer(array("d", data))
    return data


def _unpack(tensor: Tensor, data: memoryview) -> Array:
    try:
        if tensor.datatype == "BYTES":
            return np.array(_unpack_texts(bytes(data)), object)
        if tensor.datatype == "BOOL":
            return np.asarray(np.frombuffer(data, np.uint8) > 0)
        return np.frombuffer(data, DTYPES[tensor.datatype])
    except (ValueError, struct.error) as error:
        refuse(f"The bytes of input {tensor.name!r} are not {tensor.datatype} values: {error}.")


def _unpack_texts(data: bytes) -> list[str]:
    texts, end = [], 0
    while end < len(data):
        start = end + LENGTH.size
        end = start + LENGTH.unpack_from(data, end)[0]
        texts.append(data[start:end].decode())
    if end > len(data):
        raise ValueError("the last is cut short")
    return texts
