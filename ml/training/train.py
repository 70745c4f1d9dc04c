"""Train what a request asks for on all its rows, and measure it on rows that were held out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ml.assess.metrics import Method, Metrics
from ml.assess.validation import cross_predict, measure_held_out
from ml.errors import Notice
from ml.learn.boosting import fit_boosting
from ml.learn.examples import Context, Examples, Fit
from ml.learn.folds import Fold, cheap_folds, holdout, k_fold
from ml.learn.forest import fit_forest
from ml.learn.params import BaggingParams, BoostingParams, TreeParams
from ml.learn.tree import fit_tree
from ml.model.model import Model
from ml.table.table import Table
from ml.training.plan import plan_training
from ml.training.spec import Spec


@dataclass(frozen=True)
class Trained:
    model: Model
    params: dict[str, Any]  # the values really used
    metrics: Metrics | None
    notices: list[Notice]


def train(
    table: Table, spec: Spec, n_threads: int, report: Callable[[float], None] = lambda _: None
) -> Trained:
    plan = plan_training(table, spec)
    examples, params, notices = plan.examples, spec.params, plan.notices

    def learn(examples: Examples, context: Context) -> Fit:
        return fit(examples, params, context)

    estimates_itself = spec.validation.method in ("auto", "oob") and _has_own_estimate(spec, examples)
    folds = [] if estimates_itself else _folds(spec, examples)
    context, share = Context(n_threads, report, estimates_itself), len(folds) / (len(folds) + 1)
    held_out = cross_predict(learn, examples, folds, context.stage(0, share))
    final = learn(examples, context.stage(share, 1))
    held_out = final.held_out if estimates_itself else held_out

    metrics = None
    if held_out:
        is_out_of_bag = estimates_itself and isinstance(params, BaggingParams)
        method: Method = "time" if examples.time is not None else "cv" if len(held_out) > 1 else "holdout"
        metrics = measure_held_out("oob" if is_out_of_bag else method, examples, held_out)
    elif spec.validation.method != "none":
        notices.append(
            Notice("no_metrics", "There are too few rows to hold any out, so there are no metrics.")
        )
    if not len(final.model.trees.feature):
        message = (
            "The model has no split, so it predicts the same for every row. Either the features tell nothing "
            "about the target, or min_samples_leaf, min_samples_split or ccp_alpha is too high."
        )
        notices.append(Notice("constant_model", message))
    return Trained(final.model, params.model_dump() | final.chosen, metrics, notices)


def fit(examples: Examples, params: TreeParams | BaggingParams | BoostingParams, context: Context) -> Fit:
    if isinstance(params, TreeParams):
        return fit_tree(examples, params, context)
    if isinstance(params, BaggingParams):
        return fit_forest(examples, params, context)
    return fit_boosting(examples, params, context)


def _has_own_estimate(spec: Spec, examples: Examples) -> bool:
    if isinstance(spec.params, BaggingParams):  # a bootstrap sample cuts through groups and times
        return examples.group is None and examples.time is None
    return isinstance(spec.params, TreeParams) or spec.params.n_estimators is None


def _folds(spec: Spec, examples: Examples) -> list[Fold]:
    validation, seed = spec.validation, spec.params.random_state
    if validation.method == "none":
        return []
    if validation.method == "holdout":
        return holdout(examples, validation.fraction, seed)
    if validation.method in ("cv", "time"):
        return k_fold(examples, validation.folds, seed)
    return cheap_folds(examples, seed)
