"""Keep a few extreme targets from hiding the signal in all the other rows.

Held-out squared error is then least for a model that has learnt nothing, so boosting would stop at once.
A mean is the sum of its parts' means, so the targets are split: trees predict what lies within the ordinary
rows' range, and a constant the rare excess over it. The model still predicts the mean of the whole.
"""

from dataclasses import replace

import numpy as np

from woodlot.compute.jit import Array
from woodlot.features.target import find_extremes
from woodlot.learn.auto.fit import fit_auto_ensemble
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset
from woodlot.learn.fit import Fit, HeldOut
from woodlot.learn.params import BoostingParams

CLEARLY_LESS = 0.95


def fit_despite_extremes(data: Dataset, params: BoostingParams, context: Context) -> Fit:
    """The auto ensemble. Extremes that the features foretell are left to its trees."""
    is_squared = not data.task.n_classes and params.loss in (None, "squared_error")
    if not is_squared or not len(extremes := find_extremes(data.target)):
        return fit_auto_ensemble(data, params, context)
    seconds = context.budget.seconds / 2
    whole = fit_auto_ensemble(data, params, context.stage(0, 0.5).at_most(seconds))
    in_parts = _fit_in_parts(
        data, np.delete(data.target, extremes), params, context.stage(0.5, 1).at_most(seconds)
    )
    scoring_weight = data.scoring_weight(params)

    def error(fit: Fit) -> float:
        squares = np.zeros(len(data))
        for rows, predictions in fit.held_out:
            squares[rows] = (predictions - data.target[rows]) ** 2
        return float(np.average(squares, weights=scoring_weight))

    return whole if error(whole) < CLEARLY_LESS * error(in_parts) else in_parts


def _fit_in_parts(data: Dataset, ordinary: Array, params: BoostingParams, context: Context) -> Fit:
    within = data.target.clip(ordinary.min(), ordinary.max())
    fit, excess = fit_auto_ensemble(replace(data, target=within), params, context), data.target - within

    def mean_excess(left_out: Array) -> float:
        weight = None if data.weight is None else np.delete(data.weight, left_out)
        return float(np.average(np.delete(excess, left_out), weights=weight))

    model = replace(fit.model, base=fit.model.base + mean_excess(np.empty(0, np.intp)))
    held_out = [HeldOut(rows, predictions + mean_excess(rows)) for rows, predictions in fit.held_out]
    return Fit(model, fit.chosen, held_out)  # without a loss curve, which would be of one part alone
