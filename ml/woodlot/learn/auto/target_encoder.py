"""Encode large categories by their targets, which trees use better than thousands of levels.

Every row is encoded as a request would be, from rows that it is no part of. A held-out row gets what the
learning rows give. A learning row gets what the other nine tenths give or, with times, the earlier rows.
A level or pair that those rows do not share gets the overall mean and a count of 0, as an unseen one does.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.threads import in_order
from woodlot.features.rare import is_shared
from woodlot.features.target_encoding import ALONE, CODE_BITS, LAST_KEY, TargetEncoding
from woodlot.grow.binning import BinnedData, bin_features
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset
from woodlot.learn.folds import k_fold
from woodlot.learn.held_out import bins_of, pooled_features
from woodlot.trees.trees import Trees

MIN_LEVELS = 65  # smaller categories lose more by being reduced to a mean than they gain
MAX_OUTPUTS = 10
MAX_PAIRED = 10  # categories, the largest first
MAX_PAIR_ROWS = 2e7  # pairs × rows
MIN_SHARED_ROWS = 0.1  # the share that have a key which is kept; with fewer, keys hardly repeat
MIN_ROWS_PER_LEVEL = 200  # on average, for the category itself to be split on as well
PRIOR_ROWS = 2  # a mean is drawn towards the overall one as if by this many rows
N_PARTS = 10
MAX_BINS = 48  # finer bins would let trees tell the parts apart, and so read a row's own target
WEIGHT, ROWS, SQUARES = -3, -2, -1  # the sums that follow those of the targets


class Grouping(NamedTuple):
    """The rows, grouped by the levels of one category or of a pair."""

    sources: tuple[int, int]
    keys: Array  # those that several observations share
    entry_of_row: Array  # len(keys) for any other
    whole: Array | None  # for each row, the weight that its observation has in that entry, if not its own


class TargetEncoder:
    def __init__(self, data: Dataset, context: Context) -> None:
        self._data, self._peers, self._n_threads = data, context.peers, context.n_threads
        weight, n_outputs = data.weight, data.task.n_outputs
        sources = _choose_sources(data) if n_outputs <= MAX_OUTPUTS else []
        self.width = n_outputs + 1
        if sources:
            self._weight = np.ones(len(data)) if weight is None else weight / np.median(weight)
            self._targets = np.array(
                [data.target] if n_outputs == 1 else [data.target == k for k in range(n_outputs)],
                float,
            )
        wanted = sorted({index for own in sources for index in own} - {ALONE})
        columns = {index: bins_of(data, index, self._peers) for index in wanted}
        self.groupings = [
            grouping
            for grouping in in_order(lambda own: self._group(columns, own), sources, self._n_threads)
            if np.mean(grouping.entry_of_row < len(grouping.keys)) >= MIN_SHARED_ROWS
        ]

    def extend(self, data: Dataset, train_rows: Array, seed: int) -> Dataset:
        """With the target encodings as more features, for a booster that learns from these rows."""
        if not self.groupings:
            return data
        folds, prior = k_fold(data.take(train_rows), N_PARTS, seed), self._prior(train_rows)
        # Each part, and the rows that it may not see: itself, its copies, and any that are later.
        parts = [(train_rows[fold.test], np.delete(train_rows, fold.learn)) for fold in folds]

        def encode(grouping: Grouping) -> Array:
            sums = self._sums(grouping, train_rows)
            values = _values(sums, prior).take(grouping.entry_of_row, axis=1)
            values[:, train_rows] = np.append(prior, 0)[:, None]  # With times, the earliest are in no part.
            for rows, left_out in parts:
                known = sums - self._sums(grouping, left_out)
                values[:, rows] = _values(known.take(grouping.entry_of_row[rows], axis=1), prior)
            return values

        columns = (column for own in in_order(encode, self.groupings, self._n_threads) for column in own)
        n_levels = [None] * (len(self.groupings) * self.width)
        derived = bin_features(enumerate(columns), n_levels, len(data), MAX_BINS, self._n_threads)
        own = derived.narrow[:, self._peers.share(derived.n_rows)]
        return replace(data, binned=_beside(data, derived._replace(narrow=own)))

    def finish(self, trees: Trees) -> tuple[Trees, TargetEncoding]:
        """The groupings that these trees use, from all the rows; and the trees, numbered to match."""
        n_given, rows = len(self._data.binned.features), np.arange(len(self._data))
        is_derived, feature = trees.feature >= n_given, trees.feature.copy()
        grouping_of_split, measure = np.divmod(feature[is_derived] - n_given, self.width)
        used, place = np.unique(grouping_of_split, return_inverse=True)
        if not len(used):
            return trees, TargetEncoding()
        feature[is_derived] = n_given + place * self.width + measure
        groupings, prior = [self.groupings[index] for index in used], self._prior(rows)
        values = [_values(self._sums(grouping, rows), prior) for grouping in groupings]
        for index, column in enumerate((column for own in values for column in own), n_given):
            column[:] = _coarsen(column, trees.threshold[feature == index])
        return trees._replace(feature=feature), TargetEncoding(
            sources=np.array([grouping.sources for grouping in groupings], np.int32),
            entry_start=np.cumsum([0] + [len(grouping.keys) + 1 for grouping in groupings]),
            keys=np.concatenate([np.append(grouping.keys, LAST_KEY) for grouping in groupings]),
            values=np.ascontiguousarray(np.concatenate(values, axis=1).T),
        )

    def _group(self, columns: dict[int, Array], sources: tuple[int, int]) -> Grouping:
        data, first, second = self._data, *sources
        keys, entries = np.unique(
            columns[first].astype(np.int64) << CODE_BITS | columns.get(second, 0), return_inverse=True
        )
        is_kept = data.observations.share(entries, len(keys))
        for index, codes in ((first, keys >> CODE_BITS), (second, keys & (1 << CODE_BITS) - 1)):
            if index in pooled_features(data):  # The rare levels have a code in common, but no more.
                is_kept &= codes < data.binned.features["n_bins"][index] - 1
        entries = np.where(is_kept, np.cumsum(is_kept) - 1, is_kept.sum()).astype(np.int32)[entries]
        whole = None
        if data.observations.ids is not None:
            whole = data.observations.terms(entries)[1] * self._weight.max()
        return Grouping(sources, keys[is_kept], entries, whole)

    def _prior(self, rows: Array) -> Array:
        return np.asarray(np.average(self._targets[:, rows], axis=1, weights=self._weight[rows])[:, None])

    def _sums(self, grouping: Grouping, rows: Array) -> Array:
        """[n_outputs + 3, n_keys + 1]: the weighted targets, WEIGHT, ROWS and SQUARES. The last are 0."""
        entries, weight, size = grouping.entry_of_row[rows], self._weight[rows], len(grouping.keys) + 1
        sums = np.empty((self.width + 2, size))
        sums[:WEIGHT] = [np.bincount(entries, own, size) for own in self._targets[:, rows] * weight]
        sums[WEIGHT:] = np.bincount(entries, minlength=size)
        if self._data.weight is not None or grouping.whole is not None:
            whole = weight if grouping.whole is None else grouping.whole[rows]
            sums[[WEIGHT, SQUARES]] = [np.bincount(entries, own, size) for own in (weight, weight * whole)]
        sums[:, -1] = 0
        return sums


def _values(sums: Array, prior: Array) -> Array:
    """[n_outputs + 1, n]: the means, and the number of rows."""
    sums = sums * ((sums[ROWS] > 1) & is_shared(sums[WEIGHT], sums[SQUARES]))
    return np.vstack([(sums[:WEIGHT] + PRIOR_ROWS * prior) / (sums[WEIGHT] + PRIOR_ROWS), sums[ROWS]])


def _coarsen(values: Array, thresholds: Array) -> Array:
    """Keep of each value only which thresholds it reaches, and so every prediction.

    Exact sums would give back a row's target: that of a level, less those of its pairs.
    """
    steps = np.unique(thresholds)
    below = np.nextafter(steps[0], -np.inf) if len(steps) else 0.0
    return np.asarray(np.append(below, steps)[np.searchsorted(steps, values, "right")])


def _n_levels(data: Dataset) -> Array:
    return np.array([len(feature.levels or ()) for feature in data.schema.features])


def _large(data: Dataset) -> list[int]:
    n_levels = _n_levels(data)
    return [index for index in pooled_features(data) if n_levels[index] >= MIN_LEVELS]


def _choose_sources(data: Dataset) -> list[tuple[int, int]]:
    n_levels, large = _n_levels(data), _large(data)
    by_size = [index for index in np.argsort(-n_levels, kind="stable").tolist() if n_levels[index] > 1]
    pairs = [pair for pair in combinations(by_size[:MAX_PAIRED], 2) if pair[0] in large or pair[1] in large]
    # The last pairs have the fewest keys, and so the most rows to each.
    pairs = pairs[::-1][: int(MAX_PAIR_ROWS // len(data))]
    return [(index, ALONE) for index in by_size if index in large] + pairs


def _beside(data: Dataset, derived: BinnedData) -> BinnedData:
    """Categories with too few rows to each level stay in their places, but as constants."""
    given, n_levels = data.binned, _n_levels(data)
    features, narrow = (
        np.concatenate([given.features, derived.features]),
        np.concatenate([given.narrow, derived.narrow]),
    )
    own = features[len(given.features) :]
    own["first_edge"] += len(given.edges)
    own["column"] += len(given.narrow)
    for index in _large(data):
        if n_levels[index] * MIN_ROWS_PER_LEVEL > len(data):
            # Each feature that is not compressed has a row in `narrow`, even a wide one.
            feature, place = features[index], np.count_nonzero(~features["is_compressed"][:index])
            narrow[place], feature["column"], feature["n_bins"] = 1, place, 2
            feature["is_wide"] = feature["has_missing"] = False
    edges = np.concatenate([given.edges, derived.edges])
    return given._replace(features=features, narrow=narrow, edges=edges)
