import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakKeyDictionary

import orjson

from woodlot.explain.dependence import Dependence, partial_dependence
from woodlot.explain.importance import (
    GainImportance,
    PermutationImportance,
    gain_importance,
    permutation_importance,
)
from woodlot.explain.shap import Explainer
from woodlot.features.encode import Encoded
from woodlot.io.table import Table
from woodlot.predict.predictor import Predictor
from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import ApiError
from woodlot_server.datasets.service import open_table
from woodlot_server.models.registry import Loaded
from woodlot_server.models.schemas import Version
from woodlot_server.models.service import get_version
from woodlot_server.serving.explain.schemas import DependenceQuery, ImportanceQuery

Result = TypeVar("Result")

# Analyses wait for these threads, so that however many arrive, they take none that predictions need.
POOL = ThreadPoolExecutor(max_workers=4, thread_name_prefix="analysis")
VALUES_AT_ONCE = 20_000  # orjson holds the GIL while it writes

# An explainer lasts as long as the registry keeps its model.
_explainers: WeakKeyDictionary[Predictor, Explainer] = WeakKeyDictionary()


async def analyse(work: Callable[[], Result]) -> Result:
    return await asyncio.wrap_future(POOL.submit(work))


def explanation_json(loaded: Loaded, encoded: Encoded, n_threads: int) -> bytes:
    explainer = _explainers.get(loaded.predictor)
    if explainer is None:
        explainer = _explainers[loaded.predictor] = Explainer(loaded.predictor)
    contributions, base_value = explainer.explain(encoded.matrix, n_threads), explainer.base_value
    classes, step = (
        loaded.model.classes,
        max(1, VALUES_AT_ONCE // contributions[:1].size if len(contributions) else 1),
    )
    if len(base_value) == 1:
        contributions, base_value, classes = contributions[:, 0], base_value[0], classes and classes[1:]
    head = {
        "model": loaded.name,
        "version": loaded.version,
        "features": [column.name for column in loaded.model.schema.columns],
        "scale": explainer.scale,
        "classes": classes,
        "base_value": base_value.tolist(),
        "warnings": encoded.warnings,
    }
    pieces = [orjson.dumps(head)[:-1], b',"contributions":[']
    for first in range(0, len(contributions), step):
        rows = orjson.dumps(contributions[first : first + step], option=orjson.OPT_SERIALIZE_NUMPY)
        pieces += [b"," if first else b"", rows[1:-1]]
    return b"".join([*pieces, b"]}"])


def importance(
    backend: Backend, loaded: Loaded, query: ImportanceQuery
) -> GainImportance | PermutationImportance:
    if query.method == "gain":
        return gain_importance(loaded.model)
    version = get_version(backend, f"{loaded.name}@{loaded.version}")
    training = _training_table(backend, version)
    is_training = query.dataset_id in (None, version.dataset_id)
    table = training if training and is_training else _other_table(backend, query.dataset_id)
    target = query.target or version.target
    if not target:
        raise ApiError(422, "target_needed", "The model does not name its target. Give the column as target.")
    return permutation_importance(loaded.predictor, table, target, training, query, backend.settings.threads)


def dependence(backend: Backend, loaded: Loaded, query: DependenceQuery) -> Dependence:
    version = get_version(backend, f"{loaded.name}@{loaded.version}")
    table = _training_table(backend, version) if query.dataset_id is None else None
    table = table or _other_table(backend, query.dataset_id)
    return partial_dependence(loaded.predictor, table, query, backend.settings.threads)


def _training_table(backend: Backend, version: Version) -> Table | None:
    try:
        return open_table(backend, version.dataset_id) if version.dataset_id else None
    except ApiError:  # It was deleted.
        return None


def _other_table(backend: Backend, dataset_id: str | None) -> Table:
    if dataset_id is None:
        detail = "The model's training dataset is not on this server. Upload rows, and give their dataset_id."
        raise ApiError(422, "dataset_needed", detail)
    return open_table(backend, dataset_id)
