"""Replace a value by its rank among the model's thresholds on that feature, which decides every split on it.

    edges             1.5       4.0
    value   NaN │ 0  1 │  2  3   │ 4  9
    rank     0  │  1   │   2     │  3        1 + the number of edges <= the value

The edges are searched as a B-tree. Its lowest layer holds them all, and each layer above holds every
sixteenth key of the one below. One vector comparison in each layer finds the sixteen keys to try in the next.
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, aligned_zeros, inline
from woodlot.compute.lanes import count_true, load
from woodlot.trees.packed import Conditions

BLOCK = 256  # rows ranked together
FAN_OUT = 16


class Used(NamedTuple):
    """A feature that some split tests."""

    feature: int
    tests: Array
    edges: Array  # its thresholds, ascending; for levels, where each used level starts and ends


class Edges(NamedTuple):
    features: Array  # those that are used
    layer_start: Array  # per used feature, into `key_start`; the top layer comes first
    key_start: Array  # per layer
    keys: Array  # each layer ends in NaN, which no value reaches


def find_used(conditions: Conditions, is_categorical: Array) -> list[Used]:
    counts = np.bincount(conditions.feature)
    features = np.flatnonzero(counts)
    # NumPy sorts small integers by radix.
    order = np.argsort(conditions.feature.astype(np.min_scalar_type(len(counts))), kind="stable")
    found = []
    for feature, tests in zip(features, np.split(order, np.cumsum(counts[features])[:-1]), strict=True):
        if is_categorical[feature]:
            levels = np.flatnonzero(np.bincount(_listed_levels(conditions, tests)[1]))
            found.append(Used(int(feature), tests, np.unique(np.concatenate([[0.0], levels, levels + 1]))))
        else:
            found.append(Used(int(feature), tests, np.unique(conditions.threshold[tests])))
    return found


def lay_out_edges(features: list[Used]) -> Edges:
    layers: list[Array] = []
    layer_start = [0]
    for used in features:
        own = [used.edges]
        while len(own[0]) >= FAN_OUT:
            own.insert(0, own[0][FAN_OUT - 1 :: FAN_OUT])
        layers += own
        layer_start.append(len(layers))
    key_start = np.cumsum([0, *((len(layer) // FAN_OUT + 1) * FAN_OUT for layer in layers)])
    keys = aligned_zeros((key_start[-1],), np.float64)
    keys[:] = np.nan
    for start, layer in zip(key_start.tolist(), layers, strict=False):
        keys[start : start + len(layer)] = layer
    return Edges(np.array([used.feature for used in features]), np.array(layer_start), key_start, keys)


def ranks_going_right(conditions: Conditions, used: Used) -> Array:
    """bool[test, rank], for a category."""
    goes_right = np.ones((len(used.tests), len(used.edges) + 2), bool)
    goes_right[:, 0] = ~conditions.missing_left[used.tests]
    owners, levels = _listed_levels(conditions, used.tests)
    goes_right[owners, np.searchsorted(used.edges, levels, side="right") + 1] = False
    return goes_right


def _listed_levels(conditions: Conditions, tests: Array) -> tuple[Array, Array]:
    """Two parallel arrays: an index into `tests`, and a level that this test sends left."""
    starts = conditions.level_start[tests]
    lengths = conditions.level_start[tests + 1] - starts
    owners = np.repeat(np.arange(len(tests)), lengths)
    return owners, conditions.levels[np.arange(len(owners)) + (starts + lengths - np.cumsum(lengths))[owners]]


@inline
def rank_values(edges: Edges, used: int, values: Array, ranks: Array) -> bool:
    """Returns whether a value is missing."""
    top, n_present = edges.layer_start[used], 0
    keys = load(edges.keys, edges.key_start[top], FAN_OUT)
    for row in range(len(values)):
        ranks[row] = count_true(values[row] >= keys)
    for layer in range(top + 1, edges.layer_start[used + 1]):
        start = edges.key_start[layer]
        for row in range(len(values)):
            n_passed = ranks[row] * FAN_OUT
            ranks[row] = n_passed + count_true(values[row] >= load(edges.keys, start + n_passed, FAN_OUT))
    for row in range(len(values)):
        ranks[row] += values[row] == values[row]
        n_present += values[row] == values[row]
    return n_present < len(values)
