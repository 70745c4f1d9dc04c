"""The memory in which a booster's trees are grown, and the number of bits that its derivatives get."""

from typing import NamedTuple

import numpy as np

from woodlot.compute import workers
from woodlot.compute.jit import Array, aligned_zeros
from woodlot.compute.peers import Peers
from woodlot.grow.binning import BinnedData
from woodlot.grow.dense import COUNT_BITS
from woodlot.grow.grower import Grower, TreeLimits
from woodlot.grow.grown import copy_first, room_for
from woodlot.grow.state import CELL, Blocks
from woodlot.learn.boost import rounds
from woodlot.learn.boost.losses import DERIVATIVES, Loss
from woodlot.learn.boost.state import COPIES, DIGIT_BITS, PLAN, Boosting, PerLeaf, PerRow, Selection
from woodlot.learn.params import BoostingParams
from woodlot.trees.trees import Trees

MAX_EVEN_WEIGHT_RATIO = 8
MIN_LEVEL_ROWS = 10
NODES_PER_CALL = 1 << 18  # splits and listed levels
CELLS_PER_CALL = 10**9  # rows × features × trees. Ctrl-C is noticed only between calls of the kernel.


class Problem(NamedTuple):
    """What all the trees of a booster share. The bins are of this machine's rows, the rest of all rows."""

    binned: BinnedData
    blocks: Blocks
    limits: TreeLimits
    params: BoostingParams
    loss: Loss
    target: Array
    weight: Array | None
    peers: Peers

    @property
    def own_rows(self) -> slice:
        return self.peers.share(len(self.target))


class Precision(NamedTuple):
    """The largest integers that a row's derivatives are scaled to, and where they lie in its word."""

    gradient: float
    hessian: float
    sum_shift: int
    n_words: int


def choose_precision(problem: Problem) -> Precision:
    """As many bits as fit. Rounding can only move a split, since the leaves' values are summed afresh."""
    n_rows, weight, loss = len(problem.target), problem.weight, problem.loss
    is_dense = len(problem.blocks.features) > 0
    room = 2.0 ** ((50 if is_dense else 61) - n_rows.bit_length())
    if loss.constant_hessian and weight is None:  # every hessian is 1
        return Precision(min(room, 2.0**24 - 2) if is_dense else room, 1.0, 2 * COUNT_BITS, 1)
    is_even = weight is None or weight.max() <= MAX_EVEN_WEIGHT_RATIO * np.median(weight)
    if is_dense and is_even and loss.bounded_derivatives:
        return Precision(4094.0, 4094.0, 38, 1)
    return Precision(room, min(room, 2.0**36) if is_dense else room, 63, 2)


class TreeBuilder:
    """Adds trees to `raw_scores`, one at a time, on `n_threads` threads."""

    def __init__(
        self,
        problem: Problem,
        seed: int,
        is_training: Array,
        raw_scores: Array,
        scores: Array,
        n_threads: int,
        is_alone: bool,
    ) -> None:
        """One that is alone grows all the trees of a round, and so keeps `scores` up to date itself."""
        precision, params, n_rows = choose_precision(problem), problem.params, problem.binned.n_rows
        grower = Grower(
            problem.binned,
            problem.blocks,
            problem.limits,
            n_threads,
            precision.n_words,
            n_rows_elsewhere=len(problem.target) - n_rows,
        )
        grower.configure(
            hook=problem.peers.hook,
            weight_shift=COUNT_BITS,
            sum_shift=precision.sum_shift,
            min_rows_level=min(MIN_LEVEL_ROWS, problem.limits.min_rows_leaf),
            min_gain=5 if precision.hessian == 1 else 0,
            has_out_of_bag=True,
        )
        if params.l1_regularization:
            grower.configure(is_constrained=True)
        state, target = grower.state, problem.target[problem.own_rows]
        weight = np.empty(0) if problem.weight is None else problem.weight[problem.own_rows]
        n_shards, max_leaves = len(state.rows.spare), len(state.frontier.leaves)
        n_nodes, n_cells = max_leaves + len(state.splits.levels), len(problem.target) * len(state.monotone)
        self._trees_per_call = max(1, min(NODES_PER_CALL // n_nodes, CELLS_PER_CALL // n_cells))
        self._work = Boosting(
            tree=state,
            plan=_new_plan(problem, precision, seed, is_alone),
            jobs=np.empty((0, 2), np.int64),
            rows=PerRow(target, weight, is_training, raw_scores, scores, np.empty(n_rows), np.empty(n_rows)),
            tallies=aligned_zeros((n_shards, 16), np.int64),
            leaves=PerLeaf(
                sums=aligned_zeros((n_shards * COPIES, max_leaves + 2, CELL), np.int64),
                value=np.empty(max_leaves),
                hessian=np.empty(max_leaves),
                order=np.empty((3, max_leaves), np.int32),
            ),
            selection=_new_selection(*(n_rows, max_leaves) if problem.loss.leaf_quantile else (0, 0)),
            grown=room_for(self._trees_per_call, state.splits),
        )

    def grow(self, jobs: Array) -> list[Trees]:
        """Grow a tree for each (round, output), and return them in one or more parts."""
        parts = []
        for start in range(0, len(jobs), self._trees_per_call):
            own = np.ascontiguousarray(jobs[start : start + self._trees_per_call])
            workers.run(rounds.work, self._work._replace(jobs=own), self._work.tree.flags)
            parts.append(copy_first(self._work.grown, len(own)))
        return parts


def _new_plan(problem: Problem, precision: Precision, seed: int, is_alone: bool) -> Array:
    params, loss, plan = problem.params, problem.loss, np.zeros(1, PLAN)
    weight = np.ones(1) if problem.weight is None else problem.weight
    sum_room = 2.0 ** (62 - len(problem.target).bit_length())
    fields = {
        "derivatives": DERIVATIVES.index(type(loss).derivatives),
        "shape": loss.shape,
        "leaf_quantile": loss.leaf_quantile,
        "clips_residuals": loss.clips_residuals,
        "n_outputs": loss.n_outputs,
        "takes_softmax": is_alone and loss.link == "softmax",
        "seed": seed,
        "first_row": problem.own_rows.start,
        "learning_rate": params.learning_rate,
        "subsample": params.subsample,
        "l1": params.l1_regularization,
        "l2": params.l2_regularization,
        "max_step": loss.max_step,
        "min_hessian": loss.min_hessian * weight.mean(),
        "gradient_room": precision.gradient,
        "hessian_room": precision.hessian,
        "sum_room": sum_room,
        "weight_scale": sum_room / weight.max(),
        "dither": len(problem.blocks.features) > 0,
        "residual_limit": np.inf,
    }
    for name, value in fields.items():
        plan[name] = value
    return plan


def _new_selection(n_rows: int, max_leaves: int) -> Selection:
    return Selection(
        rows=np.empty(n_rows + 1, np.uint32),
        weights=np.zeros((max_leaves, 1 << DIGIT_BITS), np.int64),
        wanted=np.empty(max_leaves, np.int64),
        prefix=np.empty(max_leaves, np.int64),
        found=np.empty(max_leaves),
    )
