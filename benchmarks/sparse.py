"""Time boosting on SciPy's sparse matrices beside LightGBM, and compare the memory that each adds."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks import entrants, tables
from benchmarks.entrants import Train
from benchmarks.race import COLUMNS, REPEATS, print_header, timed
from benchmarks.resident import resident_bytes
from benchmarks.tables import Part, Problem
from woodlot.sklearn import BoostingClassifier

N_LEAVES = 31


def main(folder: Path | None = None) -> None:
    print_header((*COLUMNS, "Memory added", "By the peer"))
    for make, n_rounds in _shapes(folder):
        measure(make, n_rounds)


def _shapes(folder: Path | None) -> Iterator[tuple[Callable[[], Problem], int]]:
    if folder:
        yield partial(one_hot, folder, "grants"), 300
    yield partial(scattered, "flags"), 100
    yield partial(scattered, "counts"), 100
    yield partial(scattered, "reals"), 20


def measure(
    make: Callable[[], Problem], n_rounds: int, clock: Callable[[], float] = time.perf_counter
) -> None:
    problem = make()
    trainers = _trainers(problem, n_rounds)
    seconds, losses = {}, {}
    for name, train in trainers.items():
        seconds[name], predict = timed(train, clock)
        losses[name] = problem.loss(predict())
    peer = min(seconds.keys() - {"Woodlot"}, key=seconds.__getitem__)
    for name in ("Woodlot", peer) * (REPEATS - 1):
        seconds[name] = min(seconds[name], timed(trainers[name], clock)[0])
    own, theirs = seconds["Woodlot"], seconds[peer]
    cells = [f"{problem.name}, {n_rounds} × {N_LEAVES} leaves", f"{own:.3g} s", peer, f"{theirs:.3g} s"]
    cells += [f"{theirs / own:.1f}×", f"{losses['Woodlot'] / losses[peer]:.3f}"]
    for name in ("Woodlot", peer):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            cells.append(f"{fresh.submit(_added_megabytes, problem, name).result():.0f} MB")
    print("|", " | ".join(cells), "|", flush=True)


def _trainers(problem: Problem, n_rounds: int) -> dict[str, Train]:
    size: dict[str, Any] = {"n_estimators": n_rounds, "max_leaf_nodes": N_LEAVES}
    return {
        "Woodlot": entrants.peer(BoostingClassifier(n_jobs=entrants.N_THREADS, **size), problem),
        "LightGBM by rows": entrants.lightgbm(problem, force_row_wise=True, **size),
        "LightGBM by columns": entrants.lightgbm(problem, force_col_wise=True, **size),
    }


def _added_megabytes(problem: Problem, name: str) -> float:
    """How far a few rounds raise the process's memory, once the libraries and kernels are loaded."""
    _trainers(scattered("flags", 300, 20), 1)[name]()
    before = resident_bytes(at_peak=False)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    _trainers(problem, 5)[name]()
    return (resident_bytes() - before) / 1e6


def scattered(kind: str, n_rows: int = 100_000, n_columns: int = 5000) -> Problem:
    """Two classes from a tenth of the columns. One cell in a hundred holds a 1, a count or a real number."""
    rng, size = np.random.default_rng(5), n_rows + n_rows // 5
    x = sparse.random_array((size, n_columns), density=0.01, format="csr", dtype=np.float32, rng=rng)
    x.data = {"flags": np.ones_like(x.data), "counts": np.ceil(-2 * np.log1p(-x.data)), "reals": x.data}[kind]
    score = x @ (rng.normal(size=n_columns) * (rng.random(n_columns) < 0.1))
    y = (2 * score / score.std() + rng.logistic(size=size) > 0).astype(int)
    train, test = (Part(pl.DataFrame(), x[rows], y[rows]) for rows in (slice(n_rows), slice(n_rows, None)))
    return Problem(f"{kind} {n_rows:,} × {n_columns:,} at 1%", False, [], train, test)


def one_hot(folder: Path, name: str) -> Problem:
    """A published table, with a column for each level of its categories."""
    problem = tables.published(folder, name)
    frame = pl.concat([problem.train.frame, problem.test.frame]).drop(tables.TARGET)
    x = sparse.csr_array(frame.to_dummies(pl.selectors.string()).cast(pl.Float32).to_numpy())
    n_rows = len(problem.train.y)
    train, test = (
        Part(pl.DataFrame(), x[:n_rows], problem.train.y),
        Part(pl.DataFrame(), x[n_rows:], problem.test.y),
    )
    return Problem(f"{name} {n_rows:,} × {x.shape[1]:,}", False, [], train, test)
