"""How much each column matters: to the splits that were made, or to the error on a dataset."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from woodlot.compute.jit import Array
from woodlot.compute.threads import in_order
from woodlot.errors import InputError, WarningMessage
from woodlot.explain.overlap import count_training_rows
from woodlot.explain.sample import columns_of_features, credit_columns, draw, encode, players, sample_size
from woodlot.features.conform import conform_labelled
from woodlot.features.target import encode_target, read_weights
from woodlot.io.table import Table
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
        description="How many of them are in the training dataset too; null if that cannot be told."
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
    table: Table,
    target: str,
    training: Table | None,
    options: PermutationOptions,
    n_threads: int,
) -> PermutationImportance:
    """`training` is the dataset that the model learnt from, if it is still there."""
    model, n_repeats = predictor.model, options.n_repeats
    is_training = training is table
    table, warnings = conform_labelled(table, model.schema, target, model.classes, options.weight)
    labelled, used = encode_target(table, target, model.classes), np.flatnonzero(_splits_by_column(model))
    weights = np.ones(table.n_rows) if options.weight is None else read_weights(table, options.weight)
    counted = np.flatnonzero(weights[labelled.rows])
    if len(counted) < 2:
        raise InputError("too_few_rows", f"Shuffling needs at least two rows that have a target {target!r}.")
    n_rows = sample_size(
        predictor, len(used) * n_repeats, len(counted), options.n_rows, DEFAULT_ROWS, "n_repeats"
    )
    random = np.random.default_rng(options.random_state)
    chosen = counted[draw(len(counted), n_rows, random)]
    rows, truth = labelled.rows[chosen], labelled.values[chosen]
    matrix, share = encode(model.schema, table, rows), weights[rows] / weights[rows].sum()
    n_training_rows = n_rows if is_training else count_training_rows(model.schema, matrix, training)
    # Every column meets the same shuffles, which makes their differences less noisy.
    seeds, column_of = random.integers(2**63, size=n_repeats), columns_of_features(model.schema)
    baseline = _error(predictor.predict(matrix, n_threads), truth, share)

    def shuffle(column: int) -> list[float]:
        shuffled, errors = matrix.copy("F"), []
        own = matrix[:, column_of == column]
        for seed in seeds:
            shuffled[:, column_of == column] = np.random.default_rng(seed).permutation(own)
            errors.append(_error(predictor.predict(shuffled), truth, share) - baseline)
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
        n_training_rows=n_training_rows,
        importances=importances,
        warnings=warnings + labelled.warnings + _training_warnings(n_training_rows, n_rows),
    )


def _splits_by_column(model: TreeModel) -> Array:
    """How many splits depend on each column."""
    return _sum_by_column(model, np.bincount(model.trees.feature, minlength=len(model.features)), 1)


def _sum_by_column(model: TreeModel, by_feature: Array, share_of_pair: float) -> Array:
    player_of, pairs = players(model)
    sums = np.zeros(len(model.schema.columns) + len(pairs), by_feature.dtype)
    np.add.at(sums, player_of, by_feature)
    return credit_columns(sums, pairs, share_of_pair)


def _error(predictions: Array, truth: Array, share: Array) -> float:
    """Squared, for classes too: one wrong pure leaf would swamp a log loss."""
    if predictions.ndim == 1:
        return float((share * (predictions - truth) ** 2).sum())
    predictions[np.arange(len(truth)), truth.astype(np.intp)] -= 1
    return float(np.einsum("r,rk,rk->", share, predictions, predictions))


def _training_warnings(n_training_rows: int | None, n_rows: int) -> list[WarningMessage]:
    risk = "On those, a column that the model only memorised looks important."
    if n_training_rows is None:
        message = f"Whether these are training rows could not be checked. {risk}"
        return [WarningMessage("maybe_training_rows", message)]
    message = (
        f"{n_training_rows:,} of the {n_rows:,} rows measured are training rows, or equal to one. {risk} "
        "Give the dataset_id of rows that it has not seen."
    )
    return [WarningMessage("training_rows", message)] if n_training_rows else []
