"""One booster in training: its trees so far, and the raw scores that they give every row."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from woodlot.compute.draws import stream_key
from woodlot.compute.jit import Array
from woodlot.compute.threads import over_ranges
from woodlot.grow.blocks import lay_out_blocks
from woodlot.grow.rare import count_nonzeros, find_rare
from woodlot.learn.boost.builder import Problem, TreeBuilder
from woodlot.learn.boost.losses import loss_for
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset
from woodlot.learn.params import BoostingParams
from woodlot.predict.links import softmax_columns
from woodlot.trees.trees import Trees

MAX_ROWS_TREE_PER_THREAD = 500_000  # beyond it, threads share a tree rather than each hold a copy of the rows


def make_problem(
    data: Dataset, params: BoostingParams, context: Context, has_fixed_limits: bool = False
) -> Problem:
    """Unless it has fixed limits, the problem may later be given any, as the auto ensemble's presets do."""
    binned, limits = data.binned, data.limits(params, params.colsample_bytree)
    is_dense = ~binned.features["is_wide"] & (params.max_bins != "exact")
    n_nonzero = np.sum(context.peers.gather(count_nonzeros(binned)), axis=0)
    # One side of any split lies outside the zero bin, and must fill a leaf.
    is_idle = n_nonzero < (limits.min_rows_leaf if has_fixed_limits else 1)
    is_rare = find_rare(binned.features, n_nonzero / len(data), is_dense & ~is_idle)
    n_elsewhere = len(data) - binned.n_rows
    return Problem(
        binned=binned,
        blocks=lay_out_blocks(
            binned, np.flatnonzero(is_dense), context.n_threads, is_idle, is_rare, n_elsewhere
        ),
        limits=limits,
        params=params,
        loss=loss_for(params, data.task),
        target=data.target,
        weight=data.fitting_weight(params),
        peers=context.peers,
    )


class Snapshot(NamedTuple):
    """A booster as it stood after some round."""

    base: Array
    parts: list[Trees]
    n_rounds: int
    raw_scores: Array


class Booster:
    def __init__(
        self,
        problem: Problem,
        n_threads: int,
        train_rows: Array | slice = slice(None),
        names: Iterable[int] = (),
        after: Snapshot | None = None,
    ) -> None:
        """It learns from `train_rows` and scores all this machine's rows. `names` vary its draws."""
        n_rows, n_outputs = len(problem.target), problem.loss.n_outputs
        start = after or _before_any_tree(problem, train_rows)
        self.problem, self.n_threads = problem, n_threads
        self.base, self.parts, self.n_rounds = start.base, list(start.parts), start.n_rounds
        self.raw_scores = np.empty((n_outputs, problem.binned.n_rows))
        self.raw_scores[:] = start.raw_scores
        self._scores = np.empty_like(self.raw_scores) if problem.loss.link == "softmax" else self.raw_scores
        is_training = np.zeros(n_rows, np.uint8)
        is_training[train_rows] = 1
        shared = (
            problem,
            stream_key(problem.params.random_state, *names),
            is_training[problem.own_rows],
            self.raw_scores,
            self._scores,
        )
        # A round's trees are independent, and a thread for each needs no coordination.
        tree_per_thread = n_outputs >= 2 * n_threads > 2 and n_rows <= MAX_ROWS_TREE_PER_THREAD
        if tree_per_thread and problem.peers.size == 1:
            self._builders = [TreeBuilder(*shared, 1, is_alone=False) for _ in range(n_threads)]
        else:
            self._builders = [TreeBuilder(*shared, n_threads, is_alone=True)]

    def raw_scores_of(self, rows: Array) -> Array:
        """Of these ascending rows, whichever machines hold them."""
        own = self.problem.own_rows
        first, last = np.searchsorted(rows, [own.start, own.stop])
        scores = self.raw_scores.take(rows[first:last] - own.start, axis=1)
        return np.concatenate(self.problem.peers.gather(scores), axis=1)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.base, list(self.parts), self.n_rounds, self.raw_scores.copy())

    def advance(self, n_rounds: int) -> None:
        jobs = np.empty((n_rounds, len(self.base), 2), np.int64)
        jobs[..., 0], jobs[..., 1] = self.n_rounds + np.arange(n_rounds)[:, None], np.arange(len(self.base))
        self.n_rounds += n_rounds
        if len(self._builders) == 1:
            self.parts += self._builders[0].grow(jobs.reshape(-1, 2))
            return
        for of_round in jobs:
            softmax_columns(self.raw_scores, self._scores, self.n_threads)
            self._share_round(of_round)

    def _share_round(self, jobs: Array) -> None:
        n_shares = len(self._builders)

        def grow(share: int, _: int) -> list[Trees]:
            first, last = len(jobs) * share // n_shares, len(jobs) * (share + 1) // n_shares
            return self._builders[share].grow(jobs[first:last])

        for parts in over_ranges(grow, n_shares, n_shares):
            self.parts += parts


def _before_any_tree(problem: Problem, train_rows: Array | slice) -> Snapshot:
    base = np.zeros(problem.loss.n_outputs)
    if problem.params.init == "prior":
        weight = None if problem.weight is None else problem.weight[train_rows]
        base = problem.loss.best_constant(problem.target[train_rows], weight)
    return Snapshot(base, [], 0, base[:, None])
