"""The SHAP values of one tree, as an integral that Gauss–Legendre quadrature gives without error.

Let each column be known with probability t. A row follows a split on a known column, and is divided as the
cover is at any other. Of what reaches a split, the left child then gets

    left(t) = part + lean × t / passing(t)          passing(t) = t + (1 − t) × share

    part    the left child's part of the split's cover
    share   the part of the cover that the splits above let through, of those on the same column
    lean    1 − part if the row goes left, −part if it goes right, 0 if one of those splits turned it away

A column's Shapley value is the integral, over t from 0 to 1, of the slope of the expected prediction in that
column's own t. By the chain rule, each split on the column adds to that slope

    what reaches the split × the slope of left(t) × (the left child's expected value − the right child's)

With d columns on a path the sum is a polynomial of degree d − 1, which d / 2 points integrate exactly.
Nothing is unwound, so deep trees lose no precision.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from woodlot.compute.jit import Array, aligned_zeros, inline, kernel
from woodlot.compute.lanes import Vector, as_mask, load, n_lanes, splat, store, where
from woodlot.compute.machine import unsigned
from woodlot.predict.walk import Walk, value_row
from woodlot.trees.packed import PackedTrees, child_of, test_number

BLOCK = 64  # rows, whose outcomes of one test are the bits of an integer
POINTS = 8  # that a single row takes at once
MAX_SINGLE_ROWS = 4  # more are explained sooner as a block
EVERY_ROW = -1

SPLIT = np.dtype(
    [
        ("part", np.float64),
        ("share", np.float64),
        ("column", np.int32),  # counted within the tree
        ("earlier", np.int32),  # the depth below the last split above on the same column, or 0
    ]
)


class Slopes(NamedTuple):
    splits: Array  # SPLIT[n_splits], numbered as in `Walk`
    mean: Array  # [n_trees, width]
    n_points: Array  # per tree
    rules: Array  # [n_points, 2, point]: the points and the weights of each quadrature rule in use
    depth: int  # of the deepest leaf


class Path(NamedTuple):
    """The splits from the root to the current node, by depth. A lane is one row at one point."""

    split: Array
    is_left_done: Array
    inside: Array  # a bit for each lane that the splits on the last column let through; all at depth 0
    left: Array  # [depth, lane]: left(t)
    slope: Array  # [depth, lane]: what reaches the split × the slope of left(t)
    waiting: Array  # [depth, lane]: what reaches the right child, and later the left child's expected value
    credit: Array  # [column, lane]; all 0 between uses


def lay_out_slopes(trees: PackedTrees, walk: Walk, columns: Array) -> Slopes:
    """`columns` are those of the splits, as in SPLIT."""
    cover, n_splits = np.asarray(trees.cover, np.float64), np.diff(trees.split_start)
    splits, n_points = np.zeros(trees.n_splits, SPLIT), np.zeros(trees.n_trees, np.int64)
    splits["column"] = columns
    split_cover, (parent, depth, n_columns) = np.zeros(len(splits)), np.zeros((3, len(splits)), np.int32)
    _divide_cover(walk, cover, splits, split_cover, parent)
    _trace_paths(trees.split_start, split_cover, parent, splits, depth, n_columns, n_points)

    first_leaf, rows = trees.split_start[:-1] + np.arange(trees.n_trees), trees.value_rows()
    share = cover / np.repeat(np.add.reduceat(cover, first_leaf), n_splits + 1)
    mean = np.stack([np.add.reduceat(value[rows] * share, first_leaf) for value in trees.value.T], axis=1)
    rules = np.ones((n_points.max() + 1, 2, n_points.max() + POINTS))
    for count in np.unique(n_points[n_points > 0]).tolist():
        rules[count, :, :count] = _quadrature_rule(count)
    return Slopes(splits, mean, n_points, rules, int(depth.max(initial=0)) + 1)


@cache
def _quadrature_rule(n_points: int) -> tuple[Array, Array]:
    points, weights = leggauss(n_points)
    return (points + 1) / 2, weights / 2


@kernel
def _divide_cover(walk: Walk, leaf_cover: Array, splits: Array, cover: Array, parent: Array) -> None:
    for index in range(len(splits) - 1, -1, -1):
        for is_left in (False, True):
            child = child_of(walk.nodes, index, is_left)
            own = cover[child] if child >= 0 else leaf_cover[~child]
            cover[index] += own
            if child >= 0:
                parent[child] = index
        splits[index].part = own / cover[index]


@kernel
def _trace_paths(
    split_start: Array,
    cover: Array,
    parent: Array,
    splits: Array,
    depth: Array,
    n_columns: Array,
    n_points: Array,
) -> None:
    """`n_columns` counts the distinct ones from the root to each split."""
    for tree in range(len(n_points)):
        for index in range(split_start[tree], split_start[tree + 1]):
            split, below = splits[index], index
            if index > split_start[tree]:
                depth[index], n_columns[index] = depth[parent[index]] + 1, n_columns[parent[index]]
            while depth[below] and splits[parent[below]].column != split.column:
                below = parent[below]
            split.earlier, above = depth[below], parent[below]
            split.share = splits[above].share * (cover[below] / cover[above]) if split.earlier else 1.0
            n_columns[index] += split.earlier == 0
            n_points[tree] = max(n_points[tree], (n_columns[index] + 1) // 2)


def new_path(slopes: Slopes, n_columns: int) -> Path:
    depth = slopes.depth
    split, is_left_done, inside = np.full((3, depth + 1), -1)
    lanes = aligned_zeros((3 * depth + n_columns, BLOCK), np.float64)
    left, slope, waiting = lanes[: 3 * depth].reshape(3, depth, BLOCK)
    return Path(split, is_left_done, inside, left, slope, waiting, lanes[3 * depth :])


@inline
def explain_tree(
    walk: Walk, slopes: Slopes, tree: int, k: int, outcomes: Array, n_rows: int, path: Path, values: Array
) -> None:
    """Set values[column, row] for the tree's output k. outcomes[block, test] has the rows that go left.

    A block takes one point at a time, and a single row several. Both add the points up in the same order.
    """
    n_points, credit = slopes.n_points[tree], path.credit
    points, weights = slopes.rules[n_points, 0], slopes.rules[n_points, 1]
    n_in_blocks = n_rows - n_rows % BLOCK if n_rows % BLOCK <= MAX_SINGLE_ROWS else n_rows
    for row in range(0, n_in_blocks, BLOCK):
        for point in range(n_points):
            point_at, weight = points[point], splat(weights[point], BLOCK)
            _add_slopes(walk, slopes, tree, k, outcomes[row // BLOCK], EVERY_ROW, point_at, weight, path)
            for column in range(len(values)):
                so_far = load(values[column], row, BLOCK) if point else splat(0.0, BLOCK)
                store(values[column], row, so_far + load(credit[column], 0, BLOCK))
                store(credit[column], 0, splat(0.0, BLOCK))
    for row in range(n_in_blocks, n_rows):
        for first in range(0, n_points, POINTS):
            t, reach = load(points, first, POINTS), load(weights, first, POINTS)
            _add_slopes(walk, slopes, tree, k, outcomes[row // BLOCK], row & (BLOCK - 1), t, reach, path)
            for column in range(len(values)):
                total = values[column, row] if first else 0.0
                for point in range(min(POINTS, n_points - first)):
                    total += credit[column, point]
                values[column, row] = total
                store(credit[column], 0, splat(0.0, POINTS))


@inline
def _add_slopes(
    walk: Walk,
    slopes: Slopes,
    tree: int,
    k: int,
    outcomes: Array,
    row: int,
    t: Vector,
    reach: Vector,
    path: Path,
) -> None:
    """Visit the tree depth first, and add each split's slope to its column's credit."""
    width, depth, child = n_lanes(reach), 0, walk.roots[tree]
    mean = slopes.mean[tree, k]  # It is taken from the leaves, or a large offset would cost digits.
    while True:
        if child < 0:
            expected = splat(_value(walk, child, k) - mean, width)
        else:
            split, at = slopes.splits[unsigned(child)], depth * width
            bits, inside = outcomes[test_number(walk.nodes, child)], path.inside[unsigned(split.earlier)]
            going_left = inside & (bits if row == EVERY_ROW else -(bits >> row & 1))
            lean = where(as_mask(inside, width), splat(-split.part, width), 0.0)
            lean = where(as_mask(going_left, width), 1 - split.part, lean)
            per_passing = 1 / (t + (1 - t) * split.share)
            left = lean * (t * per_passing) + split.part
            slope = reach * lean * (split.share * per_passing * per_passing)
            first, second = child_of(walk.nodes, child, True), child_of(walk.nodes, child, False)
            if (first & second) >= 0:  # With two leaves, there is nothing to come back for.
                store(path.left, at, left)
                store(path.slope, at, slope)
                store(path.waiting, at, reach - reach * left)
                path.split[unsigned(depth)], path.is_left_done[unsigned(depth)] = child, False
                path.inside[unsigned(depth + 1)] = going_left
                depth, child, reach = depth + 1, first, reach * left
                continue
            of_left, of_right = _value(walk, first, k) - mean, _value(walk, second, k) - mean
            expected = _join(path, split.column, left, slope, of_left, of_right)
        while depth and path.is_left_done[unsigned(depth - 1)]:
            depth -= 1
            at, column = depth * width, slopes.splits[unsigned(path.split[unsigned(depth)])].column
            left, slope = load(path.left, at, width), load(path.slope, at, width)
            expected = _join(path, column, left, slope, load(path.waiting, at, width), expected)
        if not depth:
            return
        above, at = path.split[unsigned(depth - 1)], (depth - 1) * width
        child, reach = child_of(walk.nodes, above, False), load(path.waiting, at, width)
        store(path.waiting, at, expected)
        path.is_left_done[unsigned(depth - 1)] = True
        path.inside[unsigned(depth)] ^= path.inside[unsigned(slopes.splits[unsigned(above)].earlier)]


@inline
def _value(walk: Walk, child: int, k: int) -> float:
    return float(walk.value[value_row(walk, ~child), unsigned(k)])


@inline
def _join(path: Path, column: int, left: Vector, slope: Vector, of_left: Vector, of_right: Vector) -> Vector:
    """Given its children's expected values, credit a split's column, and return its own."""
    difference = of_left - of_right
    store(path.credit, column * BLOCK, load(path.credit, column * BLOCK, n_lanes(left)) + slope * difference)
    return left * difference + of_right
