"""What a Dask worker does for a batch prediction."""

from functools import lru_cache

from woodlot.distributed.source import Source
from woodlot.model import Model, load
from woodlot_server.serving.batches.schemas import BatchRequest
from woodlot_server.serving.batches.service import Batch, Piece


def predict_group(model: Source, dataset: Source, request: BatchRequest, group: int) -> list[Piece]:
    return list(Batch(dataset.open_table(), _load(model), request, n_threads=1).predict([group]))


@lru_cache(maxsize=1)
def _load(model: Source) -> Model:
    return load(model.read_bytes())
