"""Check a request against its table. Whatever can be refused before training is refused here."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ml.assess.metrics import check_magnitudes
from ml.assess.tuning import check_tune
from ml.compute.jit import Array
from ml.errors import InputError, Notice
from ml.learn.checks import check_params
from ml.learn.examples import Examples
from ml.learn.memory import available_memory, check_memory
from ml.learn.params import MAX_TREES, BaggingParams, BoostingParams, Params
from ml.table.table import Table
from ml.table.target import read_target, read_weights
from ml.training.spec import Spec
from ml.training.splits import check_validation


@dataclass(frozen=True)
class Plan:
    examples: Examples
    notices: list[Notice]


def plan_training(table: Table, spec: Spec) -> Plan:
    weights = None if spec.weight is None else read_weights(table, spec.weight)
    target = read_target(table, spec.target, spec.task, None if weights is None else weights > 0)
    validation = spec.validation
    examples = Examples(
        table=table,
        columns=_choose_columns(table, spec),
        categorical=spec.categorical,
        classes=target.classes,
        rows=target.rows,
        target=np.require(target.values, np.float64, ["C", "W"]),
        weight=None if weights is None else weights[target.rows],
        group=None if validation.group is None else _ranks(table, validation.group, "the group", target.rows),
        time=_times(table, spec, target.rows),
    )
    check_validation(spec, examples)
    for params in [spec.params] if spec.tune is None else check_tune(spec.tune, spec.params):
        check_params(params, examples)
        _check_sizes(spec, params, examples)
    notices = list(target.notices)
    if weights is not None and (n_dropped := np.count_nonzero(weights == 0)):
        message = f"Left out {n_dropped:,} of the rows, where the weight {spec.weight!r} is 0."
        notices.append(Notice("zero_weight", message, spec.weight))
    return Plan(examples, notices)


def _choose_columns(table: Table, spec: Spec) -> list[str]:
    for role, names in (
        ("a feature", spec.features),
        ("ignored", spec.ignore),
        ("categorical", spec.categorical),
    ):
        for name in names or ():
            table.require(name, role)
    if spec.weight == spec.target or spec.target in (spec.features or ()):
        raise InputError(
            "target_as_input", f"The target {spec.target!r} cannot also be a feature or the weight."
        )
    if spec.target in spec.categorical:
        raise InputError(
            "target_as_input", 'To treat the target as categories, set task to "classification".'
        )
    if spec.features is None:
        has_role = {spec.target, spec.weight, spec.validation.group, *spec.ignore}
        columns = [name for name in table.types if name not in has_role]
    else:
        columns = [name for name in dict.fromkeys(spec.features) if name not in spec.ignore]
    if not columns:
        raise InputError("no_features", "No column is left to learn from. Check features and ignore.")
    for name in set(spec.categorical).intersection(columns):
        if table.types[name] == "datetime":
            message = f"Column {name!r} holds dates. To use them as categories, upload it as categorical."
            raise InputError("bad_column_type", message)
    return columns


def _times(table: Table, spec: Spec, rows: Array) -> Array | None:
    name = spec.validation.time
    if name is None:
        return np.arange(len(rows)) if spec.validation.method == "time" else None
    ranks = _ranks(table, name, "the time", rows)
    if table.types[name] not in ("numeric", "datetime"):
        raise InputError(
            "bad_validation", f"The time {name!r} must hold dates or numbers, but is {table.types[name]}."
        )
    return ranks


def _ranks(table: Table, name: str, role: str, rows: Array) -> Array:
    table.require(name, role)
    values = table.column(name).gather(rows)
    if values.has_nulls():
        row = rows[values.is_null().arg_max()] + 1
        raise InputError(
            "bad_validation", f"Row {row} has no value in {name!r}, which is {role}. Every row needs one."
        )
    return (values.rank("dense").cast(pl.Int64) - 1).to_numpy()


def _check_sizes(spec: Spec, params: Params, examples: Examples) -> None:
    check_magnitudes(spec.target, examples.target, examples.fitting_weight(params))
    if isinstance(params, BaggingParams):
        check_memory(params, examples, available_memory())
    n_classes = len(examples.classes or ())
    if (
        isinstance(params, BoostingParams)
        and n_classes > 2
        and (params.n_estimators or 1) * n_classes > MAX_TREES
    ):
        message = (
            f"Each round adds {n_classes} trees and a model holds {MAX_TREES:,} at most. Lower n_estimators."
        )
        raise InputError("too_many_trees", message)
