"""The bootstrap of a column's statistic, or of its difference between two groups."""

import math
import reprlib
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field, model_validator

from woodlot.compute.jit import Array
from woodlot.errors import InputError, WarningMessage
from woodlot.evaluate.bootstrap_density import Distribution, summarise
from woodlot.evaluate.bootstrap_draws import Bands, resample_quantile, resample_rows
from woodlot.io.cells import Label, bad_cell, first_true, row_number
from woodlot.io.table import Table, json_values

# Rows are drawn one by one while a resample is this small, or all of them together are.
SMALL_SAMPLE, FEW_DRAWS = 5_000, 100_000_000
MAX_DRAWS = 10_000_000_000
MAX_VALUE = 1e300
FEW_VALUES = 20

Members = list[tuple[Label | None, Array]]  # each group's level, and which rows are in it


class Resampling(BaseModel, frozen=True, extra="forbid"):
    column: str = Field(description="Numeric or boolean. Missing values are left out.")
    statistic: Literal["mean", "median", "std", "quantile"] = "mean"
    quantile: float = Field(0.5, gt=0, lt=1, description='Which one, for the statistic "quantile".')
    group_by: str | None = Field(
        None, description="A column with two levels: the first (sorted) minus the second."
    )
    levels: tuple[Label, Label] | None = Field(
        None, description="Two of the levels of `group_by`, to compare in this order."
    )
    sample_size: int | None = Field(
        None,
        ge=1,
        le=1_000_000_000,
        description="The rows in a resample of each group; by default its own size.",
    )
    n_resamples: int = Field(10_000, ge=2, le=1_000_000)
    confidence: float = Field(0.95, gt=0, lt=1)
    random_state: int = Field(0, ge=0, lt=2**63)
    exact: bool = Field(False, description="Never use the shortcut for the mean or std of many rows.")
    include_resamples: bool = Field(False, description="Add the statistic of every resample to the reply.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.quantile != 0.5 and self.statistic != "quantile":
            raise ValueError('quantile applies only to the statistic "quantile"')
        if self.levels and (self.group_by is None or self.levels[0] == self.levels[1]):
            raise ValueError("levels must be two different levels of group_by")
        if self.statistic == "std" and self.sample_size == 1:
            raise ValueError("a standard deviation needs a sample_size of at least 2")
        return self


class Group(BaseModel):
    level: Label | None = Field(description="Null without `group_by`.")
    n_rows: int
    sample_size: int
    estimate: float


class Bootstrap(BaseModel):
    estimate: float = Field(description="The statistic of the data itself.")
    lower: float
    upper: float
    standard_error: float
    excludes_zero: bool
    confidence: float
    n_resamples: int
    exact: bool = Field(description="False if the shortcut for many rows was used.")
    groups: list[Group]
    distribution: Distribution
    resamples: list[float] | None = Field(description="Null unless `include_resamples` is set.")
    warnings: list[WarningMessage]


def bootstrap(table: Table, request: Resampling, n_threads: int) -> Bootstrap:
    samples, warnings = _read_groups(table, request)
    n_draws = request.n_resamples * sum(request.sample_size or len(values) for _, values in samples)
    if request.exact and request.statistic in ("mean", "std") and n_draws > MAX_DRAWS:
        message = (
            f"An exact bootstrap may draw {MAX_DRAWS:,} rows in all, not {n_draws:,}. "
            "Lower n_resamples, or leave exact out."
        )
        raise InputError("too_much_work", message)
    # A power of two changes no digit, and keeps the squares from overflowing or vanishing.
    unit = 2.0 ** math.frexp(max(max(-values[0], values[-1]) for _, values in samples))[1]
    groups, resamples, is_exact = [], np.zeros(request.n_resamples), True
    for index, (level, values) in enumerate(samples):
        values /= unit
        size = request.sample_size or len(values)
        drawn, was_exact = _resample(values, request, size, 2 * request.random_state + index, n_threads)
        resamples += -drawn if index else drawn
        is_exact &= was_exact
        estimate = unit * _statistic(values, request)
        groups.append(Group(level=level, n_rows=len(values), sample_size=size, estimate=estimate))
    standard_error = unit * (resamples - resamples[0]).std(ddof=1)
    resamples *= unit
    lower, upper = np.quantile(
        resamples, [(1 - request.confidence) / 2, (1 + request.confidence) / 2]
    ).tolist()
    return Bootstrap(
        estimate=groups[0].estimate - sum(group.estimate for group in groups[1:]),
        lower=lower,
        upper=upper,
        standard_error=standard_error,
        excludes_zero=lower > 0 or upper < 0,
        confidence=request.confidence,
        n_resamples=request.n_resamples,
        exact=is_exact,
        groups=groups,
        distribution=summarise(resamples, standard_error),
        resamples=resamples.tolist() if request.include_resamples else None,
        warnings=warnings + _warnings(groups, request),
    )


def _statistic(values: Array, request: Resampling) -> float:
    if request.statistic in ("median", "quantile"):
        return float(np.quantile(values, request.quantile))
    middle = values[len(values) // 2]
    steps = values - middle
    return float(middle + steps.mean() if request.statistic == "mean" else steps.std(ddof=1))


def _resample(
    ordered: Array, request: Resampling, size: int, seed: int, n_threads: int
) -> tuple[Array, bool]:
    """The statistic of each resample, and whether they were drawn exactly."""
    statistic, count = request.statistic, request.n_resamples
    if statistic == "median" or statistic == "quantile":
        return resample_quantile(ordered, request.quantile, size, count, seed), True
    if request.exact or size <= SMALL_SAMPLE or size * count <= FEW_DRAWS:
        return resample_rows(ordered, statistic, size, count, seed, n_threads), True
    bands = Bands(ordered)
    return bands.resample(statistic, size, count, seed, n_threads), bands.is_exact


def _read_groups(
    table: Table, request: Resampling
) -> tuple[list[tuple[Label | None, Array]], list[WarningMessage]]:
    """Each group's level and its sorted values."""
    values, name = _read_numbers(table, request.column), request.group_by
    is_present = ~np.isnan(values)
    members: Members = (
        [(None, np.ones(table.n_rows, bool))] if name is None else _compared(table, name, request.levels)
    )
    samples = [(level, values.compress(is_member & is_present)) for level, is_member in members]
    for level, sample in samples:
        if len(sample) < 2:
            place = "" if name is None else f" where {name!r} is {level!r}"
            message = (
                f"A bootstrap needs at least two values, but {request.column!r} has {len(sample)}{place}."
            )
            raise InputError("too_few_rows", message)
        sample.sort()
    n_dropped = sum(
        int(is_member.sum()) - len(sample)
        for (_, is_member), (_, sample) in zip(members, samples, strict=True)
    )
    n_dropped += 0 if name is None else table.columns[name].n_missing
    columns = " or ".join(repr(each) for each in (request.column, name) if each is not None)
    warning = WarningMessage(
        "missing_values", f"Left out {n_dropped:,} of the rows, where {columns} is missing."
    )
    return samples, [warning] if n_dropped else []


def _compared(table: Table, name: str, wanted: tuple[Label, Label] | None) -> Members:
    table.require(name, "group_by")
    distinct, codes = table.coded(name)
    order = distinct.arg_sort().to_numpy()
    order = order[np.bincount(codes, minlength=len(distinct))[order] > 0]
    levels = json_values(distinct.gather(order))
    if wanted is None and len(levels) != 2:
        message = f"group_by needs two levels, but {name!r} has {len(levels):,}: {reprlib.repr(levels)}."
        raise InputError("bad_group", message + " Choose two with levels." * (len(levels) > 2))
    for level in wanted or ():
        if level not in levels:
            raise InputError("bad_group", f"{name!r} has no level {level!r}, only {reprlib.repr(levels)}.")
    return [(levels[at], codes == order[at]) for at in map(levels.index, wanted or levels)]


def _read_numbers(table: Table, name: str) -> Array:
    table.require(name, "column")
    if table.types[name] not in ("numeric", "boolean"):
        message = f"A bootstrap needs numbers, but column {name!r} is {table.types[name]}."
        raise InputError("bad_column_type", message)
    numbers = table.column(name).cast(pl.Float64)
    if (row := first_true((numbers.abs() > MAX_VALUE).fill_null(False))) is not None:
        raise bad_cell(
            row_number(row), name, numbers[row], "is too large to resample. Correct it, or leave it out."
        )
    return numbers.to_numpy()


def _warnings(groups: list[Group], request: Resampling) -> list[WarningMessage]:
    warnings = []
    if any(group.sample_size != group.n_rows for group in groups):
        message = (
            f"The interval is that of a sample of {request.sample_size:,} rows. "
            "Leave sample_size out for the uncertainty of the data's own estimate."
        )
        warnings.append(WarningMessage("other_sample_size", message))
    if (fewest := min(group.n_rows for group in groups)) < FEW_VALUES:
        warnings.append(
            WarningMessage("few_values", f"With only {fewest} values, the interval tends to be too narrow.")
        )
    elif fewest * min(request.quantile, 1 - request.quantile) < 5:
        message = "Fewer than five values lie beyond this quantile, so the interval tends to be too narrow."
        warnings.append(WarningMessage("extreme_quantile", message))
    if request.n_resamples * (1 - request.confidence) < 20:
        message = (
            "Fewer than ten resamples lie beyond each end of the interval. Raise n_resamples to steady it."
        )
        warnings.append(WarningMessage("few_resamples", message))
    return warnings
