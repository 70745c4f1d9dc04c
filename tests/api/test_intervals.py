import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from harness.server import new_name, ok, problem
from woodlot.formats import native
from woodlot_server.serving.predict.schemas import ARROW, CSV, JSON


def ask(api, reference, frame, accept=JSON, level=0.9):
    path, body = f"/models/{reference}/predict", {"rows": frame.to_dicts()}
    return api.post(path, params={"interval": level}, json=body, headers={"Accept": accept})


def as_tables(api, reference, frame, dataset_id):
    """The reply in CSV and in Arrow, and the same rows of a batch."""
    body = {"dataset_id": dataset_id, "interval": 0.9}
    job = ok(api.post(f"/models/{reference}/batch-predictions?wait=60", json=body))
    return [
        pl.read_csv(ask(api, reference, frame, CSV).content),
        pl.read_ipc_stream(io.BytesIO(ask(api, reference, frame, ARROW).content)),
        pl.read_csv(api.get(f"/jobs/{job['id']}/output").content)[: len(frame)],
    ]


def test_every_format_gives_the_same_intervals(api, regressor, mixed, mixed_id):
    rows = mixed[:50]
    reply, plain = ok(ask(api, regressor, rows)), api.predict(regressor, rows.to_dicts())
    intervals = reply.pop("intervals")
    assert reply == plain
    low, high = np.array(intervals).T
    assert ((low < plain["predictions"]) & (plain["predictions"] < high)).all()
    assert np.median(high - low) == pytest.approx(2 * 1.645 * 0.3, rel=0.25)
    assert ok(ask(api, regressor, rows[:1]))["intervals"] == intervals[:1]
    for table in as_tables(api, regressor, rows, mixed_id):
        assert table.columns == ["prediction", "lower", "upper"]
        assert table.drop("prediction").to_numpy().tolist() == intervals
    path = f"/models/{regressor}/predict?interval=0.9&separator=|"
    reply = api.post(path, content=rows.write_csv(separator="|"), headers={"Content-Type": CSV})
    assert ok(reply)["intervals"] == intervals


def test_every_format_gives_the_same_sets(api, classifier, mixed, mixed_id):
    reply = ok(ask(api, classifier, mixed[:50]))
    sets = reply["prediction_sets"]
    assert all(label in own for label, own in zip(reply["predictions"], sets, strict=True))
    assert max(map(len, ok(ask(api, classifier, mixed[:200], level=0.995))["prediction_sets"])) > 1
    for table in as_tables(api, classifier, mixed[:50], mixed_id):
        for label in reply["classes"]:
            assert table[f"in_set_{label}"].to_list() == [label in own for own in sets]


def test_an_exported_model_keeps_its_intervals(api, regressor, mixed):
    name, exported = new_name(), api.get(f"/models/{regressor}/export?format=woodlot").content
    ok(api.post(f"/models/{name}/import?format=woodlot", content=exported), 201)
    copy, original = (ok(ask(api, each, mixed[:20]))["intervals"] for each in (name, regressor))
    assert copy == original


def test_a_damaged_calibration_is_refused_at_import(api, regressor):
    model = native.loads(api.get(f"/models/{regressor}/export?format=woodlot").content)
    extras = {**model.extras, "calibration/scores": model.extras["calibration/scores"][::-1]}
    reply = api.post(f"/models/{new_name()}/import", content=native.dumps(replace(model, extras=extras)))
    assert "calibration" in problem(reply, 422, "invalid_model")


def test_what_cannot_be_given_is_refused(api, regressor, mixed, mixed_id):
    unmeasured = api.train(mixed_id, params={"n_estimators": 1}, validation={"method": "none"})
    assert 'other than "none"' in problem(ask(api, unmeasured, mixed[:1]), 422, "no_calibration")
    batch = {"dataset_id": mixed_id, "interval": 0.9}
    problem(api.post(f"/models/{unmeasured}/batch-predictions", json=batch), 422, "no_calibration")
    problem(ask(api, regressor, mixed[:1], level=0.9999), 422, "interval_too_high")
    for level in (0, 1, 90, "nan", "wide"):
        assert "interval" in problem(ask(api, regressor, mixed[:1], level=level), 422)
