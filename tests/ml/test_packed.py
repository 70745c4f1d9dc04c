"""A packed forest is small, is the forest that was grown, and is checked when it is loaded."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.ml.engine import encode, fit, mixed_table
from woodlot.compute.distinct import Distinct
from woodlot.errors import InputError
from woodlot.explain.importance import gain_importance
from woodlot.explain.shap import Explainer
from woodlot.formats.native import dumps, loads
from woodlot.predict.predictor import MIN_DESCENT_ROWS, Predictor
from woodlot.trees.packed import FLAG_BITS, LIST, MASK, THRESHOLD, PackedTrees
from woodlot.trees.packer import Packer
from woodlot.trees.trees import all_nodes, join


def described(tree):
    """What the splits test, and what all nodes hold, in an order that does not depend on their numbers."""
    nodes, order = all_nodes(tree), [0]
    for node in order:
        order += tree.children[node].tolist() if node >= 0 else []
    splits = [node for node in order if node >= 0]
    tests = [(tree.feature[i], tree.threshold[i], tree.missing_left[i], *tree.levels_of(i)) for i in splits]
    return tests, np.column_stack([nodes.value + 10, nodes.cover, nodes.n_samples])[order]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("weight_unit", [None, 1.0, 1e-25])
def test_a_packed_forest_is_the_trees_that_were_grown(n_classes, weight_unit, monkeypatch):
    grown, add = [], Packer.add
    monkeypatch.setattr(Packer, "add", lambda self, part: add(self, part) or grown.append(part))
    x, y = mixed_table(300, n_classes=n_classes)
    weight = weight_unit and weight_unit * np.random.default_rng(0).lognormal(size=300)
    packed = loads(dumps(fit(x, y, "random_forest", weight=weight, n_estimators=3)))
    plain, matrix = replace(packed, trees=join(grown)), encode(packed, x)

    np.testing.assert_array_equal(Predictor(packed).predict(matrix), Predictor(plain).predict(matrix))
    ours, theirs = (Explainer(Predictor(model)).explain(matrix[:20]) for model in (packed, plain))
    np.testing.assert_allclose(ours, theirs, atol=1e-7)
    assert gain_importance(packed) == gain_importance(plain)
    ours, theirs = described(packed.trees.tree(2)), described(plain.trees.tree(2))
    assert ours[0] == theirs[0]
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-7)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_stored_and_a_predicting_forest_take_at_most_24_bytes_a_split(n_classes):
    x, y = mixed_table(8000, n_classes=n_classes)
    model = fit(x.drop("many"), y, "random_forest", n_estimators=20)
    stored, matrix = dumps(model), encode(model, x.drop("many"))[:MIN_DESCENT_ROWS]
    Predictor(loads(stored)).predict(matrix)  # loads the kernels
    tracemalloc.start()
    predictor = Predictor(loads(stored))
    for n_rows in (1, 100, len(matrix)):
        predictor.predict(matrix[:n_rows])
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0.9 * len(stored) < held <= 24 * model.trees.n_splits
    assert len(stored) <= 24 * model.trees.n_splits


@pytest.fixture(scope="module")
def model():
    x, y = mixed_table(500, n_classes=3)
    many = pl.Series("many", [f"m{row % 100}" for row in range(500)])  # more levels than a mask holds
    return fit(x.with_columns(many), y, "random_forest", n_estimators=2, max_features=2)


def refused(model, trees):
    with pytest.raises(InputError, match="damaged"):
        loads(dumps(replace(model, trees=trees)))


def copied(trees):
    return PackedTrees(*(array.copy() for array in trees))


@pytest.mark.parametrize("name", PackedTrees._fields)
def test_an_array_of_another_shape_or_type_is_refused(model, name):
    array = getattr(model.trees, name)
    for wrong in (array[:-1], np.ones(array.shape, np.float16), np.array(1, array.dtype)):
        refused(model, model.trees._replace(**{name: wrong}))


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (THRESHOLD, "feature", 99),
        (THRESHOLD, "operand", np.array(np.nan).view(np.int64)),
        (THRESHOLD, "kind", MASK),
        (MASK, "kind", THRESHOLD),
        (MASK, "kind", 3),
        (MASK, "block", 999),
        (LIST, "operand", -1),
        (LIST, "operand", 10_000),
    ],
)
def test_a_damaged_test_is_refused(model, kind, field, value):
    trees = copied(model.trees)
    tests = trees.test_records
    tests[field][np.flatnonzero((tests["kind"] == kind) & (tests["operand"] != 0))[0]] = value
    refused(model, trees)


@pytest.mark.parametrize("link", [0, 1, -1, 2**31 - 1, -(2**31)])
def test_a_link_out_of_its_tree_is_refused(model, link):
    for split in (model.trees.split_start[1], -1):
        trees = copied(model.trees)
        trees.node_records["link"][split] = link
        refused(model, trees)


def test_a_split_with_no_test_or_with_the_list_of_another_is_refused(model):
    for number in (len(model.trees.tests), np.flatnonzero(model.trees.test_records["kind"] == LIST)[-1]):
        trees = copied(model.trees)
        trees.node_records["test"][0] = trees.node_records["test"][0] % 2**FLAG_BITS + (number << FLAG_BITS)
        refused(model, trees)


@pytest.mark.parametrize(("name", "value"), [("listed", 10_000), ("list_start", 1), ("feature_gain", np.nan)])
def test_another_damaged_array_is_refused(model, name, value):
    trees = copied(model.trees)
    getattr(trees, name)[0] = value
    refused(model, trees)


def test_distinct_rows_are_numbered_as_they_first_appear():
    rows, distinct = np.random.default_rng(0).integers(-20, 20, (3000, 2)) << 40, Distinct(2)
    numbers = np.concatenate([distinct.number(part) for part in np.split(rows, [0, 1, 50, 900])])
    assert distinct.rows.tolist() == [list(row) for row in dict.fromkeys(map(tuple, rows.tolist()))]
    np.testing.assert_array_equal(distinct.rows[numbers], rows)
