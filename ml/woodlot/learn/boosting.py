"""Gradient boosting: one plain booster, which may continue a model or stop early, or the auto ensemble."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from woodlot.learn.boost.booster import Booster, Snapshot, make_problem
from woodlot.learn.examples import Context, Examples, Fit
from woodlot.learn.extremes import fit_despite_extremes
from woodlot.learn.params import MAX_TREES, BoostingParams
from woodlot.learn.stopping import EvalSet, encode
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees, join

CELLS_PER_REPORT = 2e8  # rows × features × trees
CELLS_PER_CLOCK_READING = 2e6
FIXED_COST_ROWS = 5000  # a tree on few rows costs about as much as one on this many more
MAX_EARLY_STOPPING_ROUNDS = 10_000
PATIENCE = 50


@dataclass(frozen=True)
class FitOptions:
    """What a caller may give a booster beside its rows."""

    init_model: TreeModel | None = None  # to add rounds to; the examples must have its schema and classes
    eval_set: Examples | None = None  # rows to stop early by
    patience: int = PATIENCE

    @property
    def n_rounds_before(self) -> int:
        return self.init_model.n_trees // len(self.init_model.base) if self.init_model else 0


NO_OPTIONS = FitOptions()


def fit_boosting(
    examples: Examples, params: BoostingParams, context: Context, options: FitOptions = NO_OPTIONS
) -> Fit:
    peers = examples.peers
    if params.max_bins == "exact" and peers.size > 1:  # Its histograms would be as large as the table.
        own = replace(options, eval_set=options.eval_set and options.eval_set.alone())
        return peers.once(lambda: fit_boosting(examples.alone(), params, context, own))
    if params.n_estimators is None and options.eval_set is None:
        return fit_despite_extremes(examples, params, context)
    params = params.resolved()
    deadline, n_threads = peers.now() + (params.time_limit or math.inf), context.n_threads
    problem = make_problem(
        examples, examples.bin(params, n_threads), params, n_threads, has_fixed_limits=True
    )
    start, after = options.init_model, None
    if start:
        own_rows = examples.take(np.arange(len(examples))[problem.own_rows])
        raw_scores = Predictor(start).raw_scores(encode(start.schema, own_rows), n_threads)
        after = Snapshot(start.base, [start.trees], options.n_rounds_before, raw_scores)
    booster, loss = Booster(problem, n_threads, after=after), problem.loss

    def model_of(parts: list[Trees]) -> TreeModel:
        if start:  # Its extras describe its own errors, and not those of the new model.
            return replace(start, trees=join(parts), extras={})
        return TreeModel(examples.schema, join(parts), booster.base, loss.link, False, examples.classes)

    if options.eval_set is None:
        _advance(booster, params.n_estimators or 0, context, deadline)
        return Fit(model_of(booster.parts), {"n_estimators": booster.n_rounds, "loss": loss.name})
    eval_set = EvalSet(
        examples.schema, options.eval_set, loss, options.eval_set.fitting_weight(params), n_threads
    )
    parts = _advance_while_better(booster, eval_set, model_of, options.patience, context, deadline)
    chosen = {"n_estimators": eval_set.best_rounds, "loss": loss.name}
    return Fit(model_of(parts), chosen, [eval_set.held_out()], loss_curve=eval_set.loss_curve())


def _advance(booster: Booster, n_rounds: int, context: Context, deadline: float) -> None:
    problem = booster.problem
    cells_per_tree = (len(problem.target) + FIXED_COST_ROWS) * max(len(problem.binned.features), 16)
    cells = CELLS_PER_REPORT if deadline == math.inf else CELLS_PER_CLOCK_READING
    stride = math.ceil(cells / cells_per_tree / problem.loss.n_outputs)
    for n_done in range(0, n_rounds, stride):
        booster.advance(min(stride, n_rounds - n_done))
        context.report(min(1, (n_done + stride) / n_rounds))
        if problem.peers.now() >= deadline:
            break


def _advance_while_better(
    booster: Booster,
    eval_set: EvalSet,
    model_of: Callable[[list[Trees]], TreeModel],
    patience: int,
    context: Context,
    deadline: float,
) -> list[Trees]:
    """The trees up to the best round. For a continued model, that may be the last one that it came with."""
    room = MAX_TREES // booster.problem.loss.n_outputs - booster.n_rounds
    n_rounds = booster.problem.params.n_estimators or min(MAX_EARLY_STOPPING_ROUNDS, room)
    n_kept = len(booster.parts)
    if booster.parts:
        eval_set.add(model_of(booster.parts), booster.n_rounds)
    for n_done in range(1, n_rounds + 1):
        n_seen = len(booster.parts)
        booster.advance(1)
        eval_set.add(model_of(booster.parts[n_seen:]), booster.n_rounds)
        if eval_set.best_rounds == booster.n_rounds:
            n_kept = len(booster.parts)
        # The end is not known, so progress approaches it.
        point = booster.n_rounds, eval_set.curve[booster.n_rounds]
        context.report(n_done / min(n_rounds, n_done + 4 * patience), point)
        if booster.n_rounds - eval_set.best_rounds >= patience or booster.problem.peers.now() >= deadline:
            break
    return booster.parts[:n_kept]
