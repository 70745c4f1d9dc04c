"""Train and predict without the service."""

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from woodlot.features.encode import Encoder
from woodlot.io.table import Table
from woodlot.predict.predictor import Predictor
from woodlot.training.spec import Spec
from woodlot.training.train import train

ALGORITHMS = ("tree", "bagging", "random_forest", "boosting")
SPEC = TypeAdapter(Spec)


def frame_of(x):
    return pl.DataFrame(x, nan_to_null=True, strict=False) if not isinstance(x, pl.DataFrame) else x


def run(x, y, algorithm="tree", *, weight=None, task=None, n_threads=2, validation="none", **params):
    """A tree is unpruned unless the test says otherwise."""
    frame = frame_of(x).with_columns(pl.Series("target", y))
    request = {"target": "target", "algorithm": algorithm, "task": task, "validation": {"method": validation}}
    if weight is not None:
        frame, request["weight"] = frame.with_columns(pl.Series("weight", weight)), "weight"
    params = ({"ccp_alpha": 0.0} if algorithm == "tree" else {}) | params
    return train(Table.from_frame(frame), SPEC.validate_python(request | {"params": params}), n_threads)


def fit(x, y, algorithm="tree", **options):
    return run(x, y, algorithm, **options).model


def encode(model, x):
    return Encoder(model.schema).frame(frame_of(x)).matrix


def predict(model, x):
    return Predictor(model).predict(encode(model, x))


def mixed_table(n_rows, seed=0, n_classes=0):
    """Every kind of column, with gaps, and a target that depends on all of them."""
    rng = np.random.default_rng(seed)
    smooth, skewed = rng.normal(size=n_rows), rng.lognormal(0, 2, n_rows)
    steps, flag = rng.integers(0, 6, n_rows), rng.random(n_rows) < 0.3
    few, many = rng.integers(0, 5, n_rows), rng.zipf(1.2, n_rows) % 700
    has_gap = rng.random((3, n_rows)) < 0.15
    score = (
        np.sin(2 * smooth) + np.log(skewed) / 3 + (steps == 2) - flag + (few % 2) + np.cos(many) + has_gap[0]
    )
    score += rng.normal(0, 0.5, n_rows)
    columns = {
        "smooth": np.where(has_gap[0], np.nan, smooth),
        "skewed": skewed,
        "steps": steps,
        "flag": flag,
        "few": [None if gap else f"f{level}" for level, gap in zip(few, has_gap[1], strict=True)],
        "many": [None if gap else f"m{level}" for level, gap in zip(many, has_gap[2], strict=True)],
        **{f"noise{i}": rng.normal(size=n_rows) for i in range(5)},
    }
    if n_classes:
        edges = np.quantile(score, np.arange(1, n_classes) / n_classes)
        return frame_of(columns), [f"c{label}" for label in np.searchsorted(edges, score)]
    return frame_of(columns), score


def naive_leaves(model, index, matrix):
    """Each row's leaf, and the rows that pass through each split, by the rule in the docs."""
    tree, leaves, passing = model.trees.tree(index), [], {}
    for row, values in enumerate(matrix):
        node = 0 if len(tree.feature) else ~0
        while node >= 0:
            passing.setdefault(node, []).append(row)
            value = values[tree.feature[node]]
            if np.isnan(value):
                goes_left = tree.missing_left[node]
            elif model.schema.features[tree.feature[node]].levels is not None:
                goes_left = value in tree.levels_of(node)
            else:
                goes_left = value < tree.threshold[node]
            node = int(tree.children[node, 0 if goes_left else 1])
        leaves.append(~node)
    return np.array(leaves), passing
