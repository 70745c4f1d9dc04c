"""What the queue is told about a job beside its work, and the guesses at how long that work takes.

A guess only orders the queue, so it need not be close: a job that overruns is set back (`worker.py`).
"""

from typing import NamedTuple

from woodlot.io.table import Table
from woodlot.model import Model
from woodlot.training.spec import Spec

# A job that is expected to take longer waits its turn.
SHORT_SECONDS = 20

# It is high for reading alone, but also keeps jobs that need much memory from running beside another.
SECONDS_PER_TRAINING_CELL = 2e-6
SECONDS_PER_TREE = 3e-4
SECONDS_PER_BOOSTED_CELL, SECONDS_PER_BAGGED_CELL = 1.5e-9, 1e-8  # in each tree
TREES_OF_AUTO_ENSEMBLE = 2000
SECONDS_PER_SCORED_CELL = 2e-7
SECONDS_PER_SCORED_ROW = 5e-9  # in each tree


class Scheduling(NamedTuple):
    # None if there is no telling, which counts as long.
    expected_seconds: float | None = None
    # Jobs of one series start in the order of their submission, as those that number a model's versions must.
    series: str | None = None
    # Whether the job and its output expire once it has ended.
    is_temporary: bool = False


LONG = Scheduling()


def training_seconds(table: Table, spec: Spec) -> float:
    n_cells = table.n_rows * len(table.types)
    asked = getattr(spec.params, "n_estimators", 1)
    n_trees = asked if isinstance(asked, int) else TREES_OF_AUTO_ENSEMBLE
    per_cell = SECONDS_PER_BOOSTED_CELL if spec.algorithm == "boosting" else SECONDS_PER_BAGGED_CELL
    n_held_out = {"none": 0, "oob": 0, "cv": spec.validation.n_folds}.get(spec.validation.kind, 1)
    n_fits = 1 + (spec.tune.n_trials * max(1, n_held_out) if spec.tune else n_held_out)
    growing = n_fits * n_trees * (SECONDS_PER_TREE + n_cells * per_cell)
    limit = getattr(spec.params, "time_limit", None)
    return n_cells * SECONDS_PER_TRAINING_CELL + (min(growing, limit) if limit else growing)


def scoring_seconds(table: Table, model: Model) -> float:
    n_columns = len(table.types) + len(model.classes or ())
    per_row = n_columns * SECONDS_PER_SCORED_CELL + model.tree_model.n_trees * SECONDS_PER_SCORED_ROW
    return table.n_rows * per_row
