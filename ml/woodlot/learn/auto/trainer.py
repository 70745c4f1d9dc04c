"""Makes the auto ensemble's boosters, advances them, and puts the chosen ones together."""

from dataclasses import replace

import numpy as np

from woodlot.compute.threads import in_order
from woodlot.learn.auto.presets import Preset
from woodlot.learn.auto.target_encoder import TargetEncoder
from woodlot.learn.boost.booster import Booster, Snapshot, make_problem
from woodlot.learn.boost.builder import Problem
from woodlot.learn.boost.losses import loss_for
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset
from woodlot.learn.folds import Fold
from woodlot.learn.held_out import as_learnt_from, pooled_features
from woodlot.learn.params import BoostingParams
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import join

MAX_ROWS_BOOSTER_PER_THREAD = 40_000  # beyond it, the threads share each tree


class Trainer:
    """The folds share the bins of numbers, which know nothing of the target. Each has levels of its own."""

    def __init__(self, data: Dataset, params: BoostingParams, context: Context) -> None:
        self._data, self._params, self._context, self._n_made = data, params, context, 0
        is_small = len(data) <= MAX_ROWS_BOOSTER_PER_THREAD and context.peers.size == 1
        self._at_once = context.n_threads if is_small else 1
        self.loss, self._target_encoder = loss_for(params, data.task), TargetEncoder(data, context)
        self._shared = None if pooled_features(data) else make_problem(data, params, context)

    def problem(self, fold: Fold | None) -> Problem:
        """For boosters that learn from this fold's rows, or from all."""
        if self._shared:
            return self._shared
        train_rows = fold.learn if fold else np.arange(len(self._data))
        data = as_learnt_from(self._data, train_rows, self._context.peers) if fold else self._data
        extended = self._target_encoder.extend(data, train_rows, self._params.random_state)
        return make_problem(extended, self._params, self._context)

    def booster(
        self, problem: Problem, preset: Preset, fold: Fold | None, after: Snapshot | None = None
    ) -> Booster:
        self._n_made += 1
        params, n_threads = preset.params, self._context.n_threads // self._at_once
        limits = replace(self._data, binned=problem.binned).limits(params, params.colsample_bytree)
        limits = replace(
            limits, is_symmetric=params.grow_policy == "symmetric", jitter=params.random_strength
        )
        own = problem._replace(params=params, limits=limits)
        return Booster(own, n_threads, fold.learn if fold else slice(None), [self._n_made], after)

    def advance(self, goals: list[tuple[Booster, int]]) -> None:
        """Bring each booster to its number of rounds."""
        for _ in in_order(lambda goal: goal[0].advance(goal[1] - goal[0].n_rounds), goals, self._at_once):
            pass

    def model(self, members: list[Snapshot], shares: list[float]) -> TreeModel:
        pairs = list(zip(members, shares, strict=True))
        parts = [
            part._replace(value=part.value * share, gain=part.gain * share)
            for member, share in pairs
            for part in member.parts
        ]
        trees, target_encoding = self._target_encoder.finish(join(parts))
        # As offsets, so that bases that agree give that very number.
        base = members[0].base + sum(share * (member.base - members[0].base) for member, share in pairs)
        link, classes = self.loss.link, self._data.task.classes
        return TreeModel(
            self._data.schema, trees, base, link, False, classes, target_encoding=target_encoding
        )
