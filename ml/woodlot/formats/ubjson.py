"""Universal Binary JSON (draft 12), as XGBoost writes it. Typed arrays become NumPy arrays."""

from typing import Any

import numpy as np

NUMBERS = {
    marker.encode(): np.dtype(f">{code}")
    for marker, code in zip("iUIlLdD", ("i1", "u1", "i2", "i4", "i8", "f4", "f8"), strict=True)
}
CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(data: bytes) -> Any:
    """Raises ValueError or RecursionError if the data is damaged."""
    return _Reader(data).value()


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker in NUMBERS:
            return self._numbers(marker, 1).item()
        if marker in CONSTANTS:
            return CONSTANTS[marker]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._array()
        if marker == b"{":
            return {self._text(): self.value() for _ in iter(lambda: self._skip(b"}"), True)}
        raise ValueError(f"byte {self._at:,} is not UBJSON")

    def _array(self) -> Any:
        marker = self._take(1) if self._skip(b"$") else None
        if not self._skip(b"#"):
            return [self.value() for _ in iter(lambda: self._skip(b"]"), True)]
        count = self._count()
        return self._numbers(marker, count) if marker else [self.value() for _ in range(count)]

    def _numbers(self, marker: bytes, count: int) -> Any:
        return np.frombuffer(self._take(count * self._type(marker).itemsize), NUMBERS[marker])

    def _text(self) -> str:
        return self._take(self._count()).decode()

    def _count(self) -> int:
        """Read as unsigned, so that a negative count runs past the end."""
        return int.from_bytes(self._take(self._type(self._take(1)).itemsize))

    def _type(self, marker: bytes) -> np.dtype[Any]:
        if marker not in NUMBERS:
            raise ValueError(f"byte {self._at:,} is not UBJSON")
        return NUMBERS[marker]

    def _skip(self, marker: bytes) -> bool:
        found = self._data.startswith(marker, self._at)
        self._at += found
        return found

    def _take(self, n_bytes: int) -> bytes:
        self._at += n_bytes
        if self._at > len(self._data):
            raise ValueError("it is cut short")
        return self._data[self._at - n_bytes : self._at]
