"""How much of each style goes into the model."""

from itertools import product

import numpy as np

from ml.compute.jit import Array
from ml.learn.recipe.trial import Judge, Trial, by_other_folds

STEPS = 5  # the shares tried are multiples of one in this many
EVEN_PART = 0.3  # of the model is shared equally: held-out rows are too few to be trusted with it all
MAX_LOSS_RATIO = 1.15  # to the best style's, beyond which a style that no blend wants is left out


def choose_shares(trials: list[Trial], judge: Judge) -> tuple[Array, list[Array]]:
    """Each style's share; and each fold's held-out scores, blended as the other folds would have it."""
    counts = [each for each in product(range(STEPS + 1), repeat=len(trials)) if sum(each) == STEPS]
    blends, scores = (
        np.array(counts) / STEPS,
        [np.array(own) for own in zip(*(t.scores for t in trials), strict=True)],
    )
    losses = np.array([judge.losses([_mix(blend, own) for own in scores]) for blend in blends])
    by_fold = [_settle(blends, own) for own in by_other_folds(losses).T]
    return _settle(blends, losses.sum(axis=1)), list(map(_mix, by_fold, scores))


def _settle(blends: Array, losses: Array) -> Array:
    best, alone = blends[np.argmin(losses)], losses[blends.argmax(axis=0)]
    is_kept = (best > 0) | (alone <= MAX_LOSS_RATIO * alone.min())
    return np.asarray((1 - EVEN_PART) * best + EVEN_PART * is_kept / is_kept.sum())


def _mix(shares: Array, scores: Array) -> Array:
    return np.asarray((shares[:, None, None] * scores).sum(axis=0))
