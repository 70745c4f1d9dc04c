"""Time batch prediction, in process and as Arrow over HTTP, beside oneDAL and hessboost in process.

Each side predicts with a model of its own, of the same size. oneDAL's booster is converted from LightGBM.
"""

from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from importlib.util import find_spec
from typing import Any

from benchmarks import entrants, tables
from benchmarks.entrants import ARROW, N_THREADS
from benchmarks.race import print_header, race
from benchmarks.tables import TARGET, Problem
from harness.server import Api
from woodlot.formats.native import loads
from woodlot.predict.predictor import Predictor

BOOSTER = {"n_estimators": 300, "max_leaf_nodes": 63}


def main() -> None:
    print_header()
    with entrants.serving() as server:
        for problem in (tables.smooth(100_000), tables.smooth(20_000, 200)):
            measure_booster(server.api, problem)
        if find_spec("sklearnex"):  # oneDAL runs only on x86 Linux
            measure_forest(server.api, tables.smooth(100_000))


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
    predictor, x = Predictor(loads(api.get(f"/models/{reference}/export").content)), problem.test.x
    loss_ratio = problem.loss(predictor.predict(x)) / min(problem.loss(peer()) for peer in peers.values())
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
        race(f"{work}, in process", lambda: predictor.predict(x, N_THREADS), peers, loss_ratio)
    race(f"{work}, Arrow over HTTP", request, peers, loss_ratio)
