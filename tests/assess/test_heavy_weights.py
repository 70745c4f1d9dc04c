"""No one row decides a choice, however much it weighs."""

import numpy as np
import polars as pl
import pytest

from tests.assess.test_intervals import covered
from tests.assess.training import trained
from tests.ml.engine import encode
from woodlot.learn.dataset import truncated
from woodlot.predict.predictor import Predictor


def table(seed, heaviest=1.0):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, 1000))
    return pl.DataFrame(
        {"a": a, "b": b, "w": np.r_[heaviest, np.ones(999)], "y": 2 * a + np.sin(3 * b) + noise / 5}
    )


@pytest.mark.parametrize(
    "request_",
    [
        {},
        {"params": {"ccp_alpha": 0}, "tune": {"grid": {"max_depth": [1, 2, 3, 9]}}},
        {"algorithm": "boosting", "params": {"learning_rate": 0.3, "max_depth": 4}},
    ],
    ids=["pruning", "tuning", "stopping"],
)
def test_one_heavy_row_costs_neither_accuracy_nor_coverage(request_):
    fresh, errors = table(1), []
    for heaviest in (1, 1e4, 1e6):
        model = trained(table(0, heaviest), weight="w", **request_).model
        errors.append(np.std(Predictor(model).predict(encode(model, fresh)) - fresh["y"].to_numpy()))
        assert covered(model, fresh).mean() == pytest.approx(0.9, abs=0.06)
    assert max(errors) < 1.25 * errors[0]


def test_only_weights_above_the_root_of_n_times_the_mean_are_lowered():
    usual = np.random.default_rng(0).lognormal(size=900)
    assert truncated(usual) is usual
    lowered = truncated(np.r_[1e9, 1e4, usual[2:]])
    assert lowered[:2] == pytest.approx(30 * lowered.mean())
    assert (lowered[2:] == usual[2:]).all()


def test_one_heavy_row_does_not_stand_for_all_in_the_metrics():
    even, heavy = (trained(table(0, heaviest), weight="w").metrics for heaviest in (1, 1e6))
    assert heavy.rmse == pytest.approx(even.rmse, rel=0.2)
    assert heavy.baseline.rmse == pytest.approx(even.baseline.rmse, rel=0.1)
