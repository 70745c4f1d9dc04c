"""Record what a release stores and answers, so that `test_opening.py` can hold later code to it.

At each release, install that release in an environment of its own, and run this in the development one:

    python -m tests.released.make RELEASE_VENV/bin/woodlot tests/released/v0_2

First add to `fill` whatever the release has begun to store. Commit the new folder, and never make an earlier
one again: it stands for what users already have.

    data/         a data folder, as a stopped server leaves it
    backup/       what `woodlot backup` made of it
    models/       exported versions, as NAME@VERSION.woodlot
    keys.json     the secrets of its API keys, which open nothing else
    queued.json   the jobs that no worker has run, and the version or batch that each must equal
    replies.json  requests with their replies

A request's `label` is `stored` for a reading of what is stored, `analysis` for figures that are computed from
a model, and for a prediction the kind of its rows: `common` (levels and pairs that training saw many times),
`gaps`, `rare` (levels seen once) or `unseen`. Every table is generated, except the bundled penguins.
"""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta
from pathlib import Path

import httpx
import numpy as np
import polars as pl

API = "/api/v1"
N_ROWS, N_RARE_SHOPS = 280, 66
FEATURES = ["price", "size", "region", "shop", "member", "day", "seen", "paid"]
EXPORTED = ["tree@1", "bagging@1", "forest@1", "default@1", "plain@1", "plain@2", "tuned@1", "air@1"]
EXPORTED += ["lightgbm@1", "xgboost@1"]


def send(client, request, keys):
    """Make a request in its recorded form, and give the status and the reply as they are recorded."""
    headers = request.get("headers", {}) | {"Authorization": f"Bearer {keys[request['key']]}"}
    body = {"content" if isinstance(request["body"], str) else "json": request["body"]}
    reply = client.request(
        request["method"], request["path"], params=request["query"], headers=headers, **body
    )
    if "json" in reply.headers.get("content-type", ""):
        return reply.status_code, reply.json()
    if reply.content.startswith(b"PAR1"):
        return reply.status_code, json.loads(json.dumps(pl.read_parquet(reply.content).rows(named=True)))
    return reply.status_code, reply.text


class Recorder:
    def __init__(self):
        self.client = None
        self.keys = {}
        self.rows = {}  # For each model, its rows of each kind.
        self.replies = []

    def call(self, method, path, key="owner", **options):
        headers = {"Authorization": f"Bearer {self.keys[key]}"} if self.keys else {}
        reply = self.client.request(method, API + path, headers=headers, **options)
        assert reply.is_success, reply.text
        return reply

    def add_key(self, name, scope):
        made = self.call("POST", "/keys", json={"name": name, "scope": scope}).json()
        self.keys[name] = made["key"]
        return made["id"]

    def upload(self, name, content, **options):
        return self.call("POST", "/datasets", content=content, params={"name": name} | options).json()["id"]

    def job(self, path, ends="succeeded", **body):
        wait = 0 if ends == "queued" else 600
        job = self.call("POST", path, key="trainer", json=body, params={"wait": wait}).json()
        assert job["status"] == ends, job
        return job["id"]

    def train(self, name, dataset_id, target, rows, **spec):
        self.rows[name] = rows
        self.job("/models", name=name, dataset_id=dataset_id, target=target, **spec)

    def record(self, label, path, body=None, *, status=200, key="owner", headers=None, root=API, **query):
        request = {"label": label, "key": key, "method": "GET" if body is None else "POST"}
        request |= {"path": root + path, "query": query, "body": body}
        request |= {"headers": headers} if headers else {}
        answered, reply = send(self.client, request, self.keys)
        assert status in (answered, None), (path, reply)
        if answered >= 400:  # The code is promised, and the wording is not.
            reply = {"code": reply["code"]}
        self.replies.append(request | {"status": answered, "reply": reply})
        return reply


def sales(seed, n_rows):
    """Every column type, with gaps; three busy shops and many with one row; and a target for each task."""
    random = np.random.default_rng(seed)
    shop = random.integers(3, size=n_rows)
    shops = [f"busy-{number}" for number in shop]
    if n_rows == N_ROWS:
        shops[:N_RARE_SHOPS] = [f"once-{number}" for number in range(N_RARE_SHOPS)]
    region = random.choice(["north", "süd", "007"], n_rows)
    price, size = random.normal(20, 5, n_rows).round(1), random.integers(1, 4, n_rows)
    member = random.random(n_rows) < 0.4
    days, hours = random.integers(360, size=(2, n_rows)).tolist()
    seen = [datetime(2024, 3, 1) + timedelta(hours=hour) for hour in hours]
    paid = [moment + timedelta(hours=7 * day) for moment, day in zip(seen, days, strict=True)]
    amount = price / 2 + 3 * shop * (region == "north") + 2 * member + size + np.array(days) / 90
    amount += [3 * (a.hour > 11) + 3 * (b.hour > 11) for a, b in zip(seen, paid, strict=True)]
    amount += random.normal(size=n_rows) * np.where(member, 6, 0.3)  # So that intervals differ in width.
    amount = amount.clip(1).round(2)
    table = pl.DataFrame(
        {
            "id": [f"{number:05}" for number in range(n_rows)],
            "price": price,
            "size": size,
            "region": region,
            "shop": shops,
            "member": member,
            "day": [date(2024, 1, 1) + timedelta(days=day) for day in days],
            "seen": seen,
            "paid": pl.Series(paid).dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin"),
            "customer": random.integers(20, size=n_rows),
            "weight": random.integers(1, 4, n_rows) / 2,
            "amount": amount,
            "is_large": amount > 20,
            "band": np.array(["low", "middle", "high"])[np.digitize(amount, [18, 23])],
            "stars": np.digitize(amount, [18, 23]) + 1,
        }
    )
    return table.with_columns(
        pl.when(pl.Series(random.random(n_rows) > 0.06)).then(name).alias(name)
        for name in ("price", "region", "member", "seen")
    )


def parquet(table):
    file = io.BytesIO()
    table.write_parquet(file)
    return file.getvalue()


def sales_rows():
    common = [
        [12.5, 1, "north", "busy-2", True, "2024-02-09", "2024-03-02T08:00:00", "2024-03-20T12:30:00+01:00"],
        [21.0, 2, "süd", "busy-0", False, "2024-07-14", "2024-03-09T17:00:00", "2024-05-05T00:30:00+02:00"],
        [27.3, 3, "007", "busy-1", False, "2024-11-30", "2024-03-14T23:00:00", "2024-06-01T18:00:00Z"],
    ]
    common = [dict(zip(FEATURES, row, strict=True)) for row in common]
    return kinds(common, "region") | {
        "rare": [row | {"shop": f"once-{number}"} for number, row in enumerate(common[:2])],
        "unseen": [common[0] | {"shop": "new"}, common[1] | {"region": "west"}],
    }


def kinds(common, category):
    gaps = [common[0] | {category: None}, dict.fromkeys(common[0])]
    return {"common": common, "gaps": gaps, "unseen": [common[0] | {category: "new"}]}


def add_awkward_file(recorder):
    """A dataset that needs read options, and a model that keeps them."""
    lines = ["Pomiary", "station;town;day;level;ozone"]
    for row in range(60):
        level = "-200" if row % 9 == 0 else f"{row % 7},5"
        day, town = f"{row % 12 + 1:02}/{row % 5 + 1:02}/2024", ["Łódź", "Plzeň"][row % 2]
        lines.append(f"{10 + row % 3};{town};{day};{level};{row % 7 + 4 * (row % 2) + row % 3 + row % 5},25")
    options = {"separator": ";", "decimal": ",", "encoding": "cp1250", "header_row": 2, "date_order": "dmy"}
    options |= {"missing": "-200", "types": "station:categorical"}
    dataset = recorder.upload("air", "\r\n".join(lines).encode("cp1250"), **options)
    common = [
        {"station": 10, "town": "Łódź", "day": "01/05/2024", "level": 1.5},
        {"station": "12", "town": "Plzeň", "day": "2024-02-03", "level": 5.5},
    ]
    rows = kinds(common, "town")
    rows["gaps"].append(common[1] | {"level": -200})
    recorder.train("air", dataset, "ozone", rows, algorithm="tree", params={"ccp_alpha": 0, "max_depth": 4})


def add_imports(recorder, table):
    import lightgbm
    import xgboost

    frame = table.select("price", "size", "region").to_pandas().astype({"region": "category"})
    frame["region"] = frame["region"].cat.rename_categories({"süd": "south"})
    common = [{"price": 12.5, "size": 1, "region": "north"}, {"price": 27.3, "size": 3, "region": "007"}]
    shared = {"max_depth": 3, "nthread": 1}
    data = lightgbm.Dataset(frame, table["is_large"].to_numpy())
    booster = lightgbm.train(
        shared | {"objective": "binary", "verbose": -1, "min_data_per_group": 5}, data, 4
    )
    query = {"classes": ["small", "large"]}
    recorder.call("POST", "/models/lightgbm/import", content=booster.model_to_string(), params=query)
    data = xgboost.DMatrix(frame, table["amount"].to_numpy(), enable_categorical=True)
    booster = xgboost.train(shared | {"objective": "reg:gamma"}, data, 4)
    recorder.call("POST", "/models/xgboost/import", content=bytes(booster.save_raw("ubj")))
    recorder.rows["lightgbm"] = recorder.rows["xgboost"] = kinds(common, "region")


def fill(recorder):
    """Store one of everything. Gives the jobs to leave queued, each with the outcome that it must repeat."""
    recorder.add_key("owner", "admin")
    recorder.add_key("trainer", "train")
    recorder.add_key("shop", "predict")
    recorder.call("DELETE", f"/keys/{recorder.add_key('revoked', 'admin')}")

    table, rows = sales(0, N_ROWS), sales_rows()
    first, later = recorder.upload("sales", parquet(table)), recorder.upload("later", parquet(sales(1, 60)))

    def train(name, target, dataset_id=first, **spec):
        recorder.train(name, dataset_id, target, rows, **{"features": FEATURES} | spec)

    small = {"n_estimators": 5, "max_depth": 3}
    train("tree", "amount", algorithm="tree", params={"max_depth": 4}, categorical=["size"])
    by_customer = {"method": "cv", "folds": 3, "group": "customer"}
    train("bagging", "is_large", algorithm="bagging", params=small, validation=by_customer)
    forest = {"algorithm": "random_forest", "params": small, "weight": "weight"}
    train("forest", "band", **forest)
    # A high rate keeps the recipe's rounds, and so the files, few.
    train("default", "amount", params={"learning_rate": 0.6})
    train("default-classes", "band", params={"learning_rate": 0.8, "max_depth": 2}, features=FEATURES[:4])
    stop = {"dataset_id": later, "patience": 3}
    train("plain", "is_large", params={"learning_rate": 0.5, "max_depth": 2}, early_stopping=stop)
    train("plain", "is_large", later, params={"n_estimators": 3}, continue_from="plain@1")
    train(
        "tuned",
        "amount",
        params={"n_estimators": 6, "loss": "poisson", "monotonic_cst": {"price": 1}},
        tune={"grid": {"max_depth": [1, 3]}},
        validation={"method": "time", "time": "day", "folds": 2},
    )
    train(
        "stars",
        "stars",
        task="classification",
        params={"n_estimators": 2, "max_depth": 2, "class_weight": "balanced"},
        tune={"trials": 2},
        validation={"method": "holdout"},
    )
    add_awkward_file(recorder)
    add_imports(recorder, table)

    names = ["island", "bill_length_mm", "flipper_length_mm"]
    birds = [dict(zip(names, row, strict=True)) for row in (["Biscoe", 47.5, 218], ["Dream", 38.0, 185])]
    for depth in (1, 2, 3, 4):
        spec = {"features": names, "params": {"max_depth": depth}, "validation": {"method": "none"}}
        recorder.train("penguins", "example", "species", kinds(birds, "island"), algorithm="tree", **spec)
    aliases = "/models/penguins/aliases"
    for version in (1, 2, 3):
        recorder.call("PUT", f"{aliases}/production", json={"version": version})
    recorder.call("POST", f"{aliases}/production/rollback")
    recorder.call("PUT", f"{aliases}/staging", json={"version": 3})
    recorder.call("PUT", f"{aliases}/retired", json={"version": 1})
    recorder.call("DELETE", f"{aliases}/retired")
    recorder.call("DELETE", "/models/penguins@4")

    batch = {"dataset_id": later, "keep": ["id", "shop"], "interval": 0.8}
    batch_id = recorder.job("/models/default/batch-predictions", **batch)
    recorder.job("/models/plain@1/batch-predictions", dataset_id=later, keep=["id"], format="parquet")
    recorder.job("/models/forest/evaluate", dataset_id=later, weight="weight")
    # The bad value lies beyond the rows that are checked before a job is accepted.
    spoilt = table[[0] * 150].with_columns(price=pl.Series(["1"] * 149 + ["dear"]))
    spoilt = recorder.upload("spoilt", parquet(spoilt), types="price:categorical")
    recorder.job("/models/tree/batch-predictions", ends="failed", dataset_id=spoilt)

    again = {"name": "queued", "dataset_id": first, "target": "band", "features": FEATURES} | forest
    return [
        ("/models", again, {"version": "forest@1"}),
        ("/models/default/batch-predictions", batch, {"batch": batch_id}),
    ]


def record_version(recorder, version):
    record, path = recorder.record, "/models/{name}@{version}".format(**version)
    for page in ("", "/schema"):
        record("stored", path + page)
    for page in ("/validation", "/trials", "/pruning-path"):
        record("stored", path + page, status=None)
    record("stored", f"{path}/trees/0", max_depth=2)
    rows = recorder.rows[version["name"]]
    for label, some in rows.items():
        record(label, f"{path}/predict", {"rows": some})
    common = {"rows": rows["common"]}
    record("common", f"{path}/predict", common, interval=0.8, status=200 if version["metrics"] else 422)
    record("common", f"{path}/trees/0/paths", {"rows": rows["common"][:1]})
    record("analysis", f"{path}/explain", {"rows": rows["common"][:1]})
    record("analysis", f"{path}/importance")


def record_everything(recorder):
    record = recorder.record
    record("stored", "/keys")
    record("stored", "/keys", key="trainer", status=403)
    record("stored", "/datasets", key="shop", status=403)
    record("stored", "/models", key="revoked", status=401)
    for dataset in record("stored", "/datasets", key="trainer")["items"]:
        record("stored", f"/datasets/{dataset['id']}")
        record("stored", f"/datasets/{dataset['id']}/rows", limit=8)
        record("analysis", f"/datasets/{dataset['id']}/profile")
    for job in record("stored", "/jobs")["items"]:
        record("stored", f"/jobs/{job['id']}")
        if "format" in (job["result"] or {}):
            record("stored", f"/jobs/{job['id']}/output")
    for model in record("stored", "/models", key="shop")["items"]:
        for version in record("stored", f"/models/{model['name']}/versions")["items"]:
            record_version(recorder, version)

    birds = recorder.rows["penguins"]["common"]
    for alias in ("production", "staging", "retired"):
        record("stored", f"/models/penguins/aliases/{alias}/history")
    for reference in ("penguins", "penguins@staging"):
        record("common", f"/models/{reference}/predict", {"rows": birds}, key="shop")
    for reference in ("penguins@4", "penguins@retired"):
        record("stored", f"/models/{reference}", status=404)
    record("common", "/v1/models/penguins:predict", {"instances": birds}, root="")
    record("common", "/mlflow/penguins/invocations", {"dataframe_records": birds}, root="")
    record("analysis", "/models/penguins/partial-dependence", feature="bill_length_mm", grid_size=4)
    record("analysis", "/models/penguins/importance", method="permutation", n_repeats=2)

    csv = {"Content-Type": "text/csv", "Accept": "text/csv"}
    text = pl.DataFrame(recorder.rows["default"]["common"]).write_csv()
    record("common", "/models/default@1/predict", text, headers=csv, interval=0.8)
    record("common", "/models/air@1/predict", "station;town;day;level\n11;Łódź;02/05/2024;3,5\n", headers=csv)


@contextmanager
def serving(woodlot, environment, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen([woodlot, "serve", "--port", str(port), *arguments], env=environment)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=700, trust_env=False) as client:
            while True:
                assert process.poll() is None, "the server stopped"
                with suppress(httpx.TransportError):
                    if client.get("/health/ready").is_success:
                        break
                time.sleep(0.1)
            yield client
    finally:
        process.terminate()
        process.wait()


def write(woodlot, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WOODLOT_")}
    environment |= {"WOODLOT_DATA_DIR": str(folder / "data"), "WOODLOT_LOG_LEVEL": "warning"}
    recorder = Recorder()
    (folder / "models").mkdir(parents=True)
    with serving(woodlot, environment) as recorder.client:
        to_queue = fill(recorder)
    with serving(woodlot, environment, "--no-worker") as recorder.client:
        queued = {recorder.job(path, ends="queued", **body): same for path, body, same in to_queue}
        record_everything(recorder)
        for reference in EXPORTED:
            file = recorder.call("GET", f"/models/{reference}/export").content
            (folder / "models" / f"{reference}.woodlot").write_bytes(file)
        subprocess.run([woodlot, "backup", folder / "backup"], env=environment, check=True)
    lines = ",\n".join(json.dumps(reply, separators=(",", ":")) for reply in recorder.replies)
    (folder / "replies.json").write_text(f"[\n{lines}\n]\n")
    for name, value in {"keys": recorder.keys, "queued": queued}.items():
        (folder / f"{name}.json").write_text(json.dumps(value, indent=2) + "\n")


def main(woodlot, destination):
    if Path(destination).exists():
        sys.exit(f"{destination} exists. A release is recorded once.")
    with tempfile.TemporaryDirectory() as scratch:
        write(woodlot, Path(scratch, "release"))
        shutil.copytree(Path(scratch, "release"), destination)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
