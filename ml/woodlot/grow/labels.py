"""Divide the rows of a booster's small tree by a label for each row, rather than by lists (`partition.py`).

A split looks at every row, but at GROUP of them at once, and lists only the rows of the smaller child, which
are the ones to be summed. With few leaves that is several times quicker than moving the parent's rows.

    labels before    0 1 1 0 1 1      leaf 1 is split, and its smaller child is leaf 2
    goes there?      y y n n n y
    labels after     0 2 1 0 1 2      listed: rows 1 and 5
"""

import numpy as np

from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.lanes import as_mask, load, mask_bits, store, where
from woodlot.compute.machine import count_set_bits, lowest_set_bit, signed, unsigned
from woodlot.grow.partition import CHUNK, byte_bins, set_span
from woodlot.grow.state import GROUP, NONE, State

MAX_LEAVES = 64
MAX_COMPARED_LEVELS = 24  # a split that lists more looks its rows up one by one
FEW = 4  # rows of a group that are listed without asking whether there are as many
# For each byte, the places of its set bits.
PLACES = np.array([sorted(range(8), key=lambda bit: ~byte >> bit & 1) for byte in range(256)], np.uint32)


@inner
def deal_rows(state: State, shard: int) -> None:
    """Put the shard's rows in the root, and list those in the sample."""
    labels, in_sample, listed = state.rows.labels, state.rows.in_sample, state.rows.lists[shard]
    n_listed = 0
    for start in range(shard * CHUNK, len(in_sample), len(state.rows.spare) * CHUNK):
        own = labels[start : min(start + CHUNK, len(in_sample))]
        for i in range(len(own)):
            own[i] = 0
        for first in range(start, start + len(own), GROUP):
            n_listed = _list_many(mask_bits(load(in_sample, first, GROUP) > 0), first, listed, n_listed)
    set_span(state.rows.spans, 0, shard, 0, n_listed)


@inner
def split_rows(state: State, shard: int) -> None:
    """Label the shard's rows of the smaller child. If it is to be summed, list them."""
    control, n_rows, n_listed = state.control[0], len(state.rows.in_sample), 0
    listed, moved = state.rows.lists[shard], state.rows.moved[shard]
    is_large = state.frontier.leaves[control.smaller].n_rows * GROUP > n_rows * FEW
    for start in range(shard * CHUNK, n_rows, len(state.rows.spare) * CHUNK):
        groups = _relabel(state, start, min(start + CHUNK, n_rows), moved)
        while groups and control.summed != NONE:
            group, groups = lowest_set_bit(groups), groups & (groups - 1)
            if is_large:
                n_listed = _list_many(moved[unsigned(group)], start + group * GROUP, listed, n_listed)
            else:
                n_listed = _list_few(moved[unsigned(group)], start + group * GROUP, listed, n_listed)
    set_span(state.rows.spans, control.smaller, shard, 0, n_listed)


@inner
def _relabel(state: State, start: int, stop: int, moved: Array) -> int:
    """Fill `moved` for a chunk's rows in the sample, and return a bit for each group that has any."""
    control, labels, in_sample = state.control[0], state.rows.labels, state.rows.in_sample
    parent, smaller, split = control.parent, control.smaller, state.frontier.candidates[control.parent]
    feature, level_start = state.binned.features[split.feature], state.splits.level_start
    bins, goes_left = byte_bins(state, feature), state.rows.goes_left
    levels = state.splits.levels[level_start[smaller - 1] : level_start[smaller]]
    rule, flip = (
        (feature.is_categorical, split.missing_left, control.cut),
        0 if control.smaller_is_left else -1,
    )
    n_compared, groups = (stop - start) // GROUP if len(levels) <= MAX_COMPARED_LEVELS else 0, 0
    for group in range((stop - start + GROUP - 1) // GROUP):
        first = start + group * GROUP
        own = load(labels, first, GROUP)
        in_parent = mask_bits(own == parent)
        if group < n_compared:
            bits = in_parent & (_compare(bins, first, rule, levels) ^ flip)
        else:
            bits = in_parent & (_look_up(bins, first, rule, goes_left, in_parent) ^ flip)
        store(labels, first, where(as_mask(bits, 64), smaller, own))
        bits &= mask_bits(load(in_sample, first, GROUP) > 0)
        moved[unsigned(group)], groups = bits, groups | signed(bits != 0) << group
    return groups


@inline
def _compare(bins: Array, first: int, rule: tuple[bool, bool, int], levels: Array) -> int:
    """A bit for each of GROUP rows that the split sends left."""
    (is_categorical, missing_left, cut), own = rule, load(bins, first, GROUP)
    if not is_categorical:
        lowest = 0 if missing_left else 1  # taken from bin 0, it wraps round to the far right
        return int(mask_bits(cut - lowest > own - lowest))
    left = mask_bits(own == 0) if missing_left else 0
    for i in range(len(levels)):
        left |= mask_bits(own == levels[i] + 1)
    return left


@inline
def _look_up(bins: Array, first: int, rule: tuple[bool, bool, int], goes_left: Array, wanted: int) -> int:
    """The same for only the `wanted` rows, one at a time."""
    (is_categorical, missing_left, cut), left = rule, 0
    while wanted:
        place = lowest_set_bit(wanted)
        own = bins[unsigned(first + place)]
        is_left = goes_left[own] > 0 if is_categorical else own < cut if own else missing_left
        left, wanted = left | signed(is_left) << place, wanted & (wanted - 1)
    return left


@inline
def _list_many(bits: int, first: int, listed: Array, n_listed: int) -> int:
    """Append the rows of the set bits to `listed`. Both ways write beyond them, to save branches."""
    for shift in range(0, GROUP, 8):
        byte = (bits >> shift) & 255
        store(listed, n_listed, load(PLACES, byte * 8, 8) + (first + shift))
        n_listed += count_set_bits(byte)
    return n_listed


@inline
def _list_few(bits: int, first: int, listed: Array, n_listed: int) -> int:
    stop = n_listed + count_set_bits(bits)
    while True:
        for i in range(FEW):
            listed[unsigned(n_listed + i)] = first + lowest_set_bit(bits)
            bits &= bits - 1
        n_listed += FEW
        if not bits:
            return int(stop)


@inner
def label_rows(state: State, shard: int) -> None:
    for start in range(shard * CHUNK, len(state.rows.leaf_of_row), len(state.rows.spare) * CHUNK):
        leaf_of_row, labels = state.rows.leaf_of_row[start : start + CHUNK], state.rows.labels[start:]
        for i in range(len(leaf_of_row)):
            leaf_of_row[i] = labels[i]
