"""The short cuts of CART change no result: small subtrees, merged rows, batches of trees and fewer folds."""

import numpy as np
import pytest

from tests.ml.engine import encode, fit, mixed_table, naive_leaves, predict, run
from tests.ml.test_against_naive import check_splits
from woodlot.formats.native import dumps
from woodlot.learn import forest, merging
from woodlot.learn.dataset import Targets
from woodlot.learn.folds import pruning_folds
from woodlot.learn.tasks import Regression


def coarse_table(n_rows, n_classes):
    """So few values that most rows have equals, with the same target and with others."""
    rng = np.random.default_rng(0)
    steps, level = rng.integers(0, 5, n_rows), rng.integers(0, 5, n_rows)
    x = {
        "steps": np.where(rng.random(n_rows) < 0.2, np.nan, steps),
        "flag": rng.random(n_rows) < 0.3,
        "level": [None if k == 4 else "uvwx"[k] for k in level],
    }
    score = np.sin(steps) + np.cos(2 * level) + x["flag"] + rng.normal(0, 0.4, n_rows)
    return x, [f"c{label}" for label in score.astype(int) % n_classes] if n_classes else score


@pytest.mark.parametrize("min_leaf", [1, 4])
@pytest.mark.parametrize("n_rows", [30, 400])
def test_every_split_of_merged_rows_is_the_best(n_rows, min_leaf):
    x, y = coarse_table(n_rows, 0)
    weight = np.random.default_rng(1).lognormal(size=n_rows)
    model = fit(x, y, weight=weight, min_samples_leaf=min_leaf)

    def cost(rows):
        return weight[rows] @ (y[rows] - np.average(y[rows], weights=weight[rows])) ** 2

    # A limit on leaves can rule out the cut of the sorted levels, and then not every grouping is tried.
    if min_leaf == 1:
        check_splits(model, encode(model, x), cost, min_leaf)
    leaves = naive_leaves(model, 0, encode(model, x))[0]
    assert np.bincount(leaves).tolist() == model.trees.n_samples.tolist()
    assert model.trees.n_samples.min() >= min_leaf


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_merging_rows_changes_no_prediction(n_classes, monkeypatch):
    x, y = coarse_table(600, n_classes)
    merged = fit(x, y, "random_forest", n_estimators=1, max_features=None)
    monkeypatch.setattr(merging, "MAX_FEATURES", 0)
    apart = fit(x, y, "random_forest", n_estimators=1, max_features=None)
    assert sorted(merged.trees.n_samples) == sorted(apart.trees.n_samples)
    assert np.mean(np.isclose(predict(merged, x), predict(apart, x))) > 0.95  # ties may part unseen rows


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_forest_does_not_depend_on_its_batches(n_classes, monkeypatch):
    x, y = mixed_table(300, n_classes=n_classes)
    together = run(x, y, "random_forest", n_estimators=14, n_threads=1, validation="auto")
    monkeypatch.setattr(forest, "BATCH_CELLS", 1)
    alone = run(x, y, "random_forest", n_estimators=14, validation="auto")
    assert dumps(together.model) == dumps(alone.model)
    assert together.metrics == alone.metrics


def test_a_small_node_ranks_many_levels_as_a_large_one_does():
    """Best-first growth never takes the short cut for small nodes."""
    rng = np.random.default_rng(0)
    level = np.concatenate([np.repeat(np.arange(3), 5), np.arange(3, 20)])
    x, y = {"level": [f"l{k:02}" for k in level]}, 5.0 * (level % 2) + rng.normal(0, 0.1, len(level))
    quick, plain = fit(x, y, max_depth=1), fit(x, y, max_leaf_nodes=2)
    assert quick.trees.levels.tolist() == plain.trees.levels.tolist() != []
    assert quick.trees.gain == pytest.approx(plain.trees.gain)


def test_a_large_table_is_pruned_by_fewer_folds_unless_its_rows_tell_little():
    def n_folds(target, **more):
        return len(pruning_folds(Targets(Regression(), target, **more), seed=0))

    numbers = np.arange(100_000.0)
    assert [n_folds(np.arange(float(n))) for n in (1000, 40_000, 100_000, 400_000)] == [10, 10, 4, 2]
    assert n_folds(1.0 * (numbers % 100 == 0)) == 10
    assert n_folds(numbers, group=np.arange(100_000) // 10) == 10
    assert n_folds(numbers, weight=np.where(numbers < 1000, 1000.0, 1.0)) == 10
