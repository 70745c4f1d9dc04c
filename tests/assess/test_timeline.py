"""Validation that is left open looks forward where later dates are harder to predict."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.assess.test_intervals import answer
from tests.assess.training import as_classes, trained
from woodlot.errors import InputError
from woodlot.formats import native


def days(day, slope=0.03, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, len(day)))
    return pl.DataFrame({"date": pl.Series(day).cast(pl.Date), "x": x, "y": slope * day + x + noise / 2})


RISING = days(np.random.default_rng(0).permutation(600))


@pytest.fixture(scope="module")
def rising():
    return trained(RISING)


def test_the_metrics_look_forward_and_keep_the_shuffled_scores(rising):
    asked = trained(RISING, validation={"time": "date"})
    assert (rising.metrics.method, rising.metrics.rmse) == ("time", asked.metrics.rmse)
    assert rising.params == asked.params
    assert rising.metrics.shuffled.rmse < 0.6 * rising.metrics.rmse
    assert asked.metrics.shuffled is None


def test_intervals_widen_only_past_the_last_date_and_outlive_the_file(rising):
    model = native.loads(native.dumps(rising.model))
    within, near, far = (days(np.arange(start, start + 100).repeat(5), seed=1) for start in (200, 600, 900))
    widths = []
    for frame in (within, near, far):
        low, high = answer(model, frame).T
        assert ((low <= frame["y"].to_numpy()) & (frame["y"].to_numpy() <= high)).mean() > 0.8
        widths.append(np.mean(high - low))
    assert 1.5 * widths[0] < widths[1] < widths[2] / 2


def test_classes_that_drift_get_larger_sets_later():
    frame = days(np.arange(900)).with_columns(y=pl.col("x") * (pl.col("date").cast(int) / 60).sin() > 0)
    result = trained(frame, algorithm="bagging", params={"n_estimators": 30})
    assert result.metrics.method == "time"
    within, later = (answer(result.model, days(np.arange(start, start + 300))) for start in (300, 900))
    assert within.sum(axis=1).mean() + 0.3 < later.sum(axis=1).mean()


@pytest.mark.parametrize("seed", range(3))
def test_a_date_that_tells_nothing_changes_nothing(seed):
    frame = days(np.arange(400), slope=0, seed=seed)
    metrics = trained(as_classes(frame, 2) if seed else frame).metrics
    assert (metrics.method, metrics.shuffled) == ("cv", None)


@pytest.mark.parametrize("name", ["date_of_birth", "DOB", "date_first_hired"])
def test_an_age_is_no_timeline(name):
    assert trained(RISING.rename({"date": name})).metrics.method == "cv"


def test_the_date_that_matters_is_found_among_others_and_despite_gaps():
    frame = RISING.select(pl.col("date").shuffle(0).alias("other"), pl.all())
    frame = frame.with_columns(date=pl.when(pl.int_range(600) % 5 > 0).then("date"))
    result = trained(frame)
    assert result.metrics.method == "time"
    assert (
        result.model.features[int(result.model.extras["calibration/later/horizon"][0])].name == "date (time)"
    )
    assert np.isfinite(answer(result.model, frame)).all()


@pytest.mark.parametrize("validation", [{"method": "cv"}, {"fraction": 0.3}])
def test_a_method_that_was_asked_for_stays(validation):
    assert trained(RISING, validation=validation).metrics.method != "time"


def test_tuning_looks_forward_and_threads_change_nothing():
    one, two = (trained(RISING, n, tune={"grid": {"max_depth": [2, 6]}}) for n in (1, 2))
    assert one.metrics.method == "time"
    assert one.metrics == two.metrics
    assert native.dumps(one.model) == native.dumps(two.model)


@pytest.mark.parametrize("horizon", [[99.0, 0, 0], [0, np.nan, 0], [0, 0, -1.0], [0.0]])
def test_a_damaged_horizon_is_refused(rising, horizon):
    extras = {**rising.model.extras, "calibration/later/horizon": np.array(horizon)}
    with pytest.raises(InputError, match="damaged"):
        answer(replace(rising.model, extras=extras), RISING)


DECADES = np.random.default_rng(0).integers(0, 15_000, 600)


@pytest.mark.parametrize(
    ("day", "method"),
    [
        (DECADES, "cv"),
        (np.sort(DECADES)[::-1], "time"),
        (np.sort(DECADES.reshape(4, -1)).ravel(), "time"),
        (np.random.default_rng(0).permutation(600) // 2 * 30, "time"),
    ],
    ids=["births", "newest first", "by city", "shuffled series"],
)
def test_scattered_dates_over_decades_are_ages_under_any_name(day, method):
    assert trained(days(day, slope=0.001).rename({"date": "Datum"})).metrics.method == method


def test_intervals_keep_up_with_errors_that_rise_from_period_to_period():
    frame = days(np.arange(1000)).with_columns(y=(pl.col("y") / 8).exp())
    later = frame[850:]
    low, high = answer(trained(frame[:850]).model, later).T
    assert ((low <= later["y"].to_numpy()) & (later["y"].to_numpy() <= high)).mean() > 0.8
    assert np.mean(high - low) < 2 * later["y"].mean()
