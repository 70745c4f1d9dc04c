"""One step of boosting: grow a tree on the loss's derivatives, and add it to the raw scores."""

from typing import NamedTuple

import numpy as np

from ml.compute.draws import random_fraction
from ml.compute.jit import Array, kernel
from ml.compute.machine import signed
from ml.compute.threads import over_ranges
from ml.grow.binning import Codes
from ml.grow.dense import COUNT_BITS
from ml.grow.grower import Grower, Limits
from ml.grow.state import CELL, COUNT, SUM, WEIGHT, Blocks
from ml.learn.losses import SQUARED_ERROR, differentiate
from ml.learn.params import BoostingParams
from ml.model.trees import Trees

MIN_ROWS_PER_THREAD = 25_000  # for the passes over the rows, which Python hands out
MIN_HESSIAN = 1e-3  # in a leaf, relative to one row's weight
MAX_LOG_ODDS_STEP = 4.0  # a rare class has hessians near 0, and Newton's step would overshoot without bound
MAX_EVEN_WEIGHT_RATIO = 8
MIN_LEVEL_ROWS = 10
COVER = 3  # the word of a leaf's sums that holds its weight


class Problem(NamedTuple):
    """What all the trees of a booster share."""

    codes: Codes
    blocks: Blocks
    limits: Limits
    params: BoostingParams
    loss: int
    n_outputs: int
    target: Array
    weight: Array  # empty when all are 1


class Precision(NamedTuple):
    """The largest integers that a row's derivatives are scaled to, and where they lie in its word."""

    gradient: float
    hessian: float
    sum_shift: int
    n_words: int


def choose_precision(problem: Problem) -> Precision:
    """As many bits as fit. Rounding can only move a split, since the leaves' values are summed afresh."""
    n_rows, weight = len(problem.target), problem.weight
    is_dense = len(problem.blocks.features) > 0
    room = 2.0 ** ((50 if is_dense else 61) - n_rows.bit_length())
    if problem.loss == SQUARED_ERROR and not len(weight):  # every hessian is 1
        return Precision(min(room, 2.0**24 - 2) if is_dense else room, 1.0, 2 * COUNT_BITS, 1)
    is_even = not len(weight) or weight.max() <= MAX_EVEN_WEIGHT_RATIO * np.median(weight)
    if is_dense and is_even and problem.loss != SQUARED_ERROR:  # the derivatives of log loss are bounded
        return Precision(4094.0, 4094.0, 38, 1)
    return Precision(room, min(room, 2.0**36) if is_dense else room, 63, 2)


class Stepper:
    """Owns the memory for one tree at a time."""

    def __init__(self, problem: Problem, n_threads: int) -> None:
        self.problem, self.precision = problem, choose_precision(problem)
        n_rows, weight = len(problem.target), problem.weight
        self.n_threads = max(1, min(n_threads, n_rows // MIN_ROWS_PER_THREAD))
        self.gradient, self.hessian = np.empty(n_rows), np.empty(n_rows)
        self.max_weight = float(weight.max()) if len(weight) else 1.0
        self.mean_weight = float(weight.mean()) if len(weight) else 1.0
        self.grower = Grower(problem.codes, problem.blocks, problem.limits, n_threads, self.precision.n_words)
        self.grower.configure(
            weight_shift=COUNT_BITS,
            sum_shift=self.precision.sum_shift,
            min_rows_level=min(MIN_LEVEL_ROWS, problem.limits.min_rows_leaf),
            min_gain=5 if self.precision.hessian == 1 else 0,
            has_passengers=True,
        )

    def step(self, key: int, in_sample: Array, output: int, scores: Array, raw_score: Array) -> Trees:
        """Fit a tree to the rows in the sample, and add it to `raw_score` for all. See `differentiate`."""
        problem, grower, n_rows = self.problem, self.grower, len(raw_score)
        grower.in_sample[:] = in_sample

        def derive(start: int, stop: int) -> tuple[float, float]:
            arrays = scores, problem.target, problem.weight, self.gradient, self.hessian
            return differentiate(
                problem.loss, output, problem.n_outputs, *(array[start:stop] for array in arrays)
            )

        gradients, hessians = zip(*over_ranges(derive, n_rows, self.n_threads), strict=True)
        # Below these floors nothing is left to learn, and the scales would overflow.
        largest = max(*gradients, 1e-140), max(*hessians, 1e-12 * self.mean_weight)
        gain_unit = self._quantise(key, *largest)
        n_leaves = grower.grow(key)
        value, cover, n_samples = self._leaves(n_leaves, *largest)
        over_ranges(
            lambda a, b: _add_leaves(value, grower.leaf_of_row[a:b], raw_score[a:b]), n_rows, self.n_threads
        )
        return grower.tree(value[:, None], cover, n_samples, gain_unit, output)

    def _quantise(self, key: int, max_gradient: float, max_hessian: float) -> float:
        """Give the grower its integers, and return the true size of one unit of its gain."""
        grower, precision = self.grower, self.precision
        scales = precision.gradient / max_gradient, precision.hessian / max_hessian
        # Few bits are rounded up or down at random, so that the errors cancel in a sum.
        dither = float(len(self.problem.blocks.features) > 0)

        def pack(start: int, stop: int) -> tuple[int, int]:
            outputs = grower.words, grower.statistics
            rounding = dither, 2.0**15 / precision.gradient, 2.0**30 / precision.hessian
            rows = precision.sum_shift, start, stop
            return _pack(self.gradient, self.hessian, *scales, ~key, *rounding, *rows, *outputs)

        squares, hessians = map(sum, zip(*over_ranges(pack, len(self.gradient), self.n_threads), strict=True))
        grower.configure(
            l2=self.problem.params.l2_regularization * scales[1],
            min_weight_leaf=max(
                1.0, MIN_HESSIAN * self.mean_weight * scales[1] * (self.problem.loss != SQUARED_ERROR)
            ),
            noise=squares / max(hessians, 1) * precision.gradient**2 / precision.hessian,
        )
        return scales[1] / scales[0] / scales[0]

    def _leaves(self, n_leaves: int, max_gradient: float, max_hessian: float) -> tuple[Array, Array, Array]:
        problem, grower, params = self.problem, self.grower, self.problem.params
        room = 2.0 ** (62 - len(self.gradient).bit_length())
        scales = room / max_gradient, room / max_hessian, room / self.max_weight

        def sum_rows(start: int, stop: int) -> Array:
            sums = np.zeros((n_leaves, CELL), np.int64)
            rows = slice(start, stop)
            derivatives = self.gradient[rows], self.hessian[rows], problem.weight[rows]
            _sum_leaves(grower.leaf_of_row[rows], grower.in_sample[rows], *derivatives, *scales, sums)
            return sums

        sums, *others = over_ranges(sum_rows, len(self.gradient), self.n_threads)
        sums = sum(others, sums)
        hessian = np.maximum(sums[:, WEIGHT], 1) / scales[1] + params.l2_regularization
        value = sums[:, SUM] / scales[0] / hessian * params.learning_rate
        if problem.loss != SQUARED_ERROR:
            value = np.minimum(np.maximum(value, -MAX_LOG_ODDS_STEP), MAX_LOG_ODDS_STEP)
        cover = (
            np.maximum(sums[:, COVER], 1) / scales[2] if len(problem.weight) else sums[:, COUNT].astype(float)
        )
        return value, cover, sums[:, COUNT].astype(np.int32)


@kernel
def _pack(
    gradient: Array,
    hessian: Array,
    gradient_scale: float,
    hessian_scale: float,
    key: int,
    dither: float,
    square_scale: float,
    total_scale: float,
    sum_shift: int,
    start: int,
    stop: int,
    words: Array,
    statistics: Array,
) -> tuple[int, int]:
    """Round the derivatives into the grower's two forms. Returns Σ gradient² and Σ hessian, scaled."""
    squares = hessians = 0
    for row in range(np.uint64(start), np.uint64(stop)):
        offset = 0.5 + dither * (random_fraction(key, row) - 0.5)
        own_gradient, own_hessian = gradient[row] * gradient_scale, hessian[row] * hessian_scale
        squares += signed((own_gradient * square_scale) ** 2)
        hessians += signed(own_hessian * total_scale)
        total, weight = signed(np.floor(own_gradient + offset)), signed(own_hessian + offset)
        if words.shape[1]:
            words[0, row] = (weight << COUNT_BITS) + 1 + (0 if len(words) == 2 else total << sum_shift)
            if len(words) == 2:
                words[1, row] = total
        if len(statistics):
            statistics[row, COUNT], statistics[row, WEIGHT], statistics[row, SUM] = 1, weight, total
    return squares, hessians


@kernel
def _sum_leaves(
    leaf_of_row: Array,
    in_sample: Array,
    gradient: Array,
    hessian: Array,
    weight: Array,
    gradient_scale: float,
    hessian_scale: float,
    weight_scale: float,
    sums: Array,
) -> None:
    for row in range(len(leaf_of_row)):
        leaf, counts = leaf_of_row[row], signed(in_sample[row])
        sums[leaf, COUNT] += counts
        sums[leaf, WEIGHT] += counts * signed(hessian[row] * hessian_scale)
        sums[leaf, SUM] += counts * signed(gradient[row] * gradient_scale)
        if len(weight):
            sums[leaf, COVER] += counts * signed(weight[row] * weight_scale)


@kernel
def _add_leaves(value: Array, leaf_of_row: Array, raw_score: Array) -> None:
    for row in range(len(raw_score)):
        raw_score[row] += value[leaf_of_row[row]]
