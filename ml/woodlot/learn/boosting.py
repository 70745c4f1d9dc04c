"""One plain booster, which may continue a model or stop early."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array
from woodlot.learn.boost.booster import Booster, Snapshot, make_problem
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset, Targets
from woodlot.learn.fit import Fit, HeldOut
from woodlot.learn.folds import k_fold
from woodlot.learn.params import MAX_TREES, BoostingParams
from woodlot.learn.stopping import EarlyStopper, Scorer
from woodlot.predict.links import to_predictions
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees, join

CELLS_PER_REPORT = 2e8  # rows × features × trees
CELLS_PER_CLOCK_READING = 2e6
FIXED_COST_ROWS = 5000  # a tree on few rows costs about as much as one on this many more
MAX_EARLY_STOPPING_ROUNDS = 10_000
PATIENCE = 50
EVAL_FOLDS = 5  # each is scored at the round that the others favour, so that stopping does not flatter it


class EvalSet(NamedTuple):
    """Rows to stop early by."""

    targets: Targets
    matrix: Array  # encoded by the dataset's schema
    patience: int


class FitOptions(NamedTuple):
    init_model: TreeModel | None = None  # to add rounds to; the dataset has its schema and classes
    init_scores: Array | None = None  # its raw scores of this machine's rows
    eval_set: EvalSet | None = None


def rounds_of(model: TreeModel | None) -> int:
    return model.n_trees // len(model.base) if model else 0


def fit_booster(data: Dataset, params: BoostingParams, context: Context, options: FitOptions) -> Fit:
    (start, init_scores, eval_set), after = options, None
    if start and init_scores is not None:
        after = Snapshot(start.base, [start.trees.unpacked()], rounds_of(start), init_scores)
    problem = make_problem(data, params, context, has_fixed_limits=True)
    booster, loss = Booster(problem, context.n_threads, after=after), problem.loss

    def model_of(parts: list[Trees]) -> TreeModel:
        if start:  # Its extras describe its own errors, and not those of the new model.
            return replace(start, trees=join(parts), extras={})
        return TreeModel(data.schema, join(parts), booster.base, loss.link, False, data.task.classes)

    if eval_set:
        return _advance_while_better(booster, eval_set, model_of, context)
    _advance(booster, params.n_estimators or 0, context)
    return Fit(model_of(booster.parts), {"n_estimators": booster.n_rounds, "loss": loss.name})


def _advance(booster: Booster, n_rounds: int, context: Context) -> None:
    problem = booster.problem
    cells_per_tree = (len(problem.target) + FIXED_COST_ROWS) * max(len(problem.binned.features), 16)
    cells = CELLS_PER_REPORT if context.budget.deadline == math.inf else CELLS_PER_CLOCK_READING
    stride = math.ceil(cells / cells_per_tree / problem.loss.n_outputs)
    for n_done in range(0, n_rounds, stride):
        booster.advance(min(stride, n_rounds - n_done))
        context.report(min(1, (n_done + stride) / n_rounds))
        if context.budget.is_spent:
            break


def _advance_while_better(
    booster: Booster, eval_set: EvalSet, model_of: Callable[[list[Trees]], TreeModel], context: Context
) -> Fit:
    """Keep the trees up to the best round. For a continued model, that may be the last one it came with."""
    (targets, matrix, patience), params, loss = eval_set, booster.problem.params, booster.problem.loss
    folds = k_fold(targets, EVAL_FOLDS, seed=0)
    stopper = EarlyStopper(Scorer(loss, targets.target, targets.scoring_weight(params), folds, context.peers))
    raw_scores = np.zeros((loss.n_outputs, len(targets)))

    def add(parts: list[Trees]) -> bool:
        latest = model_of(parts)
        latest = replace(latest, base=np.zeros_like(latest.base)) if stopper.curve else latest
        raw_scores[:] += Predictor(latest).raw_scores(matrix, context.n_threads)
        return stopper.update(booster.n_rounds, [raw_scores.take(fold.test, axis=1) for fold in folds])

    room = MAX_TREES // loss.n_outputs - booster.n_rounds
    n_rounds, n_kept = params.n_estimators or min(MAX_EARLY_STOPPING_ROUNDS, room), len(booster.parts)
    if booster.parts:
        add(booster.parts)
    for n_done in range(1, n_rounds + 1):
        n_seen = len(booster.parts)
        booster.advance(1)
        if add(booster.parts[n_seen:]):
            n_kept = len(booster.parts)
        # The end is not known, so progress approaches it.
        point = booster.n_rounds, stopper.curve[booster.n_rounds]
        context.report(n_done / min(n_rounds, n_done + 4 * patience), point)
        if booster.n_rounds - stopper.best_rounds >= patience or context.budget.is_spent:
            break
    predictions = to_predictions(np.concatenate(stopper.scores, axis=1), loss.link, targets.task.classes)
    held_out = HeldOut(np.concatenate([fold.test for fold in folds]), predictions)
    chosen = {"n_estimators": stopper.best_rounds, "loss": loss.name}
    return Fit(model_of(booster.parts[:n_kept]), chosen, [held_out], loss_curve=stopper.loss_curve())
