"""Train what a request asks for on all its rows, and measure it on rows that were held out."""

import math
from dataclasses import dataclass, replace
from typing import Any

from woodlot.compute.peers import ALONE, Peers
from woodlot.errors import WarningMessage
from woodlot.evaluate.calibration import calibrated
from woodlot.evaluate.curve import thin_curve
from woodlot.evaluate.metrics import Metrics, Outcomes, loss_of, mean_loss, score
from woodlot.evaluate.objective import mean_objective, objective_of
from woodlot.evaluate.tuning import Changes, Trial, Tuning, best_index, search
from woodlot.evaluate.validation import Estimate, cross_predict, keep_held_out, outcomes_of, report_estimate
from woodlot.io.table import Table
from woodlot.learn.boosting import FitOptions, fit_boosting
from woodlot.learn.examples import Context, Examples, Fit, Progress, no_progress
from woodlot.learn.forest import fit_forest
from woodlot.learn.params import BaggingParams, TreeParams
from woodlot.learn.tree import fit_tree
from woodlot.training.budget import Budget
from woodlot.training.findings import Findings
from woodlot.training.plan import NO_SOURCES, Plan, Sources, plan_training
from woodlot.training.spec import AnyParams, Spec
from woodlot.training.splits import choose_folds, estimates_itself, fewest_folds, folds_at_once, works_apart
from woodlot.training.warnings import metrics_warnings, model_warnings, time_warnings
from woodlot.trees.model import TreeModel

MAX_SEARCH_SHARE = 0.75  # of a time limit
TRIALS_TO_SHARE_TIME = 10  # a few that get far say more than many that are cut off after their first rounds


@dataclass(frozen=True)
class Trained:
    model: TreeModel
    params: dict[str, Any]  # the values really used
    findings: Findings
    warnings: list[WarningMessage]

    @property
    def metrics(self) -> Metrics | None:
        return self.findings.report.metrics if self.findings.report else None


def train(
    table: Table,
    spec: Spec,
    n_threads: int,
    report: Progress = no_progress,
    sources: Sources = NO_SOURCES,
    peers: Peers = ALONE,
) -> Trained:
    """Each fold repeats the whole of the learning, tuning included, so no choice can flatter the metrics."""
    budget, plan = Budget.of(spec.params, peers), plan_training(table, spec, sources, peers)
    spec, examples, options, context = plan.spec, plan.examples, plan.options, Context(n_threads, report)
    table.preload(examples.columns)
    validation, folds = spec.validation, []
    is_own = spec.tune is None and estimates_itself(validation, spec.params, examples, options)
    # A continued model may have learnt from any of these rows, so only the caller can ask to hold some out.
    is_doubtful = options.init_model is not None and validation.kind == "auto" and not is_own
    if not (is_own or is_doubtful):
        folds = choose_folds(validation, examples, spec.params.resolved().random_state, bool(spec.tune))
    share, at_once = len(folds) / (len(folds) + 1), folds_at_once(spec.params, examples, n_threads)
    seconds = budget.seconds / (math.ceil(len(folds) / at_once) + 1)
    estimate = cross_predict(
        lambda some, stage: _learn(plan, some, stage, budget.at_most(seconds), is_fold=True)[0].model,
        examples,
        folds,
        context.stage(0, share),
        traces=True,
        at_once=at_once,
        apart=works_apart(spec.params),
    )
    # A tree's own estimate also gives its pruning path its errors.
    wants_estimate = is_own or (spec.algorithm == "tree" and validation.method != "none")
    budget = budget.at_least(seconds / 2)  # Folds that overran must not leave the model itself with nothing.
    final, params, tuning = _learn(plan, examples, context.stage(share, 1), budget, wants_estimate)
    if is_own and final.held_out:
        curve = thin_curve(final.model, final.loss_curve)
        estimate = Estimate(final.held_out, curve, isinstance(params, BaggingParams), options.eval_set)

    model, findings = final.model, Findings(tuning=tuning, pruning_path=final.pruning_path)
    used = params.resolved().model_dump() | final.chosen | params.model_dump(include={"time_limit"})
    warnings = plan.warnings + model_warnings(model, examples) + time_warnings(plan, params, used, tuning)
    if estimate.held_out:
        held_out = keep_held_out(model, examples, estimate)
        scored = report_estimate(examples, estimate, objective_of(spec.params))
        findings = replace(findings, report=scored, held_out=held_out)
        model = calibrated(model, held_out, n_threads)
    return Trained(model, used, findings, warnings + metrics_warnings(plan, estimate))


def fit(examples: Examples, params: AnyParams, options: FitOptions, budget: Budget, context: Context) -> Fit:
    if isinstance(params, TreeParams):
        return fit_tree(examples, params.resolved(), context)
    if isinstance(params, BaggingParams):
        return fit_forest(examples, params.resolved(), context)
    return fit_boosting(examples, budget.bind(params), context, options)


def _learn(
    plan: Plan,
    examples: Examples,
    context: Context,
    budget: Budget,
    wants_estimate: bool = False,
    is_fold: bool = False,
) -> tuple[Fit, AnyParams, Tuning | None]:
    spec, params, tuning = plan.spec, plan.spec.params, None
    if spec.tune:
        n_trials, trials = spec.tune.n_trials, []
        searching = budget.at_most(budget.seconds * min(n_trials / (n_trials + 1), MAX_SEARCH_SHARE))
        seconds, reserved = searching.seconds / min(n_trials, TRIALS_TO_SHARE_TIME), budget.seconds / 8
        apart = works_apart(params) and spec.tune.grid is not None
        tried, peers_for_map = (examples.alone(), examples.peers) if apart else (examples, ALONE)

        def run(index: int, changes: Changes) -> Trial:
            stage = context.stage(index / (n_trials + 1), (index + 1) / (n_trials + 1))
            # Different CPUs may round a suggestion or a loss differently, and must not then part ways.
            agreed = tried.peers.once(lambda: changes)
            trial = _run_trial(plan, agreed, tried, stage, searching.at_most(seconds), is_fold)
            return tried.peers.once(lambda: trial)

        for trial in search(spec.tune, params, run, peers_for_map):
            trials.append(trial)
            if searching.is_spent:
                break
        objective = objective_of(params)
        loss = objective.name if objective else loss_of(examples.classes, spec.algorithm != "boosting")
        tuning = Tuning.model_validate({"loss": loss, "best": best_index(trials), "trials": trials})
        params = params.changed(trials[tuning.best].params)
        context, budget = context.stage(n_trials / (n_trials + 1), 1), budget.at_least(reserved)
    context = replace(context, wants_estimate=wants_estimate)
    return fit(examples, params, plan.options, budget, context), params, tuning


def _run_trial(
    plan: Plan, changes: Changes, examples: Examples, context: Context, budget: Budget, is_fold: bool
) -> Trial:
    spec, options, tested = plan.spec, plan.options, examples
    params, validation = spec.params.changed(changes), spec.validation.for_trials()
    if estimates_itself(validation, params, examples, options):
        held_out = fit(examples, params, options, budget, replace(context, wants_estimate=True)).held_out
        tested = options.eval_set or examples
    else:
        folds = choose_folds(validation, examples, spec.params.resolved().random_state)
        folds = fewest_folds(folds) if is_fold else folds
        at_once = folds_at_once(params, examples, context.n_threads)
        seconds = budget.seconds / max(1, math.ceil(len(folds) / at_once))
        held_out = cross_predict(
            lambda some, stage: fit(some, params, options, budget.at_most(seconds), stage).model,
            examples,
            folds,
            context,
            traces=False,
            at_once=at_once,
            apart=works_apart(params),
        ).held_out
    if not held_out:
        return Trial(params=changes, loss=None, scores=None)
    # The request's class weights say which errors matter, so they count in the choice.
    weighted, plain = (
        Outcomes.join(outcomes_of(tested, held_out, weight))
        for weight in (tested.fitting_weight(spec.params), tested.weight)
    )
    # All trials are scored by the request's own loss, even where the grid varies theirs.
    if objective := objective_of(spec.params):
        return Trial(
            params=changes, loss=mean_objective(objective, *weighted), scores=score(plain, objective)
        )
    loss = mean_loss(loss_of(examples.classes, spec.algorithm != "boosting"), weighted)
    return Trial(params=changes, loss=loss, scores=score(plain))
