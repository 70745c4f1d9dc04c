"""scikit-learn and LightGBM as oracles. Values are multiples of 1/1024, which float32 holds exactly."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import brier_score_loss, log_loss, mean_squared_error
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.ml.engine import fit, frame_of, predict, run
from woodlot.io.table import Table
from woodlot.learn.context import Context
from woodlot.learn.examples import Examples
from woodlot.learn.folds import PRUNING_FOLDS, k_fold
from woodlot.learn.params import TreeParams
from woodlot.learn.tasks import task_of
from woodlot.training.learners import TreeLearner


def numbers(n_rows, seed, n_classes=0):
    rng = np.random.default_rng(seed)
    x = np.round(rng.normal(size=(n_rows, 6)) * 1024) / 1024
    y = np.sin(2 * x[:, 0]) + x[:, 1] * (x[:, 2] + 0.5) + (x[:, 3] > 0.5) + rng.normal(0, 0.5, n_rows)
    return x, np.digitize(y, np.linspace(-1, 1.5, n_classes + 1)[1:-1]) if n_classes else y


def unseen(seed):
    return numbers(500, seed + 100)[0] + 2**-13  # never on a threshold, where the two rules differ


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4, "min_samples_leaf": 8},
        {"max_leaf_nodes": 20, "min_samples_leaf": 8},
        {"min_samples_leaf": 0.02},
        {"min_samples_split": 90, "min_samples_leaf": 8},
        {"min_samples_split": 0.1, "min_samples_leaf": 8},
        {"ccp_alpha": 0.01, "min_samples_leaf": 8},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_regression_tree(params, weighted):
    x, y = numbers(900, 1)
    weight = np.random.default_rng(0).uniform(0.2, 5, len(y)) if weighted else None
    peer = DecisionTreeRegressor(**params).fit(x, y, weight)
    np.testing.assert_allclose(
        predict(fit(x, y, weight=weight, **params), unseen(1)), peer.predict(unseen(1))
    )


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_classification_tree(criterion, n_classes, class_weight):
    x, y = numbers(900, 2, n_classes)
    weight = np.random.default_rng(0).uniform(0.2, 5, len(y)) if class_weight is None else None
    params = {
        "criterion": criterion,
        "min_samples_leaf": 25,
        "class_weight": class_weight,
        "ccp_alpha": 0.004,
    }
    ours = fit(x, y, task="classification", weight=weight, **params)
    # Where two features tie, scikit-learn's seed chooses between them.
    peers = (DecisionTreeClassifier(**params, random_state=seed).fit(x, y, weight) for seed in range(8))
    expected = predict(ours, unseen(2))
    assert any(np.allclose(peer.predict_proba(unseen(2)), expected, atol=1e-12) for peer in peers)


def examples_of(x, y, classes=None):
    table = Table.from_frame(frame_of(x))
    return Examples(
        task_of(classes),
        y.astype(float),
        table=table,
        columns=list(table.types),
        categorical=[],
        rows=np.arange(len(y)),
    )


@pytest.mark.parametrize("seed", range(3))
def test_pruning_path(seed):
    x, y = numbers(400, seed)
    path = TreeLearner(TreeParams(ccp_alpha=0.0)).fit(examples_of(x, y), Context(1)).pruning_path
    alphas = DecisionTreeRegressor().cost_complexity_pruning_path(x, y).ccp_alphas
    np.testing.assert_allclose(path.ccp_alpha, alphas, rtol=1e-6, atol=1e-13)
    np.testing.assert_allclose(path.alpha, alphas * len(y), rtol=1e-6, atol=1e-10)
    for step in (5, -20, -2):
        between = np.sqrt(alphas[step] * alphas[step + 1])
        assert path.n_leaves[step] == DecisionTreeRegressor(ccp_alpha=between).fit(x, y).get_n_leaves()
        assert path.n_leaves[step] == len(fit(x, y, ccp_alpha=float(path.ccp_alpha[step])).trees.cover)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_pruning_errors_equal_those_of_refitting_every_fold_at_every_cost(n_classes):
    x, y = numbers(300, 4, n_classes)
    examples, task = (
        examples_of(x, y, (0, 1, 2) if n_classes else None),
        "classification" if n_classes else None,
    )
    found = TreeLearner(TreeParams(min_samples_leaf=6)).fit(examples, Context(2))  # smaller leaves tie
    path = found.pruning_path
    for step in (0, len(path.alpha) // 2, len(path.alpha) - 3):
        cost, errors = float(np.sqrt(path.ccp_alpha[step] * path.ccp_alpha[step + 1])), []
        for learn, test in k_fold(examples, PRUNING_FOLDS, 0):
            predicted = predict(
                fit(x[learn], y[learn], task=task, ccp_alpha=cost, min_samples_leaf=6), x[test]
            )
            errors += list(
                ((predicted - np.eye(3)[y[test]]) ** 2).sum(1) if task else (predicted - y[test]) ** 2
            )
        assert path.cv_error[step] == pytest.approx(np.mean(errors))
        assert path.cv_standard_error[step] == pytest.approx(np.std(errors, ddof=1) / np.sqrt(len(y)))
    best = np.flatnonzero(path.ccp_alpha == found.params["ccp_alpha"])[0]
    assert path.cv_error[best] == pytest.approx(path.cv_error.min())
    simpler = TreeLearner(TreeParams(ccp_alpha="cv_1se", min_samples_leaf=6)).fit(examples, Context(2))
    within = path.cv_error <= path.cv_error[best] + path.cv_standard_error[best]
    assert len(simpler.model.trees.cover) == path.n_leaves[within].min() < path.n_leaves[best]


@pytest.mark.parametrize("n_splits", [1, 4])
def test_textbook_boosting(n_splits):
    x, y = numbers(500, 5)
    params = {"n_estimators": 60, "learning_rate": 0.2, "max_leaf_nodes": n_splits + 1, "init": "zero"}
    ours = fit(x, y, "boosting", max_bins="exact", min_samples_leaf=1, **params)
    peer = GradientBoostingRegressor(max_depth=None, **params).fit(x, y)
    np.testing.assert_allclose(predict(ours, x), peer.predict(x), atol=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_boosting_is_as_good_as_lightgbm(n_classes):
    (x, y), (x_test, y_test) = numbers(10_000, 6, n_classes), numbers(10_000, 7, n_classes)
    ours = predict(
        fit(x, y, "boosting", task="classification" if n_classes else None, n_estimators=50), x_test
    )
    peer = (LGBMClassifier if n_classes else LGBMRegressor)(n_estimators=50, verbose=-1, n_jobs=1).fit(x, y)
    loss, theirs = (log_loss, peer.predict_proba) if n_classes else (mean_squared_error, peer.predict)
    assert loss(y_test, ours) < 1.02 * loss(y_test, theirs(x_test))


@pytest.mark.parametrize("algorithm", ["bagging", "random_forest"])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_forests_are_as_good_as_scikit_learns(algorithm, n_classes):
    (x, y), (x_test, y_test) = numbers(1500, 8, n_classes), numbers(5000, 9, n_classes)
    trained = run(x, y, algorithm, task="classification" if n_classes else None, validation="auto")
    options = {"max_features": trained.params["max_features"], "oob_score": True, "random_state": 0}
    peer = (RandomForestClassifier if n_classes else RandomForestRegressor)(**options).fit(x, y)
    loss, theirs = (brier_score_loss, peer.predict_proba) if n_classes else (mean_squared_error, peer.predict)
    assert loss(y_test, predict(trained.model, x_test)) < 1.03 * loss(y_test, theirs(x_test))
    assert trained.metrics.method == "oob"
    assert (trained.metrics.accuracy if n_classes else trained.metrics.r2) == pytest.approx(
        peer.oob_score_, abs=0.025
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_forest_spends_no_draw_on_a_feature_that_is_constant_in_the_node(n_classes):
    """Otherwise the first feature that can split would decide alone, and be noise half the time."""
    rng = np.random.default_rng(0)
    y = np.arange(600) % n_classes
    x = {f"constant {i}": np.zeros(600) for i in range(200)} | {"noise": rng.normal(size=600), "telling": y}
    model = fit(x, y, "random_forest", task="classification", n_estimators=20, max_features=2)
    assert set(model.trees.feature) == {201}
