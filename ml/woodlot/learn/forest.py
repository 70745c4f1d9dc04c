"""Bagging and random forests: a tree per bootstrap sample, a thread of some machine per tree."""

import numpy as np

from woodlot.compute.draws import random_below, stream_key
from woodlot.compute.jit import Array, kernel
from woodlot.compute.resources import available_memory
from woodlot.learn.cart import Cart
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset
from woodlot.learn.fit import Fit, HeldOut
from woodlot.learn.held_out import OutOfBagLevels
from woodlot.learn.memory import check_leaves
from woodlot.learn.params import BaggingParams
from woodlot.learn.pruning import prune, survivors, weakest_links
from woodlot.learn.tasks import squared_error
from woodlot.predict.links import to_predictions
from woodlot.trees.packer import Packer
from woodlot.trees.trees import Trees

SAMPLE, FEATURES = range(2)  # each tree's streams of random draws
# This much of every leaf is the classes' overall shares. That no tree votes for a class does not make it
# impossible, and a probability of 0 that turns out wrong has an infinite log loss.
PRIOR_SHARE = 0.001


def fit_forest(data: Dataset, params: BaggingParams, context: Context) -> Fit:
    """The estimate predicts each row by the trees that did not draw it. Rows that all drew are left out."""
    cart = Cart(data, params, shuffles=True)
    n_classes, levels = data.task.n_classes, OutOfBagLevels(data) if context.wants_estimate else None
    if n_classes:
        prior = data.task.best_constant(data.target, cart.weight)[0, -cart.width :]

    # Copies are drawn together, or a row would be out of bag while its copy was in.
    sets = None if data.copies is None else np.unique(data.copies, return_inverse=True)[1]

    def grow(index: int) -> tuple[Trees, Array, Array]:
        counts = np.zeros(len(data) if sets is None else sets.max() + 1, np.uint8)
        _draw_bootstrap(stream_key(params.random_state, index, SAMPLE), counts)
        counts = counts if sets is None else counts[sets]
        key = stream_key(params.random_state, index, FEATURES)
        tree, leaf_of_row = cart.grow(key, counts, routes_all=context.wants_estimate)
        if levels:
            levels.reroute(tree, counts, leaf_of_row)
        out_of_bag = np.flatnonzero(counts == 0) if context.wants_estimate else np.empty(0, np.int64)
        leaves = leaf_of_row[out_of_bag].astype(np.int64)
        if params.ccp_alpha:
            tree, new_leaf = prune(tree, survivors(weakest_links(tree), params.ccp_alpha))
            leaves = new_leaf[leaves]
        if n_classes:
            tree.value[:] += PRIOR_SHARE * (prior - tree.value)
        return tree, out_of_bag, leaves

    sums, n_votes = np.zeros((len(data), cart.width)), np.zeros(len(data))
    errors, curve = np.zeros(len(data)), []
    is_categorical = data.binned.features["is_categorical"].copy()
    forest = Packer(is_categorical, cart.width, shares_values=n_classes > 0, narrows=True)
    # The iterator has no name, so that an error in the loop closes it at once, and that stops its threads.
    for n_done, (tree, out_of_bag, leaves) in enumerate(
        context.peers.map(grow, range(params.n_estimators), context.n_threads), 1
    ):
        if n_done == 1:
            check_leaves(params, data.task, len(tree.cover), len(tree.value), available_memory())
        if context.wants_estimate:
            _vote(tree.value, out_of_bag, tree.value_rows()[leaves], data.target, sums, n_votes, errors)
            curve.append(_mean_error(errors, n_votes, cart.weight))
        forest.add(tree)
        context.report(n_done / params.n_estimators)

    voted = np.flatnonzero(n_votes)
    held_out = HeldOut(voted, to_predictions(sums[voted].T / n_votes[voted], "identity", data.task.classes))
    chosen = {"max_features": cart.limits.n_drawn, "criterion": cart.criterion}
    return Fit(
        cart.model(forest.trees()), chosen, [held_out] if len(voted) else [], loss_curve=np.array(curve)
    )


@kernel
def _draw_bootstrap(key: int, counts: Array) -> None:
    for draw in range(len(counts)):
        counts[random_below(key, draw, len(counts))] += 1


@kernel
def _vote(
    value: Array, rows: Array, value_rows: Array, target: Array, sums: Array, n_votes: Array, errors: Array
) -> None:
    """Also renews the rows' squared errors, which for classes are Brier scores."""
    for i in range(len(rows)):
        row = rows[i]
        n_votes[row] += 1
        for k in range(value.shape[1]):
            sums[row, k] += value[value_rows[i], k]
        errors[row] = squared_error(sums[row], n_votes[row], target[row])


@kernel
def _mean_error(errors: Array, n_votes: Array, weight: Array) -> float:
    total = voted_weight = 0.0
    for row in range(len(errors)):
        total += weight[row] * errors[row]
        voted_weight += weight[row] * (n_votes[row] > 0)
    return total / voted_weight
