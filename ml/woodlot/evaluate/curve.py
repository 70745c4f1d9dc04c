"""The loss on unseen rows as trees are added."""

from itertools import pairwise

import numpy as np
from pydantic import BaseModel, Field

from woodlot.compute.jit import Array
from woodlot.evaluate.metrics import METRICS, LossMetric, Outcomes
from woodlot.learn.tasks import task_of
from woodlot.predict.links import to_predictions
from woodlot.predict.predictor import Predictor
from woodlot.predict.walk import add_by_walking
from woodlot.trees.model import TreeModel

MAX_CURVE_ROWS = 10_000  # of each fold; more would cost time and not change the shape
STAGES = sorted({int(step * 10**power) for power in range(7) for step in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8)})


class LossCurve(BaseModel):
    loss: LossMetric
    n_estimators: list[int] = Field(description="Trees of a forest, or rounds of a booster.")
    values: list[float]


def trace_curve(model: TreeModel, matrix: Array, target: Array, weight: Array | None) -> LossCurve | None:
    """Score encoded rows by ever more of the model. Each tree is walked once."""
    per_round = len(np.unique(model.trees.output))
    stages, loss = _stages(model.n_trees // per_round), _loss(model)
    if len(stages) == 1:
        return None
    # The faster layout for batches would take longer to build for each stage than these walks do.
    predictor = Predictor(model)
    walk, columns = predictor.walk, predictor.columns(matrix)
    sums, values = np.zeros((len(model.base), len(matrix))), []
    for start, stop in pairwise([0, *stages]):
        trees = slice(start * per_round, stop * per_round)
        add_by_walking(walk._replace(roots=walk.roots[trees], output=walk.output[trees]), columns, sums)
        raw_scores = sums / (stop * per_round if model.averaged else 1) + model.base[:, None]
        predictions = to_predictions(raw_scores, model.link, model.classes)
        values.append(METRICS[loss](Outcomes.of(target, predictions, weight)))
    return LossCurve(loss=loss, n_estimators=stages, values=values)


def thin_curve(model: TreeModel, losses: Array | None) -> LossCurve | None:
    """From a learner's own loss after every round, which is NaN while no row is held out."""
    if losses is None or len(losses) == 1:
        return None
    stages = sorted({*_stages(len(losses)), int(np.nanargmin(losses)) + 1})
    stages = [stage for stage in stages if not np.isnan(losses[stage - 1])]
    return LossCurve(loss=_loss(model), n_estimators=stages, values=[losses[stage - 1] for stage in stages])


def average_curves(curves: list[LossCurve | None], weights: list[float]) -> LossCurve | None:
    """A fold whose model has fewer trees than the others' stays at its last loss."""
    known = [(curve, weight) for curve, weight in zip(curves, weights, strict=True) if curve]
    if not known:
        return None
    stages = _stages(max(curve.n_estimators[-1] for curve, _ in known))
    by_fold = [np.interp(stages, curve.n_estimators, curve.values) for curve, _ in known]
    values = np.average(by_fold, axis=0, weights=[weight for _, weight in known])
    return LossCurve(loss=known[0][0].loss, n_estimators=stages, values=values.tolist())


def _loss(model: TreeModel) -> LossMetric:
    return task_of(model.classes).metric(is_averaged=model.link == "identity")


def _stages(n_rounds: int) -> list[int]:
    return [*(stage for stage in STAGES if stage < n_rounds), n_rounds]
