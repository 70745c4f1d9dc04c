"""Bagging and random forests: a tree per bootstrap sample, a thread of some machine per tree."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from woodlot.compute.draws import random_below, stream_keys
from woodlot.compute.jit import Array, kernel
from woodlot.compute.machine import unsigned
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
BATCH_CELLS = 300_000  # trees × rows × drawn features
MIN_BATCHES = 4  # for each thread, so that they finish together


class OutOfBag(NamedTuple):
    """The rows that a tree did not draw, and the rows of its batch's values that it gives them."""

    rows: Array
    value_rows: Array


def fit_forest(data: Dataset, params: BaggingParams, context: Context) -> Fit:
    """The estimate predicts each row by the trees that did not draw it. Rows that all drew are left out."""
    cart, n_trees = Cart(data, params, shuffles=True), params.n_estimators
    n_classes, levels = data.task.n_classes, OutOfBagLevels(data) if context.wants_estimate else None
    if n_classes:
        prior = data.task.best_constant(data.target, cart.weight)[0, -cart.width :]

    # Copies are drawn together, or a row would be out of bag while its copy was in.
    sets = None if data.copies is None else np.unique(data.copies, return_inverse=True)[1]

    sample_keys, feature_keys = (stream_keys(n_trees, params.random_state, own) for own in (SAMPLE, FEATURES))

    def grow(batch: slice) -> tuple[Trees, list[OutOfBag]]:
        keys = sample_keys[batch]
        counts = np.zeros((len(keys), len(data) if sets is None else sets.max() + 1), np.uint8)
        _draw_bootstraps(keys, counts)
        counts = counts if sets is None else counts.take(sets, axis=1)
        trees, leaf_of_row = cart.grow(feature_keys[batch], counts, routes_all=context.wants_estimate)
        if levels:
            levels.reroute(trees, counts, leaf_of_row)
        if params.ccp_alpha:
            trees, new_leaf = prune(trees, survivors(weakest_links(trees), params.ccp_alpha))
            leaf_of_row = new_leaf[leaf_of_row]
        if n_classes:
            trees.value[:] += PRIOR_SHARE * (prior - trees.value)
        value_rows, out_of_bag = trees.value_rows(), []
        for index in range(len(keys) if context.wants_estimate else 0):
            rows = np.flatnonzero(counts[index] == 0)
            out_of_bag.append(OutOfBag(rows, value_rows[leaf_of_row[index, rows]]))
        return trees, out_of_bag

    sums, n_votes = np.zeros((len(data), cart.width)), np.zeros(len(data))
    errors, curve = np.zeros(len(data)), []
    is_categorical = data.binned.features["is_categorical"].copy()
    forest = Packer(is_categorical, cart.width, shares_values=n_classes > 0, narrows=True)
    batches, n_done = _batches(cart, params, context), 0
    # The iterator has no name, so that an error in the loop closes it at once, and that stops its threads.
    for trees, out_of_bag in context.peers.map(grow, batches, context.n_threads):
        if not n_done:
            n_leaves, n_values = len(trees.cover) / trees.n_trees, len(trees.value) / trees.n_trees
            check_leaves(params, data.task, n_leaves, n_values, available_memory())
        for rows, value_rows in out_of_bag:
            _vote(trees.value, rows, value_rows, data.target, sums, n_votes, errors)
            curve.append(_mean_error(errors, n_votes, cart.weight))
        forest.add(trees)
        n_done += trees.n_trees
        context.report(n_done / n_trees)

    voted = np.flatnonzero(n_votes)
    held_out = HeldOut(voted, to_predictions(sums[voted].T / n_votes[voted], "identity", data.task.classes))
    chosen = {"max_features": cart.limits.n_drawn, "criterion": cart.criterion}
    return Fit(
        cart.model(forest.trees()), chosen, [held_out] if len(voted) else [], loss_curve=np.array(curve)
    )


def _batches(cart: Cart, params: BaggingParams, context: Context) -> list[slice]:
    """The trees that grow in one call. No tree depends on its batch. Pruning takes one tree at a time."""
    n_trees, n_threads = params.n_estimators, sum(context.peers.gather(context.n_threads))
    size = 1 if params.ccp_alpha else max(1, BATCH_CELLS // (len(cart.data) * cart.limits.n_drawn))
    n_batches = min(n_trees, n_threads * max(MIN_BATCHES, math.ceil(n_trees / size / n_threads)))
    return [slice(*ends) for ends in pairwise(n_trees * index // n_batches for index in range(n_batches + 1))]


@kernel
def _draw_bootstraps(keys: Array, counts: Array) -> None:
    for tree in range(len(keys)):
        key, own = keys[tree], counts[tree]
        for draw in range(len(own)):
            own[unsigned(random_below(key, draw, len(own)))] += 1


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
