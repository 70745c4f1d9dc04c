"""Each loss beside a peer, scored by scikit-learn's own metric on new rows."""

from functools import partial

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn import metrics
from sklearn.ensemble import GradientBoostingRegressor

from tests.assess.training import refusal, trained
from tests.boosting.tables import draw, fit, run
from tests.ml.engine import frame_of, predict

LOSSES = {
    "absolute_error": ({}, "heavy", {"objective": "l1"}, metrics.mean_absolute_error),
    "huber": ({"alpha": 0.7}, "heavy", None, metrics.mean_absolute_error),
    "quantile": (
        {"quantile": 0.8},
        "heavy",
        {"objective": "quantile", "alpha": 0.8},
        partial(metrics.mean_pinball_loss, alpha=0.8),
    ),
    "poisson": ({}, "counts", {"objective": "poisson"}, metrics.mean_poisson_deviance),
    "gamma": ({}, "amounts", {"objective": "gamma"}, metrics.mean_gamma_deviance),
    "tweedie": (
        {"tweedie_variance_power": 1.3},
        "claims",
        {"objective": "tweedie", "tweedie_variance_power": 1.3},
        partial(metrics.mean_tweedie_deviance, power=1.3),
    ),
}
PLAIN = {"n_estimators": 60, "max_leaf_nodes": 8}


def peer_for(options):
    if options is None:  # LightGBM's Huber loss has a fixed limit, and not a share of the residuals
        shape = {"max_depth": None, "min_samples_leaf": 20}
        return GradientBoostingRegressor(loss="huber", alpha=0.7, random_state=0, **PLAIN, **shape)
    return LGBMRegressor(n_estimators=60, num_leaves=8, n_jobs=1, verbose=-1, **options)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_plain_booster_and_the_auto_ensemble_are_as_good_as_a_peer(loss, is_weighted):
    params, kind, options, metric = LOSSES[loss]
    train, test = draw(1500, 0, kind), draw(10_000, 1, kind)
    weight, test_weight = (train.weight, test.weight) if is_weighted else (None, None)
    theirs = peer_for(options).fit(train.x, train.y, sample_weight=weight).predict(test.x)
    for size in (PLAIN, {}):
        model = fit(
            train.x, train.y, "boosting", task="regression", weight=weight, loss=loss, **params, **size
        )
        ours = predict(model, test.x)
        ours_loss, their_loss = (metric(test.y, each, sample_weight=test_weight) for each in (ours, theirs))
        assert ours_loss <= 1.04 * their_loss
        if size:  # The same settings should give nearly the same model.
            assert abs(ours.mean() - theirs.mean()) < 0.06 * theirs.std()


@pytest.mark.parametrize("loss", [name for name in LOSSES if name != "huber"])
def test_the_metrics_hold_the_loss_itself(loss):
    params, kind, _, metric = LOSSES[loss]
    x, y, weight = draw(500, 0, kind)
    result = run(
        x, y, "boosting", task="regression", weight=weight, validation="cv", loss=loss, **params, **PLAIN
    )
    rows = result.findings.held_out
    assert result.metrics.loss == pytest.approx(
        metric(rows.target, rows.predictions, sample_weight=rows.weight)
    )
    assert result.metrics.loss < result.metrics.baseline.loss
    assert result.metrics.spread.loss > 0


def test_a_quantile_model_is_tuned_and_compared_by_its_own_loss():
    x, y = draw(1000, 0).x, np.random.default_rng(1).normal(size=1000)
    # From zero, few rounds stay near the middle: good for the squared error, and bad for a high quantile.
    params = {"loss": "quantile", "quantile": 0.95, "init": "zero", "max_depth": 3}
    frame = frame_of(x).with_columns(y=y)
    result = trained(frame, algorithm="boosting", params=params, tune={"grid": {"n_estimators": [2, 60]}})
    few, many = result.findings.tuning.trials
    assert few.scores.rmse < many.scores.rmse
    assert (result.findings.tuning.loss, result.params["n_estimators"]) == ("quantile", 60)
    best_constant = metrics.mean_pinball_loss(y, np.full(len(y), np.quantile(y, 0.95)), alpha=0.95)
    assert result.metrics.baseline.loss == pytest.approx(best_constant, rel=0.02)


@pytest.mark.parametrize(
    ("y", "params", "cause"),
    [
        ([1, -1, 2.5], {"loss": "poisson"}, "row 2 has -1"),
        ([1, 2.5, 0], {"loss": "gamma"}, "above 0, and row 3"),
        ([1, 2.5, 0], {"loss": "tweedie", "tweedie_variance_power": 2.0}, "above 0, and row 3"),
        ([0, 0, 0], {"loss": "tweedie"}, "in some row"),
        ([1, 2.5, 0], {"quantile": 0.9}, "no effect"),
        ([1, 2.5, 0], {"loss": "poisson", "tweedie_variance_power": 1.5}, "no effect"),
        ([1, 2.5, 0], {"loss": "quantile", "quantile": 0.9, "alpha": 0.9}, "one of them"),
        ([1, 2.5, 0], {"loss": "log_loss"}, "not for regression"),
        (["a", "b", "a"], {"loss": "huber"}, "not for classification"),
        (["a", "b", "c"], {"monotonic_cst": {"size": 1}}, "two classes"),
        ([1, 2.5, 0], {"monotonic_cst": {"sise": 1}}, "Did you mean 'size'"),
        ([1, 2.5, 0], {"monotonic_cst": {"kind": 1}}, "only numeric"),
        ([0, 1e-200, 2e-200], {}, "Rescale it"),
        ([0, 1e200, 2e200], {}, "Rescale it"),
    ],
)
def test_what_does_not_suit_the_loss_is_refused(y, params, cause):
    frame = {"size": [1, 2, 3], "kind": ["a", "b", "a"], "y": np.array(y)}
    assert cause in refusal(frame, algorithm="boosting", params=params)
