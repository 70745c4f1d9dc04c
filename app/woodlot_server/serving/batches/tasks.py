from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from woodlot.distributed.source import Source
from woodlot_server.core import objects
from woodlot_server.core.backend import Backend
from woodlot_server.core.database import new_id
from woodlot_server.datasets.cluster import cluster_for, source_of
from woodlot_server.datasets.service import object_key, open_table
from woodlot_server.jobs.queue import OUTPUT_KEY, Publish
from woodlot_server.jobs.report import Report
from woodlot_server.models.service import load_model
from woodlot_server.serving.batches.kept import Kept
from woodlot_server.serving.batches.remote import predict_group
from woodlot_server.serving.batches.schemas import BatchOrder, BatchResult
from woodlot_server.serving.batches.service import open_batch

BATCH = "batch_prediction"


def run_batch(backend: Backend, payload: dict[str, Any], report: Report) -> Publish:
    order = BatchOrder.model_validate(payload)
    request, model = order.request, load_model(backend, order.object_key)
    dataset, key = open_table(backend, request.dataset_id), f"output-{new_id()}.{request.format}"
    with (
        cluster_for(backend, request.dataset_id) as cluster,
        backend.storage.scratch_file() as scratch,
        backend.objects.create(key) as path,
    ):
        batch = open_batch(dataset, model, request, backend.settings.threads, scratch)
        kept = Kept(dataset, model.schema, request.keep, request.format)
        if cluster:
            with _shared_rows(backend, request.dataset_id, scratch) as rows:
                work = partial(predict_group, source_of(backend, order.object_key), rows, request)
                batch.write(chain.from_iterable(cluster.map(work, batch.groups)), kept, path, report)
        else:
            batch.write(batch.predict(batch.groups), kept, path, report)
    result = BatchResult(
        model=order.model,
        version=order.version,
        dataset_id=order.request.dataset_id,
        n_rows=batch.n_rows,
        format=order.request.format,
        warnings=batch.warnings,
    )
    return lambda _: result.model_dump(mode="json") | {OUTPUT_KEY: key}


@contextmanager
def _shared_rows(backend: Backend, dataset_id: str, reread: Path) -> Iterator[Source]:
    """Where workers find the rows: in the dataset, or in a passing object if its file was read again."""
    if not reread.exists():
        yield source_of(backend, object_key(dataset_id))
        return
    key = f"rows-{new_id()}.parquet"
    with backend.objects.create(key) as path:
        reread.replace(path)
    try:
        yield source_of(backend, key)
    finally:
        with backend.database.write() as session:
            objects.doom(session, key)
        backend.objects.purge()
