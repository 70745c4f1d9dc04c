from typing import Any

from app.batches.schemas import BatchOrder, BatchResult
from app.batches.service import Batch
from app.core.backend import Backend
from app.core.database import new_id
from app.jobs.queue import OUTPUT_KEY, Publish
from app.jobs.report import Report
from app.models.service import load_model
from ml.predict.predictor import Predictor

BATCH = "batch_prediction"


def run_batch(backend: Backend, payload: dict[str, Any], report: Report) -> Publish:
    order = BatchOrder.model_validate(payload)
    batch = Batch(backend, Predictor(load_model(backend, order.object_key)), order.request)
    key = f"output-{new_id()}.{order.request.format}"
    with backend.objects.create(key) as path:
        batch.write(path, report)
    result = BatchResult(
        model=order.model,
        version=order.version,
        dataset_id=order.request.dataset_id,
        n_rows=batch.n_rows,
        format=order.request.format,
        warnings=batch.notices,
    )
    return lambda _: result.model_dump(mode="json") | {OUTPUT_KEY: key}


TASKS = {BATCH: run_batch}
RESULT = BatchResult
