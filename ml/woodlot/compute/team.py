"""Share steps of a few microseconds between threads that are already inside a kernel.

A step has one part per thread. The leader posts the parts, does its own, and then takes back any that no
helper has claimed. So a helper that starts late, or has lost its core, delays nobody, and a leader with no
helpers does everything. What a part computes never depends on who runs it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from woodlot.compute.jit import Array, aligned_zeros, inline
from woodlot.compute.machine import atomic_load, atomic_store, compare_and_swap, pause, yield_core
from woodlot.compute.threads import POOL

IDLE, POSTED, CLAIMED = 0, 1, 2
ALL_DONE = -1
SPACING = 16  # each flag has cache lines of its own
SPINS_BEFORE_YIELDING = 200


def new_board(n_parts: int) -> Array:
    """Entry 0 counts the times that the helpers were dismissed. Entry `part` is that part's state."""
    return aligned_zeros((n_parts, SPACING), np.int64)


def run(work: Callable[[Any, int, int], None], arrays: Any, board: Array) -> None:
    """Call the kernel `work(arrays, part, shift)` for every part. Part 0 leads, on this thread."""
    shift = int(board[0, 0])
    for part in range(1, len(board)):
        POOL.submit(work, arrays, part, shift)
    try:
        work(arrays, 0, shift)
    finally:
        board[0, 0] = shift + 1  # helpers must not wait for a leader that has failed


@inline
def post(board: Array, n_parts: int) -> int:
    """Begin a step, and return the leader's first part."""
    for part in range(1, n_parts):
        atomic_store(board, part * SPACING, POSTED)
    return 0


@inline
def next_part(board: Array, done: int, n_parts: int) -> int:
    """Another part for the leader, or ALL_DONE once the helpers have finished theirs."""
    if done:
        finish(board, done)
    for part in range(done + 1, n_parts):
        if _claim(board, part):
            return part
    for part in range(1, n_parts):
        n_spins = 0
        while atomic_load(board, part * SPACING) != IDLE:
            n_spins = _spin(n_spins)
    return ALL_DONE


@inline
def _claim(board: Array, part: int) -> bool:
    at = part * SPACING
    return bool(atomic_load(board, at) == POSTED and compare_and_swap(board, at, POSTED, CLAIMED))


@inline
def finish(board: Array, part: int) -> None:
    atomic_store(board, part * SPACING, IDLE)


@inline
def wait_for_work(board: Array, part: int, shift: int) -> bool:
    """True when this helper has claimed its part, False when the shift that it was called for is over."""
    n_spins = 0
    while atomic_load(board, 0) == shift:
        if _claim(board, part):
            return True
        n_spins = _spin(n_spins)
    return False


@inline
def dismiss(board: Array) -> None:
    atomic_store(board, 0, atomic_load(board, 0) + 1)


@inline
def _spin(n_spins: int) -> int:
    if n_spins < SPINS_BEFORE_YIELDING:
        pause()
    else:
        yield_core()
    return n_spins + 1
