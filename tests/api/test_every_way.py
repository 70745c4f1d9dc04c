"""Awkward tables get the same bits by every way in."""

import csv
import io
import json
import struct
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import woodlot
from harness.server import FULL_TREE, PATIENCE_SECONDS, environment, ok
from tests.api.test_batches import output, submit
from tests.table.files import arrow, parquet
from woodlot_client import Client
from woodlot_server.cli.main import cli

pytestmark = pytest.mark.filterwarnings("ignore::woodlot.errors.WoodlotWarning")

# Without the words that training also has, these levels look like gaps, numbers, flags, dates or totals.
LEVELS = [
    ["NA", "None", "null", "-"],
    ["1.1", "1.10", "1.100", "2"],
    ["5%", "10%", "5.0%"],
    ["007", "7", "7.0", "+7"],
    ["true", "TRUE", "False"],
    ["2024-01-13", "13 Jan 2024", "2024-01-13T00:00:00"],
    ["1234567890123456789", "1234567890123456788", "NULL"],
    ["Total", "Average", "Łomża", 'a "b", c'],
]
WORDS = ["alpha", "beta", "gamma", "delta", "epsilon"]
IDS = [
    ["1001.10", "1001.1", "12E3"],
    ["+447700900000", "447700900000", "NULL"],
    ["2024-01-01T10:00:00+02:00", "2024-01-01T08:00:00Z"],
    ["00100", "100", "00150B"],
]
NUMBERS = [0.1, 0.3, -2.5, 1234.5678, 1e-7, 3e15, 7.0]
CODES = [0.3, 0.1, 2.5, 7.0]  # declared categorical, and sent as float32 where a format has that type
DAYS = ["2024-01-13", "2024-02-29", "1999-12-31", "2024-06-01"]
ARROW, PARQUET = "application/vnd.apache.arrow.stream", "application/vnd.apache.parquet"


@dataclass
class Case:
    training: bytes
    rows: pl.DataFrame  # the features
    ids: list[str]
    separator: str

    @classmethod
    def draw(cls, seed):
        random = np.random.default_rng(seed)

        def pick(pool, n_rows, gaps=0.15):
            return [
                None if random.random() < gaps else pool[random.integers(len(pool))] for _ in range(n_rows)
            ]

        pools = {f"c{n}": LEVELS[n] for n in random.permutation(len(LEVELS))[:3]}
        others = {"number": NUMBERS, "code": CODES, "flag": [True, False], "day": DAYS}
        training = {name: pick(pool + WORDS, 300) for name, pool in pools.items()}
        training |= {name: pick(pool, 300) for name, pool in others.items()} | {"y": random.normal(size=300)}
        n_rows = int(random.choice([1, 2, 7, 120]))
        some = {name: pool[: random.integers(1, len(pool) + 1)] for name, pool in (pools | others).items()}
        training = pl.DataFrame(training)
        rows = pl.DataFrame(
            {name: pick(pool, n_rows) for name, pool in some.items()}, training.drop("y").schema
        )
        ids, place = pick(IDS[random.integers(len(IDS))], n_rows, 0), int(random.integers(n_rows + 1))
        rows = pl.concat([rows[:place], rows.clear(1), rows[place:]])  # a row of empty cells
        return cls(
            training.write_csv().encode(), rows, [*ids[:place], "", *ids[place:]], random.choice(list(",;\t"))
        )

    def narrow(self):
        return self.rows.with_columns(pl.col("code").cast(pl.Float32), pl.col("day").str.to_date("%F"))

    def file(self, **more):
        columns = self.rows.with_columns(
            id=pl.Series([id or None for id in self.ids], dtype=pl.String), **more
        )
        return columns.write_csv(separator=self.separator).encode()


def by_library(model, case):
    narrow = case.narrow()
    tables = case.file(), case.rows, case.rows.to_dicts(), narrow.to_arrow(), case.rows.to_pandas()
    return {f"library, {type(table)}": model.predict(table).scores.tolist() for table in tables}


def by_requests(api, reference, case):
    narrow, records = case.narrow(), case.rows.to_dicts()
    bodies = {"text/csv": case.file(), PARQUET: parquet(narrow), ARROW: arrow(narrow)}
    bodies["application/json"] = json.dumps({"rows": records})
    replies = {kind: api.send_rows(reference, body, kind) for kind, body in bodies.items()}
    root, name = api.base_url.copy_with(path="/"), reference.split("@")[0]
    split = {"columns": case.rows.columns, "data": case.rows.cast({"code": pl.Float32}).rows()}
    replies["V1"] = api.post(root.join(f"/v1/models/{name}:predict"), json={"instances": records})
    replies["MLflow"] = api.post(root.join(f"/mlflow/{name}/invocations"), json={"dataframe_split": split})
    found = {way: ok(reply)["predictions"] for way, reply in replies.items()}
    body, n_json_bytes = v2_body(case.rows)
    headers = {"Inference-Header-Content-Length": str(n_json_bytes)}
    reply = ok(api.post(root.join(f"/v2/models/{name}/infer"), content=body, headers=headers))
    return found | {"V2": reply["outputs"][0]["data"]}


def v2_body(rows):
    inputs, binary = [], []
    for series in rows:
        if series.dtype.is_float():
            datatype, dtype = ("FP32", "<f4") if series.name == "code" else ("FP64", "<f8")
            binary.append(series.to_numpy().astype(dtype).tobytes())
        else:
            texts = [text.encode() for text in series.cast(pl.String).fill_null("")]
            datatype = "BYTES"
            binary.append(b"".join(struct.pack("<I", len(text)) + text for text in texts))
        sizes = {"shape": [len(series)], "parameters": {"binary_data_size": len(binary[-1])}}
        inputs.append({"name": series.name, "datatype": datatype} | sizes)
    head = json.dumps({"inputs": inputs}).encode()
    return b"".join([head, *binary]), len(head)


def kept_and_predicted(text, case):
    ids, predictions = zip(*list(csv.reader(io.StringIO(text)))[1:], strict=True)
    assert list(ids) == case.ids
    return list(map(float, predictions))


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 60))]
)
def test_every_way_gives_the_same_bits(server, api, seed, tmp_path):
    case, path = Case.draw(seed), tmp_path / "rows.csv"
    path.write_bytes(case.file())
    reference = api.fit(case.training, categorical=["code"])
    model = woodlot.train(case.training, "y", categorical=["code"], **FULL_TREE)
    found = by_library(model, case) | by_requests(api, reference, case)
    expected = found["application/json"]

    labelled = case.file(y=pl.Series(expected))
    assert model.evaluate(labelled)["metrics"]["rmse"] == 0
    # An upload that knows no model may refuse a file, but must never change an answer.
    for query in ({}, {"model": reference}):
        for is_labelled, file in enumerate((case.file(), labelled)):
            reply = api.post("/datasets", content=file, params=query)
            if reply.status_code == 422 and not query:
                continue
            body = {"dataset_id": ok(reply, 201)["id"]}
            if is_labelled:
                job = ok(api.post(f"/models/{reference}/evaluate?wait={PATIENCE_SECONDS}", json=body))
                assert job["result"]["metrics"]["rmse"] == 0
            else:
                job = ok(submit(api, reference, body["dataset_id"], keep=["id"]))
                found[f"batch, {query}"] = kept_and_predicted(api.get(f"/jobs/{job['id']}/output").text, case)
    job = ok(submit(api, reference, api.upload(parquet(case.rows)), format="parquet"))
    found["batch of Parquet"] = output(api, job)["prediction"].to_list()

    with Client(server.url, on_warning=lambda warning: None) as client:
        found["client, a path"] = list(client.predict(reference, path).predictions)
        found["client, a frame"] = list(client.predict(reference, case.rows).predictions)
    arguments = ["predict", reference, str(path), "--keep", "id", "--url", server.url]
    ended = CliRunner().invoke(cli, arguments, env=environment(), catch_exceptions=False)
    found["command"] = kept_and_predicted(ended.stdout, case)
    assert {way: values for way, values in found.items() if values != expected} == {}
