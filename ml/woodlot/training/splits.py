"""Which rows a request's validation holds out, and whether it can."""

import numpy as np

from woodlot.errors import InputError
from woodlot.learn.examples import Examples
from woodlot.learn.folds import Fold, cheap_folds, holdout, k_fold
from woodlot.training.learners import AnyLearner
from woodlot.training.spec import FRACTION, Spec, Validation

ENOUGH_WHEN_TUNED = 1000  # held-out rows; fewer than usual, since every fold repeats the search
MAX_FITS = 10_000


def estimates_itself(validation: Validation, learner: AnyLearner, examples: Examples) -> bool:
    """Whether the learner's own held-out rows will do."""
    return validation.kind in ("auto", "oob") and learner.can_estimate(examples)


def choose_folds(validation: Validation, examples: Examples, seed: int, is_tuned: bool = False) -> list[Fold]:
    match validation.kind:
        case "none":
            return []
        case "holdout":
            return holdout(examples, validation.fraction or FRACTION, seed)
        case "cv":
            return k_fold(examples, validation.n_folds, seed)
    return cheap_folds(examples, seed, ENOUGH_WHEN_TUNED) if is_tuned else cheap_folds(examples, seed)


def fewest_folds(folds: list[Fold], enough: int) -> list[Fold]:
    """The last folds, as many as hold out enough rows. A worse pick of a winner only makes metrics modest."""
    n_tested = np.cumsum([len(fold.test) for fold in reversed(folds)])
    return folds[-1 - int(np.searchsorted(n_tested, enough)) :]


def check_validation(spec: Spec, examples: Examples, learner: AnyLearner) -> None:
    validation = spec.validation
    if problem := _conflict(spec, learner) or _options_conflict(spec, learner):
        raise InputError("bad_validation", problem)
    needed = {"holdout": 2, "cv": validation.n_folds + (examples.time is not None)}.get(validation.kind, 1)
    # With one group or one time nothing can be held out, and the auto ensemble would stop after a round.
    if spec.tune or examples.group is not None or examples.time is not None:
        needed = max(needed, 2)
    units, found = "rows", len(examples)
    for name, ranks in (("groups", examples.group), ("distinct times", examples.time)):
        if ranks is not None:
            units, found = name, int(ranks.max()) + 1
    if found < needed:
        message = f"This validation needs at least {needed} {units}, and there are {found}."
        raise InputError("bad_validation", message)
    if spec.tune and validation.kind == "cv":
        n_fits = spec.tune.n_trials * validation.n_folds * (validation.n_folds + 1)
        if n_fits > MAX_FITS:
            message = (
                f"Each fold repeats the search, making up to {n_fits:,} fits. The limit is {MAX_FITS:,}. "
                "Use fewer folds or fewer trials."
            )
            raise InputError("bad_tuning", message)


def _options_conflict(spec: Spec, learner: AnyLearner) -> str | None:
    validation = spec.validation
    if validation.kind not in ("auto", "none") or not (learner.eval_set or learner.init_model):
        return None
    if validation.group is not None or validation.time is not None:
        return 'group and time have no effect unless rows are held out. Use "cv", or drop them.'
    if spec.tune and not learner.eval_set:
        return (
            "Trials need rows that the continued model has never seen. Give early_stopping, "
            'or the method "cv" or "holdout" if all of these rows are new to it.'
        )
    return None


def _conflict(spec: Spec, learner: AnyLearner) -> str | None:
    """An option either takes effect or is refused."""
    validation, method = spec.validation, spec.validation.method
    is_ordered = validation.time is not None or method == "time"
    is_kept_apart = is_ordered or validation.group is not None
    if validation.folds and validation.fraction:
        return "validation takes either folds or fraction, not both."
    for option, methods in (("folds", ("auto", "cv", "time")), ("fraction", ("auto", "holdout", "time"))):
        if getattr(validation, option) and method not in methods:
            return f'validation.{option} has no effect on method "{method}". Use "{methods[1]}", or drop it.'
    if validation.group is not None and is_ordered:
        return "Rows can be held out by group or by time, but not by both."
    if method == "oob" and not learner.has_out_of_bag:
        return 'Only bagging and random_forest have out-of-bag rows. Use "cv" or "auto".'
    if method == "oob" and is_kept_apart:
        return 'Out-of-bag rows ignore group and time. Use "cv" or "auto".'
    if method == "none" and is_kept_apart and not (learner.holds_rows_out or spec.tune):
        return 'With method "none" this model holds no rows out, so group and time have no effect. Drop them.'
    return None
