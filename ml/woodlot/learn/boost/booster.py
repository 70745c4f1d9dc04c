"""One booster in training: its trees so far, and the raw scores that they give every row."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from woodlot.compute.draws import stream_key
from woodlot.compute.jit import Array
from woodlot.compute.threads import over_ranges
from woodlot.grow.blocks import find_idle, lay_out_blocks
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
    is_idle = find_idle(binned, limits.min_rows_leaf if has_fixed_limits else 1, context.peers)
    is_dense = ~binned.features["is_wide"] & (params.max_bins != "exact")
    return Problem(
        binned=binned,
        blocks=lay_out_blocks(binned, np.flatnonzero(is_dense), context.n_threads, is_idle),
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
        tree_per_thread = n_outputs >= 2 * n_threads and n_rows <= MAX_ROWS_TREE_PER_THREAD
        tree_per_thread &= problem.peers.size == 1
        self._builders = [
            TreeBuilder(*shared, n) for n in ([1] * n_threads if tree_per_thread else [n_threads])
        ]

    def raw_scores_of(self, rows: Array) -> Array:
        """Of these ascending rows, whichever machines hold them."""
        own = self.problem.own_rows
        first, last = np.searchsorted(rows, [own.start, own.stop])
        scores = self.raw_scores.take(rows[first:last] - own.start, axis=1)
        return np.concatenate(self.problem.peers.gather(scores), axis=1)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.base, list(self.parts), self.n_rounds, self.raw_scores.copy())

    def advance(self, n_rounds: int) -> None:
        rounds = np.arange(self.n_rounds, self.n_rounds + n_rounds)
        self.n_rounds += n_rounds
        if self.problem.loss.link != "softmax":
            self.parts += self._builders[0].grow(np.stack([rounds, np.zeros_like(rounds)], axis=1))
            return
        for number in rounds.tolist():
            softmax_columns(self.raw_scores, self._scores, self.n_threads)
            self._grow_each_class(number)

    def _grow_each_class(self, round_number: int) -> None:
        outputs, n_shares = np.arange(len(self.base)), len(self._builders)
        shares = np.array_split(np.stack([np.full_like(outputs, round_number), outputs], axis=1), n_shares)
        for parts in over_ranges(lambda i, _: self._builders[i].grow(shares[i]), n_shares, n_shares):
            self.parts += parts


def _before_any_tree(problem: Problem, train_rows: Array | slice) -> Snapshot:
    base = np.zeros(problem.loss.n_outputs)
    if problem.params.init == "prior":
        weight = None if problem.weight is None else problem.weight[train_rows]
        base = problem.loss.best_constant(problem.target[train_rows], weight)
    return Snapshot(base, [], 0, base[:, None])
