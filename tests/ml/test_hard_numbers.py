"""Small tables on which tree libraries have gone wrong."""

import json

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.metrics import log_loss

from tests.ml.engine import ALGORITHMS, fit, predict, run
from woodlot.explain.outline import Outline, View
from woodlot.explain.tree_json import tree_json

INF = float("inf")
FULL_STEP = {"n_estimators": 1, "learning_rate": 1.0, "min_samples_leaf": 1, "init": "zero"}


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1700000000, 1700000001], [0.0, 1.0]),
        ([1e-50, 2e-50], [0.0, 1.0]),
        ([1.0, 2.0, 3.0, 4.0], [1e-12, 1e-12, 3e-12, 3e-12]),
        ([1e308, 1.7e308], [0.0, 1.0]),
        ([-1.7e308, 1.7e308], [0.0, 1.0]),
        ([1.0, np.nextafter(1, 2)], [0.0, 1.0]),
        ([0.0, 5e-324], [0.0, 1.0]),
        ([2.0, 5.0, INF, None, None], [0.0, 0.0, 0.0, 1.0, 1.0]),
        ([-INF, 5.0, INF, None], [3.0, 0.0, 2.0, 1.0]),
        ([1.0, 2.0, None], [0.0, 0.0, 1.0]),
        ([1, 2, 3, 4], [1e9, 1e9, 1e9 + 1, 1e9 + 1]),
        (["a", "b", "c", None], [1.0, 2.0, 3.0, 4.0]),
        ([True, False, None], [1.0, 2.0, 3.0]),
    ],
    ids=str,
)
def test_the_training_rows_are_fitted_exactly(x, y):
    tree = fit({"x": x}, y, task="regression")
    assert predict(tree, {"x": x}).tolist() == y
    json.loads(tree_json(Outline(tree, 0), View()), parse_constant=pytest.fail)
    textbook = fit({"x": x}, y, "boosting", task="regression", max_bins="exact", **FULL_STEP)
    np.testing.assert_allclose(predict(textbook, {"x": x}), y, rtol=1e-15)
    binned = fit({"x": x}, y, "boosting", task="regression", **FULL_STEP | {"init": "prior"})
    np.testing.assert_allclose(predict(binned, {"x": x}), y, rtol=1e-15, atol=1e-15 * max(y))


def test_a_tree_splits_through_no_gain_to_fit_exclusive_or():
    x = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
    assert predict(fit(x, [0, 1, 1, 0]), x)[:, 1].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("y", [[10, 20, 20, 20, 20], [20, 20, 20, 20, 10]])
def test_a_null_never_seen_in_training_follows_the_larger_child(y):
    for algorithm, params in (("tree", {}), ("boosting", FULL_STEP)):
        model = fit({"x": [1, 2, 3, 4, 5]}, y, algorithm, task="regression", **params)
        assert predict(model, {"x": [None]}) == pytest.approx([20])


@pytest.mark.parametrize("seed", range(5))
def test_missing_values_alone_can_be_the_best_split(seed):
    x = {"noise": np.random.default_rng(seed).normal(size=8), "x": [None] * 4 + [1, 2, 3, 4]}
    y = [0.0] * 4 + [1.0] * 4
    model = fit(x, y, task="regression", max_depth=1, random_state=seed)
    assert predict(model, x).tolist() == y


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("tail", [[1e6] * 5, [1e6, 2e6, 3e6, 1e9, 1e12]])
def test_bins_keep_a_thin_tail_apart(algorithm, tail):
    x, y = [*map(float, range(10_000)), *tail], [0.0] * 10_000 + [1000.0] * 5
    params = {} if algorithm == "tree" else {"n_estimators": 60, "min_samples_leaf": 1}
    near, far = predict(fit({"x": x}, y, algorithm, task="regression", **params), {"x": [9990, 1e6]})
    assert abs(near) < 1
    assert far > 500


def test_flags_set_in_one_row_of_many_are_found():
    x = np.zeros((300_000, 20), np.float32)
    rows = np.random.default_rng(0).choice(len(x), 20, replace=False)
    x[rows, np.arange(20)] = 1
    for algorithm, params in (("tree", {"max_bins": 255}), ("boosting", FULL_STEP)):
        model = fit(x, x.sum(axis=1), algorithm, task="regression", **params)
        np.testing.assert_allclose(predict(model, x[rows]), 1)


def test_one_huge_target_does_not_hide_the_signal_in_the_other_rows():
    rng = np.random.default_rng(0)
    x, x_test = rng.normal(size=(2, 20_000, 4))
    y = np.sin(2 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.1, len(x))
    y[0] = 1e6
    ours = predict(fit(x, y, "boosting", n_estimators=150, min_samples_leaf=1), x_test)
    theirs = (
        LGBMRegressor(n_estimators=150, min_child_samples=1, verbose=-1, n_jobs=1).fit(x, y).predict(x_test)
    )
    truth = np.sin(2 * x_test[:, 0]) + x_test[:, 1]
    assert np.median(np.abs(ours - truth)) < 1.1 * np.median(np.abs(theirs - truth))


@pytest.mark.parametrize("learning_rate", [0.1, 1.0])
@pytest.mark.parametrize("counts", [(600, 398, 2), (997, 3)])
def test_a_rare_class_does_not_make_boosting_diverge(learning_rate, counts):
    y = np.repeat(np.arange(len(counts)), counts)
    x = np.random.default_rng(0).integers(0, 4, (1000, 3)) + (y == 1)[:, None]
    model = fit(x, y, "boosting", task="classification", n_estimators=300, learning_rate=learning_rate)
    assert log_loss(y, predict(model, x)) <= log_loss(y, np.tile(np.array(counts) / 1000, (1000, 1)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_constant_target_gives_one_leaf(algorithm):
    trained = run({"x": range(50)}, [0.1] * 50, algorithm, validation="auto")
    assert len(trained.model.trees.feature) == 0
    assert predict(trained.model, {"x": [3]}) == pytest.approx([0.1], rel=1e-14)
    assert trained.metrics.r2 is None


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("x", [[7.0] * 6, [None] * 6, ["a"] * 6], ids=str)
def test_a_table_with_no_possible_split_predicts_the_mean(algorithm, x):
    model = fit({"x": x}, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0], algorithm)
    assert predict(model, {"x": x}) == pytest.approx([2.5] * 6, abs=0.3)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_row_is_enough(algorithm):
    assert predict(fit({"x": [1]}, [4.0], algorithm, validation="auto"), {"x": [2]}).tolist() == [4]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_thousands_of_levels_are_each_learnt(algorithm):
    rng = np.random.default_rng(0)
    effect, level = rng.normal(size=3000), np.repeat(np.arange(3000), 15)
    x = {"id": [f"k{k}" for k in level], "noise": rng.normal(size=len(level))}
    params = {"tree": {}, "boosting": {"n_estimators": 60}}.get(
        algorithm, {"n_estimators": 8, "max_features": 2}
    )
    assert np.abs(predict(fit(x, effect[level], algorithm, **params), x) - effect[level]).mean() < 0.02


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_identifier_does_not_crowd_out_a_weak_signal(algorithm):
    rng = np.random.default_rng(0)
    x = {"id": [f"k{k}" for k in rng.integers(0, 300, 6000)], "x": rng.normal(size=6000)}
    y = 0.4 * (x["x"] > 0) + rng.normal(size=6000)
    params = {} if algorithm == "tree" else {"n_estimators": 5}
    assert set(fit(x, y, algorithm, max_depth=1, max_features=2, **params).trees.feature) == {1}
