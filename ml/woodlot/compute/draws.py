"""Random numbers keyed by what they are for, such as (seed, tree, row), and never by the thread that asks."""

import numpy as np

from woodlot.compute.jit import Array, inline
from woodlot.compute.machine import signed, unsigned


def stream_key(*names: int) -> int:
    """The key of the stream that belongs to these numbers."""
    return int(stream_keys(1, *names)[0])


def stream_keys(n_keys: int, *names: int) -> Array:
    """int64: the keys of so many streams. Asking for more leaves the first ones as they were."""
    return np.random.SeedSequence(names).generate_state(n_keys, np.uint64).view(np.int64)


@inline
def random_bits(key: int, index: int) -> int:
    """32 random bits: element `index` of stream `key`. The mixing is SplitMix64's."""
    bits = unsigned(key) + unsigned(index) * unsigned(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return signed(bits >> unsigned(32))


@inline
def random_below(key: int, index: int, bound: int) -> int:
    return (random_bits(key, index) * bound) >> 32


@inline
def random_fraction(key: int, index: int) -> float:
    return np.uint32(random_bits(key, index)) * 2.0**-32
