"""What a learner is given, and what it gives back."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import ALONE, Peers
from woodlot.features.schema import Schema
from woodlot.grow.binning import BinnedData
from woodlot.grow.grower import TreeLimits
from woodlot.io.cells import Label
from woodlot.io.table import Table
from woodlot.learn.columns import bin_own_rows, learn_schema
from woodlot.learn.params import BoostingParams, MemberParams, Params
from woodlot.trees.model import TreeModel


@dataclass(frozen=True)
class Examples:
    """Some rows of a table. Every array has an entry for each of `rows`."""

    table: Table
    columns: list[str]
    categorical: list[str]
    classes: tuple[Label, ...] | None
    rows: Array
    target: Array  # float64; for classes, the index
    weight: Array | None = None
    group: Array | None = None  # rows of one group stay in one fold
    time: Array | None = None  # ranks; a fold is scored only on rows later than it learnt from
    peers: Peers = ALONE  # the machines that learn from these examples together

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def schema(self) -> Schema:
        # On Python 3.11 `cached_property` would lock out other jobs while this one waits for its peers.
        known: dict[str, Schema] = vars(self)
        if "schema" not in known:
            known["schema"] = learn_schema(self.table, self.columns, self.categorical, self.rows, self.peers)
        return known["schema"]

    def alone(self) -> "Examples":
        """The same, for work that one machine does by itself."""
        return self if self.peers is ALONE else replace(self, peers=ALONE)

    def take(self, which: Array) -> "Examples":
        arrays: dict[str, Any] = {
            name: getattr(self, name) for name in ("rows", "target", "weight", "group", "time")
        }
        return replace(self, **{name: array[which] for name, array in arrays.items() if array is not None})

    def bin(self, params: Params, n_threads: int) -> BinnedData:
        """The bin indices of this machine's share of the rows."""
        max_bins = None if params.max_bins == "exact" else params.max_bins
        return bin_own_rows(self.table, self.schema, self.rows, max_bins, self.peers, n_threads)

    def fitting_weight(self, params: Params) -> Array | None:
        """The rows' own weights times their classes'. None means all 1."""
        if params.class_weight is None or self.classes is None:
            return self.weight
        labels = self.target.astype(np.intp)
        if params.class_weight == "balanced":
            totals = np.bincount(labels, self.weight)
            by_row = totals.sum() / (np.count_nonzero(totals) * totals[labels])
        else:
            by_row = np.array([params.class_weight.get(class_key(label), 1.0) for label in self.classes])[
                labels
            ]
        return np.asarray(by_row if self.weight is None else by_row * self.weight)

    def limits(self, params: Params, n_features: int | None = None) -> TreeLimits:
        """`n_features` counts any that follow the schema's."""

        def n_rows(limit: float) -> int:
            return limit if isinstance(limit, int) else math.ceil(limit * len(self))

        features, columns, directions = self.schema.features, self.schema.columns, params.monotonic_cst or {}
        n_features = n_features or len(features)
        monotone = np.zeros(n_features)
        monotone[: len(features)] = [directions.get(columns[each.column].name, 0) for each in features]
        share = params.colsample_bytree if isinstance(params, BoostingParams) else 1.0
        n_usable = max(1, round(share * n_features))
        return TreeLimits(
            max_depth=params.max_depth,
            max_leaves=params.max_leaf_nodes,
            min_rows_split=max(2, n_rows(params.min_samples_split)),
            min_rows_leaf=n_rows(params.min_samples_leaf),
            n_usable=n_usable,
            n_drawn=self._n_drawn(params.max_features, n_usable),
            monotone=monotone,
            is_symmetric=isinstance(params, MemberParams) and params.grow_policy == "symmetric",
            jitter=params.random_strength if isinstance(params, MemberParams) else 0.0,
        )

    def _n_drawn(self, wanted: float | str | None, n_features: int) -> int:
        if wanted == "auto":
            wanted = math.ceil(n_features / 2) if self.classes is None else "sqrt"
        if isinstance(wanted, str):
            return max(1, int(math.sqrt(n_features) if wanted == "sqrt" else math.log2(n_features)))
        if isinstance(wanted, float):
            return max(1, int(wanted * n_features))
        return min(wanted or n_features, n_features)


def class_key(label: Label) -> str:
    """A class as the key of a JSON object."""
    return str(label).lower() if isinstance(label, bool) else str(label)


class Progress(Protocol):
    def __call__(self, fraction: float, point: tuple[int, float] | None = None) -> None:
        """`point` is a round, and the held-out loss after it."""


def no_progress(fraction: float, point: tuple[int, float] | None = None) -> None:
    pass


@dataclass(frozen=True)
class Context:
    """How a learner runs."""

    n_threads: int
    report: Progress = no_progress
    wants_estimate: bool = False  # predict rows that were not learnt from, in the cheapest way

    def stage(self, start: float, stop: float) -> "Context":
        """The same, for the part of the work between these two fractions."""
        return replace(
            self, report=lambda fraction, point=None: self.report(start + fraction * (stop - start), point)
        )


class HeldOut(NamedTuple):
    """Predictions of examples by a model that did not learn from them."""

    examples: Array  # indices
    predictions: Array  # as `Predictor.predict` gives them


class PruningPath(NamedTuple):
    """From the full tree to its root. The errors are NaN when no rows were held out."""

    ccp_alpha: Array
    alpha: Array  # on the scale of RSS + αT
    n_leaves: Array
    cv_error: Array
    cv_standard_error: Array


@dataclass(frozen=True)
class Fit:
    model: TreeModel
    chosen: dict[str, Any]  # the parameters that the learner settled
    held_out: list[HeldOut] = field(default_factory=list)  # one per fold, or one for all out-of-bag rows
    pruning_path: PruningPath | None = None
    loss_curve: Array | None = None  # the held-out loss after each round
