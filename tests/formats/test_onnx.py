import tracemalloc
from dataclasses import replace
from datetime import datetime

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

import woodlot
from tests.formats.peers import imported, train_lightgbm, train_xgboost
from tests.formats.tables import table
from tests.ml.engine import ALGORITHMS, fit, mixed_table, predict
from tests.ml.test_prediction import N_LEVELS, SCHEMA, random_tree
from woodlot.formats.onnx_export.writer import dumps
from woodlot.io.dates import to_seconds
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import join


def session_for(model):
    data = dumps(model)
    onnx.checker.check_model(data, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])


def as_input(series):
    if series.dtype == pl.String:
        return series.fill_null("").to_numpy()[:, None]
    return (to_seconds(series) if series.dtype.is_temporal() else series.cast(pl.Float64).to_numpy())[:, None]


def check(model, x):
    session = session_for(model)
    outputs = session.run(None, {given.name: as_input(x[given.name]) for given in session.get_inputs()})
    expected = predict(model, x)
    np.testing.assert_allclose(outputs[-1], expected, rtol=1e-12, atol=1e-14)
    if model.classes:
        assert outputs[0].tolist() == [model.classes[index] for index in outputs[1].argmax(axis=1)]
    return session


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "default ensemble"])
def test_onnxruntime_predicts_as_we_do(algorithm, n_classes):
    x, y = mixed_table(600, n_classes=n_classes)
    params = {} if algorithm in ("tree", "default ensemble") else {"n_estimators": 15}
    model = fit(x, y, "boosting" if algorithm == "default ensemble" else algorithm, **params)
    check(model, mixed_table(1000, seed=1)[0])


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_trees_of_any_shape_with_sets_of_any_size(seed, width):
    rng = np.random.default_rng(seed)
    sizes = [2, 2, 0, 1, 2, 3, 60, 256]
    trees = join([random_tree(rng, size, width, 0 if width > 1 else i % 3) for i, size in enumerate(sizes)])
    model = TreeModel(SCHEMA, trees, rng.normal(size=3), "softmax", False, (0, 1, 2))
    columns = [rng.integers(0, n, 500) if n else rng.integers(-401, 401, 500) / 4 for n in N_LEVELS]
    matrix = np.where(rng.random((500, 4)) < 0.15, np.nan, np.transpose(columns))
    inputs = {column.name: matrix[:, [index]] for index, column in enumerate(SCHEMA.columns)}
    np.testing.assert_allclose(
        session_for(model).run(None, inputs)[1], Predictor(model).predict(matrix), 1e-12
    )


@pytest.mark.parametrize("part", ["time", "month", "day", "weekday", "hour"])
def test_each_part_of_a_date(part):
    rng = np.random.default_rng(0)
    days = pl.datetime_range(datetime(1896, 1, 1), datetime(2104, 1, 1), "23h7m500ms", eager=True)
    x = pl.DataFrame({"when": days.scatter(rng.integers(0, len(days), 50), None)})
    model = fit(x[::100], rng.normal(size=len(x[::100])))
    index = model.schema.columns[0].date_parts.index(part)
    assert index in model.trees.feature
    check(model, x)


@pytest.mark.parametrize("link", ["exp", "logistic"])
def test_links_of_a_regressor(link):
    x, y = mixed_table(300)
    check(replace(fit(x, y, "boosting", n_estimators=5), link=link), x)


@pytest.mark.parametrize("labels", [(False, True), (-3, 7), (0.5, 1.5), ("né", "oui")])
def test_classes_keep_their_type(labels):
    x = pl.DataFrame({"x": [1.0, 2.0]})
    check(fit(x, labels), x)


def test_gaps_infinities_and_names_that_onnx_would_confuse():
    x = pl.DataFrame({"prediction": [1.0, 2.0, None, None], "_0": ["é", None, "b", "é"]})
    rows = pl.DataFrame({"prediction": [-np.inf, np.inf, None, 1.5], "_0": ["new", "é", "b", None]})
    session = check(fit(x, [1.0, 2.0, 30.0, 40.0]), rows)
    assert [output.name for output in session.get_outputs()] == ["prediction_"]


def test_a_model_with_no_split():
    x = pl.DataFrame({"x": ["a", "a", "a"]})
    check(fit(x, [1.0, 2.0, 6.0]), x)


def test_imported_models_keep_their_rules_for_zeros_markers_and_unseen_levels():
    x, y = table()
    rows = pl.DataFrame(x.astype({"few": object, "many": float})).with_columns(
        pl.col("few").replace("red", "pink"), pl.col("many") + 10
    )
    check(imported(train_lightgbm(x, y, zero_as_missing=True)).model, rows)
    check(imported(train_xgboost(x, y), missing=0).model, rows)


def test_an_export_takes_a_few_times_the_memory_of_its_model(tmp_path):
    """Many classes, whose vectors the leaves share."""
    random = np.random.default_rng(0)
    table = pl.DataFrame({"x": random.random(5000), "y": random.integers(40, size=5000).astype(str)})
    params = {"n_estimators": 20, "min_samples_leaf": 1}
    model = woodlot.train(table, "y", algorithm="random_forest", params=params, validation={"method": "none"})
    tracemalloc.start()
    try:
        path = model.save(tmp_path / "forest.onnx")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    unpacked_bytes = sum(array.nbytes for array in model.tree_model.trees.unpacked())
    assert peak < 4 * unpacked_bytes
    assert path.stat().st_size < unpacked_bytes
    assert onnx.load(path) == onnx.load_from_string(model.to_onnx())
