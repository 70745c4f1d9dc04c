"""Collect the trees that one call of a kernel grows."""

import numpy as np

from woodlot.compute.jit import Array, inline
from woodlot.compute.machine import unsigned
from woodlot.grow.state import Splits, State
from woodlot.trees.trees import PER_SPLIT, Trees


def room_for(n_trees: int, splits: Splits) -> Trees:
    """Pages that are never written cost no memory."""
    n_leaves = n_trees * (len(splits.feature) + 1)
    arrays = {name: getattr(splits, name) for name in (*PER_SPLIT, "levels")}
    return Trees(
        split_start=np.zeros(n_trees + 1, np.int64),
        output=np.zeros(n_trees, np.int32),
        level_start=np.zeros(n_leaves, np.int64),
        value=np.empty((n_leaves, 1)),
        cover=np.empty(n_leaves),
        n_samples=np.empty(n_leaves, np.int32),
        **{name: np.empty((n_trees * len(one), *one.shape[1:]), one.dtype) for name, one in arrays.items()},
    )


def copy_first(trees: Trees, n_trees: int, **leaves: Array) -> Trees:
    """With these `leaves` arrays in place of its own."""
    n_splits = trees.split_start[n_trees]
    sizes = {
        "split_start": n_trees + 1,
        "output": n_trees,
        "level_start": n_splits + 1,
        "levels": trees.level_start[n_splits],
        **dict.fromkeys(PER_SPLIT, n_splits),
        **dict.fromkeys(() if leaves else ("value", "cover", "n_samples"), n_splits + n_trees),
    }
    return Trees(**{name: getattr(trees, name)[:size].copy() for name, size in sizes.items()}, **leaves)


@inline
def keep_splits(state: State, grown: Trees, index: int, gain_unit: float) -> None:
    """Make the splits just grown those of tree `index`. `gain_unit` undoes the scaling of the statistics."""
    splits, n_splits, first = state.splits, state.control[0].n_leaves - 1, grown.split_start[index]
    first_level, grown.split_start[index + 1] = grown.level_start[first], first + n_splits
    _copy(splits.feature[:n_splits], grown.feature[first:])
    _copy(splits.threshold[:n_splits], grown.threshold[first:])
    _copy(splits.missing_left[:n_splits], grown.missing_left[first:])
    _copy(splits.levels[: splits.level_start[n_splits]], grown.levels[first_level:])
    gain, children, level_start = grown.gain[first:], grown.children[first:], grown.level_start[first + 1 :]
    for split in range(n_splits):
        gain[split] = splits.gain[split] * gain_unit
        level_start[split] = first_level + splits.level_start[unsigned(split + 1)]
        children[split, 0], children[split, 1] = splits.children[split, 0], splits.children[split, 1]


@inline
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]
