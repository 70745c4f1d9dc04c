"""JSON requests a second on one core, beside a hand-written async FastAPI route on LightGBM. Needs wrk."""

import os
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import orjson
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks import entrants, tables
from benchmarks.race import REPEATS, print_header
from benchmarks.tables import TARGET
from harness.server import Server, bearer, eventually

BOOSTER = {"n_estimators": 300, "max_leaf_nodes": 63}
KEY = "benchmark"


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


def main() -> None:
    """Woodlot checks its key, validates the rows and counts its metrics; the rival only validates."""
    problem = tables.smooth(100_000)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with TemporaryDirectory() as name, Server(folder := Path(name), api_key=KEY) as server:
        server.api.headers.update(bearer(KEY))
        model = entrants.submit(
            server.api, entrants.upload(server.api, problem), problem, "boosting", BOOSTER
        )
        peer = entrants.lightgbm_estimator(problem, **BOOSTER).fit(problem.train.x, problem.train.y)
        peer.booster_.save_model(folder / "model.txt")
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "--factory",
            f"{__name__}:rival",
            f"--port={port}",
            "--log-level=error",
        ]
        with subprocess.Popen(command, env=os.environ | {"MODEL_FILE": str(folder / "model.txt")}) as process:
            try:
                eventually(lambda: _is_up(port))
                urls = {
                    server.process.pid: f"{server.url}/api/v1/models/{model}/predict",
                    process.pid: f"http://127.0.0.1:{port}/predict",
                }
                _compare(urls, problem, folder)
            finally:
                process.terminate()


def _is_up(port: int) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/docs", trust_env=False).is_success
    return False


def _compare(urls: dict[int, str], problem: tables.Problem, folder: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))
    for pid in urls:
        subprocess.run(
            ["taskset", "--all-tasks", "-pc", str(cores[0]), str(pid)], check=True, capture_output=True
        )
    print_header(("Rows in a request", "Woodlot", "FastAPI and LightGBM", "Speed-up"))
    for n_rows in (1, 1000):
        body = {"columns": problem.test.frame.drop(TARGET).columns, "rows": problem.test.x[:n_rows]}
        text = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        (folder / "post.lua").write_text(
            f'wrk.method = "POST"\nwrk.body = [=[{text}]=]\nwrk.headers.Authorization = "Bearer {KEY}"\n'
            'wrk.headers["Content-Type"] = "application/json"'
        )
        rates = [
            [_rate(url, folder / "post.lua", cores[-1]) for url in urls.values()] for _ in range(REPEATS)
        ]
        ours, theirs = np.max(rates, axis=0)
        print(
            f"| {n_rows:,} | {ours:,.0f} a second | {theirs:,.0f} a second | {ours / theirs:.1f}× |",
            flush=True,
        )


def _rate(url: str, script: Path, core: int) -> float:
    output = subprocess.check_output(
        ["taskset", "-c", str(core), "wrk", "-t1", "-c8", "-d2s", "-s", script, url], text=True
    )
    assert "Non-2xx" not in output, output
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", output)[0])
