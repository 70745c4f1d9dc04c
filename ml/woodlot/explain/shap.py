"""Exact path-dependent TreeSHAP, as an integral that Gauss–Legendre quadrature gives without error.

On the way to a leaf, each column has a `share` (the part of the cover that its splits let through) and a row
is `inside` its splits or not. Let a column be known with probability t. It then lets through

    passing(t) = t × inside + (1 − t) × share

and the expected prediction is the sum over the leaves of value × product of passing(t). A column's Shapley
value is the integral over t from 0 to 1 of that sum with its own passing(t) replaced by inside − share. With
d columns on a path this is a polynomial of degree d − 1, which d / 2 points integrate exactly.

One visit to each edge serves all the leaves below it, and a block of rows at once. Nothing is unwound, so
deep trees lose no precision.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from woodlot.compute.jit import Array, aligned_zeros, inline, kernel
from woodlot.compute.lanes import load, splat, store, where
from woodlot.compute.threads import over_ranges
from woodlot.errors import InputError
from woodlot.explain.sample import credit_columns, players
from woodlot.predict.predictor import Predictor
from woodlot.predict.walk import Walk, feature_of, goes_left, value_row
from woodlot.trees.packed import child_of

BLOCK = 32  # rows
MAX_STEPS = 3_000_000_000  # a step is one edge at one point, for one output and a block of rows
MIN_STEPS_PER_THREAD = 100_000
MAX_CONTRIBUTIONS = 10_000_000

SPLIT = np.dtype(
    [
        ("cover", np.float64),
        ("column", np.int32),
        ("parent", np.int32),
        ("depth", np.int32),
        ("earlier", np.int32),  # the depth of the last edge above that tests the same column, or 0
        ("n_columns", np.int32),  # distinct, from the root to here
    ],
    align=True,
)


class Layout(NamedTuple):
    splits: Array  # SPLIT[n_splits], numbered as in `Walk`
    cover: Array  # per leaf
    mean: Array  # [n_trees, width]
    n_points: Array  # per tree
    rules: Array  # [n_points, 2, point]: the points and the weights of each quadrature rule in use
    n_steps: int  # for one block


class Path(NamedTuple):
    """The edges from the root to the current node, by the depth at which they end. Depth 0 tests nothing."""

    split: Array  # the split that the edge leads to
    side: Array  # the next child of that split to visit
    is_left: Array  # [depth, row]: 1 where the row goes left at that split
    share: Array  # of the edge's column, so far
    inside: Array  # [depth, row]: 1 or 0, likewise
    reach: Array  # [depth, point, row]: the point's weight × the product of passing(t)
    below: Array  # [depth, point, row]: the sum of value × reach over the leaves visited below
    credit: Array  # [depth, point, row]: what the edge changes in (inside − share) / passing(t)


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
        mean, total = self._layout.mean, np.zeros_like(self._model.base)
        np.add.at(total, self._walk.output[:, None] + np.arange(mean.shape[1]), mean)
        return np.asarray(self._model.base + total / self._divisor)

    def explain(self, matrix: Array, n_threads: int = 1) -> Array:
        """[n_rows, n_outputs, n_columns] for encoded rows. With `base_value` they add up to the score."""
        layout, shape = self._layout, (len(self._model.base), len(self._model.schema.columns))
        contributions, n_blocks = np.empty((len(matrix), *shape)), -(-len(matrix) // BLOCK)

        def explain_blocks(start: int, stop: int) -> None:
            path = _new_path(self._depth, layout.rules.shape[2])
            for first in range(start * BLOCK, stop * BLOCK, BLOCK):
                columns = self._columns(matrix[first : first + BLOCK])
                totals = np.zeros((shape[0], shape[1] + len(self._pairs), BLOCK))
                _explain_block(self._walk, layout, columns, path, totals)
                by_column = credit_columns(totals.transpose(1, 0, 2), self._pairs)
                contributions[first : first + BLOCK] = by_column.T[: columns.shape[1]]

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
    def _depth(self) -> int:
        return int(self._layout.splits["depth"].max(initial=0)) + 1

    @cached_property
    def _layout(self) -> Layout:
        trees, n_splits = self._trees, np.diff(self._trees.split_start)
        cover = np.asarray(trees.cover, np.float64)
        splits, n_points = np.zeros(trees.n_splits, SPLIT), np.zeros(trees.n_trees, np.int64)
        # A date's parts are one player, so that the values are exact for columns.
        splits["column"] = self._player_of[trees.feature]
        _trace_paths(self._walk, trees.split_start, cover, splits, n_points)

        first_leaf = trees.split_start[:-1] + np.arange(trees.n_trees)
        share = cover / np.repeat(np.add.reduceat(cover, first_leaf), n_splits + 1)
        rows = trees.value_rows()
        mean = np.stack([np.add.reduceat(value[rows] * share, first_leaf) for value in trees.value.T], axis=1)
        rules = np.zeros((n_points.max() + 1, 2, n_points.max()))
        for count in np.unique(n_points[n_points > 0]).tolist():
            rules[count, :, :count] = _quadrature_rule(count)
        return Layout(splits, cover, mean, n_points, rules, int(2 * n_splits @ n_points) * mean.shape[1])


@cache
def _quadrature_rule(n_points: int) -> tuple[Array, Array]:
    points, weights = leggauss(n_points)
    return (points + 1) / 2, weights / 2


def _new_path(depth: int, n_points: int) -> Path:
    split, side = np.zeros((2, depth + 1), np.int64)
    is_left, inside = np.ones((2, depth + 1, BLOCK))
    reach, below, credit = aligned_zeros((3, depth + 1, n_points, BLOCK), np.float64)
    return Path(split, side, is_left, np.ones(depth + 1), inside, reach, below, credit)


@kernel
def _trace_paths(walk: Walk, split_start: Array, cover: Array, splits: Array, n_points: Array) -> None:
    for index in range(len(splits) - 1, -1, -1):
        for child in (child_of(walk.nodes, index, True), child_of(walk.nodes, index, False)):
            splits[index].cover += splits[child].cover if child >= 0 else cover[~child]
            if child >= 0:
                splits[child].parent = index
    for tree in range(len(n_points)):
        for index in range(split_start[tree], split_start[tree + 1]):
            split = above = splits[index]
            if index > split_start[tree]:
                split.depth, split.n_columns = splits[split.parent].depth + 1, splits[split.parent].n_columns
            while above.depth and not split.earlier:
                above = splits[above.parent]
                split.earlier = above.depth + 1 if above.column == split.column else 0
            split.n_columns += split.earlier == 0
            n_points[tree] = max(n_points[tree], (split.n_columns + 1) // 2)


@kernel
def _explain_block(walk: Walk, layout: Layout, columns: Array, path: Path, totals: Array) -> None:
    """totals[n_outputs, n_columns, BLOCK] += each tree's contributions, for columns[n_features, n_rows]."""
    for tree in range(len(walk.roots)):
        n_points = layout.n_points[tree]
        points, weights = layout.rules[n_points, 0, :n_points], layout.rules[n_points, 1]
        for point in range(n_points):
            store(path.reach, point * BLOCK, splat(weights[point], BLOCK))
        for k in range(walk.value.shape[1] if n_points else 0):
            depth, path.split[0], path.side[0] = 0, walk.roots[tree], 0
            while depth >= 0:
                index, side = path.split[depth], path.side[depth]
                feature, split = feature_of(walk, index), layout.splits[index]
                if side == 0:
                    for row in range(columns.shape[1]):
                        path.is_left[depth, row] = goes_left(walk, index, columns[feature, row])
                else:
                    _ascend(path, depth + 1, n_points, totals[walk.output[tree] + k, split.column])
                if side == 2:
                    depth -= 1
                    continue
                child, path.side[depth] = child_of(walk.nodes, index, side == 0), side + 1
                cover = layout.splits[child].cover if child >= 0 else layout.cover[~child]
                # Centred, or a large offset in the target would cost digits.
                value = 0.0 if child >= 0 else walk.value[value_row(walk, ~child), k] - layout.mean[tree, k]
                _descend(path, depth + 1, split.earlier, side, cover / split.cover, value, points)
                if child >= 0:
                    depth += 1
                    path.split[depth], path.side[depth] = child, 0


@inline
def _descend(
    path: Path, depth: int, earlier: int, side: int, part: float, value: float, points: Array
) -> None:
    """Take an edge that holds `part` of its split's cover: its passing(t) replaces the earlier edge's."""
    old_share, old_inside = path.share[earlier], load(path.inside, earlier * BLOCK, BLOCK)
    share = path.share[depth] = old_share * part
    was_inside = old_inside > 0.0
    is_inside = was_inside & (load(path.is_left, (depth - 1) * BLOCK, BLOCK) == 1.0 - side)
    store(path.inside, depth * BLOCK, where(is_inside, old_inside, 0.0))
    stride = path.reach.shape[1] * BLOCK
    for point in range(len(points)):
        t, at = points[point], depth * stride + point * BLOCK
        passing, undo = t + (1 - t) * share, 1 / (t + (1 - t) * old_share)
        factor = where(was_inside, splat((1 - t) * share * undo, BLOCK), part)
        reach = load(path.reach, at - stride, BLOCK) * where(is_inside, passing * undo, factor)
        store(path.reach, at, reach)
        store(path.below, at, reach * value)
        old_credit = (1 - old_share) * undo
        credit = where(was_inside, splat(-1 / (1 - t) - old_credit, BLOCK), 0.0)
        store(path.credit, at, where(is_inside, (1 - share) / passing - old_credit, credit))


@inline
def _ascend(path: Path, depth: int, n_points: int, total: Array) -> None:
    """Go back up an edge, and credit its column with all the leaves below it."""
    stride, gained = path.reach.shape[1] * BLOCK, splat(0.0, BLOCK)
    for at in range(depth * stride, depth * stride + n_points * BLOCK, BLOCK):
        below = load(path.below, at, BLOCK)
        gained += below * load(path.credit, at, BLOCK)
        store(path.below, at - stride, load(path.below, at - stride, BLOCK) + below)
    store(total, 0, load(total, 0, BLOCK) + gained)
