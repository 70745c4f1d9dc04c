"""Score a stored model on another table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ml.assess.curve import MAX_CURVE_ROWS, trace_curve
from ml.assess.metrics import Outcomes, check_magnitudes
from ml.assess.objective import Objective
from ml.assess.report import Report, make_report
from ml.assess.validation import best_constant
from ml.compute.jit import Array
from ml.errors import InputError, Notice
from ml.learn.folds import sample
from ml.model.model import Model
from ml.predict.predictor import Predictor
from ml.table.cells import Label
from ml.table.encode import Encoded, Encoder
from ml.table.schema import Schema
from ml.table.table import Table
from ml.table.target import encode_target, read_weights


class Truth(NamedTuple):
    """The rows of a table that have a target and a weight above 0."""

    rows: Array
    target: Array
    weight: Array
    notices: list[Notice]


def read_truth(
    schema: Schema, classes: tuple[Label, ...] | None, table: Table, target_name: str, weight_name: str | None
) -> Truth:
    """Refuses whatever can be refused without reading every feature."""
    for column in schema.columns:
        table.require(column.name, "a feature of the model")
    if retyped := [column for column in schema.columns if table.types[column.name] != column.type]:
        _encode(Schema(columns=tuple(retyped), missing=schema.missing, decimal=schema.decimal), table)
    target = encode_target(table, target_name, classes)
    weight = np.ones(table.n_rows) if weight_name is None else read_weights(table, weight_name)
    is_kept = weight[target.rows] > 0
    if not is_kept.any():
        raise InputError("bad_weight", f"Every row that has a target has a {weight_name!r} of 0.")
    truth = Truth(target.rows[is_kept], target.values[is_kept], weight[target.rows[is_kept]], target.notices)
    check_magnitudes(target_name, truth.target, truth.weight)
    return truth


def evaluate(
    model: Model,
    table: Table,
    truth: Truth,
    n_threads: int,
    report: Callable[[float], None],
    objective: Objective | None = None,
) -> tuple[Report, list[Notice]]:
    """The baseline is the best constant for this table, as in the definition of R²."""
    encoded = _encode(model.schema, table)
    matrix, notices = encoded.matrix, encoded.notices
    report(0.3)
    outcomes = Outcomes(truth.target, Predictor(model).predict(matrix, n_threads)[truth.rows], truth.weight)
    report(0.8)
    constant = best_constant(truth.target, truth.weight, model.classes, objective)
    baseline = outcomes._replace(predictions=constant.repeat(len(truth.rows), axis=0))
    traced = sample(len(truth.rows), MAX_CURVE_ROWS)
    curve = trace_curve(model, matrix[truth.rows[traced]], truth.target[traced], truth.weight[traced])
    return make_report("dataset", [outcomes], baseline, model.classes, curve, objective), [
        *truth.notices,
        *notices,
    ]


def _encode(schema: Schema, table: Table) -> Encoded:
    """Just as a request for predictions would be."""
    return Encoder(schema).frame(table.read([column.name for column in schema.columns]))
