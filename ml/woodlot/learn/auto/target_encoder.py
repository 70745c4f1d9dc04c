"""Encode large categories by their targets, which trees use better than thousands of levels.

A row that is learnt from never sees its own target: it gets the means of the other nine tenths of the rows.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import Peers
from woodlot.compute.threads import in_order
from woodlot.features.target_encoding import ALONE, CODE_BITS, LAST_KEY, TargetEncoding
from woodlot.grow.binning import BinnedData, bin_features
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset
from woodlot.learn.folds import k_fold
from woodlot.trees.trees import Trees

MIN_LEVELS = 65  # smaller categories lose more by being reduced to a mean than they gain
MAX_OUTPUTS = 10
MAX_PAIRED = 10  # categories, the largest first
MAX_PAIR_ROWS = 2e7  # pairs × rows
MAX_DISTINCT_SHARE = 0.9  # beyond it, keys hardly repeat
MIN_ROWS_PER_LEVEL = 200  # on average, for the category itself to be split on as well
PRIOR_ROWS = 2  # a mean is drawn towards the overall one as if by this many rows
N_PARTS = 10
MAX_BINS = 48  # finer bins would let trees tell the parts apart, and so read a row's own target


class Grouping(NamedTuple):
    """The rows, grouped by the levels of one category or of a pair."""

    sources: tuple[int, int]
    keys: Array
    entry_of_row: Array
    counts: Array


class TargetEncoder:
    def __init__(self, data: Dataset, context: Context) -> None:
        self._data, self._peers, self._n_threads = data, context.peers, context.n_threads
        binned, weight, n_outputs = data.binned, data.weight, data.task.n_outputs
        sources = _choose_sources(binned, len(data)) if n_outputs <= MAX_OUTPUTS else []
        wanted = sorted({index for own in sources for index in own} - {ALONE})
        columns = {index: _of_all_rows(binned, index, self._peers) for index in wanted}
        groupings = in_order(lambda own: _group(columns, own), sources, self._n_threads)
        self.groupings = [
            grouping for grouping in groupings if len(grouping.keys) <= MAX_DISTINCT_SHARE * len(data)
        ]
        self.width = n_outputs + 1
        if self.groupings:
            self._weight = np.ones(len(data)) if weight is None else weight / np.median(weight)
            self._targets = np.array(
                [data.target] if n_outputs == 1 else [data.target == k for k in range(n_outputs)],
                float,
            )

    def extend(self, train_rows: Array, seed: int) -> Dataset:
        """With the target encodings as more features, for a booster that learns from these rows."""
        folds = k_fold(replace(self._data.take(train_rows), time=None), N_PARTS, seed)
        # Each part, and the rows that its means leave out: itself, and any copies of it in other groups.
        parts = [(train_rows[fold.test], np.delete(train_rows, fold.learn)) for fold in folds]

        def encode(grouping: Grouping) -> list[Array]:
            prior, sums = self._prior(train_rows), self._sums(grouping, train_rows)
            means = _means(sums, prior).take(grouping.entry_of_row, axis=1)
            for rows, left_out in parts or [(train_rows, train_rows)]:
                means[:, rows] = _means(
                    (sums - self._sums(grouping, left_out)).take(grouping.entry_of_row[rows], axis=1), prior
                )
            return [*means, grouping.counts[grouping.entry_of_row] - 1.0]  # as a new row would find it

        columns = (column for own in in_order(encode, self.groupings, self._n_threads) for column in own)
        n_levels = [None] * (len(self.groupings) * self.width)
        derived = bin_features(enumerate(columns), n_levels, len(self._data), MAX_BINS, self._n_threads)
        own = derived.narrow[:, self._peers.share(derived.n_rows)]
        binned = _beside(self._data.binned, derived._replace(narrow=own), derived.n_rows)
        return replace(self._data, binned=binned)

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
        values = [
            np.vstack([_means(self._sums(grouping, rows), prior), grouping.counts]).T
            for grouping in groupings
        ]
        return trees._replace(feature=feature), TargetEncoding(
            sources=np.array([grouping.sources for grouping in groupings], np.int32),
            entry_start=np.cumsum([0] + [len(grouping.keys) + 1 for grouping in groupings]),
            keys=np.concatenate([np.append(grouping.keys, LAST_KEY) for grouping in groupings]),
            values=np.ascontiguousarray(
                np.concatenate([np.vstack([own, np.append(prior, 0)]) for own in values])
            ),
        )

    def _prior(self, rows: Array) -> Array:
        return np.asarray(np.average(self._targets[:, rows], axis=1, weights=self._weight[rows])[:, None])

    def _sums(self, grouping: Grouping, rows: Array) -> Array:
        """[n_outputs + 1, n_keys]: the weighted targets, and last the weight."""
        entries, weight = grouping.entry_of_row[rows], self._weight[rows]
        return np.array(
            [
                np.bincount(entries, own, len(grouping.keys))
                for own in (*self._targets[:, rows] * weight, weight)
            ]
        )


def _means(sums: Array, prior: Array) -> Array:
    return np.asarray((sums[:-1] + PRIOR_ROWS * prior) / (sums[-1] + PRIOR_ROWS))


def _choose_sources(binned: BinnedData, n_rows: int) -> list[tuple[int, int]]:
    n_levels = (binned.features["n_bins"] - 1) * binned.features["is_categorical"]
    by_size = [index for index in np.argsort(-n_levels, kind="stable").tolist() if n_levels[index] > 1]
    repeated = [index for index in by_size if n_levels[index] <= MAX_DISTINCT_SHARE * n_rows]
    pairs = [pair for pair in combinations(repeated[:MAX_PAIRED], 2) if n_levels[pair[0]] >= MIN_LEVELS]
    # The last pairs have the fewest keys, and so the most rows to each.
    pairs = pairs[::-1][: int(MAX_PAIR_ROWS // n_rows)]
    return [(index, ALONE) for index in repeated if n_levels[index] >= MIN_LEVELS] + pairs


def _of_all_rows(binned: BinnedData, index: int, peers: Peers) -> Array:
    feature = binned.features[index]
    return np.concatenate(
        peers.gather((binned.wide if feature["is_wide"] else binned.narrow)[feature["column"]])
    )


def _group(columns: dict[int, Array], sources: tuple[int, int]) -> Grouping:
    keys = columns[sources[0]].astype(np.int64) << CODE_BITS | columns.get(sources[1], 0)
    distinct, entry_of_row, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return Grouping(sources, distinct, entry_of_row.astype(np.int32), counts)


def _beside(given: BinnedData, derived: BinnedData, n_rows: int) -> BinnedData:
    """Categories with too few rows to each level stay in their places, but as constants."""
    features, narrow = (
        np.concatenate([given.features, derived.features]),
        np.concatenate([given.narrow, derived.narrow]),
    )
    own = features[len(given.features) :]
    own["first_edge"] += len(given.edges)
    own["column"] += len(given.narrow)
    n_levels = (features["n_bins"] - 1) * features["is_categorical"]
    for index in np.flatnonzero((n_levels >= MIN_LEVELS) & (n_levels * MIN_ROWS_PER_LEVEL > n_rows)):
        # Each feature that is not compressed has a row in `narrow`, even a wide one.
        feature, place = features[index], np.count_nonzero(~features["is_compressed"][:index])
        narrow[place], feature["column"], feature["n_bins"] = 1, place, 2
        feature["is_wide"] = feature["has_missing"] = False
    return given._replace(
        features=features, narrow=narrow, edges=np.concatenate([given.edges, derived.edges])
    )
