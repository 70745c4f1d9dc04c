"""Train what a request asks for on all its rows, and measure it on rows that were held out."""

from dataclasses import dataclass, replace
from typing import Any

from woodlot.compute.peers import ALONE, Peers
from woodlot.errors import WarningMessage
from woodlot.evaluate.calibration import calibrate, calibrate_later
from woodlot.evaluate.intervals import Calibration
from woodlot.evaluate.learner import Estimate, Fitted, Learner
from woodlot.evaluate.metrics import Metrics, Outcomes, score
from woodlot.evaluate.overlap import LearntRows
from woodlot.evaluate.validation import (
    HeldOutRows,
    count_turns,
    cross_predict,
    keep_held_out,
    outcomes_of,
    report_estimate,
)
from woodlot.io.table import Table
from woodlot.learn.budget import UNLIMITED
from woodlot.learn.context import Context, Progress, no_progress
from woodlot.training.findings import Findings
from woodlot.training.plan import NO_SOURCES, Plan, Sources, plan_training
from woodlot.training.repeats import learnt_rows, with_copies_marked
from woodlot.training.spec import Spec
from woodlot.training.splits import choose_folds, estimates_itself
from woodlot.training.timeline import SHUFFLED_SHARE, date_features, shuffled_estimate, with_timeline
from woodlot.training.tuned import Tuned
from woodlot.training.warnings import metrics_warnings, model_warnings
from woodlot.trees.model import TreeModel


@dataclass(frozen=True)
class Trained:
    model: TreeModel
    params: dict[str, Any]  # the values really used
    findings: Findings
    warnings: list[WarningMessage]
    learnt: LearntRows | None = None  # without those of a model that it continues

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
    remembers_rows: bool = True,
) -> Trained:
    budget = UNLIMITED.limited(getattr(spec.params, "time_limit", None), peers)
    plan, context = plan_training(table, spec, sources, peers), Context(n_threads, report, peers, budget)
    table.preload(plan.examples.columns)
    plan = with_timeline(with_copies_marked(plan, peers), context)
    examples, shuffled = plan.examples, None
    if plan.timeline:
        own = context.stage(0, SHUFFLED_SHARE).at_most(budget.seconds * SHUFFLED_SHARE)
        shuffled, context = shuffled_estimate(plan, own), context.stage(SHUFFLED_SHARE, 1)
    if spec.tune is None and estimates_itself(spec.validation, plan.learner, examples):
        fitted = plan.learner.fit(examples, replace(context, wants_estimate=True))
    else:
        fitted = _cross_validate_and_fit(plan, context)

    model, estimate = fitted.model, fitted.estimate
    findings = Findings(tuning=fitted.tuning, pruning_path=fitted.pruning_path)
    warnings = [*plan.warnings, *model_warnings(model, examples, peers), *fitted.warnings]
    if estimate.held_out:
        held_out = keep_held_out(model, examples, estimate, peers)
        scored = report_estimate(examples, estimate, plan.learner.objective)
        if shuffled:
            outcomes = Outcomes.join(outcomes_of(examples, shuffled.held_out, examples.truncated_weight))
            scores = {"shuffled": score(outcomes, plan.learner.objective)}
            scored.metrics = scored.metrics.model_copy(update=scores)
        findings = replace(findings, report=scored, held_out=held_out)
        model = replace(model, extras=_calibrate(model, plan, estimate, held_out, shuffled, context).extras())
    learnt = peers.once(lambda: learnt_rows(plan, model.schema)) if remembers_rows else None
    return Trained(model, fitted.params, findings, warnings + metrics_warnings(plan, estimate), learnt)


def _calibrate(
    model: TreeModel,
    plan: Plan,
    estimate: Estimate,
    kept: HeldOutRows,
    shuffled: Estimate | None,
    context: Context,
) -> Calibration:
    examples, n_threads = plan.examples, context.n_threads
    if shuffled:  # Its folds did not look forward, as rows within the training dates do not.
        unordered = replace(examples, time=None)
        own = keep_held_out(model, unordered, shuffled, context.peers)
        calibration = calibrate(model, unordered, shuffled, own, n_threads)
    else:
        calibration = calibrate(model, examples, estimate, kept, n_threads)
    date = plan.timeline or plan.spec.validation.time
    if date is None or date not in date_features(examples) or estimate.eval_set:
        return calibration
    return replace(calibration, later=calibrate_later(model, examples, estimate, kept, date, n_threads))


def _cross_validate_and_fit(plan: Plan, context: Context) -> Fitted:
    """Each fold repeats the whole of the learning, tuning included, so no choice can flatter the metrics."""
    spec, examples, learner, folds = plan.spec, plan.examples, plan.learner, []
    # A continued model may have learnt from any of these rows, so only the caller can ask to hold some out.
    if not (learner.init_model and spec.validation.kind == "auto"):
        folds = choose_folds(spec.validation, examples, learner.seed, is_tuned=bool(spec.tune))

    def tuned(is_nested: bool) -> Learner:
        return Tuned(learner, spec.tune, spec.validation.for_trials(), is_nested) if spec.tune else learner

    n_turns, share = count_turns(learner, examples, folds, context), len(folds) / (len(folds) + 1)
    seconds = context.budget.seconds / (n_turns + 1)
    in_folds = context.stage(0, share).at_most(seconds * max(1, n_turns))
    estimate = cross_predict(tuned(is_nested=True), examples, folds, in_folds, traces=True)
    final = replace(
        context.stage(share, 1),
        budget=context.budget.at_least(seconds / 2),  # Folds that overran must leave the model some time.
        wants_estimate=learner.has_pruning_path and spec.validation.method != "none",  # for the path's errors
    )
    return replace(tuned(is_nested=False).fit(examples, final), estimate=estimate)
