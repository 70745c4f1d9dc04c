"""A model laid out for speed. A row gets the same bits alone as in any batch, on any number of threads."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.threads import over_ranges
from woodlot.features.columns import Columns, Matrix
from woodlot.features.target_encoding import look_up
from woodlot.predict.descent import Descent, add_by_descending, fill_ranks, lay_out_descent, new_ranks
from woodlot.predict.links import to_predictions
from woodlot.predict.ranks import BLOCK
from woodlot.predict.steps import Sweep, lay_out_sweep
from woodlot.predict.sweep import SMALL_BLOCK, add_by_sweeping
from woodlot.predict.walk import add_by_walking, lay_out_walk
from woodlot.trees.model import TreeModel
from woodlot.trees.packer import pack

VERY_FEW_ROWS = 2  # They are walked sooner than swept, unless the trees are tabulated.
STEPS_PER_RANK = 3  # To rank a value takes as long as to walk down so many splits.
MIN_DESCENT_ROWS = 2048  # fewer would not repay building that layout
MAX_SPLITS_PER_ROW = 32  # of a tree, which a descent lays out anew for each tile
DESCENT_BYTES = 1 << 22  # of ranks and scores. A deep tree is fetched from memory once for so many rows.
TILE_CELLS = 1 << 16  # rows × features copied at a time: they stay in the second-level cache
MIN_TILE_BLOCKS = 4  # each column of a tile costs a step in Python
MIN_STEPS_PER_THREAD = 500_000


class Predictor:
    """Safe to use from many threads at once: each call has scratch space of its own."""

    def __init__(self, model: TreeModel) -> None:
        self.model = model
        self._is_categorical = model.is_categorical
        self._n_encoded, self._has_target_encoding = (
            len(model.schema.features),
            len(model.target_encoding.sources) > 0,
        )
        self.packed = pack(model.trees, self._is_categorical)
        self.walk = lay_out_walk(self.packed, self._is_categorical)
        self._base = model.base[:, None]
        self._tile = max(MIN_TILE_BLOCKS, TILE_CELLS // len(self._is_categorical) // BLOCK) * BLOCK
        depth = 1.5 * math.log2(len(model.trees.cover) / model.n_trees)
        self.steps_per_row = round(model.n_trees * (depth + model.trees.value.shape[1]))

    @cached_property
    def _sweep(self) -> Sweep | None:
        return lay_out_sweep(self.packed, self.walk, self._is_categorical)

    @cached_property
    def most_walked_rows(self) -> int:
        """Of a small block. A small model does not repay filling the planes."""
        if not (sweep := self._sweep):
            return SMALL_BLOCK
        n_used, n_planes = len(sweep.planes.start), len(sweep.planes.table_start)
        if STEPS_PER_RANK * n_used + n_planes >= self.steps_per_row:
            return SMALL_BLOCK
        is_mostly_tabulated = 2 * np.count_nonzero(sweep.trees["n_cuts"]) > len(sweep.trees)
        return 0 if is_mostly_tabulated else VERY_FEW_ROWS

    @cached_property
    def _descent(self) -> Descent | None:
        return lay_out_descent(self.packed, self.walk, self._is_categorical)

    def predict(self, matrix: Matrix, n_threads: int = 1) -> Array:
        """For encoded rows [n_rows, n_features]: [n_rows] values, or [n_rows, n_classes] probabilities."""
        return to_predictions(self.raw_scores(matrix, n_threads), self.model.link, self.model.classes)

    def raw_scores(self, matrix: Matrix, n_threads: int = 1) -> Array:
        """[n_outputs, n_rows], before the link."""
        n_rows, n_features = matrix.shape
        if n_features != self._n_encoded:
            raise ValueError(f"the model has {self._n_encoded} features, not {n_features}")
        raw_scores = np.zeros((len(self._base), n_rows))
        if n_rows <= self.most_walked_rows:
            add_by_walking(self.walk, self.columns(matrix), raw_scores)
        elif n_rows <= SMALL_BLOCK and self._sweep:
            add_by_sweeping(self._sweep, self.columns(matrix), raw_scores)
        else:
            self._add_in_tiles(matrix, raw_scores, n_threads)
        if self.model.averaged:
            raw_scores /= self.model.n_trees
        raw_scores += self._base
        return raw_scores

    def columns(self, matrix: Matrix) -> Array:
        """Encoded rows as the trees read them: [n_features, n_rows], with the model's target encoding."""
        if not (self._has_target_encoding or isinstance(matrix, Columns)):
            return np.array(matrix.T, np.float64, order="C")
        columns = np.empty((len(self._is_categorical), len(matrix)))
        if isinstance(matrix, Columns):
            matrix.copy_to(columns[: self._n_encoded])
        else:
            columns[: self._n_encoded] = matrix.T
        if self._has_target_encoding:
            look_up(self.model.target_encoding, columns)
        return columns

    def _add_in_tiles(self, matrix: Matrix, raw_scores: Array, n_threads: int) -> None:
        add, tile = self._choose_layout(len(matrix))

        def score(start: int, stop: int) -> None:
            for first in range(start, stop, tile):
                rows = slice(first, min(first + tile, stop))
                add(matrix[rows], own := np.zeros_like(raw_scores[:, rows]))
                raw_scores[:, rows] = own

        worth_using = len(matrix) * self.steps_per_row // MIN_STEPS_PER_THREAD
        over_ranges(score, len(matrix), max(1, min(n_threads, worth_using)))

    def _choose_layout(self, n_rows: int) -> tuple[Callable[[Matrix, Array], None], int]:
        """A function that adds the trees to the scores of some encoded rows, and its best tile size."""
        if sweep := self._sweep:
            return lambda rows, scores: add_by_sweeping(sweep, self.columns(rows), scores), self._tile
        fewest = max(MIN_DESCENT_ROWS, self.packed.n_splits // self.packed.n_trees // MAX_SPLITS_PER_ROW)
        if n_rows >= fewest and (descent := self._descent):
            row_bytes = 2 * len(descent.edges.features) + 8 * len(self._base)
            tile = max(4 * self._tile, DESCENT_BYTES // row_bytes, fewest)
            return partial(self._add_by_descending, descent), tile
        return lambda rows, scores: add_by_walking(self.walk, self.columns(rows), scores), 4 * self._tile

    def _add_by_descending(self, descent: Descent, matrix: Matrix, raw_scores: Array) -> None:
        ranks = new_ranks(descent, len(matrix))
        for first in range(0, len(matrix), self._tile):
            fill_ranks(descent, self.columns(matrix[first : first + self._tile]), ranks[first // BLOCK :])
        add_by_descending(descent, self.walk, ranks, raw_scores)
