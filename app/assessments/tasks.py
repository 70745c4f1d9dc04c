from typing import Any

from pydantic import BaseModel

from app.assessments.schemas import Evaluation, EvaluationRequest
from app.assessments.service import find_version
from app.core.backend import Backend
from app.datasets.service import open_table
from app.jobs.child import Report
from app.jobs.queue import Publish
from ml.assess.evaluation import Truth, evaluate, read_truth
from ml.errors import InputError, Notice
from ml.formats import native
from ml.model.model import Model
from ml.table.table import Table

EVALUATION = "evaluation"


class EvaluationOrder(BaseModel):
    model: str
    version: int
    request: EvaluationRequest


def open_truth(backend: Backend, order: EvaluationOrder, model: Model) -> tuple[Table, Truth]:
    """Refuses what cannot be evaluated."""
    details, request = find_version(backend, f"{order.model}@{order.version}").details, order.request
    target = details.target if request.target is None else request.target
    if target is None:
        raise InputError("no_target", "This model's file does not name its target. Give it as `target`.")
    table = open_table(backend, request.dataset_id)
    truth = read_truth(model, table, target, request.weight)
    if request.dataset_id == details.dataset_id:
        message = "The model learnt from this dataset, so these scores flatter it. Its own `metrics` do not."
        truth.notices.append(Notice("training_dataset", message))
    return table, truth


def run_evaluation(backend: Backend, payload: dict[str, Any], report: Report) -> Publish:
    order = EvaluationOrder.model_validate(payload)
    object_key = find_version(backend, f"{order.model}@{order.version}").object_key
    model = native.loads(backend.storage.path(object_key).read_bytes())
    scored, notices = evaluate(model, *open_truth(backend, order, model), backend.settings.threads, report)
    result = Evaluation(
        **dict(scored),
        model=order.model,
        version=order.version,
        dataset_id=order.request.dataset_id,
        warnings=notices,
    )
    return lambda _: result.model_dump(mode="json")


TASKS = {EVALUATION: run_evaluation}
