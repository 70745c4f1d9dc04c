from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.assess.training import as_classes, trained
from tests.ml.engine import encode
from woodlot.errors import InputError
from woodlot.evaluate.intervals import bounds
from woodlot.predict.predictor import Predictor

BOOSTER = {"algorithm": "boosting", "params": {"n_estimators": 60, "max_leaf_nodes": 6}}
FOREST = {"algorithm": "random_forest", "params": {"n_estimators": 40, "min_samples_leaf": 5}}


def table(n_rows, seed):
    """The noise is four times as large in the loud place, which tells nothing of the mean."""
    rng = np.random.default_rng(seed)
    (a, b, noise), is_loud = rng.normal(size=(3, n_rows)), rng.random(n_rows) < 0.5
    place = np.where(is_loud, "loud", "quiet")
    return pl.DataFrame({"a": a, "b": b, "place": place, "y": 2 * a + noise * np.where(is_loud, 2, 0.5)})


def answer(model, frame, level=0.9):
    matrix = encode(model, frame)
    return bounds(model, level, matrix, Predictor(model).predict(matrix))


def covered(model, frame, level=0.9):
    (low, high), y = answer(model, frame, level).T, frame["y"].to_numpy()
    return (low <= y) & (y <= high)


@pytest.fixture(scope="module")
def model():
    return trained(table(3000, 0), **BOOSTER).model


@pytest.mark.parametrize("request_", [BOOSTER, FOREST, {"algorithm": "tree"}, {"algorithm": "boosting"}])
def test_intervals_cover_their_share_and_follow_the_noise(request_):
    model, new = trained(table(3000, 0), **request_).model, table(10_000, 1)
    for level in (0.5, 0.9, 0.99):
        spread = (level * (1 - level) / 3000) ** 0.5
        assert covered(model, new, level).mean() == pytest.approx(level, abs=4 * spread)
    is_loud, widths = (new["place"] == "loud").to_numpy(), np.diff(answer(model, new))
    assert widths[is_loud].mean() > 2.2 * widths[~is_loud].mean()
    assert covered(model, new)[is_loud].mean() > 0.85  # one width for all would give 0.80


def test_few_rows_still_cover_on_average():
    new = table(500, 99)
    shares = [covered(trained(table(12, seed)).model, new).mean() for seed in range(40)]
    assert 0.88 < np.mean(shares) < 0.97


def test_weights_say_which_rows_the_share_is_of():
    frame = table(3000, 0).with_columns(w=pl.when(pl.col("place") == "loud").then(50).otherwise(1))
    model = trained(frame, **BOOSTER, weight="w", ignore=["place"]).model
    assert covered(model, table(10_000, 1).filter(place="loud")).mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_sets_cover_their_share_and_always_hold_the_prediction(n_classes):
    frame = as_classes(table(9000, 0), n_classes)
    model, new = trained(frame[:3000], **FOREST).model, frame[3000:]
    sets, rows = answer(model, new), np.arange(len(new))
    assert sets[rows, new["y"].cast(int).to_numpy()].mean() == pytest.approx(0.9, abs=0.025)
    assert answer(model, new, 0.01)[rows, Predictor(model).predict(encode(model, new)).argmax(axis=1)].all()
    sizes, is_loud = sets.sum(axis=1), (new["place"] == "loud").to_numpy()
    assert sizes[is_loud].mean() > sizes[~is_loud].mean()


def test_each_class_is_covered_and_the_rarest_share_their_rows():
    def classes(n_rows, seed):
        y = table(n_rows, seed)["y"].to_numpy()
        labels = np.where(y > 4, 1, np.where(y < -5, 2 + np.arange(n_rows) % 8, 0))
        return table(n_rows, seed).with_columns(y=labels).cast({"y": str}), labels

    model, (new, labels) = trained(classes(3000, 0)[0], **FOREST).model, classes(20_000, 1)
    assert model.extras["calibration/strata"].tolist() == [0, 1] + [2] * 8
    is_covered = answer(model, new)[np.arange(len(new)), labels]
    assert is_covered[labels == 1].mean() == pytest.approx(0.9, abs=0.07)
    assert is_covered[labels > 1].mean() == pytest.approx(0.9, abs=0.1)
    assert answer(model, new, 0.999)[:, 1:].all()  # Their rows are too few to rule them out.


def test_format_1_has_one_threshold_for_all_classes():
    frame = as_classes(table(300, 0), 3)
    stored = {"format_version": [1], "scores": [-0.9, -0.3, -0.1], "levels": [0.25, 0.5, 0.75]}
    extras = {f"calibration/{name}": np.array(values) for name, values in stored.items()}
    model = replace(trained(frame, **FOREST).model, extras=extras)
    chances = Predictor(model).predict(encode(model, frame))
    assert (answer(model, frame, 0.5) == (chances >= 0.3)).all()
    with pytest.raises(InputError, match=r"the most they support is 0\.75\."):
        answer(model, frame, 0.8)


def test_counts_have_no_negative_bound_and_a_constant_no_width():
    frame = table(300, 0).with_columns(pl.col("y").clip(0).round())
    counting = trained(
        frame, algorithm="boosting", params={"loss": "poisson", "n_estimators": 30}, task="regression"
    )
    assert answer(counting.model, frame).min() == 0
    assert (answer(trained(frame.with_columns(y=7.5)).model, frame) == 7.5).all()


def test_the_calibration_holds_no_rows(model):
    kept = np.concatenate([array.ravel() for array in model.extras.values()])
    assert not np.isin(table(3000, 0).select("a", "b", "y").to_numpy(), kept).any()
    assert model.extras["calibration/noise/n_samples"].min() >= 20
    assert sum(array.nbytes for array in model.extras.values()) < 100_000


def test_a_level_beyond_the_held_out_rows_is_refused():
    model = trained(table(19, 0)).model
    assert np.isfinite(answer(model, table(5, 1), 0.95)).all()
    with pytest.raises(InputError, match=r"the most they support is 0\.95\."):
        answer(model, table(5, 1), 0.951)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("scores", lambda array: array[::-1]),
        ("scores", lambda array: array[1:]),
        ("scores", lambda array: array * np.nan),
        ("scores", lambda array: array[0]),
        ("levels", lambda array: array * 2),
        ("levels", None),
        ("starts", lambda array: array + 1),
        ("starts", lambda array: array[:0]),
        ("strata", lambda array: array + 1),
        ("max_coverage", lambda array: array * 0 + 1),
        ("format_version", lambda array: array + 1),
        ("noise/feature", lambda array: array + 4),
        ("noise/children", lambda array: array * 0),
        ("noise/value", lambda array: array.astype(np.float32)),
        ("noise/threshold", None),
    ],
)
def test_a_damaged_calibration_is_refused(model, name, damage):
    extras = dict(model.extras)
    array = extras.pop(f"calibration/{name}")
    extras |= {f"calibration/{name}": damage(array)} if damage else {}
    with pytest.raises(InputError, match=r"damaged|Upgrade"):
        answer(replace(model, extras=extras), table(5, 1))


@pytest.mark.parametrize("validation", [{}, {"method": "time"}], ids=["rounding", "priors"])
@pytest.mark.parametrize("n_trees", [10, 20, 40])
def test_a_class_that_often_gets_no_vote_is_covered(validation, n_trees):
    x, noise = np.random.default_rng(1).normal(size=(2, 4000))
    is_bad = x + noise > np.where(np.arange(4000) < 700, 1.9, 2.3)
    frame, params = pl.DataFrame({"x": x, "y": is_bad}), {"n_estimators": n_trees}
    model = trained(frame[:1000], algorithm="bagging", params=params, validation=validation).model
    assert answer(model, frame[1000:].filter("y"))[:, 1].mean() > 0.85


def test_neither_the_calibration_nor_the_report_gives_an_amount_back():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(8, size=20).round(2)
    frame = pl.DataFrame({"x": rng.random(90), "y": rng.permutation(np.r_[amounts, np.zeros(70)])})
    result = trained(frame, algorithm="boosting", params={"n_estimators": 1, "loss": "absolute_error"})
    told = np.r_[
        result.model.extras["calibration/scores"], np.sum(result.findings.report.residuals.sample, 1)
    ]
    assert np.abs(told[:, None] - amounts).min() > 0.005
