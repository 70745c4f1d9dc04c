"""A model laid out for speed. A row gets the same bits alone as in any batch, on any number of threads."""

import math
from functools import cached_property

import numpy as np

from ml.compute.jit import Array
from ml.compute.threads import over_ranges
from ml.model.model import Model
from ml.model.statistics import look_up
from ml.predict.links import to_predictions
from ml.predict.sweep import BLOCK, Sweep, add_by_sweeping, lay_out_sweep
from ml.predict.walk import add_by_walking, lay_out_walk

MIN_SWEEP_ROWS = 32  # a sweep costs the same for one row as for a block
TILE_CELLS = 1 << 16  # rows × features copied at a time: they stay in the second-level cache
MIN_STEPS_PER_THREAD = 500_000


class Predictor:
    """Safe to use from many threads at once: each call has scratch space of its own."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._is_categorical = np.array([feature.levels is not None for feature in model.features])
        self._n_encoded, self._has_statistics = len(model.schema.features), len(model.statistics.sources) > 0
        self.walk = lay_out_walk(model.trees, self._is_categorical)
        self._base = model.base[:, None]
        depth = 1.5 * math.log2(len(model.trees.cover) / model.n_trees)
        self.steps_per_row = round(model.n_trees * (depth + model.trees.value.shape[1]))

    @cached_property
    def _sweep(self) -> Sweep | None:
        return lay_out_sweep(self.model.trees, self._is_categorical)

    def predict(self, matrix: Array, n_threads: int = 1) -> Array:
        """For encoded rows [n_rows, n_features]: [n_rows] values, or [n_rows, n_classes] probabilities."""
        return to_predictions(self.raw_scores(matrix, n_threads), self.model.link, self.model.classes)

    def raw_scores(self, matrix: Array, n_threads: int = 1) -> Array:
        """[n_outputs, n_rows], before the link."""
        n_rows, n_features = matrix.shape
        if n_features != self._n_encoded:
            raise ValueError(f"the model has {self._n_encoded} features, not {n_features}")
        if n_rows < MIN_SWEEP_ROWS:
            return self._score_tile(matrix, None)
        raw_scores, sweep = np.empty((len(self._base), n_rows)), self._sweep
        # A deep tree is fetched from memory once a tile, so it wants more rows to repay that.
        tile = max(1, TILE_CELLS * (1 if sweep else 4) // len(self._is_categorical) // BLOCK) * BLOCK

        def score(start: int, stop: int) -> None:
            for first in range(start, stop, tile):
                rows = slice(first, min(first + tile, stop))
                raw_scores[:, rows] = self._score_tile(matrix[rows], sweep)

        over_ranges(
            score, n_rows, max(1, min(n_threads, n_rows * self.steps_per_row // MIN_STEPS_PER_THREAD))
        )
        return raw_scores

    def columns(self, matrix: Array) -> Array:
        """Encoded rows as the trees read them: [n_features, n_rows], with the model's statistics."""
        columns = np.empty((len(self._is_categorical), len(matrix)))
        columns[: self._n_encoded] = matrix.T
        if self._has_statistics:
            look_up(self.model.statistics, columns)
        return columns

    def _score_tile(self, matrix: Array, sweep: Sweep | None) -> Array:
        columns, raw_scores = self.columns(matrix), np.zeros((len(self._base), len(matrix)))
        if sweep is None:
            add_by_walking(self.walk, columns, raw_scores)
        else:
            add_by_sweeping(sweep, columns, raw_scores)
        if self.model.averaged:
            raw_scores /= self.model.n_trees
        raw_scores += self._base
        return raw_scores
