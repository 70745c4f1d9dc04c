"""Predict rows by models that have not seen them. Each fold learns everything afresh, its bins included."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ml.assess.curve import MAX_CURVE_ROWS, LossCurve, average_curves, trace_curve
from ml.assess.metrics import Method, Outcomes
from ml.assess.report import Report, make_report
from ml.compute.jit import Array
from ml.learn.examples import Context, Examples, HeldOut
from ml.learn.folds import Fold, k_fold, sample
from ml.model.model import Model
from ml.predict.predictor import Predictor
from ml.table.encode import Encoder

Learner = Callable[[Examples, Context], Model]

PIECE_CELLS = 1 << 25  # encoded at a time
BASELINE_FOLDS = 5


class Estimate(NamedTuple):
    held_out: list[HeldOut]
    loss_curve: LossCurve | None = None
    is_out_of_bag: bool = False


def cross_predict(
    learn: Learner, examples: Examples, folds: list[Fold], context: Context, traces: bool
) -> Estimate:
    held_out, curves, weights = [], [], []
    for index, fold in enumerate(folds):
        model = learn(examples.take(fold.learn), context.stage(index / len(folds), (index + 1) / len(folds)))
        tested = examples.take(fold.test)
        predictions, curve = _predict(model, tested, context.n_threads, traces)
        held_out.append(HeldOut(fold.test, predictions))
        curves.append(curve)
        weights.append(len(tested) if tested.weight is None else tested.weight.sum())
    return Estimate(held_out, average_curves(curves, weights))


def _predict(model: Model, tested: Examples, n_threads: int, traces: bool) -> tuple[Array, LossCurve | None]:
    predictor, pieces, traced_pieces = Predictor(model), [], []
    is_traced = np.zeros(len(tested), bool)
    is_traced[sample(len(tested), MAX_CURVE_ROWS)] = traces
    for which, matrix in _encode_pieces(model, tested):
        pieces.append(predictor.predict(matrix, n_threads))
        traced_pieces.append(matrix.T[:, is_traced[which]])
    traced, columns = tested.take(is_traced), np.concatenate(traced_pieces, axis=1)
    curve = trace_curve(model, columns.T, traced.target, traced.weight) if traces else None
    return np.concatenate(pieces), curve


def _encode_pieces(model: Model, examples: Examples) -> Iterator[tuple[Array, Array]]:
    encoder, n_features = Encoder(model.schema), len(model.schema.features)
    for which in np.array_split(np.arange(len(examples)), len(examples) * n_features // PIECE_CELLS + 1):
        columns = np.empty((n_features, len(which)))
        for feature, values in encoder.features(examples.table, examples.rows[which]):
            columns[feature] = values
        yield which, columns.T


def outcomes_of(examples: Examples, held_out: list[HeldOut], weight: Array | None) -> list[Outcomes]:
    return [
        Outcomes.of(examples.target[tested], predictions, None if weight is None else weight[tested])
        for tested, predictions in held_out
    ]


def report_estimate(examples: Examples, estimate: Estimate) -> Report:
    method: Method = "cv" if len(estimate.held_out) > 1 else "holdout"
    method = "oob" if estimate.is_out_of_bag else method if examples.time is None else "time"
    folds = outcomes_of(examples, estimate.held_out, examples.weight)
    baseline = Outcomes.join(outcomes_of(examples, _predict_constants(examples, estimate), examples.weight))
    return make_report(method, folds, baseline, examples.classes, estimate.loss_curve)


def best_constant(examples: Examples) -> Array:
    """The mean, or the share of each class, shaped like the prediction of one row."""
    if examples.classes is None:
        first = examples.target[0]  # exact if all are equal
        return np.array([first + np.average(examples.target - first, weights=examples.weight)])
    totals = np.bincount(examples.target.astype(np.intp), examples.weight, len(examples.classes))
    return np.array([totals / totals.sum()])


def _predict_constants(examples: Examples, estimate: Estimate) -> list[HeldOut]:
    """The same rows, predicted by a constant that was learnt from the same other rows."""
    tests = [held_out.examples for held_out in estimate.held_out]
    if estimate.is_out_of_bag:  # Leaving one row out would always favour the classes it is not in.
        folds = k_fold(examples, BASELINE_FOLDS, seed=0)
        tests = [fold.test[np.isin(fold.test, tests[0])] for fold in folds]
    constants = []
    for test in tests:
        is_learnt = np.ones(len(examples), bool)
        is_learnt[test] = False
        if examples.time is not None:
            is_learnt = examples.time < examples.time[test].min()
        constants.append(HeldOut(test, best_constant(examples.take(is_learnt)).repeat(len(test), axis=0)))
    return constants
