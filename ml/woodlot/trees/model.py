"""A model: how a row becomes features, the trees, and how their sum becomes a prediction."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from woodlot.compute.jit import Array
from woodlot.features.schema import Feature, Schema
from woodlot.features.target import TaskName
from woodlot.features.target_encoding import TargetEncoding, describe
from woodlot.io.cells import Label
from woodlot.trees.packed import PackedTrees
from woodlot.trees.trees import Trees

Link = Literal["identity", "exp", "logistic", "softmax"]


@dataclass(frozen=True, eq=False)
class TreeModel:
    """raw_score = the trees' leaves added in order (divided by their number if `averaged`) + base.

    The prediction is link(raw_score). Two classes may share one output: the second one's probability.
    """

    schema: Schema
    trees: Trees | PackedTrees  # those of a forest are packed
    base: Array  # float64[n_outputs]
    link: Link
    averaged: bool
    classes: tuple[Label, ...] | None
    # Named arrays that prediction does not read, such as calibration data. They are saved with the model,
    # and may come from anyone's file: whoever reads one checks its type and shape.
    extras: Mapping[str, Array] = field(default_factory=dict)
    target_encoding: TargetEncoding = field(default_factory=TargetEncoding)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """What the trees test: the encoded features, and then those that are looked up."""
        return (*self.schema.features, *describe(self.target_encoding, self.schema, self.classes))

    @property
    def is_categorical(self) -> Array:
        """bool[n_features]"""
        return np.array([feature.levels is not None for feature in self.features])

    @property
    def task(self) -> TaskName:
        return "regression" if self.classes is None else "classification"

    @property
    def n_trees(self) -> int:
        return self.trees.n_trees

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in (*self.trees, *self.target_encoding, *self.extras.values()))
