"""Lay out the features that are 0 in most rows, such as one-hot columns, so that their zeros cost nothing.

Each row lists the cells in which it is not 0, as a matrix in compressed sparse row form does. A feature's
zero bin is never added to: it holds what the leaf's rows add up to, less the feature's other bins.

    row   a b c        first_entry   0        2  2     3
     0    1 0 1        entries       a₁  c₁   │  b₁
     1    0 0 0
     2    0 1 0
"""

from itertools import pairwise

import numpy as np

from woodlot.compute.jit import Array, inline, kernel
from woodlot.grow.binning import BinnedData
from woodlot.grow.state import LANES, NONE

MAX_STACK_CELLS = 1 << 16  # so that an entry takes two bytes
MAX_NONZERO_SHARE = 0.1
# What a row costs, in additions to a byte's cell.
ENTRY_COST = 2
LIST_COST = 32  # the CPU cannot predict where a row's list ends


def count_nonzeros(binned: BinnedData) -> Array:
    """How many rows of each one-byte feature lie outside its zero bin."""
    counts = np.zeros(len(binned.features), np.int64)
    _count_nonzeros(binned, counts)
    return counts


def find_rare(features: Array, shares: Array, is_usable: Array) -> Array:
    """The features that are summed sooner from lists than from bytes, given their shares of nonzero rows."""
    saving = np.log2(features["n_bins"] - 1) / 8 - ENTRY_COST * shares
    is_cheaper = is_usable & (saving > 0) & (shares <= MAX_NONZERO_SHARE)
    return np.asarray(features["is_compressed"] | (is_cheaper & (saving[is_cheaper].sum() > LIST_COST)))


def stack_starts(first_cell: Array, block: int) -> list[int]:
    """The first block of each stack, from this block on."""
    starts = []
    while block < len(first_cell) - 1:
        starts.append(block)
        block = int(first_cell.searchsorted(first_cell[block] + MAX_STACK_CELLS, "right")) - 1
    return starts


def list_entries(
    binned: BinnedData, lanes: Array, first_cell: Array, first_block: list[int]
) -> tuple[Array, Array]:
    """`Blocks.first_entry` and `Blocks.entries` for these stacks, by a counting sort."""
    cursors = np.zeros((len(first_block) - 1, binned.n_rows + 1), np.int64)

    def visit(entries: Array) -> None:
        for own, (first, last) in zip(cursors, pairwise(first_block), strict=True):
            _visit(binned, lanes[first:last], first_cell[first:last] - first_cell[first], own[1:], entries)

    visit(np.empty(0, np.uint16))
    # Row r's cursor begins at its first entry and lies in place r + 1, so it ends as the next row's first.
    counts = cursors.ravel()
    n_entries = counts.sum()
    np.subtract(np.cumsum(counts), counts, out=counts)
    entries = np.empty(n_entries, np.uint16)
    if n_entries:
        visit(entries)
    return cursors, entries


@kernel
def _visit(binned: BinnedData, lanes: Array, first_cell: Array, cursors: Array, entries: Array) -> None:
    """Advance a row's cursor for each of its nonzero bins. If there is room for `entries`, write them."""
    compressed = binned.compressed
    for block in range(len(lanes)):
        for lane in range(LANES):
            if lanes[block, lane] == NONE:
                continue
            feature, first = binned.features[lanes[block, lane]], first_cell[block] + lane
            if feature.is_compressed:
                for i in range(compressed.start[feature.column], compressed.start[feature.column + 1]):
                    _enter(compressed.rows[i], first + LANES * compressed.bins[i], cursors, entries)
                continue
            bins = binned.narrow[feature.column]
            for row in range(len(bins)):
                if bins[row] != feature.zero_bin:
                    _enter(row, first + LANES * bins[row], cursors, entries)


@inline
def _enter(row: int, cell: int, cursors: Array, entries: Array) -> None:
    if len(entries):
        entries[cursors[row]] = cell
    cursors[row] += 1


@kernel
def _count_nonzeros(binned: BinnedData, counts: Array) -> None:
    for index in range(len(counts)):
        feature, start = binned.features[index], binned.compressed.start
        if feature.is_compressed:
            counts[index] = start[feature.column + 1] - start[feature.column]
        elif not feature.is_wide:
            bins, zero_bin, count = binned.narrow[feature.column], np.uint8(feature.zero_bin), 0
            for row in range(len(bins)):
                count += bins[row] != zero_bin
            counts[index] = count
