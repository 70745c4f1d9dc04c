"""Check a request against its table. Whatever can be refused before training is refused here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from woodlot.compute.jit import Array
from woodlot.compute.peers import ALONE, Peers
from woodlot.errors import InputError, WarningMessage
from woodlot.evaluate.evaluation import read_truth
from woodlot.evaluate.metrics import check_magnitudes
from woodlot.evaluate.tuning import check_tune
from woodlot.features.conform import with_spellings
from woodlot.features.profile import numeric_keys
from woodlot.features.target import Target, read_target, read_weights
from woodlot.io.table import Table
from woodlot.io.zones import instants
from woodlot.learn.boosting import PATIENCE
from woodlot.learn.checks import check_loss
from woodlot.learn.examples import Examples
from woodlot.learn.tasks import task_of
from woodlot.training.continuing import InitModel, inherit, with_schema_of
from woodlot.training.learners import LEARNERS, AnyLearner
from woodlot.training.spec import BoostingSpec, Spec
from woodlot.training.splits import check_validation

MIN_EVAL_ROWS = 10


class Sources(NamedTuple):
    """What a request for boosting refers to, beside its table."""

    init_model: InitModel | None = None
    eval_set: Table | None = None  # to stop early by
    patience: int = PATIENCE


NO_SOURCES = Sources()


@dataclass(frozen=True)
class Plan:
    spec: Spec  # with what it inherits
    examples: Examples
    learner: AnyLearner
    warnings: list[WarningMessage]
    timeline: str | None = None  # the date that validation looks forward in, though it was not asked to


def plan_training(table: Table, spec: Spec, sources: Sources = NO_SOURCES, peers: Peers = ALONE) -> Plan:
    start = sources.init_model.model if sources.init_model else None
    if sources.init_model and isinstance(spec, BoostingSpec):
        spec = inherit(spec, sources.init_model)
    validation, truth = spec.validation, None
    if start:
        others = [name for name in (validation.group, validation.time) if name is not None]
        truth = read_truth(start.schema, start.classes, table, spec.target, spec.weight, others)
        table = truth.table
    else:
        table = with_spellings(table, spec.categorical)
    weights = None if spec.weight is None else read_weights(table, spec.weight)
    if start and truth:
        target = Target(start.task, start.classes, truth.rows, truth.target, truth.warnings)
    else:
        target = read_target(table, spec.target, spec.task, None if weights is None else weights > 0)
    columns = [column.name for column in start.schema.columns] if start else _choose_columns(table, spec)
    examples = Examples(
        table=table,
        columns=columns,
        categorical=spec.categorical if start else _categorical(table, spec, columns),
        task=task_of(target.classes),
        rows=target.rows,
        target=np.require(target.values, np.float64, ["C", "W"]),
        weight=None if weights is None else weights[target.rows],
        group=None if validation.group is None else _ranks(table, validation.group, "the group", target.rows),
        time=_times(table, spec, target.rows),
    )
    warnings = list(target.warnings)
    if start:
        examples, of_levels = with_schema_of(start, examples)
        warnings += of_levels
    settings = [spec.params] if spec.tune is None else check_tune(spec.tune, spec.params)
    learner = LEARNERS[spec.algorithm](spec.params, start, patience=sources.patience)
    if sources.eval_set:
        learner = replace(learner, eval_set=_read_eval_set(sources.eval_set, spec, examples, settings, peers))
    for params in settings:
        replace(learner, params=params).check(examples)
        check_magnitudes(spec.target, examples.target, examples.fitting_weight(params))
    check_validation(spec, examples, learner)
    if weights is not None and (n_dropped := np.count_nonzero(weights == 0)):
        message = f"Left out {n_dropped:,} of the rows, where the weight {spec.weight!r} is 0."
        warnings.append(WarningMessage("zero_weight", message, spec.weight))
    return Plan(spec, examples, learner, warnings)


def _read_eval_set(
    table: Table, spec: Spec, examples: Examples, settings: Sequence[Any], peers: Peers
) -> Examples:
    try:
        table, rows, target, weight, _ = read_truth(
            examples.schema(peers), examples.task.classes, table, spec.target, spec.weight
        )
        if len(rows) < MIN_EVAL_ROWS:
            message = f"At least {MIN_EVAL_ROWS} rows need a target, and {len(rows)} have one."
            raise InputError("bad_validation", message)
        eval_set = replace(
            examples, table=table, rows=rows, target=target, weight=weight, group=None, time=None
        )
        for params in settings:
            check_loss(params, eval_set)
    except InputError as error:
        raise InputError(error.code, f"In the dataset of early_stopping: {error.message}") from None
    return eval_set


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


def _categorical(table: Table, spec: Spec, columns: list[str]) -> list[str]:
    """As a number, a key would tell held-out rows the targets of their neighbours in a sorted file."""
    asked = {*spec.categorical, *(spec.features or ()), *(spec.params.monotonic_cst or ())}
    left_open = [name for name in columns if name not in asked and name != spec.validation.time]
    return [*spec.categorical, *numeric_keys(table, left_open)]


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
    values = instants(table.column(name)).gather(rows)
    if values.has_nulls():
        row = rows[values.is_null().arg_max()] + 1
        raise InputError(
            "bad_validation", f"Row {row} has no value in {name!r}, which is {role}. Every row needs one."
        )
    return (values.rank("dense").cast(pl.Int64) - 1).to_numpy()
