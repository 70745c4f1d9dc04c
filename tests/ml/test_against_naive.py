"""Every split that the kernels choose is the best that brute force can find."""

from itertools import combinations

import numpy as np
import pytest

from tests.ml.engine import encode, fit, frame_of, mixed_table, naive_leaves, predict


def small_table(seed, n_rows=120):
    rng = np.random.default_rng(seed)
    level = rng.integers(0, 6, n_rows)
    x = {
        "a": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
        "b": rng.integers(0, 7, n_rows),
        "c": [None if k == 5 else "uvwxy"[k] for k in level],
    }
    y = np.nan_to_num(x["a"], nan=1) + (x["b"] > 3) + np.sin(2 * level) + rng.normal(size=n_rows)
    return frame_of(x), y, rng.lognormal(0, 1.5, n_rows)


def every_split(model, matrix):
    for feature, values in zip(model.schema.features, matrix.T, strict=True):
        missing, present = np.isnan(values), np.unique(values[~np.isnan(values)])
        if feature.levels is None:
            sides = [values < cut for cut in present]
        else:
            sides = [np.isin(values, c) for size in range(len(present)) for c in combinations(present, size)]
        for left in sides:
            yield from (left, left | missing)


def check_splits(model, matrix, cost, min_leaf, tolerance=1e-9, index=0):
    """`cost(rows)` is what a node's rows cost as one leaf."""
    tree = model.trees.tree(index)
    leaves, passing = naive_leaves(model, index, matrix)
    members = passing | {~leaf: np.flatnonzero(leaves == leaf) for leaf in range(len(tree.cover))}
    assert len(tree.feature) >= 3
    assert np.bincount(leaves).tolist() == tree.n_samples.tolist()
    for split, rows in passing.items():
        rows = np.array(rows)
        best = max(
            cost(rows) - cost(rows[left]) - cost(rows[~left])
            for left in every_split(model, matrix[rows])
            if min_leaf <= left.sum() <= len(rows) - min_leaf
        )
        gained = cost(rows) - sum(cost(np.array(members[child])) for child in tree.children[split])
        assert gained == pytest.approx(best, rel=tolerance, abs=1e-9)
        assert tree.gain[split] == pytest.approx(best, rel=tolerance, abs=1e-9)
    return leaves


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weighted", [False, True])
def test_regression_tree(seed, weighted):
    x, y, weight = small_table(seed)
    weight = weight if weighted else np.ones(len(y))
    model = fit(x, y, weight=weight if weighted else None, max_depth=5)

    def mean(rows):
        return np.average(y[rows], weights=weight[rows])

    leaves = check_splits(model, encode(model, x), lambda rows: weight[rows] @ (y[rows] - mean(rows)) ** 2, 1)
    np.testing.assert_allclose(predict(model, x), [mean(leaves == leaf) for leaf in leaves])


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_classification_tree(criterion, n_classes):
    x, score, weight = small_table(n_classes)
    y = np.argsort(np.argsort(score)) * n_classes // len(score)
    x = x if n_classes == 2 else x.drop("c")  # with more classes, the grouping of levels is a heuristic
    model = fit(x, y, task="classification", weight=weight, criterion=criterion, max_depth=4)

    def shares(rows):
        return np.bincount(y[rows], weight[rows], n_classes) / weight[rows].sum()

    def cost(rows):
        p = shares(rows)[shares(rows) > 0]
        return weight[rows].sum() * (1 - p @ p if criterion == "gini" else -p @ np.log2(p))

    leaves = check_splits(model, encode(model, x), cost, 1)
    np.testing.assert_allclose(predict(model, x), [shares(leaves == leaf) for leaf in leaves], atol=1e-12)


@pytest.mark.parametrize("max_bins", [255, "exact"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("l2", [0.0, 3.0])
def test_boosted_tree(max_bins, weighted, l2):
    x, y, weight = small_table(7)
    x, weight = x.drop("c"), weight if weighted else np.ones(len(y))
    model = fit(
        x, y, "boosting", weight=weight if weighted else None, n_estimators=1, init="zero",
        max_bins=max_bins, min_samples_leaf=4, max_leaf_nodes=9, l2_regularization=l2,
    )  # fmt: skip

    def step(rows):
        return weight[rows] @ y[rows] / (weight[rows].sum() + l2)

    leaves = check_splits(
        model, encode(model, x), lambda rows: -step(rows) * (weight[rows] @ y[rows]), 4, 1e-5
    )
    np.testing.assert_allclose(predict(model, x), [0.1 * step(leaves == leaf) for leaf in leaves])


@pytest.mark.parametrize("max_bins", [255, "exact"])
def test_boosted_tree_groups_levels(max_bins):
    x, y, _ = small_table(8)
    model = fit(x, y, "boosting", n_estimators=1, max_bins=max_bins, min_samples_leaf=1, max_leaf_nodes=12)
    assert len(model.trees.levels)
    check_splits(model, encode(model, x), lambda rows: -(y[rows].sum() ** 2) / len(rows), 1, 1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_large_nodes_split_as_exact_sums_would(weighted):
    """Nodes too large to stay packed, on several shards, against the sparse search at full precision."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 40, (40_000, 11)).astype(float)
    x[rng.random(x.shape) < 0.05] = np.nan
    y = np.nansum(np.sin(x[:, :5] / 6), axis=1) + rng.normal(size=len(x))
    options = {"n_estimators": 3, "weight": rng.lognormal(0, 3, len(x)) if weighted else None}
    dense, exact = (fit(x, y, "boosting", max_bins=bins, **options) for bins in (255, "exact"))
    np.testing.assert_allclose(predict(dense, x), predict(exact, x), atol=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_booster_leaves_hold_the_newton_step_of_the_rows_that_predict_sends_there(n_classes):
    x, y = mixed_table(1500, n_classes=n_classes)
    model = fit(x, y, "boosting", n_estimators=4, max_bins=30, l2_regularization=1.0)
    matrix, n_outputs = encode(model, x), len(model.base)
    wanted = (
        np.array([y]) if not n_classes else np.array([np.equal(y, c) for c in model.classes])[-n_outputs:]
    )
    raw = np.repeat(model.base[:, None], len(y), axis=1)
    for index in range(model.n_trees):
        if index % n_outputs == 0:
            mean = [raw.copy(), None, 1 / (1 + np.exp(-raw)), np.exp(raw) / np.exp(raw).sum(0)][n_classes]
            hessian = [np.ones_like(raw), None, mean * (1 - mean), 1.5 * mean * (1 - mean)][n_classes]
        k, leaves = index % n_outputs, naive_leaves(model, index, matrix)[0]
        steps = 0.1 * np.bincount(leaves, wanted[k] - mean[k]) / (np.bincount(leaves, hessian[k]) + 1)
        np.testing.assert_allclose(model.trees.tree(index).value[:, 0], steps, atol=1e-10)
        assert np.bincount(leaves).min() >= 20
        raw[k] += steps[leaves]


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_full_tree_of_many_classes_in_large_and_small_nodes(criterion):
    rng = np.random.default_rng(0)
    x = {"a": rng.normal(size=300), "b": np.where(rng.random(300) < 0.2, np.nan, rng.integers(0, 9, 300))}
    y, weight = np.clip(3 * x["a"] + rng.normal(6, 2, 300), 0, 12).astype(int), rng.lognormal(size=300)
    model = fit(x, y, task="classification", weight=weight, criterion=criterion)

    def cost(rows):
        totals = np.bincount(y[rows], weight[rows])
        p = totals[totals > 0] / totals.sum()
        return totals.sum() * (1 - p @ p if criterion == "gini" else -p @ np.log2(p))

    check_splits(model, encode(model, x), cost, 1)
    np.testing.assert_array_equal(predict(model, x), np.eye(13)[y])
    assert len(model.trees.value) == 13


@pytest.mark.parametrize(("n_set", "is_used"), [(4, False), (5, True)])
def test_a_rare_flag_splits_as_soon_as_it_can_fill_a_leaf(n_set, is_used):
    flag = np.arange(1000) >= 1000 - n_set
    model = fit({"flag": flag}, 1.5 * flag, "boosting", task="regression", n_estimators=1, min_samples_leaf=5)
    assert len(model.trees.feature) == is_used
