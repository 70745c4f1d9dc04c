"""Held-out rows as a request would reach a model that had not learnt from them.

The folds inside a learner share one schema and its bins. That schema lists levels which a fold's own rows
would have left among the rare ones, so each fold puts them there. A small category needs nothing: a level
that no learning row has is listed by no split, and goes where an unseen one does.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import ALONE, Peers
from woodlot.features.rare import is_known
from woodlot.learn.dataset import Dataset
from woodlot.predict.walk import add_by_walking, lay_out_walk
from woodlot.trees.packer import pack
from woodlot.trees.trees import Trees


def as_learnt_from(data: Dataset, learn: Array, peers: Peers = ALONE) -> Dataset:
    """With the levels of a schema that knew only the rows `learn`; `data` itself if they are the same."""
    binned, copies = data.binned, dict[str, Any]()
    for index, is_lost in _lost_levels(data, learn, peers):
        feature = binned.features[index]
        name = "wide" if feature["is_wide"] else "narrow"
        if name not in copies:
            copies[name] = getattr(binned, name).copy()
        copies[name][feature["column"]][is_lost[peers.share(len(data))]] = feature["n_bins"] - 1
    return replace(data, binned=binned._replace(**copies)) if copies else data


class OutOfBagLevels:
    """The rows whose level would be rare without them. Out of bag they go down a tree as rare ones do."""

    def __init__(self, data: Dataset) -> None:
        binned, lost = data.binned, dict(_lost_levels(data, None, ALONE))
        self._is_categorical = binned.features["is_categorical"].copy()
        self._rows = np.flatnonzero(np.any(list(lost.values()), axis=0)) if lost else np.empty(0, np.intp)
        self._columns = np.empty((len(binned.features), len(self._rows)))
        for index, feature in enumerate(binned.features if lost else ()):
            bins = bins_of(data, index, ALONE)[self._rows].astype(np.int64)
            if index in lost:
                bins[lost[index][self._rows]] = feature["n_bins"] - 1
            self._columns[index] = np.where(bins, binned.edges[feature["first_edge"] + bins - 1], np.nan)

    def reroute(self, trees: Trees, counts: Array, leaf_of_row: Array) -> None:
        """Correct the leaves of the rows that each tree did not draw. The arguments are as in `Cart.grow`."""
        if not len(self._rows):
            return
        numbers = np.arange(len(trees.cover), dtype=float)[:, None]
        numbered = pack(trees._replace(value=numbers, value_row=trees.value_row[:0]), self._is_categorical)
        walk = lay_out_walk(numbered, self._is_categorical)
        for index in range(trees.n_trees):
            places = np.flatnonzero(counts[index, self._rows] == 0)
            alone, leaves = walk._replace(roots=walk.roots[index : index + 1]), np.zeros((1, len(places)))
            add_by_walking(alone, self._columns.take(places, axis=1), leaves)
            leaf_of_row[index, self._rows[places]] = leaves[0]


def bins_of(data: Dataset, index: int, peers: Peers) -> Array:
    """One feature's, for the rows of all machines."""
    binned, feature = data.binned, data.binned.features[index]
    return np.concatenate(
        peers.gather((binned.wide if feature["is_wide"] else binned.narrow)[feature["column"]])
    )


def pooled_features(data: Dataset) -> list[int]:
    """The large categories. The last bin of each holds its rare levels."""
    columns = data.schema.columns
    return [index for index, own in enumerate(data.schema.features) if columns[own.column].pools_rare]


def _lost_levels(data: Dataset, learn: Array | None, peers: Peers) -> Iterator[tuple[int, Array]]:
    for index in pooled_features(data):
        bins = bins_of(data, index, peers)
        is_listed = (bins > 0) & (bins < data.binned.features[index]["n_bins"] - 1)
        if (is_lost := is_listed & ~is_known(bins, data.observations, learn, pools_rare=True)).any():
            yield index, is_lost
