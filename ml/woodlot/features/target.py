"""The column to predict, and the weights of the rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import InputError, WarningMessage
from woodlot.features.levels import UNSEEN, Levels
from woodlot.io.cells import Label, bad_cell, first_true, row_number
from woodlot.io.table import Table, json_values

TaskName = Literal["regression", "classification"]

MAX_CLASSES = 1_000
# With more classes than this, most of them in one row each, the column is an identifier.
_MAX_SINGLE_CLASSES = 50
# A whole-number target with up to this many values may well be meant as classes.
_MAX_CODED_CLASSES = 20
_MAX_NAMED_ROWS = 5
# A target is extreme when its square, about the median, is this many times the sum of the ordinary rows'.
_EXTREME_RATIO = 100
# All rows are ordinary but the farthest few, or one in so many.
_FEW_ROWS, _ROWS_PER_EXTREME, _MIN_ORDINARY_ROWS = 5, 500, 20


@dataclass(frozen=True)
class Target:
    task: TaskName
    classes: tuple[Label, ...] | None  # sorted, in the column's own type
    rows: NDArray[np.int64]  # the rows that are kept and have a target
    values: NDArray[np.float64]  # for each of `rows` the value, or the index of its class
    warnings: list[WarningMessage]


def read_target(
    table: Table, name: str, task: TaskName | None = None, keep: NDArray[np.bool_] | None = None
) -> Target:
    series, rows, warnings = _present(table, name, keep)
    if task is None:
        task = _infer_task(series, warnings) if table.types[name] == "numeric" else "classification"
    if task == "regression":
        values = _numbers(series, rows)
        return Target(task, None, rows, values, warnings + _extreme_warnings(name, rows, values))
    classes = _classes(series)
    return Target(task, classes, rows, Levels(classes).codes(series), warnings)


def encode_target(table: Table, name: str, classes: tuple[Label, ...] | None) -> Target:
    """The target of a table to evaluate on, in terms of a trained model's classes."""
    series, rows, warnings = _present(table, name, None)
    if classes is None:
        return Target("regression", None, rows, _numbers(series, rows), warnings)
    codes = Levels(classes).codes(series)
    if not (known := codes > UNSEEN).all():
        index = int(np.argmin(known))
        problem = "is not one of the model's classes. Correct the value, or leave the row out."
        raise bad_cell(row_number(rows[index]), name, series[index], problem, "unknown_class")
    return Target("classification", classes, rows, codes, warnings)


def read_weights(table: Table, name: str) -> NDArray[np.float64]:
    table.require(name, "the weight")
    if table.types[name] not in ("numeric", "boolean"):
        raise InputError("bad_weight", f"The weight {name!r} must be numeric, but is {table.types[name]}.")
    weights = table.column(name).cast(pl.Float64)
    if (row := first_true(~(weights.is_finite() & (weights >= 0)).fill_null(False))) is not None:
        problem = "is not a weight. Every row needs a finite one of 0 or more."
        raise bad_cell(row_number(row), name, weights[row], problem, "bad_weight")
    if not (weights > 0).any():
        raise InputError("bad_weight", f"Every weight in {name!r} is 0, which leaves no row to learn from.")
    return weights.to_numpy(writable=True)


def find_extremes(values: NDArray[np.float64]) -> NDArray[np.intp]:
    """The positions of a few values that drown out the others, if those vary at all. The farthest is last."""
    n_ordinary = len(values) - max(_FEW_ROWS, len(values) // _ROWS_PER_EXTREME)
    if n_ordinary < _MIN_ORDINARY_ROWS:
        return np.empty(0, np.intp)
    with np.errstate(over="ignore", invalid="ignore"):  # Targets that large are refused later.
        squares = (values - np.median(values[:: 1 + len(values) // 1_000])) ** 2
        ordinary = np.partition(squares, n_ordinary)[:n_ordinary].sum()
        found = np.flatnonzero(squares > _EXTREME_RATIO * (ordinary or np.inf))
    return found[np.argsort(squares[found], kind="stable")]


def _extreme_warnings(
    name: str, rows: NDArray[np.int64], values: NDArray[np.float64]
) -> list[WarningMessage]:
    if not len(found := find_extremes(values)):
        return []
    named = [f"row {rows[index] + 1} has {values[index]:g}" for index in found[::-1][:_MAX_NAMED_ROWS]]
    more = f", and {len(found) - len(named):,} more are as far out" if len(found) > len(named) else ""
    message = (
        f"In {name!r}, {', '.join(named)}{more}. Such values outweigh all the others in a squared error, and "
        "predictions average to a mean that counts them. Correct them if they are mistakes, or boost with "
        'the loss "huber" to predict a typical row.'
    )
    return [WarningMessage("extreme_target", message, name)]


def _present(
    table: Table, name: str, keep: NDArray[np.bool_] | None
) -> tuple[pl.Series, NDArray[np.int64], list[WarningMessage]]:
    table.require(name, "the target")
    if table.types[name] == "datetime":
        message = f"The target {name!r} holds dates. Predict a number instead, such as the days until then."
        raise InputError("bad_target", message)
    series = table.column(name)
    wanted = np.ones(table.n_rows, bool) if keep is None else keep
    rows = np.flatnonzero(wanted & series.is_not_null().to_numpy() if series.has_nulls() else wanted)
    if not len(rows):
        raise InputError("bad_target", f"No row has a value for the target {name!r}.")
    warnings = []
    if n_dropped := np.count_nonzero(wanted) - len(rows):
        message = f"Left out {n_dropped:,} of the rows, where the target {name!r} is missing."
        warnings.append(WarningMessage("missing_target", message, name))
    return series if len(rows) == len(series) else series.gather(rows), rows, warnings


def _infer_task(series: pl.Series, warnings: list[WarningMessage]) -> TaskName:
    # The first rows nearly always show a continuous target for what it is, which saves counting all.
    if series.head(1_000).n_unique() > _MAX_CODED_CLASSES:
        return "regression"
    distinct = series.unique().to_numpy()
    if len(distinct) == 2:
        return "classification"
    if 2 < len(distinct) <= _MAX_CODED_CLASSES and (distinct == np.floor(distinct)).all():
        message = (
            f"The target {series.name!r} has only {len(distinct)} values, all whole, and is predicted as a "
            'number. If they are classes, set task to "classification".'
        )
        warnings.append(WarningMessage("integer_target", message, series.name))
    return "regression"


def _numbers(series: pl.Series, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    numbers = series.cast(pl.Float64, strict=False)
    if (index := first_true(~numbers.is_finite().fill_null(False))) is not None:
        problem = "is not a finite number, which regression needs of its target."
        raise bad_cell(row_number(rows[index]), series.name, series[index], problem, "bad_target")
    return numbers.to_numpy(writable=True)


def _classes(series: pl.Series) -> tuple[Label, ...]:
    distinct = series.unique()
    start = f"The target {series.name!r} has"
    advice = 'Choose another column, or set task to "regression" if it is a quantity.'
    if len(distinct) == 1:
        raise InputError("one_class", f"{start} only one class, {distinct[0]!r}. At least two are needed.")
    if len(distinct) > _MAX_SINGLE_CLASSES and (series.unique_counts() == 1).sum() > len(distinct) / 2:
        message = f"{start} {len(distinct):,} classes, most with one row, like an identifier. {advice}"
        raise InputError("identifier_target", message)
    if len(distinct) > MAX_CLASSES:
        message = f"{start} {len(distinct):,} classes, and the limit is {MAX_CLASSES:,}. {advice}"
        raise InputError("too_many_classes", message)
    if distinct.dtype.is_float() and distinct.is_infinite().any():
        raise InputError("bad_target", f"{start} an infinite value, which cannot be a class.")
    return tuple(json_values(distinct.sort()))
