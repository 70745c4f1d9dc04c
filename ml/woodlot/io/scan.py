"""Searches of a block of CSV bytes, several times quicker than the methods of `bytes` or a regex."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_PIECE = 2**17  # stays in the CPU's cache


def count(data: bytes, character: str) -> int:
    codes = np.frombuffer(data, np.uint8)
    pieces = (codes[start : start + _PIECE] for start in range(0, len(codes), _PIECE))
    return sum(int(np.count_nonzero(piece == ord(character))) for piece in pieces)


def has_leading_zero(data: bytes, separator: str) -> bool:
    """Whether some cell starts like 007."""
    return any(
        (_is_any(first, f'{separator}\n"') & (second == ord("0")) & (third - np.uint8(ord("0")) < 10)).any()
        for first, second, third in _triples(data)
    )


def has_padded_quote(data: bytes, separator: str) -> bool:
    """Whether some cell may have spaces before its opening quote."""
    return b'"' in data and any(
        (_is_any(first, f"{separator}\n ") & (second == ord(" ")) & (third == ord('"'))).any()
        for first, second, third in _triples(data)
    )


def _triples(data: bytes) -> Iterator[tuple[Bytes, Bytes, Bytes]]:
    """Every three bytes in a row, as if a newline came before the data."""
    for codes in (np.frombuffer(b"\n" + data[:2], np.uint8), np.frombuffer(data, np.uint8)):
        for start in range(0, len(codes), _PIECE):
            piece = codes[start : start + _PIECE + 2]
            yield piece[:-2], piece[1:-1], piece[2:]


def _is_any(codes: Bytes, characters: str) -> NDArray[np.bool_]:
    matches = np.zeros(len(codes), bool)
    for character in characters:
        matches |= codes == ord(character)
    return matches
