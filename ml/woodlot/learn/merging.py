"""Rows with the same bins always reach the same leaf, so the grower can take them as one, with their sums.

Real columns have few values, and in a narrow table most rows then have an equal.
"""

import numpy as np

from woodlot.compute.distinct import Distinct
from woodlot.compute.jit import Array
from woodlot.grow.binning import BinnedData

MAX_FEATURES = 32  # wider rows are seldom equal
MAX_DISTINCT_SHARE = 0.9  # beyond it, a second copy of the bins is not worth its memory


def merge_equal_rows(binned: BinnedData, labels: Array | None) -> tuple[BinnedData, Array]:
    """The bins of the merged rows, and which of them each row is in. Rows of other `labels` stay apart."""
    if len(binned.features) <= MAX_FEATURES:
        words = _as_words(binned, labels)
        merged_into = Distinct(words.shape[1]).number(words).view(np.uint32)
        if (n_merged := int(merged_into.max()) + 1) <= MAX_DISTINCT_SHARE * binned.n_rows:
            members = np.empty(n_merged, np.intp)
            members[merged_into] = np.arange(binned.n_rows)
            narrow, wide = binned.narrow.take(members, axis=1), binned.wide.take(members, axis=1)
            return binned._replace(narrow=narrow, wide=wide), merged_into
    return binned, np.arange(binned.n_rows, dtype=np.uint32)


def _as_words(binned: BinnedData, labels: Array | None) -> Array:
    """int64[n_rows, n_words]: all of a row's bins, side by side."""
    narrow, wide = binned.narrow[~binned.features["is_wide"]], [*binned.wide]
    wide += [] if labels is None else [labels]
    words = np.zeros((binned.n_rows, -(-(4 * len(wide) + len(narrow)) // 8)), np.int64)
    for place, column in enumerate(wide):
        words.view(np.uint32)[:, place] = column
    words.view(np.uint8)[:, 4 * len(wide) :][:, : len(narrow)] = narrow.T
    return words
