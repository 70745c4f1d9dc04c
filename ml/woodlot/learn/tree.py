"""One decision tree, pruned at a given cost or at the one that cross-validation picks."""

from typing import NamedTuple

import numpy as np

from woodlot.compute.draws import stream_key
from woodlot.compute.jit import Array, inline, kernel
from woodlot.learn.cart import Cart
from woodlot.learn.examples import Context, Examples, Fit, HeldOut, PruningPath
from woodlot.learn.folds import Fold, cheap_folds, k_fold
from woodlot.learn.params import TreeParams
from woodlot.learn.pruning import leaf_after_pruning, prune, survivors, weakest_links
from woodlot.predict.links import to_predictions
from woodlot.trees.trees import Nodes, all_nodes

PRUNING_FOLDS = 10


class Trial(NamedTuple):
    """A fold's tree, grown once and judged at every cost."""

    test: Array
    leaves: Array  # of the test rows
    nodes: Nodes
    alphas: Array
    sums: Array  # [n_costs, 3]: Σ weight, Σ weight × error, Σ weight × error²


def fit_tree(examples: Examples, params: TreeParams, context: Context) -> Fit:
    """The folds share the table's bins, which know nothing of the target. Exact splits have none."""
    if isinstance(params.ccp_alpha, str):
        folds = k_fold(examples, PRUNING_FOLDS, params.random_state)
    else:
        folds = cheap_folds(examples, params.random_state) if context.wants_estimate else []
    cart, key = (
        Cart(examples.alone(), params, context.n_threads, shuffles=False),
        stream_key(params.random_state),
    )
    tree, _ = cart.grow(key, np.ones(len(examples), np.uint8), context.n_threads)
    alphas = weakest_links(tree)
    steps = np.unique(np.append(alphas, 0))
    # A step is best up to the next, so the folds' trees are judged between the two.
    costs = np.append(np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), np.inf if len(steps) > 1 else 0)

    trials = []
    for trial in examples.peers.map(lambda fold: _try_fold(cart, key, fold, costs), folds, context.n_threads):
        trials.append(trial)
        context.report((len(trials) + 1) / (len(folds) + 1))

    def choose(judges: list[Trial], among: Array) -> float:
        if not isinstance(params.ccp_alpha, str):
            return params.ccp_alpha
        return float(among[_best_step(judges, params.ccp_alpha == "cv_1se")]) if judges else 0.0

    # Each fold is predicted at the cost that the other folds pick, so that picking does not flatter it.
    held_out = [
        _predict(trial, choose([other for other in trials if other is not trial], costs), examples)
        for trial in (trials if context.wants_estimate else [])
    ]
    n_leaves = 1 + len(alphas) - np.searchsorted(np.sort(alphas), steps, side="right") * (steps > 0)
    errors = _errors(trials) if trials else np.full((2, len(steps)), np.nan)
    path = PruningPath(steps, steps * tree.cover.sum(), n_leaves, errors[0], errors[1])
    ccp_alpha = choose(trials, steps)
    chosen = {"ccp_alpha": ccp_alpha, "criterion": cart.criterion}
    return Fit(cart.model(prune(tree, survivors(alphas, ccp_alpha))[0]), chosen, held_out, path)


def _try_fold(cart: Cart, key: int, fold: Fold, costs: Array) -> Trial:
    counts = np.zeros(len(cart.examples), np.uint8)
    counts[fold.learn] = 1
    tree, leaf_of_row = cart.grow(key, counts, routes_all=True)
    nodes, alphas, leaves = all_nodes(tree), weakest_links(tree), leaf_of_row[fold.test]
    changes = np.zeros((len(alphas) + 1, 3))
    _trace_errors(nodes, leaves, cart.examples.target[fold.test], cart.weight[fold.test], changes)
    # From the root alone, add the splits in the order in which a falling cost lets them in.
    order = np.argsort(-alphas, kind="stable")
    sums = np.cumsum(changes[np.append(-1, order)], axis=0)
    n_kept = np.where(costs > 0, np.searchsorted(-alphas[order], -costs), len(alphas))
    return Trial(fold.test, leaves, nodes, alphas, sums[n_kept])


@kernel
def _trace_errors(nodes: Nodes, leaves: Array, target: Array, weight: Array, changes: Array) -> None:
    """changes[split] is what that split adds to a trial's sums. The last entry is the root's own."""
    for row in range(len(leaves)):
        node = len(nodes.parent) - 1 - leaves[row]
        error = _error(nodes.value[node], target[row])
        changes[-1, 0] += weight[row]
        while node >= 0:
            node = nodes.parent[node]
            above = _error(nodes.value[node], target[row]) if node >= 0 else 0.0
            changes[node, 1] += weight[row] * (error - above)
            changes[node, 2] += weight[row] * (error * error - above * above)
            error = above


@inline
def _error(value: Array, target: float) -> float:
    """Squared error, which for classes is the Brier score."""
    total = 0.0
    for k in range(len(value)):
        total += (value[k] - (target if len(value) == 1 else 1.0 * (k == target))) ** 2
    return total


def _errors(trials: list[Trial]) -> Array:
    """At each cost, the mean error of the held-out rows, and its standard error."""
    weight, total, squares = sum(trial.sums for trial in trials).T  # type: ignore[union-attr]
    mean, n_rows = np.maximum(total / weight, 0), sum(len(trial.test) for trial in trials)
    return np.array([mean, np.sqrt(np.maximum(squares / weight - mean**2, 0) / max(n_rows - 1, 1))])


def _best_step(trials: list[Trial], within_one_error: bool) -> int:
    """The smallest tree that is as good as the best."""
    mean, standard_error = _errors(trials)
    best = mean.argmin()
    slack = standard_error[best] if within_one_error else 1e-12 * mean[best]
    return int(np.flatnonzero(mean <= mean[best] + slack)[-1])


def _predict(trial: Trial, ccp_alpha: float, examples: Examples) -> HeldOut:
    stops = leaf_after_pruning(trial.nodes, survivors(trial.alphas, ccp_alpha))[trial.leaves]
    return HeldOut(trial.test, to_predictions(trial.nodes.value[stops].T, "identity", examples.classes))
