"""Writes JSON whose long lists are never in memory whole."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

Chunk = bytes | memoryview

_GAP = b"\0"  # JSON never holds this byte.


def json_chunks(reply: object) -> Iterable[Chunk]:
    """An iterator in the reply gives the parts of one list. Arrays are far quicker to write than lists."""
    lists: list[Iterator[Any]] = []

    def leave_gap(parts: Iterator[Any]) -> orjson.Fragment:
        lists.append(parts)
        return orjson.Fragment(_GAP)

    text = orjson.dumps(reply, leave_gap, orjson.OPT_SERIALIZE_NUMPY)
    return _filled(text, lists) if lists else [text]


def _filled(text: bytes, lists: list[Iterator[Any]]) -> Iterator[Chunk]:
    head, *tails = text.split(_GAP)
    yield head
    for parts, tail in zip(lists, tails, strict=True):
        yield b"["
        for index, part in enumerate(filter(len, parts)):
            yield b"," if index else b""
            yield memoryview(orjson.dumps(part, option=orjson.OPT_SERIALIZE_NUMPY))[1:-1]
        yield b"]" + tail
