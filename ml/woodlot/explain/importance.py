"""How much each column matters: to the splits that were made, or to the error on a dataset."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from woodlot.compute.jit import Array
from woodlot.compute.threads import in_order
from woodlot.errors import InputError, WarningMessage
from woodlot.evaluate.evaluation import N_TRAINING_ROWS, Truth, Unseen
from woodlot.evaluate.metrics import METRICS, Outcomes
from woodlot.explain.sample import columns_of_features, credit_columns, draw, encode, players, sample_size
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel

DEFAULT_ROWS = 10_000


class PermutationOptions(BaseModel, frozen=True, extra="forbid"):
    weight: str | None = Field(None, description="A column of row weights; by default the model's own.")
    n_repeats: int = Field(5, ge=1, le=100, description="The shuffles of each column.")
    n_rows: int | None = Field(
        None, ge=2, description=f"How many to sample; by default up to {DEFAULT_ROWS:,}."
    )
    random_state: int = Field(0, ge=0, lt=2**63)


class ByGain(BaseModel):
    feature: str
    importance: float = Field(description="Its share of the gain of all the splits.")
    n_splits: int


class ByPermutation(BaseModel):
    feature: str
    importance: float = Field(description="The mean rise in the error when the column is shuffled.")
    standard_deviation: float | None = Field(description="Across the shuffles.")


class GainImportance(BaseModel):
    method: Literal["gain"] = "gain"
    importances: list[ByGain] = Field(description="The most important first.")
    warnings: list[WarningMessage]


class PermutationImportance(BaseModel):
    method: Literal["permutation"] = "permutation"
    metric: Literal["mse", "brier"]
    baseline: float = Field(description="The error with nothing shuffled.")
    n_rows: int
    n_training_rows: int | None = Field(
        description=f"{N_TRAINING_ROWS} They are left out, unless there are no others."
    )
    importances: list[ByPermutation] = Field(description="The most important first.")
    warnings: list[WarningMessage]


def gain_importance(model: TreeModel) -> GainImportance:
    gains = _sum_by_column(model, model.trees.gain_by_feature(len(model.features)), 0.5)
    n_splits = _splits_by_column(model)
    shares = gains / (gains.sum() or 1)
    importances = [
        ByGain(
            feature=model.schema.columns[column].name, importance=shares[column], n_splits=n_splits[column]
        )
        for column in np.argsort(-shares, kind="stable")
    ]
    warning = WarningMessage("no_gain", "No split of the model records a gain, so every importance is 0.")
    return GainImportance(importances=importances, warnings=[] if gains.any() else [warning])


def permutation_importance(
    predictor: Predictor,
    labelled: Truth,
    unseen: Unseen,
    options: PermutationOptions,
    n_threads: int,
) -> PermutationImportance:
    """On the `unseen` ones of the `labelled` rows; but on all of them if too few are left to shuffle."""
    model, n_repeats = predictor.model, options.n_repeats
    if len(labelled.rows) < 2:
        raise InputError("too_few_rows", "Shuffling needs at least two rows that have a target.")
    measured, used = unseen.truth, np.flatnonzero(_splits_by_column(model))
    if len(measured.rows) < 2:
        measured = labelled
    n_rows = sample_size(
        predictor, len(used) * n_repeats, len(measured.rows), options.n_rows, DEFAULT_ROWS, "n_repeats"
    )
    random = np.random.default_rng(options.random_state)
    table, rows, truth, weights, warnings = measured.only(draw(len(measured.rows), n_rows, random))
    matrix = encode(model.schema, table, rows)
    if measured is labelled:
        warnings = [*warnings, _on_training_rows(unseen.n_training_rows or 0, n_rows)]
    # Every column meets the same shuffles, which makes their differences less noisy.
    seeds, column_of = random.integers(2**63, size=n_repeats), columns_of_features(model.schema)
    # Squared, for classes too: one wrong pure leaf would swamp a log loss.
    error = METRICS["squared_error" if model.classes is None else "brier"]
    baseline = error(Outcomes(truth, predictor.predict(matrix, n_threads), weights))

    def shuffle(column: int) -> list[float]:
        shuffled, errors = matrix.copy("F"), []
        own = matrix[:, column_of == column]
        for seed in seeds:
            shuffled[:, column_of == column] = np.random.default_rng(seed).permutation(own)
            errors.append(error(Outcomes(truth, predictor.predict(shuffled), weights)) - baseline)
        return errors

    rises = np.zeros((len(model.schema.columns), n_repeats))
    for column, errors in zip(used, in_order(shuffle, used.tolist(), n_threads), strict=True):
        rises[column] = errors
    importances = [
        ByPermutation(
            feature=model.schema.columns[column].name,
            importance=rises[column].mean(),
            standard_deviation=rises[column].std(ddof=1) if n_repeats > 1 else None,
        )
        for column in np.argsort(-rises.mean(axis=1), kind="stable")
    ]
    return PermutationImportance(
        metric="mse" if model.classes is None else "brier",
        baseline=baseline,
        n_rows=n_rows,
        n_training_rows=unseen.n_training_rows,
        importances=importances,
        warnings=warnings,
    )


def _splits_by_column(model: TreeModel) -> Array:
    """How many splits depend on each column."""
    return _sum_by_column(model, np.bincount(model.trees.feature, minlength=len(model.features)), 1)


def _sum_by_column(model: TreeModel, by_feature: Array, share_of_pair: float) -> Array:
    player_of, pairs = players(model)
    sums = np.zeros(len(model.schema.columns) + len(pairs), by_feature.dtype)
    np.add.at(sums, player_of, by_feature)
    return credit_columns(sums, pairs, share_of_pair)


def _on_training_rows(n_training_rows: int, n_rows: int) -> WarningMessage:
    message = (
        f"{min(n_training_rows, n_rows):,} of the {n_rows:,} rows measured are training rows, or equal to "
        "one. On those, a column that the model only memorised looks important. "
        "Give the dataset_id of rows that it has not seen."
    )
    return WarningMessage("training_rows", message)
