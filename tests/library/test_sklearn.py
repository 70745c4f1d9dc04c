import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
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
    f"check_sample_weight_equivalence_on_{kind}_data": "Folds and samples are drawn by row, and limits on a "
    "leaf count rows, so a weight of 2 is not the same as a repeated row."
    for kind in ("dense", "sparse")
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


@pytest.fixture(scope="module")
def mostly_zeros():
    """With negative, missing and constant values, codes, and a column that is not sparse."""
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 12)) * (random.random((600, 12)) < 0.08)
    x[:, 0], x[:, 1], x[:, 2], x[:, 3] = random.normal(size=600), 0, 7, random.poisson(0.1, 600)
    y = x @ random.normal(size=12) + 0.1 * random.normal(size=600)
    x[:, 4][random.random(600) < 0.02] = np.nan
    return x, y


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize(
    "estimator",
    [
        BoostingRegressor(n_estimators=10, min_samples_leaf=3, categorical_features=[3]),
        BoostingRegressor(
            n_estimators=3, max_leaf_nodes=100, min_samples_leaf=1, validation={"method": "cv"}
        ),
        BoostingRegressor(n_estimators=3, max_bins="exact"),
        ForestRegressor(n_estimators=3),
        TreeRegressor(ccp_alpha=0.0),
    ],
)
def test_a_sparse_matrix_gives_the_model_of_its_array(estimator, layout, mostly_zeros, monkeypatch):
    (x, y), weight = mostly_zeros, np.arange(600) % 5  # The rows that weigh 0 are left out.
    monkeypatch.setattr("woodlot.sklearn._DENSE_CELLS", 1000)
    of_array, of_matrix = (clone(estimator).fit(rows, y, weight) for rows in (x, layout(x)))
    np.testing.assert_array_equal(of_matrix.predict(layout(x)), of_array.predict(x))
    assert of_matrix.model_.card.warnings == of_array.model_.card.warnings
    assert of_matrix.model_.card.metrics == of_array.model_.card.metrics


def test_repeated_entries_add_up_and_the_matrix_is_left_alone():
    rows = np.r_[:5, :10]  # The first five are listed twice, and a zero is stored.
    matrix = sparse.csc_array((np.r_[np.ones(14), 0], rows, [0, 15]), shape=(200, 1))
    y = matrix.toarray()[:, 0]
    booster = BoostingRegressor(n_estimators=1, learning_rate=1.0, min_samples_leaf=1).fit(matrix, y)
    np.testing.assert_allclose(booster.predict(matrix), y, atol=1e-9)
    assert matrix.indices.tolist() == rows.tolist()


def test_a_booster_takes_far_less_than_a_byte_for_each_cell_of_a_sparse_matrix():
    n_rows, n_columns = 50_000, 2000
    matrix = sparse.random_array((n_rows, n_columns), density=0.001, format="csr", rng=0).sign()
    y = matrix @ np.arange(n_columns)
    booster = BoostingRegressor(n_estimators=2).fit(matrix[:500, :5], y[:500])  # loads the kernels
    booster.predict(matrix[:500, :5])
    tracemalloc.start()
    try:
        predictions = booster.fit(matrix, y).predict(matrix)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.7 * n_rows * n_columns
    assert np.corrcoef(predictions, y)[0, 1] > 0.1
