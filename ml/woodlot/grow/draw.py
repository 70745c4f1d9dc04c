"""The features that a node tries, and their order, which breaks ties.

A forest draws only among those that vary in the node. Otherwise a table of booleans would spend most of its
draws on columns that cannot split anything.
"""

import numpy as np

from woodlot.compute.draws import random_below
from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.lanes import load, mask_bits
from woodlot.compute.machine import lowest_set_bit, unsigned
from woodlot.grow.binning import BinnedData
from woodlot.grow.partition import rows_of
from woodlot.grow.state import GROUP, State

ROWS_PER_CHECK = 8


def transposed(binned: BinnedData) -> Array:
    """The byte bins row by row, with room to read a whole GROUP from any of them."""
    n_features, n_rows = binned.narrow.shape
    by_row = np.zeros(n_rows * n_features + GROUP, np.uint8)[:-GROUP].reshape(n_rows, n_features)
    by_row[:] = binned.narrow.T
    return by_row


@inner
def start_tree(state: State) -> None:
    """Put the tree's usable features first in both draws."""
    control, frontier, settings = state.control[0], state.frontier, state.settings[0]
    control.n_draws, n_features = 0, len(frontier.gain_by_feature)
    for feature in range(n_features):
        frontier.gain_by_feature[feature] = 0.0
        for side in range(2):
            frontier.draw[side, feature] = frontier.rank[side, feature] = feature
    for place in range(settings.n_usable if settings.n_usable < n_features else 0):
        other = place + random_below(settings.key, control.n_draws, n_features - place)
        control.n_draws += 1
        for side in range(2):
            _swap(frontier.draw[side], frontier.rank[side], place, other)
    for group in range(frontier.constant.shape[1]):
        n_own = n_features - group * GROUP
        frontier.constant[0, group] = -1 << n_own if n_own < GROUP else 0  # bits of no feature


@inner
def start_node(state: State, side: int, leaf: int) -> None:
    list_live(state, side, leaf, rows_of(state, leaf, 0))


@inline
def list_live(state: State, side: int, leaf: int, rows: Array) -> int:
    """A forest's draw becomes the features that vary among the leaf's rows. Returns the draw's length."""
    frontier = state.frontier
    draw, constant = frontier.draw[unsigned(side)], frontier.constant[unsigned(leaf)]
    n_live = 0 if len(constant) else state.settings[0].n_usable
    for group in range(len(constant)):
        is_narrow = frontier.is_narrow[group]
        constant[group] |= is_narrow & _same_bits(state, rows, group * GROUP, is_narrow & ~constant[group])
        live = ~constant[group]
        while live:
            draw[unsigned(n_live)] = group * GROUP + lowest_set_bit(live)
            n_live, live = n_live + 1, live & (live - 1)
    frontier.n_live[unsigned(side)] = n_live
    return int(n_live)


@inline
def _same_bits(state: State, rows: Array, first: int, same: int) -> int:
    """Those bits of `same` whose features have one bin in all the rows. Most differ within a few rows."""
    by_row = state.sparse.by_row
    width, last, start = by_row.shape[1], len(rows) - 1, 1
    bins = load(by_row, rows[0] * width + first, GROUP)
    while (start <= last) & (same != 0):
        for step in range(ROWS_PER_CHECK):
            row = rows[unsigned(min(start + step, last))]
            same &= mask_bits(load(by_row, row * width + first, GROUP) == bins)
        start += ROWS_PER_CHECK
    return same


@inline
def draw_features(state: State, side: int, first: int, last: int) -> None:
    """Continue a Fisher–Yates shuffle over places `first:last` of the draw."""
    control, frontier, key = state.control[0], state.frontier, state.settings[0].key
    draw, rank, n_live = frontier.draw[unsigned(side)], frontier.rank[unsigned(side)], frontier.n_live[side]
    n_draws = control.n_draws
    for place in range(first, min(last, n_live)):
        _swap(draw, rank, place, place + random_below(key, n_draws, n_live - place))
        n_draws += 1
    control.n_draws = n_draws


@inline
def promote(state: State, feature: int, gain: float) -> None:
    """Keep the draw sorted by gain so far, so that a tie goes to the more useful feature."""
    draw, rank, gains = state.frontier.draw, state.frontier.rank, state.frontier.gain_by_feature
    gains[feature] += gain
    while rank[0, feature] > 0 and gains[draw[0, rank[0, feature] - 1]] < gains[feature]:
        place = rank[0, feature]
        for side in range(2):
            _swap(draw[side], rank[side], place, place - 1)


@inline
def _swap(draw: Array, rank: Array, place: int, other: int) -> None:
    here, there = draw[unsigned(place)], draw[unsigned(other)]
    draw[unsigned(place)], draw[unsigned(other)] = there, here
    rank[unsigned(there)], rank[unsigned(here)] = place, other
