import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from tests.boosting.tables import fit
from tests.ml.engine import encode, mixed_table, predict
from woodlot.predict.predictor import Predictor

DIRECTIONS = {"smooth": -1, "skewed": -1, "steps": 1, "flag": 1}  # mostly against the data
ROUNDS = {"n_estimators": 15, "learning_rate": 0.5, "min_samples_leaf": 3}
LEARNERS = [
    ("tree", {}),
    ("tree", {"ccp_alpha": "cv"}),
    ("bagging", {"n_estimators": 5}),
    ("random_forest", {"n_estimators": 5}),
    ("boosting", {}),
    ("boosting", ROUNDS),
    ("boosting", ROUNDS | {"max_bins": "exact", "subsample": 0.6, "l1_regularization": 0.5}),
]
LOSSES = ["absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
CASES = [(*learner, n_classes) for learner in LEARNERS for n_classes in (0, 2)]
CASES += [("boosting", ROUNDS | {"loss": loss}, 0) for loss in LOSSES] + [("boosting", {"loss": "huber"}, 0)]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)))
def test_a_direction_holds_on_every_input(seed, case):
    """Every cut of the feature is crossed, from rows that mix their cells as no training row does."""
    algorithm, params, n_classes = case
    (x, y), rng = mixed_table(400, seed, n_classes), np.random.default_rng(seed)
    y, weight = y if n_classes else np.exp(y / 2), rng.lognormal(size=400) if seed % 3 else None
    model = fit(x, y, algorithm, weight=weight, monotonic_cst=DIRECTIONS, **params)
    others = rng.permuted(encode(model, x), axis=0)[:60]
    others[rng.random(others.shape) < 0.1] = np.nan
    names, n_moved = [feature.name for feature in model.schema.features], 0
    for name, direction in DIRECTIONS.items():
        feature = names.index(name)
        cuts = model.trees.unpacked().threshold[model.trees.feature == feature]
        values = np.unique([-np.finfo(float).max, *cuts, 1e308])
        matrix = others.repeat(len(values), axis=0)
        matrix[:, feature] = np.tile(values, len(others))
        predictions = Predictor(model).predict(matrix).reshape(len(others), len(values), -1)[:, :, -1]
        steps = np.diff(predictions) * direction
        assert steps.min() >= 0
        n_moved += np.count_nonzero(steps)
    assert n_moved or params.get("ccp_alpha") == "cv"


@pytest.mark.parametrize("size", [{}, {"n_estimators": 100}])
@pytest.mark.parametrize("loss", ["quantile", "absolute_error", "huber"])
def test_refitted_leaves_keep_the_direction(loss, size):
    x = np.random.default_rng(0).uniform(0, 20, 600)
    model = fit({"x": x}, x * np.sin(x), "boosting", loss=loss, monotonic_cst={"x": 1}, **size)
    predictions = predict(model, {"x": np.linspace(-1, 21, 5000)})
    assert np.diff(predictions).min() >= 0
    assert predictions[-1] > predictions[0] + 5


@pytest.mark.parametrize("has_classes", [False, True])
def test_constrained_boosting_is_as_accurate_as_lightgbm(has_classes):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (13_000, 5))
    y = x[:, 0] + np.sin(2 * x[:, 0]) / 2 - np.exp(x[:, 1]) * (x[:, 2] > 0) / 2 + np.cos(2 * x[:, 3])
    y += rng.normal(0, 0.5, len(x))
    y, train, test = (y > 0) if has_classes else y, slice(3000), slice(3000, None)
    # 100 rounds overfit these classes. LightGBM's default method binds more than the constraints ask, which
    # here spares it 3% of its loss, so they are compared with its method that binds less.
    method = "intermediate" if has_classes else "basic"
    peer = (LGBMClassifier if has_classes else LGBMRegressor)(
        monotone_constraints=[1, -1, 0, 0, 0], monotone_constraints_method=method, n_jobs=1, verbose=-1
    ).fit(x[train], y[train])
    metric, theirs = (
        (log_loss, peer.predict_proba) if has_classes else (root_mean_squared_error, peer.predict)
    )
    for size in ({"n_estimators": 100}, {}):
        model = fit(x[train], y[train], "boosting", monotonic_cst={"column_0": 1, "column_1": -1}, **size)
        assert metric(y[test], predict(model, x[test])) <= 1.02 * metric(y[test], theirs(x[test]))
