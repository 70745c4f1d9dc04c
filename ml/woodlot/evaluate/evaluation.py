"""Score a stored model on another table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array
from woodlot.errors import InputError, WarningMessage
from woodlot.evaluate.curve import MAX_CURVE_ROWS, trace_curve
from woodlot.evaluate.metrics import Outcomes, check_magnitudes
from woodlot.evaluate.objective import Objective
from woodlot.evaluate.report import Report, make_report
from woodlot.evaluate.validation import best_constant
from woodlot.features.conform import conform_labelled
from woodlot.features.encode import Encoder
from woodlot.features.schema import Schema
from woodlot.features.target import encode_target, read_weights
from woodlot.io.cells import Label
from woodlot.io.table import Table
from woodlot.learn.folds import sample
from woodlot.trees.model import TreeModel


class Truth(NamedTuple):
    """The rows of a table that have a target and a weight above 0."""

    table: Table  # as the model reads it
    rows: Array
    target: Array
    weight: Array
    warnings: list[WarningMessage]


def read_truth(
    schema: Schema,
    classes: tuple[Label, ...] | None,
    table: Table,
    target_name: str,
    weight_name: str | None,
    others: Sequence[str] = (),
) -> Truth:
    """Refuses whatever can be refused without reading every feature. `others` are more columns to keep."""
    table, warnings = conform_labelled(table, schema, target_name, classes, weight_name, others)
    if retyped := [column for column in schema.columns if table.types[column.name] != column.type]:
        Encoder(schema.with_columns(retyped)).frame(table.read([column.name for column in retyped]))
    target = encode_target(table, target_name, classes)
    weight = np.ones(table.n_rows) if weight_name is None else read_weights(table, weight_name)
    is_kept = weight[target.rows] > 0
    if not is_kept.any():
        raise InputError("bad_weight", f"Every row that has a target has a {weight_name!r} of 0.")
    rows = target.rows[is_kept]
    truth = Truth(table, rows, target.values[is_kept], weight[rows], warnings + target.warnings)
    check_magnitudes(target_name, truth.target, truth.weight)
    return truth


def evaluate(
    model: TreeModel, matrix: Array, predictions: Array, truth: Truth, objective: Objective | None = None
) -> Report:
    """Of all a table's rows, encoded and predicted. The baseline is its best constant, as in R²."""
    outcomes = Outcomes(truth.target, predictions[truth.rows], truth.weight)
    constant = best_constant(truth.target, truth.weight, model.classes, objective)
    baseline = outcomes._replace(predictions=constant.repeat(len(truth.rows), axis=0))
    traced = sample(len(truth.rows), MAX_CURVE_ROWS)
    curve = trace_curve(model, matrix[truth.rows[traced]], truth.target[traced], truth.weight[traced])
    return make_report("dataset", [outcomes], baseline, model.classes, curve, objective)
