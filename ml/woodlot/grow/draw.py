"""The features that a node tries, and their order, which breaks ties.

A forest draws only among those that vary in the node. Otherwise a table of booleans would spend most of its
draws on columns that cannot split anything.
"""

import numpy as np

from woodlot.compute.draws import random_below
from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.lanes import load, mask_bits
from woodlot.compute.machine import unsigned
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
    """Note which features are constant in the leaf, beside those that it knows from its parent."""
    state.frontier.n_live[side], constant = state.settings[0].n_usable, state.frontier.constant[leaf]
    for group in range(len(constant)):
        constant[group] = _constant_bits(state, leaf, group * GROUP, constant[group])


@inline
def _constant_bits(state: State, leaf: int, first: int, known: int) -> int:
    """A bit for each of GROUP features that is constant in the leaf. Most differ within a few rows."""
    by_row, rows, same = state.sparse.by_row, rows_of(state, leaf, 0), -1
    width, last = by_row.shape[1], len(rows) - 1
    bins = load(by_row, rows[0] * width + first, GROUP)
    for start in range(1, len(rows), ROWS_PER_CHECK):
        for step in range(ROWS_PER_CHECK):
            same &= mask_bits(
                load(by_row, rows[unsigned(min(start + step, last))] * width + first, GROUP) == bins
            )
        if not same & ~known:
            break
    return same | known


@inner
def draw_features(state: State, side: int, leaf: int, first: int, last: int) -> None:
    """Continue a Fisher–Yates shuffle over places `first:last` of the draw."""
    control, frontier, key = state.control[0], state.frontier, state.settings[0].key
    draw, rank, constant = frontier.draw[side], frontier.rank[side], frontier.constant[leaf]
    place, n_live = first, frontier.n_live[side]
    while place < min(last, n_live):
        other = place + random_below(key, control.n_draws, n_live - place)
        control.n_draws += 1
        is_dead = len(constant) > 0 and _is_constant(state, constant, draw[unsigned(other)])
        n_live -= is_dead
        _swap(draw, rank, n_live if is_dead else place, other)
        place += 1 - is_dead
    frontier.n_live[side] = n_live


@inline
def _is_constant(state: State, constant: Array, feature: int) -> bool:
    is_marked = (constant[unsigned(feature // GROUP)] >> (feature % GROUP)) & 1 == 1
    return bool(is_marked & (not state.binned.features[unsigned(feature)].is_wide))  # `by_row` lacks those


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
