"""Refuse a forest that cannot fit in memory."""

import math

import numpy as np

from woodlot.errors import InputError
from woodlot.learn.examples import Examples
from woodlot.learn.params import BaggingParams
from woodlot.learn.tasks import Task

IN_BAG = 1 - 1 / math.e  # the share of the rows that a bootstrap sample draws
BYTES_PER_LEAF = 14  # with its split, and without its values
COPIES = 3  # a forest is held this often: by its job, and by a server as it is stored and as it predicts


def check_memory(params: BaggingParams, examples: Examples, available: int) -> None:
    """Before any tree is grown. It guesses low, since the first tree will tell."""
    if _needed(params, examples.task, most := _most_leaves(params, len(examples)), most) > available:
        n_leaves = min(most, _likely_leaves(params, examples))
        shares_values = examples.task.n_outputs > 1
        check_leaves(params, examples.task, n_leaves, 0 if shares_values else n_leaves, available)


def check_leaves(params: BaggingParams, task: Task, n_leaves: float, n_values: float, available: int) -> None:
    """`n_values` is fewer than `n_leaves` where leaves share theirs."""
    if (needed := _needed(params, task, n_leaves, n_values)) > available:
        message = (
            f"{params.n_estimators:,} trees of about {n_leaves:,.0f} leaves would need about "
            f"{needed / 2**30:,.1f} GiB of memory, and there are {available / 2**30:,.1f} GiB. "
            "Lower n_estimators, or bound the trees by max_leaf_nodes, max_depth or min_samples_leaf."
        )
        raise InputError("forest_too_large", message)


def _needed(params: BaggingParams, task: Task, n_leaves: float, n_values: float) -> float:
    return COPIES * params.n_estimators * (n_leaves * BYTES_PER_LEAF + n_values * 8 * task.n_outputs)


def _most_leaves(params: BaggingParams, n_rows: int) -> float:
    leaf, split = (
        limit if isinstance(limit, int) else limit * n_rows
        for limit in (params.min_samples_leaf, params.min_samples_split)
    )
    by_rows = IN_BAG * n_rows / max(1, leaf, split / 4)
    return min(by_rows, params.max_leaf_nodes or math.inf, 2.0 ** min(params.max_depth or 64, 64))


def _likely_leaves(params: BaggingParams, examples: Examples) -> float:
    """A tree stops at nodes that are pure, or whose rows it cannot tell apart."""
    shares = np.unique_counts(examples.target).counts / len(examples)
    # Rows of one class lie together, and the more so the better the features are.
    by_purity = IN_BAG * len(examples) * (1 - (shares**2).sum()) / (4 if examples.task.n_classes else 1)
    n_cells = 1.0
    for series in examples.table.series(examples.columns):
        is_binned = series.dtype.is_numeric() and series.name not in examples.categorical
        n_bins = params.max_bins if is_binned and params.max_bins != "exact" else math.inf
        if (n_cells := n_cells * min(series.n_unique(), n_bins)) > by_purity:
            break
    return float(max(1, min(by_purity, n_cells)))
