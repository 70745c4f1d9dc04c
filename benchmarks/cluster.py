"""Boost on real Dask processes: the gain from a second worker, the peers, the traffic, and the memory."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from distributed import Client

from benchmarks import entrants, tables
from benchmarks.race import timed
from benchmarks.resident import resident_bytes
from benchmarks.tables import TARGET, Problem
from harness.cluster import Dask
from harness.peers import together
from harness.server import Server, eventually
from woodlot.compute.jit import Array
from woodlot.distributed.cluster import Cluster
from woodlot.distributed.source import Source
from woodlot.distributed.training import ClusterTraining
from woodlot.io.table import Table
from woodlot.learn.context import no_progress
from woodlot.training.spec import BoostingSpec
from woodlot.training.train import train

N_ROWS, N_ROUNDS, N_LEAVES = 5_000_000, 100, 63
BOOSTER = {"n_estimators": N_ROUNDS, "max_leaf_nodes": N_LEAVES}
REPEATS = 2
MEMORY_LIMIT, MEMORY_WORKERS = 10**9, 4


def main() -> None:
    problem = tables.smooth(N_ROWS)
    with racing(problem) as race:
        race()
    count_traffic(problem)
    measure_memory()


@contextmanager
def racing(problem: Problem) -> Iterator[Callable[[], None]]:
    """Each worker is held to a core of its own, or one alone would borrow a second to read Parquet."""
    cores = [["taskset", "--cpu-list", str(core)] for core in sorted(os.sched_getaffinity(0))[:2]]
    with (
        TemporaryDirectory() as folder,
        Dask(Path(folder)) as dask,
        Server(Path(folder), dask_scheduler=dask.address) as server,
        Client(dask.address) as client,  # The peers look for a default one.
    ):
        for core in cores:
            dask.add_workers(1, "--memory-limit", "0", prefix=core)
        eventually(lambda: server.readiness()["training"] == "ready")
        dataset_id = entrants.upload(server.api, problem)
        entrants.submit(server.api, dataset_id, problem, "boosting", {"n_estimators": 1})
        for warm_up in _peers(client, tables.smooth(10_000), n_rounds=1).values():
            warm_up()
        peers = _peers(client, problem, N_ROUNDS)

        def ours() -> entrants.Predict:
            reference = entrants.submit(server.api, dataset_id, problem, "boosting", BOOSTER)
            return lambda: entrants.served_predictions(server.api, reference, problem)

        def race() -> None:
            print("| Trainer | Workers | Time | Test loss |\n|---|---|---|---|")
            _time("Woodlot", 2, ours, problem, REPEATS)
            while peers:  # Dropping them frees their copy of the rows.
                name, run = peers.popitem()
                _time(name, 2, run, problem, repeats=1)
            del run
            dask.kill_worker()
            _time("Woodlot", 1, ours, problem, REPEATS)

        yield race


def _peers(client: Any, problem: Problem, n_rounds: int) -> dict[str, entrants.Train]:
    """They start with the rows in the workers' memory, where Woodlot starts with a Parquet file."""
    import dask.array
    from lightgbm.dask import DaskLGBMClassifier
    from xgboost.dask import DaskXGBClassifier

    def spread(array: Array) -> Any:
        parts = zip(np.array_split(array, 2), sorted(client.nthreads()), strict=True)
        return dask.array.concatenate(
            [
                dask.array.from_delayed(client.scatter(part, [worker], direct=True), part.shape, part.dtype)
                for part, worker in parts
            ]
        )

    x, y = spread(problem.train.x), spread(problem.train.y)

    def lightgbm(**options: Any) -> entrants.Predict:
        model = DaskLGBMClassifier(
            client=client, n_estimators=n_rounds, num_leaves=N_LEAVES, verbose=-1, **options
        ).fit(x, y)
        return lambda: model.to_local().predict_proba(problem.test.x)

    def xgboost() -> entrants.Predict:
        from xgboost.collective import Config

        shape = {"max_leaves": N_LEAVES, "max_depth": 0, "grow_policy": "lossguide"}
        model = DaskXGBClassifier(
            n_estimators=n_rounds, learning_rate=0.1, coll_cfg=Config(tracker_host_ip="127.0.0.1"), **shape
        )
        model.client = client
        booster = model.fit(x, y).get_booster()
        return lambda: np.stack([1 - (second := booster.inplace_predict(problem.test.x)), second], axis=1)

    return {"xgboost.dask": xgboost, "lightgbm.dask": partial(lightgbm, force_row_wise=True)}


def _time(name: str, n_workers: int, run: entrants.Train, problem: Problem, repeats: int) -> None:
    seconds = []
    for _ in range(repeats):
        taken, predict = timed(run)
        seconds.append(taken)
    print(f"| {name} | {n_workers} | {min(seconds):.1f} s | {problem.loss(predict()):.4f} |", flush=True)


def _spec(n_rounds: int, validation: str) -> BoostingSpec:
    params = BOOSTER | {"n_estimators": n_rounds}
    return BoostingSpec.model_validate(
        {"target": TARGET, "params": params, "validation": {"method": validation}}
    )


def count_traffic(problem: Problem, n_rounds: int = 20) -> None:
    """The difference between two runs leaves out what is sent before the first tree."""
    table = Table.from_frame(problem.train.frame)

    def sent(n_rounds: int, peers: Any) -> Array:
        train(table, _spec(n_rounds, "none"), 1, peers=peers)
        return np.array([(link.n_sent, link.n_bytes_sent) for link in peers.links.values()]).sum(axis=0)

    more, fewer = (together(2, partial(sent, n))[0] for n in (n_rounds + 1, 1))
    n_sent, n_bytes = (more - fewer) / n_rounds
    print(f"\nFor each tree, each of two workers sends {n_sent:.0f} messages, {n_bytes / 1e6:.1f} MB in all.")


def measure_memory() -> None:
    n_features = 4 * MEMORY_LIMIT // (8 * N_ROWS)
    with TemporaryDirectory() as folder, Dask(Path(folder)) as dask:
        path = Path(folder) / "table.parquet"
        Table.from_frame(tables.smooth(N_ROWS, n_features).train.frame).save(path)
        dask.add_workers(MEMORY_WORKERS, "--memory-limit", str(MEMORY_LIMIT))
        workers = set(dask.client.nthreads())
        for validation in ("none", "auto"):
            with closing(Cluster(dask.address)) as cluster:
                cluster.together(
                    ClusterTraining(Source(path, path.stat().st_size), _spec(5, validation)), no_progress
                )
            pids = dask.client.run(os.getpid)
            assert set(pids) == workers, "a worker passed its limit and was restarted"
            peak = max(map(resident_bytes, pids.values()))
            print(
                f"{N_ROWS:,} × {n_features} on {MEMORY_WORKERS} workers of {MEMORY_LIMIT / 1e9:g} GB, "
                f"validation {validation}: the highest peak is {peak / 1e9:.2f} GB.",
                flush=True,
            )
