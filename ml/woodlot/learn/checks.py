"""Refuse parameters that do not suit the table, or that would have no effect."""

from woodlot.errors import InputError, did_you_mean
from woodlot.learn.boost.losses import LOSSES, OPTIONS, Loss, loss_for
from woodlot.learn.dataset import class_weights
from woodlot.learn.examples import Examples
from woodlot.learn.params import BoostingParams, Params
from woodlot.learn.tasks import Task

FOR_CLASSES = ("gini", "entropy", "log_loss")
LOSSES_OF = {name: [loss.name for loss in LOSSES if name in loss.options] for name in OPTIONS}


def check_params(params: Params, examples: Examples, loss_parameter: str) -> None:
    _refuse(_task_fault(params, examples.task, loss_parameter) or _feature_fault(params, examples))


def check_loss(params: BoostingParams, examples: Examples) -> None:
    _refuse(_loss_fault(params) or _target_fault(loss_for(params, examples.task), examples))


def _refuse(fault: str | None) -> None:
    if fault:
        raise InputError("bad_parameter", fault)


def _task_fault(params: Params, task: Task, name: str) -> str | None:
    given = getattr(params, name)
    if given is not None and (given in FOR_CLASSES) != (task.name == "classification"):
        return f"The {name} {given!r} is not for {task.name}. Leave it out, or change task."
    if params.class_weight is not None and task.name == "regression":
        return "class_weight is not for regression. Leave it out, or change task."
    known = task.classes or ()
    if isinstance(params.class_weight, dict):
        class_weights(params.class_weight, known)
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


def _target_fault(loss: Loss, examples: Examples) -> str | None:
    lowest = examples.target.argmin()
    if not loss.allows(examples.target[lowest]):
        return (
            f"The loss {loss.name!r} needs targets {'of at least' if loss.allows(0) else 'above'} 0, "
            f"and row {examples.rows[lowest] + 1} has {examples.target[lowest]:g}."
        )
    if loss.link == "exp" and not examples.target.any():
        return f"The loss {loss.name!r} needs a target above 0 in some row."
    return None
