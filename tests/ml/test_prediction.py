import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load, save
from scipy.special import expit, softmax

from tests.explain.models import chain
from tests.ml.engine import ALGORITHMS, encode, fit, mixed_table, naive_leaves, predict
from woodlot.errors import InputError
from woodlot.explain.outline import Outline, View
from woodlot.explain.tree_json import tree_json
from woodlot.features.schema import Column, Schema
from woodlot.formats.native import dumps, loads
from woodlot.predict.links import to_predictions
from woodlot.predict.predictor import MIN_DESCENT_ROWS, Predictor
from woodlot.predict.sweep import add_by_sweeping
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees, join
from woodlot.trees.validate import validate

N_LEVELS = (0, 0, 5, 300)
SCHEMA = Schema(
    columns=tuple(
        Column(name=f"x{i}", type="categorical" if n else "numeric", levels=tuple(range(n)) or None)
        for i, n in enumerate(N_LEVELS)
    )
)


def random_tree(rng, n_splits, width, output, n_cuts=None):
    """With `n_cuts`, its splits make only so many distinct ones, as those of a symmetric tree do."""
    children, open_places = np.zeros((n_splits, 2), np.int32), []
    for split in range(n_splits):
        if split:
            children[open_places.pop(rng.integers(len(open_places)))] = split
        open_places += [(split, 0), (split, 1)]
    for leaf, place in enumerate(open_places):
        children[place] = ~leaf
    feature = rng.integers(0, len(N_LEVELS), n_splits, np.int32)
    levels = [np.flatnonzero(rng.random(N_LEVELS[f]) < rng.random()) for f in feature]
    cut = rng.integers(0, n_cuts, n_splits) % max(n_splits, 1) if n_cuts else np.arange(n_splits)
    feature, levels = feature[cut], [levels[each] for each in cut]
    return Trees(
        split_start=np.array([0, n_splits]),
        output=np.array([output], np.int32),
        feature=feature,
        threshold=rng.integers(-400, 400, n_splits)[cut] / 4,
        missing_left=rng.random(n_splits) < 0.5,
        children=children,
        gain=np.ones(n_splits),
        level_start=np.cumsum([0, *map(len, levels)]),
        levels=np.concatenate([[], *levels]).astype(np.int32),
        value=rng.normal(size=(n_splits + 1, width)),
        cover=np.ones(n_splits + 1),
        n_samples=np.ones(n_splits + 1, np.int32),
    )


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.sampled_from([0, 1, 7, 60, 255, 256]), min_size=1, max_size=12),
    width=st.sampled_from([1, 3]),
    n_rows=st.sampled_from([0, 1, 2, 10, 32, 33, 257, 300]),
    shares_values=st.booleans(),
    n_cuts=st.sampled_from([None, 1, 3, 6, 7]),
    missing_share=st.sampled_from([0, 0.002, 0.15]),
)
def test_every_layout_equals_a_naive_walk(seed, sizes, width, n_rows, shares_values, n_cuts, missing_share):
    rng = np.random.default_rng(seed)
    parts = [random_tree(rng, size, width, 0 if width > 1 else i % 3, n_cuts) for i, size in enumerate(sizes)]
    if shares_values:
        value_row = rng.integers(0, 2, len(parts[-1].cover), np.int32)
        parts[-1] = parts[-1]._replace(value=rng.normal(size=(2, width)), value_row=value_row)
    trees = join(parts)
    model = TreeModel(SCHEMA, trees, rng.normal(size=3), "softmax", False, (0, 1, 2))
    validate(model)
    columns = [rng.integers(0, n, n_rows) if n else rng.integers(-401, 401, n_rows) / 4 for n in N_LEVELS]
    matrix = np.where(rng.random((n_rows, 4)) < missing_share, np.nan, np.transpose(columns))
    expected = np.zeros((3, n_rows))
    for index, output in enumerate(trees.output):
        leaves = naive_leaves(model, index, matrix)[0].astype(int)
        expected[output : output + width] += parts[index].leaf_values()[leaves].T
    expected += model.base[:, None]
    np.testing.assert_array_equal(Predictor(model).raw_scores(matrix), expected)
    if sweep := Predictor(model)._sweep:  # whichever layout would be chosen for so few rows
        add_by_sweeping(sweep, np.ascontiguousarray(matrix.T), swept := np.zeros((3, n_rows)))
        np.testing.assert_array_equal(swept + model.base[:, None], expected)
    copies = MIN_DESCENT_ROWS // max(n_rows, 1) + 1
    many = Predictor(model).raw_scores(np.tile(matrix, (copies, 1)))
    np.testing.assert_array_equal(many, np.tile(expected, copies))


@pytest.mark.parametrize("n_edges", [1, 15, 16, 17, 255, 256, 257, 4096])
def test_values_on_and_between_any_number_of_thresholds_are_told_apart(n_edges):
    stump = chain(1).trees._replace(value=np.array([[0.0], [1.0]]))
    trees = join([stump._replace(threshold=np.array([float(edge)])) for edge in range(n_edges)])
    values = np.array([-np.inf, *np.arange(-1, 2 * n_edges) / 2, np.inf])
    n_reached = Predictor(replace(chain(1), trees=trees)).predict(values[:, None])
    np.testing.assert_array_equal(n_reached, np.searchsorted(np.arange(n_edges), values, side="right"))


def test_links_match_the_textbook_formulas():
    raw = np.random.default_rng(0).normal(size=(4, 1000)) * np.geomspace(0.01, 150, 1000)
    np.testing.assert_allclose(to_predictions(raw[:1], "logistic", (0, 1))[:, 1], expit(raw[0]), rtol=1e-14)
    np.testing.assert_allclose(to_predictions(raw, "softmax", (0, 1, 2, 3)), softmax(raw.T, 1), 1e-14, 1e-300)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_row_gets_the_same_bits_alone_in_a_batch_on_threads_and_from_a_file(algorithm, n_classes):
    x, y = mixed_table(1500, n_classes=n_classes)
    model = fit(x, y, algorithm, **{} if algorithm == "tree" else {"n_estimators": 20})
    matrix, predictor = encode(model, mixed_table(10_000, seed=1)[0]), Predictor(model)
    together = predictor.predict(matrix)
    np.testing.assert_array_equal(Predictor(loads(dumps(model))).predict(matrix, n_threads=4), together)
    with ThreadPoolExecutor(8) as pool:
        alone = list(pool.map(lambda row: predictor.predict(matrix[row : row + 1])[0], range(200)))
    np.testing.assert_array_equal(alone, together[:200])


def test_walking_the_json_by_hand_gives_the_prediction():
    x, y = mixed_table(500)
    model = fit(x, y)
    root = json.loads(tree_json(Outline(model, 0), View()))
    assert (root["n_samples"], root["value"]) == (500, pytest.approx(y.mean()))
    rows, levels = x.to_dicts(), {column.name: column.levels for column in model.schema.columns}
    for row in rows[:100]:  # put it on the threshold of the last numeric split that it meets
        node = root
        while "left" in node:
            moved = {node["feature"]: node["threshold"]} if node["feature"].startswith(("s", "n")) else {}
            node = child(node, row, levels)
        rows.append(row | moved)
    for row, prediction in zip(
        rows, predict(model, {name: [row[name] for row in rows] for name in x.columns}), strict=True
    ):
        node = root
        while "left" in node:
            node = child(node, row, levels)
        assert node["value"] == prediction


def child(node, row, levels):
    value = row[node["feature"]]
    if value is None:
        return node[node["missing"]]
    if "categories" in node and value not in levels[node["feature"]]:
        return node[node["unseen"]]
    return node[
        "left"
        if (value in node["categories"] if "categories" in node else value < node["threshold"])
        else "right"
    ]


def test_a_tree_too_deep_to_recurse_is_still_written():
    n_splits = 5000
    deep = random_tree(np.random.default_rng(0), n_splits, 1, 0)
    deep.children[:, 0], deep.children[:, 1] = ~np.arange(n_splits), [*range(1, n_splits), ~n_splits]
    model = TreeModel(SCHEMA, deep, np.zeros(1), "identity", True, None)
    assert tree_json(Outline(model, 0), View()).count(b'"left":') == n_splits
    assert json.loads(tree_json(Outline(model, 0), View(max_depth=1)))["right"]["truncated"]


@pytest.fixture(scope="module")
def model():
    forest = fit(*mixed_table(500, n_classes=3), "random_forest", n_estimators=2)
    return replace(forest, trees=forest.trees.unpacked())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("feature", 99),
        ("feature", -1),
        ("children", 0),
        ("children", 1000),
        ("children", -1000),
        ("levels", 10_000),
        ("level_start", 3),
        ("split_start", 1),
        ("output", 3),
        ("threshold", np.nan),
        ("value", np.inf),
        ("cover", 0),
        ("value_row", -1),
        ("value_row", 10_000),
    ],
)
def test_a_damaged_array_is_refused(model, name, value):
    array = getattr(model.trees, name).copy()
    array.flat[0] = value
    with pytest.raises(InputError, match="damaged"):
        loads(dumps(replace(model, trees=model.trees._replace(**{name: array}))))


@pytest.mark.parametrize("name", Trees._fields)
def test_an_array_of_another_shape_or_type_is_refused(model, name):
    array = getattr(model.trees, name)
    for wrong in (array[:-1], np.ones(array.shape, np.float32)):
        with pytest.raises(InputError, match="damaged"):
            loads(dumps(replace(model, trees=model.trees._replace(**{name: wrong}))))


def test_other_files_and_later_formats_are_refused(model):
    for data in (b"", b"not a model", dumps(model)[:-9], save({"weights": np.ones(3)})):
        with pytest.raises(InputError, match="not a Woodlot model"):
            loads(data)
    later = load(dumps(model)) | {"header": np.frombuffer(b'{"format_version": 99}', np.uint8)}
    with pytest.raises(InputError, match="format 99"):
        loads(save(later))
