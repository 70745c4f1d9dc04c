"""Arrange the one-byte features for the dense histogram. `__init__.py` explains blocks, lanes and stacks.

The stacks that `stacks.py` chooses come first. Features that are 0 in most rows follow (`rare.py`).
"""

from itertools import accumulate

import numpy as np

from woodlot.compute.jit import Array, aligned_zeros, kernel
from woodlot.compute.machine import unsigned
from woodlot.compute.threads import over_ranges
from woodlot.grow import rare
from woodlot.grow.binning import BinnedData
from woodlot.grow.stacks import choose_stacks
from woodlot.grow.state import LANES, NONE, STACKS_PER_PASS, Blocks

RUN = 256  # rows transposed together


def lay_out_blocks(
    binned: BinnedData,
    features: Array,
    n_threads: int,
    is_idle: Array | None = None,
    is_rare: Array | None = None,
    n_rows_elsewhere: int = 0,
) -> Blocks:
    """Features with similar numbers of bins share a block, which has as many bins as the largest of them.

    Features outside `features` are searched the sparse way, and idle ones, which cannot split, not at all.
    """
    is_sparse = np.ones(len(binned.features), bool)
    is_sparse[features] = False
    features = features if is_idle is None else features[~is_idle[features]]
    is_rare = (binned.features["is_compressed"] if is_rare is None else is_rare)[features]
    bytewise, listed = _by_bins(binned, features[~is_rare]), _by_bins(binned, features[is_rare])
    n_bins, has_missing = (binned.features[name][bytewise].tolist() for name in ("n_bins", "has_missing"))
    stacks = choose_stacks(n_bins, has_missing, binned.n_rows + n_rows_elsewhere)
    parts = [_in_blocks(bytewise[stack.first : stack.stop], stack.n_lanes) for stack in stacks]
    lanes = np.concatenate([*parts, _in_blocks(listed, LANES)])
    own = binned.features[lanes]
    own[lanes == NONE] = np.zeros(1, own.dtype)

    heights, lowest = own["n_bins"].max(axis=1), np.where(own["has_missing"].any(axis=1), 0, 1)
    first_cell = np.concatenate([[0], np.cumsum(heights * LANES)])
    n_stacks, (*first_block, first_rare) = len(stacks), accumulate(map(len, parts), initial=0)
    first_block += [*rare.stack_starts(first_cell, first_rare), len(lanes)]
    zero_cell = first_cell[:-1, None] + LANES * np.maximum(own["zero_bin"], 1)
    first_entry, entries = rare.list_entries(binned, lanes, first_cell, first_block[n_stacks:])

    width = LANES * (n_stacks if n_stacks <= 2 else STACKS_PER_PASS)  # divides a cache line
    blocks = Blocks(
        features=lanes.ravel(),
        is_sparse=is_sparse,
        first_cell=first_cell,
        lowest=lowest,
        scale=np.array([scale for stack in stacks for scale in stack.scales], np.int64),
        first_block=np.array(first_block),
        level_bins=(own["n_bins"] * own["is_categorical"]).max(axis=1),
        bins=aligned_zeros((-(-n_stacks // STACKS_PER_PASS), binned.n_rows, width), np.uint8),
        n_lanes=np.array([stack.n_lanes for stack in stacks], np.int64),
        zero_cell=zero_cell.ravel(),
        first_entry=first_entry,
        entries=entries,
    )
    over_ranges(
        lambda start, stop: _stack(blocks, binned, start, stop, np.empty(RUN, np.uint8)),
        binned.n_rows,
        n_threads,
    )
    return blocks


def no_blocks(binned: BinnedData) -> Blocks:
    """Search every feature the sparse way."""
    return lay_out_blocks(binned, np.empty(0, np.int32), n_threads=1)


def _by_bins(binned: BinnedData, features: Array) -> Array:
    own = binned.features[features]
    return np.asarray(features[np.lexsort((~own["has_missing"], -own["n_bins"]))])


def _in_blocks(features: Array, n_lanes: int) -> Array:
    """int32[n_blocks, LANES]"""
    lanes = np.full((-(-len(features) // n_lanes), LANES), NONE, np.int32)
    lanes[np.divmod(np.arange(len(features)), n_lanes)] = features
    return lanes


@kernel
def _stack(blocks: Blocks, binned: BinnedData, start: int, stop: int, joint: Array) -> None:
    """Fill `blocks.bins` for these rows. `joint` is working space."""
    for first in range(start, stop, RUN):
        n_rows = min(RUN, stop - first)
        for stack in range(len(blocks.n_lanes)):
            by_row = blocks.bins[stack // STACKS_PER_PASS, first:]
            for lane in range(blocks.n_lanes[stack]):
                for i in range(n_rows):
                    joint[i] = 0
                for block in range(blocks.first_block[stack], blocks.first_block[stack + 1]):
                    feature = blocks.features[block * LANES + lane]
                    if feature != NONE:
                        column = binned.narrow[binned.features[feature].column, first:]
                        lowest, scale = np.uint8(blocks.lowest[block]), np.uint8(blocks.scale[block])
                        for i in range(n_rows):
                            joint[i] += (column[i] - lowest) * scale
                place = unsigned(stack % STACKS_PER_PASS * LANES + lane)
                for i in range(n_rows):
                    by_row[i, place] = joint[i]
