"""Make a tree's leaves obey the monotone constraints, whatever rule gave them their values.

Wherever a split on such a feature has a leaf on its low side above a leaf on its high side, both sides are
held to one bound between them. Holding never changes the order of two values, so it undoes no earlier work.
"""

from woodlot.compute.jit import Array, inline, inner, kernel
from woodlot.compute.numeric import LARGEST
from woodlot.trees.trees import Trees

FIRST, SIZE, LEAF = range(3)  # of each split, its first place in the leaves from left to right, and how many


@kernel
def enforce_in_tree(monotone: Array, tree: Trees, value: Array, order: Array) -> None:
    enforce_monotone(monotone, tree.feature, tree.threshold, tree.children, value, tree.cover, order)


@inner
def enforce_monotone(
    monotone: Array,
    feature: Array,
    threshold: Array,
    children: Array,
    value: Array,
    weight: Array,
    order: Array,
) -> None:
    """`order` is int32[3, n_leaves] of working space."""
    for split in range(len(feature) - 1, -1, -1):
        order[SIZE, split] = _size(order, children[split, 0]) + _size(order, children[split, 1])
    order[FIRST, 0] = 0
    for split in range(len(feature)):
        for side in range(2):
            child, place = (
                children[split, side],
                order[FIRST, split] + side * _size(order, children[split, 0]),
            )
            if child >= 0:
                order[FIRST, child] = place
            else:
                order[LEAF, place] = ~child
    for split in range(len(feature)):
        sign = monotone[feature[split]]
        if sign and threshold[split] > -LARGEST:  # else it only sets the missing values apart
            leaves = order[LEAF, order[FIRST, split] : order[FIRST, split] + order[SIZE, split]]
            left, right = (
                leaves[: _size(order, children[split, 0])],
                leaves[_size(order, children[split, 0]) :],
            )
            _separate(left if sign > 0 else right, right if sign > 0 else left, value, weight)


@inline
def _size(order: Array, child: int) -> int:
    return int(order[SIZE, child]) if child >= 0 else 1


@inline
def _separate(lower: Array, upper: Array, value: Array, weight: Array) -> None:
    """The bound is where the weighted pulls of the leaves on each wrong side of it balance."""
    low, high = LARGEST, -LARGEST
    for i in range(len(upper)):
        low = min(low, value[upper[i]])
    for i in range(len(lower)):
        high = max(high, value[lower[i]])
    if high <= low:
        return
    for _ in range(30):
        bound, pull = low / 2 + high / 2, 0.0
        for i in range(len(lower)):
            pull += weight[lower[i]] * max(value[lower[i]] - bound, 0.0)
        for i in range(len(upper)):
            pull += weight[upper[i]] * min(value[upper[i]] - bound, 0.0)
        low, high = (bound, high) if pull > 0 else (low, bound)
    for i in range(len(lower)):
        value[lower[i]] = min(value[lower[i]], low)
    for i in range(len(upper)):
        value[upper[i]] = max(value[upper[i]], low)
