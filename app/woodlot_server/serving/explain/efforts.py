"""What each analysis is expected to take."""

from woodlot.evaluate.bootstrap import Resampling
from woodlot.explain import dependence, importance, tree_list, tree_svg, tree_text
from woodlot.explain.outline import View
from woodlot.explain.sample import MAX_CELLS
from woodlot.explain.shap import BLOCK, MAX_CONTRIBUTIONS
from woodlot_server.core.backend import Backend
from woodlot_server.core.effort import Effort
from woodlot_server.datasets.shape import shape_of
from woodlot_server.models.registry import Loaded
from woodlot_server.models.service import find_version
from woodlot_server.serving.explain.schemas import DependenceQuery, ImportanceQuery

SECONDS_PER_STEP, SECONDS_PER_PASS = 1e-9, 1e-4  # of predicting
SECONDS_PER_DRAW, SECONDS_PER_RESAMPLE = 2e-9, 1e-6
SECONDS_PER_EXPLAINED_SPLIT = 1e-7  # for a block of rows and one output
SECONDS_PER_SPLIT = 1e-8
# Of Python objects: a tree's node, a row's path, a column or a level.
SECONDS_PER_OBJECT, BYTES_PER_OBJECT = 2e-5, 1000
SECONDS_PER_VALUE, BYTES_PER_VALUE = 1e-7, 16
OBJECTS_PER_PATH = 10
DEFAULT_NODES = {"list": tree_list.MAX_NODES, "text": tree_text.DEFAULT_NODES, "svg": tree_svg.DEFAULT_NODES}


def of_schema(loaded: Loaded) -> Effort:
    columns = loaded.model.schema.columns
    return loaded.effort + _values(sum(10 + len(column.levels or ()) for column in columns))


def of_tree(loaded: Loaded, index: int, format: str, view: View) -> Effort:
    trees = loaded.model.tree_model.trees
    bounds = trees.split_start[index : index + 2] if index < trees.n_trees else (0, 0)
    n_nodes = 2 * int(bounds[1] - bounds[0]) + 1
    shown = DEFAULT_NODES.get(format, n_nodes) if view.max_depth is None else 2 << min(view.max_depth, 32)
    n_shown, width = min(n_nodes, shown), trees.value.shape[1]
    return loaded.effort + _objects(n_shown) + _values(n_shown * width) + Effort(0, 8 * n_nodes * width)


def of_paths(loaded: Loaded, n_rows: int) -> Effort:
    return _objects(n_rows * OBJECTS_PER_PATH) + _values(n_rows * len(loaded.model.tree_model.base))


def of_explanation(loaded: Loaded, n_rows: int) -> Effort:
    """One block of rows counts as no time: a helper would take longer just to load the model."""
    model = loaded.model.tree_model
    n_blocks = 0 if n_rows <= BLOCK else -(-n_rows // BLOCK)
    n_visits = n_blocks * model.trees.n_splits * model.trees.value.shape[1]
    n_values = min(n_rows * len(model.base) * len(model.schema.columns), MAX_CONTRIBUTIONS)
    return Effort(n_visits * SECONDS_PER_EXPLAINED_SPLIT) + _values(n_values)


def of_importance(backend: Backend, loaded: Loaded, query: ImportanceQuery) -> Effort:
    model = loaded.model.tree_model
    n_columns = len(model.schema.columns)
    if query.method == "gain":
        return loaded.effort + _objects(n_columns) + Effort(model.trees.n_splits * SECONDS_PER_SPLIT)
    n_rows = query.n_rows or importance.DEFAULT_ROWS
    effort = _predicting(backend, loaded, query.dataset_id, n_rows, n_columns * query.n_repeats)
    if query.dataset_id:  # Its rows are looked for in the training dataset.
        effort += shape_of(backend, _training_id(backend, loaded)).reading()
    return effort


def of_dependence(backend: Backend, loaded: Loaded, query: DependenceQuery) -> Effort:
    return _predicting(
        backend, loaded, query.dataset_id, query.n_rows or dependence.DEFAULT_ROWS, query.grid_size
    )


def of_bootstrap(backend: Backend, dataset_id: str, request: Resampling) -> Effort:
    shape, n_groups = shape_of(backend, dataset_id), 2 if request.group_by else 1
    n_drawn = request.sample_size * n_groups if request.sample_size else shape.n_rows
    each = SECONDS_PER_RESAMPLE + (n_drawn * SECONDS_PER_DRAW if request.statistic in ("mean", "std") else 0)
    return shape.reading(n_groups) + Effort(request.n_resamples * each, request.n_resamples * 100)


def _predicting(
    backend: Backend, loaded: Loaded, dataset_id: str | None, n_rows: int, n_passes: int
) -> Effort:
    shape = shape_of(backend, dataset_id or _training_id(backend, loaded))
    n_rows, model = min(n_rows, shape.n_rows), loaded.model
    width = len(model.schema.features) + len(model.tree_model.base)
    each = SECONDS_PER_PASS + n_rows * (model.predictor.steps_per_row + width) * SECONDS_PER_STEP
    n_bytes = 8 * min(n_rows * width, MAX_CELLS) * (1 + backend.settings.threads)  # Each thread has a copy.
    return loaded.effort + shape.reading() + Effort(n_passes * each, n_bytes)


def _training_id(backend: Backend, loaded: Loaded) -> str | None:
    return find_version(backend, f"{loaded.name}@{loaded.version}").details.dataset_id


def _objects(count: int) -> Effort:
    return Effort(count * SECONDS_PER_OBJECT, count * BYTES_PER_OBJECT)


def _values(count: int) -> Effort:
    return Effort(count * SECONDS_PER_VALUE, count * BYTES_PER_VALUE)
