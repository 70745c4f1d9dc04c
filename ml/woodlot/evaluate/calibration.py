"""Learn from held-out rows how wrong a model tends to be, and where. Nothing that is kept holds a row."""

import math
from dataclasses import replace

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import ALONE
from woodlot.evaluate.intervals import Calibration, Horizon, Quantiles, noise_features, noise_model
from woodlot.evaluate.learner import Estimate
from woodlot.evaluate.metrics import Outcomes
from woodlot.evaluate.validation import HeldOutRows, outcomes_of
from woodlot.grow.binning import bin_features
from woodlot.grow.blocks import lay_out_blocks
from woodlot.grow.grower import TreeLimits
from woodlot.learn.boost.booster import Booster
from woodlot.learn.boost.builder import Problem
from woodlot.learn.boost.losses import TINY, Gamma
from woodlot.learn.dataset import Targets, truncated
from woodlot.learn.examples import Examples
from woodlot.learn.folds import Fold, k_fold, periods
from woodlot.learn.forest import PRIOR_SHARE
from woodlot.learn.params import BoostingParams
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees, join

MAX_SCORES, N_TOP_SCORES = 1000, 50  # evenly spaced; and beside them the greatest, for the highest coverages
MIN_CLASS_SCORES = 100  # where many classes share MAX_SCORES
MIN_STRATUM_ROWS = 20  # held out; classes and periods with fewer are not calibrated on their own
GROWTHS = (0, 0.25, 0.5, 1, 2, 4, 8, 16)  # of the errors over the longest distance that was tested
MIN_RISING_PERIODS, RISE_STANDARD_ERRORS = 4, 2.35  # one-sided 5% of Student's t, for five periods
MIN_NOISE_ROWS = 100  # fewer cannot tell where the noise is
SMALLEST_ERROR = 0.05  # of the mean error; it is added to each, so that no place is taken to have no noise
# The gamma loss of an error's size is the likelihood of Laplace noise.
NOISE = BoostingParams(init="zero", learning_rate=0.15, l2_regularization=10.0, subsample=0.8).resolved()
NOISE_BINS, NOISE_LEAVES, MIN_NOISE_LEAF_ROWS = 32, 8, 20
MAX_STAGES, ROUNDS_PER_STAGE = 10, 4
MIN_IMPROVEMENT = 0.002  # in a stage; it is about the share by which intervals narrow


def calibrate(
    model: TreeModel, examples: Examples, estimate: Estimate, kept: HeldOutRows, n_threads: int
) -> Calibration:
    """`kept` is a sample of the estimate's rows. Classes need no features, and a rare one needs every row."""
    tested = estimate.eval_set or examples
    period = _period(tested, estimate)
    if model.classes:
        outcomes = Outcomes.join(outcomes_of(tested, estimate.held_out, tested.weight))
        rows = np.concatenate([own.examples for own in estimate.held_out])
        if model.averaged:
            outcomes = _below_any_prior(outcomes)
        return Calibration(_class_quantiles(outcomes, period[rows]))
    return _calibrate_errors(model, tested, period, kept, np.abs(kept.target - kept.predictions), n_threads)


def calibrate_later(
    model: TreeModel, examples: Examples, estimate: Estimate, kept: HeldOutRows, date: str, n_threads: int
) -> tuple[Horizon, Calibration]:
    """For rows after the last `date`, from folds that each looked forward in it."""
    schema = model.schema
    feature = next(
        index
        for index, own in enumerate(schema.features)
        if own.date_part == "time" and schema.columns[own.column].name == date
    )
    alone = schema.with_columns([column := schema.columns[schema.features[feature].column]])
    seconds = examples.encode(alone)[:, column.date_parts.index("time")]
    horizon = Horizon(feature, float(np.nanmax(seconds)), 0.0)
    if model.classes:
        return horizon, calibrate(model, examples, estimate, kept, n_threads)

    distance, period = np.zeros(len(examples)), _period(examples, estimate)
    for tested, _ in estimate.held_out:
        end = seconds[seconds < seconds[tested].min()].max(initial=np.nanmin(seconds))
        distance[tested] = seconds[tested] - end
    places, errors = np.searchsorted(examples.rows, kept.rows), np.abs(kept.target - kept.predictions)
    growth = _growth(errors, distance[places], period[places], truncated(kept.weight))
    # How noisy some period was says nothing of the next. Under a trend, the prediction also tells the period.
    is_of_period = [own.date_part in ("time", "month") for own in schema.features]
    undated = kept._replace(features=np.where(is_of_period, 0, kept.features), predictions=0 * errors)
    errors /= 1 + growth * distance[places]
    errors *= _rise_to_next(errors, period[places], truncated(kept.weight))
    return horizon._replace(growth=growth), _calibrate_errors(
        model, examples, period, undated, errors, n_threads
    )


def _period(examples: Examples, estimate: Estimate) -> Array:
    """Each row's fold, if the folds look forward; and else 0."""
    period = np.zeros(len(examples), np.intp)
    for index, (tested, _) in enumerate(estimate.held_out if examples.time is not None else []):
        period[tested] = index
    return period


def _growth(errors: Array, distance: Array, period: Array, weight: Array) -> float:
    """The likeliest under Laplace noise, which has a size of its own in each period."""
    totals = np.bincount(period, weight)

    def loss(growth: float) -> float:
        scale = 1 + growth * distance
        sizes = np.bincount(period, weight * errors / scale)
        return float(((totals * np.log(sizes + TINY)).sum() + (weight * np.log(scale)).sum()) / totals.sum())

    best = min((growth / distance.max() for growth in GROWTHS), key=loss)
    return float(best) if errors.any() and loss(best) < loss(0) - MIN_IMPROVEMENT else 0.0


def _rise_to_next(errors: Array, period: Array, weight: Array) -> Array:
    """For each error, how much larger it would be in the next period, if they have clearly been rising.

    Where the target grows by a share of itself, even the worst period so far is easier than the next.
    """
    seen, place = np.unique(period, return_inverse=True)
    sizes, rate = np.bincount(place, weight * errors) / np.bincount(place, weight), 0.0
    if len(seen) >= MIN_RISING_PERIODS and sizes.all():
        (slope, _), covariance = np.polyfit(seen, np.log(sizes), 1, cov=True)
        rate = slope if slope > RISE_STANDARD_ERRORS * np.sqrt(covariance[0, 0]) else 0.0
    return np.asarray(np.exp(rate * (seen[-1] + 1 - period)))


def _below_any_prior(outcomes: Outcomes) -> Outcomes:
    """Rows that got no vote for their class tie at a forest's prior, which differs a little in each fold."""
    shares = np.average(outcomes.predictions, axis=0, weights=outcomes.weight)
    return outcomes._replace(predictions=outcomes.predictions - 2 * PRIOR_SHARE * shares)


def _class_quantiles(outcomes: Outcomes, period: Array) -> Quantiles:
    n_classes, labels = outcomes.predictions.shape[1], outcomes.labels
    is_rare = np.bincount(labels, minlength=n_classes) < MIN_STRATUM_ROWS
    strata = np.unique(np.where(is_rare, n_classes, np.arange(n_classes)), return_inverse=True)[1]
    scores, order = -outcomes.true_probability.clip(0, 1), np.argsort(strata[labels], kind="stable")
    sizes = np.bincount(strata[labels], minlength=strata.max() + 1)
    n_scores = max(MIN_CLASS_SCORES, MAX_SCORES // len(sizes))
    parts = [
        _levels(scores[rows], outcomes.weight[rows], period[rows], n_scores)
        if len(rows)
        else (np.zeros(1), np.zeros(1))
        for rows in np.split(order, np.cumsum(sizes)[:-1])
    ]
    starts = np.cumsum([0] + [len(own) for own, _ in parts[:-1]])
    all_scores, levels = map(np.concatenate, zip(*parts, strict=True))
    return Quantiles(all_scores, levels, starts, strata, np.array([len(labels) / (len(labels) + 1)]))


def _calibrate_errors(
    model: TreeModel, tested: Examples, period: Array, kept: HeldOutRows, errors: Array, n_threads: int
) -> Calibration:
    noise, places = None, np.searchsorted(tested.rows, kept.rows)
    if len(errors) >= MIN_NOISE_ROWS and errors.any() and (folds := _noise_folds(tested.take(places))):
        trees, expected = _learn_noise(
            model, kept._replace(weight=truncated(kept.weight)), errors, folds, n_threads
        )
        noise, errors = Predictor(noise_model(model.schema, trees)) if trees else None, errors / expected
    scores, levels = _levels(_rounded_up(errors), kept.weight, period[places], MAX_SCORES)
    first = np.zeros(1, np.int64)
    return Calibration(Quantiles(scores, levels, first, first, levels[-1:]), noise)


def _rounded_up(errors: Array) -> Array:
    """By under 1%. Where the prediction is 0, an exact error would be its row's target."""
    fraction, exponent = np.frexp(errors)
    return np.asarray(np.ldexp(np.ceil(fraction * 256) / 256, exponent))


def _levels(scores: Array, weight: Array, period: Array, n_scores: int) -> tuple[Array, Array]:
    """Some of the scores, ascending, and for each the chance that a new one is no greater."""
    order, weight = np.argsort(scores, kind="stable"), truncated(weight)
    # The new row counts as one more, and might be the worst.
    levels = np.cumsum(weight[order]) / (weight.sum() + weight.mean())
    # Likewise a new period: its rows stand or fall together, and there are only a few to judge it by.
    for index in np.flatnonzero(np.bincount(period) >= MIN_STRATUM_ROWS) if period.any() else ():
        totals = np.cumsum(weight[order] * (period[order] == index))
        levels = np.minimum(levels, totals / totals[-1])
    from_top = np.arange(len(order))[::-1]
    is_kept = (from_top < N_TOP_SCORES) | (from_top % math.ceil(len(order) / n_scores) == 0)
    return scores[order][is_kept], levels[is_kept]


def _noise_folds(rows: Targets) -> list[Fold]:
    """Copies share their errors, and so in part do the rows of a group or a period."""
    n_folds = 2 if len(rows) > 4000 else 4
    if rows.time is not None:
        rows = replace(rows, group=periods(rows.time, n_folds), time=None)
    if rows.group is not None or rows.copies is not None:
        return k_fold(rows, n_folds, seed=0)
    part = np.random.default_rng(0).permutation(len(rows)) % n_folds
    return [Fold(np.flatnonzero(part != index), np.flatnonzero(part == index)) for index in range(n_folds)]


def _learn_noise(
    model: TreeModel, rows: HeldOutRows, errors: Array, folds: list[Fold], n_threads: int
) -> tuple[Trees | None, Array]:
    """The mean of a few small boosters; and each row's noise, by the one that did not learn from it."""
    problem, n_rows = _noise_problem(model, rows, errors, n_threads), len(errors)
    boosters = [Booster(problem, 1, fold.learn, [index]) for index, fold in enumerate(folds)]

    def loss(raw_scores: Array) -> float:
        return float(
            np.average(problem.loss.row_losses(raw_scores[None], problem.target), weights=rows.weight)
        )

    parts: list[Trees] = []
    best = np.zeros(n_rows)
    for _ in range(MAX_STAGES):
        raw_scores = np.zeros(n_rows)
        for booster, fold in zip(boosters, folds, strict=True):
            booster.advance(ROUNDS_PER_STAGE)
            raw_scores[fold.test] = booster.raw_scores[0, fold.test]
        if loss(raw_scores) > loss(best) - MIN_IMPROVEMENT:
            break
        best, parts = raw_scores, [part for booster in boosters for part in booster.parts]
    trees = join([part._replace(value=part.value / len(folds)) for part in parts]) if parts else None
    return trees, np.exp(best)


def _noise_problem(model: TreeModel, rows: HeldOutRows, errors: Array, n_threads: int) -> Problem:
    columns = np.ascontiguousarray(noise_features(rows.features, rows.predictions).T)
    n_levels = [  # with the code of unseen levels, if a row has it
        None if feature.levels is None else len(feature.levels) + int(len(feature.levels) in values)
        for feature, values in zip(model.schema.features, columns[:-1], strict=True)
    ]
    binned = bin_features(enumerate(columns), [*n_levels, None], len(errors), NOISE_BINS, n_threads)
    limits = TreeLimits(
        max_depth=None,
        max_leaves=NOISE_LEAVES,
        min_rows_split=2,
        min_rows_leaf=max(MIN_NOISE_LEAF_ROWS, len(errors) // 100),
        n_usable=len(columns),
        n_drawn=len(columns),
        monotone=np.zeros(len(columns)),
        is_symmetric=False,
        jitter=0.0,
    )
    sizes = (errors / np.average(errors, weights=rows.weight) + SMALLEST_ERROR) / (1 + SMALLEST_ERROR)
    return Problem(
        binned=binned,
        blocks=lay_out_blocks(binned, np.flatnonzero(~binned.features["is_wide"]), 1),
        limits=limits,
        params=NOISE,
        loss=Gamma.of(NOISE),
        target=sizes,
        weight=rows.weight / rows.weight.mean(),
        peers=ALONE,
    )
