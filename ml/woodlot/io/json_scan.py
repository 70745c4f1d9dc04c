"""Finds where a JSON list ends, how many items it has and where it can be cut, without decoding it."""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, kernel
from woodlot.compute.machine import unsigned
from woodlot.io.body import Body

STRIDE = 4096  # about so many bytes lie between two cuts, unless an item is longer
_MAX_CHUNK = 2**20
_QUOTE, _BACKSLASH, _COMMA = b'"\\,'
_NESTING = np.array([(code in b"[{") - (code in b"]}") for code in range(256)], np.int8)


class Cuts(NamedTuple):
    offsets: Array  # of the opening bracket, of some commas between items, and of the closing bracket
    counts: Array  # of the items before each. An empty list seems to have one.


def find_cuts(body: Body, start: int, end: int) -> Cuts | None:
    """For the bracket at `start`; None unless it closes before `end`. Only brackets and quotes are heeded."""
    state, found, size = np.zeros(4, np.int64), [np.array([[start, 0]])], STRIDE
    while start < end:
        chunk = np.frombuffer(body[start : min(start + size, end)], np.uint8)
        cuts = np.empty((size // STRIDE + 1, 2), np.int64)
        found.append(np.add(cuts[: _scan(chunk, state, cuts)], [start, 0]))
        if not state[0]:
            return Cuts(*np.concatenate(found).T.copy())
        start, size = start + size, min(4 * size, _MAX_CHUNK)
    return None


def warm_up() -> None:
    find_cuts(b"[]", 0, 2)


@kernel
def _scan(data: Array, state: Array, cuts: Array) -> int:
    """Go on from `state`, and give the number of cuts that were found."""
    depth, in_string, is_escaped, n_commas = state[0], state[1], state[2], state[3]
    n_cuts, next_cut = 0, STRIDE // 2
    for at in range(len(data)):
        byte = data[unsigned(at)]
        in_string ^= (byte == _QUOTE) & (1 - is_escaped)
        is_escaped = (byte == _BACKSLASH) & (1 - is_escaped)
        depth += _NESTING[byte] & (in_string - 1)
        is_between = (byte == _COMMA) & (depth == 1) & (1 - in_string)
        n_commas += is_between
        if depth == 0:
            cuts[n_cuts, 0], cuts[n_cuts, 1] = at, n_commas + 1
            n_cuts += 1
            break
        if is_between & (at >= next_cut):
            cuts[n_cuts, 0], cuts[n_cuts, 1] = at, n_commas
            n_cuts, next_cut = n_cuts + 1, at + STRIDE
    state[0], state[1], state[2], state[3] = depth, in_string, is_escaped, n_commas
    return n_cuts
