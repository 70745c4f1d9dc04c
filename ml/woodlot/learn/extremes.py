"""Keep a few extreme targets from hiding the signal in all the other rows.

Held-out squared error is then least for a model that has learnt nothing, so boosting would stop at once.
"""

from dataclasses import replace

import numpy as np

from woodlot.features.target import find_extremes
from woodlot.learn.auto.fit import fit_auto_ensemble
from woodlot.learn.examples import Context, Examples, Fit
from woodlot.learn.params import BoostingParams

MAX_CLIPPED = 5  # rows; more are a part of the distribution, and its mean must count them
CLEARLY_LESS = 0.8


def fit_despite_extremes(examples: Examples, params: BoostingParams, context: Context) -> Fit:
    """The auto ensemble, with the extremes clipped if that helps other rows and nothing predicts them."""
    extremes = () if examples.classes or params.loss else find_extremes(examples.target)
    if not 0 < len(extremes) <= MAX_CLIPPED:
        return fit_auto_ensemble(examples, params, context)
    is_ordinary = ~np.isin(np.arange(len(examples)), extremes)
    low, high = float(examples.target[is_ordinary].min()), float(examples.target[is_ordinary].max())
    if params.time_limit:
        params = params.model_copy(update={"time_limit": params.time_limit / 2})
    plain = fit_auto_ensemble(examples, params, context.stage(0, 0.5))
    tamed = replace(examples, target=examples.target.clip(low, high))
    clipped = fit_auto_ensemble(tamed, params, context.stage(0.5, 1))

    def errors(fit: Fit) -> tuple[float, float]:
        """Of the ordinary held-out rows, and of them all."""
        squares = np.zeros(len(examples))
        for rows, predictions in fit.held_out:
            squares[rows] = (predictions - examples.target[rows]) ** 2
        squares *= 1 if examples.weight is None else examples.weight
        return squares[is_ordinary].sum(), squares.sum()

    (plain_ordinary, plain_all), (clipped_ordinary, clipped_all) = errors(plain), errors(clipped)
    if clipped_ordinary < CLEARLY_LESS * plain_ordinary and plain_all > CLEARLY_LESS * clipped_all:
        return replace(clipped, chosen=clipped.chosen | {"target_range": [low, high]})
    return plain
