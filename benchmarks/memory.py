"""The peak memory of the process that trains, beside LightGBM's and oneDAL's with their input. Linux only."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import entrants, tables
from benchmarks.race import print_header
from benchmarks.resident import highest_peak, resident_bytes

BOOSTER = {"n_estimators": 20, "max_leaf_nodes": 63}


def main() -> None:
    print_header(
        ("Work", "Woodlot's peak", "Of that, added by the job", "Peer", "Its peak", "Added by input and fit")
    )
    shapes = [("boosting", 1_000_000, 28), ("boosting", 5_000_000, 28), ("boosting", 50_000, 1000)]
    for algorithm, n_rows, n_features in shapes + [("random_forest", 100_000, 28)] * bool(
        find_spec("sklearnex")
    ):
        problem, is_booster = tables.smooth(n_rows, n_features), algorithm == "boosting"
        with entrants.serving() as server:
            dataset_id = entrants.upload(server.api, problem)
            before = _megabytes(server.job_process().pid, at_peak=False)
            entrants.submit(server.api, dataset_id, problem, algorithm, BOOSTER if is_booster else {})
            ours = highest_peak(server.job_processes()) // 10**6
        with (
            TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            np.savez(path := Path(folder) / "table.npz", x=problem.train.x, y=problem.train.y.astype(np.int8))
            theirs, added = pool.submit(_peer, path, is_booster).result()
        print(
            f"| {algorithm}, {problem.name} | {ours:,} MB | {ours - before:,} MB |",
            f"{'LightGBM' if is_booster else 'oneDAL'} | {theirs:,} MB | {added:,} MB |",
            flush=True,
        )


def _peer(path: Path, is_booster: bool) -> tuple[int, int]:
    if is_booster:
        from lightgbm import LGBMClassifier

        estimator = LGBMClassifier(
            n_estimators=BOOSTER["n_estimators"], num_leaves=BOOSTER["max_leaf_nodes"], verbose=-1
        )
    else:
        from sklearnex.ensemble import RandomForestClassifier

        estimator = RandomForestClassifier(n_jobs=entrants.N_THREADS)
    before, arrays = _megabytes("self", at_peak=False), np.load(path)
    estimator.fit(arrays["x"], arrays["y"])
    return _megabytes("self"), _megabytes("self") - before


def _megabytes(pid: int | str, at_peak: bool = True) -> int:
    return resident_bytes(pid, at_peak) // 10**6
