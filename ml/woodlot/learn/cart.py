"""Grow trees whose leaves hold the mean target, or the shares of the classes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import numpy as np

from woodlot.compute.jit import Array, aligned_zeros, kernel
from woodlot.compute.lanes import load, store
from woodlot.grow.blocks import no_blocks
from woodlot.grow.draw import transposed
from woodlot.grow.grower import Grower
from woodlot.grow.state import CELL, COUNT, LABEL, SQUARE, SUM, WEIGHT
from woodlot.learn.dataset import Dataset
from woodlot.learn.leaves import Sample, fill_leaves
from woodlot.learn.monotone import enforce_in_tree
from woodlot.learn.params import CartParams
from woodlot.trees.model import TreeModel
from woodlot.trees.packed import PackedTrees
from woodlot.trees.trees import Trees


class Cart:
    """A dataset, scaled once for any number of trees, which may grow at the same time."""

    def __init__(self, data: Dataset, params: CartParams, shuffles: bool) -> None:
        self.data, self.limits, self.shuffles = data, data.limits(params), shuffles
        self._params = params
        self.criterion = params.criterion or data.task.criterion
        self.is_entropy = self.criterion in ("entropy", "log_loss")
        n_classes = data.task.n_classes
        # Gini on two classes is twice the squared error of 0 and 1, which needs one sum rather than two.
        self.n_labels = n_classes if n_classes > 2 or self.is_entropy else 0
        self.width = data.task.n_outputs

        self.by_row = transposed(self.data.binned) if shuffles else None
        weight = data.fitting_weight(params)
        self.weight = np.ones(len(data)) if weight is None else weight
        self._scale_statistics(1 if weight is None else _scale_for(self.weight), n_classes == 2)
        self._idle: SimpleQueue[Grower] = SimpleQueue()

    def _scale_statistics(self, weight_scale: float, is_binary: bool) -> None:
        target = self.data.target
        self.statistics = aligned_zeros((len(target), CELL), np.int64)
        self.statistics[:, COUNT] = 1
        self.statistics[:, WEIGHT] = weights = np.maximum(np.rint(self.weight * weight_scale), 1)
        self.gain_unit, self.square_scale = 1 / weight_scale, 0.0
        if self.n_labels:
            self.statistics[:, LABEL] = target
            return
        # Centred on one of its own values and scaled by powers of two, a whole-number target stays exact.
        centred = target - np.partition(target, len(target) // 2)[len(target) // 2]
        spread = 2.0 ** math.frexp(np.abs(centred).max())[1]
        sums = weights * (centred / spread)
        squares = sums * (centred / spread)
        sum_scale, square_scale = _scale_for(sums), _scale_for(squares)
        self.statistics[:, SUM], self.statistics[:, SQUARE] = (
            np.rint(sums * sum_scale),
            np.rint(squares * square_scale),
        )
        self.gain_unit *= (2 if is_binary else 1) * (spread / sum_scale) ** 2
        self.square_scale = sum_scale**2 / square_scale

    def grow(
        self, key: int, counts: Array, n_threads: int = 1, routes_all: bool = False
    ) -> tuple[Trees, Array]:
        """A tree on each row `counts` times (uint8), and each row's leaf (of unused rows if `routes_all`)."""
        with self._grower(n_threads) as grower:
            grower.configure(has_out_of_bag=routes_all)
            grower.in_sample[:] = counts
            _repeat_rows(self.statistics, counts, self.n_labels > 0, grower.statistics)
            n_leaves = grower.grow(key)
            sample = Sample(
                np.flatnonzero(counts > 0), grower.leaf_of_row, counts, self.data.target, self.weight
            )
            tree = grower.tree(self.gain_unit, **fill_leaves(sample, n_leaves, self.width)._asdict())
            if self.limits.monotone.any():
                order = np.empty((3, n_leaves), np.int32)
                enforce_in_tree(self.limits.monotone, tree, tree.value.ravel(), order)
            return tree, grower.leaf_of_row.copy()

    def with_bins_of(self, data: Dataset) -> "Cart":
        """The same rows and targets, in other bins."""
        return self if data is self.data else Cart(data, self._params, self.shuffles)

    def model(self, trees: Trees | PackedTrees) -> TreeModel:
        return TreeModel(
            self.data.schema, trees, np.zeros(self.width), "identity", True, self.data.task.classes
        )

    @contextmanager
    def _grower(self, n_threads: int) -> Iterator[Grower]:
        try:
            grower = self._idle.get_nowait() if n_threads == 1 else self._new_grower(n_threads)
        except Empty:
            grower = self._new_grower(1)
        yield grower
        if n_threads == 1:
            self._idle.put(grower)

    def _new_grower(self, n_threads: int) -> Grower:
        binned, target = self.data.binned, self.data.target
        grower = Grower(
            binned, no_blocks(binned), self.limits, n_threads, 1, target, self.n_labels, self.by_row
        )
        grower.configure(is_entropy=self.is_entropy, square_scale=self.square_scale)
        if self.shuffles:
            grower.configure(shuffles=True)
        return grower


def _scale_for(values: Array) -> float:
    """The largest power of two at which any `len(values)` of these add up within an int64."""
    return math.ldexp(1.0, 62 - len(values).bit_length() - math.frexp(np.abs(values).max())[1])


@kernel
def _repeat_rows(statistics: Array, counts: Array, has_labels: bool, repeated: Array) -> None:
    """A row drawn several times weighs that much more, but is one row to the limits on a node's size."""
    for row in range(len(counts)):
        store(repeated, row * CELL, load(statistics, row * CELL, CELL) * counts[row])
        repeated[row, COUNT] = 1
        if has_labels:
            repeated[row, LABEL] = statistics[row, LABEL]
