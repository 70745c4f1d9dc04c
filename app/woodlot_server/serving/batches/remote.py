"""What a Dask worker does for a batch prediction."""

from functools import lru_cache

from woodlot.distributed.source import Source
from woodlot.formats import native
from woodlot.predict.predictor import Predictor
from woodlot_server.serving.batches.schemas import BatchRequest
from woodlot_server.serving.batches.service import Batch, Piece


def predict_group(model: Source, dataset: Source, request: BatchRequest, group: int) -> list[Piece]:
    return list(Batch(dataset.open_table(), _predictor(model), request, n_threads=1).predict([group]))


@lru_cache(maxsize=1)
def _predictor(model: Source) -> Predictor:
    return Predictor(native.loads(model.read_bytes()))
