"""Follow a booster's loss on the caller's own validation rows, to find the round at which to stop."""

from dataclasses import replace

import numpy as np

from woodlot.compute.jit import Array
from woodlot.features.encode import Encoder
from woodlot.features.schema import Schema
from woodlot.learn.auto.candidate import Scorer, by_other_folds
from woodlot.learn.boost.losses import Loss
from woodlot.learn.examples import Examples, HeldOut
from woodlot.learn.folds import Fold, k_fold
from woodlot.predict.links import to_predictions
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel

N_PARTS = 5


def encode(schema: Schema, examples: Examples) -> Array:
    columns = np.empty((len(schema.features), len(examples)))
    for feature, values in Encoder(schema).features(examples.table, examples.rows):
        columns[feature] = values
    return columns.T


class EvalSet:
    """Each part of the rows is scored at the round that the other parts favour, so as not to flatter it."""

    def __init__(self, schema: Schema, rows: Examples, loss: Loss, weight: Array | None, n_threads: int):
        self._parts: list[Fold] = k_fold(rows, N_PARTS, seed=0)
        self._order = np.concatenate([part.test for part in self._parts])
        self._ends = np.cumsum([len(part.test) for part in self._parts])[:-1]
        self._matrix, self._classes = encode(schema, rows.take(self._order)), rows.classes
        self._scorer, self._n_threads = Scorer(loss, rows.target, weight, self._parts, rows.peers), n_threads
        self._raw_scores = np.zeros((loss.n_outputs, len(rows)))
        self._kept = np.split(self._raw_scores, self._ends, axis=1)
        self._best_by_others = np.full(len(self._parts), np.inf)
        self.best_rounds, self._best_loss = 0, np.inf
        self.curve: dict[int, float] = {}

    def add(self, latest: TreeModel, n_rounds: int) -> None:
        """`latest` has the trees that came since the last call, which bring the booster to `n_rounds`."""
        if self.curve:
            latest = replace(latest, base=np.zeros_like(latest.base))
        self._raw_scores = self._raw_scores + Predictor(latest).raw_scores(self._matrix, self._n_threads)
        scores = np.split(self._raw_scores, self._ends, axis=1)
        losses = self._scorer.losses(scores)
        self.curve[n_rounds] = self._scorer.reported(scores)
        if not self.best_rounds or losses.sum() < self._best_loss:
            self.best_rounds, self._best_loss = n_rounds, losses.sum()
        by_others = by_other_folds(losses)
        for part in np.flatnonzero(by_others < self._best_by_others).tolist():
            self._best_by_others[part], self._kept[part] = by_others[part], scores[part]

    def held_out(self) -> HeldOut:
        raw_scores = np.concatenate(self._kept, axis=1)
        return HeldOut(self._order, to_predictions(raw_scores, self._scorer.loss.link, self._classes))

    def loss_curve(self) -> Array:
        return np.array([self.curve.get(index + 1, np.nan) for index in range(max(self.curve))])
