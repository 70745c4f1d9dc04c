"""Decodes a large JSON body except for its long lists, which stay where they are until a part is needed."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from woodlot.errors import InputError
from woodlot.io.body import Body
from woodlot.io.json_scan import STRIDE, Cuts, find_cuts

Path = tuple[str | int, ...]
Decode = Callable[[bytes], Any]  # raises InputError

# What a byte of JSON can take once it is Python objects: `{},` becomes a dictionary.
DECODED_BYTES_PER_BYTE = 32
_MAX_DECODED_BYTES = 2**20
_MAX_VALUES = 12_000
_MAX_DEPTH = 4
_SPACE = re.compile(rb"[ \t\r\n]*")
_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)|[\w.+-]*', re.DOTALL)


class IntricateError(Exception):
    """Too much of the body lies outside its long lists."""


@dataclass(frozen=True)
class Part:
    """Some items of a list, as the text between its brackets."""

    text: bytes
    start: int
    n_items: int
    decode: Decode

    def items(self) -> list[Any]:
        items: list[Any] = _decoded(self.decode, b"[%b]" % self.text, self.start - 1)
        if len(items) != self.n_items:
            raise _malformed("a value", self.start)
        return items


class LongList:
    """Its items are checked only when they are decoded."""

    def __init__(self, body: Body, cuts: Cuts, decode: Decode, first_byte: bytes) -> None:
        self._body, self._decode, self.first_byte = body, decode, first_byte
        self._offsets, self._counts = cuts
        self.n_bytes = int(self._offsets[-1] - self._offsets[0])

    def __len__(self) -> int:
        return int(self._counts[-1])

    def __getitem__(self, span: slice) -> list[Any]:
        start, stop, _ = span.indices(len(self))
        if start >= stop:
            return []
        first, last = self._around(start, stop)
        skipped = int(self._counts[first])
        return self._part(first, last).items()[start - skipped : stop - skipped]

    def only_item(self) -> Any:
        """The outline of the one item that it has."""
        span = range(int(self._offsets[0]) + 1, int(self._offsets[-1]))
        return outline(self._body, span, lambda _: True, self._decode)

    def largest_slice(self, n_items: int) -> int:
        """The most bytes that are decoded at once when it is sliced into steps of `n_items`."""
        starts = np.arange(0, len(self), n_items)
        first, last = self._around(starts, np.minimum(starts + n_items, len(self)))
        return int((self._offsets[last] - self._offsets[first]).max())

    def parts(self, n_bytes: int) -> Iterator[Part]:
        """Each has about `n_bytes`, or more for the sake of a long item."""
        return (self._part(first, last) for first, last in pairwise(self._edges(n_bytes)))

    def largest_part(self, n_bytes: int) -> int:
        return int(np.diff(self._offsets[self._edges(n_bytes)]).max())

    def _around(self, start: Any, stop: Any) -> tuple[Any, Any]:
        return self._counts.searchsorted(start, "right") - 1, self._counts.searchsorted(stop)

    def _edges(self, n_bytes: int) -> list[int]:
        wanted = np.arange(self._offsets[0], self._offsets[-1], n_bytes)
        return sorted({*self._offsets.searchsorted(wanted).tolist(), len(self._offsets) - 1})

    def _part(self, first: int, last: int) -> Part:
        start, n_items = int(self._offsets[first]) + 1, int(self._counts[last] - self._counts[first])
        return Part(self._body[start : int(self._offsets[last])], start, n_items, self._decode)


def outline(body: Body, span: range, is_long: Callable[[Path], bool], decode: Decode) -> Any:
    """The JSON in a span of bytes, with a `LongList` for each list with items at a path that `is_long`."""
    reader = _Reader(body, span, is_long, decode)
    value = reader.value(())
    if reader.peek():
        raise _malformed("its end", reader.at)
    return value


class _Reader:
    def __init__(self, body: Body, span: range, is_long: Callable[[Path], bool], decode: Decode) -> None:
        self._body, self._end, self._is_long, self._decode = body, span.stop, is_long, decode
        self.at = span.start or (len(BOM_UTF8) if body[:3] == BOM_UTF8 else 0)
        self._window, self._window_start = b"", 0
        self._n_values = self._n_decoded = 0

    def value(self, path: Path) -> Any:
        self._n_values += 1
        if self._n_values > _MAX_VALUES:
            raise IntricateError
        bracket, start = self.peek(), self.at
        if bracket not in (b"[", b"{"):
            return self._scalar()
        closing = b"]" if bracket == b"[" else b"}"
        self.at += 1
        if (first_byte := self.peek()) == closing:
            self.at += 1
            return [] if bracket == b"[" else {}
        if bracket == b"[" and self._is_long(path):
            return LongList(self._body, self._skip(start, closing), self._decode, first_byte)
        if len(path) < _MAX_DEPTH and bracket == b"{":
            return dict(self._member(path) for _ in self._until(closing))
        if len(path) < _MAX_DEPTH and first_byte == b"{":
            return [self.value((*path, index)) for index in self._until(closing)]
        self._skip(start, closing)
        return self._decode_from(start)

    def peek(self) -> bytes:
        """Skip spaces, and give the next byte."""
        self._pass(_SPACE)
        place = self.at - self._window_start
        return self._window[place : place + 1]

    def _member(self, path: Path) -> tuple[str, Any]:
        if self.peek() != b'"':
            raise _malformed("a name in quotes", self.at)
        name = self._scalar()
        self._take(b":")
        return name, self.value((*path, name))

    def _until(self, closing: bytes) -> Iterator[int]:
        index = 0
        yield index
        while self._take(b",", closing) == b",":
            yield (index := index + 1)

    def _take(self, *expected: bytes) -> bytes:
        if (byte := self.peek()) not in expected:
            raise _malformed(" or ".join(repr(each.decode()) for each in expected), self.at)
        self.at += 1
        return byte

    def _skip(self, start: int, closing: bytes) -> Cuts:
        cuts = find_cuts(self._body, start, self._end)
        self.at = int(cuts.offsets[-1]) if cuts else self._end
        self._take(closing)
        assert cuts
        return cuts

    def _scalar(self) -> Any:
        start = self.at
        self._pass(_SCALAR)
        if self.at == start:
            raise _malformed("a value", start)
        return self._decode_from(start)

    def _decode_from(self, start: int) -> Any:
        self._n_decoded += self.at - start
        if self._n_decoded > _MAX_DECODED_BYTES:
            raise IntricateError
        first, last = start - self._window_start, self.at - self._window_start
        text = (
            self._window[first:last]
            if first >= 0 and last <= len(self._window)
            else self._body[start : self.at]
        )
        return _decoded(self._decode, text, start)

    def _pass(self, pattern: re.Pattern[bytes]) -> None:
        """Move past a pattern that always matches. The window grows until it shows where that ends."""
        size = STRIDE
        while True:
            place = self.at - self._window_start
            if 0 <= place <= len(self._window) and (match := pattern.match(self._window, place)):
                stop = self._window_start + match.end()
                if match.end() < len(self._window) or stop == self._end:
                    self.at = stop
                    return
            if size > _MAX_DECODED_BYTES:
                raise IntricateError
            self._window, self._window_start = self._body[self.at : min(self.at + size, self._end)], self.at
            size *= 4


def _decoded(decode: Decode, text: bytes, start: int) -> Any:
    try:
        return decode(text)
    except InputError as error:
        raise InputError(error.code, f"{error.message} Places count from byte {start:,}.") from None


def _malformed(expected: str, at: int) -> InputError:
    return InputError("malformed_json", f"The body is not valid JSON: {expected} should be at byte {at:,}.")
