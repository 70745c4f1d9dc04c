"""Makes the auto ensemble's boosters, advances them, and puts the chosen ones together."""

import numpy as np

from woodlot.compute.threads import in_order
from woodlot.learn.auto.presets import Preset
from woodlot.learn.auto.target_encoder import TargetEncoder
from woodlot.learn.boost.booster import Booster, Snapshot, make_problem
from woodlot.learn.boost.builder import Problem
from woodlot.learn.boost.losses import loss_for
from woodlot.learn.examples import Examples
from woodlot.learn.folds import Fold
from woodlot.learn.params import BoostingParams
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import join

MAX_ROWS_BOOSTER_PER_THREAD = 40_000  # beyond it, the threads share each tree


class Trainer:
    """The folds share the table's bins, which know nothing of the target. Each encodes it for itself."""

    def __init__(self, examples: Examples, params: BoostingParams, n_threads: int) -> None:
        self._examples, self._params, self._n_threads, self._n_made = examples, params, n_threads, 0
        self.peers = examples.peers
        is_small = len(examples) <= MAX_ROWS_BOOSTER_PER_THREAD and self.peers.size == 1
        self._at_once = n_threads if is_small else 1
        self.loss, binned = loss_for(params, len(examples.classes or ())), examples.bin(params, n_threads)
        self._target_encoder = TargetEncoder(
            examples, binned, examples.weight, self.loss.n_outputs, n_threads
        )
        self._shared = (
            None if self._target_encoder.groupings else make_problem(examples, binned, params, n_threads)
        )

    def problem(self, fold: Fold | None) -> Problem:
        """For boosters that learn from this fold's rows, or from all."""
        if self._shared:
            return self._shared
        train_rows = fold.learn if fold else np.arange(len(self._examples))
        binned = self._target_encoder.extend(train_rows, self._params.random_state)
        return make_problem(self._examples, binned, self._params, self._n_threads)

    def booster(
        self, problem: Problem, preset: Preset, fold: Fold | None, after: Snapshot | None = None
    ) -> Booster:
        self._n_made += 1
        limits = self._examples.limits(preset.params, len(problem.binned.features))
        own, train_rows = (
            problem._replace(params=preset.params, limits=limits),
            fold.learn if fold else slice(None),
        )
        return Booster(own, self._n_threads // self._at_once, train_rows, [self._n_made], after)

    def advance(self, goals: list[tuple[Booster, int]]) -> None:
        """Bring each booster to its number of rounds."""
        for _ in in_order(lambda goal: goal[0].advance(goal[1] - goal[0].n_rounds), goals, self._at_once):
            pass

    def model(self, members: list[Snapshot], shares: list[float]) -> TreeModel:
        pairs, examples = list(zip(members, shares, strict=True)), self._examples
        parts = [
            part._replace(value=part.value * share, gain=part.gain * share)
            for member, share in pairs
            for part in member.parts
        ]
        trees, target_encoding = self._target_encoder.finish(join(parts))
        # As offsets, so that bases that agree give that very number.
        base = members[0].base + sum(share * (member.base - members[0].base) for member, share in pairs)
        return TreeModel(
            examples.schema,
            trees,
            base,
            self.loss.link,
            False,
            examples.classes,
            target_encoding=target_encoding,
        )
