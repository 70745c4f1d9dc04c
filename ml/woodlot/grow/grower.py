"""A grower owns the working memory for growing one tree after another on one binned table."""

from dataclasses import dataclass

import numpy as np

from woodlot.compute import workers
from woodlot.compute.jit import Array, aligned_zeros
from woodlot.grow import labels
from woodlot.grow.binning import BinnedData
from woodlot.grow.partition import CHUNK, PREFETCH_ROWS
from woodlot.grow.sparse import SPACING
from woodlot.grow.state import (
    CANDIDATE,
    CELL,
    CONTROL,
    DEPTH_CUT,
    GROUP,
    LANES,
    LEAF,
    NO_LEAF,
    NONE,
    RUN,
    SETTINGS,
    SMALL,
    STACK_CELLS,
    STACKS_PER_PASS,
    Blocks,
    Dense,
    Frontier,
    RowPartition,
    Scratch,
    Sparse,
    Splits,
    State,
)

MIN_SHARD_ROWS = 8000
MIN_CELLS_PER_THREAD = 20_000  # rows × features
POOL_BYTES = 1 << 30  # histograms kept for subtraction; leaves beyond it are summed from their rows


@dataclass(frozen=True)
class TreeLimits:
    """What bounds a tree's shape. `SETTINGS` in `state.py` explains the fields."""

    max_depth: int | None
    max_leaves: int | None
    min_rows_split: int
    min_rows_leaf: int
    n_usable: int
    n_drawn: int
    monotone: Array  # see `State`
    is_symmetric: bool
    jitter: float


class Grower:
    """A kernel fills in `in_sample`, the rows' statistics and its part of `settings`, and runs `steps.py`.

    Features in `blocks` read the statistics from `state.dense.words`, and the others from `statistics`.
    """

    def __init__(
        self,
        binned: BinnedData,
        blocks: Blocks,
        limits: TreeLimits,
        n_threads: int,
        n_words: int = 1,
        target: Array | None = None,
        n_classes: int = 0,
        by_row: Array | None = None,
        n_rows_elsewhere: int = 0,
    ) -> None:
        """With a `target` it grows CART; with `n_classes` too, the statistics hold a LABEL."""
        n_own, n_rows, n_features = binned.n_rows, binned.n_rows + n_rows_elsewhere, len(binned.features)
        n_parts = max(1, min(n_threads, n_own * n_features // MIN_CELLS_PER_THREAD))
        n_shards = max(1, min(n_parts, n_own // MIN_SHARD_ROWS))
        assert by_row is None or n_shards == 1, "constant features are looked for in one shard"
        max_depth = min(limits.max_depth or n_rows, n_rows)
        max_leaves = max(
            1, min(limits.max_leaves or n_rows, n_rows // limits.min_rows_leaf, 2 ** min(max_depth, 31))
        )
        max_levels = int(binned.features["n_bins"][binned.features["is_categorical"]].max(initial=0))
        dense = _new_dense(binned, blocks, limits, n_words, n_shards, n_parts, max_leaves)
        # Labels list a leaf's rows only once, which is enough if every histogram is dense, and is kept.
        has_labels = not blocks.is_sparse.any() and max_leaves <= min(labels.MAX_LEAVES, len(dense.pool) - 1)

        self.state = State(
            binned=binned,
            monotone=limits.monotone,
            settings=np.zeros(1, SETTINGS),
            control=aligned_zeros((1,), CONTROL),
            flags=workers.new_flags(n_parts),
            rows=_new_rows(n_own, n_shards, max_leaves, max_levels, has_labels),
            dense=dense,
            sparse=Sparse(
                by_row=np.empty((0, 0), np.uint8) if by_row is None else by_row,
                statistics=aligned_zeros((n_own if blocks.is_sparse.any() else 0, CELL), np.int64),
                target=np.empty(0) if target is None else np.require(target, np.float64, ["C", "W"]),
            ),
            scratch=_new_scratch(n_parts, int(binned.features["n_bins"].max()), max_levels, n_classes),
            frontier=_new_frontier(max_leaves, n_rows, binned.features["is_wide"], by_row is not None),
            splits=_new_splits(max_leaves - 1, max_levels, n_rows),
        )
        self.settings = self.state.settings[0]
        self.configure(
            max_depth=max_depth,
            max_leaves=max_leaves,
            min_rows_split=limits.min_rows_split,
            min_rows_leaf=limits.min_rows_leaf,
            n_usable=limits.n_usable,
            n_drawn=limits.n_drawn,
            n_classes=n_classes,
            min_weight_leaf=1,
            is_cart=target is not None,
            is_best_first=limits.max_leaves is not None,
            is_symmetric=limits.is_symmetric,
            jitter=limits.jitter,
            is_constrained=bool(limits.monotone.any()),
            shuffles=limits.n_drawn < limits.n_usable,
        )

    def configure(self, **settings: float) -> None:
        for name, value in settings.items():
            self.settings[name] = value


def _new_rows(n_rows: int, n_shards: int, max_leaves: int, max_levels: int, has_labels: bool) -> RowPartition:
    capacity = min(n_rows, n_rows // n_shards + CHUNK) + 1 + PREFETCH_ROWS
    n_places = -(-n_rows // GROUP) * GROUP  # whole groups are read
    in_sample, row_labels = (
        aligned_zeros((n_places,), np.uint8),
        aligned_zeros((n_places * has_labels,), np.uint8),
    )
    in_sample[:n_rows], row_labels[n_rows:] = 1, NO_LEAF
    return RowPartition(
        in_sample=in_sample[:n_rows],
        lists=np.zeros((2 * n_shards, capacity), np.uint32),
        spans=np.empty((max_leaves, 2 * n_shards, 2), np.uint32),
        spare=np.empty((n_shards, capacity), np.uint32),
        goes_left=np.empty(max_levels, np.uint8),
        leaf_of_row=np.zeros(n_rows, np.uint32),
        labels=row_labels,
        moved=aligned_zeros((n_shards, GROUP), np.int64),
        column=np.empty(n_rows, np.uint8),
    )


def _new_dense(
    binned: BinnedData,
    blocks: Blocks,
    limits: TreeLimits,
    n_words: int,
    n_shards: int,
    n_parts: int,
    max_leaves: int,
) -> Dense:
    n_cells = int(blocks.first_cell[-1])
    n_kept = max_leaves if limits.is_symmetric else min(max_leaves, POOL_BYTES // (24 * n_cells or 1))
    is_numeric = ~binned.features["is_categorical"][blocks.features] | (blocks.features == NONE)
    largest_stack = int(np.diff(blocks.first_cell[blocks.first_block]).max(initial=0))
    return Dense(
        blocks=blocks,
        words=np.empty((n_words, binned.n_rows if n_cells else 0), np.int64),
        pool=aligned_zeros((n_kept + 1, 3, n_cells), np.int64),
        partial=aligned_zeros((n_shards, 3, n_cells), np.int64),
        buffer=aligned_zeros((n_parts, max(STACKS_PER_PASS * STACK_CELLS, largest_stack)), np.int64),
        monotone=limits.monotone[blocks.features],
        is_numeric=-is_numeric.astype(np.int64),
        depth_gain=aligned_zeros((2, n_cells * limits.is_symmetric), np.float64),
        depth_cut=np.zeros(1, DEPTH_CUT),
        normals=np.random.default_rng(0).standard_normal(4 * STACK_CELLS * limits.is_symmetric),
    )


def _new_scratch(n_parts: int, most_bins: int, max_levels: int, n_classes: int) -> Scratch:
    def per_part(length: int, dtype: object) -> Array:
        # Vector loads read whole groups, and no two parts write to one cache line.
        return aligned_zeros((n_parts, (length // GROUP + 1) * GROUP), dtype)

    width = CELL + -(-n_classes // CELL) * CELL
    return Scratch(
        cells=per_part(max(most_bins, LANES * SPACING) * width, np.int64),
        seen=per_part(max(most_bins, LANES * SPACING), np.uint8),
        seen_groups=per_part(most_bins // GROUP, np.uint8),
        order=per_part(most_bins, np.int64),
        sums=aligned_zeros((n_parts, 2, width + GROUP), np.int64),
        n_classes=per_part(1, np.int64),
        slots=per_part(n_classes, np.int32),
        keys=per_part(max_levels, np.int64),
        spare_keys=per_part(max_levels + 256, np.int64),
        running=per_part(2 * RUN * CELL, np.int64),
        imbalances=per_part(RUN, np.float64),
        batch=per_part(LANES, np.int32),
        small=aligned_zeros((n_parts,), SMALL),
        best=per_part(2, CANDIDATE),
        levels=np.empty((n_parts, 2, max_levels + GROUP), np.int32),
    )


def _new_frontier(max_leaves: int, n_rows: int, is_wide: Array, skips_constant: bool) -> Frontier:
    n_features, is_narrow = len(is_wide), np.pad(~is_wide, (0, -len(is_wide) % GROUP))
    return Frontier(
        leaves=np.empty(max_leaves, LEAF),
        candidates=np.empty(max_leaves, CANDIDATE),
        levels=np.empty(n_rows + 1, np.int32),
        heap=np.empty(max_leaves, np.int32),
        searched=np.empty(2, np.int64),
        draw=np.empty((2, n_features), np.int32),
        rank=np.empty((2, n_features), np.int32),
        n_live=np.empty(2, np.int64),
        constant=np.empty((max_leaves, -(-n_features // GROUP) * skips_constant), np.int64),
        is_narrow=np.packbits(is_narrow, bitorder="little").view(np.int64),
        gain_by_feature=np.empty(n_features),
    )


def _new_splits(max_splits: int, max_levels: int, n_rows: int) -> Splits:
    # Listed levels have rows in the smaller child, and a row is in a smaller child at most log2(n) times.
    n_listed = min(max_splits * max_levels, n_rows * n_rows.bit_length())
    return Splits(
        feature=np.empty(max_splits, np.int32),
        threshold=np.empty(max_splits),
        missing_left=np.empty(max_splits, bool),
        children=np.empty((max_splits, 2), np.int32),
        gain=np.empty(max_splits),
        level_start=np.zeros(max_splits + 1, np.int64),
        levels=np.empty(n_listed, np.int32),
    )
