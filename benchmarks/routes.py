"""Every feature over HTTP with default options, on a small table, a large one, and one ten times as large."""

import io
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl

from benchmarks import entrants, tables
from benchmarks.race import print_header, timed
from benchmarks.tables import TARGET
from harness.server import PATIENCE_SECONDS, Api, Server, ok

SIZES = (1_000, 100_000, 1_000_000)
NUMBER = "skewed 0"
BOOSTER = {"params": {"n_estimators": 100}}
UNMEASURED = {"validation": {"method": "none"}}
PARQUET = {"Content-Type": "application/vnd.apache.parquet"}
N_EXPLANATIONS = 16

Request = Callable[[], object]


def main() -> None:
    """Each time is of a first request, which no cache can answer. The first size is run twice, to warm up."""
    frame, seconds = tables.mixed(max(SIZES)).train.frame, dict[str, dict[int, float]]()
    with entrants.serving() as server:
        for n_rows in (SIZES[0], *SIZES):
            for name, request in _requests(server, frame[:n_rows]):
                seconds.setdefault(name, {})[n_rows] = timed(request)[0]
        waits = _waits_during_explanations(server, frame[:10_000])
    print_header(("Request (ms)", *(f"{n_rows:,} rows" for n_rows in SIZES), "For ten times the rows"))
    for name, own in seconds.items():
        cells = (f"{1000 * own[n_rows]:,.0f}" for n_rows in SIZES)
        print(f"| {name} | {' | '.join(cells)} | {own[SIZES[2]] / own[SIZES[1]]:.1f}× |")
    median, slow = 1000 * np.percentile(waits, [50, 99])
    print(f"\nOne row during {N_EXPLANATIONS} explanations of 10,000: {median:.1f} ms, p99 {slow:.0f} ms.")


def _requests(server: Server, frame: pl.DataFrame) -> Iterator[tuple[str, Request]]:
    api, csv = server.api, frame.write_csv().encode()
    yield "Upload CSV", lambda: api.upload(io.BytesIO(csv))
    dataset_id = api.upload(io.BytesIO(_parquet(frame)))
    dataset, train = f"/datasets/{dataset_id}", partial(api.train, dataset_id, target=TARGET)
    yield "Profile", lambda: ok(api.get(f"{dataset}/profile"))
    yield "The last 100 rows", lambda: ok(api.get(f"{dataset}/rows?offset={len(frame) - 100}&limit=100"))
    for statistic in ("mean", "median"):
        body = {"column": NUMBER, "statistic": statistic}
        yield f"Bootstrap of a {statistic}", lambda body=body: ok(api.post(f"{dataset}/bootstrap", json=body))

    yield "Boosting, 100 rounds", partial(train, **BOOSTER, **UNMEASURED)
    yield "The same with 5 folds", partial(train, **BOOSTER, validation={"method": "cv", "folds": 5})
    yield "The same with 4 tuning trials", partial(train, **BOOSTER, tune={"trials": 4})
    yield "The default booster", train
    yield "A pruned tree", partial(train, algorithm="tree")
    yield "A forest of 10 trees", partial(train, algorithm="random_forest", params={"n_estimators": 10})

    reference, share = train(**BOOSTER), _parquet(frame[: len(frame) // 100])
    model, on_dataset = f"/models/{reference}", {"dataset_id": dataset_id}
    unseen = {"dataset_id": api.upload(io.BytesIO(_parquet(frame.with_columns(pl.col(NUMBER) + 1))))}
    yield "Evaluate", lambda: _job(api, f"{model}/evaluate", unseen)
    yield "Batch prediction", lambda: _job(api, f"{model}/batch-predictions", on_dataset)
    yield "SHAP of 1% of the rows", lambda: ok(api.post(f"{model}/explain", content=share, headers=PARQUET))
    for name, route in (
        ("Partial dependence", f"partial-dependence?feature={NUMBER}"),
        ("Permutation importance", "importance?method=permutation"),
        ("A tree as SVG", "trees/0?format=svg"),
        ("Export", "export"),
        ("Export as ONNX", "export?format=onnx"),
    ):
        yield name, lambda route=route: api.get(f"{model}/{route}").raise_for_status()

    with Server(server.folder, "--no-worker") as restarted:
        yield (
            "First prediction after a restart",
            partial(restarted.api.predict, reference, frame[:1].to_dicts()),
        )


def _job(api: Api, path: str, body: dict[str, str]) -> None:
    job = ok(api.post(path, params={"wait": PATIENCE_SECONDS}, json=body))
    assert job["status"] == "succeeded", job


def _waits_during_explanations(server: Server, frame: pl.DataFrame) -> list[float]:
    api, many, waits = server.api, _parquet(frame), []
    reference = api.train(api.upload(many), target=TARGET, **BOOSTER, **UNMEASURED)
    explain = partial(api.post, f"/models/{reference}/explain", content=many, headers=PARQUET)
    with ThreadPoolExecutor(N_EXPLANATIONS) as pool, server.client() as other:
        queued = [pool.submit(explain) for _ in range(N_EXPLANATIONS)]
        while not all(future.done() for future in queued):
            started = time.perf_counter()
            other.predict(reference, frame[:1].to_dicts())
            waits.append(time.perf_counter() - started)
    for future in queued:
        ok(future.result())
    return waits


def _parquet(frame: pl.DataFrame) -> bytes:
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()
