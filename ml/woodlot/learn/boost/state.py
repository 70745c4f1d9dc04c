"""Everything that the rounds of a booster read and write, as arrays."""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array
from woodlot.grow.state import State
from woodlot.trees.trees import Trees

COVER = 3  # the word of a leaf's sums that holds its weight
MAX_GRADIENT, MAX_HESSIAN, SQUARES, HESSIANS = range(4)  # a shard's tallies
DIGIT_BITS = 8
COPIES = 4  # of a shard's sums by leaf. Rows take turns, or each would wait for the addition before it.

PLAN = np.dtype(
    [
        ("derivatives", np.int64),  # which of `losses.DERIVATIVES`; the next four are as in `Loss`
        ("shape", np.float64),
        ("leaf_quantile", np.float64),
        ("clips_residuals", np.int64),
        ("n_outputs", np.int64),
        ("takes_softmax", np.int64),  # of the raw scores, before each round
        ("seed", np.int64),
        ("first_row", np.int64),  # how many rows lie on machines before this one: draws are keyed by row
        ("learning_rate", np.float64),
        ("subsample", np.float64),
        ("l1", np.float64),
        ("l2", np.float64),
        ("max_step", np.float64),  # the most that one leaf may add
        ("min_hessian", np.float64),  # in a leaf
        ("gradient_room", np.float64),  # the largest integers that a row's derivatives are scaled to
        ("hessian_room", np.float64),
        ("sum_room", np.float64),  # the same for the sums that give the leaves their values
        ("weight_scale", np.float64),
        ("dither", np.float64),  # 1 to round up or down at random, 0 to round to the nearest
        # The tree being grown.
        ("round", np.int64),
        ("output", np.int64),
        ("residual_limit", np.float64),
        ("max_gradient", np.float64),
        ("max_hessian", np.float64),
    ],
    align=True,
)


class PerRow(NamedTuple):
    target: Array
    weight: Array  # empty when all are 1
    is_training: Array  # uint8; the other rows are only scored
    raw_scores: Array  # float64[n_outputs, n_rows]
    scores: Array  # the same array, or with many classes their probabilities
    gradient: Array
    hessian: Array


class PerLeaf(NamedTuple):
    sums: Array  # int64[n_shards * COPIES, max_leaves, CELL]
    value: Array  # float64[max_leaves]
    hessian: Array  # float64[max_leaves]: summed, with the L2 penalty
    order: Array  # int32[3, max_leaves], for `enforce_monotone`


class Selection(NamedTuple):
    """Working space for quantiles; empty for the losses that need none."""

    rows: Array  # uint32[n_rows]: those that match the digits found so far
    weights: Array  # int64[max_leaves, 2**DIGIT_BITS]
    wanted: Array  # int64[max_leaves]: the weight still to pass
    prefix: Array  # int64[max_leaves]: the digits settled so far
    found: Array  # float64[max_leaves]


class Boosting(NamedTuple):
    tree: State
    plan: Array  # PLAN[1]
    jobs: Array  # int64[n_trees, 2]: each tree's round and output
    rows: PerRow
    tallies: Array  # int64[n_shards, 16]
    leaves: PerLeaf
    selection: Selection
    grown: Trees  # room for the trees of one call
