"""Time prediction by the library, from one row up, and as Arrow over HTTP, beside the peers in process.

Each side predicts with a model of its own, of the same size. oneDAL's booster is converted from LightGBM.
"""

from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import woodlot
from benchmarks import entrants, predictors, tables
from benchmarks.entrants import ARROW, N_THREADS
from benchmarks.race import print_header, race, seconds_per_call
from benchmarks.tables import TARGET, Problem
from harness.server import Api
from woodlot.sklearn import BoostingClassifier, BoostingRegressor

BOOSTER = {"n_estimators": 300, "max_leaf_nodes": 63}
TABLES = "telco_churn", "abalone", "spam", "adult"
BATCHES = {1: 100, 10: 40, 1000: 2, 200_000: 1}  # rows, and how many different batches of them
FORMS = {"Dicts": pl.DataFrame.to_dicts, "pandas": pl.DataFrame.to_pandas, "Polars": pl.DataFrame.clone}


def main(folder: Path | None = None) -> None:
    print_header(("Default booster", "Rows", "Fastest peer, on an array", "Its time", *FORMS, "Estimator"))
    for problem in predictors.problems(folder, TABLES):
        measure_library(problem)
    print()
    print_header()
    with entrants.serving() as server:
        for problem in (tables.smooth(100_000), tables.smooth(20_000, 200)):
            measure_booster(server.api, problem)
        if find_spec("sklearnex"):  # oneDAL runs only on x86 Linux
            measure_forest(server.api, tables.smooth(100_000))


def measure_library(problem: Problem) -> None:
    """Prints speed-ups. The estimator has a model of its own, so its time is scaled to equal splits."""
    model, frame = predictors.default_booster(problem, N_THREADS), problem.test.frame.drop(TARGET)
    peers = predictors.peers_like(model, problem, N_THREADS)
    estimator = (BoostingRegressor if problem.is_regression else BoostingClassifier)()
    estimator.fit(problem.train.x, problem.train.y)
    estimate = estimator.predict if problem.is_regression else estimator.predict_proba
    scale = model.tree_model.trees.n_splits / estimator.model_.tree_model.trees.n_splits
    work = "{}, {:,} × {} leaves".format(problem.name, *predictors.size_of(model))
    for n_rows, n_batches in BATCHES.items():
        batches = np.random.default_rng(0).integers(frame.height, size=(n_batches, n_rows))
        arrays = [problem.test.x[rows] for rows in batches]
        narrow = [array.astype(np.float32) for array in arrays]
        times = {name: seconds_per_call(peer, narrow) for name, peer in peers.items()}
        theirs, fastest = min((seconds, name) for name, seconds in times.items())
        if n_rows >= 1000:  # The others would take minutes for the largest batch.
            peers = {name: peer for name, peer in peers.items() if times[name] < 1.5 * theirs}
        ours = [
            seconds_per_call(model.predict, [convert(frame[rows]) for rows in batches])
            for convert in FORMS.values()
        ]
        ours.append(scale * seconds_per_call(estimate, arrays))
        speed_ups = " | ".join(f"{theirs / own:.2f}×" for own in ours)
        print(f"| {work} | {n_rows:,} | {fastest} | {1000 * theirs:.3g} ms | {speed_ups} |", flush=True)


def measure_booster(api: Api, problem: Problem, in_process: bool = True) -> None:
    _measure(api, "300 × 63 leaves", problem, "boosting", BOOSTER, _boosters(problem), in_process)


def measure_forest(api: Api, problem: Problem, in_process: bool = True) -> None:
    from sklearnex import ensemble

    peers = {"oneDAL": entrants.forest(ensemble, problem)()}
    _measure(api, "Deep forest", problem, "random_forest", {}, peers, in_process)


def _boosters(problem: Problem) -> dict[str, Callable[[], Any]]:
    peers = {"hessboost": entrants.hessboost(problem, **BOOSTER)()}
    if find_spec("daal4py"):
        from daal4py.mb import convert_model

        booster = (
            entrants.lightgbm_estimator(problem, **BOOSTER).fit(problem.train.x, problem.train.y).booster_
        )
        converted = convert_model(booster)
        peers["oneDAL"] = lambda: converted.predict_proba(problem.test.x)
    return peers


def _measure(
    api: Api,
    work: str,
    problem: Problem,
    algorithm: str,
    params: dict[str, int],
    peers: dict[str, Callable[[], Any]],
    in_process: bool,
) -> None:
    reference = entrants.submit(api, entrants.upload(api, problem), problem, algorithm, params)
    model, x = woodlot.load(api.get(f"/models/{reference}/export").content), problem.test.x
    loss_ratio = problem.loss(model.predict(x).scores) / min(problem.loss(peer()) for peer in peers.values())
    body, work = entrants.arrow(problem.test.frame.drop(TARGET)), f"{work}, {len(x):,} × {x.shape[1]}"

    def request() -> None:
        """Not by httpx, which would copy the rest of a large body after each write."""
        with closing(HTTPConnection(api.base_url.host, api.base_url.port)) as connection:
            path = f"{api.base_url.path}models/{reference}/predict"
            connection.request("POST", path, body, {"Content-Type": ARROW, "Accept": ARROW})
            reply = connection.getresponse()
            assert (reply.status, bool(reply.read())) == (200, True)

    request()
    if in_process:
        race(f"{work}, in process", lambda: model.predict(x), peers, loss_ratio)
    race(f"{work}, Arrow over HTTP", request, peers, loss_ratio)
