import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor

from tests.assess.training import trained
from tests.boosting.tables import draw, fit
from tests.ml.engine import frame_of, predict
from woodlot.compute import peers
from woodlot.learn import boosting
from woodlot.learn.params import PARAMS

# For each parameter: a value that is not its default, and what must be given with it.
CHANGES = {
    "max_depth": (1, {}),
    "max_leaf_nodes": (3, {}),
    "min_samples_split": (150, {}),
    "min_samples_leaf": (50, {}),
    "max_features": (1, {}),
    "max_bins": (4, {}),
    "class_weight": ("balanced", {}),
    "monotonic_cst": ({"column_0": -1}, {}),
    "random_state": (1, {"max_features": 2}),
    "criterion": ("entropy", {}),
    "ccp_alpha": (0.05, {}),
    "n_estimators": (2, {}),
    "learning_rate": (0.9, {}),
    "subsample": (0.5, {}),
    "l2_regularization": (30.0, {}),
    "l1_regularization": (3.0, {}),
    "colsample_bytree": (0.5, {}),
    "time_limit": (1e-9, {"n_estimators": 200}),
    "loss": ("huber", {}),
    "quantile": (0.2, {"loss": "quantile"}),
    "alpha": (0.2, {"loss": "huber"}),
    "tweedie_variance_power": (1.1, {"loss": "tweedie"}),
    "init": ("zero", {}),
}
LEARNERS = [(algorithm, {} if algorithm == "tree" else {"n_estimators": 5}) for algorithm in PARAMS]


@pytest.mark.parametrize(("algorithm", "size"), [*LEARNERS, ("boosting", {})])
def test_every_accepted_parameter_changes_the_model(algorithm, size):
    dead, usual = [], {}
    for name in PARAMS[algorithm].model_fields:
        value, given = CHANGES[name]
        kind = "classes" if name in ("class_weight", "criterion") else "amounts"
        x, y, _ = draw(200, 0, kind)
        y = y if kind == "classes" else y / 100

        def predictions(params, x=x, y=y):
            return predict(fit(x, y, algorithm, **size | params), draw(200, 1).x)

        if (key := (kind, str(given))) not in usual:
            usual[key] = predictions(given)
        if np.allclose(usual[key], predictions(given | {name: value})):
            dead.append(name)
    assert not dead


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({"l2_regularization": 200.0}, {"reg_lambda": 200}), ({"l1_regularization": 100.0}, {"reg_alpha": 100})],
)
def test_penalties_give_lightgbms_predictions(ours, theirs, is_weighted):
    x, y, weight = draw(1000, 0)
    x, weight = np.round(x * 4), weight if is_weighted else None  # few values, so that the bins agree
    peer = LGBMRegressor(n_estimators=5, num_leaves=4, n_jobs=1, verbose=-1, **theirs)
    model = fit(x, y, "boosting", weight=weight, n_estimators=5, max_leaf_nodes=4, **ours)
    assert predict(model, x) == pytest.approx(peer.fit(x, y, sample_weight=weight).predict(x), abs=1e-4)


@pytest.mark.parametrize(("ours", "theirs"), [("balanced", "balanced"), ({"1": 6.0}, {1: 6.0})])
def test_class_weights_move_the_probabilities_as_lightgbms_do(ours, theirs):
    (x, y, _), new = draw(2000, 0, "classes"), draw(2000, 1).x
    peer = LGBMClassifier(n_estimators=40, num_leaves=8, class_weight=theirs, n_jobs=1, verbose=-1)
    expected = peer.fit(x, y).predict_proba(new)[:, 1]
    found = predict(fit(x, y, "boosting", n_estimators=40, max_leaf_nodes=8, class_weight=ours), new)[:, 1]
    assert np.abs(found - expected).mean() < 0.03
    by_ensemble = predict(fit(x, y, "boosting", class_weight=ours), new)[:, 1]
    assert by_ensemble.mean() == pytest.approx(expected.mean(), abs=0.04)
    assert by_ensemble.mean() > y.mean() + 0.08


def test_sampling_draws_its_share_and_is_as_accurate_as_lightgbms():
    (x, y, _), test = draw(2000, 0), draw(10_000, 1)
    model = fit(x, y, "boosting", n_estimators=100, subsample=0.5, colsample_bytree=0.5)
    trees = [model.trees.tree(index) for index in range(100)]
    assert np.mean([tree.n_samples.sum() for tree in trees]) == pytest.approx(1000, rel=0.02)
    assert max(len(set(tree.feature)) for tree in trees) == 2
    assert len(set(model.trees.feature)) == 4
    peer = LGBMRegressor(subsample=0.5, subsample_freq=1, colsample_bytree=0.5, n_jobs=1, verbose=-1)
    ours, theirs = (
        np.std(each - test.y) for each in (predict(model, test.x), peer.fit(x, y).predict(test.x))
    )
    assert ours <= 1.03 * theirs


@pytest.mark.parametrize("extra", [{}, {"tune": {"trials": 40}}, {"validation": {"folds": 20}}])
def test_a_time_limit_is_for_the_whole_job(monkeypatch, extra):
    """On a clock where each round takes a second, and nothing else takes any time."""

    class Clock:
        now = 0.0
        monotonic = staticmethod(lambda: Clock.now)

    def advance(booster, n_rounds, real=boosting.Booster.advance):
        if booster.problem.params.n_estimators:  # and so not the intervals' small booster
            Clock.now += n_rounds
        real(booster, n_rounds)

    for module, name, value in [
        (peers, "time", Clock),
        (boosting.Booster, "advance", advance),
        (boosting, "CELLS_PER_CLOCK_READING", 1),
    ]:
        monkeypatch.setattr(module, name, value)
    x, y, _ = draw(200, 0)
    params = {"n_estimators": 10_000, "time_limit": 1000.0}
    result = trained(frame_of(x).with_columns(y=y), algorithm="boosting", params=params, **extra)
    assert 950 <= Clock.now <= 1010
    assert result.params["time_limit"] == 1000
    assert result.params["n_estimators"] == result.model.n_trees >= 20
    said = "".join(warning.message for warning in result.warnings if warning.code == "time_limit")
    assert f"{result.model.n_trees} of the 10,000 rounds" in said
    assert ("of the 40 trials" in said) == ("tune" in extra)
