from typing import Any

from pydantic import BaseModel

from woodlot.errors import InputError, WarningMessage
from woodlot.evaluate.evaluation import Truth, evaluate, read_truth
from woodlot.evaluate.objective import recorded_objective
from woodlot.formats import native
from woodlot.io.table import Table
from woodlot.trees.model import TreeModel
from woodlot_server.core.backend import Backend
from woodlot_server.datasets.service import open_table
from woodlot_server.evaluation.schemas import Evaluation, EvaluationRequest
from woodlot_server.evaluation.service import find_version
from woodlot_server.jobs.child import Report
from woodlot_server.jobs.queue import Publish

EVALUATION = "evaluation"


class EvaluationOrder(BaseModel):
    model: str
    version: int
    request: EvaluationRequest


def open_truth(backend: Backend, order: EvaluationOrder, model: TreeModel) -> tuple[Table, Truth]:
    """Refuses what cannot be evaluated."""
    details, request = find_version(backend, f"{order.model}@{order.version}").details, order.request
    target = details.target if request.target is None else request.target
    if target is None:
        raise InputError("no_target", "This model's file does not name its target. Give it as `target`.")
    table = open_table(backend, request.dataset_id)
    truth = read_truth(model.schema, model.classes, table, target, request.weight)
    if request.dataset_id == details.dataset_id:
        message = "The model learnt from this dataset, so these scores flatter it. Its own `metrics` do not."
        truth.warnings.append(WarningMessage("training_dataset", message))
    return table, truth


def run_evaluation(backend: Backend, payload: dict[str, Any], report: Report) -> Publish:
    order = EvaluationOrder.model_validate(payload)
    _, object_key, details = find_version(backend, f"{order.model}@{order.version}")
    objective = None if details.imported_from else recorded_objective(details.params)
    model = native.loads(backend.storage.path(object_key).read_bytes())
    table, truth = open_truth(backend, order, model)
    scored, warnings = evaluate(model, table, truth, backend.settings.threads, report, objective)
    result = Evaluation(
        **dict(scored),
        model=order.model,
        version=order.version,
        dataset_id=order.request.dataset_id,
        warnings=warnings,
    )
    return lambda _: result.model_dump(mode="json")
