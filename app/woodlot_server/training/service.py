"""Open the datasets and the model that a training request refers to."""

from woodlot.features.reading import Dataset
from woodlot.fitting import EvalSet, Training
from woodlot_server.core.backend import Backend
from woodlot_server.datasets.service import content_hash, object_key, open_table
from woodlot_server.models.service import find_version, open_version
from woodlot_server.training.schemas import BoostingRequest, TrainingRequest


def open_training(backend: Backend, request: TrainingRequest) -> tuple[Training, list[str]]:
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
            request = request.model_copy(update={"continue_from": version.reference})
    return Training.of(dataset, request, {}, init_model, eval_set), keys
