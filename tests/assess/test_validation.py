import numpy as np
import polars as pl
import pytest

from tests.assess.training import as_classes, examples_of, refusal, trained
from tests.ml.engine import ALGORITHMS, encode, predict
from woodlot.evaluate import validation
from woodlot.learn.folds import k_fold
from woodlot.training import findings
from woodlot.training.learners import LEARNERS

FEW_TREES = {"n_estimators": 12}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_cross_validation_equals_training_on_each_fold_by_hand(noisy, algorithm, monkeypatch):
    """So bins, levels, pruning and early stopping know nothing of the held-out rows."""
    monkeypatch.setattr(validation, "PIECE_CELLS", 200)
    frame = noisy.with_columns(level=(pl.col("a") * 20).cast(int).cast(str))
    request = {"algorithm": algorithm, "params": {"max_bins": 16, "max_depth": 4}}
    result, truth = trained(frame, validation={"folds": 3}, **request), frame["y"].to_numpy()
    errors, constant_errors = [], []
    for learn, test in k_fold(examples_of(frame), 3, seed=0):
        model = trained(frame[learn], validation={"method": "none"}, **request).model
        errors.append(truth[test] - predict(model, frame[test]))
        constant_errors.append(truth[test] - truth[learn].mean())
    by_fold = np.abs(errors).mean(axis=1)
    assert [fold.mae for fold in result.findings.report.folds] == pytest.approx(by_fold)
    assert (result.metrics.mae, result.metrics.spread.mae) == pytest.approx(
        (by_fold.mean(), by_fold.std(ddof=1))
    )
    assert result.metrics.baseline.mae == pytest.approx(np.abs(constant_errors).mean())
    kept = result.findings.held_out
    assert kept.features[0, 0].tobytes() not in findings.dumps(result.findings)
    tested = np.concatenate([test for _, test in k_fold(examples_of(frame), 3, seed=0)])
    np.testing.assert_allclose((kept.target - kept.predictions)[tested], np.ravel(errors))


@pytest.mark.parametrize(
    ("algorithm", "asked", "method", "n_rows", "n_folds"),
    [
        ("tree", {}, "cv", 600, 10),
        ("bagging", {}, "oob", 600, 0),
        ("boosting", {}, "cv", 600, 5),
        ("tree", {"method": "holdout"}, "holdout", 120, 0),
        ("bagging", {"fraction": 0.5}, "holdout", 300, 0),
        ("bagging", {"folds": 3}, "cv", 600, 3),
        ("tree", {"method": "time"}, "time", 500, 5),
        ("bagging", {"time": "c"}, "time", 500, 5),
        ("tree", {"method": "time", "fraction": 0.1}, "time", 60, 0),
    ],
)
def test_each_method_and_option_binds_and_leaves_the_model_alone(
    noisy, algorithm, asked, method, n_rows, n_folds
):
    request = {"algorithm": algorithm, "params": {"ccp_alpha": 0.01} if asked else {}}
    result = trained(noisy, validation=asked, **request)
    assert (result.metrics.method, result.metrics.n_rows) == (method, n_rows)
    assert (len(result.findings.report.folds), len(result.findings.held_out.rows)) == (n_folds, n_rows)
    assert result.metrics.r2 > 0.6 > 0 >= result.metrics.baseline.r2
    unmeasured = trained(noisy, validation={"method": "none"}, **request)
    assert (predict(result.model, noisy) == predict(unmeasured.model, noisy)).all()


@pytest.mark.parametrize(
    ("algorithm", "asked", "words"),
    [
        ("tree", {"method": "holdout", "folds": 3}, "folds has no effect"),
        ("tree", {"method": "none", "folds": 3}, "folds has no effect"),
        ("tree", {"method": "cv", "fraction": 0.3}, "fraction has no effect"),
        ("tree", {"folds": 3, "fraction": 0.3}, "not both"),
        ("tree", {"group": "g", "method": "time"}, "not by both"),
        ("tree", {"method": "oob"}, "Only bagging"),
        ("bagging", {"method": "oob", "group": "g"}, "ignore group"),
        ("bagging", {"method": "none", "time": "x"}, "no effect"),
        ("tree", {"method": "cv"}, "at least 5 rows"),
        ("tree", {"folds": 3, "group": "g"}, "at least 3 groups"),
        ("tree", {"folds": 4, "time": "x"}, "at least 5 distinct times"),
        ("tree", {"time": "g"}, "dates or numbers"),
    ],
)
def test_an_option_that_cannot_bind_is_refused(algorithm, asked, words):
    frame = {"x": [1, 2, 3, 4], "g": list("aabb"), "y": [0.5, 1.5, 2.5, 3.5]}
    assert words in refusal(frame, algorithm=algorithm, validation=asked)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_repeated_rows_do_not_flatter_a_grouped_estimate(algorithm):
    x, y = np.random.default_rng(0).normal(size=(2, 60)).repeat(10, axis=1)
    frame = {"x": x, "patient": np.arange(600) // 10, "y": y + np.arange(600) * 1e-6}  # alike, but no copies
    assert trained(frame, algorithm=algorithm).metrics.r2 > 0.5
    assert trained(frame, algorithm=algorithm, validation={"group": "patient"}).metrics.r2 < 0.1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("role", "units"), [("group", "groups"), ("time", "distinct times")])
def test_one_group_or_one_time_is_refused(algorithm, role, units):
    frame = {"x": [1, 2, 3, 4], "same": [7] * 4, "y": [0.5, 1.5, 2.5, 3.5]}
    assert f"at least 2 {units}" in refusal(frame, algorithm=algorithm, validation={role: "same"})


def test_the_baseline_of_a_time_fold_knows_only_the_past():
    metrics = trained(
        {"x": [0] * 4, "y": [1.5, 2.5, 5.0, 9.0]}, validation={"method": "time", "folds": 3}
    ).metrics
    assert metrics.baseline.mae == pytest.approx((1 + 3 + 6) / 3)


def test_the_out_of_bag_baseline_of_even_classes_is_a_coin(noisy):
    baseline = trained(as_classes(noisy, 2), algorithm="bagging").metrics.baseline
    assert (baseline.accuracy, baseline.auc, baseline.log_loss) == pytest.approx((0.5, 0.5, np.log(2)))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("algorithm", "method"), [("boosting", "cv"), ("random_forest", "holdout"), ("random_forest", "oob")]
)
def test_the_loss_curve_holds_the_loss_of_each_smaller_model(noisy, algorithm, method, n_classes):
    frame = (as_classes(noisy, n_classes) if n_classes else noisy).with_columns(w=pl.col("c").abs())

    def report(n_estimators):
        request = {"params": {"n_estimators": n_estimators}, "validation": {"method": method}, "weight": "w"}
        return trained(frame, algorithm=algorithm, **request).findings

    curve, smaller = report(12).report.loss_curve, report(4)
    least = curve.n_estimators[np.argmin(curve.values)]  # a learner's own curve also shows its best round
    assert curve.n_estimators == sorted({1, 2, 3, 4, 5, 6, 8, 10, 12, least})
    if curve.loss == "log_loss":
        assert curve.values[3] == pytest.approx(smaller.report.metrics.log_loss)
    elif n_classes < 3:
        _, _, target, predictions, weights = smaller.held_out
        residuals = target - (predictions[:, 1] if n_classes else predictions)
        assert curve.values[3] == pytest.approx(np.average(residuals**2, weights=weights))
    assert curve.values[-1] < curve.values[0]


def test_early_stopping_shows_its_curve_and_keeps_the_rounds_that_params_show(noisy):
    result = trained(noisy, algorithm="boosting")
    curve, n_rounds = result.findings.report.loss_curve, result.params["n_estimators"]
    members = [member["n_estimators"] for member in result.params["members"]]
    assert n_rounds == result.model.n_trees == sum(members)
    assert members[0] < curve.n_estimators[-1]
    assert np.interp(members[0], curve.n_estimators, curve.values) == pytest.approx(
        min(curve.values), rel=0.01
    )


@pytest.mark.parametrize("algorithm", ["bagging", "boosting"])
def test_no_validation_fits_once_and_keeps_nothing(noisy, algorithm, monkeypatch):
    contexts, fit = [], LEARNERS[algorithm].fit
    monkeypatch.setattr(LEARNERS[algorithm], "fit", lambda *given: contexts.append(given[-1]) or fit(*given))
    assert not trained(noisy, algorithm=algorithm, params=FEW_TREES, validation={"method": "none"}).findings
    assert [context.wants_estimate for context in contexts] == [False]


def test_a_sample_of_the_held_out_rows_is_kept_with_its_features(noisy, monkeypatch):
    frame = noisy.with_columns(y=pl.when(pl.col("c") < 1).then("y"), level=pl.col("b").round().cast(str))
    whole = trained(frame).findings.held_out
    monkeypatch.setattr(validation, "MAX_KEPT_ROWS", 50)
    result = trained(frame)
    kept = result.findings.held_out
    assert len(kept.rows) == 50
    assert (kept.features == encode(result.model, frame[kept.rows])).all()
    assert (kept.target == frame["y"].to_numpy()[kept.rows]).all()
    assert (kept.predictions == whole.predictions[np.isin(whole.rows, kept.rows)]).all()


def test_rows_that_are_never_out_of_bag_are_left_out(noisy):
    metrics = trained(noisy, algorithm="bagging", params={"n_estimators": 2}).metrics
    assert metrics.n_rows / 600 == pytest.approx(1 - 0.632**2, abs=0.05)
    assert metrics.r2 > 0.6


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_row_of_weight_zero_is_as_if_it_were_not_there(noisy, algorithm):
    frame = noisy.with_columns(w=pl.col("c").clip(0))
    full, cut = (
        trained(rows, algorithm=algorithm, weight="w") for rows in (frame, frame.filter(pl.col("w") > 0))
    )
    assert full.findings.report == cut.findings.report
    assert (predict(full.model, frame) == predict(cut.model, frame)).all()


@pytest.mark.parametrize("method", ["auto", "cv", "holdout", "time"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_class_absent_from_a_fold_and_a_constant_target(algorithm, method):
    request = {"algorithm": algorithm, "validation": {"method": method}}
    report = trained({"x": range(11), "y": list("aaaaabccccc")}, **request).findings.report
    assert np.shape(report.confusion_matrix) == (3, 3)
    assert np.isfinite(report.metrics.log_loss)
    constant = trained({"x": range(11), "y": [0.1] * 11}, **request)
    assert (constant.metrics.r2, len(constant.model.trees.feature)) == (None, 0)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_row_trains_with_no_metrics_and_says_so(algorithm):
    result = trained({"x": [1], "y": [2.5]}, algorithm=algorithm)
    assert result.metrics is None
    assert "no_metrics" in [warning.code for warning in result.warnings]
