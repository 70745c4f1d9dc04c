"""Open the datasets and the model that a training request refers to."""

from typing import Any, NamedTuple

from woodlot.errors import InputError
from woodlot.io.table import Table
from woodlot.training.continuing import InitModel
from woodlot.training.plan import NO_SOURCES, Sources
from woodlot_server.core.backend import Backend
from woodlot_server.datasets.service import content_hash, object_key, open_table
from woodlot_server.models.schemas import Details
from woodlot_server.models.service import load_model, resolve
from woodlot_server.training.schemas import BoostingRequest, TrainingRequest


class Inputs(NamedTuple):
    table: Table
    sources: Sources
    object_keys: list[str]  # to hold against deletion while the job runs
    pinned: dict[str, Any]  # the request's references, in a form that a moved alias cannot change


def open_inputs(backend: Backend, request: TrainingRequest) -> Inputs:
    table, keys = open_table(backend, request.dataset_id), [object_key(request.dataset_id)]
    if not isinstance(request, BoostingRequest) or not (request.continue_from or request.early_stopping):
        return Inputs(table, NO_SOURCES, keys, {})
    sources, pinned = NO_SOURCES, dict[str, Any]()
    learnt: list[str | None] = [content_hash(backend, request.dataset_id)]
    if request.continue_from:
        with backend.database.read() as session:
            row = resolve(session, request.continue_from)
            pinned["continue_from"], details = f"{row.name}@{row.number}", Details.model_validate(row.details)
            keys.append(row.object_key)
        _check_parent(request, details, is_same_data=details.dataset_sha256 in learnt)
        learnt.append(details.dataset_sha256)
        sources = Sources(InitModel(load_model(backend, keys[-1]), details.params))
    if stopping := request.early_stopping:
        sources = sources._replace(
            eval_set=open_table(backend, stopping.dataset_id), patience=stopping.patience
        )
        if content_hash(backend, stopping.dataset_id) in learnt:
            message = "early_stopping needs rows that the model does not learn from. Give another dataset."
            raise InputError("bad_validation", message)
        keys.append(object_key(stopping.dataset_id))
        pinned["early_stopping"] = stopping.model_dump()
    return Inputs(table, sources, keys, pinned)


def _check_parent(request: BoostingRequest, details: Details, is_same_data: bool) -> None:
    if details.algorithm != "boosting" or details.imported_from:
        kind = "was imported" if details.imported_from else f"has the algorithm {details.algorithm!r}"
        message = (
            f"Only a booster that was trained here can be continued, and {request.continue_from} {kind}."
        )
        raise InputError("cannot_continue", message)
    if request.target != details.target:
        message = f"{request.continue_from} predicts {details.target!r}, and not {request.target!r}."
        raise InputError("cannot_continue", message)
    if is_same_data and request.validation.kind not in ("auto", "none"):
        message = (
            f"{request.continue_from} has learnt from this dataset, so none of its rows can be held out. "
            "Leave validation out, and give early_stopping for metrics."
        )
        raise InputError("bad_validation", message)
