"""Each algorithm as a `Learner`: it bins its rows, fits trees to them, and says how it may be validated."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

from woodlot.compute.resources import available_memory
from woodlot.errors import InputError, WarningMessage
from woodlot.evaluate.curve import thin_curve
from woodlot.evaluate.learner import Estimate, Fitted, Placement
from woodlot.evaluate.objective import Objective, objective_of
from woodlot.evaluate.tuning import Changes
from woodlot.learn.auto.fit import fit_auto_ensemble
from woodlot.learn.boost.losses import loss_for
from woodlot.learn.boosting import PATIENCE, EvalSet, FitOptions, fit_booster, rounds_of
from woodlot.learn.checks import check_loss, check_params
from woodlot.learn.context import Context
from woodlot.learn.examples import Examples
from woodlot.learn.fit import Fit
from woodlot.learn.forest import fit_forest
from woodlot.learn.memory import check_memory
from woodlot.learn.params import MAX_TREES, Algorithm, BaggingParams, BoostingParams, Params, TreeParams
from woodlot.learn.tree import fit_tree
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel

OwnParams = TypeVar("OwnParams", bound=Params)


@dataclass(frozen=True)
class BaseLearner(ABC, Generic[OwnParams]):
    params: OwnParams  # as the request gives them
    # Only a booster is ever given these.
    init_model: TreeModel | None = None
    eval_set: Examples | None = None
    patience: int = PATIENCE

    placement = Placement(one_per_machine=False, one_per_thread=True)
    is_averaged = True  # whether its leaves hold means of the target
    has_out_of_bag = False
    has_pruning_path = False

    @property
    def objective(self) -> Objective | None:
        return None

    @property
    def holds_rows_out(self) -> bool:
        """Whether it does so to choose its own size, even when no metrics are wanted."""
        return False

    @property
    def seed(self) -> int:
        return self.params.resolved().random_state

    def changed(self, changes: Changes) -> Self:
        return replace(self, params=self.params.changed(changes))

    def check(self, examples: Examples) -> None:
        check_params(self.params, examples, "criterion")

    @abstractmethod
    def can_estimate(self, examples: Examples) -> bool:
        """Whether a fit can predict rows that it did not learn from, at little or no cost."""

    @abstractmethod
    def fit(self, examples: Examples, context: Context) -> Fitted: ...

    def _fitted(self, fit: Fit) -> Fitted:
        estimate = Estimate([])
        if fit.held_out:
            curve = thin_curve(fit.model, fit.loss_curve)
            estimate = Estimate(fit.held_out, curve, self.has_out_of_bag, self.eval_set)
        return Fitted(fit.model, self.params.resolved().model_dump() | fit.chosen, estimate, fit.pruning_path)


class TreeLearner(BaseLearner[TreeParams]):
    placement = Placement(one_per_machine=True, one_per_thread=True)
    has_pruning_path = True

    @property
    def holds_rows_out(self) -> bool:
        return isinstance(self.params.ccp_alpha, str)

    def can_estimate(self, examples: Examples) -> bool:
        return True

    def fit(self, examples: Examples, context: Context) -> Fitted:
        params = self.params.resolved()
        return self._fitted(fit_tree(examples.bin(params, context.alone()), params, context))


class ForestLearner(BaseLearner[BaggingParams]):
    # It has a tree for every thread anyway, and several forests might not fit in memory.
    placement = Placement(one_per_machine=False, one_per_thread=False)
    has_out_of_bag = True

    def check(self, examples: Examples) -> None:
        super().check(examples)
        check_memory(self.params.resolved(), examples, available_memory())

    def can_estimate(self, examples: Examples) -> bool:
        """A bootstrap sample cuts through groups and times."""
        return examples.group is None and examples.time is None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        params = self.params.resolved()
        return self._fitted(fit_forest(examples.bin(params, context.alone()), params, context))


class BoostingLearner(BaseLearner[BoostingParams]):
    """The auto ensemble, unless `n_estimators` or an eval set says when to stop."""

    is_averaged = False

    @property
    def objective(self) -> Objective | None:
        return objective_of(self.params)

    @property
    def holds_rows_out(self) -> bool:
        return self.params.n_estimators is None

    def check(self, examples: Examples) -> None:
        params = self.params
        if self.init_model and not (params.n_estimators or self.eval_set):
            message = "Give the rounds to add as n_estimators, or give early_stopping."
            raise InputError("cannot_continue", message)
        check_params(params, examples, "loss")
        check_loss(params, examples)
        per_round = loss_for(params, examples.task).n_outputs
        if (n_trees := (rounds_of(self.init_model) + (params.n_estimators or 1)) * per_round) > MAX_TREES:
            message = (
                f"Each round adds {per_round} trees, making {n_trees:,}, and a model holds {MAX_TREES:,} "
                "at most. Lower n_estimators."
            )
            raise InputError("too_many_trees", message)

    def can_estimate(self, examples: Examples) -> bool:
        return self.params.n_estimators is None or self.eval_set is not None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        context = replace(context, budget=context.budget.limited(self.params.time_limit, context.peers))
        if self.params.max_bins == "exact" and context.peers.size > 1:
            alone = context.alone()  # The histograms to exchange would be as large as the table.
            fitted = self._fitted(context.peers.once(lambda: self._fit(examples, alone)))
        else:
            fitted = self._fitted(self._fit(examples, context))
        if self.eval_set or not self.params.n_estimators:
            return fitted
        n_done = fitted.params["n_estimators"] - rounds_of(self.init_model)
        return replace(fitted, warnings=time_warnings(n_done, self.params.n_estimators, "rounds"))

    def _fit(self, examples: Examples, context: Context) -> Fit:
        params, init_scores, eval_set = self.params.resolved(), None, None
        data = examples.bin(params, context)
        if params.n_estimators is None and self.eval_set is None:
            return fit_auto_ensemble(data, self.params, context)
        if self.init_model:
            own_rows = examples.take(context.peers.share(len(examples)))
            init_scores = Predictor(self.init_model).raw_scores(
                own_rows.encode(data.schema), context.n_threads
            )
        if self.eval_set:
            eval_set = EvalSet(self.eval_set, self.eval_set.encode(data.schema), self.patience)
        return fit_booster(data, params, context, FitOptions(self.init_model, init_scores, eval_set))


AnyLearner = BaseLearner[Any]

LEARNERS: dict[Algorithm, type[AnyLearner]] = {
    "tree": TreeLearner,
    "bagging": ForestLearner,
    "random_forest": ForestLearner,
    "boosting": BoostingLearner,
}


def time_warnings(n_done: int, n_asked: int, unit: str) -> tuple[WarningMessage, ...]:
    """Work that was asked for by number, and that `time_limit` left undone."""
    message = f"time_limit allowed {n_done:,} of the {n_asked:,} {unit}."
    return (WarningMessage("time_limit", message),) if n_done < n_asked else ()
