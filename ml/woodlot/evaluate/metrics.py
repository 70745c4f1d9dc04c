"""Scores of predictions. Rows count by their weight, and a score that is undefined is None."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from woodlot.compute.jit import Array
from woodlot.errors import InputError
from woodlot.evaluate.objective import Objective, mean_objective
from woodlot.learn.params import LossName

SMALLEST_PROBABILITY = 1e-15  # a pure leaf that is wrong would make the log loss infinite
# Squared errors and their squares must neither overflow nor vanish.
MAX_TARGET, MIN_SPREAD = 1e60, 1e-60
WEIGHT_RANGE = 1e-30, 1e30

Method = Literal["oob", "holdout", "cv", "time", "early_stopping", "dataset"]
LossMetric = LossName | Literal["brier"]

BASELINE_HELP = "The scores of always predicting the best constant, such as the mean or the classes' shares."
SHUFFLED_HELP = 'Where "auto" validation chose to look forward in time, the scores of shuffled folds.'
SPREAD_HELP = "The standard deviation of each score across the folds. Null without folds."


class RegressionScores(BaseModel):
    rmse: float
    mae: float
    r2: float | None = Field(description="Null when the target is constant.")
    loss: float | None = Field(
        None, description="The mean of a booster's `loss`, unless that is squared error."
    )


class ClassificationScores(BaseModel):
    accuracy: float
    log_loss: float
    auc: float | None = Field(description="With many classes, the mean of each against the rest. Null for 1.")


class Measurement(BaseModel):
    method: Method = Field(description="How rows were kept from the model that predicted them.")
    n_rows: int = Field(description="The rows that were scored.")


class RegressionMetrics(RegressionScores, Measurement):
    baseline: RegressionScores = Field(description=BASELINE_HELP)
    spread: RegressionScores | None = Field(description=SPREAD_HELP)
    shuffled: RegressionScores | None = Field(None, description=SHUFFLED_HELP)


class ClassificationMetrics(ClassificationScores, Measurement):
    baseline: ClassificationScores = Field(description=BASELINE_HELP)
    spread: ClassificationScores | None = Field(description=SPREAD_HELP)
    shuffled: ClassificationScores | None = Field(None, description=SHUFFLED_HELP)


Scores = RegressionScores | ClassificationScores
Metrics = RegressionMetrics | ClassificationMetrics


class Outcomes(NamedTuple):
    """What was true of some rows, and what was predicted."""

    target: Array  # float64; for classes, the index
    predictions: Array  # as `Predictor.predict` gives them
    weight: Array

    @classmethod
    def of(cls, target: Array, predictions: Array, weight: Array | None) -> "Outcomes":
        return cls(target, predictions, np.ones(len(target)) if weight is None else weight)

    @classmethod
    def join(cls, parts: list["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def is_regression(self) -> bool:
        return self.predictions.ndim == 1

    @property
    def labels(self) -> Array:
        return self.target.astype(np.intp)

    @property
    def uneven_weight(self) -> Array | None:
        """None if all are 1: counts then stay whole numbers, and a quantile needs no sort."""
        return None if (self.weight == 1).all() else self.weight

    @property
    def true_probability(self) -> Array:
        return np.asarray(self.predictions[np.arange(len(self.target)), self.labels])

    def mean(self, values: Array) -> float:
        return float((values * self.weight).sum() / self.weight.sum())


def _squared_error(outcomes: Outcomes) -> float:
    return outcomes.mean((outcomes.target - outcomes.predictions) ** 2)


def _r2(outcomes: Outcomes) -> float | None:
    centred = outcomes.target - outcomes.target[0]  # so that a constant has a variance of exactly 0
    variance, squared = outcomes.mean((centred - outcomes.mean(centred)) ** 2), _squared_error(outcomes)
    return 1 - squared / variance if variance and math.isfinite(squared / variance) else None


def _brier(outcomes: Outcomes) -> float:
    """Summed over the classes, except that of two only one counts."""
    n_classes = outcomes.predictions.shape[1]
    errors = outcomes.predictions - (outcomes.labels[:, None] == np.arange(n_classes))
    return outcomes.mean((errors**2).sum(axis=1)) / (2 if n_classes == 2 else 1)


def _auc(outcomes: Outcomes) -> float | None:
    areas = [np.trapezoid(true, false) for false, true, _ in roc_curves(outcomes).values()]
    return float(np.mean(areas)) if areas else None


# To report one more, add it here and as a field of its task's scores.
METRICS: dict[str, Callable[[Outcomes], Any]] = {
    "squared_error": _squared_error,
    "rmse": lambda rows: math.sqrt(_squared_error(rows)),
    "mae": lambda rows: rows.mean(np.abs(rows.target - rows.predictions)),
    "r2": _r2,
    "accuracy": lambda rows: rows.mean(rows.predictions.argmax(axis=1) == rows.labels),
    "log_loss": lambda rows: rows.mean(-np.log(np.maximum(rows.true_probability, SMALLEST_PROBABILITY))),
    "brier": _brier,
    "auc": _auc,
}


def score(outcomes: Outcomes, objective: Objective | None = None) -> Scores:
    scores = RegressionScores if outcomes.is_regression else ClassificationScores
    values = {name: METRICS[name](outcomes) for name in scores.model_fields if name in METRICS}
    return scores(**values | ({"loss": mean_objective(objective, *outcomes)} if objective else {}))


def roc_curves(outcomes: Outcomes) -> dict[int, tuple[Array, Array, Array]]:
    """For each class that occurs, or the second of two: false and true positive rates, and thresholds.

    The rates start at 0, so they have one entry more than there are thresholds.
    """
    present, curves = np.flatnonzero(np.bincount(outcomes.labels)).tolist(), {}
    for label in present[outcomes.predictions.shape[1] == 2 :] if len(present) > 1 else []:
        order = np.argsort(-outcomes.predictions[:, label])
        falling, is_positive = outcomes.predictions[order, label], outcomes.target[order] == label
        ends, weight = np.append(np.flatnonzero(np.diff(falling)), -1), outcomes.weight[order]
        false, true = (np.append(0, np.cumsum(weight * side)[ends]) for side in (~is_positive, is_positive))
        curves[label] = false / false[-1], true / true[-1], falling[ends]
    return curves


def check_magnitudes(target_name: str, target: Array, weight: Array | None) -> None:
    if np.abs(target).max() > MAX_TARGET:
        message = f"The target {target_name!r} has values beyond ±{MAX_TARGET:g}. Rescale it."
        raise InputError("bad_target", message)
    if 0 < np.ptp(target) < MIN_SPREAD:
        message = f"The values of the target {target_name!r} differ by less than {MIN_SPREAD:g}. Rescale it."
        raise InputError("bad_target", message)
    if weight is not None and not WEIGHT_RANGE[0] <= weight.min() <= weight.max() <= WEIGHT_RANGE[1]:
        message = "A weight must be 0, or between {:g} and {:g}. Rescale them.".format(*WEIGHT_RANGE)
        raise InputError("bad_weight", message)
