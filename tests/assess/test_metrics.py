import numpy as np
import pytest
from sklearn import metrics as theirs

from woodlot.evaluate.metrics import METRICS, Outcomes, score
from woodlot.evaluate.report import make_report

WEIGHTS = pytest.mark.parametrize("weight", [None, np.random.default_rng(1).lognormal(size=3000)], ids="=≠")


def class_outcomes(n_classes, weight):
    """With many tied probabilities, as trees give."""
    random = np.random.default_rng(0)
    labels = random.integers(n_classes, size=3000)
    votes = random.integers(1, 30, (3000, n_classes)) + 9 * np.eye(n_classes)[labels]
    return Outcomes.of(labels.astype(float), votes / votes.sum(axis=1, keepdims=True), weight)


def report_of(outcomes, classes):
    return make_report("holdout", [outcomes], outcomes, classes, None)


@WEIGHTS
def test_regression_scores_match_scikit_learn(weight):
    truth, noise = np.random.default_rng(0).normal(size=(2, 3000))
    report = report_of(Outcomes.of(truth, truth - noise, weight), None)
    scorers = theirs.root_mean_squared_error, theirs.mean_absolute_error, theirs.r2_score
    expected = [scorer(truth, truth - noise, sample_weight=weight) for scorer in scorers]
    assert [report.metrics.rmse, report.metrics.mae, report.metrics.r2] == pytest.approx(expected)
    assert report.residuals.mean == pytest.approx(np.average(noise, weights=weight))
    assert report.residuals.std**2 == pytest.approx(np.cov(noise, aweights=weight, ddof=0))
    assert all(
        np.isclose(noise, residual, atol=np.ptp(noise) / 256).any() for _, residual in report.residuals.sample
    )
    assert len(report.residuals.sample) == min(len(noise), 1000)
    assert report.residuals.quantiles["1"] == pytest.approx(noise.max())
    below = np.average(noise <= report.residuals.quantiles["0.25"], weights=weight)
    assert below == pytest.approx(0.25, abs=0.01)


@WEIGHTS
@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_scores_match_scikit_learn(n_classes, weight):
    outcomes, given = class_outcomes(n_classes, weight), {"sample_weight": weight}
    labels, predicted = outcomes.labels, outcomes.predictions.argmax(axis=1)
    shares = outcomes.predictions[:, 1] if n_classes == 2 else outcomes.predictions
    report = report_of(outcomes, tuple(range(n_classes)))
    assert report.metrics.accuracy == pytest.approx(theirs.accuracy_score(labels, predicted, **given))
    assert report.metrics.log_loss == pytest.approx(theirs.log_loss(labels, shares, **given))
    assert report.metrics.auc == pytest.approx(
        theirs.roc_auc_score(labels, shares, multi_class="ovr", **given)
    )
    assert METRICS["brier"](outcomes) == pytest.approx(theirs.brier_score_loss(labels, shares, **given))
    np.testing.assert_allclose(report.confusion_matrix, theirs.confusion_matrix(labels, predicted, **given))


@WEIGHTS
def test_thinned_roc_points_lie_on_the_whole_curve(weight):
    outcomes = class_outcomes(2, weight)
    (ours,) = report_of(outcomes, ("no", "yes")).roc
    false, true, thresholds = theirs.roc_curve(
        outcomes.labels, outcomes.predictions[:, 1], sample_weight=weight, drop_intermediate=False
    )
    kept = np.isin(thresholds, [np.inf, *ours.threshold[1:]])
    assert (ours.positive_class, ours.threshold[0], ours.true_positive_rate[-1]) == ("yes", None, 1)
    assert 100 < kept.sum() <= 200 < len(thresholds)
    np.testing.assert_allclose([ours.false_positive_rate, ours.true_positive_rate], [false[kept], true[kept]])


def test_undefined_scores_are_none():
    assert score(Outcomes.of(np.full(7, 0.1), np.zeros(7), None)).r2 is None
    one_class = report_of(Outcomes.of(np.ones(2), np.array([[1.0, 0], [0.5, 0.5]]), None), ("a", "b"))
    assert (one_class.metrics.auc, one_class.roc) == (None, [])
    assert np.isfinite(one_class.metrics.log_loss)


def test_a_report_does_not_grow_with_the_square_of_many_classes():
    report = report_of(class_outcomes(101, None), tuple(range(101)))
    assert (report.confusion_matrix, report.roc) == (None, None)
