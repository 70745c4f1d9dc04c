"""What a split is worth. Scalars and vectors go through the same code.

Squared error, Gini impurity and a booster's Newton step all gain Σ sum² / weight over the two sides, less the
same for the node (for Gini, added over the classes). With weights a and b and sums l and s − l, that is

    (l·(a + b) − s·a)² / (a·b) / (a + b)

which needs one division, and does not lose a small gain beside a large mean.
"""

import math

from ml.compute.jit import Record, inline
from ml.compute.lanes import Vector
from ml.grow.state import NONE

FREE_LEVELS = 16  # up to this many, the best grouping of levels competes on its gain alone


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
def gain_of_score(best_score: float, total_sum: float, total_weight: float, l2: float) -> float:
    """The children pay the L2 penalty twice where the node paid it once."""
    return (best_score - total_sum * total_sum * l2 / (total_weight - l2)) / total_weight


@inline
def information(part: float, whole: float) -> float:
    """One class's share of a node's weight times its entropy, in bits."""
    return part * math.log2(whole / part) if part > 0 else 0.0


@inline
def luck(n_levels: int, noise: float) -> float:
    """What grouping this many levels gains on pure noise. If not charged, identifiers win every node."""
    return max(n_levels - 1, 0) * noise


@inline
def is_better(merit: float, rank: int, best: Record) -> bool:
    return bool(best.feature == NONE or merit > best.merit or (merit == best.merit and rank < best.rank))
