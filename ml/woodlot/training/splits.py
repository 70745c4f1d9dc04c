"""Which rows a request's validation holds out, and whether it can."""

import numpy as np

from woodlot.errors import InputError
from woodlot.learn.boosting import FitOptions
from woodlot.learn.examples import Examples
from woodlot.learn.folds import Fold, cheap_folds, holdout, k_fold
from woodlot.learn.params import BaggingParams, TreeParams
from woodlot.training.spec import FRACTION, AnyParams, Spec, Validation

ENOUGH_WHEN_TUNED = 1000  # held-out rows; fewer than usual, since every fold repeats the search
ENOUGH_TO_PICK = 500  # held-out rows, for a search that only serves to measure the real one
MAX_FITS = 10_000
MAX_ROWS_FOLD_PER_THREAD = 50_000  # beyond it one fit keeps the threads busy, with one copy of the rows


def estimates_itself(
    validation: Validation, params: AnyParams, examples: Examples, options: FitOptions
) -> bool:
    """Whether the learner's own held-out rows will do, which cost little or nothing."""
    if validation.kind not in ("auto", "oob"):
        return False
    if isinstance(params, BaggingParams):  # a bootstrap sample cuts through groups and times
        return examples.group is None and examples.time is None
    return isinstance(params, TreeParams) or params.n_estimators is None or options.eval_set is not None


def choose_folds(validation: Validation, examples: Examples, seed: int, is_tuned: bool = False) -> list[Fold]:
    match validation.kind:
        case "none":
            return []
        case "holdout":
            return holdout(examples, validation.fraction or FRACTION, seed)
        case "cv":
            return k_fold(examples, validation.n_folds, seed)
    return cheap_folds(examples, seed, ENOUGH_WHEN_TUNED) if is_tuned else cheap_folds(examples, seed)


def fewest_folds(folds: list[Fold]) -> list[Fold]:
    """The last folds, as many as it takes to pick a winner. A worse pick can only make metrics modest."""
    n_tested = np.cumsum([len(fold.test) for fold in reversed(folds)])
    return folds[-1 - int(np.searchsorted(n_tested, ENOUGH_TO_PICK)) :]


def works_apart(params: AnyParams) -> bool:
    """Machines share a booster's rows and a forest's trees. Of single trees, each grows its own."""
    return isinstance(params, TreeParams)


def folds_at_once(params: AnyParams, examples: Examples, n_threads: int) -> int:
    """A forest has a tree for every thread anyway, and several forests might not fit in memory."""
    if examples.peers.size > 1:
        return 1
    return 1 if isinstance(params, BaggingParams) or len(examples) > MAX_ROWS_FOLD_PER_THREAD else n_threads


def check_validation(spec: Spec, examples: Examples, options: FitOptions) -> None:
    validation = spec.validation
    if problem := _conflict(spec) or _options_conflict(spec, options):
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


def _options_conflict(spec: Spec, options: FitOptions) -> str | None:
    validation = spec.validation
    if validation.kind not in ("auto", "none") or not (options.eval_set or options.init_model):
        return None
    if validation.group is not None or validation.time is not None:
        return 'group and time have no effect unless rows are held out. Use "cv", or drop them.'
    if spec.tune and not options.eval_set:
        return (
            "Trials need rows that the continued model has never seen. Give early_stopping, "
            'or the method "cv" or "holdout" if all of these rows are new to it.'
        )
    return None


def _conflict(spec: Spec) -> str | None:
    """An option either takes effect or is refused."""
    validation, params, method = spec.validation, spec.params, spec.validation.method
    is_ordered = validation.time is not None or method == "time"
    is_kept_apart = is_ordered or validation.group is not None
    if validation.folds and validation.fraction:
        return "validation takes either folds or fraction, not both."
    for option, methods in (("folds", ("auto", "cv", "time")), ("fraction", ("auto", "holdout", "time"))):
        if getattr(validation, option) and method not in methods:
            return f'validation.{option} has no effect on method "{method}". Use "{methods[1]}", or drop it.'
    if validation.group is not None and is_ordered:
        return "Rows can be held out by group or by time, but not by both."
    if method == "oob" and not isinstance(params, BaggingParams):
        return 'Only bagging and random_forest have out-of-bag rows. Use "cv" or "auto".'
    if method == "oob" and is_kept_apart:
        return 'Out-of-bag rows ignore group and time. Use "cv" or "auto".'
    chooses = isinstance(params.ccp_alpha, str) if isinstance(params, TreeParams) else not params.n_estimators
    if method == "none" and is_kept_apart and not (chooses or spec.tune):
        return 'With method "none" this model holds no rows out, so group and time have no effect. Drop them.'
    return None
