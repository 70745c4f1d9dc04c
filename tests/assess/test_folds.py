import numpy as np
import pytest

from tests.assess.training import examples_of
from woodlot.learn.folds import holdout, k_fold

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "x": np.arange(200),
    "y": RANDOM.permutation(["a"] * 180 + ["b"] * 20),
    "shop": RANDOM.integers(17, size=200),
}


def all_splits(examples):
    return k_fold(examples, 5, seed=0) + holdout(examples, 0.2, seed=0)


def test_every_fold_has_the_classes_in_proportion():
    examples = examples_of(COLUMNS)
    assert [np.unique_counts(examples.target[test]).counts.tolist() for _, test in all_splits(examples)] == [
        [36, 4]
    ] * 6


@pytest.mark.parametrize("validation", [{}, {"group": "shop"}])
def test_every_row_is_tested_once_by_a_fold_that_did_not_learn_it(validation):
    folds = k_fold(examples_of(COLUMNS, validation=validation), 5, seed=0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(200))
    assert all(sorted([*learn, *test]) == list(range(200)) for learn, test in folds)


def test_no_split_cuts_through_a_group():
    splits, shop = all_splits(examples_of(COLUMNS, validation={"group": "shop"})), COLUMNS["shop"]
    assert len(splits) == 6
    assert not any(set(shop[learn]) & set(shop[test]) for learn, test in splits)


@pytest.mark.parametrize(
    "day", [COLUMNS["shop"], np.maximum(np.arange(200), 194), np.minimum(np.arange(200), 5)]
)
def test_time_folds_learn_only_from_the_past_even_when_one_day_holds_most_rows(day):
    splits = all_splits(examples_of(COLUMNS | {"day": day}, validation={"time": "day"}))
    assert len(splits) == 6
    assert all(day[learn].max() < day[test].min() for learn, test in splits)
