"""Grow trees whose leaves hold the mean target, or the shares of the classes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import numpy as np

from woodlot.compute import workers
from woodlot.compute.jit import Array, aligned_zeros
from woodlot.grow.blocks import no_blocks
from woodlot.grow.draw import transposed
from woodlot.grow.grower import Grower
from woodlot.grow.grown import copy_first, room_for
from woodlot.grow.state import CELL, COUNT, LABEL, SQUARE, SUM, WEIGHT
from woodlot.learn.batch import Batch, Rows, grow_batch
from woodlot.learn.dataset import Dataset
from woodlot.learn.leaves import Sample, fill_leaves
from woodlot.learn.merging import merge_equal_rows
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

        self.binned, merged_into = merge_equal_rows(data.binned, data.target if self.n_labels else None)
        self.by_row = transposed(self.binned) if shuffles else None
        weight = data.fitting_weight(params)
        self.weight = np.ones(len(data)) if weight is None else weight
        self._scale_statistics(1 if weight is None else _scale_for(self.weight), n_classes == 2)
        target, weight = (np.require(array, np.float64, ["C", "W"]) for array in (data.target, self.weight))
        self.rows = Rows(self.statistics, target, weight, merged_into)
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
        self, keys: Array, counts: Array, n_threads: int = 1, routes_all: bool = False
    ) -> tuple[Trees, Array]:
        """A tree for each key, on each row `counts` times (uint8[n_trees, n_rows]).

        With `routes_all`, also each row's leaf in each tree, counted through all of them.
        """
        (n_trees, n_rows), n_sampled = counts.shape, np.count_nonzero(counts)
        sample = Sample(np.empty(n_sampled, np.uint32), np.empty(n_sampled), np.empty(n_sampled))
        drawn = np.empty(n_rows + 1, np.uint32)
        leaf_of_row = np.empty((n_trees, n_rows * routes_all), np.uint32)
        with self._grower(n_threads) as grower:
            grower.configure(has_out_of_bag=routes_all)
            state, grown = grower.state, room_for(n_trees, grower.state.splits)
            batch = Batch(state, self.rows, keys, counts, self.gain_unit, drawn, grown, sample, leaf_of_row)
            workers.run(grow_batch, batch, state.flags)
        leaves = fill_leaves(sample, grown.split_start[-1] + n_trees, self.width)
        trees = copy_first(grown, n_trees, **leaves._asdict())
        for tree in map(trees.tree, range(n_trees if self.limits.monotone.any() else 0)):
            order = np.empty((3, len(tree.cover)), np.int32)
            enforce_in_tree(self.limits.monotone, tree, tree.value.ravel(), order)  # a view of the trees' own
        return trees, leaf_of_row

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
        binned, n_merged = self.binned, len(self.data) - self.binned.n_rows
        target = np.empty(binned.n_rows)
        grower = Grower(
            binned, no_blocks(binned), self.limits, n_threads, 1, target, self.n_labels, self.by_row, n_merged
        )
        grower.configure(is_entropy=self.is_entropy, square_scale=self.square_scale)
        if self.shuffles:
            grower.configure(shuffles=True)
        return grower


def _scale_for(values: Array) -> float:
    """The largest power of two at which any `len(values)` of these add up within an int64."""
    return math.ldexp(1.0, 62 - len(values).bit_length() - math.frexp(np.abs(values).max())[1])
