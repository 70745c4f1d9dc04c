"""From raw scores to predictions."""

import numpy as np

from woodlot.compute.jit import Array, kernel
from woodlot.compute.machine import unsigned
from woodlot.compute.numeric import LARGEST, exp, sigmoid
from woodlot.compute.threads import over_ranges
from woodlot.io.cells import Label
from woodlot.trees.model import Link

RUN = 256  # rows whose scores stay in the cache between loops
MIN_SCORES_PER_THREAD = 100_000


def to_predictions(raw_scores: Array, link: Link, classes: tuple[Label, ...] | None) -> Array:
    """[n_outputs, n_rows] becomes [n_rows] values, or [n_rows, n_classes] probabilities."""
    if classes is None and link == "identity":
        return np.asarray(raw_scores[0])
    raw_scores = np.ascontiguousarray(raw_scores)
    if classes is None:
        values = np.empty(raw_scores.shape[1])
        _values(raw_scores[0], link == "logistic", values)
        return values
    if len(raw_scores) == 1:
        both = np.empty((raw_scores.shape[1], 2))
        _two_classes(raw_scores[0], link == "logistic", both)
        return both
    if link == "softmax":
        raw_scores = softmax_columns(raw_scores, np.empty_like(raw_scores))
    return np.ascontiguousarray(raw_scores.T)


def softmax_columns(raw_scores: Array, out: Array, n_threads: int = 1) -> Array:
    n_threads = max(1, min(n_threads, raw_scores.size // MIN_SCORES_PER_THREAD))
    over_ranges(
        lambda start, stop: softmax_rows(raw_scores, start, stop, out, np.empty(RUN)), out.shape[1], n_threads
    )
    return out


@kernel
def _values(raw_score: Array, is_logistic: bool, values: Array) -> None:
    """The exp link stays finite and positive: it stops at e**±700."""
    for row in range(len(raw_score)):
        small = exp(-abs(raw_score[row]))
        values[row] = sigmoid(raw_score[row]) if is_logistic else 1 / small if raw_score[row] > 0 else small


@kernel
def _two_classes(raw_score: Array, is_logistic: bool, both: Array) -> None:
    for row in range(len(raw_score)):
        second = sigmoid(raw_score[row]) if is_logistic else raw_score[row]
        both[row, 0], both[row, 1] = 1 - second, second


@kernel
def softmax_rows(raw_scores: Array, start: int, stop: int, out: Array, spare: Array) -> None:
    """The loops run along the rows, so that they vectorise."""
    for first in range(unsigned(start), unsigned(stop), unsigned(RUN)):
        n_rows = unsigned(min(RUN, stop - first))
        for i in range(n_rows):
            spare[i] = -LARGEST
        for k in range(len(out)):
            for i in range(n_rows):
                spare[i] = raw_scores[k, first + i] if raw_scores[k, first + i] > spare[i] else spare[i]
        for k in range(len(out)):
            for i in range(n_rows):
                out[k, first + i] = exp(raw_scores[k, first + i] - spare[i])
        for i in range(n_rows):
            spare[i] = 0.0
        for k in range(len(out)):
            for i in range(n_rows):
                spare[i] += out[k, first + i]
        for k in range(len(out)):
            for i in range(n_rows):
                out[k, first + i] /= spare[i]
