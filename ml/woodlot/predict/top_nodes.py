"""The splits of a deep tree that the most training rows passed, up to 127 of them.

Nearly every row meets these, so they are applied to a whole block with vector instructions, as in `sweep.py`.
Each row then walks on alone from the node that it has reached.
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.lanes import load, splat, store, where
from woodlot.predict.ranks import BLOCK
from woodlot.predict.walk import Walk
from woodlot.trees.packed import THRESHOLD, PackedTrees, child_of, test_number

MAX_STEPS = 127


class TopNodes(NamedTuple):
    """Step i moves the rows of one slot that go right to slot i + 1. Splits count within their tree."""

    n_steps: Array  # per tree
    steps: Array  # int32[n_trees, MAX_STEPS, 2]: a split on a number, and its slot
    ends: Array  # int32[n_trees, MAX_STEPS + 1]: the child that each slot has reached in the end


def find_top_nodes(trees: PackedTrees, walk: Walk) -> TopNodes:
    top = TopNodes(
        np.zeros(trees.n_trees, np.int32),
        np.empty((trees.n_trees, MAX_STEPS, 2), np.int32),
        np.empty((trees.n_trees, MAX_STEPS + 1), np.int32),
    )
    _find_top_nodes(walk, trees.cover.astype(np.float64), np.empty(trees.n_splits), top)
    return top


@kernel
def _find_top_nodes(walk: Walk, leaf_cover: Array, cover: Array, top: TopNodes) -> None:
    for split in range(len(cover) - 1, -1, -1):
        cover[split] = 0.0
        for child in (child_of(walk.nodes, split, True), child_of(walk.nodes, split, False)):
            cover[split] += cover[child] if child >= 0 else leaf_cover[~child]
    for tree in range(len(walk.roots)):
        ends, root = top.ends[tree], walk.roots[tree]
        ends[0] = root
        for step in range(MAX_STEPS):
            busiest, most = -1, 0.0
            for slot in range(step + 1):
                split = ends[slot]
                if split >= 0 and cover[split] > most and _is_on_number(walk, split):
                    busiest, most = slot, cover[split]
            if busiest < 0:
                break
            split, top.n_steps[tree] = ends[busiest], step + 1
            top.steps[tree, step, 0], top.steps[tree, step, 1] = split - root, busiest
            ends[busiest], ends[step + 1] = (
                child_of(walk.nodes, split, True),
                child_of(walk.nodes, split, False),
            )
        for slot in range(top.n_steps[tree] + 1):
            ends[slot] -= root if ends[slot] >= 0 else 0


@inline
def _is_on_number(walk: Walk, split: int) -> bool:
    return bool(walk.tests[test_number(walk.nodes, split)].kind == THRESHOLD)


@inline
def sweep_top_nodes(
    top: TopNodes, tree: int, ranked_nodes: Array, ranks: Array, slots: Array, reached: Array
) -> None:
    """Take a block of rows through the top nodes. `ranked_nodes` and `ranks` are those of `descent.py`."""
    slot, steps, ends = splat(np.uint16(0), BLOCK), top.steps[tree], top.ends[tree]
    for step in range(top.n_steps[tree]):
        ranked = ranked_nodes[steps[step, 0]]
        goes_right = load(ranks, ranked.used * BLOCK, BLOCK) - ranked.lowest > ranked.test
        slot = where((slot == steps[step, 1]) & goes_right, step + 1, slot)
    store(slots, 0, slot)
    for row in range(len(reached)):
        reached[row] = ends[slots[row]]
