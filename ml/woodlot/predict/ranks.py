"""Replace a value by its rank among the model's thresholds on that feature, which decides every split on it.

edges             1.5       4.0
value   NaN │ 0  1 │  2  3   │ 4  9
rank     0  │  1   │   2     │  3        1 + the number of edges <= the value
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, inline
from woodlot.compute.numeric import count_at_most
from woodlot.trees.packed import Conditions
from woodlot.trees.trees import Trees

BLOCK = 256  # rows ranked together


class Edges(NamedTuple):
    features: Array  # those that a split uses
    start: Array  # per used feature, into `values`
    values: Array  # its thresholds, ascending; for levels, where each used level starts and ends

    def of(self, used: int) -> Array:
        return self.values[self.start[used] : self.start[used + 1]]


def find_edges(trees: Trees | Conditions, is_categorical: Array) -> tuple[Edges, list[Array]]:
    """The edges, and the splits on each used feature."""
    counts = np.bincount(trees.feature)
    features = np.flatnonzero(counts)
    # NumPy sorts small integers by radix.
    order = np.argsort(trees.feature.astype(np.min_scalar_type(len(counts))), kind="stable")
    groups, edges = np.split(order, np.cumsum(counts[features])[:-1]), []
    for feature, splits in zip(features, groups, strict=True):
        if is_categorical[feature]:
            levels = np.flatnonzero(np.bincount(_listed_levels(trees, splits)[1]))
            edges.append(np.unique(np.concatenate([[0.0], levels, levels + 1])))
        else:
            edges.append(np.unique(trees.threshold[splits]))
    return Edges(features, np.cumsum([0, *map(len, edges)]), np.concatenate(edges)), groups


def ranks_going_right(trees: Trees | Conditions, splits: Array, edges: Array) -> Array:
    """bool[split, rank], for splits on one category."""
    goes_right = np.ones((len(splits), len(edges) + 2), bool)
    goes_right[:, 0] = ~trees.missing_left[splits]
    owners, levels = _listed_levels(trees, splits)
    goes_right[owners, np.searchsorted(edges, levels, side="right") + 1] = False
    return goes_right


def _listed_levels(trees: Trees | Conditions, splits: Array) -> tuple[Array, Array]:
    """Two parallel arrays: an index into `splits`, and a level that this split sends left."""
    starts = trees.level_start[splits]
    lengths = trees.level_start[splits + 1] - starts
    owners = np.repeat(np.arange(len(splits)), lengths)
    return owners, trees.levels[np.arange(len(owners)) + (starts + lengths - np.cumsum(lengths))[owners]]


@inline
def rank_values(edges: Edges, used: int, values: Array, ranks: Array) -> None:
    own = edges.values[edges.start[used] : edges.start[used + 1]]
    for row in range(len(values)):
        ranks[row] = 0
    count_at_most(own, len(own), values, ranks)
    for row in range(len(values)):
        ranks[row] += values[row] == values[row]
