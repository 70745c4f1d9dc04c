"""All that is said about a model's predictions of rows it has not seen. Its size does not grow with them."""

import statistics

import numpy as np
from pydantic import BaseModel, Field

from woodlot.compute.jit import Array
from woodlot.evaluate.curve import LossCurve
from woodlot.evaluate.metrics import Method, Metrics, Outcomes, Scores, roc_curves, score
from woodlot.evaluate.objective import Objective
from woodlot.io.cells import Label
from woodlot.learn.folds import sample

MAX_LISTED_CLASSES = 100  # the confusion matrix grows with their square
ROC_POINTS, MIN_ROC_POINTS = 200, 20  # shared by all the curves; but at least this many each
RESIDUAL_POINTS, GRID_STEPS = 1_000, 256
QUANTILES = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)

LISTED_HELP = f"Null for regression, and beyond {MAX_LISTED_CLASSES} classes."


class RocCurve(BaseModel):
    positive_class: Label
    false_positive_rate: list[float]
    true_positive_rate: list[float]
    threshold: list[float | None] = Field(description="The least probability called positive; null for none.")


class Residuals(BaseModel):
    """Of the target minus the prediction."""

    mean: float
    std: float
    quantiles: dict[str, float] = Field(description='From "0", the least, to "1", the greatest.')
    sample: list[tuple[float, float]] = Field(
        description=f"`[prediction, residual]` for up to {RESIDUAL_POINTS:,} random rows, rounded for a plot."
    )


class Report(BaseModel):
    metrics: Metrics
    folds: list[Scores] = Field(description="Each fold's own scores. Empty without folds.")
    classes: list[Label] | None
    confusion_matrix: list[list[int | float]] | None = Field(
        None, description=f"Rows, or their weight, by true class and then predicted class. {LISTED_HELP}"
    )
    roc: list[RocCurve] | None = Field(None, description=f"Each class against the rest. {LISTED_HELP}")
    residuals: Residuals | None = Field(None, description="Null for classes.")
    loss_curve: LossCurve | None = Field(description="Null for one tree.")


def make_report(
    method: Method,
    folds: list[Outcomes],
    baseline: Outcomes,
    classes: tuple[Label, ...] | None,
    loss_curve: LossCurve | None,
    objective: Objective | None = None,
) -> Report:
    """The metrics are those of all the folds' rows together."""
    pooled = Outcomes.join(folds)
    by_fold = [score(fold, objective) for fold in folds] if len(folds) > 1 else []
    baseline_scores = score(baseline, objective).model_dump()
    if baseline_scores.get("auc") is not None:
        baseline_scores["auc"] = 0.5  # a constant ranks nothing, though each fold has its own
    metrics = score(pooled, objective).model_dump() | {"method": method, "n_rows": len(pooled.target)}
    metrics |= {"baseline": baseline_scores, "spread": _spread(by_fold)}
    report = Report.model_validate(
        {"metrics": metrics, "folds": by_fold, "classes": classes, "loss_curve": loss_curve}
    )
    if classes is None:
        report.residuals = _summarise_residuals(pooled)
    elif len(classes) <= MAX_LISTED_CLASSES:
        report.confusion_matrix, report.roc = _confusion_matrix(pooled), _thin_roc_curves(pooled, classes)
    return report


def _spread(folds: list[Scores]) -> dict[str, float | None] | None:
    if not folds:
        return None
    spread = {}
    for name in type(folds[0]).model_fields:
        defined = [value for fold in folds if (value := getattr(fold, name)) is not None]
        spread[name] = statistics.stdev(defined) if len(defined) > 1 else None
    return spread


def _summarise_residuals(outcomes: Outcomes) -> Residuals:
    residuals = outcomes.target - outcomes.predictions
    mean = outcomes.mean(residuals)
    quantiles = np.quantile(residuals, QUANTILES, weights=outcomes.uneven_weight, method="inverted_cdf")
    drawn = sample(len(residuals), RESIDUAL_POINTS)
    return Residuals(
        mean=mean,
        std=outcomes.mean((residuals - mean) ** 2) ** 0.5,
        quantiles=dict(zip(map(str, QUANTILES), quantiles.tolist(), strict=True)),
        sample=sorted(zip(_on_grid(outcomes.predictions[drawn]), _on_grid(residuals[drawn]), strict=True)),
    )


def _on_grid(values: Array) -> list[float]:
    """Fine enough for a plot. Exact pairs would add up to their rows' targets."""
    scale = np.ptp(values) or np.abs(values).max() or 1.0
    step = 2.0 ** np.ceil(np.log2(scale / GRID_STEPS))
    return list((np.round(values / step) * step).tolist())


def _confusion_matrix(outcomes: Outcomes) -> list[list[int | float]]:
    n_classes = outcomes.predictions.shape[1]
    cells = outcomes.labels * n_classes + outcomes.predictions.argmax(axis=1)
    totals: Array = np.bincount(cells, outcomes.uneven_weight, n_classes**2)
    return [row.tolist() for row in totals.reshape(n_classes, n_classes)]


def _thin_roc_curves(outcomes: Outcomes, classes: tuple[Label, ...]) -> list[RocCurve]:
    curves, thinned = roc_curves(outcomes), []
    for label, (false, true, thresholds) in curves.items():
        # Evenly spaced along the curve, from (0, 0) to (1, 1).
        marks = np.linspace(0, 2, max(MIN_ROC_POINTS, ROC_POINTS // len(curves)))
        kept = np.unique(np.searchsorted(false + true, marks))
        curve = RocCurve(
            positive_class=classes[label],
            false_positive_rate=false[kept].tolist(),
            true_positive_rate=true[kept].tolist(),
            threshold=[None, *thresholds[kept[1:] - 1].tolist()],
        )
        thinned.append(curve)
    return thinned
