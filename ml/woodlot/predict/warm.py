"""Compile the prediction kernels, or load them from the cache, before the first request needs them."""

import numpy as np

from woodlot.compute.cache import compiling
from woodlot.features.schema import Column, Schema
from woodlot.features.target_encoding import TargetEncoding, look_up
from woodlot.io import json_rows, json_scan
from woodlot.predict import descent
from woodlot.predict.predictor import Predictor
from woodlot.predict.sweep import SMALL_BLOCK
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees, all_nodes
from woodlot.trees.validate import validate


def stump_model() -> TreeModel:
    stump = Trees(
        split_start=np.array([0, 1]),
        output=np.zeros(1, np.int32),
        feature=np.zeros(1, np.int32),
        threshold=np.zeros(1),
        missing_left=np.zeros(1, bool),
        children=np.array([[~0, ~1]], np.int32),
        gain=np.zeros(1),
        level_start=np.zeros(2, np.int64),
        levels=np.zeros(0, np.int32),
        value=np.zeros((2, 1)),
        cover=np.ones(2),
        n_samples=np.ones(2, np.int32),
    )
    schema = Schema(columns=(Column(name="x", type="numeric"),))
    return TreeModel(schema, stump, np.zeros(1), "logistic", False, (0, 1))


def warm_up() -> None:
    two_classes = stump_model()
    schema, stump = two_classes.schema, two_classes.trees
    three_classes = TreeModel(schema, stump, np.zeros(3), "softmax", False, (0, 1, 2))
    with compiling("predict"):
        _warm_descent(Predictor(two_classes))
        json_rows.warm_up()
        json_scan.warm_up()
        validate(two_classes)
        all_nodes(Predictor(two_classes).packed.tree(0))
        look_up(TargetEncoding(), np.zeros((1, 1)))
        Predictor(two_classes).predict(np.zeros((1, 1)))
        Predictor(TreeModel(schema, stump, np.zeros(1), "exp", False, None)).predict(np.zeros((1, 1)))
        Predictor(three_classes).predict(np.zeros((SMALL_BLOCK + 1, 1)))


def _warm_descent(predictor: Predictor) -> None:
    """A predictor would choose this layout only for trees too large to spell out here."""
    layout = descent.lay_out_descent(predictor.packed, predictor.walk, np.zeros(1, bool))
    assert layout
    descent.fill_ranks(layout, np.zeros((1, 1)), ranks := descent.new_ranks(layout, 1))
    descent.add_by_descending(layout, predictor.walk, ranks, np.zeros((1, 1)))
