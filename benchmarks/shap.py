"""`Model.explain` on one thread: on default boosters, and then on LightGBM's and XGBoost's own models."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import xgboost

import woodlot
from benchmarks import predictors
from benchmarks.entrants import N_THREADS
from benchmarks.race import print_header, seconds_per_call
from benchmarks.tables import TARGET, Problem
from woodlot.compute.jit import Array

TABLES = "telco_churn", "abalone", "spam", "adult"
N_ROWS, N_FEATURES, N_TREES = 20_000, 30, 100
PEER_ROWS = 128  # They would take minutes for more, and their time grows in proportion.

Explain = Callable[[Array], Array]


def main(folder: Path | None = None) -> None:
    print_header(("Default booster", "Rows", "LightGBM at that size, ms", "Woodlot, ms", "Speed-up"))
    for problem in predictors.problems(folder, TABLES):
        _measure_default(problem)
    print()
    print_header(("Model", "Rows", "Peer, ms", "Woodlot, ms", "Speed-up", "Largest difference"))
    random = np.random.default_rng(0)
    matrix = random.normal(size=(N_ROWS, N_FEATURES)).astype(np.float32).astype(np.float64)
    waves = np.sin(matrix @ random.normal(size=(N_FEATURES, 8)) / 4).sum(axis=1)
    for name, file, explain in _rivals(matrix, waves + matrix[:, 0] * matrix[:, 1]):
        model = woodlot.load(file)
        model.n_threads = 1
        for batches in (matrix[:10, None], matrix[None, :PEER_ROWS]):
            difference = np.abs(model.explain(batches[0]).values - explain(batches[0])[:, :-1]).max()
            times = _times(seconds_per_call(explain, batches), seconds_per_call(model.explain, batches))
            print(f"| {name} | {batches.shape[1]} | {times} | {difference:.0e} |", flush=True)


def _measure_default(problem: Problem) -> None:
    model, frame = predictors.default_booster(problem, N_THREADS), problem.test.frame.drop(TARGET)
    explain = _by_lightgbm(predictors.lightgbm_like(model, problem, N_THREADS))
    model.n_threads = 1
    work = "{}, {:,} × {} leaves".format(problem.name, *predictors.size_of(model))
    for n_rows, n_batches in ((1, 10), (1000, 1)):
        batches = np.random.default_rng(0).integers(frame.height, size=(n_batches, n_rows))
        ours = seconds_per_call(model.explain, [frame[rows] for rows in batches])
        theirs = seconds_per_call(explain, problem.test.x[batches[:, :PEER_ROWS]]) * max(
            1, n_rows / PEER_ROWS
        )
        print(f"| {work} | {n_rows:,} | {_times(theirs, ours)} |", flush=True)


def _times(theirs: float, ours: float) -> str:
    return f"{1000 * theirs:.2f} | {1000 * ours:.2f} | {theirs / ours:.1f}×"


def _rivals(matrix: Array, target: Array) -> Iterator[tuple[str, bytes, Explain]]:
    for n_leaves in (31, 255):
        booster = lightgbm.train(
            {"num_leaves": n_leaves, "verbose": -1}, lightgbm.Dataset(matrix, target), N_TREES
        )
        yield f"LightGBM, {n_leaves} leaves", booster.model_to_string().encode(), _by_lightgbm(booster)
    for depth in (3, 6, 10):
        other = xgboost.train({"max_depth": depth, "nthread": 1}, xgboost.DMatrix(matrix, target), N_TREES)
        yield f"XGBoost, depth {depth}", bytes(other.save_raw("json")), partial(_by_xgboost, other)


def _by_lightgbm(booster: lightgbm.Booster) -> Explain:
    return partial(booster.predict, pred_contrib=True, num_threads=1)


def _by_xgboost(booster: xgboost.Booster, rows: Array) -> Array:
    return booster.predict(xgboost.DMatrix(rows, nthread=1), pred_contribs=True)
