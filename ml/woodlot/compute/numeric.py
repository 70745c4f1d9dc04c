"""Small numeric routines that kernels share. They allocate nothing, and give the same bits on every CPU."""

import sys

from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.machine import bits_to_float, float_to_bits, unsigned

LARGEST = sys.float_info.max
INSERTION_SORT_LIMIT = 48


@inline
def exp(x: float) -> float:
    """e**x, x held to ±700, within two units in the last place. Unlike the C library's, it vectorises."""
    x = x if x > -700.0 else -700.0
    x = x if x < 700.0 else 700.0
    # x = k·ln 2 + r. Adding 1.5 × 2**52 rounds k and leaves it in the low bits, ready to be an exponent.
    shifted = x * 1.4426950408889634 + 1.5 * 2.0**52
    k = shifted - 1.5 * 2.0**52
    r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    square = r * r
    # The Padé approximant of order (6, 6): e**r = (even + odd) / (even − odd).
    even = 1 + square * (5 / 44 + square * (1 / 792 + square * (1 / 665280)))
    odd = r * (1 / 2 + square * (1 / 66 + square * (1 / 15840)))
    return (1 + 2 * odd / (even - odd)) * float(bits_to_float((float_to_bits(shifted) + 1023) << 52))


@inline
def sigmoid(x: float) -> float:
    small = exp(-abs(x))
    return (1.0 if x >= 0 else small) / (1.0 + small)


@inline
def midpoint(low: float, high: float) -> float:
    """A threshold t with low < t <= high, even for adjacent floats and for those whose sum overflows."""
    middle = low / 2 + high / 2
    return middle if middle > low else high


@inline
def count_at_most(edges: Array, span: int, values: Array, counts: Array) -> None:
    """counts[i] += how many of the sorted edges[counts[i] : counts[i] + span] are <= values[i]; 0 for NaN.

    All the binary searches take each step together, so they neither branch nor wait for each other.
    """
    remaining = span + 1
    while remaining > 1:
        half = remaining >> 1
        for i in range(len(values)):
            counts[i] += half * (edges[unsigned(counts[i] + half - 1)] <= values[i])
        remaining -= half


@inline
def sortable_bits(value: float) -> int:
    """Flipped like this, the bits of floats sort as unsigned integers."""
    bits = float_to_bits(value)
    return int(bits ^ ((bits >> 63) | (-1 << 63)))


@inner
def sort_by_high_half(keys: Array, n_keys: int, spare: Array) -> None:
    """Stable sort of int64 keys by their upper 32 bits, unsigned. `spare` holds `n_keys + 256` more."""
    if n_keys <= INSERTION_SORT_LIMIT:
        for i in range(1, n_keys):
            key, at = keys[i], i
            while at > 0 and (keys[at - 1] >> 32) & 0xFFFFFFFF > (key >> 32) & 0xFFFFFFFF:
                keys[at] = keys[at - 1]
                at -= 1
            keys[at] = key
        return
    starts, source, target = spare[:256], keys, spare[256:]
    for shift in range(32, 64, 8):
        for digit in range(256):
            starts[digit] = 0
        for i in range(n_keys):
            starts[(source[i] >> shift) & 255] += 1
        position = 0
        for digit in range(256):
            starts[digit], position = position, position + starts[digit]
        for i in range(n_keys):
            digit = (source[i] >> shift) & 255
            target[unsigned(starts[digit])] = source[i]
            starts[digit] += 1
        source, target = target, source
