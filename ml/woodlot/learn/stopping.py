"""Follow a booster's loss on held-out rows, to find the round at which to stop."""

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import Peers
from woodlot.learn.boost.losses import Loss
from woodlot.learn.folds import Fold
from woodlot.predict.links import to_predictions


class Scorer:
    """The loss of the folds' held-out rows, given their raw scores as one array a fold."""

    def __init__(
        self, loss: Loss, target: Array, weight: Array | None, folds: list[Fold], peers: Peers
    ) -> None:
        self.loss, self.folds, self._peers = loss, folds, peers
        rows = np.concatenate([fold.test for fold in folds])
        self._target, self._share = target[rows], np.ones(len(rows)) if weight is None else weight[rows]
        self._share /= self._share.sum()
        self._starts = np.cumsum([0] + [len(fold.test) for fold in folds[:-1]])

    def losses(self, scores: list[Array]) -> Array:
        """Each fold's part of the mean loss. Choices follow from it, so one machine decides its last bits."""
        losses = self.loss.row_losses(np.concatenate(scores, axis=1), self._target)
        return self._peers.once(lambda: np.add.reduceat(losses * self._share, self._starts))

    def reported(self, scores: list[Array]) -> float:
        """Squared error or log loss, which is what a version's loss curve shows."""
        if self.loss.is_standard:
            return float(self.losses(scores).sum())
        predictions = to_predictions(np.concatenate(scores, axis=1), self.loss.link, None)
        return float(((predictions - self._target) ** 2 * self._share).sum())


def by_other_folds(losses: Array) -> Array:
    """What each fold's choices go by, so that choosing does not flatter it. The last axis is the fold."""
    return np.asarray(losses.sum(axis=-1, keepdims=True) - losses if losses.shape[-1] > 1 else losses)


class EarlyStopper:
    def __init__(self, scorer: Scorer, min_improvement: float = 0.0) -> None:
        """A round is the best only if it lowers the loss by the share `min_improvement`."""
        self._scorer, self._min_improvement = scorer, min_improvement
        self.best_rounds, self._best_loss = 0, np.inf
        self.curve: dict[int, float] = {}
        self.scores: list[Array] = []  # of each fold, at the round that the other folds favour
        self._best_by_others = np.full(len(scorer.folds), np.inf)

    def update(self, n_rounds: int, scores: list[Array]) -> bool:
        """Whether this round is the best so far."""
        losses = self._scorer.losses(scores)
        self.curve[n_rounds] = self._scorer.reported(scores)
        if not self.best_rounds or losses.sum() < self._best_loss * (1 - self._min_improvement):
            self.best_rounds, self._best_loss = n_rounds, losses.sum()
        by_others, self.scores = by_other_folds(losses), self.scores or list(scores)
        for fold in np.flatnonzero(by_others < self._best_by_others).tolist():
            self._best_by_others[fold], self.scores[fold] = by_others[fold], scores[fold]
        return self.best_rounds == n_rounds

    def loss_curve(self) -> Array:
        return np.array([self.curve.get(index + 1, np.nan) for index in range(max(self.curve))])
