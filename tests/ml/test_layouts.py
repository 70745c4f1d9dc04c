"""The shortcuts that only large or wide tables take, each held against the plain way."""

import math

import numpy as np
import pytest

from tests.ml.engine import encode, fit, mixed_table, naive_leaves, predict
from woodlot.grow import labels, rare
from woodlot.grow.binning import assign_bins
from woodlot.grow.edges import find_edges
from woodlot.grow.stacks import choose_stacks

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


@pytest.mark.parametrize("n_nonzero", [0, 100, 5000, 50_000])
@pytest.mark.parametrize("kind", ["normal", "gaps", "few"])
def test_zeros_that_are_only_counted_give_the_same_edges(kind, n_nonzero):
    values = COLUMNS[kind](np.random.default_rng(0))[:n_nonzero]
    edges, is_exact = find_edges(np.append(values, np.zeros(N_ROWS - n_nonzero)), 255)
    found = find_edges(values, 255, N_ROWS - n_nonzero)
    assert (found[0].tolist(), found[1]) == (edges.tolist(), is_exact)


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


def assert_same_trees(model, other):
    for index in range(model.n_trees):
        for ours, theirs in zip(model.trees.tree(index), other.trees.tree(index), strict=True):
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(("n_rows", "n_updates"), [(100, 7), (100_000, 1)])
def test_booleans_share_one_byte_where_the_rows_repay_it(n_rows, n_updates):
    assert sum(stack.n_lanes for stack in choose_stacks([3] * 7, [False] * 7, n_rows)) == n_updates


@pytest.mark.parametrize(("n_rows", "subsample"), [(50, 1.0), (4096, 1.0), (17_003, 0.6)])
def test_labels_divide_the_rows_as_lists_do(n_rows, subsample, monkeypatch):
    x, y = mixed_table(n_rows)
    x = x.with_columns(x["many"].str.slice(0, 3))  # fits a byte, and a split lists dozens of its levels
    options = {"n_estimators": 4, "max_leaf_nodes": 40, "min_samples_leaf": 2, "subsample": subsample}
    by_labels = fit(x, y, "boosting", **options)
    monkeypatch.setattr(labels, "MAX_LEAVES", 0)
    assert_same_trees(by_labels, fit(x, y, "boosting", **options))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_rows", [2000, 17_000])
def test_listed_nonzeros_give_the_trees_of_bytes(n_rows, weighted, monkeypatch):
    rng = np.random.default_rng(n_rows)
    x = np.round(rng.normal(size=(n_rows, 45)) * rng.choice([1, 100], 45))
    x[:, :5][rng.random((n_rows, 5)) < 0.3] = np.nan
    x[:, 2:][rng.random((n_rows, 43)) < 0.95] = 0
    y = np.sign(np.nan_to_num(x, nan=1)) @ rng.normal(size=45) + rng.normal(size=n_rows)
    options = {"n_estimators": 3, "weight": rng.lognormal(size=n_rows) if weighted else None}
    monkeypatch.setattr(rare, "MAX_STACK_CELLS", 4096)  # so that there are several stacks
    monkeypatch.setattr(rare, "LIST_COST", 0)
    listed = fit(x, y, "boosting", **options)
    monkeypatch.setattr(rare, "LIST_COST", math.inf)
    assert_same_trees(listed, fit(x, y, "boosting", **options))


@pytest.mark.parametrize("seed", range(6))
def test_no_category_is_ruled_out_that_would_have_won(seed):
    """Exact splits search every category."""
    rng, n_levels = np.random.default_rng(seed), [2, 2, 3, 3, 5, 8, 8, 16, 20, 40]
    x = {f"c{i}": (n * rng.random(1500) ** 2).astype(int) for i, n in enumerate(n_levels)}
    y = sum(rng.normal(0, 0.2, n)[codes] for n, codes in zip(n_levels, x.values(), strict=True))
    x, y = {name: list(map(str, codes)) for name, codes in x.items()}, y + rng.normal(size=1500)
    options = {
        "n_estimators": 3,
        "l2_regularization": 20.0 * (seed % 2),
        "l1_regularization": 1.0 * (seed // 4),
    }
    bounded, exact = (fit(x, y, "boosting", max_bins=bins, **options) for bins in (255, "exact"))
    np.testing.assert_allclose(predict(bounded, x), predict(exact, x), atol=1e-9)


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
