"""The auto ensemble, where a few targets dwarf the rest."""

import numpy as np
import pytest

from tests.ml.engine import predict, run

X, X_NEW = np.random.default_rng(0).normal(size=(2, 600, 2))
NOISE = np.random.default_rng(1).normal(0, 0.1, 600)


def signal(x):
    return np.sin(2 * x[:, 0]) + x[:, 1]


def ensemble(y, **params):
    return run(X, y, "boosting", validation="auto", learning_rate=0.3, **params)


@pytest.mark.parametrize("mistakes", [[1e6], [-1e9, 1e5, 1e5]])
def test_extreme_targets_count_in_the_mean_and_huber_finds_the_signal(mistakes):
    y = signal(X) + NOISE
    y[: len(mistakes)] = mistakes
    trained = ensemble(y)
    assert predict(trained.model, X).mean() == pytest.approx(y.mean(), rel=0.1)
    assert trained.metrics.rmse == pytest.approx(np.sqrt(np.mean(y**2)), rel=0.01)
    typical = predict(ensemble(y, loss="huber").model, X_NEW)
    assert np.median(np.abs(typical - signal(X_NEW))) < 0.2


def test_extremes_that_the_features_foretell_are_learnt():
    x, y = X.copy(), signal(X) + NOISE
    x[:5, 0], y[:5] = 50, 1e4
    trained = run(x, y, "boosting", learning_rate=0.3)
    assert predict(trained.model, x[:5]) == pytest.approx(1e4, rel=0.1)
