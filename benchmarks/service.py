"""The service around the engine, over HTTP: long lists and batch jobs."""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sqlalchemy import insert, select

from benchmarks.resident import highest_peak, reset_peaks
from harness.server import PATIENCE_SECONDS, Server, bearer, eventually, ok
from harness.stores import open_backend, stores
from woodlot_server.models.orm import AliasRow, ModelRow, VersionRow

N_FEATURES = 28
N_MODELS = 10_000
BATCH_ROWS = (1_000_000, 4_000_000)
KEY = "benchmark"


def table(n_rows: int) -> pl.DataFrame:
    features = np.random.default_rng(0).standard_normal((n_rows, N_FEATURES), np.float32)
    return pl.DataFrame(features).with_columns(
        y=features[:, :8].sum(axis=1) + features[:, 8] * features[:, 9]
    )


def upload(server: Server, n_rows: int) -> str:
    path = server.folder / "table.parquet"
    table(n_rows).write_parquet(path, compression="uncompressed")
    with path.open("rb") as file:
        return server.api.upload(file)


def add_models(server: Server) -> None:
    """Copies of the one version's row, since training so many would only take longer."""
    with open_backend(**stores(server.folder)) as backend, backend.database.write() as session:
        row = session.scalars(select(VersionRow)).one()
        names = [{"name": f"copy-{index:05}"} for index in range(N_MODELS)]
        version = {"number": 1, "object_key": row.object_key, "details": row.details}
        session.execute(insert(ModelRow), [name | {"last_number": 1, "revision": 1} for name in names])
        session.execute(insert(VersionRow), [name | version for name in names])
        session.execute(insert(AliasRow), [name | {"alias": "production", "number": 1} for name in names])


def milliseconds(server: Server, path: str) -> float:
    return 1000 * statistics.median(
        server.api.get(path).raise_for_status().elapsed.total_seconds() for _ in range(21)
    )


def batch(server: Server, model: str, dataset_id: str, format: str) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the job's process."""
    reset_peaks(server.job_processes())
    start = time.perf_counter()
    body = {"dataset_id": dataset_id, "format": format, "keep": ["y"]}
    job = ok(server.api.post(f"/models/{model}/batch-predictions?wait={PATIENCE_SECONDS}", json=body))
    assert job["status"] == "succeeded", job
    return time.perf_counter() - start, highest_peak(server.job_processes()) / 1e6


def main() -> None:
    with TemporaryDirectory() as folder, Server(Path(folder), api_key=KEY) as server:
        server.api.headers.update(bearer(KEY))
        eventually(lambda: server.readiness()["training"] == "ready")
        model = server.api.train(upload(server, 20_000), params={"n_estimators": 100})
        print("| What | Result |\n|---|---|")
        for n_rows in BATCH_ROWS:
            dataset_id = upload(server, n_rows)
            for format in ("csv", "parquet"):
                seconds, megabytes = batch(server, model, dataset_id, format)
                print(f"| A batch of {n_rows:,} rows to {format} | {seconds:.2f} s, {megabytes:.0f} MB |")
        add_models(server)
        for path in ("/models", "/models?cursor=copy-09800", "/models?limit=1000", "/models/copy-05000"):
            print(f"| `GET {path}` among {N_MODELS:,} models | {milliseconds(server, path):.1f} ms |")
