from functools import partial
from typing import Annotated

from fastapi import Body, Response
from fastapi.responses import FileResponse

from woodlot_server.core.backend import Backend
from woodlot_server.core.offloading import OffloadDep
from woodlot_server.core.openapi import BINARY, example
from woodlot_server.core.routing import BackendDep, Id, ObjectResponse, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets.schemas import EXAMPLE_ID
from woodlot_server.datasets.service import object_key, open_table
from woodlot_server.datasets.shape import shape_of
from woodlot_server.jobs.scheduling import Scheduling, scoring_seconds
from woodlot_server.jobs.service import output_key
from woodlot_server.jobs.waiting import STARTS_JOB, JobsDep, Wait
from woodlot_server.models.registry import Loaded, RegistryDep
from woodlot_server.models.schemas import Reference
from woodlot_server.serving.batches.schemas import BatchOrder, BatchRequest
from woodlot_server.serving.batches.service import check_batch
from woodlot_server.serving.batches.tasks import BATCH
from woodlot_server.serving.predict.schemas import CSV, PARQUET

router = api_router("batches")

MEDIA_TYPES = {".csv": CSV, ".parquet": PARQUET}
EXAMPLE = example({"dataset_id": EXAMPLE_ID, "keep": ["island", "species"]})


@router.post("/models/{ref}/batch-predictions", **STARTS_JOB)
@needs("train")
async def predict_batch(
    backend: BackendDep,
    jobs: JobsDep,
    offload: OffloadDep,
    registry: RegistryDep,
    ref: Reference,
    request: Annotated[BatchRequest, Body(openapi_examples=EXAMPLE)],
    wait: Wait = 0,
) -> Response:
    """Start a job that predicts every row of a dataset, in order. Fetch the file from `/jobs/{id}/output`."""
    loaded = await registry.get(ref)
    shape = await offload.in_thread(partial(shape_of, backend, request.dataset_id))
    seconds = await offload.run(shape.reading() + loaded.effort, partial(_check, backend, loaded, request))
    order = BatchOrder(
        model=loaded.name, version=loaded.version, object_key=loaded.object_key, request=request
    )
    uses = [loaded.object_key, object_key(request.dataset_id)]
    scheduling = Scheduling(seconds, is_temporary=request.temporary)
    return await jobs.start(BATCH, order.model_dump(), uses, wait, scheduling)


def _check(backend: Backend, loaded: Loaded, request: BatchRequest) -> float:
    """Gives the seconds that the job is expected to take."""
    table = open_table(backend, request.dataset_id)
    with backend.storage.scratch_file() as scratch:
        check_batch(table, loaded.model, request, scratch)
    return scoring_seconds(table, loaded.model)


@router.get(
    "/jobs/{id}/output",
    response_class=FileResponse,
    responses={200: {"content": dict.fromkeys(MEDIA_TYPES.values(), BINARY)}},
)
@needs("train")
def get_job_output(backend: BackendDep, id: Id) -> FileResponse:
    """The kept columns, `prediction` and `probability_<class>`. It stays until the job is deleted."""
    path = backend.objects.path(output_key(backend.database, id))
    return ObjectResponse(
        path, media_type=MEDIA_TYPES[path.suffix], filename=f"predictions-{id}{path.suffix}"
    )
