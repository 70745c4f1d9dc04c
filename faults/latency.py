"""One-row predictions, on an idle server and while a job trains on every core. Needs an idle machine."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from faults.outcome import Outcome
from harness.server import PATIENCE_SECONDS, Server, eventually, ok

ALLOWED_RATIO = 3
MAX_OTHER_CORES = 0.25
N_ROWS, N_COLUMNS = 100_000, 20
N_REQUESTS = 3000
PAUSE_SECONDS = 0.002


def run(folder: Path, seed: int) -> Outcome:
    numbers = np.random.default_rng(seed).normal(size=(N_ROWS, N_COLUMNS + 1))
    table = pl.DataFrame(numbers[:, 1:])
    body = json.dumps({"rows": table.head(1).to_dicts()}).encode()
    table.with_columns(y=numbers[:, :4].sum(axis=1)).write_parquet(folder / "table.parquet")

    def boosting(n_estimators: int) -> dict[str, object]:
        return {"params": {"n_estimators": n_estimators}, "validation": {"method": "none"}}

    with Server(folder, job_niceness=None) as server:  # The default, which the tests turn off.
        api = server.api
        dataset_id = api.upload((folder / "table.parquet").read_bytes())
        reference = api.train(dataset_id, **boosting(100))
        ok(api.post(f"/models/{reference}/predict", content=body))
        ours = [psutil.Process(), psutil.Process(server.process.pid), server.job_process()]
        _other_cores(ours)
        idle = _milliseconds(server, reference, body)
        others = _other_cores(ours)
        job_id = ok(api.submit(dataset_id, **boosting(50_000)), 202)["id"]
        eventually(lambda: api.job(job_id)["progress"] > 0)
        child = server.job_process()
        child.cpu_percent()
        busy = _milliseconds(server, reference, body)
        cores = child.cpu_percent() / 100
        assert api.job(job_id)["status"] == "running", "the job ended before the timing did"
        ok(api.post(f"/jobs/{job_id}/cancel"))

    ratio = np.percentile(busy, 99) / np.percentile(idle, 99)
    figures: dict[str, object] = {
        name: "p50 {:.2f} ms, p99 {:.2f} ms".format(*np.percentile(times, [50, 99]))
        for name, times in (("idle", idle), ("while training", busy))
    }
    figures |= {"ratio of the p99s": f"{ratio:.1f}", "cores that the job used": f"{cores:.1f}"}
    faults = [f"training slows p99 over {ALLOWED_RATIO}×"] if ratio > ALLOWED_RATIO else []
    # Other work raises the idle p99 too, which would flatter the ratio.
    if others > MAX_OTHER_CORES:
        faults.append(f"the figures are void, since other programs used {others:.1f} cores")
    return Outcome(figures, faults)


def _other_cores(ours: list[psutil.Process]) -> float:
    """Since the last call."""
    return (sum(psutil.cpu_percent(percpu=True)) - sum(process.cpu_percent() for process in ours)) / 100


def _milliseconds(server: Server, reference: str, body: bytes) -> list[float]:
    times = []
    # Not httpx, which takes longer over a request than the server does.
    with closing(HTTPConnection("127.0.0.1", server.port, PATIENCE_SECONDS)) as connection:
        for _ in range(N_REQUESTS):
            time.sleep(PAUSE_SECONDS)
            started = time.perf_counter()
            connection.request("POST", f"/api/v1/models/{reference}/predict", body)
            reply = connection.getresponse()
            content = reply.read()
            times.append(1000 * (time.perf_counter() - started))
            assert reply.status == 200, content
    return times
