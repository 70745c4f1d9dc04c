"""Calendar features show the clock of the place that the training rows came from."""

import io
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import woodlot
from tests.table.files import rows_of
from woodlot.errors import InputError
from woodlot.features.encode import Encoder
from woodlot.features.profile import profile
from woodlot.features.reading import encode_table, read_dataset
from woodlot.features.schema import Schema
from woodlot.io.table import Table
from woodlot.io.zones import zone_rules
from woodlot.sklearn import TreeRegressor
from woodlot.training.plan import plan_training
from woodlot.training.spec import TreeSpec

BERLIN, INDIA = ZoneInfo("Europe/Berlin"), timezone(timedelta(minutes=330))
TREE = {"algorithm": "tree", "params": {"ccp_alpha": 0}, "validation": {"method": "none"}}
PLAIN = [datetime(2024, 3, 1) + timedelta(days=n, hours=n % 24) for n in range(60)]


def at(zone):
    return [moment.replace(tzinfo=zone) for moment in PLAIN]


def csv(moments, spell=datetime.isoformat):
    return ("at,n\n" + "".join(f"{spell(own)},{n}\n" for n, own in enumerate(moments))).encode()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def with_fixed_offsets(moments):
    return [datetime.fromisoformat(moment.isoformat()) for moment in moments]


TRAINING = {
    "plain": csv(PLAIN),
    "utc": csv(PLAIN, lambda own: f"{own.isoformat()}Z"),
    "zone": parquet(at=at(BERLIN)),
    "pandas": pd.DataFrame({"at": at(BERLIN)}),
    "polars": pl.DataFrame({"at": PLAIN}).with_columns(
        pl.col("at").dt.replace_time_zone("Europe/Berlin", non_existent="null")
    ),
    "offset": parquet(at=pa.array(at(INDIA), pa.timestamp("ms", "+05:30"))),
    "winter": csv(at(timezone(timedelta(hours=1)))),
    "seasons": csv(at(BERLIN)),
    "spelt": csv(at(BERLIN), lambda own: f"{own:%d %b %Y %I:%M %p %z}"),
    "objects": pd.DataFrame({"at": with_fixed_offsets(at(BERLIN))}),
}


def learn(kind):
    table = read_dataset(TRAINING[kind]).table
    return table, Encoder(Schema.from_json(Schema.learn(table, ["at"]).to_json()))


@pytest.mark.parametrize("kind", TRAINING)
def test_training_sees_the_clock_as_written_and_the_table_shows_it(kind, tmp_path):
    table, encoder = learn(kind)
    table.save(tmp_path / "table")
    stored = Table.open(tmp_path / "table")
    *_, weekday, hour = (values.tolist() for _, values in encoder.features(stored))
    assert (weekday, hour) == ([own.isoweekday() for own in PLAIN], [own.hour for own in PLAIN])
    rows = rows_of(stored, 0, 60)
    assert [row["at"][:19] for row in rows] == [own.isoformat() for own in PLAIN]
    assert encoder.records(rows).matrix[:, -1].tolist() == hour
    assert encode_table(TRAINING[kind], encoder).matrix[:, -1].tolist() == hour
    assert profile(stored, ["at"])[0].min == "2024-03-01T00:00:00"


@pytest.mark.parametrize(
    ("kind", "sent", "hour"),
    [
        ("plain", "2024-07-05T12:00-07:00", 12),
        ("plain", "2024-07-05T12:00Z", 12),
        ("utc", "2024-07-05T12:00-07:00", 19),
        ("zone", "2024-07-05", 0),
        ("zone", "2024-07-05T12:00-07:00", 21),
        ("zone", "2024-01-05T12:00Z", 13),
        ("offset", "2024-07-05T12:00Z", 17.5),
        ("offset", "2024-07-05T12:00+05:00", 12.5),
        ("winter", "2024-07-05T00:00+02:00", 0),
        ("winter", "2024-01-05T12:00Z", 13),
        ("seasons", "2024-07-05T12:00+02:00", 12),
        ("seasons", "2024-07-05T12:00", 12),
        ("seasons", "2024-07-05T12:00Z", None),
        ("seasons", "2024-07-05T12:00-07:00", None),
    ],
)
def test_a_time_is_matched_to_the_models_clock_by_every_way(kind, sent, hour):
    _, encoder = learn(kind)
    moment, file = datetime.fromisoformat(sent), f"at,n\n{sent},1\n,2\n".encode()
    ways = [[{"at": sent}], [{"at": moment}, {"at": None}], file, pd.DataFrame({"at": [moment, None]})]
    upload = read_dataset(file).table
    for rows in [*ways, parquet(at=[moment]), upload.read(["at"])]:
        if hour is None:
            with pytest.raises(InputError, match=r"Row 1.*offsets \+01:00 to \+02:00"):
                encode_table(rows, encoder)
        else:
            assert encode_table(rows, encoder).matrix[0, -1] == hour


def test_a_model_of_format_1_still_sees_utc():
    column = '{"name": "at", "type": "datetime", "date_parts": ["hour"]}'
    encoder = Encoder(Schema.from_json(f'{{"version": 1, "columns": [{column}]}}'))
    assert encoder.records([{"at": "2024-07-05T12:00-07:00"}]).matrix[0, 0] == 19
    assert encode_table(csv(at(BERLIN)), encoder).matrix[0, 0] == 23


def test_validation_orders_rows_by_their_instants():
    times = [
        "2024-10-27T02:10+01:00",
        "2024-10-27T02:50+02:00",
        *(f"2024-11-{n}T00:00Z" for n in range(10, 30)),
    ]
    table = read_dataset([{"at": own, "y": n / 2} for n, own in enumerate(times)]).table
    spec = TreeSpec(algorithm="tree", target="y", validation={"method": "time", "time": "at"})
    assert plan_training(table, spec).examples.time[:3].tolist() == [1, 0, 2]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "Etc/GMT-3"])
def test_a_zones_rules_are_those_of_the_time_zone_database(zone):
    changes, shifts = zone_rules(zone)
    seconds = np.concatenate([changes, changes - 1, [1.7e9]])
    seconds = seconds[(seconds > 0) & (seconds < 1.75e9)]
    expected = [datetime.fromtimestamp(own, ZoneInfo(zone)).utcoffset().total_seconds() for own in seconds]
    assert shifts[np.searchsorted(changes, seconds, "right")].tolist() == expected


@pytest.mark.parametrize(("zone", "is_utc"), [(BERLIN, True), (INDIA, True), (None, False)])
def test_onnx_reads_the_same_clock(zone, is_utc):
    hours = [float(own.hour) for own in PLAIN]
    model = woodlot.train(pd.DataFrame({"at": at(zone), "y": hours}), "y", **TREE)
    seconds = np.array([[own.timestamp()] for own in at(zone if is_utc else UTC)])
    (predictions,) = onnxruntime.InferenceSession(model.to_onnx()).run(None, {"at": seconds})
    assert predictions.tolist() == hours


def test_an_estimator_keeps_zones_and_categories_of_numbers():
    rows = pd.DataFrame({"at": at(BERLIN), "code": pd.Categorical([7, 8, 9] * 20)})
    when, code = TreeRegressor().fit(rows, np.arange(60.0)).model_.schema.columns
    assert (when.clock.zone, code.type) == ("Europe/Berlin", "categorical")


def test_a_named_index_supplies_a_column_that_the_model_needs():
    frame = pd.DataFrame({"at": PLAIN, "x": 1, "y": np.arange(60.0) % 5.5}).set_index("at")
    frame.to_parquet(file := io.BytesIO())
    model = woodlot.train(file.getvalue(), "y", features=["at"], **TREE)
    assert model.predict(frame).to_pandas().index.equals(frame.index)
    assert model.predict(frame).predictions == frame["y"].tolist()
