from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from app.core.backend import Backend
from app.core.errors import ApiError
from app.datasets.service import get_dataset
from ml.cluster.source import Source
from ml.errors import ClusterError

if TYPE_CHECKING:
    from ml.cluster.cluster import Cluster


@contextmanager
def cluster_for(backend: Backend, dataset_id: str) -> Iterator["Cluster | None"]:
    """The cluster, or None if a job on this dataset is to run here."""
    settings = backend.settings
    if not settings.dask_scheduler or get_dataset(backend, dataset_id).n_rows < settings.dask_min_rows:
        yield None
        return
    from ml.cluster.cluster import Cluster  # Dask is an extra, and slow to import.

    try:
        with closing(Cluster(settings.dask_scheduler)) as cluster:
            yield cluster
    except ClusterError as error:
        raise ApiError(503, error.code, error.message) from error


def source_of(backend: Backend, key: str) -> Source:
    """Workers are given no credentials."""
    return Source(*backend.storage.locate(key))
