"""The classes that are present in one node. Only those get a word in its cells, and a deep node has few.

label     0   1   2   3   4
weight    0   7   0   0   2
slot      -   0   -   -   1      so a cell has 2 words for classes rather than 5, padded to CELL
"""

from woodlot.compute.jit import Array, inline, inner, view
from woodlot.compute.lanes import lane, load
from woodlot.compute.machine import prefetch, unsigned
from woodlot.grow.partition import PREFETCH_ROWS, rows_of
from woodlot.grow.state import CELL, FIRST_CLASS, LABEL, LEFT, TOTAL, WEIGHT, State


@inner
def weigh_classes(state: State, part: int, leaf: int) -> None:
    """Give the leaf's classes their slots, in ascending order, and their totals."""
    scratch, statistics = state.scratch, state.sparse.statistics
    weights, slots = scratch.sums[part, LEFT, : state.settings[0].n_classes], scratch.slots[part]
    totals = scratch.sums[part, TOTAL, FIRST_CLASS:]
    for label in range(len(weights)):
        weights[label] = 0
    for shard in range(len(state.rows.spare)):
        rows = rows_of(state, leaf, shard)
        for i in range(len(rows)):
            prefetch(statistics, rows[unsigned(i + PREFETCH_ROWS // 2)] * CELL)
            own = load(statistics, rows[i] * CELL, CELL)
            weights[unsigned(lane(own, LABEL))] += lane(own, WEIGHT)
    n_classes = 0
    for label in range(len(weights)):
        slots[label], totals[unsigned(n_classes)] = n_classes, weights[label]
        n_classes += weights[label] > 0
    for spare in range(CELL):
        totals[unsigned(n_classes + spare)] = 0
    scratch.n_classes[part, 0] = n_classes


@view
def class_totals(state: State, part: int) -> Array:
    """The weight of each of the node's classes; empty if the rows have no labels."""
    return state.scratch.sums[part, TOTAL, FIRST_CLASS : FIRST_CLASS + state.scratch.n_classes[part, 0]]


@inline
def cell_width(state: State, part: int) -> int:
    return int(CELL + ((state.scratch.n_classes[part, 0] + CELL - 1) & -CELL))
