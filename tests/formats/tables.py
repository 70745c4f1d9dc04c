"""Generated tables for other libraries to train on. Old releases run this too, without Woodlot."""

import numpy as np
import pandas as pd


def table(n_rows=800, seed=0):
    """Gaps, zeros, and few and many categories, with a score that depends on all of them."""
    rng = np.random.default_rng(seed)
    gap, zero = rng.random((2, n_rows)) < 0.2
    few, many = rng.integers(-1, 4, n_rows), rng.integers(-1, 90, n_rows)
    x = pd.DataFrame(
        {
            "gaps": np.where(gap, np.nan, rng.normal(size=n_rows)),
            "few": pd.Categorical.from_codes(few, ["red", "green", "blue", "NA"]),
            "zeros": np.where(zero, 0, rng.normal(size=n_rows)),
            "many": pd.Categorical.from_codes(many, range(1000, 1090)),
            "steps": rng.integers(-2, 3, n_rows) / 10,
        }
    )
    score = x.gaps.fillna(3) + (few % 2) + x.zeros + 2 * zero + np.cos(many) + 5 * x.steps
    return x, score.to_numpy() + rng.normal(0, 0.3, n_rows)


def target(score, kind):
    classes = np.digitize(score, [0.5, 2])
    return {"real": score, "positive": np.exp(score / 3), "two": classes % 2, "three": classes}[kind]


def as_codes(x):
    return x.apply(lambda c: c.cat.codes.replace(-1, np.nan) if c.dtype == "category" else c).astype(float)
