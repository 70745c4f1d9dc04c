"""Symmetric (oblivious) trees: all nodes at one depth share a cut. They suit small, noisy tables.

Each leaf at that depth adds the gain of every cut to `dense.depth_gain`, and the largest total wins:

    cut            a < 1   a < 2   b < 1
    leaf 0           3       1       2
    leaf 1           0       1       4
    depth_gain       3       2       6       both leaves split on b < 1

A category is cut into one level and the rest. Features outside the dense histogram take no part.
"""

import math

from woodlot.compute.draws import random_below
from woodlot.compute.jit import Record, inline, inner
from woodlot.compute.lanes import Vector, lane, load, splat, square_root, store, to_float, where
from woodlot.grow.criterion import gain_of_score, judge, node_of
from woodlot.grow.dense import histogram_of, read, totals_of
from woodlot.grow.state import LANES, NONE, STACK_CELLS, State


@inner
def add_depth_gains(state: State, leaf: int, first_block: int, last_block: int) -> None:
    dense, blocks, source = state.dense, state.dense.blocks, histogram_of(state, leaf)
    node = node_of(state.settings[0], totals_of(state, source, last_block - 1))
    # The gain is linear in the score.
    offset = gain_of_score(0.0, node)
    slope = 1 / node.weight
    for block in range(first_block, last_block):
        start, stop = blocks.first_cell[block], blocks.first_cell[block + 1]
        keeps = load(dense.is_numeric, block * LANES, LANES)  # 0 resets a category's sums at each level
        monotone = load(dense.monotone, block * LANES, LANES)
        for missing_right in range(2 - blocks.lowest[block]):
            gains = dense.depth_gain[missing_right]
            n_passed = node.fewest + node.most - read(source, start)[0] * missing_right
            counts = weights = sums = splat(0, LANES)
            for cell in range(start + (missing_right | blocks.lowest[block]) * LANES, stop, LANES):
                count, weight, total = read(source, cell)
                counts, weights = (counts & keeps) + count, (weights & keeps) + weight
                sums = (sums & keeps) + total
                scores = judge(node, counts, to_float(weights), to_float(sums), monotone)
                gain = where((scores >= 0.0) & (n_passed > counts), scores * slope + offset, 0.0)
                store(gains, cell, load(gains, cell, LANES) + gain)


@inner
def choose_depth_cut(state: State, explained: float, best: Record) -> None:
    """Describe the best cut in `best`, and clear the gains. `explained` is what the earlier depths gained.

    Noise is added when a feature's cuts compete and again when the features do, as CatBoost does, so that
    the early trees do not all make the same choices.
    """
    dense, blocks, settings, control = state.dense, state.dense.blocks, state.settings[0], state.control[0]
    spread = settings.jitter * math.sqrt(settings.noise)
    best.feature = NONE
    for block in range(len(blocks.lowest)):
        start, stop = blocks.first_cell[block], blocks.first_cell[block + 1]
        features = blocks.features[block * LANES : (block + 1) * LANES]
        for missing_right in range(2 - blocks.lowest[block]):
            first = random_below(settings.key, control.n_draws, len(dense.normals) - STACK_CELLS - LANES)
            control.n_draws += 1
            gains, cells = _best_cells(state, missing_right, start, stop, first, explained, spread)
            for place in range(len(features)):
                gain = lane(gains, place)
                merit = math.sqrt(explained + gain) + spread * dense.normals[first + STACK_CELLS + place]
                is_drawn = state.frontier.rank[0, features[place]] < settings.n_drawn
                if gain > 0 and is_drawn and (best.feature == NONE or merit > best.merit):
                    best.merit, best.gain, best.feature = merit, gain, features[place]
                    best.last_left = (lane(cells, place) - start) // LANES
                    best.block, best.lane, best.missing_left = block, place, not missing_right


@inline
def _best_cells(
    state: State, missing_right: int, start: int, stop: int, first: int, explained: float, spread: float
) -> tuple[Vector, Vector]:
    gains, normals = state.dense.depth_gain[missing_right], state.dense.normals
    best_gain, best_merit, best_cell = splat(0.0, LANES), splat(-math.inf, LANES), splat(0, LANES)
    for cell in range(start, stop, LANES):
        gain = load(gains, cell, LANES)
        store(gains, cell, splat(0.0, LANES))
        merit = square_root(gain + explained) + load(normals, first + cell - start, LANES) * spread
        better = (gain > 0.0) & (merit > best_merit)
        best_gain, best_merit = where(better, gain, best_gain), where(better, merit, best_merit)
        best_cell = where(better, cell, best_cell)
    return best_gain, best_cell


@inner
def adopt_depth_cut(state: State, leaf: int, cut: Record) -> bool:
    """Make the depth's cut this leaf's candidate, unless the leaf's limits forbid it."""
    block, place, source = cut.block, cut.lane, histogram_of(state, leaf)
    start, is_categorical = (
        state.dense.blocks.first_cell[block],
        state.binned.features[cut.feature].is_categorical,
    )
    node = node_of(state.settings[0], totals_of(state, source, block))
    counts = weights = sums = splat(0, LANES)
    for bin_index in range(cut.last_left if is_categorical else 1 - cut.missing_left, cut.last_left + 1):
        count, weight, total = read(source, start + bin_index * LANES)
        counts, weights, sums = counts + count, weights + weight, sums + total
    monotone = load(state.dense.monotone, block * LANES, LANES)
    best_score = lane(judge(node, counts, to_float(weights), to_float(sums), monotone), place)
    own, n_rows = state.frontier.candidates[leaf], state.frontier.leaves[leaf].n_rows
    own.feature, own.gain, own.n_left = (
        cut.feature,
        max(gain_of_score(best_score, node), 0.0),
        lane(counts, place),
    )
    own.last_left, own.first_right = cut.last_left, cut.last_left + 1
    own.missing_left, own.n_levels = cut.missing_left, 0
    if is_categorical:
        own.missing_left, own.n_levels = cut.last_left == 0, cut.last_left > 0
        state.frontier.levels[state.frontier.leaves[leaf].first_row] = cut.last_left
    if lane(read(source, start)[0], place) == 0:
        own.missing_left = 2 * own.n_left > n_rows
    return bool(best_score >= 0)
