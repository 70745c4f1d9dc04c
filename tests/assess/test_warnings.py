import numpy as np
import polars as pl
import pytest

from tests.assess.training import as_classes, examples_of, trained
from tests.ml.engine import ALGORITHMS
from woodlot.errors import InputError
from woodlot.learn import forest
from woodlot.learn.memory import COPIES, check_memory
from woodlot.learn.params import BaggingParams

Y = pl.col("y")


def warnings(frame, **request):
    return {(warning.code, warning.column) for warning in trained(frame, **request).warnings}


def test_constant_and_identifier_columns_are_named_unless_ignored(noisy):
    frame = noisy.with_row_index("row").with_columns(same=1)
    assert warnings(frame) == {("identifier_column", "row"), ("constant_column", "same")}
    assert not warnings(frame, ignore=["row", "same"])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("n_classes", "leak"),
    [
        (0, (-Y).exp()),
        (0, 3 * Y + pl.col("c") / 10),
        (5, "was " + Y),
        (2, pl.when(Y == "1").then(pl.col("c"))),
    ],
    ids=["a function of it", "nearly it", "renamed classes", "missing for one class"],
)
def test_a_column_that_gives_the_target_away_is_named(noisy, algorithm, n_classes, leak):
    frame = (as_classes(noisy, n_classes) if n_classes else noisy).with_columns(leak=leak)
    assert warnings(frame, algorithm=algorithm) == {("target_leak", "leak")}


def test_dropped_rows_are_counted_by_their_cause():
    frame = {"x": [1, 5, 2, 7, 3, 9], "w": [0, 0, 1, 1, 1, 1], "y": [0.5, None, None, 1.5, 2.5, 3.5]}
    said = {warning.code: warning.message for warning in trained(frame, weight="w").warnings}
    assert "Left out 2 " in said["zero_weight"]
    assert "Left out 1 " in said["missing_target"]


def test_strong_features_sorted_files_and_rare_classes_are_no_leaks(noisy):
    assert not warnings(as_classes(noisy, 2).sort("y").with_columns(pl.col("a") > 0))
    assert not warnings(noisy.with_columns(y=pl.col("a").rank() == 1), params={"ccp_alpha": 0})


def test_a_forest_is_refused_at_submission_near_the_size_it_really_has(noisy):
    needed = COPIES * trained(noisy, algorithm="bagging").model.n_bytes
    check_memory(BaggingParams().resolved(), examples_of(noisy), int(1.2 * needed))
    with pytest.raises(InputError, match=r"100 trees of about \d+ leaves would need about"):
        check_memory(BaggingParams().resolved(), examples_of(noisy), int(0.8 * needed))


def test_a_forest_that_outgrows_the_guess_is_refused_after_one_tree(noisy, monkeypatch):
    frame, progress = noisy.with_columns(y=np.random.default_rng(1).random(600) < 0.5), []
    available = COPIES * trained(frame, algorithm="bagging").model.n_bytes * 2 // 3
    check_memory(BaggingParams().resolved(), examples_of(frame), available)
    monkeypatch.setattr(forest, "available_memory", lambda: available)
    with pytest.raises(InputError, match="would need about"):
        trained(frame, 1, progress.append, algorithm="bagging")
    assert not progress


def test_limits_and_coarse_features_let_a_forest_fit(noisy):
    for limit in {"max_depth": 3}, {"max_leaf_nodes": 8}, {"min_samples_leaf": 0.1}:
        check_memory(BaggingParams(**limit).resolved(), examples_of(noisy), 200_000)
    check_memory(BaggingParams().resolved(), examples_of(noisy.select(pl.col("a", "b") > 0, "y")), 200_000)
