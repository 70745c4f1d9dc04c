from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import Body, Path, Response

from woodlot.evaluate.report import Report
from woodlot.evaluate.tuning import Tuning
from woodlot_server.core.backend import Backend
from woodlot_server.core.effort import Effort
from woodlot_server.core.offloading import Content, Offload, OffloadDep
from woodlot_server.core.openapi import example
from woodlot_server.core.routing import BackendDep, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets.schemas import EXAMPLE_ID
from woodlot_server.datasets.service import object_key
from woodlot_server.datasets.shape import shape_of
from woodlot_server.evaluation import service
from woodlot_server.evaluation.schemas import EvaluationRequest, PruningSteps
from woodlot_server.evaluation.tasks import EVALUATION, EvaluationOrder, check_evaluation
from woodlot_server.jobs.scheduling import Scheduling
from woodlot_server.jobs.waiting import STARTS_JOB, JobsDep, Wait
from woodlot_server.models.registry import RegistryDep
from woodlot_server.models.schemas import Reference
from woodlot_server.models.service import Stored, find_version, findings_key
from woodlot_server.training.schemas import EXAMPLE_TUNED_TREE

router = api_router("assessments")

SECONDS_PER_FINDINGS_BYTE, BYTES_PER_FINDINGS_BYTE = 5e-8, 12

TunedTree = Annotated[
    str, Path(description="`name@3`, `name@alias` or `name`.", openapi_examples=example(EXAMPLE_TUNED_TREE))
]


@router.get("/models/{ref}/validation", response_model=Report)
@needs("train")
async def get_validation(backend: BackendDep, offload: OffloadDep, ref: Reference) -> Response:
    """The full report on the rows that were held out in training."""
    return await _show(backend, offload, ref, service.get_report)


@router.get("/models/{ref}/trials", response_model=Tuning)
@needs("train")
async def get_trials(backend: BackendDep, offload: OffloadDep, ref: TunedTree) -> Response:
    """Every setting that `tune` tried, in order, with its scores."""
    return await _show(backend, offload, ref, service.get_tuning)


@router.get("/models/{ref}/pruning-path", response_model=PruningSteps)
@needs("train")
async def get_pruning_path(backend: BackendDep, offload: OffloadDep, ref: TunedTree) -> Response:
    """Every size that cost-complexity pruning can give a `tree`, with its cross-validated error."""
    return await _show(backend, offload, ref, service.pruning_path_json)


@router.post("/models/{ref}/evaluate", **STARTS_JOB)
@needs("train")
async def evaluate_model(
    backend: BackendDep,
    jobs: JobsDep,
    offload: OffloadDep,
    registry: RegistryDep,
    ref: Reference,
    request: Annotated[EvaluationRequest, Body(openapi_examples=example({"dataset_id": EXAMPLE_ID}))],
    wait: Wait = 0,
) -> Response:
    """Start a job that scores the model on a dataset. Its `result` is a report like that of `/validation`,
    with `model`, `version`, `dataset_id` and `warnings`. Rows that the model learnt from are left out, and
    counted in `n_training_rows`."""
    loaded = await registry.get(ref)
    shape = await offload.in_thread(partial(shape_of, backend, request.dataset_id))
    check = partial(check_evaluation, backend, loaded, request)
    seconds = await offload.run(shape.reading() + loaded.effort, check)
    order = EvaluationOrder(model=loaded.name, version=loaded.version, request=request)
    uses = [loaded.object_key, object_key(request.dataset_id)]
    return await jobs.start(EVALUATION, order.model_dump(), uses, wait, Scheduling(seconds))


async def _show(
    backend: Backend, offload: Offload, reference: str, show: Callable[[Backend, Stored], Content]
) -> Response:
    """Findings grow with the rows and the classes."""
    version = await offload.in_thread(partial(find_version, backend, reference))
    size = await offload.in_thread(partial(backend.storage.size, findings_key(version.object_key)))
    effort = Effort(size * SECONDS_PER_FINDINGS_BYTE, size * BYTES_PER_FINDINGS_BYTE)
    return await offload.reply(effort, partial(show, backend, version))
