"""Find out whether time matters: whether later rows are clearly harder to predict than shuffled ones."""

import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from woodlot.compute.jit import Array
from woodlot.evaluate.learner import Estimate
from woodlot.evaluate.validation import cross_predict
from woodlot.io.dates import to_seconds
from woodlot.io.zones import instants
from woodlot.learn.context import Context, no_progress
from woodlot.learn.dataset import truncated
from woodlot.learn.examples import Examples
from woodlot.learn.folds import N_FORWARD, Fold, cheap_folds, forward_folds, k_fold, sample
from woodlot.learn.params import BoostingParams
from woodlot.training.learners import BoostingLearner
from woodlot.training.plan import Plan
from woodlot.training.splits import fewest_folds
from woodlot.training.tuned import Tuned

# One quick booster decides for every algorithm.
PROBE = BoostingParams(n_estimators=50, learning_rate=0.15, max_leaf_nodes=16, min_samples_leaf=10)
MIN_ROWS, MAX_PROBE_ROWS, MAX_PROBE_CELLS = 60, 30_000, 3_000_000  # cells are rows × columns × outputs
MAX_DATES = 4
N_PROBED = 3  # the last forward folds, which on average learn from as many rows as three shuffled ones do
MAX_UNDATED = 1 / 3
CLEARLY_WORSE, STANDARD_ERRORS = 1.1, 3
ENOUGH_SHUFFLED = 1000  # held-out rows
PROBE_SHARE, SHUFFLED_SHARE = 0.1, 0.3  # of the work, and of a time limit
# A trend in age or seniority looks just like a trend in time, but new rows will not all be younger.
GENERATION = timedelta(days=20 * 365)
MOSTLY = 0.75
START_OF_AGE = re.compile(r"birth|(?<!s)hir(e|ing)|(?<![a-z])(dob|born)(?![a-z])", re.IGNORECASE)


def date_features(examples: Examples) -> list[str]:
    return [name for name in examples.columns if examples.table.types[name] == "datetime"]


def with_timeline(plan: Plan, context: Context) -> Plan:
    """If validation was left open, the rows are ordered by the date in which looking forward is hardest."""
    examples, validation, learner = plan.examples, plan.spec.validation, plan.learner
    is_open = validation.kind == "auto" and examples.group is None and examples.time is None
    names = date_features(examples)
    if not (is_open and names) or learner.init_model or learner.eval_set or len(examples) < MIN_ROWS:
        return plan
    own = replace(context.alone(), report=no_progress).at_most(context.budget.seconds * PROBE_SHARE)
    name = context.peers.once(lambda: _hardest_date(examples, names, own))
    return (
        replace(plan, examples=replace(examples, time=_ranks(examples, name)), timeline=name)
        if name
        else plan
    )


def shuffled_estimate(plan: Plan, context: Context) -> Estimate | None:
    """Each fold makes its choices by looking forward, so that the scores are true of the stored model."""
    spec, learner = plan.spec, plan.learner
    folds = fewest_folds(cheap_folds(replace(plan.examples, time=None), learner.seed), ENOUGH_SHUFFLED)
    tuned = Tuned(learner, spec.tune, spec.validation, is_nested=True) if spec.tune else learner
    return cross_predict(tuned, plan.examples, folds, context) if folds else None


def _hardest_date(examples: Examples, names: list[str], context: Context) -> str | None:
    n_rows = MAX_PROBE_CELLS // (len(examples.columns) * examples.task.n_outputs)
    some = examples.take(sample(len(examples), min(MAX_PROBE_ROWS, max(n_rows, MAX_PROBE_ROWS // 10))))
    ranks = {name: _ranks(some, name) for name in names if _may_be_timeline(_dates(examples, name))}
    ranks = {name: own for name, own in ranks.items() if own.max() > N_FORWARD}
    if not ranks:
        return None
    shuffled, ratios = _errors(some, k_fold(some, N_PROBED, seed=0), context), {}
    for name in sorted(ranks, key=lambda name: not _is_in_order(ranks[name][ranks[name] > 0]))[:MAX_DATES]:
        forward = _errors(some, forward_folds(replace(some, time=ranks[name]))[-N_PROBED:], context)
        ratios[name] = _ratio(forward, shuffled, some)
    hardest = max(ratios, key=ratios.__getitem__)
    return hardest if ratios[hardest] > CLEARLY_WORSE else None


def _dates(examples: Examples, name: str) -> pl.Series:
    return instants(next(examples.table.series([name], examples.rows)))


def _ranks(examples: Examples, name: str) -> Array:
    """Rows without a date come first, so that they are only ever learnt from."""
    return _dates(examples, name).rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _may_be_timeline(dates: pl.Series) -> bool:
    """Births and hirings come in no order and at no fixed interval, and mostly over decades."""
    seconds = to_seconds(dates.drop_nulls())
    distinct, counts = np.unique(seconds, return_counts=True)
    if len(distinct) < 2 or dates.null_count() >= MAX_UNDATED * len(dates):
        return False
    is_regular = _are_alike(np.diff(distinct)) and _are_alike(counts)
    is_lifelong = np.ptp(distinct) >= GENERATION.total_seconds() and not is_regular
    return _is_in_order(seconds) or not (is_lifelong or START_OF_AGE.search(dates.name))


def _is_in_order(times: Array) -> bool:
    """Either way, and perhaps starting again for each shop or city."""
    steps = np.sign(np.diff(times))
    return bool(abs(steps.sum()) >= MOSTLY * np.count_nonzero(steps))


def _are_alike(values: Array) -> bool:
    """To a tenth, as the lengths of months are."""
    return bool(np.isclose(values, np.median(values), rtol=0.1).mean() >= MOSTLY)


def _errors(examples: Examples, folds: list[Fold], context: Context) -> Array:
    """Each row's absolute error, or the probability given to wrong classes. NaN if it was not held out."""
    errors = np.full(len(examples), np.nan)
    for rows, predictions in cross_predict(BoostingLearner(PROBE), examples, folds, context).held_out:
        if examples.task.n_classes:
            errors[rows] = 1 - predictions[np.arange(len(rows)), examples.target[rows].astype(np.intp)]
        else:
            errors[rows] = np.abs(predictions - examples.target[rows])
    return errors


def _ratio(forward: Array, shuffled: Array, examples: Examples) -> float:
    """Of the mean errors on the same rows; but 1 if chance could explain their difference."""
    rows = np.flatnonzero(~np.isnan(forward + shuffled))
    weight = np.ones(len(rows)) if examples.weight is None else truncated(examples.weight[rows])
    forward, shuffled = forward[rows] * weight, shuffled[rows] * weight
    # Copies are one observation.
    excess = (
        forward - shuffled
        if examples.copies is None
        else np.bincount(examples.copies[rows], forward - shuffled)
    )
    if excess.sum() <= STANDARD_ERRORS * np.sqrt((excess**2).sum()):
        return 1.0
    return float(forward.sum() / shuffled.sum()) if shuffled.any() else np.inf
