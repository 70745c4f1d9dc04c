"""Compare the default booster with CatBoost's on every table of a folder.

The folder's manifest.json lists {"file", "target", "task"}; a task of "regression" means RMSE, any other
log loss. Woodlot's time is the whole job on a live server, validation included.
"""

import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import entrants, tables
from benchmarks.race import print_header
from benchmarks.tables import TARGET, Problem
from harness.server import Api
from woodlot.compute.jit import Array

N_REQUESTS = 400
N_CALIBRATION_BINS = 10
COLUMNS = (
    "Table",
    "Rows",
    "Loss",
    "÷ CatBoost's",
    "Seconds",
    "CatBoost's",
    "Trees",
    "One row ÷ 300 rounds",
)


def main(folder: Path) -> None:
    print_header(COLUMNS)
    with entrants.serving() as server:
        results = [_measure(server.api, tables.published(folder, name)) for name in tables.names(folder)]
    frame = pl.DataFrame(results)
    ratio = frame.select(pl.col("ratio").log().mean().exp()).item()
    error, their_error = frame.select("error", "their_error").mean().row(0)
    print(f"\nLoss ÷ CatBoost's: {ratio:.3f} in geometric mean, {frame['ratio'].max():.3f} at worst.")
    print(f"Seconds in all: {frame['seconds'].sum():.0f}, against {frame['theirs'].sum():.0f}.")
    print(f"Mean calibration error: {error:.4f}, against {their_error:.4f}.")


def _measure(api: Api, problem: Problem) -> dict[str, float | None]:
    dataset_id, started = entrants.upload(api, problem), time.perf_counter()
    model = entrants.submit(api, dataset_id, problem, "boosting", {}, validation="auto")
    seconds, ours = time.perf_counter() - started, entrants.served_predictions(api, model, problem)
    their_seconds, theirs = _catboost(problem)
    n_trees = api.get(f"/models/{model}").json()["n_trees"]
    plain = entrants.submit(api, dataset_id, problem, "boosting", {"n_estimators": 300})
    result: dict[str, float | None] = {"seconds": seconds, "theirs": their_seconds}
    result["ratio"] = problem.loss(ours) / problem.loss(theirs)
    result["error"], result["their_error"] = (_calibration_error(problem, each) for each in (ours, theirs))
    print(
        f"| {problem.name} | {problem.train.frame.height:,} | {problem.loss(ours):.4g} |",
        f"{result['ratio']:.3f} |",
        f"{seconds:.1f} | {their_seconds:.1f} | {n_trees:,} |",
        f"{_latency_ratio(api, problem, model, plain):.1f} |",
        flush=True,
    )
    return result


def _catboost(problem: Problem) -> tuple[float, Array]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    train, test = (
        part.frame.drop(TARGET).with_columns(pl.col(pl.String).fill_null("")).to_pandas()
        for part in (problem.train, problem.test)
    )
    peer = (CatBoostRegressor if problem.is_regression else CatBoostClassifier)(
        cat_features=problem.categorical,
        thread_count=entrants.N_THREADS,
        verbose=0,
        allow_writing_files=False,
    )
    started = time.perf_counter()
    peer.fit(train, problem.train.y)
    return time.perf_counter() - started, (peer.predict if problem.is_regression else peer.predict_proba)(
        test
    )


def _calibration_error(problem: Problem, probabilities: Array) -> float | None:
    """How far the likeliest class's probability lies from how often it is right, in groups of equal size."""
    if problem.is_regression:
        return None
    confidence = probabilities.max(axis=1)
    gaps = (confidence - (probabilities.argmax(axis=1) == problem.test.y))[np.argsort(confidence)]
    return float(sum(abs(group.sum()) for group in np.array_split(gaps, N_CALIBRATION_BINS)) / len(gaps))


def _latency_ratio(api: Api, problem: Problem, model: str, plain: str) -> float:
    """Median seconds for one JSON row over one connection, a different row each time."""
    rows = problem.test.frame.drop(TARGET).sample(N_REQUESTS, with_replacement=True, seed=0).to_dicts()
    seconds = [entrants.request_seconds(api, reference, rows) for reference in (model, plain, model, plain)]
    return min(seconds[::2]) / min(seconds[1::2])
