"""The gain of a split. Scalars and vectors go through the same code.

Squared error, Gini impurity and a booster's Newton step all gain Σ sum² / weight over the two sides, less the
same for the node (for Gini, added over the classes). With weights a and b and sums l and s − l, that is

    (l·(a + b) − s·a)² / (a·b) / (a + b)

which needs one division, and does not lose a small gain beside a large mean.
"""

import math
from typing import NamedTuple

from woodlot.compute.jit import Record, inline
from woodlot.compute.lanes import Vector, where
from woodlot.grow.state import NONE

FREE_LEVELS = 16  # up to this many, a category pays no cardinality penalty


class Node(NamedTuple):
    """The totals and limits of a node, which scoring any of its cuts needs."""

    sum: float
    weight: float  # with the L2 penalty of both children
    fewest: int  # rows that the left side may have
    most: int  # likewise
    lightest: float  # the least weight of a side, with its penalty
    l1: float
    l2: float
    is_constrained: bool


@inline
def node_of(settings: Record, totals: tuple[int, int, int]) -> Node:
    count, weight, total = totals
    return Node(
        float(total),
        weight + 2 * settings.l2,
        settings.min_rows_leaf,
        count - settings.min_rows_leaf,
        settings.min_weight_leaf + settings.l2,
        settings.l1,
        settings.l2,
        settings.is_constrained,
    )


@inline
def imbalance(left_sum: Vector, left_weight: Vector, total_sum: float, total_weight: float) -> Vector:
    """The numerator above. Here the weight of each side includes the L2 penalty."""
    difference = left_sum * total_weight - total_sum * left_weight
    return difference * difference


@inline
def score(imbalances: Vector, left_weight: Vector, total_weight: float) -> Vector:
    """Orders the cuts of one node as their gains do."""
    return imbalances / (left_weight * (total_weight - left_weight))


@inline
def judge(node: Node, left_count: Vector, left_weight: Vector, left_sum: Vector, monotone: Vector) -> Vector:
    """The score of a cut, or −1 if it is not allowed."""
    left_weight = left_weight + node.l2
    allowed = allows(node, left_count, left_weight)
    if not node.is_constrained:
        plain = score(imbalance(left_sum, left_weight, node.sum, node.weight), left_weight, node.weight)
        return where(allowed, plain, -1.0)
    left = _shrink(left_sum, node.l1)
    both, alone = left + _shrink(node.sum - left_sum, node.l1), _shrink(node.sum, node.l1)
    penalised = score(imbalance(left, left_weight, both, node.weight), left_weight, node.weight)
    rise = both * left_weight - left * node.weight
    return where(allowed & (rise * monotone >= 0.0), penalised + both * both - alone * alone, -1.0)


@inline
def judge_classes(node: Node, left_count: Vector, left_weight: Vector, imbalances: Vector) -> Vector:
    """The same for Gini impurity, from the imbalances added over the classes."""
    return where(allows(node, left_count, left_weight), score(imbalances, left_weight, node.weight), -1.0)


@inline
def allows(node: Node, left_count: Vector, left_weight: Vector) -> Vector:
    has_rows = (left_count >= node.fewest) & (node.most >= left_count)
    return has_rows & (left_weight >= node.lightest) & (node.weight - node.lightest >= left_weight)


@inline
def gain_of_score(best_score: Vector, node: Node) -> Vector:
    """The children pay the L2 penalty twice where the node paid it once."""
    total = _shrink(node.sum, node.l1)
    return (best_score - total * total * node.l2 / (node.weight - node.l2)) / node.weight


@inline
def own_term(node: Node) -> float:
    """The node's sum² / weight, which its children's must exceed to gain anything."""
    total = _shrink(node.sum, node.l1)
    return float(total * total / (node.weight - node.l2))


@inline
def _shrink(total: Vector, l1: float) -> Vector:
    """Move a sum towards zero by the L1 penalty, and stop there."""
    below = where(total > l1, l1, total)
    return total - where(below > -l1, below, -l1)


@inline
def information(part: float, whole: float) -> float:
    """One class's share of a node's weight times its entropy, in bits."""
    return part * math.log2(whole / part) if part > 0 else 0.0


@inline
def cardinality_penalty(n_levels: int, noise: float) -> float:
    """What grouping this many levels gains on pure noise. Without it, ID columns would win every node."""
    return max(n_levels - 1, 0) * noise


@inline
def is_better(merit: float, rank: int, best: Record) -> bool:
    return bool(best.feature == NONE or merit > best.merit or (merit == best.merit and rank < best.rank))
