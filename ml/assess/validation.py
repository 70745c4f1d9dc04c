"""Predict rows by models that have not seen them. Each fold learns everything afresh, its bins included."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ml.assess.metrics import Method, Metrics, measure
from ml.compute.jit import Array
from ml.learn.examples import Context, Examples, Fit, HeldOut
from ml.learn.folds import Fold
from ml.model.model import Model
from ml.predict.predictor import Predictor
from ml.table.encode import Encoder
from ml.table.table import Table

Learner = Callable[[Examples, Context], Fit]

PIECE_CELLS = 1 << 25  # encoded at a time


def cross_predict(learn: Learner, examples: Examples, folds: list[Fold], context: Context) -> list[HeldOut]:
    held_out = []
    for index, fold in enumerate(folds):
        stage = replace(context.stage(index / len(folds), (index + 1) / len(folds)), wants_estimate=False)
        model = learn(examples.take(fold.learn), stage).model
        predictions = predict_rows(model, examples.table, examples.rows[fold.test], context.n_threads)
        held_out.append(HeldOut(fold.test, predictions))
    return held_out


def predict_rows(model: Model, table: Table, rows: Array, n_threads: int) -> Array:
    predictor, encoder, n_features = Predictor(model), Encoder(model.schema), len(model.schema.features)
    pieces = []
    for piece in np.array_split(rows, len(rows) * n_features // PIECE_CELLS + 1):
        columns = np.empty((n_features, len(piece)))
        for feature, values in encoder.features(table, piece):
            columns[feature] = values
        pieces.append(predictor.predict(columns.T, n_threads))
    return np.concatenate(pieces)


def measure_held_out(method: Method, examples: Examples, held_out: list[HeldOut]) -> Metrics:
    tested, predictions = (np.concatenate(arrays) for arrays in zip(*held_out, strict=True))
    scored = examples.take(tested)
    return measure(method, scored.target, predictions, scored.weight)
