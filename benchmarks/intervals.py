"""Coverage and width of 90% intervals on a folder's regression tables, beside intervals of one width.

The folder is laid out as for `accuracy`. A table is split afresh until enough test rows have been seen.
"""

import math
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.tables import TARGET, Problem
from woodlot.compute.jit import Array
from woodlot.evaluate.intervals import bounds
from woodlot.features.encode import Encoder
from woodlot.io.table import Table
from woodlot.predict.predictor import Predictor
from woodlot.training.spec import BoostingSpec, ForestSpec
from woodlot.training.train import train
from woodlot.training.warm import warm_up

LEVEL = 0.9
ENOUGH_TEST_ROWS, MAX_SPLITS = 1000, 10
SPECS = {
    "booster": BoostingSpec(target=TARGET, task="regression"),
    "forest": ForestSpec(target=TARGET, task="regression", algorithm="random_forest"),
}
COLUMNS = (
    "Table",
    "Test rows × splits",
    "Noise",
    "Model",
    "Covered",
    "Mean width",
    "Constant: covered",
    "Constant: width",
    "Worst third",
    "Constant: worst third",
)


def main(folder: Path) -> None:
    warm_up()
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for name in tables.names(folder):
        first = tables.published(folder, name)
        if not first.is_regression:
            continue
        n_rows = len(first.test.y)
        n_splits = min(MAX_SPLITS, math.ceil(ENOUGH_TEST_ROWS / n_rows))
        problems = [first, *(tables.published(folder, name, seed) for seed in range(1, n_splits))]
        # The standard deviation of one split's coverage: its test rows and its held-out rows are samples.
        noise = math.sqrt(LEVEL * (1 - LEVEL) * (1 / n_rows + 1 / len(first.train.y)))
        for label, spec in SPECS.items():
            runs = [_measure(problem, spec) for problem in problems]
            covered, width, their_covered, their_width, *thirds = np.mean(runs, axis=0)
            print(
                f"| {name} | {n_rows:,} × {n_splits} | ±{noise:.1%} | {label} | {covered:.1%} |",
                f"{width:.4g} | {their_covered:.1%} | {their_width:.4g} |",
                f"{min(thirds[:3]):.1%} | {min(thirds[3:]):.1%} |",
                flush=True,
            )


def _measure(problem: Problem, spec: BoostingSpec | ForestSpec) -> list[float]:
    trained = train(Table.from_frame(problem.train.frame), spec, n_threads=1)
    model, held_out = trained.model, trained.findings.held_out
    assert held_out

    matrix, y = Encoder(model.schema).frame(problem.test.frame).matrix, problem.test.y
    predictions = Predictor(model).predict(matrix)
    low, high = bounds(model, LEVEL, matrix, predictions).T
    errors = np.sort(np.abs(held_out.target - held_out.predictions))
    reach = errors[min(math.ceil(LEVEL * (len(errors) + 1)), len(errors)) - 1]
    ours, theirs = (low <= y) & (y <= high), np.abs(y - predictions) <= reach
    thirds: list[Array] = np.array_split(np.argsort(np.float32(high - low), kind="stable"), 3)
    by_third = [covered[third].mean() for covered in (ours, theirs) for third in thirds]
    return [ours.mean(), (high - low).mean(), theirs.mean(), 2 * reach, *by_third]
