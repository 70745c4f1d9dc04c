"""What fitting gives back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from woodlot.compute.jit import Array
from woodlot.trees.model import TreeModel


class HeldOut(NamedTuple):
    """Predictions of examples by a model that did not learn from them."""

    examples: Array  # indices
    predictions: Array  # as `Predictor.predict` gives them


class PruningPath(NamedTuple):
    """From the full tree to its root. The errors are NaN when no rows were held out."""

    ccp_alpha: Array
    alpha: Array  # on the scale of RSS + αT
    n_leaves: Array
    cv_error: Array
    cv_standard_error: Array


@dataclass(frozen=True)
class Fit:
    model: TreeModel
    chosen: dict[str, Any]  # the parameters that the learner settled
    held_out: list[HeldOut] = field(default_factory=list)  # one per fold, or one for all out-of-bag rows
    pruning_path: PruningPath | None = None
    loss_curve: Array | None = None  # the held-out loss after each round
