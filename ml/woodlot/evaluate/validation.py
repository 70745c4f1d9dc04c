"""Predict rows by models that have not seen them. Each fold learns everything afresh, its bins included."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import ALONE, Peers, Result
from woodlot.evaluate.curve import MAX_CURVE_ROWS, LossCurve, average_curves, trace_curve
from woodlot.evaluate.learner import Estimate, Learner
from woodlot.evaluate.metrics import Method, Outcomes
from woodlot.evaluate.objective import Objective
from woodlot.evaluate.report import Report, make_report
from woodlot.features.rare import is_known
from woodlot.features.schema import Schema
from woodlot.io.cells import Label
from woodlot.learn.context import Context
from woodlot.learn.examples import Examples
from woodlot.learn.fit import HeldOut
from woodlot.learn.folds import Fold, k_fold, sample
from woodlot.learn.tasks import task_of
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel

MAX_ROWS_FOLD_PER_THREAD = 50_000  # beyond it one fit keeps the threads busy, with one copy of the rows
PIECE_CELLS = 1 << 23  # encoded at a time
BASELINE_FOLDS = 5
# A sample this large places any usual quantile of the errors well. Wide rows make it smaller.
MIN_KEPT_ROWS, MAX_KEPT_ROWS, KEPT_CELLS = 1000, 20_000, 1 << 20


class HeldOutRows(NamedTuple):
    """Rows with the predictions of models that had not seen them."""

    rows: Array  # ascending places in the dataset
    features: (
        Array  # [n_rows, n_features], encoded for the stored model, with the levels that their fold knew
    )
    target: Array  # for classes, the index
    predictions: Array  # as `Predictor.predict` gives them
    weight: Array


def cross_predict(
    learner: Learner, examples: Examples, folds: list[Fold], context: Context, traces: bool = False
) -> Estimate:
    """The folds share the context's threads, machines and time. With `traces` there is a loss curve."""
    at_once, progress = _folds_at_once(learner, examples, folds, context), [0.0] * len(folds)
    seconds = context.budget.seconds / max(1, count_turns(learner, examples, folds, context))
    machines, in_fold = (
        (context.peers, context.alone()) if learner.placement.one_per_machine else (ALONE, context)
    )
    in_fold = replace(in_fold, n_threads=context.n_threads // at_once, wants_estimate=False)

    def run(index: int) -> tuple[HeldOut, LossCurve | None, float]:
        def report(fraction: float, point: object = None) -> None:
            progress[index] = fraction
            context.report(sum(progress) / len(folds))

        fold, own = folds[index], replace(in_fold, report=report).at_most(seconds)
        model, tested = learner.fit(examples.take(fold.learn), own).model, examples.take(fold.test)
        predictions, curve = _predict(model, tested, own, traces)
        weight = len(tested) if tested.weight is None else tested.weight.sum()
        return HeldOut(fold.test, predictions), curve, weight

    results = list(machines.map(run, range(len(folds)), at_once))
    curve = average_curves([curve for _, curve, _ in results], [weight for *_, weight in results])
    return Estimate([held_out for held_out, *_ in results], curve)


def count_turns(learner: Learner, examples: Examples, folds: list[Fold], context: Context) -> int:
    """How many times as long as one fit the folds take."""
    return math.ceil(len(folds) / _folds_at_once(learner, examples, folds, context))


def _folds_at_once(learner: Learner, examples: Examples, folds: list[Fold], context: Context) -> int:
    is_small = len(examples) <= MAX_ROWS_FOLD_PER_THREAD and context.peers.size == 1
    return max(1, min(len(folds), context.n_threads)) if is_small and learner.placement.one_per_thread else 1


def _predict(
    model: TreeModel, tested: Examples, context: Context, traces: bool
) -> tuple[Array, LossCurve | None]:
    predictor, is_traced = Predictor(model), np.zeros(len(tested), bool)
    is_traced[sample(len(tested), MAX_CURVE_ROWS)] = traces

    def predict(which: Array, matrix: Array) -> tuple[Array, Array]:
        return predictor.predict(matrix, context.n_threads), matrix.T[:, is_traced[which]]

    pieces, traced_pieces = zip(*_in_pieces(predict, model, tested, context.peers), strict=True)
    traced, columns = tested.take(is_traced), np.concatenate(traced_pieces, axis=1)
    curve = trace_curve(model, columns.T, traced.target, traced.weight) if traces else None
    return np.concatenate(pieces), curve


def _in_pieces(
    use: Callable[[Array, Array], Result], model: TreeModel, examples: Examples, peers: Peers
) -> Iterator[Result]:
    """`use` is given some examples' indices and their encoded rows."""
    n_pieces = max(len(examples) * len(model.schema.features) // PIECE_CELLS + 1, peers.size)
    pieces = np.array_split(np.arange(len(examples)), min(n_pieces, len(examples)))
    return peers.map(lambda which: use(which, examples.take(which).encode(model.schema)), pieces, 1)


def outcomes_of(examples: Examples, held_out: list[HeldOut], weight: Array | None) -> list[Outcomes]:
    return [
        Outcomes.of(examples.target[tested], predictions, None if weight is None else weight[tested])
        for tested, predictions in held_out
    ]


def report_estimate(examples: Examples, estimate: Estimate, objective: Objective | None = None) -> Report:
    """One row's error is no estimate of fresh rows', and would tell its target, so heavy weights are cut."""
    method: Method = "cv" if len(estimate.held_out) > 1 else "holdout"
    method = "oob" if estimate.is_out_of_bag else method if examples.time is None else "time"
    method, tested = ("early_stopping", estimate.eval_set) if estimate.eval_set else (method, examples)
    folds = outcomes_of(tested, estimate.held_out, weight := tested.truncated_weight)
    constants = _predict_constants(replace(examples, weight=examples.truncated_weight), estimate, objective)
    baseline = Outcomes.join(outcomes_of(tested, constants, weight))
    return make_report(method, folds, baseline, examples.task.classes, estimate.loss_curve, objective)


def keep_held_out(model: TreeModel, examples: Examples, estimate: Estimate, peers: Peers) -> HeldOutRows:
    """All of them if they are few, and else a random sample."""
    indices, predictions = map(np.concatenate, zip(*estimate.held_out, strict=True))
    n_cells = len(model.schema.features) + predictions[0].size
    kept = sample(len(indices), min(MAX_KEPT_ROWS, max(MIN_KEPT_ROWS, KEPT_CELLS // n_cells)))
    kept = kept[np.argsort(indices[kept])]
    some = (estimate.eval_set or examples).take(indices[kept])
    features = np.concatenate(list(_in_pieces(lambda _, matrix: matrix, model, some, peers)))
    if not (estimate.eval_set or examples.fixed_schema or model.classes):
        _forget_levels(features, indices[kept], model.schema, examples, estimate)
    return HeldOutRows(some.rows, features, *Outcomes.of(some.target, predictions[kept], some.weight))


def _forget_levels(
    features: Array, kept: Array, schema: Schema, examples: Examples, estimate: Estimate
) -> None:
    """A row whose level was new to the model that predicted it tells of the errors on new levels."""
    tests = [test for test, _ in estimate.held_out]
    learnt = [None if estimate.is_out_of_bag else np.flatnonzero(_is_learnt(examples, own)) for own in tests]
    places = [np.flatnonzero(np.isin(kept, test, kind="table")) for test in tests]
    for index, feature in enumerate(schema.features):
        if (column := schema.columns[feature.column]).unseen_is_rare:
            codes = examples.table.coded(column.name, examples.rows).codes
            for learn, own in zip(learnt, places, strict=True):
                is_new = ~is_known(codes, examples.observations, learn, column.pools_rare)[kept[own]]
                features[own[is_new & ~np.isnan(features[own, index])], index] = column.unseen_code


def _is_learnt(examples: Examples, test: Array) -> Array:
    """Which rows the fold that tests on these has learnt from."""
    if examples.time is not None:
        return np.asarray(examples.time < examples.time[test].min())
    is_learnt = np.ones(len(examples), bool)
    is_learnt[test] = False
    return is_learnt


def best_constant(
    target: Array, weight: Array | None, classes: tuple[Label, ...] | None, objective: Objective | None = None
) -> Array:
    """The mean, a quantile, or the share of each class, shaped like the prediction of one row."""
    if objective and objective.link == "identity":
        return objective.best_constant(target, weight)
    return task_of(classes).best_constant(target, weight)


def _predict_constants(examples: Examples, estimate: Estimate, objective: Objective | None) -> list[HeldOut]:
    """The same rows, predicted by a constant that was learnt from the same other rows."""
    tests = [held_out.examples for held_out in estimate.held_out]
    if estimate.eval_set:
        constant = best_constant(examples.target, examples.weight, examples.task.classes, objective)
        return [HeldOut(test, constant.repeat(len(test), axis=0)) for test in tests]
    if estimate.is_out_of_bag:  # Leaving one row out would always favour the classes it is not in.
        folds = k_fold(examples, BASELINE_FOLDS, seed=0)
        tests = [fold.test[np.isin(fold.test, tests[0])] for fold in folds]
    constants = []
    for test in tests:
        learnt = examples.take(_is_learnt(examples, test))
        constant = best_constant(learnt.target, learnt.weight, learnt.task.classes, objective)
        constants.append(HeldOut(test, constant.repeat(len(test), axis=0)))
    return constants
