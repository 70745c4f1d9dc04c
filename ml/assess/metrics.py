"""Scores of predictions. Rows count by their weight, and a score that is undefined is None."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from ml.compute.jit import Array

SMALLEST_PROBABILITY = 1e-15  # a pure leaf that is wrong would make the log loss infinite

Method = Literal["oob", "holdout", "cv", "time"]


class BaseMetrics(BaseModel):
    method: Method = Field(description="How rows were kept from the model that predicted them.")
    n_rows: int = Field(description="The rows that were scored.")


class RegressionMetrics(BaseMetrics):
    rmse: float
    mae: float
    r2: float | None = Field(description="Null when the target is constant.")


class ClassificationMetrics(BaseMetrics):
    accuracy: float
    log_loss: float
    auc: float | None = Field(
        description="With many classes, the mean of each against the rest. Null for one."
    )


Metrics = RegressionMetrics | ClassificationMetrics


def measure(method: Method, target: Array, predictions: Array, weight: Array | None) -> Metrics:
    share = np.full(len(target), 1 / len(target)) if weight is None else weight / weight.sum()
    if predictions.ndim == 1:
        errors, centred = predictions - target, target - target[0]
        squared, variance = (
            (share * errors**2).sum(),
            (share * (centred - (share * centred).sum()) ** 2).sum(),
        )
        return RegressionMetrics(
            method=method,
            n_rows=len(target),
            rmse=math.sqrt(squared),
            mae=(share * np.abs(errors)).sum(),
            r2=1 - squared / variance if variance else None,
        )
    labels = target.astype(np.intp)
    present = np.flatnonzero(np.bincount(labels))
    areas = [
        _auc(labels == k, predictions[:, k], share)
        for k in present[int(predictions.shape[1] == 2) :]
        if len(present) > 1
    ]
    return ClassificationMetrics(
        method=method,
        n_rows=len(target),
        accuracy=np.average(predictions.argmax(axis=1) == labels, weights=weight),
        log_loss=(
            share * -np.log(np.maximum(predictions[np.arange(len(labels)), labels], SMALLEST_PROBABILITY))
        ).sum(),
        auc=sum(areas) / len(areas) if areas else None,
    )


def roc_curve(is_positive: Array, scores: Array, weight: Array) -> tuple[Array, Array]:
    """The false and true positive rates as the threshold falls through each distinct score."""
    order = np.argsort(-scores)
    ends = np.append(np.flatnonzero(np.diff(scores[order])), -1)
    false, true = (
        np.append(0, np.cumsum((weight * side)[order])[ends]) for side in (~is_positive, is_positive)
    )
    return false / false[-1], true / true[-1]


def _auc(is_positive: Array, scores: Array, weight: Array) -> float:
    false, true = roc_curve(is_positive, scores, weight)
    return float(np.trapezoid(true, false))
