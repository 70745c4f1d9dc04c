"""Train what a request asks for on all its rows, and measure it on rows that were held out."""

from dataclasses import dataclass, replace
from typing import Any

from ml.assess.curve import thin_curve
from ml.assess.metrics import Loss, Metrics, Outcomes, loss_of, mean_loss, score
from ml.assess.tuning import Changes, Trial, Tuning, best_index, changed, search
from ml.assess.validation import Estimate, cross_predict, keep_held_out, outcomes_of, report_estimate
from ml.errors import Notice
from ml.learn.boosting import fit_boosting
from ml.learn.examples import Context, Examples, Fit, Progress, unwatched
from ml.learn.forest import fit_forest
from ml.learn.params import BaggingParams, TreeParams
from ml.learn.tree import fit_tree
from ml.model.model import Model
from ml.table.table import Table
from ml.training.findings import Findings
from ml.training.notices import model_notices
from ml.training.plan import plan_training
from ml.training.spec import AnyParams, Spec
from ml.training.splits import choose_folds, estimates_itself, fewest_folds, folds_at_once


@dataclass(frozen=True)
class Trained:
    model: Model
    params: dict[str, Any]  # the values really used
    findings: Findings
    notices: list[Notice]

    @property
    def metrics(self) -> Metrics | None:
        return self.findings.report.metrics if self.findings.report else None


def train(table: Table, spec: Spec, n_threads: int, report: Progress = unwatched) -> Trained:
    """Each fold repeats the whole of the learning, tuning included, so no choice can flatter the metrics."""
    plan = plan_training(table, spec)
    examples, validation, context = plan.examples, spec.validation, Context(n_threads, report)
    is_own = spec.tune is None and estimates_itself(validation, spec.params, examples)
    folds = [] if is_own else choose_folds(validation, examples, spec.params.random_state, bool(spec.tune))
    share = len(folds) / (len(folds) + 1)
    estimate = cross_predict(
        lambda some, stage: _learn(spec, some, stage, is_fold=True)[0].model,
        examples,
        folds,
        context.stage(0, share),
        traces=True,
        at_once=folds_at_once(spec.params, examples, n_threads),
    )
    # A tree's own estimate also gives its pruning path its errors.
    wants_estimate = is_own or (spec.algorithm == "tree" and validation.method != "none")
    final, params, tuning = _learn(spec, examples, context.stage(share, 1), wants_estimate)
    if is_own and final.held_out:
        curve = thin_curve(final.model, final.loss_curve)
        estimate = Estimate(final.held_out, curve, isinstance(params, BaggingParams))

    findings = Findings(tuning=tuning, pruning_path=final.pruning_path)
    notices = plan.notices + model_notices(final.model, examples)
    if estimate.held_out:
        held_out = keep_held_out(final.model, examples, estimate)
        findings = replace(findings, report=report_estimate(examples, estimate), held_out=held_out)
    elif validation.method != "none":
        notices.append(Notice("no_metrics", "There are too few rows to hold any out and measure the model."))
    return Trained(final.model, params.model_dump() | final.chosen, findings, notices)


def fit(examples: Examples, params: AnyParams, context: Context) -> Fit:
    if isinstance(params, TreeParams):
        return fit_tree(examples, params, context)
    if isinstance(params, BaggingParams):
        return fit_forest(examples, params, context)
    return fit_boosting(examples, params, context)


def _learn(
    spec: Spec, examples: Examples, context: Context, wants_estimate: bool = False, is_fold: bool = False
) -> tuple[Fit, AnyParams, Tuning | None]:
    params, tuning = spec.params, None
    if spec.tune:
        n_steps, loss = spec.tune.n_trials + 1, loss_of(examples.classes, spec.algorithm != "boosting")

        def run(index: int, changes: Changes) -> Trial:
            stage = context.stage(index / n_steps, (index + 1) / n_steps)
            return _run_trial(spec, changes, loss, examples, stage, is_fold)

        trials = search(spec.tune, params, run)
        tuning = Tuning(loss=loss, best=best_index(trials), trials=trials)
        params, context = changed(params, trials[tuning.best].params), context.stage(1 - 1 / n_steps, 1)
    return fit(examples, params, replace(context, wants_estimate=wants_estimate)), params, tuning


def _run_trial(
    spec: Spec, changes: Changes, loss: Loss, examples: Examples, context: Context, is_fold: bool
) -> Trial:
    params, validation = changed(spec.params, changes), spec.validation.for_trials()
    if estimates_itself(validation, params, examples):
        held_out = fit(examples, params, replace(context, wants_estimate=True)).held_out
    else:
        folds = choose_folds(validation, examples, spec.params.random_state)
        held_out = cross_predict(
            lambda some, stage: fit(some, params, stage).model,
            examples,
            fewest_folds(folds) if is_fold else folds,
            context,
            traces=False,
            at_once=folds_at_once(params, examples, context.n_threads),
        ).held_out
    if not held_out:
        return Trial(params=changes, loss=None, scores=None)
    # The request's class weights say which errors matter, so they count in the choice.
    weighted, plain = (
        Outcomes.join(outcomes_of(examples, held_out, weight))
        for weight in (examples.fitting_weight(spec.params), examples.weight)
    )
    return Trial(params=changes, loss=mean_loss(loss, weighted), scores=score(plain))
