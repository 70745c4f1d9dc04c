"""Small tables that carry a mark, so that a prediction tells which table its model learnt from."""

import numpy as np
import polars as pl

N_ROWS = 500
ROW = {"a": 0.0, "b": 0.0, "colour": "red"}
TRAINING = {"target": "y", "params": {"n_estimators": 60}, "validation": {"method": "holdout"}}


def marked_table(mark: int, seed: int, n_rows: int = N_ROWS) -> pl.DataFrame:
    """Every `y` rounds to `mark`."""
    random = np.random.default_rng([seed, mark])
    a, b = random.normal(size=(2, n_rows)).round(3)
    colour = random.choice(["red", "green", "blue"], n_rows)
    return pl.DataFrame({"a": a, "b": b, "colour": colour, "y": (mark + np.tanh(a + b) / 4).round(3)})
