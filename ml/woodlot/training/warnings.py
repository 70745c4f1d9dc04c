"""Warnings about a trained model and the features it was given."""

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import Peers
from woodlot.errors import WarningMessage
from woodlot.evaluate.learner import Estimate
from woodlot.features.encode import Encoder
from woodlot.features.profile import feature_warnings
from woodlot.features.schema import Schema
from woodlot.learn.examples import Examples
from woodlot.learn.folds import sample
from woodlot.training.plan import Plan
from woodlot.trees.model import TreeModel

N_SUSPECTS = 2  # a column that gives the target away is among those that gain the most
MIN_SUSPECT_GAIN = 0.1  # of the model's
MIN_LEAK_ROWS, MAX_LEAK_ROWS = 50, 20_000
MAX_UNEXPLAINED = 0.01


def model_warnings(model: TreeModel, examples: Examples, peers: Peers) -> list[WarningMessage]:
    warnings = peers.divide(
        lambda own: feature_warnings(examples.table, own, examples.rows, examples.categorical),
        examples.columns,
    )
    if not model.trees.n_splits:
        message = (
            "The model has no split, so it predicts the same for every row. Either the features tell nothing "
            "about the target, or min_samples_leaf, min_samples_split or ccp_alpha is too high."
        )
        warnings.append(WarningMessage("constant_model", message))
    elif len(examples) >= MIN_LEAK_ROWS:
        warnings += _leak_warnings(model, examples)
    return warnings


def metrics_warnings(plan: Plan, estimate: Estimate) -> list[WarningMessage]:
    if plan.spec.validation.method == "none":
        return []
    if estimate.eval_set:
        message = (
            "The metrics are those of the dataset that stopped the training. Each fifth of it is scored at "
            "the round that the rest favour, but they are too good once you have used it to choose among "
            "many models."
        )
        return [WarningMessage("early_stopping_metrics", message)]
    if plan.learner.init_model and estimate.held_out:
        message = "The metrics and intervals hold only if the continued model had seen none of these rows."
        return [WarningMessage("continued_metrics", message)]
    if plan.learner.init_model:
        message = (
            "The continued model may have seen these rows, so none were held out. For metrics, give "
            'early_stopping without tune, or the validation method "cv" if all the rows are new to it.'
        )
        return [WarningMessage("no_metrics", message)]
    message = "There are too few rows to hold any out and measure the model."
    return [] if estimate.held_out else [WarningMessage("no_metrics", message)]


def _leak_warnings(model: TreeModel, examples: Examples) -> list[WarningMessage]:
    column_of = [feature.column for feature in model.features]
    gains = np.bincount(column_of, model.trees.gain_by_feature(len(column_of)))
    # Shuffled, or rows with equal values would be neighbours by their place in the file.
    some = examples.take(np.random.default_rng(0).permutation(sample(len(examples), MAX_LEAK_ROWS)))
    warnings = []
    for index in np.argsort(-gains)[:N_SUSPECTS]:
        column = model.schema.columns[index]
        if gains[index] >= MIN_SUSPECT_GAIN * gains.sum():
            schema = Schema(columns=(column,), missing=model.schema.missing)
            if _predicts_target(next(Encoder(schema).features(some.table, some.rows))[1], some):
                message = (
                    f"Column {column.name!r} alone predicts the target almost perfectly. If it will not be "
                    "known when you predict, the metrics are too good: name it in `ignore`."
                )
                warnings.append(WarningMessage("target_leak", message, column.name))
    return warnings


def _predicts_target(values: Array, examples: Examples) -> bool:
    """Whether rows that are neighbours in `values` differ in target far less than any two rows do."""

    def disagreement(target: Array) -> float:
        steps = np.diff(target)
        return float((steps != 0 if examples.task.n_classes else steps**2).sum())

    order = np.argsort(values, kind="stable")
    # Even a perfect feature has a step between each class and the next.
    unavoidable = max(0, examples.task.n_classes - 1)
    by_chance = disagreement(examples.target)
    if by_chance <= MIN_LEAK_ROWS // 5 * unavoidable:  # too few rows outside the largest class to tell
        return False
    return disagreement(examples.target[order]) - unavoidable < MAX_UNEXPLAINED * by_chance
