"""Number the distinct rows of arrays, in the order of their first appearance. `np.unique` would sort them."""

import secrets

import numpy as np

from woodlot.compute.draws import random_bits
from woodlot.compute.jit import Array, kernel
from woodlot.compute.machine import unsigned

EMPTY = 0  # a slot of the hash table that is in use holds its row's number + 1


class Distinct:
    """The distinct rows of all the arrays that it has been shown. Rows are equal when their bits are."""

    def __init__(self, n_words: int) -> None:
        self._rows, self._n_rows = np.empty((0, n_words), np.int64), 0
        self._slots = np.zeros(1, np.uint32)
        self._salt = secrets.randbits(63)  # so that no file can be made to collide; no number depends on it

    @property
    def rows(self) -> Array:
        """int64[n_distinct, n_words]"""
        return self._rows[: self._n_rows]

    def number(self, rows: Array) -> Array:
        """The place in `self.rows` of each of these, int64[n, n_words]."""
        if self._n_rows + len(rows) > len(self._rows):
            known, room = self.rows, 1 << (self._n_rows + len(rows)).bit_length()
            self._rows, self._n_rows = np.empty((room, rows.shape[1]), np.int64), 0
            self._slots = np.zeros(2 * room, np.uint32)
            self.number(known)
        numbers = np.empty(len(rows), np.int32)
        self._n_rows = _number(rows, self._salt, self._slots, self._rows, self._n_rows, numbers)
        return numbers


@kernel
def _number(rows: Array, salt: int, slots: Array, known: Array, n_known: int, numbers: Array) -> int:
    """A hash table with linear probing. Returns how many rows are known afterwards."""
    n_words, last_slot = rows.shape[1], len(slots) - 1
    for i in range(len(rows)):
        slot = 0
        for word in range(n_words):
            slot = random_bits(rows[i, word] ^ salt, slot)
        while True:
            slot &= last_slot
            if slots[unsigned(slot)] == EMPTY:
                for word in range(n_words):
                    known[n_known, word] = rows[i, word]
                n_known += 1
                slots[slot] = n_known
            number, differences = unsigned(slots[unsigned(slot)] - 1), 0
            for word in range(n_words):
                differences |= known[number, word] ^ rows[i, word]
            if not differences:
                break
            slot += 1
        numbers[i] = number
    return n_known
