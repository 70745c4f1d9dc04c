"""Open the datasets and the model that a training request refers to, and check it against them."""

from typing import Any

from woodlot.features.reading import Dataset
from woodlot.fitting import EvalSet, Training
from woodlot.training.plan import plan_training
from woodlot_server.core.backend import Backend
from woodlot_server.core.effort import Effort
from woodlot_server.datasets.learnt import learnt_rows
from woodlot_server.datasets.service import content_hash, object_key, open_table, quick_check
from woodlot_server.datasets.shape import shape_of
from woodlot_server.jobs.scheduling import training_seconds
from woodlot_server.models.service import check_signature, find_version, loading_effort, open_version
from woodlot_server.models.signature import Signature
from woodlot_server.training.schemas import BoostingRequest, TrainingRequest


def open_training(
    backend: Backend, request: TrainingRequest, in_job: bool = False
) -> tuple[Training, list[str]]:
    """Also the keys of the objects to hold against deletion while the job runs."""
    keys = []

    def open_dataset(dataset_id: str) -> Dataset:
        keys.append(object_key(dataset_id))
        return Dataset(open_table(backend, dataset_id), content_hash(backend, dataset_id))

    dataset, init_model, eval_set = open_dataset(request.dataset_id), None, None
    if isinstance(request, BoostingRequest):
        if stopping := request.early_stopping:
            eval_set = EvalSet(open_dataset(stopping.dataset_id), stopping.patience)
        if request.continue_from:
            version = find_version(backend, request.continue_from)
            keys.append(version.object_key)
            init_model = open_version(backend, version)
            init_model.learnt = learnt_rows(backend, version, init_model) if in_job else None
            request = request.model_copy(update={"continue_from": version.reference})
    return Training.of(dataset, request, {}, init_model, eval_set), keys


def check_training(backend: Backend, request: TrainingRequest) -> tuple[dict[str, Any], list[str], float]:
    """Refuse now whatever can be refused. Gives the job's payload, its objects and its expected seconds."""
    training, uses = open_training(backend, request)
    table, signature = training.dataset.table, Signature(request.target, request.task)
    with quick_check(table, training.sources.eval_set):
        task = plan_training(table, training.spec, training.sources).examples.task
        signature = Signature(request.target, task.name, task.classes)
    if not request.force:
        check_signature(backend, request.name, signature)
    return training.spec.model_dump(mode="json"), uses, training_seconds(table, training.spec)


def checking_effort(backend: Backend, request: TrainingRequest) -> Effort:
    """The check reads the features only to compare them with another dataset's or a model's."""
    shape = shape_of(backend, request.dataset_id)
    if not isinstance(request, BoostingRequest) or not (request.early_stopping or request.continue_from):
        roles = (request.target, request.weight, request.validation.group, request.validation.time)
        return shape.reading(None if request.categorical else sum(role is not None for role in roles))
    effort = shape.reading()
    if request.early_stopping:
        effort += shape_of(backend, request.early_stopping.dataset_id).reading()
    if request.continue_from:
        effort += loading_effort(backend, find_version(backend, request.continue_from).object_key)
    return effort
