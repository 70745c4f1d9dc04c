"""Makes the large bodies, and the models and datasets that they are sent to, before anything is timed."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter

from faults.overload.scene import MANY_ROWS, N_BATCH_ROWS, N_CLASSES, N_REPEATED, Scene
from harness.server import FULL_TREE, PATIENCE_SECONDS, Api, Server, ok
from harness.stores import open_backend, stores
from woodlot_server.core.storage import Storage
from woodlot_server.datasets.service import object_key
from woodlot_server.jobs.service import output_key
from woodlot_server.models.service import find_version

NO_VALIDATION = {"validation": {"method": "none"}}
# About two million splits.
FOREST_ROWS, FOREST = 32_000, {"n_estimators": 100, "min_samples_leaf": 1, "max_features": 1}


def prepare(server: Server, seed: int) -> Scene:
    random, api = np.random.default_rng(seed), server.api
    scene = Scene(server.port, server.folder / "inputs")
    scene.folder.mkdir()
    _numbers(api, scene, random)
    _booleans(api, scene, random)
    _classes(api, scene)
    _uploads(scene, random)
    for name, shape in {"wide": (10_000, 1000), "widest": (501, 20_000)}.items():
        scene.ids[name] = _upload(api, scene, pl.DataFrame(random.integers(10, size=shape, dtype=np.int8)))
    noise = pl.DataFrame(random.normal(size=(FOREST_ROWS, 3)), ["a", "b", "y"])
    forest = {"algorithm": "random_forest", "params": FOREST} | NO_VALIDATION
    api.train(_upload(api, scene, noise), name="forest", **forest)
    _damaged(server, scene)
    return scene


def start_long_training(api: Api, scene: Scene) -> None:
    spec = {"params": {"n_estimators": 100_000}} | NO_VALIDATION
    scene.ids["long job"] = ok(api.submit(scene.ids["numbers"], **spec), 202)["id"]


def _numbers(api: Api, scene: Scene, random: np.random.Generator) -> None:
    numbers = random.integers(100, size=(100_000, 30)) / 10
    table = pl.DataFrame(numbers)
    y = numbers[:, :4].sum(axis=1) + random.normal(size=len(numbers))
    scene.ids["numbers"] = _upload(api, scene, table.with_columns(y=y))
    api.train(scene.ids["numbers"], name="numbers", params={"n_estimators": 100}, **NO_VALIDATION)
    rows = table.head(N_REPEATED)
    scene.expected["numbers"] = api.predict("numbers", rows.to_dicts())["predictions"]
    scene.ids["batch"] = _upload(api, scene, rows.head(N_BATCH_ROWS))
    scene.file("row.json").write_text(json.dumps({"rows": rows.head(1).to_dicts()}))
    rows.head(1).write_csv(scene.file("row.csv"))
    pl.concat([table] * 5).write_parquet(scene.file("numbers.parquet"))
    _rows_before_columns(scene.file("many.json"), rows, MANY_ROWS)
    pairs = pl.DataFrame({"a": [1, 2] * (N_REPEATED // 2), "b": 0})
    api.fit(pairs.with_columns(y=pl.col("a") / 2).write_csv(), name="pairs")
    for millions in (15, 30):
        _rows_before_columns(scene.file(f"{millions}M.json"), pairs, millions * 10**6)


def _rows_before_columns(path: Path, rows: pl.DataFrame, n_rows: int) -> None:
    block = json.dumps(rows.rows(), separators=(",", ":"))[1:-1]
    with path.open("w") as file:
        file.write('{"rows":[' + block)
        file.writelines(["," + block] * (n_rows // len(rows) - 1))
        file.write(f'],"columns":{json.dumps(rows.columns)}}}')


def _booleans(api: Api, scene: Scene, random: np.random.Generator) -> None:
    table = pl.DataFrame(random.random((N_REPEATED, 500)) < 0.5)
    y = table.sum_horizontal() + 0.5
    api.train(_upload(api, scene, table.with_columns(y=y)), name="booleans", **FULL_TREE)
    scene.expected["booleans"] = api.predict("booleans", table.to_dicts())["predictions"]
    pl.concat([table] * 1000, rechunk=True).write_parquet(scene.file("booleans.parquet"))


def _classes(api: Api, scene: Scene) -> None:
    table = pl.DataFrame({"x": range(N_CLASSES), "y": [f"class {x}" for x in range(N_CLASSES)]})
    api.fit(pl.concat([table] * 3).write_csv(), name="classes")
    scene.expected["classes"] = api.predict("classes", table.drop("y").to_dicts())["predictions"]
    for name, n_rows in {"classes.json": 100_000, "few classes.json": 5000}.items():
        _rows_before_columns(scene.file(name), table.drop("y"), n_rows)


def _uploads(scene: Scene, random: np.random.Generator) -> None:
    table = pl.DataFrame(random.normal(size=(220_000, 10)).round(6))
    table.write_ndjson(scene.file("table.jsonl"))
    table.head(10_000).write_csv(scene.file("table.csv"))
    with xlsxwriter.Workbook(scene.file("far cell.xlsx")) as book:
        sheet = book.add_worksheet()
        for place, value in {"A1": "a", "B1": "b", "A2": 1, "B2": 2, "Z1048576": " "}.items():
            sheet.write(place, value)


def _damaged(server: Server, scene: Scene) -> None:
    api, table = server.api, "x,y\n" + "".join(f"{x},{x}.5\n" for x in range(100))
    dataset_id = scene.ids["damaged dataset"] = api.upload(table)
    api.train(dataset_id, name="damaged", **FULL_TREE)
    body, wait = {"dataset_id": scene.ids["batch"]}, {"wait": PATIENCE_SECONDS}
    job_id = ok(api.post("/models/numbers/batch-predictions", json=body, params=wait))["id"]
    scene.ids["damaged job"] = job_id
    with open_backend(**stores(server.folder)) as backend:
        storage = backend.storage
        model_key = find_version(backend, "damaged").object_key
        _rewrite(storage, model_key, lambda data: data[:200] + bytes(64) + data[264:])
        _rewrite(storage, object_key(dataset_id), lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:])
        _rewrite(storage, output_key(backend.database, job_id), lambda data: data[: len(data) // 2])


def _rewrite(storage: Storage, key: str, damage: Callable[[bytes], bytes]) -> None:
    with storage.create(key) as path:
        path.write_bytes(damage(b"".join(storage.read(key))))


def _upload(api: Api, scene: Scene, table: pl.DataFrame) -> str:
    table.write_parquet(path := scene.file("upload.parquet"))
    return api.upload(path.read_bytes())
