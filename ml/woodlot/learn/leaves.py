"""What the leaves of a CART tree hold: the mean target, or the shares of the classes."""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, kernel

UNSET, MIXED = -1, -2


class Sample(NamedTuple):
    """An entry for each row that each tree was grown on."""

    leaf: Array  # uint32
    target: Array
    weight: Array  # times how often the row was drawn


class Leaves(NamedTuple):
    """As in `Trees`."""

    value: Array
    cover: Array
    n_samples: Array
    value_row: Array


def fill_leaves(sample: Sample, n_leaves: int, width: int) -> Leaves:
    """`width` is the number of classes, or 1 for a mean."""
    value_row, n_values = np.full(n_leaves * (width > 1), UNSET, np.int32), n_leaves
    if width > 1:
        n_values = _share_rows(sample, value_row, np.full(width, UNSET, np.int32))
    leaves = Leaves(np.zeros((n_values, width)), np.zeros(n_leaves), np.zeros(n_leaves, np.int32), value_row)
    _average(sample, leaves)
    if width > 1:
        leaves.value[:] /= leaves.value.sum(axis=1, keepdims=True)
    return leaves


@kernel
def _share_rows(sample: Sample, value_row: Array, row_of_class: Array) -> int:
    """Give one row of values to all the pure leaves of a class, and one to each mixed leaf. Counts them."""
    for row in range(len(sample.leaf)):
        leaf, label = sample.leaf[row], int(sample.target[row])
        value_row[leaf] = label if (value_row[leaf] == UNSET) | (value_row[leaf] == label) else MIXED
    n_values = 0
    for leaf in range(len(value_row)):
        label = value_row[leaf]
        if label != MIXED and row_of_class[label] != UNSET:
            value_row[leaf] = row_of_class[label]
            continue
        if label != MIXED:
            row_of_class[label] = n_values
        value_row[leaf] = n_values
        n_values += 1
    return n_values


@kernel
def _average(sample: Sample, leaves: Leaves) -> None:
    value, cover, target = leaves.value, leaves.cover, sample.target
    for row in range(len(sample.leaf)):
        leaf, own = sample.leaf[row], sample.weight[row]
        leaves.n_samples[leaf] += 1
        cover[leaf] += own
        if len(leaves.value_row):
            value[leaves.value_row[leaf], int(target[row])] += own
        else:  # a running mean: exact when the leaf is pure
            value[leaf, 0] += (target[row] - value[leaf, 0]) * (own / cover[leaf])
