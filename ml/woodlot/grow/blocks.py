"""Arrange the one-byte features for the dense histogram. `__init__.py` explains blocks, lanes and stacks.

Blocks with few bins are stacked: a row's bins in one lane become the digits of one mixed-radix byte. Eight
boolean features then cost one histogram update rather than eight.

    block 0, 4 bins, scale 1  ┐
    block 1, 3 bins, scale 4  ├ stack 0: byte = bin₀ + 4 × bin₁ + 12 × bin₂
    block 2, 2 bins, scale 12 ┘          so bins (3, 1, 1) are stored as 19

Features that are 0 in most rows follow in stacks of their own, which `rare.py` fills.
"""

import numpy as np

from woodlot.compute.jit import Array, aligned_zeros, kernel
from woodlot.compute.machine import unsigned
from woodlot.compute.threads import over_ranges
from woodlot.grow import rare
from woodlot.grow.binning import BYTE_BINS, BinnedData
from woodlot.grow.state import LANES, NONE, STACKS_PER_PASS, Blocks

RUN = 256  # rows transposed together


def lay_out_blocks(
    binned: BinnedData,
    features: Array,
    n_threads: int,
    is_idle: Array | None = None,
    is_rare: Array | None = None,
) -> Blocks:
    """Features with similar numbers of bins share a block, which has as many bins as the largest of them.

    Features outside `features` are searched the sparse way, and idle ones, which cannot split, not at all.
    """
    is_sparse = np.ones(len(binned.features), bool)
    is_sparse[features] = False
    features = features if is_idle is None else features[~is_idle[features]]
    is_rare = (binned.features["is_compressed"] if is_rare is None else is_rare)[features]
    n_bytewise = len(bytewise := _in_blocks(binned, features[~is_rare]))
    lanes = np.concatenate([bytewise, _in_blocks(binned, features[is_rare])])
    own = binned.features[lanes]
    own[lanes == NONE] = np.zeros(1, own.dtype)

    heights, lowest = own["n_bins"].max(axis=1), np.where(own["has_missing"].any(axis=1), 0, 1)
    first_cell = np.concatenate([[0], np.cumsum(heights * LANES)])
    scale = np.ones(len(lanes), np.int64)
    first_block = _stack_digits((heights - lowest)[:n_bytewise], scale)
    n_stacks = len(first_block)
    n_unused = np.count_nonzero(lanes[first_block[-1]] == NONE) if first_block else 0
    first_block += [*rare.stack_starts(first_cell, n_bytewise), len(lanes)]
    zero_cell = first_cell[:-1, None] + LANES * np.maximum(own["zero_bin"], 1)
    first_entry, entries = rare.list_entries(binned, lanes, first_cell, first_block[n_stacks:])

    width = LANES * (n_stacks if n_stacks <= 2 else STACKS_PER_PASS)  # divides a cache line
    blocks = Blocks(
        features=lanes.ravel(),
        is_sparse=is_sparse,
        first_cell=first_cell,
        lowest=lowest,
        scale=scale,
        first_block=np.array(first_block),
        level_bins=(own["n_bins"] * own["is_categorical"]).max(axis=1),
        bins=aligned_zeros((-(-n_stacks // STACKS_PER_PASS), binned.n_rows, width), np.uint8),
        n_bytes=int(n_stacks * LANES - n_unused),
        zero_cell=zero_cell.ravel(),
        first_entry=first_entry,
        entries=entries,
    )
    over_ranges(
        lambda start, stop: _stack(blocks, binned, n_stacks, start, stop, np.empty(RUN, np.uint8)),
        binned.n_rows,
        n_threads,
    )
    return blocks


def no_blocks(binned: BinnedData) -> Blocks:
    """Search every feature the sparse way."""
    return lay_out_blocks(binned, np.empty(0, np.int32), n_threads=1)


def _in_blocks(binned: BinnedData, features: Array) -> Array:
    """int32[n_blocks, LANES], from the most bins to the fewest."""
    own = binned.features[features]
    ordered = features[np.lexsort((~own["has_missing"], -own["n_bins"]))]
    return np.append(ordered, np.full(-len(features) % LANES, NONE)).astype(np.int32).reshape(-1, LANES)


def _stack_digits(n_digits: Array, scale: Array) -> list[int]:
    """Fill in each block's `scale`, and return the first block of each stack."""
    first_block, size = [], BYTE_BINS + 1
    for block, own in enumerate(n_digits.tolist()):
        if size * own > BYTE_BINS:
            first_block.append(block)
            size = 1
        scale[block], size = size, size * own
    return first_block


@kernel
def _stack(blocks: Blocks, binned: BinnedData, n_stacks: int, start: int, stop: int, joint: Array) -> None:
    """Fill `blocks.bins` for these rows. `joint` is working space."""
    for first in range(start, stop, RUN):
        n_rows = min(RUN, stop - first)
        for stack in range(n_stacks):
            by_row = blocks.bins[stack // STACKS_PER_PASS, first:]
            for lane in range(LANES):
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
