from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from woodlot.distributed.source import Source
from woodlot.errors import ClusterError
from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import ApiError
from woodlot_server.datasets.service import get_dataset, object_key, open_table, original_key

if TYPE_CHECKING:
    from woodlot.distributed.cluster import Cluster


@contextmanager
def cluster_for(backend: Backend, dataset_id: str) -> Iterator["Cluster | None"]:
    """The cluster, or None if a job on this dataset is to run here."""
    settings = backend.settings
    if not settings.dask_scheduler or get_dataset(backend, dataset_id).n_rows < settings.dask_min_rows:
        yield None
        return
    from woodlot.distributed.cluster import Cluster  # Dask is an extra, and slow to import.

    try:
        with closing(Cluster(settings.dask_scheduler)) as cluster:
            yield cluster
    except ClusterError as error:
        raise ApiError(503, error.code, error.message) from error


def source_of(backend: Backend, key: str) -> Source:
    """Workers are given no credentials."""
    return Source(*backend.objects.locate(key))


def dataset_source(backend: Backend, dataset_id: str) -> Source:
    """With all that a worker needs to read the dataset by a model's schema."""
    table, source = open_table(backend, dataset_id), source_of(backend, object_key(dataset_id))
    original = source_of(backend, original_key(dataset_id)) if table.original else None
    return replace(source, original=original, header=table.header)
