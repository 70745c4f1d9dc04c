import json
from dataclasses import replace

import numpy as np
import onnxruntime
import polars as pl
import pytest

from tests.ml.engine import encode, fit, mixed_table, predict, run
from woodlot.errors import InputError
from woodlot.explain.importance import gain_importance
from woodlot.explain.outline import Outline, View
from woodlot.explain.paths import row_paths
from woodlot.explain.shap import Explainer
from woodlot.explain.tree_json import tree_json
from woodlot.features.target_encoding import ALONE
from woodlot.formats import native
from woodlot.formats.onnx_export import writer
from woodlot.predict.predictor import Predictor
from woodlot.trees.validate import validate

FAST = {"learning_rate": 0.3}


def visits(n_rows, seed, n_classes=0):
    """The target depends on which shop a customer visits, and on neither alone."""
    taste, rng = np.random.default_rng(0).normal(size=(80, 6)), np.random.default_rng(seed)
    taste -= taste.mean(axis=1, keepdims=True)
    customer, shop = rng.integers(0, 80, n_rows), rng.integers(0, 6, n_rows)
    names = [None if index == 0 else f"c{index}" for index in customer]
    x = pl.DataFrame({"customer": names, "noise": rng.normal(size=n_rows), "shop": [f"s{i}" for i in shop]})
    y = taste[customer, shop] + rng.normal(0, 0.3, n_rows)
    return x, [f"k{k}" for k in np.digitize(y, np.linspace(-1, 1, n_classes + 1)[1:-1])] if n_classes else y


@pytest.fixture(scope="module", params=[0, 2, 3])
def described(request):
    """A model with statistics, and new rows: some with a level that it never saw."""
    model = fit(*visits(3000, 1, request.param), "boosting", **FAST)
    assert [0, 2] in model.target_encoding.sources.tolist()
    x = visits(300, 2)[0].with_columns(pl.col("customer").replace("c1", "a stranger"))
    return model, x


def test_it_beats_a_plain_booster_and_reports_an_honest_error():
    (x, y), (x_test, y_test) = mixed_table(2500), mixed_table(5000, seed=1)
    ensemble, plain = run(x, y, "boosting", validation="auto"), fit(x, y, "boosting", n_estimators=100)
    ours, theirs = (np.std(predict(model, x_test) - y_test) for model in (ensemble.model, plain))
    assert ours < 0.97 * theirs
    assert ours < ensemble.metrics.rmse < 1.1 * ours
    members = ensemble.params["members"]
    assert sum(member["share"] for member in members) == pytest.approx(1, abs=1e-5)
    assert sum(member["n_estimators"] for member in members) == ensemble.model.n_trees


def test_a_symmetric_tree_has_one_cut_for_each_depth():
    trained = run(*mixed_table(600), "boosting", **FAST)
    first, n_checked = 0, 0
    for member in trained.params["members"]:
        trees = [trained.model.trees.tree(first + index) for index in range(5)]
        if member["grow_policy"] == "symmetric":
            for tree in trees:
                cuts = {
                    (tree.feature[i], tree.threshold[i], *tree.levels_of(i)) for i in range(len(tree.feature))
                }
                assert len(cuts) <= member["max_depth"] < len(tree.feature)
            n_checked += 1
        first += member["n_estimators"]
    assert n_checked == 2


def test_given_parameters_bind():
    trained = run(*mixed_table(400), "boosting", max_leaf_nodes=3, min_samples_leaf=50, **FAST)
    assert np.diff(trained.model.trees.split_start).max() == 2
    assert trained.model.trees.n_samples.min() >= 50
    assert [member["learning_rate"] for member in trained.params["members"]] == [0.3]


def test_a_time_limit_that_has_passed_still_gives_a_model_with_metrics():
    trained = run(*mixed_table(400), "boosting", validation="auto", time_limit=1e-9)
    assert trained.model.n_trees <= 6
    assert trained.metrics.rmse > 0


def test_the_scale_of_the_weights_does_not_matter():
    x, y = mixed_table(400)
    light, heavy = (fit(x, y, "boosting", weight=np.full(400, size), **FAST) for size in (1e-4, 1e4))
    np.testing.assert_allclose(predict(light, x), predict(heavy, x), atol=0.05)


def test_a_thin_tail_is_kept_apart():
    x, y = [*range(10_000), *[1e6] * 5], [0.0] * 10_000 + [1000.0] * 5
    low, high = predict(fit({"x": x}, y, "boosting", task="regression"), {"x": [9990, 1e6]})
    assert abs(low) < 1
    assert high > 900


def test_rare_classes_do_not_diverge():
    x = np.random.default_rng(0).normal(size=(1000, 4))
    y = np.array(["a"] * 600 + ["b"] * 398 + ["c"] * 2)
    prior = -np.log(np.array([0.6, 0.398, 0.002])) @ [0.6, 0.398, 0.002]
    assert run(x, y, "boosting", validation="auto").metrics.log_loss < 1.02 * prior


def test_many_rows_go_on_from_the_held_out_booster():
    x, y = mixed_table(100_000)
    trained = run(
        x.select("smooth", "many"), y, "boosting", validation="auto", learning_rate=0.9, subsample=1.0
    )
    sizes = np.add.reduceat(
        trained.model.trees.n_samples, trained.model.trees.split_start[:-1] + np.arange(trained.model.n_trees)
    )
    assert set(sizes) == {90_000, 100_000}
    assert np.std(predict(trained.model, x) - y) == pytest.approx(trained.metrics.rmse, rel=0.03)


def test_a_pair_of_categories_is_learnt():
    (x, y), (x_test, y_test) = visits(4000, 1), visits(2000, 2)
    assert np.std(predict(fit(x, y, "boosting", **FAST), x_test) - y_test) < 0.4


def test_target_encodings_of_pure_noise_teach_nothing():
    x, rng = visits(3000, 1)[0], np.random.default_rng(3)
    trained = run(x, rng.normal(size=3000), "boosting", validation="auto", **FAST)
    assert trained.metrics.r2 < 0.005
    assert np.std(predict(trained.model, x)) < 0.15


def test_a_target_encoding_keeps_of_the_smoothed_mean_and_count_what_the_trees_ask():
    x, y = visits(3000, 1)
    model = fit(x, y, "boosting", **FAST)
    columns = Predictor(model).columns(encode(model, x[:40]))
    for table, (first, second) in enumerate(model.target_encoding.sources.tolist()):
        names = [x.columns[index] for index in (first, second) if index != ALONE]
        by_key = x.with_columns(y=y).select(total=pl.sum("y").over(names), count=pl.len().over(names))[:40]
        total, count = (by_key[name].to_numpy() * (by_key["count"].to_numpy() > 1) for name in by_key.columns)
        for feature, exact in enumerate([(total + 2 * y.mean()) / (count + 2), count], 3 + 2 * table):
            thresholds = np.unique(model.trees.threshold[model.trees.feature == feature])
            assert len(np.unique(columns[feature])) <= len(thresholds) + 1
            np.testing.assert_array_equal(columns[feature, :, None] < thresholds, exact[:, None] < thresholds)


def test_target_encodings_are_saved_and_exported(described):
    model, x = described
    expected = predict(model, x)
    np.testing.assert_array_equal(predict(native.loads(native.dumps(model)), x), expected)
    np.testing.assert_array_equal(np.concatenate([predict(model, x[i]) for i in range(9)]), expected[:9])
    inputs = {name: x.fill_null("")[name].to_numpy()[:, None] for name in x.columns}
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(writer.dumps(model)).run(None, inputs)[-1], expected, atol=1e-9
    )


def test_target_encodings_are_explained_by_column(described):
    model, x = described
    predictor, matrix = Predictor(model), encode(model, x)
    explainer = Explainer(predictor)
    contributions = explainer.explain(matrix)
    np.testing.assert_allclose(
        contributions.sum(axis=2) + explainer.base_value, predictor.raw_scores(matrix).T, atol=1e-9
    )
    customer, noise, shop = np.abs(contributions).mean(axis=(0, 1))
    assert min(customer, shop) > 3 * noise
    assert gain_importance(model).importances[-1].feature == "noise"
    outline = next(Outline(model, i) for i in range(model.n_trees) if model.trees.tree(i).feature[0] > 2)
    name = json.loads(tree_json(outline, View()))["feature"]
    assert " by customer" in name
    assert row_paths(outline, predictor, matrix[:1])[0].conditions[0].startswith(name)


@pytest.mark.parametrize(
    "damage",
    [
        lambda own: {"sources": own.sources * 0 + 1},
        lambda own: {"sources": own.sources[:, ::-1] * 0 - 1},
        lambda own: {"entry_start": own.entry_start + 1},
        lambda own: {"keys": own.keys[::-1]},
        lambda own: {"values": own.values[:-1]},
        lambda own: {"values": own.values[:, 1:]},
        lambda own: {"values": own.values * np.nan},
    ],
)
def test_damaged_target_encodings_are_refused(described, damage):
    model, _ = described
    with pytest.raises(InputError, match="damaged"):
        validate(
            replace(model, target_encoding=model.target_encoding._replace(**damage(model.target_encoding)))
        )
