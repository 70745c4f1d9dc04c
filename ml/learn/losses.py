"""What a booster minimises: each loss's best constant, and its first two derivatives."""

import numpy as np

from ml.compute.jit import Array, inline, kernel
from ml.compute.machine import bits_to_float, float_to_bits
from ml.compute.numeric import sigmoid
from ml.model.model import Link

SQUARED_ERROR, BINARY_LOG_LOSS, MULTICLASS_LOG_LOSS = range(3)
LINKS: tuple[Link, ...] = ("identity", "logistic", "softmax")
SMALLEST_PRIOR = 1e-9  # for a class that a fold has no row of


def loss_for(n_classes: int) -> int:
    return {0: SQUARED_ERROR, 2: BINARY_LOG_LOSS}.get(n_classes, MULTICLASS_LOG_LOSS)


def best_constant(target: Array, weight: Array | None, n_classes: int) -> Array:
    """The raw score of each output before the first tree."""
    if not n_classes:
        return np.array(
            [target[0] + np.average(target - target[0], weights=weight)]
        )  # exact if all are equal
    totals = np.bincount(target.astype(np.intp), weight, n_classes)
    # Rounded, because the last bit of a logarithm depends on the CPU.
    logs = np.round(np.log(np.maximum(totals / totals.sum(), SMALLEST_PRIOR)), 12)
    return np.asarray(np.diff(logs) if n_classes == 2 else logs)


@kernel
def differentiate(
    loss: int,
    output: int,
    n_outputs: int,
    scores: Array,
    target: Array,
    weight: Array,
    gradient: Array,
    hessian: Array,
) -> tuple[float, float]:
    """Fill in the negative gradient and the hessian, and return the largest size of each.

    `scores` are raw, or for many classes the probabilities of class `output`. An empty `weight` means all 1.
    """
    if loss == SQUARED_ERROR:
        for row in range(len(scores)):
            gradient[row], hessian[row] = target[row] - scores[row], 1.0
    elif loss == BINARY_LOG_LOSS:
        for row in range(len(scores)):
            probability = sigmoid(scores[row])
            gradient[row], hessian[row] = target[row] - probability, probability * (1 - probability)
    else:
        # Every class takes its step at once, so each takes a shorter one (Friedman, 2001).
        damping = n_outputs / (n_outputs - 1)
        for row in range(len(scores)):
            gradient[row] = (1.0 if target[row] == output else 0.0) - scores[row]
            hessian[row] = damping * scores[row] * (1 - scores[row])
    for row in range(len(weight)):
        gradient[row] *= weight[row]
        hessian[row] *= weight[row]
    return _largest(gradient), _largest(hessian)


@inline
def _largest(values: Array) -> float:
    """Compared as integers, which order like positive floats and need no care for NaN, so it vectorises."""
    bits = 0
    for i in range(len(values)):
        bits = max(bits, float_to_bits(abs(values[i])))
    return float(bits_to_float(bits))


def mean_loss(loss: int, raw_scores: Array, target: Array, weight: Array) -> float:
    """Of raw scores shaped [n_outputs, n_rows]."""
    if loss == SQUARED_ERROR:
        losses = (target - raw_scores[0]) ** 2
    elif loss == BINARY_LOG_LOSS:
        wrong = raw_scores[0] * (1 - 2 * target)
        losses = np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))
    else:
        shifted = raw_scores - raw_scores.max(axis=0)
        losses = np.log(np.exp(shifted).sum(axis=0)) - shifted[target.astype(np.intp), np.arange(len(target))]
    return float((losses * weight).sum() / weight.sum())
