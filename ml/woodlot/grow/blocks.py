"""Arrange the one-byte features for the dense histogram. `__init__.py` explains blocks, lanes and stacks.

Blocks with few bins are stacked: a row's bins in one lane become the digits of one mixed-radix byte. Eight
boolean features then cost one histogram update rather than eight.

    block 0, 4 bins, scale 1  ┐
    block 1, 3 bins, scale 4  ├ stack 0: byte = bin₀ + 4 × bin₁ + 12 × bin₂
    block 2, 2 bins, scale 12 ┘          so bins (3, 1, 1) are stored as 19
"""

import numpy as np

from woodlot.compute.jit import Array, aligned_zeros, kernel
from woodlot.compute.machine import unsigned
from woodlot.compute.peers import Peers
from woodlot.compute.threads import over_ranges
from woodlot.grow.binning import BYTE_BINS, BinnedData
from woodlot.grow.state import LANES, STACKS_PER_PASS, Blocks

RUN = 256  # rows transposed together
FIRST_ROWS = 256


def lay_out_blocks(
    binned: BinnedData, features: Array, n_threads: int, is_idle: Array | None = None
) -> Blocks:
    """Features with similar numbers of bins share a block, which has as many bins as the largest of them.

    Features outside `features` are searched the sparse way, and idle ones (see `find_idle`) not at all.
    """
    is_sparse = np.ones(len(binned.features), bool)
    is_sparse[features] = False
    features = features if is_idle is None else features[~is_idle[features]]
    own = binned.features[features]
    order = np.lexsort((~own["has_missing"], -own["n_bins"]))
    features, own = features[order].astype(np.int32), own[order]
    heights = own["n_bins"][::LANES]
    lowest = np.ones(len(heights), np.int64)
    lowest[np.flatnonzero(own["has_missing"]) // LANES] = 0

    first_block, scales, size = [], np.empty(len(heights), np.int64), BYTE_BINS + 1
    for block, n_digits in enumerate((heights - lowest).tolist()):
        if size * n_digits > BYTE_BINS:
            first_block.append(block)
            size = 1
        scales[block], size = size, size * n_digits

    n_passes = -(-len(first_block) // STACKS_PER_PASS)
    width = LANES * (len(first_block) if len(first_block) <= 2 else STACKS_PER_PASS)  # divides a cache line
    blocks = Blocks(
        features=features,
        is_sparse=is_sparse,
        first_cell=np.concatenate([[0], np.cumsum(heights * LANES)]),
        lowest=lowest,
        scale=scales,
        first_block=np.array([*first_block, len(heights)]),
        bins=aligned_zeros((n_passes, binned.n_rows, width), np.uint8),
    )
    over_ranges(
        lambda start, stop: _stack(blocks, binned.narrow, start, stop, np.empty(RUN, np.uint8)),
        binned.n_rows,
        n_threads,
    )
    return blocks


def find_idle(binned: BinnedData, min_rows_leaf: int, peers: Peers) -> Array:
    """Which features cannot split, since too few rows lie above their lowest bin to fill a leaf."""
    is_plain = ~(binned.features["is_wide"] | binned.features["has_missing"])
    n_above = np.count_nonzero(binned.narrow[:, :FIRST_ROWS] > 1, axis=1)
    for feature in np.flatnonzero(is_plain & (n_above < min_rows_leaf)).tolist():
        n_above[feature] = np.count_nonzero(binned.narrow[feature] > 1)
    return np.asarray(is_plain & (np.sum(peers.gather(n_above), axis=0) < min_rows_leaf))


def no_blocks(binned: BinnedData) -> Blocks:
    """Search every feature the sparse way."""
    return lay_out_blocks(binned, np.empty(0, np.int32), n_threads=1)


@kernel
def _stack(blocks: Blocks, by_feature: Array, start: int, stop: int, joint: Array) -> None:
    """Fill `blocks.bins` for these rows from by_feature[n_features, n_rows]. `joint` is working space."""
    for first in range(start, stop, RUN):
        n_rows = min(RUN, stop - first)
        for stack in range(len(blocks.first_block) - 1):
            by_row = blocks.bins[stack // STACKS_PER_PASS, first:]
            for lane in range(LANES):
                for i in range(n_rows):
                    joint[i] = 0
                for block in range(blocks.first_block[stack], blocks.first_block[stack + 1]):
                    if block * LANES + lane < len(blocks.features):
                        column = by_feature[blocks.features[block * LANES + lane], first:]
                        lowest, scale = np.uint8(blocks.lowest[block]), np.uint8(blocks.scale[block])
                        for i in range(n_rows):
                            joint[i] += (column[i] - lowest) * scale
                place = unsigned(stack % STACKS_PER_PASS * LANES + lane)
                for i in range(n_rows):
                    by_row[i, place] = joint[i]
