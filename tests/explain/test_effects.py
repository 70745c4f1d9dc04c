"""Importance and partial dependence."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.inspection import partial_dependence as their_dependence
from sklearn.tree import DecisionTreeRegressor

from tests.ml.engine import fit, mixed_table, predict
from woodlot.card import ModelCard
from woodlot.errors import InputError
from woodlot.evaluate.overlap import LearntRows
from woodlot.explain import sample
from woodlot.explain.dependence import DependenceOptions, partial_dependence
from woodlot.explain.importance import PermutationOptions, gain_importance
from woodlot.io.table import Table
from woodlot.model import Model
from woodlot.predict.predictor import Predictor


def linear(n_rows, seed):
    a, b, noise, error = np.random.default_rng(seed).normal(size=(4, n_rows)).astype(np.float32)
    return pl.DataFrame({"a": a, "b": b, "noise": noise, "y": 3 * a + b + error})


def by_feature(reply):
    return {each.feature: each.importance for each in reply.importances}


def permute(model, frame, training, n_threads=2, **options):
    whole = Model(model, ModelCard(algorithm="tree", target="y"))
    if training is not None:
        truth = whole.read_truth(Table.from_frame(training), None, None)
        whole.learnt = LearntRows.of(model.schema, truth.table, truth.rows, truth.target)
    return whole.permute(Table.from_frame(frame), None, None, PermutationOptions(**options), n_threads)


def depend(model, frame, feature, **options):
    return partial_dependence(
        Predictor(model), Table.from_frame(frame), DependenceOptions(feature=feature, **options), 2
    )


def test_gain_and_dependence_match_scikit_learn():
    frame = linear(500, 0)
    x, y = frame.drop("y"), frame["y"]
    model = fit(x, y, min_samples_leaf=15)
    theirs = DecisionTreeRegressor(min_samples_leaf=15).fit(x.to_numpy(), y)
    gains = by_feature(gain_importance(model))
    assert list(gains) == ["a", "b", "noise"]
    assert list(gains.values()) == pytest.approx(theirs.feature_importances_)
    ours = depend(model, frame, "a", grid_size=20)
    assert (len(ours.grid), ours.grid[0], ours.grid[-1]) == pytest.approx((20, x["a"].min(), x["a"].max()))
    expected = their_dependence(theirs, x.to_numpy(), [0], method="brute", custom_values={0: ours.grid})
    assert ours.average == pytest.approx(expected["average"][0], abs=1e-6)


def test_gains_total_one_when_trees_stop_splitting_and_zero_with_no_split():
    model = fit({"x": [1, 2, 3, 4]}, [0, 0, 1, 1], "boosting", n_estimators=1000, min_samples_leaf=1)
    assert by_feature(gain_importance(model)) == {"x": 1}
    constant = gain_importance(fit({"x": [1, 1, 1, 1]}, [0, 0, 1, 1], "boosting", n_estimators=3))
    assert by_feature(constant) == {"x": 0}
    assert constant.warnings[0].code == "no_gain"


def test_shuffling_a_term_of_a_sum_adds_twice_its_variance():
    training = linear(5000, 0)
    model = fit(training.drop("y"), training["y"], "boosting", n_estimators=60)
    reply = permute(model, linear(5000, 1), training)
    assert by_feature(reply) == pytest.approx({"a": 18, "b": 2, "noise": 0}, rel=0.1, abs=0.03)
    assert (reply.metric, reply.n_training_rows, reply.warnings) == ("mse", 0, [])
    assert reply == permute(model, linear(5000, 1), training, n_threads=1)


def test_training_rows_are_left_out_even_in_another_upload():
    x, y = mixed_table(400, n_classes=2)
    frame = x.with_columns(y=pl.Series(y))
    model = fit(x[:300], y[:300])
    reply = permute(model, frame[250:].reverse(), frame[:300])
    assert (reply.metric, reply.n_rows, reply.n_training_rows) == ("brier", 100, 50)
    assert [warning.code for warning in reply.warnings] == ["training_rows"]
    wrong = (predict(model, x[300:])[:, 1] > 0.5) != (np.array(y[300:]) == "c1")
    assert reply.baseline == pytest.approx(wrong.mean())
    assert [warning.code for warning in permute(model, frame, None).warnings] == ["maybe_training_rows"]


def test_rows_count_by_their_weight():
    frame = pl.DataFrame({"x": [1, 2, 3], "y": [1.0, 4.0, 100.0], "w": [3, 1, 0]})
    model = fit({"x": [1, 2, 3]}, [1.0, 2.0, 3.0])
    assert permute(model, frame, None, weight="w").baseline == pytest.approx(1.0)


@pytest.mark.parametrize("feature", ["smooth", "flag", "few", "many", "day"])
def test_dependence_is_the_mean_prediction_with_the_column_replaced(feature):
    x, y = mixed_table(300, n_classes=3)
    x = x.with_columns(
        day=pl.Series([date(2020, 1, 1) + timedelta(3 * row + int(y[row][1])) for row in range(300)])
    )
    model = fit(x, y, "random_forest", n_estimators=5)
    reply = depend(model, x, feature, grid_size=6)
    assert 2 <= len(reply.grid) <= 6
    assert (reply.missing is not None) == x[feature].has_nulls()
    assert bool(reply.warnings) == (feature == "many")
    for value, average in [*zip(reply.grid, reply.average, strict=True), (None, reply.missing)]:
        if average is not None:
            assert average == pytest.approx(
                predict(model, x.with_columns(pl.lit(value).alias(feature))).mean(axis=0)
            )
    assert {each.feature for each in gain_importance(model).importances} == set(x.columns)


def test_the_default_sample_shrinks_to_fit_and_a_given_one_is_refused(monkeypatch):
    monkeypatch.setattr(sample, "MAX_STEPS", 100_000)
    frame = linear(3000, 0)
    model = fit(frame.drop("y"), frame["y"], max_depth=4)
    assert 100 <= permute(model, frame, None).n_rows < 3000
    with pytest.raises(InputError, match="Lower n_rows or grid_size"):
        depend(model, frame, "a", n_rows=3000)
