"""Partial dependence: the mean prediction when every row is given the same value in one column."""

import numpy as np
from pydantic import BaseModel, Field

from woodlot.compute.jit import Array
from woodlot.compute.threads import in_order
from woodlot.errors import InputError, WarningMessage, did_you_mean
from woodlot.explain.importance import gain_importance
from woodlot.explain.sample import columns_of_features, draw, encode, sample_size
from woodlot.features.conform import conform
from woodlot.features.schema import Column, Schema
from woodlot.io.cells import Label
from woodlot.io.table import Table, json_values
from woodlot.predict.predictor import Predictor

DEFAULT_ROWS = 2_000
GRID_ROWS = 100_000  # the grid is chosen from more rows than are predicted, to find rare levels


class DependenceOptions(BaseModel, frozen=True, extra="forbid"):
    feature: str | None = Field(None, description="The column to vary; by default the one with most gain.")
    grid_size: int = Field(50, ge=2, le=1_000, description="The most values to try.")
    n_rows: int | None = Field(
        None, ge=1, description=f"How many to sample; by default up to {DEFAULT_ROWS:,}."
    )
    random_state: int = Field(0, ge=0, lt=2**63)


class Dependence(BaseModel):
    feature: str
    grid: list[Label] = Field(description="Numbers and dates in order; levels with the commonest first.")
    average: list[float] | list[list[float]] = Field(
        description="For each value of `grid`: the mean prediction, or the mean probability of each class."
    )
    missing: float | list[float] | None = Field(
        description="The same for a missing value, if the rows have any."
    )
    classes: list[Label] | None
    n_rows: int
    warnings: list[WarningMessage]


def partial_dependence(
    predictor: Predictor, table: Table, options: DependenceOptions, n_threads: int
) -> Dependence:
    model, random = predictor.model, np.random.default_rng(options.random_state)
    index = _find_column(model.schema, options.feature or gain_importance(model).importances[0].feature)
    table, reader_warnings = conform(table, model.schema)
    column, candidates = model.schema.columns[index], draw(table.n_rows, GRID_ROWS, random)
    alone = model.schema.with_columns([column])
    encoded = encode(alone, table, candidates)
    picks, warnings = _pick_grid(column, encoded[:, 0], options.grid_size)
    tried = encoded[np.append(picks, np.flatnonzero(np.isnan(encoded[:, 0]))[:1])]

    n_rows = sample_size(predictor, len(tried), table.n_rows, options.n_rows, DEFAULT_ROWS, "grid_size")
    matrix = encode(model.schema, table, draw(table.n_rows, n_rows, random))
    is_varied = columns_of_features(model.schema) == index

    def average(features: Array) -> Array:
        varied = matrix.copy("F")
        varied[:, is_varied] = features
        return np.asarray(predictor.predict(varied).mean(axis=0))

    averages = [mean.tolist() for mean in in_order(average, tried, n_threads)]
    return Dependence(
        feature=column.name,
        grid=json_values(table.column(column.name).gather(candidates[picks])),
        average=averages[: len(picks)],
        missing=averages[-1] if len(tried) > len(picks) else None,
        classes=None if model.classes is None else list(model.classes),
        n_rows=n_rows,
        warnings=reader_warnings + warnings,
    )


def _find_column(schema: Schema, name: str) -> int:
    names = [column.name for column in schema.columns]
    if name not in names:
        raise InputError("unknown_column", f"The model has no feature {name!r}.{did_you_mean(name, names)}")
    return names.index(name)


def _pick_grid(column: Column, values: Array, grid_size: int) -> tuple[Array, list[WarningMessage]]:
    """The positions of the values to try: all distinct ones, the commonest levels, or even quantiles."""
    is_present = ~np.isnan(values) if column.levels is None else (values >= 0) & (values < len(column.levels))
    present = np.flatnonzero(is_present)
    _, first, counts = np.unique(values[present], return_index=True, return_counts=True)
    warnings = []
    if column.levels is not None:
        first = first[np.argsort(-counts, kind="stable")[:grid_size]]
        if len(counts) > grid_size:
            message = f"Only the {grid_size} commonest of {len(counts):,} levels are shown. Raise grid_size."
            warnings.append(WarningMessage("levels_left_out", message, column.name))
    elif len(first) > grid_size:
        first = first[np.unique(np.searchsorted(counts.cumsum(), np.linspace(1, len(present), grid_size)))]
    return present[first], warnings
