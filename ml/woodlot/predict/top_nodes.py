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
from woodlot.trees.trees import Trees

MAX_STEPS = 127


class TopNodes(NamedTuple):
    """Step i moves the rows of one slot that go right to slot i + 1."""

    n_steps: Array  # per tree
    steps: Array  # int32[n_trees, MAX_STEPS, 2]: a split on a number, and its slot
    ends: Array  # int32[n_trees, MAX_STEPS + 1]: the child that each slot has reached in the end


def find_top_nodes(trees: Trees, walk: Walk) -> TopNodes:
    top = TopNodes(
        np.zeros(trees.n_trees, np.int32),
        np.empty((trees.n_trees, MAX_STEPS, 2), np.int32),
        np.empty((trees.n_trees, MAX_STEPS + 1), np.int32),
    )
    _find_top_nodes(walk, trees.cover, np.empty(len(trees.feature)), top)
    return top


@kernel
def _find_top_nodes(walk: Walk, leaf_cover: Array, cover: Array, top: TopNodes) -> None:
    for split in range(len(cover) - 1, -1, -1):
        cover[split] = 0.0
        for child in (walk.nodes[split].left, walk.nodes[split].right):
            cover[split] += cover[child] if child >= 0 else leaf_cover[~child]
    for tree in range(len(walk.roots)):
        ends = top.ends[tree]
        ends[0] = walk.roots[tree]
        for step in range(MAX_STEPS):
            busiest, most = -1, 0.0
            for slot in range(step + 1):
                if ends[slot] >= 0 and not walk.nodes[ends[slot]].is_categorical and cover[ends[slot]] > most:
                    busiest, most = slot, cover[ends[slot]]
            if busiest < 0:
                break
            node = walk.nodes[ends[busiest]]
            top.steps[tree, step, 0], top.steps[tree, step, 1] = ends[busiest], busiest
            ends[busiest], ends[step + 1], top.n_steps[tree] = node.left, node.right, step + 1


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
