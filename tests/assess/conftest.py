import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def noisy():
    """A number y that depends on a and b, but not on c."""
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 600))
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": 2 * a + np.sin(2 * b) + noise / 2})
