"""Refuse parameters that do not suit the table, or that would have no effect."""

from woodlot.errors import InputError, did_you_mean
from woodlot.learn.examples import Examples, class_key
from woodlot.learn.params import BoostingParams, CartParams, Params

FOR_CLASSES = ("gini", "entropy", "log_loss")
LOSSES_OF = {
    "quantile": ("quantile",),
    "alpha": ("huber", "quantile"),
    "tweedie_variance_power": ("tweedie",),
}


def check_params(params: Params, examples: Examples) -> None:
    fault = _task_fault(params, examples) or _feature_fault(params, examples)
    if not fault and isinstance(params, BoostingParams):
        fault = _loss_fault(params)
    if fault:
        raise InputError("bad_parameter", fault)
    check_targets(params, examples)


def check_targets(params: Params, examples: Examples) -> None:
    if isinstance(params, BoostingParams) and (fault := _target_fault(params, examples)):
        raise InputError("bad_parameter", fault)


def _task_fault(params: Params, examples: Examples) -> str | None:
    task = "regression" if examples.classes is None else "classification"
    name = "criterion" if isinstance(params, CartParams) else "loss"
    given = getattr(params, name)
    if given is not None and (given in FOR_CLASSES) != (task == "classification"):
        return f"The {name} {given!r} is not for {task}. Leave it out, or change task."
    if params.class_weight is not None and examples.classes is None:
        return "class_weight is not for regression. Leave it out, or change task."
    known = [class_key(label) for label in examples.classes or ()]
    for key in params.class_weight if isinstance(params.class_weight, dict) else ():
        if key not in known:
            return f"class_weight names {key!r}, not a class.{did_you_mean(key, known)}"
    if any((params.monotonic_cst or {}).values()) and len(known) > 2:
        return f"monotonic_cst is for regression or two classes, and there are {len(known)}."
    return None


def _feature_fault(params: Params, examples: Examples) -> str | None:
    columns, types = examples.columns, examples.table.types
    has_dates = any(types[name] == "datetime" for name in columns)
    if isinstance(params.max_features, int) and params.max_features > len(columns) and not has_dates:
        return f"max_features is {params.max_features}, but there are only {len(columns)} features."
    for name, direction in (params.monotonic_cst or {}).items():
        if name not in columns:
            return f"monotonic_cst names {name!r}, which is not a feature.{did_you_mean(name, columns)}"
        if direction and (types[name] not in ("numeric", "boolean") or name in examples.categorical):
            return f"monotonic_cst names {name!r}, but only numeric and boolean features have a direction."
    return None


def _loss_fault(params: BoostingParams) -> str | None:
    for name, losses in LOSSES_OF.items():
        if getattr(params, name) is not None and params.loss not in losses:
            return f"{name} has no effect unless loss is {' or '.join(map(repr, losses))}."
    if params.quantile and params.alpha:
        return "quantile and alpha both name the quantile. Give one of them."
    return None


def _target_fault(params: BoostingParams, examples: Examples) -> str | None:
    if params.loss in ("poisson", "gamma", "tweedie"):
        allows_zero = params.loss != "gamma" and params.tweedie_variance_power != 2
        lowest = examples.target.argmin()
        if examples.target[lowest] < 0 or (examples.target[lowest] == 0 and not allows_zero):
            return (
                f"The loss {params.loss!r} needs targets {'of at least' if allows_zero else 'above'} 0, "
                f"and row {examples.rows[lowest] + 1} has {examples.target[lowest]:g}."
            )
        if not examples.target.any():
            return f"The loss {params.loss!r} needs a target above 0 in some row."
    return None
