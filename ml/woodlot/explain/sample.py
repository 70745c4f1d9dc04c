"""Rows of a dataset to ask a model about, few enough to answer while the caller waits."""

import numpy as np

from woodlot.compute.jit import Array
from woodlot.errors import InputError
from woodlot.features.encode import Encoder
from woodlot.features.schema import Schema
from woodlot.features.target_encoding import Derived
from woodlot.io.table import Table
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel

MAX_STEPS = 10_000_000_000  # as `Predictor.steps_per_row` counts them
MAX_CELLS = 20_000_000
FEWEST_ROWS = 100


def sample_size(
    predictor: Predictor, n_passes: int, available: int, wanted: int | None, by_default: int, remedy: str
) -> int:
    """How many rows to predict `n_passes` times. The default shrinks to fit; the caller's number does not."""
    width = len(predictor.model.schema.features) + len(predictor.model.base)
    most = min(MAX_STEPS // (max(n_passes, 1) * (predictor.steps_per_row + width)), MAX_CELLS // width)
    n_rows = min(available, wanted or max(FEWEST_ROWS, min(by_default, most)))
    if n_rows > most:
        message = (
            f"With this model, a request can use {most:,} rows, not {n_rows:,}. Lower n_rows or {remedy}."
        )
        raise InputError("too_much_work", message)
    return n_rows


def draw(available: int, n_rows: int, random: np.random.Generator) -> Array:
    """Distinct positions, in order."""
    return np.sort(random.choice(available, min(n_rows, available), replace=False, shuffle=False))


def encode(schema: Schema, table: Table, rows: Array) -> Array:
    """[n_rows, n_features], with each feature contiguous."""
    matrix = np.empty((len(rows), len(schema.features)), order="F")
    for index, values in Encoder(schema).features(table, rows):
        matrix[:, index] = values
    return matrix


def columns_of_features(schema: Schema) -> Array:
    """A date gives several features, but is explained as one column."""
    return np.array([feature.column for feature in schema.features])


def players(model: TreeModel) -> tuple[Array, Array]:
    """Each tested feature's player, and the two columns of each player that follows the columns' own.

    A statistic of two columns plays for itself, and its credit is then shared equally between them.
    """
    n_columns, pairs, player_of = len(model.schema.columns), dict[tuple[int, int], int](), []
    for feature in model.features:
        other = feature.other_column if isinstance(feature, Derived) else None
        player_of.append(
            feature.column
            if other is None
            else pairs.setdefault((feature.column, other), n_columns + len(pairs))
        )
    return np.array(player_of), np.array(list(pairs), np.intp).reshape(-1, 2)


def credit_columns(by_player: Array, pairs: Array, share: float = 0.5) -> Array:
    """The first axis goes from players to columns."""
    by_column = by_player[: len(by_player) - len(pairs)]
    for columns, credit in zip(pairs, by_player[len(by_column) :], strict=True):
        by_column[columns] += credit * share
    return by_column
