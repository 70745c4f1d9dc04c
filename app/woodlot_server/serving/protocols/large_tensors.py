"""V2's tensors in a large body, cut into smaller ones that each hold some of the rows."""

import math
from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

from woodlot.features.encode import Encoded
from woodlot.features.json_pieces import decoded_pieces, rows_per_piece
from woodlot.features.pieces import Pieces
from woodlot.features.table_pieces import BYTES_PER_CELL
from woodlot.io.body import Body
from woodlot.io.json_outline import LongList
from woodlot_server.serving.protocols.schemas import Tensor
from woodlot_server.serving.protocols.serving import refuse
from woodlot_server.serving.protocols.tensors import (
    DTYPES,
    LENGTH,
    Values,
    binary_spans,
    check_count,
    read_tensor,
)

# Text, and any values that come with JSON, become Python objects.
MAX_OBJECTS, BYTES_PER_OBJECT, SECONDS_PER_OBJECT = 2**18, 100, 2e-7


class LargeTensors:
    def __init__(self, tensors: list[Tensor], body: Body, json_end: int) -> None:
        self._tensors, self._body = tensors, body
        self._spans = binary_spans(tensors, json_end, len(body))
        given: list[object] = [tensor.data for tensor in tensors]
        self._lists = [data for data in given if isinstance(data, LongList)]
        for tensor, span in zip(tensors, self._spans, strict=True):
            _check(tensor, span)

    def pieces(
        self, encode: Callable[[list[Tensor], list[Values]], Encoded], n_cells: int, is_one_row: bool
    ) -> Pieces:
        """All the tensors have the same first size, which counts the rows unless `is_one_row`."""
        tensors, spans, n_rows = self._tensors, self._spans, self._tensors[0].shape[0]
        width = sum(math.prod(tensor.shape[1:]) for tensor in tensors)
        texts = [s for tensor, s in zip(tensors, spans, strict=True) if s and tensor.datatype == "BYTES"]
        has_objects = bool(texts) or None in spans
        n_listed = sum(data.n_bytes for data in self._lists)
        step = max(1, min(n_cells, MAX_OBJECTS if has_objects else n_cells) // width)
        if self._lists:
            step = min(step, rows_per_piece(n_rows, n_listed, len(self._lists)))
        step = n_rows if is_one_row else step

        def read() -> Iterator[Encoded]:
            for piece in zip(*map(self._cut, tensors, spans, repeat(step)), strict=True):
                yield encode([tensor for tensor, _ in piece], [values for _, values in piece])

        largest = sum(data.largest_slice(step * max(1, len(data) // max(1, n_rows))) for data in self._lists)
        listed = decoded_pieces(read, n_rows, n_listed, largest)
        n_bytes = min(step, n_rows) * width * (BYTES_PER_OBJECT if has_objects else BYTES_PER_CELL)
        n_bytes += 2 * sum(span.stop - span.start for span in texts)
        seconds = n_rows * width * SECONDS_PER_OBJECT if has_objects and any(spans) else 0
        return Pieces(read, 1 if is_one_row else n_rows, n_bytes + listed.n_bytes, seconds + listed.seconds)

    def _cut(self, tensor: Tensor, span: slice | None, step: int) -> Iterator[tuple[Tensor, Values]]:
        n_rows, *others = tensor.shape
        width, data, at = math.prod(others), tensor.data, 0
        texts = memoryview(self._body[span]) if span and tensor.datatype == "BYTES" else None
        for start in range(0, max(1, n_rows), step):
            stop = min(start + step, n_rows)
            piece, binary = tensor.model_copy(update={"shape": [stop - start, *others]}), None
            if texts is not None:
                binary = texts[at : (at := _after_texts(tensor, texts, at, (stop - start) * width))]
            elif span:
                size = width * np.dtype(DTYPES[tensor.datatype]).itemsize
                body = memoryview(self._body) if isinstance(self._body, bytes) else self._body
                binary = memoryview(body[span.start + start * size : span.start + stop * size])
            elif data:
                per_row = len(data) // n_rows
                piece.data = data[start * per_row : stop * per_row]
            yield piece, read_tensor(piece, binary)
        if texts is not None and at < len(texts):
            refuse(f"Input {tensor.name!r} has more values than its shape {tensor.shape}.")


def _check(tensor: Tensor, span: slice | None) -> None:
    """Whatever can be counted without reading the values."""
    data: object = tensor.data
    if span is None and isinstance(data, LongList | list):
        is_nested = (
            data.first_byte == b"[" if isinstance(data, LongList) else data and isinstance(data[0], list)
        )
        check_count(tensor, len(data) * (math.prod(tensor.shape[1:]) if is_nested else 1))
    elif span is None:
        read_tensor(tensor, None)
    elif tensor.datatype != "BYTES":
        n_values, n_spare = divmod(span.stop - span.start, np.dtype(DTYPES[tensor.datatype]).itemsize)
        if n_spare:
            refuse(
                f"The bytes of input {tensor.name!r} are not {tensor.datatype} values: the last is cut short."
            )
        check_count(tensor, n_values)


def _after_texts(tensor: Tensor, texts: memoryview, at: int, n_values: int) -> int:
    for _ in range(n_values):
        if at + LENGTH.size > len(texts):
            refuse(f"Input {tensor.name!r} has fewer values than its shape {tensor.shape}.")
        at += LENGTH.size + LENGTH.unpack_from(texts, at)[0]
    return at
