"""A booster's own loss as a score, where it is not the squared error or log loss that every model reports."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from woodlot.compute.jit import Array
from woodlot.learn.boost.losses import OPTIONS, TINY, Loss, loss_for
from woodlot.learn.params import BoostingParams
from woodlot.learn.tasks import Regression

Objective = Loss

DEFINING = ("loss", *OPTIONS)


def objective_of(params: BoostingParams) -> Objective | None:
    loss = loss_for(params, Regression())
    return None if loss.is_standard else loss


def recorded_objective(params: Mapping[str, Any]) -> Objective | None:
    """From the `params` of a version that was trained here."""
    return objective_of(BoostingParams.model_validate({name: params.get(name) for name in DEFINING}))


def mean_objective(objective: Objective, target: Array, predictions: Array, weight: Array) -> float | None:
    """None where a deviance is undefined: for negative targets, and for zeros under gamma's."""
    if not objective.allows(target.min()):
        return None
    raw_scores = np.log(np.maximum(predictions, TINY)) if objective.link == "exp" else predictions
    with np.errstate(over="ignore"):
        mean = float(np.average(objective.row_losses(raw_scores[None], target), weights=weight))
    return mean * objective.reported_factor if math.isfinite(2 * mean) else None
