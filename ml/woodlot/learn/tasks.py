"""What differs between predicting a number and predicting a class."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from woodlot.compute.jit import Array, inline
from woodlot.io.cells import Label


@dataclass(frozen=True)
class Regression:
    name = "regression"
    classes: ClassVar[None] = None
    n_classes, n_outputs = 0, 1
    criterion = "squared_error"

    def metric(self, is_averaged: bool) -> Literal["squared_error"]:
        return "squared_error"

    def best_constant(self, target: Array, weight: Array | None) -> Array:
        """Shaped like the prediction of one row. It is exact if all targets are equal."""
        return np.array([target[0] + np.average(target - target[0], weights=weight)])

    def forest_features(self, n_features: int) -> int:
        return math.ceil(n_features / 2)

    def stratify(self, order: Array, target: Array) -> Array:
        return order


@dataclass(frozen=True)
class Classification:
    """A target is the index of its class."""

    classes: tuple[Label, ...]
    name = "classification"
    criterion = "gini"

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_outputs(self) -> int:
        """Two classes share one output: the second one's."""
        return self.n_classes if self.n_classes > 2 else 1

    def metric(self, is_averaged: bool) -> Literal["brier", "log_loss"]:
        """What a learner minimises. Averaged leaves can be pure, which the log loss cannot bear."""
        return "brier" if is_averaged else "log_loss"

    def best_constant(self, target: Array, weight: Array | None) -> Array:
        totals = np.bincount(target.astype(np.intp), weight, self.n_classes)
        return np.array([totals / totals.sum()])

    def forest_features(self, n_features: int) -> int:
        return int(math.sqrt(n_features))

    def stratify(self, order: Array, target: Array) -> Array:
        """These rows, with each class's together."""
        return np.asarray(order[np.argsort(target[order].astype(np.uint16), kind="stable")])


Task = Regression | Classification


def task_of(classes: tuple[Label, ...] | None) -> Task:
    return Regression() if classes is None else Classification(classes)


@inline
def squared_error(sums: Array, n_trees: float, target: float) -> float:
    """Of one row's mean over these trees, given a sum for each output. For classes it is the Brier score."""
    total = 0.0
    for k in range(len(sums)):
        total += (sums[k] / n_trees - (target if len(sums) == 1 else 1.0 * (k == target))) ** 2
    return total
