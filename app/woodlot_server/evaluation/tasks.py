from typing import Any

from pydantic import BaseModel

from woodlot.errors import WarningMessage
from woodlot.evaluate.evaluation import Truth
from woodlot.io.table import Table
from woodlot.model import Model
from woodlot_server.core.backend import Backend
from woodlot_server.datasets.service import open_table, quick_check
from woodlot_server.evaluation.schemas import Evaluation, EvaluationRequest
from woodlot_server.jobs.child import Report
from woodlot_server.jobs.queue import Publish
from woodlot_server.jobs.scheduling import scoring_seconds
from woodlot_server.models.registry import Loaded
from woodlot_server.models.service import Stored, find_version, open_version

EVALUATION = "evaluation"


class EvaluationOrder(BaseModel):
    model: str
    version: int
    request: EvaluationRequest


def open_truth(table: Table, request: EvaluationRequest, version: Stored, model: Model) -> Truth:
    """Refuses what cannot be evaluated."""
    truth = model.with_card(version.details).read_truth(table, request.target, request.weight)
    if request.dataset_id == version.details.dataset_id:
        message = "The model learnt from this dataset, so these scores flatter it. Its own `metrics` do not."
        truth.warnings.append(WarningMessage("training_dataset", message))
    return truth


def check_evaluation(backend: Backend, loaded: Loaded, request: EvaluationRequest) -> float:
    """Gives the seconds that the job is expected to take."""
    version = find_version(backend, f"{loaded.name}@{loaded.version}")
    table = open_table(backend, request.dataset_id)
    with quick_check(table):
        open_truth(table, request, version, loaded.model)
    return scoring_seconds(table, loaded.model)


def run_evaluation(backend: Backend, payload: dict[str, Any], report: Report) -> Publish:
    order = EvaluationOrder.model_validate(payload)
    version = find_version(backend, f"{order.model}@{order.version}")
    model = open_version(backend, version)
    truth = open_truth(open_table(backend, order.request.dataset_id), order.request, version, model)
    scored, warnings = model.score(truth, backend.settings.threads, report)
    result = Evaluation(
        **dict(scored),
        model=order.model,
        version=order.version,
        dataset_id=order.request.dataset_id,
        warnings=warnings,
    )
    return lambda _: result.model_dump(mode="json")
