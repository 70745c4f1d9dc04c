import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import woodlot
from woodlot.sklearn import (
    BoostingClassifier,
    BoostingRegressor,
    ForestClassifier,
    ForestRegressor,
    TreeClassifier,
    TreeRegressor,
)

ESTIMATORS = {
    TreeClassifier: "tree",
    TreeRegressor: "tree",
    ForestClassifier: "random_forest",
    ForestRegressor: "random_forest",
    BoostingClassifier: "boosting",
    BoostingRegressor: "boosting",
}
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "Folds and samples are drawn by row, and limits on a "
    "leaf count rows, so a weight of 2 is not the same as a repeated row."
}
PURE_LEAVES = {
    "check_class_weight_classifiers": "Class weights hardly move pure leaves, and there is no "
    "min_weight_fraction_leaf, by which the check bounds scikit-learn's own forest."
}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": np.where(random.random(300) < 0.1, np.nan, random.normal(size=300)),
            "shop": pd.Categorical(random.choice(["a", "b", "c", None], 300)),
            "town": random.choice(["Ulm", "Łódź"], 300),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(99, size=300), "D"),
        }
    )
    return frame, frame["size"].fillna(2) + 3 * (frame["shop"] == "b") + 0.1 * random.normal(size=300)


def target_for(kind, values):
    return (values > 1).map({True: "high", False: "low"}) if "Classifier" in kind.__name__ else values


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::woodlot.WoodlotWarning", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_own_checks_pass(kind):
    expected = EXPECTED_FAILURES | (PURE_LEAVES if kind is ForestClassifier else {})
    results = check_estimator(kind(n_jobs=1), expected_failed_checks=expected, on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert sum(each["status"] == "passed" for each in results) > 40


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_is_the_librarys_model_without_validation(kind, table):
    frame, y = table[0], target_for(kind, table[1]).rename("y")
    weight = np.linspace(1, 3, len(y))
    fitted = kind().fit(frame, y, sample_weight=weight)
    model = woodlot.train(frame.assign(y=y, w=weight), "y", weight="w", algorithm=ESTIMATORS[kind])
    expected = model.predict(frame).predictions
    assert fitted.predict(frame).tolist() == fitted.model_.predict(frame).predictions == expected
    assert fitted.predict(pl.from_pandas(frame)).tolist() == expected
    assert pickle.loads(pickle.dumps(fitted)).predict(frame).tolist() == expected
    assert fitted.model_.metrics is None
    assert set(np.argsort(fitted.feature_importances_)[-2:]) == {0, 1}
    assert not hasattr(clone(fitted), "model_")


def test_columns_are_named_by_position_and_codes_can_be_categories():
    random = np.random.default_rng(0)
    rows = np.c_[random.integers(12, size=400), random.normal(size=400)]
    y = 5.0 * (rows[:, 0] % 2) + rows[:, 1]
    fitted = TreeRegressor(categorical_features=[0], monotonic_cst=[0, 1], max_depth=np.int64(1)).fit(rows, y)
    assert fitted.score(rows, y) > 0.8


def test_a_class_without_weight_keeps_its_column():
    rows, y = np.arange(90.0)[:, None], np.repeat(["a", "b", "c"], 30)
    fitted = TreeClassifier(class_weight={"c": 2}).fit(rows, y, sample_weight=y != "b")
    assert fitted.predict_proba([[0.0], [89.0]]).tolist() == [[1, 0, 0], [0, 0, 1]]
    assert fitted.predict([[0.0], [89.0]]).tolist() == ["a", "c"]


@pytest.mark.slow
def test_a_pipeline_is_searched_in_parallel():
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, 3))
    pipeline = make_pipeline(StandardScaler(), ForestClassifier(n_estimators=10))
    search = GridSearchCV(pipeline, {"forestclassifier__max_depth": [1, 8]}, n_jobs=2)
    assert search.fit(rows, rows[:, 0] * rows[:, 1] > 0).best_params_ == {"forestclassifier__max_depth": 8}
