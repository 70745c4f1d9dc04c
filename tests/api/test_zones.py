"""Zones, categories and indexes survive the client, an upload and a batch."""

from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest

from harness.server import FULL_TREE, new_name, ok
from woodlot_client import Client

BERLIN = [datetime(2024, 3, 1, tzinfo=ZoneInfo("Europe/Berlin")) + timedelta(n) for n in range(70)]
LABELS = ["weekend" if day.weekday() > 4 else "workday" for day in BERLIN]
DAYS = {
    "zone": BERLIN,
    "offset": [day.replace(tzinfo=timezone(timedelta(minutes=330))) for day in BERLIN],
    "seasons": [datetime.fromisoformat(day.isoformat()) for day in BERLIN],
}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, on_warning=lambda warning: None) as client:
        yield client


@pytest.mark.parametrize("kind", DAYS)
def test_midnights_keep_their_weekday(api, client, kind, tmp_path):
    frame = pd.DataFrame({"day": DAYS[kind], "y": LABELS})
    model = client.train(frame, "y", name=new_name(), **FULL_TREE)
    assert client.predict(model, b"day\n2024-02-09\n2024-02-11\n").predictions == ["workday", "weekend"]
    assert client.predict(model, frame.set_index("day")).predictions == LABELS

    client.predict_batch(model, client.dataset(model.dataset_id), path := tmp_path / "out.csv", keep=["day"])
    kept, predictions = pl.read_csv(path).get_columns()[:2]
    assert predictions.to_list() == LABELS
    assert [datetime.fromisoformat(day).isoformat() for day in kept] == [
        day.isoformat() for day in DAYS[kind]
    ]
    assert ok(api.get(f"/datasets/{model.dataset_id}/profile"))["columns"][0]["min"] == "2024-03-01T00:00:00"
    assert (
        ok(api.get(f"/models/{model.reference}/partial-dependence"))["grid"][0] == DAYS[kind][0].isoformat()
    )


def test_a_category_of_integers_is_categorical_and_an_unnamed_index_is_no_column(client, tmp_path):
    frame = pd.DataFrame({"code": pd.Categorical([7, 8, 9] * 9), "y": range(27)}).query("y % 5 > 0")
    frame.to_parquet(tmp_path / "parquet")
    frame.to_feather(tmp_path / "feather")
    for table in (frame, tmp_path / "parquet", tmp_path / "feather"):
        columns = client.upload(table).columns
        assert [(own["name"], own["type"]) for own in columns] == [("code", "categorical"), ("y", "numeric")]
