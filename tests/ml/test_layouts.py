"""The shortcuts that only large or wide tables take, each held against the plain way."""

import numpy as np
import pytest

from tests.ml.engine import encode, fit, naive_leaves, predict
from woodlot.grow.binning import assign_bins
from woodlot.grow.edges import find_edges

N_ROWS = 60_000
COLUMNS = {
    "normal": lambda rng: rng.normal(size=N_ROWS),
    "float32": lambda rng: rng.normal(size=N_ROWS).astype(np.float32),
    "seconds": lambda rng: 1.7e9 + rng.integers(0, 10**6, N_ROWS),
    "every size": lambda rng: rng.choice([-1, 1], N_ROWS) * 10 ** rng.uniform(-320, 308, N_ROWS),
    "mostly zero": lambda rng: rng.exponential(size=N_ROWS) * (rng.random(N_ROWS) < 0.7),
    "gaps": lambda rng: np.where(rng.random(N_ROWS) < 0.2, np.nan, rng.lognormal(0, 3, N_ROWS)),
    "few": lambda rng: rng.integers(-5, 5, N_ROWS) * 1.0,
}


@pytest.mark.parametrize("max_bins", [16, 255, 4000, None])
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_bin_index_is_the_number_of_edges_at_or_below_the_value(kind, max_bins):
    values, bins = COLUMNS[kind](np.random.default_rng(0)), np.empty(N_ROWS, np.uint32)
    edges, _ = find_edges(values, max_bins)
    assign_bins(values, edges, False, bins)
    np.testing.assert_array_equal(bins, np.searchsorted(edges, values, "right") * ~np.isnan(values))
    sizes = np.bincount(bins)[1:]
    assert sizes.min() > 0
    assert len(sizes) <= (max_bins or N_ROWS)
    if kind == "normal" and max_bins:
        assert sizes.max() < 1.3 * N_ROWS / max_bins


@pytest.mark.parametrize("n_far", [1, 37, 5003])
def test_a_wide_gap_is_cut_wherever_it_lies(n_far):
    rng = np.random.default_rng(n_far)
    values = np.concatenate([rng.random(200_000), 1e6 + rng.random(n_far), -1e6 - rng.random(n_far)])
    edges, _ = find_edges(values, 255)
    assert ((edges > 1) & (edges < 1e6)).any()
    assert ((edges < 0) & (edges > -1e6)).any()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_features_that_share_a_byte_give_the_trees_of_exact_splits(seed, weighted):
    rng = np.random.default_rng(seed)
    n_rows, sizes = [500, 20_000][seed % 2], rng.choice([2, 2, 2, 3, 5, 12, 200], rng.integers(20, 120))
    x = np.floor(rng.random((n_rows, len(sizes))) * sizes)
    y = x @ (rng.normal(size=len(sizes)) / sizes) + rng.normal(size=n_rows)
    x[(rng.random(x.shape) < 0.1) & (rng.random(len(sizes)) < 0.3)] = np.nan
    options = {
        "n_estimators": 2,
        "max_leaf_nodes": 8,
        "weight": rng.lognormal(size=n_rows) if weighted else None,
    }
    dense, exact = (fit(x, y, "boosting", max_bins=bins, **options) for bins in (255, "exact"))
    np.testing.assert_allclose(predict(dense, x), predict(exact, x), atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_rows_reach_the_leaves_that_counted_them(seed):
    """A short feature shares a block with tall ones, and its missing values are what matters."""
    rng = np.random.default_rng(seed)
    x = np.stack([rng.integers(0, 3, 300), rng.normal(size=300), rng.integers(0, 2, 300)], axis=1)
    x[rng.random(x.shape) < 0.3] = np.nan
    y = np.isnan(x) @ rng.normal(size=3) + rng.normal(0, 0.1, 300)
    model = fit(x, y, "boosting", n_estimators=4, min_samples_leaf=2, l2_regularization=0.7)
    for index in range(model.n_trees):
        leaves, _ = naive_leaves(model, index, encode(model, x))
        np.testing.assert_array_equal(np.bincount(leaves), model.trees.tree(index).n_samples)
