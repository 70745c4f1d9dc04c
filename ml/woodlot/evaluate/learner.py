"""What cross-validation and tuning need of an algorithm, and what they get from it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from woodlot.errors import WarningMessage
from woodlot.evaluate.curve import LossCurve
from woodlot.evaluate.tuning import Tuning
from woodlot.learn.context import Context
from woodlot.learn.examples import Examples
from woodlot.learn.fit import HeldOut, PruningPath
from woodlot.trees.model import TreeModel


class Estimate(NamedTuple):
    held_out: list[HeldOut]
    loss_curve: LossCurve | None = None
    is_out_of_bag: bool = False
    eval_set: Examples | None = None  # what `held_out` points into, if not the examples that were learnt


@dataclass(frozen=True)
class Fitted:
    model: TreeModel
    params: dict[str, Any]  # the values really used
    estimate: Estimate
    pruning_path: PruningPath | None = None
    tuning: Tuning | None = None
    warnings: tuple[WarningMessage, ...] = ()


class Placement(NamedTuple):
    """How several fits, such as those of the folds, are best spread."""

    one_per_machine: bool  # or else all machines share each fit
    one_per_thread: bool  # if the rows are few; or else all threads share each fit


class Learner(Protocol):
    @property
    def placement(self) -> Placement: ...

    def fit(self, examples: Examples, context: Context) -> Fitted:
        """Learn everything from these rows alone: the schema, the bins, any choices, and the trees."""
