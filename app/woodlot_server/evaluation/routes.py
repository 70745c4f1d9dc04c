from typing import Annotated

from fastapi import Body, Path, Response
from starlette.concurrency import run_in_threadpool

from woodlot.evaluate.report import Report
from woodlot.evaluate.tuning import Tuning
from woodlot_server.core.openapi import example
from woodlot_server.core.routing import BackendDep, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets.schemas import EXAMPLE_ID
from woodlot_server.datasets.service import object_key, open_table, quick_check
from woodlot_server.evaluation import service
from woodlot_server.evaluation.schemas import EvaluationRequest, PruningSteps
from woodlot_server.evaluation.tasks import EVALUATION, EvaluationOrder, open_truth
from woodlot_server.jobs.scheduling import Scheduling, scoring_seconds
from woodlot_server.jobs.waiting import STARTS_JOB, JobsDep, Wait
from woodlot_server.models.registry import RegistryDep
from woodlot_server.models.schemas import Reference
from woodlot_server.models.service import find_version
from woodlot_server.training.schemas import EXAMPLE_TUNED_TREE

router = api_router("assessments")

TunedTree = Annotated[
    str, Path(description="`name@3`, `name@alias` or `name`.", openapi_examples=example(EXAMPLE_TUNED_TREE))
]


@router.get("/models/{ref}/validation")
@needs("train")
def get_validation(backend: BackendDep, ref: Reference) -> Report:
    """The full report on the rows that were held out in training."""
    return service.get_report(backend, ref)


@router.get("/models/{ref}/trials")
@needs("train")
def get_trials(backend: BackendDep, ref: TunedTree) -> Tuning:
    """Every setting that `tune` tried, in order, with its scores."""
    return service.get_tuning(backend, ref)


@router.get("/models/{ref}/pruning-path", response_model=PruningSteps)
@needs("train")
def get_pruning_path(backend: BackendDep, ref: TunedTree) -> Response:
    """Every size that cost-complexity pruning can give a `tree`, with its cross-validated error."""
    return Response(service.pruning_path_json(backend, ref), media_type="application/json")


@router.post("/models/{ref}/evaluate", **STARTS_JOB)
@needs("train")
async def evaluate_model(
    backend: BackendDep,
    jobs: JobsDep,
    registry: RegistryDep,
    ref: Reference,
    request: Annotated[EvaluationRequest, Body(openapi_examples=example({"dataset_id": EXAMPLE_ID}))],
    wait: Wait = 0,
) -> Response:
    """Start a job that scores the model on a dataset. Its `result` is a report like that of `/validation`,
    with `model`, `version`, `dataset_id` and `warnings`."""
    version = await run_in_threadpool(find_version, backend, ref)
    loaded = await registry.get(version.reference)
    order = EvaluationOrder(model=loaded.name, version=loaded.version, request=request)
    table = await run_in_threadpool(open_table, backend, request.dataset_id)
    with quick_check(table):
        await run_in_threadpool(open_truth, table, request, version, loaded.model)
    uses = [version.object_key, object_key(request.dataset_id)]
    scheduling = Scheduling(scoring_seconds(table, loaded.model))
    return await jobs.start(EVALUATION, order.model_dump(), uses, wait, scheduling)
