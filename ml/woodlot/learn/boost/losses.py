"""What a booster minimises. A new loss is a class here, listed below, and its name in `LossName`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from woodlot.compute.jit import Array, Record, inner
from woodlot.compute.numeric import exp, sigmoid
from woodlot.learn.params import BoostingParams
from woodlot.learn.tasks import Regression, Task
from woodlot.trees.model import Link

SMALLEST_PRIOR = 1e-9  # for a class that a fold has no row of
TINY = np.finfo(float).tiny

Derivatives = Callable[[Record, Array, Array, Array, Array], None]


@dataclass(frozen=True)
class Loss:
    shape: float = 0.0  # the loss's one parameter, if it has any
    n_outputs: int = 1

    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()  # the parameters that give `shape`
    default_shape: ClassVar[float] = 0.0
    link: ClassVar[Link] = "identity"
    constant_hessian: ClassVar[bool] = False
    bounded_derivatives: ClassVar[bool] = False
    clips_residuals: ClassVar[bool] = False  # at their quantile `shape`, found anew for each tree
    # A rare class or count has hessians near 0, and Newton's step would overshoot without bound.
    max_step: ClassVar[float] = math.inf
    min_hessian: ClassVar[float] = 0.0  # in a leaf, relative to one row's weight
    is_standard: ClassVar[bool] = False  # whether the metrics of every model include it
    reported_factor: ClassVar[int] = 1  # 2 where `row_losses` gives half of the usual figure

    @classmethod
    def of(cls, params: BoostingParams) -> Self:
        return cls(next(filter(None, (getattr(params, name) for name in cls.options)), cls.default_shape))

    @property
    def leaf_quantile(self) -> float:
        """Above 0 if a leaf takes this quantile of its residuals, rather than Newton's step."""
        return 0.0

    @staticmethod
    def derivatives(plan: Record, scores: Array, target: Array, gradient: Array, hessian: Array) -> None:
        """Fill in the negative gradient and the hessian. It is compiled, so `shape` is in the `plan`."""
        raise NotImplementedError

    def best_constant(self, target: Array, weight: Array | None) -> Array:
        """The raw score of each output before the first tree."""
        if self.leaf_quantile:
            return np.quantile(target, [self.leaf_quantile], method="inverted_cdf", weights=weight)
        return Regression().best_constant(target, weight)

    def row_losses(self, raw_scores: Array, target: Array) -> Array:
        """Of raw scores shaped [n_outputs, n_rows]."""
        raise NotImplementedError

    def allows(self, target: float) -> bool:
        return True

    def usual_hessian(self, target: Array) -> float:
        """The scale of a row's hessian, where it depends on that of the targets."""
        return 1.0


class SquaredError(Loss):
    name = "squared_error"
    constant_hessian = is_standard = True

    @staticmethod
    @inner
    def derivatives(plan: Record, scores: Array, target: Array, gradient: Array, hessian: Array) -> None:
        limit = plan.residual_limit
        for row in range(len(scores)):
            gradient[row], hessian[row] = min(max(target[row] - scores[row], -limit), limit), 1.0

    def row_losses(self, raw_scores: Array, target: Array) -> Array:
        return np.asarray((target - raw_scores[0]) ** 2)


class Huber(Loss):
    """`shape` is the share of the residuals that is squared."""

    name, options, default_shape = "huber", ("alpha",), 0.9
    constant_hessian = clips_residuals = True
    leaf_quantile = 0.5
    derivatives = staticmethod(SquaredError.derivatives)

    def row_losses(self, raw_scores: Array, target: Array) -> Array:
        size = np.abs(target - raw_scores[0])
        squared_part = np.minimum(size, np.quantile(size, self.shape))
        return np.asarray(squared_part * (size - squared_part / 2))


class Quantile(Loss):
    name, default_shape = "quantile", 0.5
    options: ClassVar[tuple[str, ...]] = ("quantile", "alpha")
    constant_hessian = True

    @property
    def leaf_quantile(self) -> float:
        return self.shape

    @staticmethod
    @inner
    def derivatives(plan: Record, scores: Array, target: Array, gradient: Array, hessian: Array) -> None:
        # A row that is met exactly pulls neither way, or tied targets could leave nothing to split on.
        share = plan.shape
        for row in range(len(scores)):
            gradient[row] = share * (target[row] > scores[row]) + (share - 1) * (target[row] < scores[row])
            hessian[row] = 1.0

    def row_losses(self, raw_scores: Array, target: Array) -> Array:
        residual = target - raw_scores[0]
        return np.asarray(residual * (self.shape - (residual < 0)))


class AbsoluteError(Quantile):
    name, options, reported_factor = "absolute_error", (), 2


class Tweedie(Loss):
    """Half the deviance. `shape` is the variance power."""

    name, default_shape = "tweedie", 1.5
    options: ClassVar[tuple[str, ...]] = ("tweedie_variance_power",)
    link, max_step, reported_factor = "exp", 1.0, 2

    @staticmethod
    @inner
    def derivatives(plan: Record, scores: Array, target: Array, gradient: Array, hessian: Array) -> None:
        power = plan.shape
        for row in range(len(scores)):
            seen, expected = target[row] * exp((1 - power) * scores[row]), exp((2 - power) * scores[row])
            gradient[row], hessian[row] = seen - expected, (power - 1) * seen + (2 - power) * expected

    def best_constant(self, target: Array, weight: Array | None) -> Array:
        return _portable_log(np.array([max(np.average(target, weights=weight), TINY)]))

    def row_losses(self, raw_scores: Array, target: Array) -> Array:
        def integral(raw: Array, rate: float) -> Array:
            return np.exp(np.minimum(rate * raw, 700)) / rate if rate else raw

        def loss(raw: Array) -> Array:
            return np.asarray(integral(raw, 2 - self.shape) - target * integral(raw, 1 - self.shape))

        return np.asarray(loss(raw_scores[0]) - loss(np.log(np.maximum(target, TINY))))

    def allows(self, target: float) -> bool:
        return target > 0 or (target == 0 and self.shape < 2)

    def usual_hessian(self, target: Array) -> float:
        return math.pow(target.mean(), 2 - self.shape)


class Poisson(Tweedie):
    name, options, default_shape = "poisson", (), 1.0


class Gamma(Tweedie):
    name, options, default_shape = "gamma", (), 2.0


class LogLoss(Loss):
    name = "log_loss"
    bounded_derivatives = is_standard = True
    max_step, min_hessian = 4.0, 1e-3

    def best_constant(self, target: Array, weight: Array | None) -> Array:
        totals = np.bincount(target.astype(np.intp), weight, max(2, self.n_outputs))
        return _portable_log(np.maximum(totals / totals.sum(), SMALLEST_PRIOR))


class BinaryLogLoss(LogLoss):
    link = "logistic"

    @staticmethod
    @inner
    def derivatives(plan: Record, scores: Array, target: Array, gradient: Array, hessian: Array) -> None:
        for row in range(len(scores)):
            probability = sigmoid(scores[row])
            gradient[row], hessian[row] = target[row] - probability, probability * (1 - probability)

    def best_constant(self, target: Array, weight: Array | None) -> Array:
        return np.diff(super().best_constant(target, weight))

    def row_losses(self, raw_scores: Array, target: Array) -> Array:
        wrong = raw_scores[0] * (1 - 2 * target)
        return np.asarray(np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong))))


class MulticlassLogLoss(LogLoss):
    link = "softmax"

    @staticmethod
    @inner
    def derivatives(plan: Record, scores: Array, target: Array, gradient: Array, hessian: Array) -> None:
        """`scores` are one class's probabilities, and not raw."""
        # Every class takes its step at once, so each takes a shorter one (Friedman, 2001).
        damping, output = plan.n_outputs / (plan.n_outputs - 1), float(plan.output)
        for row in range(len(scores)):
            gradient[row] = (1.0 if target[row] == output else 0.0) - scores[row]
            hessian[row] = damping * scores[row] * (1 - scores[row])

    def row_losses(self, raw_scores: Array, target: Array) -> Array:
        shifted = raw_scores - raw_scores.max(axis=0)
        true_score = shifted[target.astype(np.intp), np.arange(len(target))]
        return np.asarray(np.log(np.exp(shifted).sum(axis=0)) - true_score)


REGRESSION_LOSSES = SquaredError, AbsoluteError, Huber, Quantile, Poisson, Gamma, Tweedie
LOSSES: tuple[type[Loss], ...] = (*REGRESSION_LOSSES, BinaryLogLoss, MulticlassLogLoss)
OPTIONS = list(dict.fromkeys(name for loss in LOSSES for name in loss.options))
DERIVATIVES = list(dict.fromkeys(loss.derivatives for loss in LOSSES))


def loss_for(params: BoostingParams, task: Task) -> Loss:
    if task.n_classes:
        return (BinaryLogLoss if task.n_outputs == 1 else MulticlassLogLoss)(n_outputs=task.n_outputs)
    return next((loss for loss in REGRESSION_LOSSES if loss.name == params.loss), SquaredError).of(params)


def _portable_log(values: Array) -> Array:
    """The last bit of a logarithm depends on the CPU."""
    return np.asarray(np.round(np.log(values), 12))


def _dispatch(index: int) -> Derivatives:
    """A kernel cannot be handed a function, so it goes down `DERIVATIVES` to the place `plan.derivatives`."""
    if index == len(DERIVATIVES) - 1:
        return DERIVATIVES[index]
    own, others = DERIVATIVES[index], _dispatch(index + 1)

    @inner
    def differentiate(plan: Record, scores: Array, target: Array, gradient: Array, hessian: Array) -> None:
        if plan.derivatives == index:
            own(plan, scores, target, gradient, hessian)
        else:
            others(plan, scores, target, gradient, hessian)

    return differentiate


differentiate = _dispatch(0)
