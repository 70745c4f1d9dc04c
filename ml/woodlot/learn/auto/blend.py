"""How much of each preset goes into the model."""

from itertools import product

import numpy as np

from woodlot.compute.jit import Array
from woodlot.learn.auto.candidate import Candidate
from woodlot.learn.stopping import Scorer, by_other_folds

STEPS = 5  # the shares tried are multiples of one in this many
# Part of the model is shared equally, and the more so the fewer rows there are to judge by.
EVEN_ROWS, MIN_EVEN_PART = 100, 0.25
MAX_LOSS_RATIO = 1.15  # to the best preset's, beyond which a preset that the blend does not want is left out
MIN_ROWS_TO_LEAVE_OUT = 1000


def choose_shares(candidates: list[Candidate], scorer: Scorer) -> tuple[Array, list[Array]]:
    """Each preset's share; and each fold's held-out scores, blended as the other folds would have it."""
    counts = [each for each in product(range(STEPS + 1), repeat=len(candidates)) if sum(each) == STEPS]
    blends, scores = (
        np.array(counts) / STEPS,
        [np.array(own) for own in zip(*(each.stopper.scores for each in candidates), strict=True)],
    )
    losses = np.array([scorer.losses([_mix(blend, own) for own in scores]) for blend in blends])
    n_rows = sum(len(fold.test) for fold in scorer.folds)
    by_fold = [_settle(blends, own, n_rows) for own in by_other_folds(losses).T]
    return _settle(blends, losses.sum(axis=1), n_rows), list(map(_mix, by_fold, scores))


def _settle(blends: Array, losses: Array, n_rows: int) -> Array:
    best, alone = blends[np.argmin(losses)], losses[blends.argmax(axis=0)]
    is_kept = (best > 0) | (alone <= MAX_LOSS_RATIO * alone.min()) | (n_rows < MIN_ROWS_TO_LEAVE_OUT)
    even = min(max((EVEN_ROWS / n_rows) ** 0.5, MIN_EVEN_PART), 1)
    return np.asarray((1 - even) * best + even * is_kept / is_kept.sum())


def _mix(shares: Array, scores: Array) -> Array:
    return np.asarray((shares[:, None, None] * scores).sum(axis=0))
