"""Learn from held-out rows how wrong a model tends to be, and where. Nothing that is kept holds a row."""

import math
from dataclasses import replace

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import ALONE
from woodlot.evaluate.intervals import Calibration, noise_features, noise_model
from woodlot.evaluate.validation import HeldOutRows
from woodlot.grow.binning import bin_features
from woodlot.grow.blocks import lay_out_blocks
from woodlot.grow.grower import TreeLimits
from woodlot.learn.boost.booster import Booster
from woodlot.learn.boost.builder import Problem
from woodlot.learn.boost.losses import Gamma
from woodlot.learn.params import BoostingParams
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees, join

MAX_SCORES, N_TOP_SCORES = 1000, 50  # evenly spaced; and beside them the greatest, for the highest coverages
MIN_NOISE_ROWS = 100  # fewer cannot tell where the noise is
SMALLEST_ERROR = 0.05  # of the mean error; it is added to each, so that no place is taken to have no noise
# The gamma loss of an error's size is the likelihood of Laplace noise.
NOISE = BoostingParams(init="zero", learning_rate=0.15, l2_regularization=10.0, subsample=0.8).resolved()
NOISE_BINS, NOISE_LEAVES, MIN_NOISE_LEAF_ROWS = 32, 8, 20
MAX_STAGES, ROUNDS_PER_STAGE = 10, 4
MIN_IMPROVEMENT = 0.002  # in a stage; it is about the share by which intervals narrow


def calibrated(model: TreeModel, rows: HeldOutRows, n_threads: int) -> TreeModel:
    noise = None
    if model.classes:
        scores = -rows.predictions[np.arange(len(rows.target)), rows.target.astype(np.intp)].clip(0, 1)
    else:
        scores = np.abs(rows.target - rows.predictions)
        if len(scores) >= MIN_NOISE_ROWS and scores.any():
            trees, expected = _learn_noise(model, rows, scores, n_threads)
            noise = Predictor(noise_model(model.schema, trees)) if trees else None
            scores /= expected
    order = np.argsort(scores, kind="stable")
    # The new row counts as one more, and might be the worst.
    coverages = np.cumsum(rows.weight[order]) / (rows.weight.sum() + rows.weight.mean())
    from_top = np.arange(len(order))[::-1]
    is_kept = (from_top < N_TOP_SCORES) | (from_top % math.ceil(len(order) / MAX_SCORES) == 0)
    return replace(model, extras=Calibration(scores[order][is_kept], coverages[is_kept], noise).extras())


def _learn_noise(
    model: TreeModel, rows: HeldOutRows, errors: Array, n_threads: int
) -> tuple[Trees | None, Array]:
    """The mean of a few small boosters; and each row's noise, by the one that did not learn from it."""
    problem, n_rows = _noise_problem(model, rows, errors, n_threads), len(errors)
    n_folds = 2 if n_rows > 4000 else 4
    fold = np.random.default_rng(0).permutation(n_rows) % n_folds
    boosters = [Booster(problem, 1, np.flatnonzero(fold != k), [k]) for k in range(n_folds)]

    def loss(raw_scores: Array) -> float:
        return float(
            np.average(problem.loss.row_losses(raw_scores[None], problem.target), weights=rows.weight)
        )

    parts: list[Trees] = []
    best = np.zeros(n_rows)
    for _ in range(MAX_STAGES):
        for booster in boosters:
            booster.advance(ROUNDS_PER_STAGE)
        raw_scores = np.choose(fold, [booster.raw_scores[0] for booster in boosters])
        if loss(raw_scores) > loss(best) - MIN_IMPROVEMENT:
            break
        best, parts = raw_scores, [part for booster in boosters for part in booster.parts]
    trees = join([part._replace(value=part.value / n_folds) for part in parts]) if parts else None
    return trees, np.exp(best)


def _noise_problem(model: TreeModel, rows: HeldOutRows, errors: Array, n_threads: int) -> Problem:
    columns = np.ascontiguousarray(noise_features(rows.features, rows.predictions).T)
    n_levels = [None if feature.levels is None else len(feature.levels) for feature in model.schema.features]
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
