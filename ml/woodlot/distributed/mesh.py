"""Workers that combine their values by recursive doubling: log₂(n) swaps, after which all have the whole.

    step 1    0 ↔ 1    2 ↔ 3
    step 2    0 ↔ 2    1 ↔ 3

A worker beyond the largest power of two hands its value to one of those first, and is told the result.
"""

import ctypes
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from woodlot.compute.peers import ADD, Item, Peers, Result
from woodlot.compute.threads import in_order
from woodlot.distributed.links import Link

HOOK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
ITEMS_PER_THREAD = 2  # between exchanges: more would even out their lengths, and take more memory


def partners_of(rank: int, size: int) -> list[int]:
    n_doubling = 1 << (size.bit_length() - 1)
    if rank >= n_doubling:
        return [rank - n_doubling]
    return [other for step in range(size.bit_length()) if (other := rank ^ (1 << step)) < size]


class Mesh(Peers):
    def __init__(self, rank: int, size: int, links: dict[int, Link]) -> None:
        """`links` lead to `partners_of(rank, size)`."""
        self.rank, self.size, self.links = rank, size, links
        self._n_doubling = 1 << (size.bit_length() - 1)
        self._callback = HOOK(self._reduce)
        self.hook = (ctypes.cast(self._callback, ctypes.c_void_p).value or 0) if size > 1 else 0
        # Why a kernel raised ConnectionError. An exception cannot pass through compiled code.
        self.failure: Exception | None = None

    def close(self) -> None:
        for link in self.links.values():
            link.close()

    def gather(self, own: Result) -> list[Result]:
        known = {self.rank: own}
        self._combine(lambda: pickle.dumps(known, 5), lambda theirs, _: known.update(pickle.loads(theirs)))
        return [known[rank] for rank in range(self.size)]

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> Iterator[Result]:
        # Each worker takes as many turns as it has threads.
        turns = [rank for rank, n in enumerate(self.gather(n_threads)) for _ in range(n)] * ITEMS_PER_THREAD
        for start in range(0, len(items), len(turns)):
            dealt = list(zip(turns, items[start : start + len(turns)], strict=False))
            own = list(in_order(work, [item for rank, item in dealt if rank == self.rank], n_threads))
            results = [iter(theirs) for theirs in self.gather(own)]
            yield from (next(results[rank]) for rank, _ in dealt)

    def _reduce(self, address: int, n_words: int, operation: int) -> int:
        def merge(message: memoryview, is_whole: bool) -> None:
            theirs = np.frombuffer(message, np.int64)
            if len(theirs) != n_words:
                raise RuntimeError("The workers are out of step.")
            if is_whole:
                words[:] = theirs
            else:
                (np.add if operation == ADD else np.maximum)(words, theirs, out=words)

        try:
            words = np.asarray((ctypes.c_int64 * n_words).from_address(address))
            self._combine(lambda: words, merge)
        except Exception as error:
            self.failure = error
            return 1
        return 0

    def _combine(self, value: Callable[[], Any], merge: Callable[[memoryview, bool], None]) -> None:
        """`merge` is told whether what has arrived already includes this worker's value."""
        beyond = self.links.get(self.rank ^ self._n_doubling)
        if beyond and self.rank >= self._n_doubling:
            merge(beyond.swap(value()), True)
            return
        if beyond:
            merge(beyond.swap(None), False)
        for step in range(self._n_doubling.bit_length() - 1):
            merge(self.links[self.rank ^ (1 << step)].swap(value()), False)
        if beyond:
            beyond.swap(value(), receives=False)
