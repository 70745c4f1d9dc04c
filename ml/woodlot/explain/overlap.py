"""Finds rows that a model learnt from, even in another upload."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from woodlot.compute.jit import Array
from woodlot.features.conform import conform
from woodlot.features.encode import Encoder
from woodlot.features.schema import Schema
from woodlot.io.table import Table

MAX_CELLS = 200_000_000


def count_training_rows(schema: Schema, matrix: Array, training: Table | None) -> int | None:
    """How many encoded rows equal a row of `training`; None if it is gone, or too large to search."""
    if training is None or training.n_rows * len(schema.features) > MAX_CELLS:
        return None
    training = conform(training, schema).table
    known = _fingerprints((values for _, values in Encoder(schema).features(training)), training.n_rows)
    asked = _fingerprints(matrix.T, len(matrix))
    found = known.filter(known.is_in(asked.implode()))
    return int(asked.is_in(found.implode()).sum())


def _fingerprints(features: Iterable[Array], n_rows: int) -> pl.Series:
    hashes = pl.Series(np.zeros(n_rows, np.uint64))
    for values in features:
        hashes = (hashes ^ pl.Series(values).cast(pl.Float64).hash()).hash()
    return hashes
