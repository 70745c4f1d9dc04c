"""Time cross-validation and a grid search through a live server, beside LightGBM's own `cv`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import entrants, tables
from benchmarks.tables import Problem

N_FOLDS, N_ROUNDS, LEAVES = 5, 100, [7, 15, 31, 63]
GRID = {"grid": {"max_leaf_nodes": LEAVES}}
FOLDS, NONE = {"method": "cv", "folds": N_FOLDS}, {"method": "none"}


def main() -> None:
    print("| Table | Work | Woodlot | LightGBM | Speed-up |\n" + "|---" * 5 + "|")
    with entrants.serving() as server:
        for problem, repeats in ((tables.mixed(2_000), 3), (tables.smooth(100_000), 1)):
            dataset_id = entrants.upload(server.api, problem)
            train = partial(
                server.api.train, dataset_id, target=tables.TARGET, params={"n_estimators": N_ROUNDS}
            )
            one, search = (_seconds(partial(_lightgbm, problem, sizes), repeats) for sizes in ([31], LEAVES))
            for work, request, theirs in (
                ("5 folds", {"validation": FOLDS}, one),
                ("Grid of 4, no metrics", {"validation": NONE, "tune": GRID}, search),
                ("Grid of 4, measured on 5 folds", {"validation": FOLDS, "tune": GRID}, search),
            ):
                ours = _seconds(partial(train, **request), repeats)
                cells = (problem.name, work, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}×")
                print("|", " | ".join(cells), "|", flush=True)


def _lightgbm(problem: Problem, sizes: list[int]) -> None:
    """Bins once for all folds and sizes, picks the best size, and refits it on every row."""
    import lightgbm

    objective, metric = ("l2", "l2") if problem.is_regression else ("binary", "binary_logloss")
    params: dict[str, Any] = {"objective": objective, "num_threads": entrants.N_THREADS, "verbose": -1}
    rows = lightgbm.Dataset(problem.train.x, problem.train.y, categorical_feature=problem.categorical)

    def loss(size: int) -> Any:
        own, is_stratified = params | {"num_leaves": size}, not problem.is_regression
        curves: Any = lightgbm.cv(own, rows, N_ROUNDS, nfold=N_FOLDS, stratified=is_stratified)
        return curves[f"valid {metric}-mean"][-1]

    lightgbm.train(params | {"num_leaves": min(sizes, key=loss)}, rows, N_ROUNDS)


def _seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
