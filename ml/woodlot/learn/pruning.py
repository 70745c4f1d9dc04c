"""Cost-complexity pruning: the subtree that minimises impurity + α × leaves, for every α at once."""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, inline, kernel
from woodlot.trees.trees import Nodes, Trees, all_nodes

NO_GROUP = -1


class Groups(NamedTuple):
    """Splits that are pruned together, named by the topmost. A skew heap orders those below each group."""

    gain: Array
    size: Array
    below: Array  # the heap of the groups below this one, strongest on top
    links: Array  # [n_splits, 2]: the heap's own children
    merged_into: Array


def weakest_links(tree: Trees) -> Array:
    """For each split, the least `ccp_alpha` that removes it. It never rises on the way down."""
    n_splits = len(tree.feature)
    empty = np.full(n_splits, NO_GROUP)
    groups = Groups(
        tree.gain.copy(), np.ones(n_splits), empty, np.full((n_splits, 2), NO_GROUP), empty.copy()
    )
    alphas = np.empty(n_splits)
    _find_links(tree.children, groups, alphas)
    # Costs that are equal on paper differ in their last bits. Make them one step.
    mantissas, exponents = np.frexp(alphas / tree.cover.sum())
    return np.asarray(np.ldexp(np.round(mantissas, 12), exponents))


@kernel
def _find_links(children: Array, groups: Groups, alphas: Array) -> None:
    """A split outlives its own gain as long as stronger splits hang below it: it merges with them, and
    they fall together at their mean gain."""
    for split in range(len(children) - 1, -1, -1):
        heap = NO_GROUP
        for side in range(2):
            if children[split, side] >= 0:
                heap = _meld(groups, heap, children[split, side])
        while heap != NO_GROUP and _strength(groups, heap) > _strength(groups, split):
            groups.gain[split] += groups.gain[heap]
            groups.size[split] += groups.size[heap]
            groups.merged_into[heap] = split
            rest = _meld(groups, groups.links[heap, 0], groups.links[heap, 1])
            heap = _meld(groups, rest, groups.below[heap])
        groups.below[split] = heap
    for split in range(len(children)):
        owner = groups.merged_into[split]
        alphas[split] = _strength(groups, split) if owner == NO_GROUP else alphas[owner]


@inline
def _strength(groups: Groups, group: int) -> float:
    return float(groups.gain[group] / groups.size[group])


@inline
def _meld(groups: Groups, one: int, other: int) -> int:
    """Join two heaps."""
    links, top, tail = groups.links, NO_GROUP, NO_GROUP
    while one != NO_GROUP or other != NO_GROUP:
        if one == NO_GROUP or (other != NO_GROUP and _strength(groups, other) > _strength(groups, one)):
            one, other = other, one
        if tail == NO_GROUP:
            top = one
        else:
            links[tail, 0] = one
        if other == NO_GROUP:
            break
        tail, one = one, links[one, 1]
        links[tail, 1] = links[tail, 0]
    return top


def survivors(alphas: Array, ccp_alpha: float) -> Array:
    """Which splits remain. At 0 all do, even those that gain nothing."""
    return np.asarray(alphas > ccp_alpha if ccp_alpha else np.ones(len(alphas), bool))


def leaf_after_pruning(nodes: Nodes, kept: Array) -> Array:
    """For each leaf, the node that its rows now stop at."""
    stop = np.arange(len(nodes.parent), dtype=np.int32)
    _stop_at_pruned(nodes.parent, kept, stop)
    return np.asarray(stop[len(kept) :][::-1])


@kernel
def _stop_at_pruned(parent: Array, kept: Array, stop: Array) -> None:
    for node in range(1, len(parent)):
        if not kept[parent[node]]:
            stop[node] = stop[parent[node]]


def prune(tree: Trees, kept: Array) -> tuple[Trees, Array]:
    """The tree with only these splits, and the new number of each old leaf."""
    if kept.all():
        return tree, np.arange(len(tree.cover))
    nodes = all_nodes(tree)
    leaves, new_leaf = np.unique(leaf_after_pruning(nodes, kept), return_inverse=True)
    number = np.empty(len(nodes.parent), np.int32)
    number[np.flatnonzero(kept)] = np.arange(len(leaves) - 1)
    number[leaves] = ~np.arange(len(leaves))
    n_levels = np.diff(tree.level_start)
    pruned = Trees(
        split_start=np.array([0, len(leaves) - 1]),
        output=tree.output,
        feature=tree.feature[kept],
        threshold=tree.threshold[kept],
        missing_left=tree.missing_left[kept],
        children=number[tree.children[kept]],
        gain=tree.gain[kept],
        level_start=np.concatenate([[0], np.cumsum(n_levels[kept])]),
        levels=tree.levels[np.repeat(kept, n_levels)],
        value=nodes.value[leaves],
        cover=nodes.cover[leaves],
        n_samples=nodes.n_samples[leaves],
    )
    return pruned, new_leaf
