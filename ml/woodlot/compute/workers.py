"""Share steps of a few microseconds between threads that stay inside a kernel and spin on flags.

A step has one part for each thread. The leader (part 0) posts the other parts, does its own, and then does
any that no worker has claimed. So a worker that starts late or loses its core delays nobody, and a leader
without workers does everything. What a part computes never depends on which thread runs it.

    flags: int64[n_parts, SPACING]
    flags[0, 0]      the generation. The leader raises it when it has finished, and its workers then return.
    flags[part, 0]   IDLE ─leader posts→ POSTED ─worker or leader claims→ CLAIMED ─part is done→ IDLE
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from woodlot.compute.jit import Array, aligned_zeros, inline
from woodlot.compute.machine import atomic_load, atomic_store, compare_and_swap, pause, yield_core
from woodlot.compute.threads import POOL, raise_if_cancelled

IDLE, POSTED, CLAIMED = 0, 1, 2
ALL_DONE = -1
SPACING = 16  # each flag has cache lines of its own
SPINS_BEFORE_YIELDING = 200


def new_flags(n_parts: int) -> Array:
    return aligned_zeros((n_parts, SPACING), np.int64)


def run(work: Callable[[Any, int, int], None], arrays: Any, flags: Array) -> None:
    """Call the kernel `work(arrays, part, generation)` for every part. Part 0 leads, on this thread."""
    raise_if_cancelled()
    generation = int(flags[0, 0])
    try:
        for part in range(1, len(flags)):
            POOL.submit(work, arrays, part, generation)
        work(arrays, 0, generation)
    finally:
        flags[0, 0] = generation + 1  # workers must not wait for a leader that has failed


@inline
def post(flags: Array, n_parts: int) -> int:
    """Begin a step, and return the leader's first part."""
    for part in range(1, n_parts):
        atomic_store(flags, part * SPACING, POSTED)
    return 0


@inline
def next_part(flags: Array, done: int, n_parts: int) -> int:
    """Another part for the leader, or ALL_DONE once the workers have finished theirs."""
    if done:
        finish(flags, done)
    for part in range(done + 1, n_parts):
        if _claim(flags, part):
            return part
    for part in range(1, n_parts):
        n_spins = 0
        while atomic_load(flags, part * SPACING) != IDLE:
            n_spins = _spin(n_spins)
    return ALL_DONE


@inline
def _claim(flags: Array, part: int) -> bool:
    at = part * SPACING
    return bool(atomic_load(flags, at) == POSTED and compare_and_swap(flags, at, POSTED, CLAIMED))


@inline
def finish(flags: Array, part: int) -> None:
    atomic_store(flags, part * SPACING, IDLE)


@inline
def wait_for_work(flags: Array, part: int, generation: int) -> bool:
    """True when this worker has claimed its part, False when its generation is over."""
    n_spins = 0
    while atomic_load(flags, 0) == generation:
        if _claim(flags, part):
            return True
        n_spins = _spin(n_spins)
    return False


@inline
def dismiss(flags: Array) -> None:
    atomic_store(flags, 0, atomic_load(flags, 0) + 1)


@inline
def _spin(n_spins: int) -> int:
    if n_spins < SPINS_BEFORE_YIELDING:
        pause()
    else:
        yield_core()
    return n_spins + 1
