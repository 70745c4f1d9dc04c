"""One preset of booster, grown on each fold in step until the loss on the held-out rows stops falling."""

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import ALONE, Peers
from woodlot.learn.auto.presets import Preset
from woodlot.learn.boost.booster import Booster
from woodlot.learn.boost.losses import BINARY, SQUARED, Loss, row_losses
from woodlot.learn.folds import Fold
from woodlot.predict.links import to_predictions

PATIENCE = 1.2  # in rounds × learning rate, beyond a share of the best number of rounds
PATIENCE_SHARE = 0.3
MIN_IMPROVEMENT = 1e-4  # of the best loss so far


class Scorer:
    """Scores raw scores of the folds' held-out rows, one array a fold."""

    def __init__(
        self, loss: Loss, target: Array, weight: Array | None, folds: list[Fold], peers: Peers = ALONE
    ) -> None:
        self.loss, self.folds, self._peers = loss, folds, peers
        rows = np.concatenate([fold.test for fold in folds])
        self._target, self._share = target[rows], np.ones(len(rows)) if weight is None else weight[rows]
        self._share /= self._share.sum()
        self._starts = np.cumsum([0] + [len(fold.test) for fold in folds[:-1]])

    def losses(self, scores: list[Array]) -> Array:
        """Each fold's part of the mean loss. Choices follow from it, so one machine decides its last bits."""
        losses = row_losses(self.loss, np.concatenate(scores, axis=1), self._target)
        return self._peers.once(lambda: np.add.reduceat(losses * self._share, self._starts))

    def reported(self, scores: list[Array]) -> float:
        """Squared error or log loss, which is what a version's loss curve shows."""
        if self.loss.kind == SQUARED or self.loss.kind >= BINARY:
            return float(self.losses(scores).sum())
        predictions = to_predictions(np.concatenate(scores, axis=1), self.loss.link, None)
        return float(((predictions - self._target) ** 2 * self._share).sum())


def by_other_folds(losses: Array) -> Array:
    """What each fold's choices go by, so that choosing does not flatter it. The last axis is the fold."""
    return np.asarray(losses.sum(axis=-1, keepdims=True) - losses if losses.shape[-1] > 1 else losses)


class Candidate:
    def __init__(self, preset: Preset, boosters: list[Booster], scorer: Scorer) -> None:
        self.preset, self.boosters, self._scorer = preset, boosters, scorer
        self.best_rounds, self.best_loss = 0, np.inf
        self.curve: dict[int, float] = {}
        self.scores = self._held_out()  # of each fold, at the round that the other folds favour
        self.best_booster = boosters[0].snapshot()
        self._best_by_others = np.full(len(boosters), np.inf)

    @property
    def n_rounds(self) -> int:
        return self.boosters[0].n_rounds

    @property
    def last_round(self) -> int:
        """Unless the loss falls again."""
        patience = PATIENCE_SHARE * self.best_rounds + PATIENCE / self.preset.params.learning_rate
        return int(min(self.best_rounds + patience, self.preset.max_rounds))

    def update(self) -> None:
        scores = self._held_out()
        losses = self._scorer.losses(scores)
        self.curve[self.n_rounds] = self._scorer.reported(scores)
        if not self.best_rounds or losses.sum() < self.best_loss * (1 - MIN_IMPROVEMENT):
            self.best_rounds, self.best_loss = self.n_rounds, float(losses.sum())
            self.best_booster = self.boosters[0].snapshot()
        by_others = by_other_folds(losses)
        for fold in np.flatnonzero(by_others < self._best_by_others).tolist():
            self._best_by_others[fold], self.scores[fold] = by_others[fold], scores[fold]

    def _held_out(self) -> list[Array]:
        pairs = zip(self.boosters, self._scorer.folds, strict=True)
        return [booster.raw_scores_of(fold.test) for booster, fold in pairs]
