"""The routes that explain a model or bootstrap a column, over HTTP, and predictions meanwhile."""

import io
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import polars as pl

from benchmarks.entrants import serving

N_FEATURES = 30
PARQUET = {"Content-Type": "application/vnd.apache.parquet"}


def main() -> None:
    random = np.random.default_rng(0)
    matrix = random.normal(size=(20_000, N_FEATURES))
    frame = pl.DataFrame(matrix).with_columns(
        y=np.sin(matrix @ random.normal(size=(N_FEATURES, 8)) / 4).sum(1)
    )
    one, many = {"rows": frame[:1].to_dicts()}, _parquet(frame[:10_000])
    with serving() as server:
        api, spec = server.api, {"params": {"n_estimators": 100}, "validation": {"method": "none"}}
        model = "/models/" + api.train(api.upload(_parquet(frame)), **spec)

        def explain_many() -> httpx.Response:
            return api.post(f"{model}/explain", content=many, headers=PARQUET)

        print("| Request | ms |\n|---|---|")
        _report("explain, 1 row", lambda: api.post(f"{model}/explain", json=one))
        _report("explain, 10,000 rows", explain_many)
        for route in ("trees/0?format=svg", "importance?method=permutation", "partial-dependence"):
            _report(route, lambda route=route: api.get(f"{model}/{route}"))
        for n_rows in (1_000, 1_000_000):
            dataset = api.upload(_parquet(pl.DataFrame({"x": random.lognormal(size=n_rows)})))
            for statistic in ("mean", "std", "median"):
                route, body = f"/datasets/{dataset}/bootstrap", {"column": "x", "statistic": statistic}
                _report(
                    f"bootstrap, {statistic}, {n_rows:,} rows", lambda r=route, b=body: api.post(r, json=b)
                )

        with ThreadPoolExecutor(16) as pool, server.client() as other:
            queued, waits = [pool.submit(explain_many) for _ in range(16)], []
            while not all(future.done() for future in queued):
                waits.append(_milliseconds(lambda: other.post(f"{model}/predict", json=one)))
        median, slow = np.percentile(waits, [50, 99])
        print(f"| predict, 1 row, during 16 explanations of 10,000 rows | {median:.1f} (p99 {slow:.0f}) |")


def _parquet(frame: pl.DataFrame) -> bytes:
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def _milliseconds(send: Callable[[], httpx.Response]) -> float:
    started = time.perf_counter()
    send().raise_for_status()
    return 1000 * (time.perf_counter() - started)


def _report(name: str, send: Callable[[], httpx.Response]) -> None:
    print(f"| {name} | {min(_milliseconds(send) for _ in range(4)):.1f} |", flush=True)
