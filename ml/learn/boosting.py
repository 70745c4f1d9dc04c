"""Gradient boosting: one plain booster of a given number of rounds, or else the recipe."""

import math
import time

from ml.learn.boost.booster import Booster, pose
from ml.learn.examples import Context, Examples, Fit
from ml.learn.params import BoostingParams
from ml.learn.recipe.fit import fit_recipe
from ml.model.model import Model
from ml.model.trees import join

CELLS_PER_REPORT = 2e8  # rows × features × trees
FIXED_COST_ROWS = 5000  # a tree on few rows costs about as much as one on this many more


def fit_boosting(examples: Examples, params: BoostingParams, context: Context) -> Fit:
    if params.n_estimators is None:
        return fit_recipe(examples, params, context)
    deadline = time.monotonic() + (params.time_limit or math.inf)
    problem = pose(examples, examples.bin(params, context.n_threads), params, context.n_threads)
    booster, loss = Booster(problem, context.n_threads), problem.loss
    cells_per_round = (
        (len(examples) + FIXED_COST_ROWS) * max(len(problem.codes.features), 16) * loss.n_outputs
    )
    stride = 1 if params.time_limit else math.ceil(CELLS_PER_REPORT / cells_per_round)
    while booster.n_rounds < params.n_estimators:
        booster.advance(min(stride, params.n_estimators - booster.n_rounds))
        context.report(booster.n_rounds / params.n_estimators)
        if time.monotonic() >= deadline:
            break
    model = Model(examples.schema, join(booster.parts), booster.base, loss.link, False, examples.classes)
    return Fit(model, {"n_estimators": booster.n_rounds, "loss": loss.name})
