"""Ways to hold rows out. None divides a group, or learns from a copy of a row that it tests on.

Without groups or times, each part has the classes in proportion.
"""

import math
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array
from woodlot.learn.dataset import Targets

ENOUGH_HELD_OUT = 4000  # rows that estimate a loss well; with fewer, every row takes a turn
HELD_OUT_SHARE = 0.2
PRUNING_FOLDS = 10
ENOUGH_TO_PRUNE = 40_000  # held-out rows that tell costs apart, which is finer than estimating one loss
N_FORWARD = 5  # folds, each tested on the sixth of the rows that follows those it learnt from


class Fold(NamedTuple):
    learn: Array  # ascending indices of examples
    test: Array


def cheap_folds(examples: Targets, seed: int, enough: int = ENOUGH_HELD_OUT) -> list[Fold]:
    """The least work that gives a steady estimate. There are none when the rows cannot be divided."""
    if examples.time is not None:
        return forward_folds(examples)
    if len(examples) * HELD_OUT_SHARE < enough:
        return k_fold(examples, round(1 / HELD_OUT_SHARE), seed)
    return holdout(examples, HELD_OUT_SHARE, seed)


def pruning_folds(examples: Targets, seed: int) -> list[Fold]:
    """Of ten folds, as many as hold out enough rows, and at least two. Each costs a tree.

    A group or a set of copies counts as one row, and there must also be enough outside the commonest target.
    """
    if examples.time is not None:
        return forward_folds(examples)
    sets = [own for own in (examples.group, examples.copies) if own is not None]
    n_rows: float = min([len(examples), *(len(np.unique(own)) for own in sets)])
    weight = np.ones(1) if examples.weight is None else examples.weight
    n_rows *= weight.mean() ** 2 / (weight**2).mean()  # Kish's effective size
    uncommon = 1 - np.unique_counts(examples.target).counts.max() / len(examples)
    n_needed = max(ENOUGH_TO_PRUNE, ENOUGH_HELD_OUT / max(uncommon, 1 / len(examples)))
    return k_fold(examples, PRUNING_FOLDS, seed)[: max(2, math.ceil(PRUNING_FOLDS * n_needed / n_rows))]


def forward_folds(examples: Targets) -> list[Fold]:
    """Errors differ from period to period, so one is too few however many rows it has."""
    return k_fold(examples, N_FORWARD, seed=0)


def k_fold(examples: Targets, n_folds: int, seed: int) -> list[Fold]:
    """Up to `n_folds` folds. With times, each learns from the past and is tested on the period after."""
    if examples.time is not None:
        period = periods(examples.time, n_folds + 1)
        return _folds(examples, [(period < index, period == index) for index in range(1, n_folds + 1)])
    if examples.group is not None:
        part = _deal_groups(examples.group, n_folds, seed)
    else:
        part = _shuffled_by_class(examples, seed) % n_folds
    return _folds(examples, [(part != index, part == index) for index in range(n_folds)])


def holdout(examples: Targets, share: float, seed: int) -> list[Fold]:
    """One fold that tests on about this share of the rows: with times, the latest."""
    if examples.time is not None:
        start = np.quantile(examples.time, 1 - share, method="higher")
        is_tested = examples.time >= max(start, examples.time.min() + 1)
    else:
        if examples.group is not None:
            order = np.random.default_rng(seed).permutation(examples.group.max() + 1)
            place = np.unique(order[examples.group], return_inverse=True)[1]
        else:
            place = _shuffled_by_class(examples, seed)
        # Evenly spaced, with at least one on each side.
        n_places = place.max() + 1
        n_tested = min(max(round(share * n_places), 1), n_places - 1)
        is_tested = (place + 1) * n_tested // n_places > place * n_tested // n_places
    return _folds(examples, [(~is_tested, is_tested)])


def sample(n_rows: int, limit: int) -> Array:
    """Ascending indices of all the rows, or of `limit` random ones: the same every time."""
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, limit, replace=False))


def _folds(examples: Targets, masks: list[tuple[Array, Array]]) -> list[Fold]:
    if (copies := examples.copies) is not None:  # They may lie in different groups, or at different times.
        masks = [(learn & ~np.isin(copies, copies[test]), test) for learn, test in masks]
    return [
        Fold(np.flatnonzero(learn), np.flatnonzero(test))
        for learn, test in masks
        if learn.any() and test.any()
    ]


def _shuffled_by_class(examples: Targets, seed: int) -> Array:
    """Each row's place in a random order that keeps the classes together. Copies share a place."""
    if examples.copies is not None:
        _, first, inverse = np.unique(examples.copies, return_index=True, return_inverse=True)
        return np.asarray(_shuffled_by_class(Targets(examples.task, examples.target[first]), seed)[inverse])
    order = examples.task.stratify(np.random.default_rng(seed).permutation(len(examples)), examples.target)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return place


def _deal_groups(group: Array, n_folds: int, seed: int) -> Array:
    """Largest first and back and forth, so that the folds are of a size."""
    sizes = np.bincount(group)
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    turn = np.arange(len(sizes)) % (2 * n_folds)
    part = np.empty_like(order)
    part[order] = np.minimum(turn, 2 * n_folds - 1 - turn)
    return np.asarray(part[group])


def periods(time: Array, n_periods: int) -> Array:
    """Periods of about equally many rows. Rows of one time share a period."""
    _, rank, counts = np.unique(time, return_inverse=True, return_counts=True)
    period = (np.cumsum(counts) - counts) * n_periods // len(time)
    if len(np.unique(period)) < n_periods:  # one time fills several periods, so go by times instead
        period = np.arange(len(counts)) * n_periods // len(counts)
    return np.asarray(period[rank])
