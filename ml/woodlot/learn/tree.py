"""One decision tree, pruned at a given cost or at the one that cross-validation picks."""

from typing import NamedTuple

import numpy as np

from woodlot.compute.draws import stream_keys
from woodlot.compute.jit import Array, kernel
from woodlot.learn.cart import Cart
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset
from woodlot.learn.fit import Fit, HeldOut, PruningPath
from woodlot.learn.folds import Fold, cheap_folds, pruning_folds
from woodlot.learn.held_out import as_learnt_from
from woodlot.learn.params import TreeParams
from woodlot.learn.pruning import leaf_after_pruning, prune, survivors, weakest_links
from woodlot.learn.tasks import squared_error
from woodlot.predict.links import to_predictions
from woodlot.trees.trees import Nodes, all_nodes


class FoldTree(NamedTuple):
    """A fold's tree, grown once and scored at every cost."""

    test: Array
    leaves: Array  # of the test rows
    nodes: Nodes
    alphas: Array
    sums: Array  # [n_costs, 3]: Σ weight, Σ weight × error, Σ weight × error²


def fit_tree(data: Dataset, params: TreeParams, context: Context) -> Fit:
    """The folds share the bins of numbers, which know nothing of the target. Exact splits have none."""
    if isinstance(params.ccp_alpha, str):
        folds = pruning_folds(data, params.random_state)
    else:
        folds = cheap_folds(data, params.random_state) if context.wants_estimate else []
    cart, key = Cart(data, params, shuffles=False), stream_keys(1, params.random_state)
    tree, _ = cart.grow(key, np.ones((1, len(data)), np.uint8), context.n_threads)
    alphas = weakest_links(tree)
    steps = np.unique(np.append(alphas, 0))
    # A step is best up to the next, so the folds' trees are scored between the two.
    costs = np.append(np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), np.inf if len(steps) > 1 else 0)

    fold_trees, scoring_weight = [], data.scoring_weight(params)
    weight = cart.weight if scoring_weight is None else scoring_weight
    for fold_tree in context.peers.map(
        lambda fold: _grow_fold(cart, key, fold, costs, weight), folds, context.n_threads
    ):
        fold_trees.append(fold_tree)
        context.report((len(fold_trees) + 1) / (len(folds) + 1))

    def choose(folds_used: list[FoldTree], among: Array) -> float:
        if not isinstance(params.ccp_alpha, str):
            return params.ccp_alpha
        return float(among[_best_step(folds_used, params.ccp_alpha == "cv_1se")]) if folds_used else 0.0

    # Each fold is predicted at the cost that the other folds pick, so that picking does not flatter it.
    held_out = [
        _predict(fold_tree, choose([other for other in fold_trees if other is not fold_tree], costs), data)
        for fold_tree in (fold_trees if context.wants_estimate else [])
    ]
    n_leaves = 1 + len(alphas) - np.searchsorted(np.sort(alphas), steps, side="right") * (steps > 0)
    errors = _errors(fold_trees) if fold_trees else np.full((2, len(steps)), np.nan)
    path = PruningPath(steps, steps * tree.cover.sum(), n_leaves, errors[0], errors[1])
    ccp_alpha = choose(fold_trees, steps)
    chosen = {"ccp_alpha": ccp_alpha, "criterion": cart.criterion}
    return Fit(cart.model(prune(tree, survivors(alphas, ccp_alpha))[0]), chosen, held_out, path)


def _grow_fold(cart: Cart, key: Array, fold: Fold, costs: Array, weight: Array) -> FoldTree:
    """`weight` is the one to score by."""
    cart = cart.with_bins_of(as_learnt_from(cart.data, fold.learn))
    counts = np.zeros(len(cart.data), np.uint8)
    counts[fold.learn] = 1
    tree, leaf_of_row = cart.grow(key, counts[None], routes_all=True)
    nodes, alphas, leaves = all_nodes(tree), weakest_links(tree), leaf_of_row[0, fold.test]
    # A cost is per unit of weight, so a very heavy row would put the folds that lack it on another scale.
    alphas *= cart.weight[fold.learn].sum() / weight[fold.learn].sum() * (weight.sum() / cart.weight.sum())
    changes = np.zeros((len(alphas) + 1, 3))
    _trace_errors(nodes, leaves, cart.data.target[fold.test], weight[fold.test], changes)
    # From the root alone, add the splits in the order in which a falling cost lets them in.
    order = np.argsort(-alphas, kind="stable")
    sums = np.cumsum(changes[np.append(-1, order)], axis=0)
    n_kept = np.where(costs > 0, np.searchsorted(-alphas[order], -costs), len(alphas))
    return FoldTree(fold.test, leaves, nodes, alphas, sums[n_kept])


@kernel
def _trace_errors(nodes: Nodes, leaves: Array, target: Array, weight: Array, changes: Array) -> None:
    """changes[split] is what that split adds to a fold's sums. The last entry is the root's own."""
    for row in range(len(leaves)):
        node = len(nodes.parent) - 1 - leaves[row]
        error = squared_error(nodes.value[node], 1.0, target[row])
        changes[-1, 0] += weight[row]
        while node >= 0:
            node = nodes.parent[node]
            above = squared_error(nodes.value[node], 1.0, target[row]) if node >= 0 else 0.0
            changes[node, 1] += weight[row] * (error - above)
            changes[node, 2] += weight[row] * (error * error - above * above)
            error = above


def _errors(fold_trees: list[FoldTree]) -> Array:
    """At each cost, the mean error of the held-out rows, and its standard error."""
    weight, total, squares = sum(fold_tree.sums for fold_tree in fold_trees).T  # type: ignore[union-attr]
    mean, n_rows = np.maximum(total / weight, 0), sum(len(fold_tree.test) for fold_tree in fold_trees)
    return np.array([mean, np.sqrt(np.maximum(squares / weight - mean**2, 0) / max(n_rows - 1, 1))])


def _best_step(fold_trees: list[FoldTree], within_one_error: bool) -> int:
    """The smallest tree that is as good as the best."""
    mean, standard_error = _errors(fold_trees)
    best = mean.argmin()
    slack = standard_error[best] if within_one_error else 1e-12 * mean[best]
    return int(np.flatnonzero(mean <= mean[best] + slack)[-1])


def _predict(fold_tree: FoldTree, ccp_alpha: float, data: Dataset) -> HeldOut:
    stops = leaf_after_pruning(fold_tree.nodes, survivors(fold_tree.alphas, ccp_alpha))[fold_tree.leaves]
    return HeldOut(
        fold_tree.test, to_predictions(fold_tree.nodes.value[stops].T, "identity", data.task.classes)
    )
