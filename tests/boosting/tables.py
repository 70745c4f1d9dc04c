"""Seeded tables for the boosting tests."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tests.ml import engine


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray


def draw(n_rows, seed, kind="heavy"):
    """The weights depend on the noise, so a learner that ignored them would aim at another target."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (n_rows, 4))
    signal = np.sin(2 * x[:, 0]) + x[:, 1] / 2 + (x[:, 2] > 0) * x[:, 0] / 2
    mean = np.exp(signal / 2)
    y = {
        "heavy": 2 * signal + rng.standard_t(3, n_rows) * (0.6 + x[:, 3] / 5),
        "counts": rng.poisson(3 * mean).astype(float),
        "amounts": rng.gamma(4, 25 * mean),
        "claims": rng.gamma(2 * rng.poisson(mean), 5),
        "classes": (2 * signal + rng.logistic(size=n_rows) > 2).astype(int),
    }[kind]
    centre = {"counts": 3 * mean, "amounts": 100 * mean, "claims": 10 * mean}.get(kind, 2 * signal)
    return Rows(x, y, np.where(y > centre, 4.0, 1.0) * rng.uniform(0.5, 1.5, n_rows))


# Tables this small gain nothing from a second thread.
run, fit = partial(engine.run, n_threads=1), partial(engine.fit, n_threads=1)
