"""Predict with the same model in Woodlot and in the library that trained it, in process and over HTTP.

The library gets its quickest way in: a float32 array and, for HTTP, a bare ASGI function on the same uvicorn.
"""

import http.client
import io
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import lightgbm
import numpy as np
import orjson
import polars as pl
import uvicorn
import xgboost

from benchmarks import entrants, tables
from benchmarks.entrants import ARROW, N_THREADS
from woodlot.compute.jit import Array
from woodlot.formats.importing import read_model
from woodlot.predict.predictor import Predictor
from woodlot_server.core.connections import GatheringProtocol

JSON = "application/json"
N_TREES = 300
REPEATS = {1: 500, 1000: 20, 100_000: 3}  # by rows in a call


def main() -> None:
    problem = tables.smooth(20_000)
    print("| Model | Rows | Library | Woodlot | Speed-up | Library, HTTP | Woodlot, HTTP | Speed-up |")
    print("|---" * 8 + "|")
    with TemporaryDirectory() as folder, entrants.serving() as server:
        for library, path in _train(problem.train, Path(folder)).items():
            server.api.post(f"/models/{library}/import", content=path.read_bytes()).raise_for_status()
            predictor, theirs = Predictor(read_model(path.read_bytes()).model), _load(path)
            names = [column.name for column in predictor.model.schema.columns]
            with _library_serving(path) as port:
                for n_rows, repeats in REPEATS.items():
                    x = np.ascontiguousarray(problem.test.x[:n_rows])
                    np.testing.assert_allclose(predictor.predict(x)[:, 1], theirs(x), atol=1e-5)
                    calls = [partial(theirs, x), partial(predictor.predict, x, N_THREADS)]
                    calls += [_caller(own, library, names, x) for own in (port, server.port)]
                    times = [_median_ms(call, repeats) for call in calls]
                    cells = [f"{a:.4g} ms | {b:.4g} ms | {a / b:.1f}×" for a, b in (times[:2], times[2:])]
                    print(f"| {library} | {n_rows:,} | {' | '.join(cells)} |", flush=True)


def _train(part: tables.Part, folder: Path) -> dict[str, Path]:
    paths = {"LightGBM": folder / "model.txt", "XGBoost": folder / "model.ubj"}
    light, extreme = lightgbm.Dataset(part.x, part.y), xgboost.DMatrix(part.x, part.y)
    lightgbm.train({"objective": "binary", "verbose": -1}, light, N_TREES).save_model(paths["LightGBM"])
    xgboost.train({"objective": "binary:logistic"}, extreme, N_TREES).save_model(paths["XGBoost"])
    return paths


def _load(path: Path) -> Callable[[Array], Array]:
    """One row is quicker on one thread."""
    if path.suffix == ".txt":
        booster = lightgbm.Booster(model_file=path)
        return lambda x: booster.predict(x, num_threads=min(len(x), N_THREADS))
    one, many = (xgboost.Booster({"nthread": n_threads}, model_file=path) for n_threads in (1, N_THREADS))
    return lambda x: (one if len(x) == 1 else many).inplace_predict(x, validate_features=False)


def _caller(port: int, model: str, names: list[str], x: Array) -> Callable[[], None]:
    """JSON for up to 1,000 rows, and Arrow for more."""
    kind, body = JSON, orjson.dumps({"columns": names, "rows": x}, option=orjson.OPT_SERIALIZE_NUMPY)
    if len(x) > 1000:
        kind, body = ARROW, pl.DataFrame(x, names).write_ipc_stream(None).getvalue()
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def call() -> None:
        connection.request(
            "POST", f"/api/v1/models/{model}/predict", body, {"Content-Type": kind, "Accept": kind}
        )
        reply = connection.getresponse()
        assert reply.read()
        assert reply.status == 200

    return call


def _median_ms(call: Callable[[], Any], repeats: int) -> float:
    time.sleep(0.3)  # the threads of whoever ran before spin for a while
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * median(times[1:])


@contextmanager
def _library_serving(path: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", __name__, str(path), str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stdout=subprocess.PIPE) as process:
            try:
                process.stdout.readline()
                yield listener.getsockname()[1]
            finally:
                process.terminate()


def _serve_library(path: Path, listener: socket.socket) -> None:
    predict = _load(path)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        messages = [await receive()]
        while messages[-1]["more_body"]:
            messages.append(await receive())
        body = b"".join(message["body"] for message in messages)
        if body.startswith(b"{"):
            scores = predict(np.array(orjson.loads(body)["rows"], np.float32))
            reply = orjson.dumps({"predictions": scores}, option=orjson.OPT_SERIALIZE_NUMPY)
        else:
            scores = predict(pl.read_ipc_stream(io.BytesIO(body)).to_numpy(order="c"))
            reply = pl.DataFrame({"prediction": scores}).write_ipc_stream(None).getvalue()
        await send(
            {
                "type": "http.response.start",
                "status": 200,
                "headers": [(b"content-length", b"%d" % len(reply))],
            }
        )
        await send({"type": "http.response.body", "body": reply})

    print("loaded", flush=True)
    config = uvicorn.Config(app, http=GatheringProtocol, lifespan="off", log_level="error")
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    _serve_library(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
