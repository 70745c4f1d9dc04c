"""What a booster takes over from the model that it adds rounds to, and what it may not change."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from woodlot.errors import InputError, WarningMessage
from woodlot.evaluate.objective import DEFINING
from woodlot.evaluate.tuning import searched_names
from woodlot.features.transformers.category import CategoryTransformer
from woodlot.learn.boost.losses import loss_for
from woodlot.learn.examples import Examples
from woodlot.learn.params import BoostingParams
from woodlot.learn.tasks import task_of
from woodlot.training.spec import BoostingSpec
from woodlot.trees.model import TreeModel

NOT_INHERITED = ("n_estimators", "time_limit")
FIXED = (*DEFINING, "monotonic_cst", "init")  # the earlier trees cannot be made to obey other values


class InitModel(NamedTuple):
    model: TreeModel
    params: Mapping[str, Any]  # as its training reported them


def inherit(spec: BoostingSpec, init_model: InitModel) -> BoostingSpec:
    """The request, with the init model's parameters wherever it leaves the default."""
    before = BoostingParams.model_validate(
        {name: value for name, value in init_model.params.items() if name in BoostingParams.model_fields}
    )
    searched = searched_names(spec.tune, spec.params) if spec.tune else []
    given = spec.params.given()
    params = BoostingParams().changed(before.model_dump(exclude={*NOT_INHERITED, *searched}) | given)
    task = task_of(init_model.model.classes)
    if fault := _column_fault(spec, init_model.model):
        raise InputError("cannot_continue", fault)
    is_same_loss = params.loss == before.loss and loss_for(params, task) == loss_for(before, task)
    for name in FIXED:
        is_same = (getattr(params, name) or None) == (getattr(before, name) or None)
        if name in searched or not (is_same or (name in DEFINING and is_same_loss)):
            message = f"The model to continue has {name} {getattr(before, name)!r}, which cannot change."
            raise InputError("cannot_continue", f"{message} Leave it out.")
    return spec.model_copy(update={"params": params})


def with_schema_of(model: TreeModel, examples: Examples) -> tuple[Examples, list[WarningMessage]]:
    """The model's levels stay as they are. New ones get the code of unseen levels, which then needs a bin."""
    schema, warnings = model.schema, []
    columns = list(schema.columns)
    for index, column in enumerate(schema.columns):
        if column.levels is None:
            continue
        if n_new := CategoryTransformer(column, schema.missing).n_unseen(examples.table, examples.rows):
            columns[index] = column.model_copy(update={"pools_rare": column.unseen_is_rare})
            treatment = "rare" if column.unseen_is_rare else "missing"
            message = (
                f"The continued model does not know {n_new:,} of the levels of {column.name!r}, "
                f"and treats them as {treatment}. Only a new model can learn them."
            )
            warnings.append(WarningMessage("unseen_level", message, column.name))
    return replace(examples, fixed_schema=schema.with_columns(columns)), warnings


def _column_fault(spec: BoostingSpec, model: TreeModel) -> str | None:
    columns = {column.name: column for column in model.schema.columns}
    if spec.task not in (None, model.task):
        return f"The model to continue is for {model.task}. Leave task out."
    if spec.features is not None and set(spec.features) - set(spec.ignore) != set(columns):
        return "A continued model keeps its features. Leave features out."
    for name, column in columns.items():
        if name in spec.ignore or name == spec.target:
            return f"A continued model keeps its features, and {name!r} is one."
        if name in spec.categorical and column.type == "numeric":
            return f"The model to continue reads {name!r} as a number. Take it out of categorical."
    return None
