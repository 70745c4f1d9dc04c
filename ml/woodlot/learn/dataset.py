"""What trees are fitted to: rows' targets, and their features as bin indices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from woodlot.compute.jit import Array
from woodlot.errors import InputError, did_you_mean
from woodlot.features.levels import Levels
from woodlot.features.rare import Observations
from woodlot.features.schema import Schema
from woodlot.grow.binning import BinnedData
from woodlot.grow.grower import TreeLimits
from woodlot.io.cells import Label
from woodlot.learn.params import Params
from woodlot.learn.tasks import Task

_MAX_LISTED = 20


@dataclass(frozen=True)
class Targets:
    """All that is known of some rows but their features. It is enough to divide them into folds."""

    task: Task
    target: Array  # float64; for classes, the index
    weight: Array | None = None
    group: Array | None = None  # rows of one group stay in one fold
    time: Array | None = None  # ranks; a fold is scored only on rows later than it learnt from
    copies: Array | None = None  # equal for copies of a row, which no fold both learns from and is scored on

    def __len__(self) -> int:
        return len(self.target)

    @property
    def observations(self) -> Observations:
        """The rows that are held out together vouch for a level only once."""
        if self.group is None or self.copies is None:
            return Observations(self.weight, self.copies if self.group is None else self.group)
        group_of_copies = np.zeros(self.copies.max() + 1, np.int64)  # They may lie in different groups.
        np.maximum.at(group_of_copies, self.copies, self.group)
        return Observations(self.weight, group_of_copies[self.copies])

    def take(self, which: Array | slice) -> "Targets":
        optional = self.weight, self.group, self.time, self.copies
        return Targets(
            self.task, self.target[which], *(own if own is None else own[which] for own in optional)
        )

    @property
    def truncated_weight(self) -> Array | None:
        return None if self.weight is None else truncated(self.weight)

    def scoring_weight(self, params: Params) -> Array | None:
        """What choices go by: the fitting weights, but so that no one row decides alone."""
        return Targets(self.task, self.target, self.truncated_weight).fitting_weight(params)

    def fitting_weight(self, params: Params) -> Array | None:
        """The rows' own weights times their classes'. None means all 1."""
        if params.class_weight is None or self.task.classes is None:
            return self.weight
        labels = self.target.astype(np.intp)
        if params.class_weight == "balanced":
            totals = np.bincount(labels, self.weight)
            by_row = totals.sum() / (np.count_nonzero(totals) * totals[labels])
        else:
            by_row = class_weights(params.class_weight, self.task.classes)[labels]
        return np.asarray(by_row if self.weight is None else by_row * self.weight)


@dataclass(frozen=True, kw_only=True)
class Dataset(Targets):
    schema: Schema
    binned: BinnedData  # where machines share the rows, only this one's

    def limits(self, params: Params, share_usable: float = 1.0) -> TreeLimits:
        """`share_usable` is the share of the features that one tree may use."""

        def n_rows(limit: float) -> int:
            return limit if isinstance(limit, int) else math.ceil(limit * len(self))

        features, columns, signs = self.schema.features, self.schema.columns, params.monotonic_cst or {}
        monotone = np.zeros(len(self.binned.features))  # target encodings may follow the schema's features
        monotone[: len(features)] = [signs.get(columns[each.column].name, 0) for each in features]
        n_usable = max(1, round(share_usable * len(monotone)))
        return TreeLimits(
            max_depth=params.max_depth,
            max_leaves=params.max_leaf_nodes,
            min_rows_split=max(2, n_rows(params.min_samples_split)),
            min_rows_leaf=n_rows(params.min_samples_leaf),
            n_usable=n_usable,
            n_drawn=self._n_drawn(params.max_features, n_usable),
            monotone=monotone,
            is_symmetric=False,
            jitter=0.0,
        )

    def _n_drawn(self, wanted: float | str | None, n_features: int) -> int:
        if wanted == "auto":
            return self.task.forest_features(n_features)
        if isinstance(wanted, str):
            return max(1, int(math.sqrt(n_features) if wanted == "sqrt" else math.log2(n_features)))
        if isinstance(wanted, float):
            return max(1, int(wanted * n_features))
        return min(wanted or n_features, n_features)


def truncated(weight: Array) -> Array:
    """None above √n times their new mean, as in truncated importance sampling (Ionides, 2008)."""
    if weight.max() <= weight.sum() / (root := math.sqrt(len(weight))):
        return weight
    rising, n_above = np.sort(weight), np.arange(len(weight))[::-1]
    is_within = rising * root <= np.cumsum(rising) + n_above * rising
    n_kept = np.count_nonzero(is_within)
    return np.asarray(np.minimum(weight, rising[:n_kept].sum() / (root - (len(weight) - n_kept))))


def class_weights(given: Mapping[str, float], classes: Sequence[Label]) -> Array:
    """A weight for each class. A key may spell its class as a request may: "1" is also the class 1.0."""
    levels, weights, keys = Levels(classes), np.ones(len(classes)), dict[float, str]()
    for key, weight in given.items():
        if not (code := levels.code(key)) >= 0:
            names = [str(label).lower() if isinstance(label, bool) else str(label) for label in classes]
            listed = ", ".join(map(repr, names[:_MAX_LISTED])) + (", ..." if len(names) > _MAX_LISTED else "")
            message = f"class_weight names {key!r}, not a class. The classes are {listed}."
            raise InputError("bad_parameter", message + did_you_mean(key, names))
        if keys.setdefault(code, key) != key:
            raise InputError(
                "bad_parameter", f"class_weight names one class twice: {keys[code]!r} and {key!r}."
            )
        weights[int(code)] = weight
    return weights
