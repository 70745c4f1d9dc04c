from typing import Any

from pydantic import BaseModel

from woodlot_server.core.backend import Backend
from woodlot_server.datasets.learnt import learnt_rows
from woodlot_server.datasets.service import content_hash, open_table, quick_check
from woodlot_server.evaluation.schemas import Evaluation, EvaluationRequest
from woodlot_server.jobs.child import Report
from woodlot_server.jobs.queue import Publish
from woodlot_server.jobs.scheduling import scoring_seconds
from woodlot_server.models.registry import Loaded
from woodlot_server.models.service import find_version, open_version

EVALUATION = "evaluation"


class EvaluationOrder(BaseModel):
    model: str
    version: int
    request: EvaluationRequest


def check_evaluation(backend: Backend, loaded: Loaded, request: EvaluationRequest) -> float:
    """Gives the seconds that the job is expected to take."""
    version = find_version(backend, f"{loaded.name}@{loaded.version}")
    table = open_table(backend, request.dataset_id)
    with quick_check(table):
        loaded.model.with_card(version.details).read_truth(table, request.target, request.weight)
    return scoring_seconds(table, loaded.model)


def run_evaluation(backend: Backend, payload: dict[str, Any], report: Report) -> Publish:
    order = EvaluationOrder.model_validate(payload)
    version = find_version(backend, f"{order.model}@{order.version}")
    request, model = order.request, open_version(backend, version)
    model.learnt = learnt_rows(backend, version, model)
    truth = model.read_truth(open_table(backend, request.dataset_id), request.target, request.weight)
    scored = model.score(truth, content_hash(backend, request.dataset_id), backend.settings.threads, report)
    result = Evaluation(
        **dict(scored),
        model=order.model,
        version=order.version,
        dataset_id=request.dataset_id,
    )
    return lambda _: result.model_dump(mode="json")
