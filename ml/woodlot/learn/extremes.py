"""Keep a few extreme targets from hiding the signal in all the other rows.

Held-out squared error is then least for a model that has learnt nothing, so boosting would stop at once.
"""

from dataclasses import replace

import numpy as np

from woodlot.features.target import find_extremes
from woodlot.learn.auto.fit import fit_auto_ensemble
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset
from woodlot.learn.fit import Fit
from woodlot.learn.params import BoostingParams

MAX_CLIPPED = 5  # rows; more are a part of the distribution, and its mean must count them
CLEARLY_LESS = 0.8


def fit_despite_extremes(data: Dataset, params: BoostingParams, context: Context) -> Fit:
    """The auto ensemble, with the extremes clipped if that helps other rows and nothing predicts them."""
    extremes = () if data.task.n_classes or params.loss else find_extremes(data.target)
    if not 0 < len(extremes) <= MAX_CLIPPED:
        return fit_auto_ensemble(data, params, context)
    is_ordinary = ~np.isin(np.arange(len(data)), extremes)
    low, high = float(data.target[is_ordinary].min()), float(data.target[is_ordinary].max())
    seconds, bounded = context.budget.seconds / 2, replace(data, target=data.target.clip(low, high))
    plain = fit_auto_ensemble(data, params, context.stage(0, 0.5).at_most(seconds))
    clipped = fit_auto_ensemble(bounded, params, context.stage(0.5, 1).at_most(seconds))

    def errors(fit: Fit) -> tuple[float, float]:
        """Of the ordinary held-out rows, and of them all."""
        squares = np.zeros(len(data))
        for rows, predictions in fit.held_out:
            squares[rows] = (predictions - data.target[rows]) ** 2
        squares *= 1 if data.weight is None else data.weight
        return squares[is_ordinary].sum(), squares.sum()

    (plain_ordinary, plain_all), (clipped_ordinary, clipped_all) = errors(plain), errors(clipped)
    if clipped_ordinary < CLEARLY_LESS * plain_ordinary and plain_all > CLEARLY_LESS * clipped_all:
        return replace(clipped, chosen=clipped.chosen | {"target_range": [low, high]})
    return plain
