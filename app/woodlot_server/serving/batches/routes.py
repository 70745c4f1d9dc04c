from typing import Annotated

from fastapi import Body, Response
from fastapi.responses import FileResponse
from starlette.concurrency import run_in_threadpool

from woodlot_server.core.openapi import BINARY, example
from woodlot_server.core.routing import BackendDep, Id, ObjectResponse, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets.schemas import EXAMPLE_ID
from woodlot_server.datasets.service import object_key, open_table
from woodlot_server.jobs.scheduling import Scheduling, scoring_seconds
from woodlot_server.jobs.service import output_key
from woodlot_server.jobs.waiting import STARTS_JOB, JobsDep, Wait
from woodlot_server.models.registry import RegistryDep
from woodlot_server.models.schemas import Reference
from woodlot_server.models.service import resolve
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
    registry: RegistryDep,
    ref: Reference,
    request: Annotated[BatchRequest, Body(openapi_examples=EXAMPLE)],
    wait: Wait = 0,
) -> Response:
    """Start a job that predicts every row of a dataset, in order. Fetch the file from `/jobs/{id}/output`."""
    loaded = await registry.get(ref)
    table = await run_in_threadpool(open_table, backend, request.dataset_id)

    def check() -> str:
        with backend.storage.scratch_file() as scratch:
            check_batch(table, loaded.model, request, scratch)
        with backend.database.read() as session:
            return resolve(session, f"{loaded.name}@{loaded.version}").object_key

    model_key = await run_in_threadpool(check)
    order = BatchOrder(model=loaded.name, version=loaded.version, object_key=model_key, request=request)
    uses = [model_key, object_key(request.dataset_id)]
    scheduling = Scheduling(scoring_seconds(table, loaded.model), is_temporary=request.temporary)
    return await jobs.start(BATCH, order.model_dump(), uses, wait, scheduling)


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
