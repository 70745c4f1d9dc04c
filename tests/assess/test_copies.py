"""Copies of a row are told from rows that are equal by nature."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import woodlot
from tests.assess.training import examples_of
from woodlot.io.table import Table
from woodlot.learn.copies import find_copies, find_learnt, fingerprints
from woodlot.learn.folds import holdout, k_fold


def measurements(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(rng.normal(size=(n_rows, 4)).round(2)).with_columns(y=rng.integers(2, size=n_rows))


def answers(n_rows, n_columns=4, n_levels=4, seed=0):
    cells = np.random.default_rng(seed).integers(n_levels, size=(n_rows, n_columns + 1))
    return pl.DataFrame(cells[:, 1:]).cast(str).with_columns(y=(cells[:, 0] + cells[:, 1] >= n_levels) * 1)


def colours(n_rows):
    """Three channels that go together, and settle the class."""
    rng = np.random.default_rng(0)
    channels = (rng.normal(128, 30, (n_rows, 1)) + rng.normal(0, 2, (n_rows, 3))).round()
    return pl.DataFrame(channels).with_columns(y=(channels[:, 0] > channels[:, 1]) * 1)


def products(n_rows, y):
    """Every feature follows from the product."""
    product = np.random.default_rng(0).integers(300, size=n_rows)
    return pl.DataFrame({"name": product.astype(str), "size": np.sqrt(product), "y": y})


def panel():
    shop, week = np.divmod(np.arange(600), 30)
    return pl.DataFrame({"shop": shop.astype(str), "week": week, "y": np.random.default_rng(0).random(600)})


def copies_in(frame):
    features, target = frame.drop("y").columns, frame["y"].cast(float).to_numpy()
    return find_copies(Table.from_frame(frame), features, np.arange(len(frame)), target)


def same_sets(one, other):
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


RNG = np.random.default_rng(1)
ORIGINS = {
    "twice": lambda n: np.tile(np.arange(n), 2),
    "a third again": lambda n: np.r_[:n, : n // 3],
    "one to five times": lambda n: np.arange(n).repeat(1 + np.arange(n) % 5),
    "resampled": lambda n: np.random.default_rng(1).integers(n, size=2 * n),
    "a few often": lambda n: np.r_[:n, np.arange(10).repeat(8)],
}


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("frame", [measurements(200), answers(300, 10), panel().with_columns(
    pl.col("week").cast(pl.Date))], ids=["numbers", "categories", "dated"])  # fmt: skip
def test_copies_are_found_whatever_their_ids(frame, origin):
    origins = ORIGINS[origin](len(frame))
    copied = frame[origins]
    assert same_sets(copies_in(copied), origins)
    numbered = copied.with_row_index("id").with_columns(code=pl.format("n{}", "id"))
    assert same_sets(copies_in(numbered), origins)


@pytest.mark.parametrize("origin", list(ORIGINS)[:3])
def test_copies_in_a_full_grid_are_found_by_their_numbers(origin):
    origins = ORIGINS[origin](600)
    assert same_sets(copies_in(panel()[origins]), origins)


@pytest.mark.parametrize(
    "frame",
    [
        measurements(2000),
        *(answers(n_rows, seed=n_rows) for n_rows in (60, 300, 3000, 30_000)),
        answers(500, 10, 2),
        colours(20_000),
        products(2000, RNG.random(2000) < 0.03),
        products(2000, RNG.exponential(size=2000) * (RNG.random(2000) < 0.1)),
        pl.DataFrame({"a": [0, 0, 1, 1] * 25, "b": [0, 1, 0, 1] * 25, "y": [0, 1, 1, 0] * 25}),
        pl.DataFrame({"shop": [f"s{n}" for n in range(100)] * 30, "y": ([0] * 40 + [1] * 60) * 30}),
    ],
)
def test_rows_that_repeat_by_nature_are_no_copies(frame):
    assert copies_in(frame) is None


def test_natural_repeats_that_were_written_twice_are_paired():
    frame = pl.concat([answers(600)] * 2)
    copies = copies_in(frame)
    assert (np.bincount(copies) == 2).all()
    assert frame.with_columns(copies=copies).n_unique() == 600


def test_missing_values_and_zeros_equal_their_like():
    frame = measurements(100).with_columns(gap=pl.lit(None, pl.Boolean), zero=0.0)
    assert same_sets(copies_in(pl.concat([frame, frame.with_columns(zero=-0.0)])), np.r_[:100, :100])


def test_fingerprints_never_change_and_outlast_float32():
    columns = np.array([[0.1, np.nan, 2.0], [2.0, 0.0, 0.1]])
    assert fingerprints(columns).tolist() == [7473706287405072537, 3864669309377651002, 18110058194363921177]
    assert (fingerprints(columns.astype(np.float32)) == fingerprints(columns)).all()


def prints(frame):
    return fingerprints(frame.cast(float).to_numpy().T)


def test_learnt_rows_are_known_again_unless_fresh_rows_match_as_often():
    learnt, fresh = measurements(300), measurements(100, seed=1)
    mixed = prints(pl.concat([fresh, learnt[:2]]))
    for frame in (learnt, pl.concat([learnt] * 2)):
        assert np.flatnonzero(find_learnt(mixed, prints(frame), copies_in(frame))).tolist() == [100, 101]
    learnt = prints(answers(300))
    assert not find_learnt(prints(answers(300, seed=1)), learnt, None).any()
    assert find_learnt(learnt, learnt, None).all()


@pytest.mark.parametrize("validation", [{}, {"group": "g"}, {"time": "g"}])
def test_no_fold_learns_from_a_copy_of_a_row_that_it_tests(validation):
    origins = ORIGINS["resampled"](200)
    frame = measurements(200)[origins].with_columns(g=np.arange(400) // 10)
    examples = replace(examples_of(frame, validation=validation), copies=origins)
    folds = [*k_fold(examples, 5, seed=0), *holdout(examples, 0.3, seed=0)]
    assert len(folds) == 6
    for learn, test in folds:
        assert not np.isin(origins[test], origins[learn]).any()
        assert not (validation and np.isin(test // 10, learn // 10).any())


@pytest.mark.filterwarnings("ignore:The model has no split")
@pytest.mark.parametrize("algorithm", ["tree", "random_forest", "boosting"])
def test_coin_flips_written_twice_show_no_skill(algorithm):
    frame = measurements(400).with_columns(code=pl.format("c{}", pl.int_range(400) // 3))
    model = woodlot.train(pl.concat([frame] * 2), "y", algorithm=algorithm, n_threads=1, progress=False)
    assert model.metrics["auc"] == pytest.approx(0.5, abs=0.1)


def test_an_eval_set_loses_the_rows_that_are_learnt_from():
    learnt, fresh = measurements(300), measurements(100, seed=1)
    with pytest.warns(woodlot.WoodlotWarning) as caught:
        clean, mixed = (
            woodlot.train(learnt, "y", early_stopping=rows, n_threads=1, progress=False)
            for rows in (fresh, pl.concat([learnt[:150], fresh]))
        )
    assert any("150 of the 250 rows" in str(warning.message) for warning in caught)
    assert mixed.metrics == clean.metrics
    with pytest.raises(woodlot.InputError, match="Give at least 10 that are not"):
        woodlot.train(learnt, "y", early_stopping=learnt[::-1], n_threads=1, progress=False)
