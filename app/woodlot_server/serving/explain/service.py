"""The analyses themselves. Any of them may run in a helper."""

from collections.abc import Callable, Iterator

import orjson

from woodlot.evaluate.bootstrap import Resampling, bootstrap
from woodlot.explain.bootstrap_svg import bootstrap_svg
from woodlot.explain.dependence import Dependence, partial_dependence
from woodlot.explain.importance import (
    GainImportance,
    PermutationImportance,
    gain_importance,
)
from woodlot.explain.outline import Outline, View
from woodlot.explain.paths import check_n_paths, row_paths
from woodlot.explain.tree_json import tree_json
from woodlot.explain.tree_list import tree_list
from woodlot.explain.tree_svg import tree_svg
from woodlot.explain.tree_text import tree_text
from woodlot.features.encode import Encoded
from woodlot.features.schema import Schema
from woodlot.io.table import Table
from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import ApiError
from woodlot_server.core.offloading import Content
from woodlot_server.datasets.learnt import learnt_rows, training_table
from woodlot_server.datasets.service import content_hash, open_table
from woodlot_server.models.registry import Loaded
from woodlot_server.models.service import Stored, find_version
from woodlot_server.serving.explain.schemas import DependenceQuery, ImportanceQuery, Paths

VALUES_AT_ONCE = 20_000  # orjson holds the GIL while it writes
HEAD = ("features", "scale", "classes", "base_value", "warnings")
TREE_WRITERS: dict[str, Callable[[Outline, View], Content]] = {
    "json": tree_json,
    "list": tree_list,
    "text": tree_text,
    "svg": tree_svg,
}


def schema(loaded: Loaded) -> Schema:
    return loaded.model.schema


def tree(loaded: Loaded, index: int, format: str, view: View) -> Content:
    return TREE_WRITERS[format](Outline(loaded.model.tree_model, index), view)


def paths(index: int, loaded: Loaded, encoded: Encoded) -> Paths:
    traced = row_paths(Outline(loaded.model.tree_model, index), loaded.model.predictor, encoded.matrix)
    return Paths(model=loaded.name, version=loaded.version, paths=traced, warnings=encoded.warnings)


def check_paths(_: Loaded, n_rows: int) -> int:
    return check_n_paths(n_rows)


def check_explanation(loaded: Loaded, n_rows: int) -> int:
    return loaded.model.explainer.check_size(n_rows)


def explanation_json(n_threads: int, loaded: Loaded, encoded: Encoded) -> Iterator[bytes]:
    explanation = loaded.model.explain_encoded(encoded, n_threads)
    contributions = explanation.values
    step = max(1, VALUES_AT_ONCE // max(1, contributions[:1].size))
    head = {"model": loaded.name, "version": loaded.version} | {
        name: getattr(explanation, name) for name in HEAD
    }
    yield orjson.dumps(head)[:-1] + b',"contributions":['
    for first in range(0, len(contributions), step):
        rows = orjson.dumps(contributions[first : first + step], option=orjson.OPT_SERIALIZE_NUMPY)
        yield (b"," if first else b"") + rows[1:-1]
    yield b"]}"


def resample(backend: Backend, dataset_id: str, request: Resampling, is_drawn: bool) -> Content:
    result = bootstrap(open_table(backend, dataset_id), request, backend.settings.threads)
    return bootstrap_svg(request, result) if is_drawn else result


def importance(
    backend: Backend, loaded: Loaded, query: ImportanceQuery
) -> GainImportance | PermutationImportance:
    if query.method == "gain":
        return gain_importance(loaded.model.tree_model)
    version = find_version(backend, f"{loaded.name}@{loaded.version}")
    table = _table(backend, version, query.dataset_id)
    sha256 = content_hash(backend, query.dataset_id) if query.dataset_id else version.details.dataset_sha256
    model = loaded.model.with_card(version.details, learnt_rows(backend, version, loaded.model))
    return model.permute(table, query.target, sha256, query, backend.settings.threads)


def dependence(backend: Backend, loaded: Loaded, query: DependenceQuery) -> Dependence:
    table = _table(backend, find_version(backend, f"{loaded.name}@{loaded.version}"), query.dataset_id)
    return partial_dependence(loaded.model.predictor, table, query, backend.settings.threads)


def _table(backend: Backend, version: Stored, dataset_id: str | None) -> Table:
    if dataset_id is None:
        if table := training_table(backend, version):
            return table
        detail = "The model's training dataset is not on this server. Upload rows, and give their dataset_id."
        raise ApiError(422, "dataset_needed", detail)
    return open_table(backend, dataset_id)
