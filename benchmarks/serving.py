"""JSON requests a second on one core, beside a hand-written async FastAPI route on LightGBM. Needs wrk."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import orjson
import polars as pl
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks import predictors
from benchmarks.entrants import N_THREADS
from benchmarks.race import REPEATS, print_header
from benchmarks.tables import TARGET, Problem
from harness.server import Server, bearer, eventually, new_name, ok

TABLES = "telco_churn", "spam"
KEY = "benchmark"
SCRIPT = """
local bodies, turn = {{{bodies}}}, 0
local headers = {{Authorization = "Bearer {key}", ["Content-Type"] = "application/json"}}
function request()
  turn = turn % #bodies + 1
  return wrk.format("POST", nil, headers, bodies[turn])
end
"""


class Rows(BaseModel):
    columns: list[str]
    rows: list[list[float]]


def rival() -> FastAPI:
    import lightgbm

    app, booster = FastAPI(), lightgbm.Booster(model_file=os.environ["MODEL_FILE"])

    @app.post("/predict")
    async def predict(body: Rows) -> dict[str, list[float]]:
        return {"predictions": booster.predict(np.array(body.rows), num_threads=1).tolist()}

    return app


def main(folder: Path | None = None) -> None:
    """Woodlot checks its key, reads text and counts its metrics; the rival only validates numbers."""
    print_header(("Default booster", "Request", "Woodlot", "FastAPI and LightGBM", "Speed-up", "By CPU time"))
    with TemporaryDirectory() as name, Server(Path(name), api_key=KEY) as server:
        server.api.headers.update(bearer(KEY))
        for problem in predictors.problems(folder, TABLES):
            model = predictors.default_booster(problem, N_THREADS)
            ok(server.api.post(f"/models/{(reference := new_name())}/import", content=bytes(model)), 201)
            predictors.lightgbm_like(model, problem, N_THREADS).save_model(server.folder / "model.txt")
            with _rival_server(server.folder / "model.txt") as (pid, url):
                work = "{}, {:,} × {} leaves".format(problem.name, *predictors.size_of(model))
                _compare(work, server, reference, problem, pid, url)


@contextmanager
def _rival_server(model_file: Path) -> Iterator[tuple[int, str]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "--factory", f"{__name__}:rival", "--log-level=error"]
    environment = os.environ | {"MODEL_FILE": str(model_file)}
    with subprocess.Popen([*command, f"--port={port}"], env=environment) as process:
        try:
            eventually(lambda: _is_up(port))
            yield process.pid, f"http://127.0.0.1:{port}/predict"
        finally:
            process.terminate()


def _is_up(port: int) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/docs", trust_env=False).is_success
    return False


def _compare(work: str, server: Server, reference: str, problem: Problem, pid: int, url: str) -> None:
    frame, own = problem.test.frame.drop(TARGET), f"/api/v1/models/{reference}/predict"
    requests: dict[int, list[tuple[str, str, Callable[[pl.DataFrame], Any]]]] = {
        1: [
            ("1 row", own, _columns_and_rows),
            ("1 row with an interval", f"{own}?interval=0.9", _columns_and_rows),
            ("1 row by V2", f"/v2/models/{reference}/infer", _tensors),
            ("1 row by MLflow's route", f"/mlflow/{reference}/invocations", _records),
        ],
        1000: [("1,000 rows", own, _columns_and_rows)],
    }
    numbers = pl.DataFrame(np.nan_to_num(problem.test.x), frame.columns, orient="row")
    for n_rows, kinds in requests.items():
        batches = np.random.default_rng(0).integers(frame.height, size=(max(1, 200 // n_rows), n_rows))
        their_rate, their_cpu = _load(pid, url, [_columns_and_rows(numbers[rows]) for rows in batches])
        for kind, path, body in kinds:
            rate, cpu = _load(server.process.pid, server.url + path, [body(frame[rows]) for rows in batches])
            rates = f"{rate:,.0f} a second | {their_rate:,.0f} a second | {rate / their_rate:.1f}×"
            print(f"| {work} | {kind} | {rates} | {their_cpu / cpu:.1f}× |", flush=True)


def _columns_and_rows(rows: pl.DataFrame) -> Any:
    return {"columns": rows.columns, "rows": rows.rows()}


def _records(rows: pl.DataFrame) -> Any:
    return {"dataframe_records": rows.to_dicts()}


def _tensors(rows: pl.DataFrame) -> Any:
    """One for all the features if they are numbers, and else one for each."""
    if all(dtype.is_numeric() for dtype in rows.dtypes):
        return {"inputs": [{"name": "x", "shape": rows.shape, "datatype": "FP64", "data": rows.rows()}]}
    types = ["BYTES" if dtype == pl.String else "FP64" for dtype in rows.dtypes]
    return {
        "inputs": [
            {"name": column.name, "shape": [rows.height], "datatype": kind, "data": column.to_list()}
            for column, kind in zip(rows, types, strict=True)
        ]
    }


def _load(pid: int, url: str, bodies: list[Any]) -> tuple[float, float]:
    """The most requests a second, and the least CPU seconds for each. The bodies are sent in turn."""
    cores, rates, costs = sorted(os.sched_getaffinity(0)), [], []
    subprocess.run(["taskset", "-apc", str(cores[0]), str(pid)], check=True, capture_output=True)
    texts = ", ".join(f"[=[{orjson.dumps(body).decode()}]=]" for body in bodies)
    with NamedTemporaryFile("w", suffix=".lua") as script:
        print(SCRIPT.format(bodies=texts, key=KEY), file=script, flush=True)
        command = ["taskset", "-c", str(cores[-1]), "wrk", "-t1", "-c8", "-d1s", "-s", script.name, url]
        for _ in range(REPEATS):
            before = _cpu_seconds(pid)
            output = subprocess.check_output(command, text=True)
            assert "Non-2xx" not in output, output
            rates.append(float(re.findall(r"Requests/sec:\s+([\d.]+)", output)[0]))
            costs.append(
                (_cpu_seconds(pid) - before) / max(1, int(re.findall(r"(\d+) requests in", output)[0]))
            )
    return max(rates), min(costs)


def _cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
