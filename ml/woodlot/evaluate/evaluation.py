"""Score a stored model on another table."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from woodlot.compute.jit import Array
from woodlot.errors import InputError, WarningMessage
from woodlot.evaluate.curve import MAX_CURVE_ROWS, trace_curve
from woodlot.evaluate.metrics import Metrics, Outcomes, check_magnitudes
from woodlot.evaluate.objective import Objective
from woodlot.evaluate.overlap import LearntRows, row_fingerprints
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

N_TRAINING_ROWS = "The dataset's rows that the model learnt from; null if that cannot be told."


class Evaluation(Report):
    metrics: Metrics | None = Field(description="Null if the model learnt from every row.")  # type: ignore[assignment]
    n_training_rows: int | None = Field(description=f"{N_TRAINING_ROWS} They are left out.")
    warnings: list[WarningMessage]


class Truth(NamedTuple):
    """The rows of a table that have a target and a weight above 0."""

    table: Table  # as the model reads it
    rows: Array
    target: Array
    weight: Array
    warnings: list[WarningMessage]

    def only(self, chosen: Array) -> Self:
        return self._replace(rows=self.rows[chosen], target=self.target[chosen], weight=self.weight[chosen])


class Unseen(NamedTuple):
    """The rows of a `Truth` that a model did not learn from. There may be none."""

    truth: Truth
    n_training_rows: int | None


def leave_out_learnt(
    schema: Schema, truth: Truth, learnt: LearntRows | None, is_training_file: bool
) -> Unseen:
    """`is_training_file` serves where the rows are not known. One workbook may hold both kinds of rows."""
    reading, n_rows, warnings = truth.table.header.reading, len(truth.rows), list(truth.warnings)
    is_learnt = np.zeros(n_rows, bool)
    if learnt:
        is_learnt = learnt.find(row_fingerprints(schema, truth.table, truth.rows, truth.target))
    elif is_training_file and not (reading and reading.guesses.format == "xlsx"):
        is_learnt[:] = True
    n_learnt = int(np.count_nonzero(is_learnt))
    if 0 < n_learnt < n_rows:
        message = f"Left out {n_learnt:,} of the {n_rows:,} rows, because the model learnt from them."
        warnings.append(WarningMessage("training_rows", message))
    if n_learnt < n_rows and not (learnt and learnt.is_complete):
        message = (
            "Whether the model learnt from these rows could not be checked, since a model's file does not "
            "record its training rows. Any that it did learn from flatter it."
        )
        warnings.append(WarningMessage("maybe_training_rows", message))
    return Unseen(
        truth.only(~is_learnt)._replace(warnings=warnings), n_learnt if learnt or n_learnt else None
    )


def nothing_to_score(unseen: Unseen, classes: list[Label] | None) -> Evaluation:
    message = (
        f"All {unseen.n_training_rows:,} rows are training rows, so none is left to score the model on. "
        "Give rows that it has not seen, or read its own `metrics`."
    )
    return Evaluation(
        metrics=None,
        folds=[],
        classes=classes,
        loss_curve=None,
        n_training_rows=unseen.n_training_rows,
        warnings=[*unseen.truth.warnings, WarningMessage("training_dataset", message)],
    )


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
    """`matrix` and `predictions` are of all the table's rows. The baseline is its best constant, as in R²."""
    outcomes = Outcomes(truth.target, predictions[truth.rows], truth.weight)
    constant = best_constant(truth.target, truth.weight, model.classes, objective)
    baseline = outcomes._replace(predictions=constant.repeat(len(truth.rows), axis=0))
    traced = sample(len(truth.rows), MAX_CURVE_ROWS)
    curve = trace_curve(model, matrix[truth.rows[traced]], truth.target[traced], truth.weight[traced])
    return make_report("dataset", [outcomes], baseline, model.classes, curve, objective)
