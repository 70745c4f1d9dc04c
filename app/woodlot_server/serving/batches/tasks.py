from functools import partial
from itertools import chain
from typing import Any

from woodlot_server.core.backend import Backend
from woodlot_server.core.database import new_id
from woodlot_server.datasets.cluster import cluster_for, source_of
from woodlot_server.datasets.service import object_key, open_table
from woodlot_server.jobs.queue import OUTPUT_KEY, Publish
from woodlot_server.jobs.report import Report
from woodlot_server.models.service import load_model
from woodlot_server.serving.batches.remote import predict_group
from woodlot_server.serving.batches.schemas import BatchOrder, BatchResult
from woodlot_server.serving.batches.service import Batch

BATCH = "batch_prediction"


def run_batch(backend: Backend, payload: dict[str, Any], report: Report) -> Publish:
    order = BatchOrder.model_validate(payload)
    request, model = order.request, load_model(backend, order.object_key)
    batch = Batch(open_table(backend, request.dataset_id), model, request, backend.settings.threads)
    key = f"output-{new_id()}.{order.request.format}"
    with cluster_for(backend, request.dataset_id) as cluster, backend.objects.create(key) as path:
        if cluster:
            dataset = source_of(backend, object_key(request.dataset_id))
            work = partial(predict_group, source_of(backend, order.object_key), dataset, request)
            batch.write(chain.from_iterable(cluster.map(work, batch.groups)), path, report)
        else:
            batch.write(batch.predict(batch.groups), path, report)
    result = BatchResult(
        model=order.model,
        version=order.version,
        dataset_id=order.request.dataset_id,
        n_rows=batch.n_rows,
        format=order.request.format,
        warnings=batch.warnings,
    )
    return lambda _: result.model_dump(mode="json") | {OUTPUT_KEY: key}
