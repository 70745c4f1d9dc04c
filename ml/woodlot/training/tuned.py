"""A learner that searches for its parameters before it fits."""

from dataclasses import dataclass, replace

from woodlot.compute.peers import ALONE
from woodlot.evaluate.learner import Fitted, Placement
from woodlot.evaluate.metrics import METRICS, Outcomes, score
from woodlot.evaluate.objective import mean_objective
from woodlot.evaluate.tuning import Changes, Trial, Tune, Tuning, best_index, search
from woodlot.evaluate.validation import cross_predict, outcomes_of
from woodlot.learn.context import Context
from woodlot.learn.examples import Examples
from woodlot.training.learners import AnyLearner, time_warnings
from woodlot.training.spec import Validation
from woodlot.training.splits import choose_folds, estimates_itself, fewest_folds

ENOUGH_TO_PICK = 500  # held-out rows, for a search that only serves to measure the real one
MAX_SEARCH_SHARE = 0.75  # of a time limit
MIN_FINAL_SHARE = 1 / 8
TRIALS_TO_SHARE_TIME = 10  # a few that get far say more than many that are cut off after their first rounds


@dataclass(frozen=True)
class Tuned:
    learner: AnyLearner
    tune: Tune
    validation: Validation  # by which trials are compared
    is_nested: bool = False  # whether it runs in a fold, only to measure the real search

    @property
    def placement(self) -> Placement:
        return self.learner.placement

    def fit(self, examples: Examples, context: Context) -> Fitted:
        n_trials, seconds = self.tune.n_trials, context.budget.seconds
        share = n_trials / (n_trials + 1)
        tuning = self._search(
            examples, context.stage(0, share).at_most(seconds * min(share, MAX_SEARCH_SHARE))
        )
        final = replace(context.stage(share, 1), budget=context.budget.at_least(seconds * MIN_FINAL_SHARE))
        fitted = self.learner.changed(tuning.trials[tuning.best].params).fit(examples, final)
        warnings = time_warnings(len(tuning.trials), n_trials, "trials") + fitted.warnings
        return replace(fitted, tuning=tuning, warnings=warnings)

    def _search(self, examples: Examples, context: Context) -> Tuning:
        n_trials, trials = self.tune.n_trials, []
        seconds = context.budget.seconds / min(n_trials, TRIALS_TO_SHARE_TIME)
        is_dealt = self.placement.one_per_machine and self.tune.grid is not None
        machines, own = (context.peers, context.alone()) if is_dealt else (ALONE, context)

        def run(index: int, changes: Changes) -> Trial:
            # Different CPUs may round a suggestion or a loss differently, and must not then part ways.
            agreed = own.peers.once(lambda: changes)
            stage = own.stage(index / n_trials, (index + 1) / n_trials).at_most(seconds)
            trial = self._run_trial(agreed, examples, stage)
            return own.peers.once(lambda: trial)

        for trial in search(self.tune, self.learner.params, run, machines):
            trials.append(trial)
            if context.budget.is_spent:
                break
        objective = self.learner.objective
        loss = objective.name if objective else examples.task.metric(self.learner.is_averaged)
        return Tuning.model_validate({"loss": loss, "best": best_index(trials), "trials": trials})

    def _run_trial(self, changes: Changes, examples: Examples, context: Context) -> Trial:
        learner = self.learner.changed(changes)
        if estimates_itself(self.validation, learner, examples):
            estimate = learner.fit(examples, replace(context, wants_estimate=True)).estimate
        else:
            folds = choose_folds(self.validation, examples, self.learner.seed)
            estimate = cross_predict(
                learner, examples, fewest_folds(folds, ENOUGH_TO_PICK) if self.is_nested else folds, context
            )
        if not estimate.held_out:
            return Trial(params=changes, loss=None, scores=None)
        # The request's own class weights and loss score every trial, even where the grid varies theirs.
        tested, objective = estimate.eval_set or examples, self.learner.objective
        weighted, plain = (
            Outcomes.join(outcomes_of(tested, estimate.held_out, weight))
            for weight in (tested.scoring_weight(self.learner.params), tested.weight)
        )
        metric = METRICS[examples.task.metric(learner.is_averaged)]
        loss = mean_objective(objective, *weighted) if objective else metric(weighted)
        return Trial(params=changes, loss=loss, scores=score(plain, objective))
