import numpy as np
import pytest

from tests.ml.engine import ALGORITHMS, fit, mixed_table, run
from woodlot.formats.native import dumps
from woodlot.grow import grower

SETTINGS = [
    ("tree", {}),
    ("tree", {"ccp_alpha": "cv", "max_depth": 6, "max_features": 5}),
    ("bagging", {"n_estimators": 3, "max_leaf_nodes": 200}),
    ("random_forest", {"n_estimators": 5}),
    ("boosting", {"n_estimators": 4, "subsample": 0.8, "max_features": 0.7}),
    ("boosting", {"n_estimators": 2, "max_bins": "exact"}),
    ("boosting", {"learning_rate": 0.9}),
]


@pytest.mark.parametrize(("algorithm", "params"), SETTINGS, ids=str)
@pytest.mark.parametrize(("n_classes", "weighted"), [(0, False), (0, True), (2, False), (5, True)])
def test_one_seed_gives_one_model_on_any_number_of_threads(algorithm, params, n_classes, weighted):
    n_rows = 110_000 if "subsample" in params else 34_000  # enough for four shards, and four passes at once
    x, y = mixed_table(n_rows, n_classes=n_classes)
    weight = np.random.default_rng(1).lognormal(0, 2, n_rows) if weighted else None
    files = {dumps(fit(x, y, algorithm, weight=weight, n_threads=n, **params)) for n in (1, 2, 4)}
    assert len(files) == 1


def test_leaves_beyond_the_pool_of_histograms_give_the_same_model(monkeypatch):
    x, y = mixed_table(20_000, n_classes=2)
    expected = dumps(fit(x, y, "boosting", n_estimators=3))
    monkeypatch.setattr(grower, "POOL_BYTES", 300_000)
    assert dumps(fit(x, y, "boosting", n_estimators=3)) == expected


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rows_of_weight_zero_change_nothing(algorithm):
    x, y = mixed_table(400)
    weight = np.random.default_rng(2).integers(0, 3, len(y)).astype(float)
    kept = weight > 0
    without = fit(x.filter(kept), y[kept], algorithm, weight=weight[kept])
    assert dumps(fit(x, y, algorithm, weight=weight)) == dumps(without)


COMMON = {
    "max_depth": 2,
    "max_leaf_nodes": 4,
    "min_samples_split": 100,
    "min_samples_leaf": 40,
    "max_features": 1,
    "max_bins": 4,
    "class_weight": {"c0": 5.0},
    "monotonic_cst": {"skewed": -1},
    "random_state": 1,
}
CART = COMMON | {"criterion": "entropy", "ccp_alpha": 0.01}
BOOSTING = COMMON | {"learning_rate": 0.5, "subsample": 0.5, "l2_regularization": 9.0, "init": "zero"}
BOOSTING |= {"l1_regularization": 2.0, "colsample_bytree": 0.6, "time_limit": 1e-9}


FOR_REGRESSION = {"loss", "quantile", "alpha", "tweedie_variance_power"}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_parameter_changes_the_model(algorithm):
    x, y = mixed_table(601, n_classes=2)
    n_trees = 40 if algorithm == "boosting" else 3  # a booster reads the clock only every few rounds
    base = {"max_features": 6} | ({} if algorithm == "tree" else {"n_estimators": n_trees})
    changes = (BOOSTING if algorithm == "boosting" else CART) | (
        {} if algorithm == "tree" else {"n_estimators": 4}
    )
    plain = run(x, y, algorithm, **base)
    assert set(plain.params) - set(changes) <= FOR_REGRESSION
    for name, value in changes.items():
        assert dumps(fit(x, y, algorithm, **base | {name: value})) != dumps(plain.model), name
