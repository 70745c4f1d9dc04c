import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from tests.assess.training import examples_of, refusal, trained
from tests.ml.engine import ALGORITHMS, predict
from woodlot.learn.folds import k_fold
from woodlot.training import learners

NONE = {"method": "none"}


def test_a_grid_scores_each_combination_as_training_it_alone_would(noisy):
    request = {"algorithm": "boosting", "validation": {"folds": 3}}
    result = trained(noisy, tune={"grid": {"n_estimators": [2, 30], "max_depth": [3, 1]}}, **request)
    tuning = result.findings.tuning
    alone = [trained(noisy, params=trial.params, **request) for trial in tuning.trials]
    assert [trial.loss for trial in tuning.trials] == pytest.approx([own.metrics.rmse**2 for own in alone])
    assert (len(alone), tuning.trials[tuning.best].params) == (4, {"n_estimators": 30, "max_depth": 3})
    assert result.params == alone[tuning.best].params
    assert (predict(result.model, noisy) == predict(alone[tuning.best].model, noisy)).all()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_trials_start_from_the_defaults_keep_given_parameters_and_follow_the_seed(noisy, algorithm):
    def search(seed, n_threads):
        params = {"max_depth": 3, "random_state": seed} | ({} if algorithm == "tree" else {"n_estimators": 5})
        result = trained(
            noisy, n_threads, algorithm=algorithm, params=params, tune={"trials": 9}, validation=NONE
        )
        assert (result.params["max_depth"], result.metrics) == (3, None)
        return result.findings.tuning.trials

    trials = search(2**40, 1)
    assert (len(trials), trials[0].params) == (9, {})
    assert all(trial.params and "max_depth" not in trial.params for trial in trials[1:])
    assert trials == search(2**40, 2)
    assert trials[1].params != search(1, 1)[1].params


@pytest.mark.parametrize("tune", [None, {"trials": 4}, {"grid": {"max_depth": [2, 6]}}], ids=str)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_coin_flips_score_near_a_half(algorithm, tune):
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(1000, 3))).with_columns(y=random.random(1000) < 0.5)
    params = {"n_estimators": 20} if algorithm in ("bagging", "random_forest") else {}
    metrics = trained(frame, algorithm=algorithm, params=params, tune=tune).metrics
    assert (metrics.accuracy, metrics.auc) == pytest.approx((0.5, 0.5), abs=0.06)


@pytest.mark.slow
def test_the_luckiest_of_many_seeds_is_not_reported_as_skill():
    winners, reported = [], []
    for seed in range(8):
        random = np.random.default_rng(seed)
        frame = pl.DataFrame(random.normal(size=(60, 20))).with_columns(y=np.arange(60) % 2)
        request = {"params": {"ccp_alpha": 0, "max_features": 1}, "validation": {"folds": 3}}
        result = trained(frame, tune={"grid": {"random_state": list(range(20))}}, **request)
        winners.append(result.findings.tuning.trials[result.findings.tuning.best].scores.accuracy)
        reported.append(result.metrics.accuracy)
    assert np.mean(winners) > 0.58
    assert np.mean(reported) == pytest.approx(0.5, abs=0.05)


def test_a_fold_searches_on_its_own_rows_alone_and_on_no_more_folds_than_it_needs(noisy, monkeypatch):
    seen, fit = [], learners.TreeLearner.fit
    monkeypatch.setattr(
        learners.TreeLearner,
        "fit",
        lambda own, some, context: seen.append(set(some.rows)) or fit(own, some, context),
    )
    monkeypatch.setattr("woodlot.training.tuned.ENOUGH_TO_PICK", 200)
    trained(noisy, tune={"grid": {"ccp_alpha": [0.1]}}, validation={"folds": 3})
    assert len(seen) == 3 * (2 + 1) + (3 + 1)
    for index, fold in enumerate(k_fold(examples_of(noisy), 3, seed=0)):
        assert all(rows.isdisjoint(fold.test) for rows in seen[3 * index : 3 * index + 3])


def test_folds_that_run_together_report_the_same(noisy):
    request = {"algorithm": "boosting", "params": {"n_estimators": 5}, "validation": {"folds": 5}}
    alone, together = (trained(noisy, n, tune={"trials": 3}, **request).findings for n in (1, 3))
    assert (alone.report, alone.tuning) == (together.report, together.tuning)


def test_progress_only_rises(noisy):
    seen = []
    trained(
        noisy,
        1,
        lambda fraction, _=None: seen.append(fraction),
        algorithm="boosting",
        tune={"grid": {"n_estimators": [2, 3]}},
    )
    assert (np.diff(seen) > -1e-9).all()
    assert seen[-1] == pytest.approx(1)


@pytest.mark.parametrize("tune", [{"trials": 9}, {"grid": {"max_depth": [1, 2]}}], ids=str)
def test_a_fold_too_small_to_search_takes_the_first_trial(tune):
    assert trained({"x": [1, 2], "y": [0.5, 1.5]}, task="regression", tune=tune).metrics.mae == 1


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"tune": {"grid": {"max_dpeth": [1]}}}, "Did you mean 'max_depth'"),
        ({"tune": {"grid": {"max_depth": [1, 0]}}}, "max_depth cannot hold 0"),
        ({"tune": {"grid": {"max_features": [1, 4]}}}, "only 3 features"),
        ({"tune": {"grid": {"criterion": ["gini"]}}}, "not for regression"),
        ({"tune": {"grid": {"max_depth": [1]}}, "params": {"max_depth": 2}}, "both"),
        ({"tune": {"grid": {"max_depth": [1] * 15, "max_bins": [2] * 15}}}, "more than 200"),
        ({"tune": {"trials": 100}, "validation": {"folds": 10}}, "11,000 fits"),
        (
            {
                "tune": {"trials": 2},
                "params": {"max_depth": 2, "min_samples_leaf": 1, "min_samples_split": 2},
            },
            "fixed in params",
        ),
    ],
)
def test_a_search_is_checked_at_submission(noisy, request_, words):
    assert words in refusal(noisy, **request_)


def test_optuna_is_imported_only_for_trials():
    subprocess.run(
        [sys.executable, "-c", "import sys, woodlot.training.train; sys.exit('optuna' in sys.modules)"],
        check=True,
    )
