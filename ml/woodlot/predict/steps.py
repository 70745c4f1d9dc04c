"""Lay small trees out as the steps that `sweep.py` takes.

A tree that makes only a few distinct cuts, as a symmetric one does, is also *tabulated*: each cut gives one
bit of an index into a table of leaf values. Splits that make the same cut may still send a missing value
different ways. Such a cut is *ambiguous*, and the table does not serve rows in which its value is missing.
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, Record, inline, kernel
from woodlot.compute.machine import signed
from woodlot.predict.planes import MAX_TABLE_BYTES, Planes, lay_out_planes
from woodlot.predict.walk import Walk, value_row
from woodlot.trees.packed import PackedTrees, child_of, test_number

MAX_LEAVES = 256  # a slot is a byte
MAX_CUTS = 6
IN_REGISTER = 8  # leaf values

STEP = np.dtype(
    [
        ("plane", np.uint16),
        ("mask", np.uint8),
        ("cut", np.uint8),
        ("slot", np.uint8),  # of the rows that reach the split
        ("left", np.uint8),  # a split of this tree, or 0 for a leaf
        ("right", np.uint8),
        ("is_ambiguous", np.bool_),
    ]
)
TREE = np.dtype(
    [
        ("first_step", np.int32),
        ("first_value", np.int32),
        ("first_tabulated", np.int32),
        ("output", np.int32),
        ("n_steps", np.int16),
        ("n_cuts", np.int16),  # 0 if it is not tabulated
    ]
)


class Sweep(NamedTuple):
    planes: Planes
    trees: Array  # TREE[n_trees]
    steps: Array  # STEP: one for each split, and then MAX_CUTS for each tree
    value: Array  # [width, ...]: each tree's leaves by slot, and then the tables


def lay_out_sweep(packed: PackedTrees, walk: Walk, is_categorical: Array) -> Sweep | None:
    """None when the trees are too large for this layout."""
    n_splits, n_leaves = np.diff(packed.split_start), len(packed.cover)
    if not packed.n_splits or n_splits.max() >= MAX_LEAVES:
        return None
    if len(packed.value_row) and 8 * n_leaves * packed.value.shape[1] > MAX_TABLE_BYTES:
        return None  # Here each leaf needs values of its own.
    tests = np.zeros(len(packed.tests), STEP)
    if (planes := lay_out_planes(packed.conditions(), is_categorical, tests)) is None:
        return None
    trees, steps = np.zeros(packed.n_trees, TREE), np.zeros(packed.n_splits + MAX_CUTS * packed.n_trees, STEP)
    trees["first_step"], trees["n_steps"], trees["output"] = packed.split_start[:-1], n_splits, packed.output
    trees["first_value"] = packed.split_start[:-1] + np.arange(packed.n_trees)
    steps.view(np.int64)[: packed.n_splits] = tests.view(np.int64)[packed.test_numbers()]
    rows = np.zeros(n_leaves + (packed.n_trees << MAX_CUTS) + IN_REGISTER, np.int32)
    n_rows = _lay_out_trees(walk, trees, steps, rows, np.empty((2, MAX_LEAVES), np.int64))
    return Sweep(planes, trees, steps, np.ascontiguousarray(packed.value[rows[: n_rows + IN_REGISTER]].T))


@kernel
def _lay_out_trees(walk: Walk, trees: Array, steps: Array, rows: Array, scratch: Array) -> int:
    """Write to `rows` which row of `walk.value` each of `Sweep.value` is, and return how many there are."""
    n_rows, splits, cut_of = len(walk.nodes) + len(trees), scratch[0], scratch[1]
    for index in range(len(trees)):
        tree = trees[index]
        own = steps[tree.first_step :][: tree.n_steps]
        _assign_slots(walk, walk.roots[index], own, rows[tree.first_value :])
        n_cuts = _find_cuts(walk, tree, steps[len(walk.nodes) + index * MAX_CUTS :], steps, splits, cut_of)
        is_shorter = 1 << n_cuts <= IN_REGISTER or 2 * n_cuts < tree.n_steps
        if 0 < n_cuts <= MAX_CUTS and is_shorter and walk.value.shape[1] == 1:
            tree.n_cuts, tree.first_tabulated = n_cuts, n_rows
            for bits in range(1 << n_cuts):
                child = walk.roots[index]
                while child >= 0:
                    goes_right = bits >> (n_cuts - 1 - cut_of[child - walk.roots[index]]) & 1
                    child = child_of(walk.nodes, child, not goes_right)
                rows[n_rows + bits] = value_row(walk, ~child)
            n_rows += 1 << n_cuts
    return n_rows


@inline
def _assign_slots(walk: Walk, root: int, steps: Array, rows: Array) -> None:
    """A left child keeps its parent's slot, and the right child of split i takes slot i + 1."""
    if root < 0:
        rows[0] = value_row(walk, ~root)
    for split in range(len(steps)):
        left, right = child_of(walk.nodes, root + split, True), child_of(walk.nodes, root + split, False)
        steps[split].left, steps[split].right = max(left - root, 0), max(right - root, 0)
        for child, slot in ((left, signed(steps[split].slot)), (right, split + 1)):
            if child >= 0:
                steps[child - root].slot = slot
            else:
                rows[slot] = value_row(walk, ~child)


@inline
def _find_cuts(walk: Walk, tree: Record, cuts: Array, steps: Array, splits: Array, cut_of: Array) -> int:
    """Write the tree's distinct cuts, a split that makes each, and each split's cut. Gives up at too many."""
    n_cuts = 0
    for split in range(tree.first_step, tree.first_step + tree.n_steps):
        test, cut = walk.tests[test_number(walk.nodes, split)], 0
        while cut < n_cuts and not _cut_alike(test, walk.tests[test_number(walk.nodes, splits[cut])]):
            cut += 1
        if cut == MAX_CUTS:
            return MAX_CUTS + 1
        if cut == n_cuts:
            cuts[cut], splits[cut], n_cuts = steps[split], split, n_cuts + 1
        cuts[cut].is_ambiguous |= test_number(walk.nodes, split) != test_number(walk.nodes, splits[cut])
        cut_of[split - tree.first_step] = cut
    return n_cuts


@inline
def _cut_alike(one: Record, other: Record) -> bool:
    is_same_kind = one.feature == other.feature and one.kind == other.kind
    return bool(is_same_kind and one.operand == other.operand and one.block == other.block)
