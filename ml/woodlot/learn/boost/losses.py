"""What a booster minimises: each loss's best constant, its first two derivatives, and its value."""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, Record, inner
from woodlot.compute.numeric import exp, sigmoid
from woodlot.learn.params import BoostingParams
from woodlot.trees.model import Link

# Those up to QUANTILE have a hessian of 1. Poisson and gamma are Tweedie's powers 1 and 2.
SQUARED, HUBER, QUANTILE, TWEEDIE, BINARY, MULTICLASS = range(6)
LINKS: dict[int, Link] = {TWEEDIE: "exp", BINARY: "logistic", MULTICLASS: "softmax"}
SMALLEST_PRIOR = 1e-9  # for a class that a fold has no row of


class Loss(NamedTuple):
    name: str
    kind: int
    shape: float = 0.0  # the quantile, the share of residuals that Huber's loss squares, or Tweedie's power
    n_outputs: int = 1

    @property
    def link(self) -> Link:
        return LINKS.get(self.kind, "identity")


def loss_for(params: BoostingParams, n_classes: int) -> Loss:
    if n_classes:
        return Loss("log_loss", BINARY) if n_classes == 2 else Loss("log_loss", MULTICLASS, 0.0, n_classes)
    name = params.loss or "squared_error"
    kind, shape = {
        "squared_error": (SQUARED, 0.0),
        "absolute_error": (QUANTILE, 0.5),
        "huber": (HUBER, params.alpha or 0.9),
        "quantile": (QUANTILE, params.quantile or params.alpha or 0.5),
        "poisson": (TWEEDIE, 1.0),
        "gamma": (TWEEDIE, 2.0),
        "tweedie": (TWEEDIE, params.tweedie_variance_power or 1.5),
    }[name]
    return Loss(name, kind, shape)


def best_constant(loss: Loss, target: Array, weight: Array | None) -> Array:
    """The raw score of each output before the first tree."""
    if loss.kind == SQUARED:  # exact if all are equal
        return np.array([target[0] + np.average(target - target[0], weights=weight)])
    if loss.kind in (HUBER, QUANTILE):
        share = loss.shape if loss.kind == QUANTILE else 0.5
        return np.quantile(target, [share], method="inverted_cdf", weights=weight)
    if loss.kind == TWEEDIE:
        means = np.array([max(np.average(target, weights=weight), np.finfo(float).tiny)])
    else:
        totals = np.bincount(target.astype(np.intp), weight, max(2, loss.n_outputs))
        means = np.maximum(totals / totals.sum(), SMALLEST_PRIOR)
    logs = np.round(np.log(means), 12)  # the last bit of a logarithm depends on the CPU
    return np.asarray(np.diff(logs) if loss.kind == BINARY else logs)


@inner
def differentiate(plan: Record, scores: Array, target: Array, gradient: Array, hessian: Array) -> None:
    """Fill in the negative gradient and the hessian. `scores` are raw, or one class's probabilities."""
    kind, shape, limit, output = plan.loss, plan.shape, plan.huber_limit, float(plan.output)
    if kind in (SQUARED, HUBER):
        for row in range(len(scores)):
            gradient[row], hessian[row] = min(max(target[row] - scores[row], -limit), limit), 1.0
    elif kind == QUANTILE:
        # A row that is met exactly pulls neither way, or tied targets could leave nothing to split on.
        for row in range(len(scores)):
            gradient[row] = shape * (target[row] > scores[row]) + (shape - 1) * (target[row] < scores[row])
            hessian[row] = 1.0
    elif kind == TWEEDIE:
        for row in range(len(scores)):
            seen, expected = target[row] * exp((1 - shape) * scores[row]), exp((2 - shape) * scores[row])
            gradient[row], hessian[row] = seen - expected, (shape - 1) * seen + (2 - shape) * expected
    elif kind == BINARY:
        for row in range(len(scores)):
            probability = sigmoid(scores[row])
            gradient[row], hessian[row] = target[row] - probability, probability * (1 - probability)
    else:
        # Every class takes its step at once, so each takes a shorter one (Friedman, 2001).
        damping = plan.n_outputs / (plan.n_outputs - 1)
        for row in range(len(scores)):
            gradient[row] = (1.0 if target[row] == output else 0.0) - scores[row]
            hessian[row] = damping * scores[row] * (1 - scores[row])


def row_losses(loss: Loss, raw_scores: Array, target: Array) -> Array:
    """Of raw scores shaped [n_outputs, n_rows]. Tweedie's is half the deviance."""
    raw, residual = raw_scores[0], target - raw_scores[0]
    if loss.kind == SQUARED:
        losses = residual**2
    elif loss.kind == HUBER:
        squared_part = np.minimum(np.abs(residual), np.quantile(np.abs(residual), loss.shape))
        losses = squared_part * (np.abs(residual) - squared_part / 2)
    elif loss.kind == QUANTILE:
        losses = residual * (loss.shape - (residual < 0))
    elif loss.kind == TWEEDIE:
        exact = np.log(np.maximum(target, np.finfo(float).tiny))
        losses = _tweedie(loss.shape, raw, target) - _tweedie(loss.shape, exact, target)
    elif loss.kind == BINARY:
        wrong = raw * (1 - 2 * target)
        losses = np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))
    else:
        shifted = raw_scores - raw_scores.max(axis=0)
        losses = np.log(np.exp(shifted).sum(axis=0)) - shifted[target.astype(np.intp), np.arange(len(target))]
    return np.asarray(losses)


def _tweedie(power: float, raw: Array, target: Array) -> Array:
    def integral(rate: float) -> Array:
        return np.exp(np.minimum(rate * raw, 700)) / rate if rate else raw

    return np.asarray(integral(2 - power) - target * integral(1 - power))
