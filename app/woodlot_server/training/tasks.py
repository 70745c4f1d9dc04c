from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from woodlot.distributed.training import ClusterTraining
from woodlot.fitting import Training
from woodlot.training import findings
from woodlot.training.train import Trained, train
from woodlot_server.core.backend import Backend
from woodlot_server.datasets.cluster import cluster_for, dataset_source
from woodlot_server.datasets.service import keep_for_good
from woodlot_server.jobs.child import Report
from woodlot_server.jobs.queue import Publish
from woodlot_server.models.schemas import Details
from woodlot_server.models.service import add_version, findings_key, store_model
from woodlot_server.training.schemas import BoostingRequest, TrainingRequest, TrainingResult
from woodlot_server.training.service import open_training

TRAINING = "training"
REQUESTS: TypeAdapter[TrainingRequest] = TypeAdapter(TrainingRequest)


def run_training(backend: Backend, payload: dict[str, Any], report: Report) -> Publish:
    request = REQUESTS.validate_python(payload)
    training, _ = open_training(backend, request, in_job=True)
    trained = _train(backend, request, training, report)
    model = training.finish(trained)
    details = Details.of(model, dataset_id=request.dataset_id)
    object_key = store_model(backend, model)
    with backend.objects.create(findings_key(object_key)) as path:
        path.write_bytes(findings.dumps(replace(trained.findings, learnt=model.learnt)))

    def publish(session: Session) -> dict[str, Any]:
        keep_for_good(session, request.dataset_id)  # Explanations read it, and `request` names it.
        if isinstance(request, BoostingRequest) and request.early_stopping:
            keep_for_good(session, request.early_stopping.dataset_id)
        version = add_version(backend, session, request.name, object_key, details, request.force)
        return TrainingResult(model=request.name, version=version).model_dump()

    return publish


def _train(backend: Backend, request: TrainingRequest, training: Training, report: Report) -> Trained:
    with cluster_for(backend, request.dataset_id) as cluster:
        if not cluster:
            return train(
                training.dataset.table, training.spec, backend.settings.threads, report, training.sources
            )
        stopping = request.early_stopping if isinstance(request, BoostingRequest) else None
        work = ClusterTraining(
            dataset_source(backend, request.dataset_id),
            training.spec,
            training.sources._replace(eval_set=None),
            dataset_source(backend, stopping.dataset_id) if stopping else None,
        )
        trained: Trained = cluster.together(work, report)
        return trained
