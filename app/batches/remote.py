"""What a Dask worker does for a batch prediction."""

from functools import lru_cache

from app.batches.schemas import BatchRequest
from app.batches.service import Batch, Piece
from ml.cluster.source import Source
from ml.formats import native
from ml.predict.predictor import Predictor


def predict_group(model: Source, dataset: Source, request: BatchRequest, group: int) -> list[Piece]:
    return list(Batch(dataset.open_table(), _predictor(model), request, n_threads=1).predict([group]))


@lru_cache(maxsize=1)
def _predictor(model: Source) -> Predictor:
    return Predictor(native.loads(model.read_bytes()))
