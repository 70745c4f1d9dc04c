"""From a frame to a frame of predictions: the client, against the same by hand with httpx."""

import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from harness.server import WOODLOT, Server
from woodlot_client import Client
from woodlot_client.bodies import ARROW

N_COLUMNS = 20
N_RUNS_BY_ROWS = {1: 200, 1_000: 100, 500_000: 5}
PATH, HEADERS = "/api/v1/models/timed/predict", {"Content-Type": ARROW, "Accept": ARROW}


def polars_by_hand(http: httpx.Client, frame: pl.DataFrame) -> object:
    body = frame.write_ipc_stream(None).getvalue()
    return pl.read_ipc_stream(http.post(PATH, content=body, headers=HEADERS).raise_for_status().content)


def pandas_by_hand(http: httpx.Client, frame: pd.DataFrame) -> object:
    table, sink = pa.Table.from_pandas(frame), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    reply = http.post(PATH, content=sink.getvalue().to_pybytes(), headers=HEADERS).raise_for_status()
    return pa.ipc.open_stream(reply.content).read_pandas()


def dicts_by_hand(http: httpx.Client, rows: list[dict[str, float]]) -> object:
    return http.post(PATH, json={"rows": rows}).raise_for_status().json()


def milliseconds(n_runs: int, *calls: Callable[[], object]) -> list[float]:
    """Medians. The calls take turns, so that a change in the machine's load meets them all."""

    def timed(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - start)

    runs = [list(map(timed, calls)) for _ in range(1 + n_runs)]
    return list(map(statistics.median, zip(*runs[1:], strict=True)))


def compare(url: str) -> None:
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(max(N_RUNS_BY_ROWS), N_COLUMNS)))
    with (
        Client(url, "", progress=False) as client,
        httpx.Client(base_url=url, timeout=60, trust_env=False) as http,
    ):
        examples = table.head(5_000).with_columns(y=pl.sum_horizontal(pl.all()))
        client.train(examples, "y", name="timed", params={"n_estimators": 100}, validation={"method": "none"})

        def predict(rows: pl.DataFrame, convert: str) -> object:
            return getattr(client.predict("timed", rows), convert)()

        print("| Table | Rows | Client | httpx |\n|---|---|---|---|")
        for name, make, convert, by_hand in [
            ("Polars", pl.DataFrame.clone, "to_polars", polars_by_hand),
            ("pandas", pl.DataFrame.to_pandas, "to_pandas", pandas_by_hand),
            ("Dicts", pl.DataFrame.to_dicts, "to_dict", dicts_by_hand),
        ]:
            for n_rows, n_runs in list(N_RUNS_BY_ROWS.items())[: 2 if name == "Dicts" else None]:
                rows = make(table.head(n_rows))
                ours, bare = milliseconds(
                    n_runs, partial(predict, rows, convert), partial(by_hand, http, rows)
                )
                print(f"| {name} | {n_rows:,} | {ours:,.2f} ms | {bare:,.2f} ms |", flush=True)
    (command,) = milliseconds(5, partial(subprocess.check_output, [WOODLOT, "models", "--url", url]))
    print(f"\n`woodlot models` takes {command:.0f} ms.")


def main() -> None:
    with TemporaryDirectory() as folder, Server(Path(folder)) as server:
        compare(server.url)
