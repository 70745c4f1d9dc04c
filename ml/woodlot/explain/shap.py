"""Exact path-dependent TreeSHAP: the sum of each tree's values, which `slopes.py` works out.

A tree sees nothing of a row but its *pattern*, the outcomes of the tree's tests. A symmetric tree has few
tests and so few patterns, which are explained once for all the rows of a tile and then looked up.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, Record, aligned_zeros, inline, inner, kernel
from woodlot.compute.lanes import as_mask, load, mask_bits, splat, store, where
from woodlot.compute.machine import signed
from woodlot.compute.threads import over_ranges
from woodlot.errors import InputError
from woodlot.explain.sample import credit_columns, players
from woodlot.explain.slopes import BLOCK, Path, Slopes, explain_tree, lay_out_slopes, new_path
from woodlot.predict.predictor import Predictor
from woodlot.predict.walk import Walk, sends_left
from woodlot.trees.packed import LIST, MASK, THRESHOLD

__all__ = ["BLOCK", "MAX_CONTRIBUTIONS", "Explainer"]

MAX_STEPS = 3_000_000_000  # a step is one edge at one point, for one output and a block of rows
MIN_STEPS_PER_THREAD = 100_000
MAX_CONTRIBUTIONS = 10_000_000
MAX_TILE_BLOCKS, TILE_BYTES = 16, 1 << 23
MAX_PATTERN_TESTS = 12  # six levels, whose nodes may differ in where they send a missing value


class ByTree(NamedTuple):
    """A list for each tree."""

    start: Array
    items: Array


class Layout(NamedTuple):
    slopes: Slopes
    players: ByTree  # of the columns that `slopes` counts within each tree
    tests: ByTree
    most_players: int
    n_steps: int  # for one block


class Scratch(NamedTuple):
    outcomes: Array  # int64[block, test]: a bit for each row that goes left
    pattern_outcomes: Array  # likewise, for the distinct patterns of the tree at hand
    patterns: Array  # uint16[row]: its pattern, and then that pattern's number
    distinct: Array  # uint16[number]: the pattern
    numbers: Array  # int16[pattern]; all −1 between uses
    values: Array  # [column, row or number]


class Explainer:
    """Safe to use from many threads at once. A row gets the same bits alone as in any batch."""

    def __init__(self, predictor: Predictor) -> None:
        self._model, self._trees, self._walk = predictor.model, predictor.packed, predictor.walk
        self._columns, (self._player_of, self._pairs) = predictor.columns, players(predictor.model)
        self._divisor = self._model.n_trees if self._model.averaged else 1

    @property
    def scale(self) -> str:
        """What the raw score is."""
        if self._model.link == "identity":
            return "prediction" if self._model.classes is None else "probability"
        return {"logistic": "log_odds", "exp": "log"}.get(self._model.link, "raw_score")

    @cached_property
    def base_value(self) -> Array:
        """[n_outputs]: the raw score when no column is known."""
        mean, total = self._layout.slopes.mean, np.zeros_like(self._model.base)
        np.add.at(total, self._walk.output[:, None] + np.arange(mean.shape[1]), mean)
        return np.asarray(self._model.base + total / self._divisor)

    def explain(self, matrix: Array, n_threads: int = 1) -> Array:
        """[n_rows, n_outputs, n_columns] for encoded rows. With `base_value` they add up to the score."""
        layout, shape = self._layout, (len(self._model.base), len(self._model.schema.columns))
        contributions, n_blocks = np.empty((len(matrix), *shape)), -(-len(matrix) // BLOCK)
        n_players, n_tests = shape[1] + len(self._pairs), len(self._walk.tests)
        fitting = TILE_BYTES // (8 * (n_tests + BLOCK * shape[0] * n_players))
        tile_blocks = max(1, min(n_blocks, MAX_TILE_BLOCKS, fitting))

        def explain_blocks(start: int, stop: int) -> None:
            path = new_path(layout.slopes, layout.most_players)
            scratch = _new_scratch(tile_blocks, n_tests, layout.most_players)
            for first in range(start, stop, tile_blocks):
                rows = slice(first * BLOCK, min(first + tile_blocks, stop) * BLOCK)
                columns = self._columns(matrix[rows])
                totals = np.zeros((shape[0], n_players, columns.shape[1]))
                _explain_tile(self._walk, layout, columns, path, scratch, totals)
                contributions[rows] = credit_columns(totals.transpose(1, 0, 2), self._pairs).T

        worth_using = min(n_threads, n_blocks, n_blocks * layout.n_steps // MIN_STEPS_PER_THREAD)
        over_ranges(explain_blocks, n_blocks, max(1, worth_using))
        contributions /= self._divisor
        return contributions

    def check_size(self, n_rows: int) -> int:
        """Refuse more than a server should do while its caller waits, and give the most rows that pass."""
        values_per_row = len(self._model.base) * len(self._model.schema.columns)
        most = min(MAX_STEPS // max(self._layout.n_steps, 1) * BLOCK, MAX_CONTRIBUTIONS // values_per_row)
        if n_rows > most:
            remedy = "Send them in parts." if most else "Train one with fewer or smaller trees."
            message = f"A model of this size can explain {most:,} rows a request, not {n_rows:,}. {remedy}"
            raise InputError("too_much_work", message)
        return int(most)

    @cached_property
    def _layout(self) -> Layout:
        trees = self._trees
        # A date's parts are one player, so that the values are exact for columns.
        own_players, columns = _distinct_by_tree(trees.split_start, self._player_of[trees.feature])
        tests, _ = _distinct_by_tree(trees.split_start, trees.test_numbers())
        slopes = lay_out_slopes(trees, self._walk, columns)
        n_steps = int(2 * np.diff(trees.split_start) @ slopes.n_points) * slopes.mean.shape[1]
        return Layout(slopes, own_players, tests, int(np.diff(own_players.start).max()), n_steps)


def _distinct_by_tree(split_start: Array, items: Array) -> tuple[ByTree, Array]:
    """The distinct items of each tree's splits, and each split's place among those."""
    items, last_seen = items.astype(np.int32), np.full(int(items.max(initial=0)) + 1, -1)
    found, places = ByTree(np.zeros_like(split_start), np.empty_like(items)), np.empty_like(items)
    _list_distinct(split_start, items, last_seen, found, places)
    return ByTree(found.start, found.items[: found.start[-1]].copy()), places


@kernel
def _list_distinct(split_start: Array, items: Array, last_seen: Array, found: ByTree, places: Array) -> None:
    n_found = 0
    for tree in range(len(split_start) - 1):
        for split in range(split_start[tree], split_start[tree + 1]):
            if last_seen[items[split]] < found.start[tree]:
                last_seen[items[split]], found.items[n_found] = n_found, items[split]
                n_found += 1
            places[split] = last_seen[items[split]] - found.start[tree]
        found.start[tree + 1] = n_found


def _new_scratch(n_blocks: int, n_tests: int, n_columns: int) -> Scratch:
    outcomes = np.empty((2, n_blocks, n_tests), np.int64)
    patterns = np.empty((2, n_blocks * BLOCK), np.uint16)
    # An odd length keeps the columns from evicting each other from the cache.
    values = aligned_zeros((n_columns, (n_blocks | 1) * BLOCK), np.float64)
    numbers = np.full(1 << MAX_PATTERN_TESTS, -1, np.int16)
    return Scratch(outcomes[0], outcomes[1], patterns[0], patterns[1], numbers, values)


@kernel
def _explain_tile(
    walk: Walk, layout: Layout, columns: Array, path: Path, scratch: Scratch, totals: Array
) -> None:
    """totals[n_outputs, n_players, n_rows] += each tree's values, for columns[n_features, n_rows]."""
    n_rows = columns.shape[1]
    _apply_tests(walk, columns, scratch.outcomes)
    for tree in range(len(walk.roots)):
        own = layout.players.items[layout.players.start[tree] : layout.players.start[tree + 1]]
        tests = layout.tests.items[layout.tests.start[tree] : layout.tests.start[tree + 1]]
        by_pattern = n_rows > BLOCK and len(tests) <= MAX_PATTERN_TESTS
        n_explained = _find_patterns(tests, n_rows, scratch) if by_pattern else n_rows
        outcomes = scratch.pattern_outcomes if by_pattern else scratch.outcomes
        values = scratch.values[: len(own)]
        for k in range(walk.value.shape[1]):
            explain_tree(walk, layout.slopes, tree, k, outcomes, n_explained, path, values)
            for column in range(len(own)):
                _add_values(scratch, column, by_pattern, totals[walk.output[tree] + k, own[column]])


@inner
def _apply_tests(walk: Walk, columns: Array, outcomes: Array) -> None:
    for first in range(0, columns.shape[1], BLOCK):
        for number in range(len(walk.tests)):
            test = walk.tests[number]
            values = columns[test.feature][first : first + BLOCK]
            if test.kind == THRESHOLD:
                bits = _going_left(walk, test, THRESHOLD, values)
            elif test.kind == MASK:
                bits = _going_left(walk, test, MASK, values)
            else:
                bits = _going_left(walk, test, LIST, values)
            outcomes[first // BLOCK, number] = bits


@inline
def _going_left(walk: Walk, test: Record, kind: int, values: Array) -> int:
    bits = 0
    for row in range(len(values)):
        bits |= signed(sends_left(walk, test, kind, values[row])) << row
    return bits


@inline
def _find_patterns(tests: Array, n_rows: int, scratch: Scratch) -> int:
    """Number the rows' distinct patterns, and write their outcomes as if they were rows. Returns how many."""
    patterns, distinct, numbers = scratch.patterns, scratch.distinct, scratch.numbers
    for first in range(0, n_rows, BLOCK):
        pattern = splat(np.uint16(0), BLOCK)
        for bit in range(len(tests)):
            is_left = as_mask(scratch.outcomes[first // BLOCK, tests[bit]], BLOCK)
            pattern = where(is_left, pattern | (1 << bit), pattern)
        store(patterns, first, pattern)
    n_distinct = 0
    for row in range(n_rows):
        if numbers[patterns[row]] < 0:
            numbers[patterns[row]], distinct[n_distinct] = n_distinct, patterns[row]
            n_distinct += 1
        patterns[row] = numbers[patterns[row]]
    for number in range(n_distinct):
        numbers[distinct[number]] = -1
    for first in range(0, n_distinct, BLOCK):
        for bit in range(len(tests)):
            is_left = load(distinct, first, BLOCK) & (1 << bit) > 0
            scratch.pattern_outcomes[first // BLOCK, tests[bit]] = mask_bits(is_left)
    return n_distinct


@inline
def _add_values(scratch: Scratch, column: int, by_pattern: bool, total: Array) -> None:
    values, patterns = scratch.values[column], scratch.patterns
    if by_pattern:
        for row in range(len(total)):
            total[row] += values[patterns[row]]
    else:
        for row in range(len(total)):
            total[row] += values[row]
