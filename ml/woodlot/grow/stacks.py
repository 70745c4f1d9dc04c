"""Choose which features share a byte, so that a row costs few histogram updates.

Blocks with few bins are stacked: a row's bins in one lane become the digits of one mixed-radix byte. Eight
boolean features then cost one update rather than eight.

    block 0, 4 bins, scale 1  ┐
    block 1, 3 bins, scale 4  ├ stack 0: byte = bin₀ + 4 × bin₁ + 12 × bin₂
    block 2, 2 bins, scale 12 ┘          so bins (3, 1, 1) are stored as 19

A stack may leave lanes unused. Seven booleans are one block that costs a row 7 updates, or a stack of seven
blocks in one lane that costs it 1. But each block must be scanned at each leaf, so that pays only with
enough rows.
"""

from typing import NamedTuple

from woodlot.grow.binning import BYTE_BINS
from woodlot.grow.state import LANES

MAX_NARROWED = 32  # features; among more, an unused lane saves little
ROWS_PER_SUMMED_ROW = 12  # in a table, for each that an average leaf sums
# What a leaf costs, in updates of a cell.
STACK_COST = 2  # for each row, beside its lanes
BYTE_VALUE_COST, BIN_COST, BLOCK_COST = 5, 25, 150


class Stack(NamedTuple):
    first: int  # its features, which fill block after block
    stop: int
    n_lanes: int
    scales: list[int]  # of its blocks
    leaf_cost: int  # for draining and scanning it


def choose_stacks(n_bins: list[int], has_missing: list[bool], n_rows: int) -> list[Stack]:
    """For features that are sorted from the most bins to the fewest."""

    def fill(first: int, n_lanes: int) -> Stack:
        stop, size, scales, cost = first, 1, [], 0
        while stop < len(n_bins):
            n_digits = n_bins[stop] - (not any(has_missing[stop : stop + n_lanes]))
            if size * n_digits > BYTE_BINS:
                break
            scales.append(size)
            size, cost = size * n_digits, cost + BLOCK_COST + BIN_COST * n_digits
            stop = min(stop + n_lanes, len(n_bins))
        return Stack(first, stop, n_lanes, scales, cost + BYTE_VALUE_COST * size)

    stacks, start = [], 0
    while len(n_bins) - start > MAX_NARROWED:
        stacks.append(fill(start, LANES))
        start = stacks[-1].stop
    # From the end: the least cost of the features from each place on, and the stacks that have it.
    cheapest = {len(n_bins): (0, list[Stack]())}
    for first in range(len(n_bins) - 1, start - 1, -1):
        choices = []
        for n_lanes in range(1, min(LANES, len(n_bins) - first) + 1):
            stack = fill(first, n_lanes)
            cost, rest = cheapest[stack.stop]
            cost += stack.leaf_cost + (n_lanes + STACK_COST) * n_rows // ROWS_PER_SUMMED_ROW
            choices.append((cost, [stack, *rest]))
        cheapest[first] = min(choices)
    return stacks + cheapest[start][1]
