"""A booster's own loss as a score, where it is not the squared error or log loss that every model reports."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from woodlot.compute.jit import Array
from woodlot.learn.boost.losses import HUBER, QUANTILE, TWEEDIE, Loss, loss_for, row_losses
from woodlot.learn.params import BoostingParams, Params

Objective = Loss

DEFINING = ("loss", "quantile", "alpha", "tweedie_variance_power")
# The kernels minimise half of these, and the usual figure is the whole.
DOUBLED = ("absolute_error", "poisson", "gamma", "tweedie")


def objective_of(params: Params) -> Objective | None:
    loss = None
    if isinstance(params, BoostingParams) and params.loss != "log_loss":
        loss = loss_for(params, n_classes=0)
    return loss if loss and loss.kind in (HUBER, QUANTILE, TWEEDIE) else None


def recorded_objective(params: Mapping[str, Any]) -> Objective | None:
    """From the `params` of a version that was trained here."""
    return objective_of(BoostingParams.model_validate({name: params.get(name) for name in DEFINING}))


def mean_objective(objective: Objective, target: Array, predictions: Array, weight: Array) -> float | None:
    """None where a deviance is undefined: for negative targets, and for zeros under gamma's."""
    if objective.kind == TWEEDIE:
        if target.min() < 0 or (target.min() == 0 and objective.shape == 2):
            return None
        predictions = np.log(np.maximum(predictions, np.finfo(float).tiny))
    with np.errstate(over="ignore"):
        mean = float(np.average(row_losses(objective, predictions[None], target), weights=weight))
    return mean * (2 if objective.name in DOUBLED else 1) if math.isfinite(2 * mean) else None
