"""The client against a live server."""

import asyncio
import inspect
import io
import pickle
import sys
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import woodlot as library
import woodlot_client as woodlot
from harness.server import FULL_TREE, eventually, new_name, ok
from tests.client.conftest import KEY, QUICK
from woodlot_client import AsyncClient, Client, bodies, calls

ENDLESS = {
    "params": {"n_estimators": 10_000, "learning_rate": 0.001},
    "validation": {"method": "cv", "folds": 100},
}


def written(frame, method):
    buffer = io.BytesIO()
    getattr(frame, method)(buffer)
    return buffer.getvalue()


FORMS = {
    "polars": lambda frame: frame,
    "pandas": pl.DataFrame.to_pandas,
    "pandas with NA": lambda frame: frame.to_pandas().convert_dtypes(),
    "pandas with categories": lambda frame: frame.to_pandas().astype({"island": "category"}),
    "arrow": pl.DataFrame.to_arrow,
    "dicts": pl.DataFrame.to_dicts,
    "dicts with NaN": lambda frame: frame.to_pandas().to_dict("records"),
    **{
        method: lambda frame, method=method: written(frame, method)
        for method in ("write_csv", "write_parquet", "write_ipc", "write_ipc_stream")
    },
}


@pytest.mark.parametrize("n_rows", [4, 344])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gets_the_servers_own_answer(
    form, n_rows, server, client, penguins, species, mass
):
    rows = penguins.head(n_rows)
    for model in (species, mass):
        expected = server.api.predict(model.reference, rows.to_dicts())
        as_csv = server.api.send_rows(model.reference, rows.write_csv(), "text/csv", "text/csv").content
        answer = client.predict(model, FORMS[form](rows))
        assert answer.to_dict() == expected
        assert answer.to_polars().equals(pl.read_csv(as_csv))
        assert pl.from_pandas(answer.to_pandas()).equals(pl.read_csv(as_csv))


@pytest.mark.parametrize("labels", [[True, False], [1, 2], [0.5, 1.5], ["1", "true"]])
def test_classes_keep_their_type_through_arrow(labels, client):
    frame = pl.DataFrame({"x": [0, 1] * bodies.FEW_CELLS, "y": labels * bodies.FEW_CELLS})
    answer = client.predict(client.train(frame, "y", name=new_name(), **FULL_TREE), frame)
    assert repr(answer.classes) == repr(sorted(labels))
    assert repr(answer.predictions[:2]) == repr(labels)


@pytest.mark.parametrize("n_rows", [4, 344])
def test_intervals_and_sets_are_the_servers(n_rows, server, client, penguins, species, mass):
    rows = penguins.head(n_rows)
    for model, field in ((species, "prediction_sets"), (mass, "intervals")):
        path = f"/models/{model.reference}/predict?interval=0.9"
        expected = ok(server.api.post(path, json={"rows": rows.to_dicts()}))
        answer = client.predict(model, rows, interval=0.9)
        assert (answer.to_dict(), getattr(answer, field)) == (expected, expected[field])
        assert answer.to_polars().equals(pl.read_csv(client.predict_csv(model, rows, interval=0.9)))


def test_pandas_predictions_line_up_with_the_frames_index(client, penguins, species):
    frame = penguins.to_pandas().sample(frac=0.5, random_state=0)
    joined = frame.join(client.predict(species, frame).to_pandas())
    assert (joined["prediction"] == joined["species"]).mean() > 0.95


@pytest.mark.parametrize("has_pyarrow", [True, False])
def test_awkward_cells_mean_the_same_as_arrow_and_as_json(has_pyarrow, client, monkeypatch):
    frame = pd.DataFrame(
        {
            0: [0.1 + 0.2, np.inf, -np.inf, np.nan],
            "when": [datetime(2024, 1, 2, 3, 4), None, datetime(2024, 2, 1), datetime(2024, 3, 1)],
            "span": [timedelta(minutes=1), None, timedelta(0), timedelta(days=1)],
            "code": ["007", "7", None, "Total"],
            "flag": pd.array([True, False, None, True]),
            "y": np.arange(4.0),
        }
    )
    model = client.train(frame, "y", name=new_name(), **FULL_TREE)
    expected = client.request("GET", f"datasets/{model.dataset_id}/rows")
    if not has_pyarrow:
        monkeypatch.setattr(bodies, "_pandas_as_arrow", lambda *_: __import__("no_such_pyarrow"))
    assert bodies.table_body(frame).media_type == (bodies.ARROW if has_pyarrow else bodies.JSON)
    assert client.request("GET", f"datasets/{client.upload(frame).id}/rows") == expected
    assert [row["code"] for row in expected["rows"]] == ["007", "7", None, "Total"]
    assert client.predict(model, frame).predictions == pytest.approx([0, 1, 2, 3])
    numbers = client.train(frame[[0, "y"]], "y", name=new_name(), **FULL_TREE)
    assert client.predict(numbers, frame[[0]]).predictions == pytest.approx([0, 1, 2, 3])


@pytest.mark.filterwarnings("ignore::woodlot.WoodlotWarning")
def test_a_frame_with_mixed_columns_is_typed_as_the_library_types_it(client):
    frame = pd.DataFrame(
        {
            "": ["p", "q", "p", "q"],
            "code": [1, "a", 2.5, "?"],
            "size": [1, "2", 2.5, "?"],
            "when": [date(2024, 1, 2), datetime(2024, 1, 2, 5), None, date(2024, 3, 1)],
            "zone": pd.Categorical([7, 8, 9, 7]),
            "rare": pd.arrays.SparseArray([0.0, 0.0, 1.5, 0.0], fill_value=0),
            0: [1, 2, 4, 8],
        }
    )
    served, own = client.train(frame, 0, name=new_name(), **FULL_TREE), library.train(frame, 0, **FULL_TREE)
    types = ["categorical", "categorical", "numeric", "datetime", "categorical", "numeric"]
    assert [column.type for column in own.schema.columns] == types
    assert "hour" in own.schema.columns[3].date_parts
    assert served.dataset_sha256 == own.card.dataset_sha256
    assert [column["type"] for column in client.dataset(served.dataset_id).columns] == [*types, "numeric"]
    assert client.predict(served, frame).predictions == own.predict(frame).predictions == [1, 2, 4, 8]


@pytest.mark.filterwarnings("ignore::woodlot.WoodlotWarning")
def test_mixed_columns_are_read_by_the_model_and_not_by_their_own_cells(client):
    frame = pd.DataFrame({"^code$": [1, "a", "?", None], "y": [1.0, 2.0, 4.0, 8.0]})
    served, own = (
        client.train(frame, "y", name=new_name(), **FULL_TREE),
        library.train(frame, "y", **FULL_TREE),
    )
    assert client.predict(served, frame).predictions == own.predict(frame).predictions == [1, 2, 4, 8]
    rows = pd.DataFrame({"^code$": [1, "?", "?"], "y": [2, "5", "?"]})
    results = own.evaluate(rows), client.evaluate(served, rows), client.evaluate(served, client.upload(rows))
    assert [(each["metrics"]["n_rows"], each["metrics"]["rmse"]) for each in results] == [(2, 1)] * 3


def test_a_request_is_repeated_on_the_table_that_is_given(client, penguins):
    first = client.train(penguins[::3], "species", name=new_name(), params={"n_estimators": 2})
    other = client.upload(penguins[1::3])
    assert client.train(other, **first.request).dataset_id == other.id
    stopping = {"table": penguins[2::3], "patience": 3}
    more = client.train(other, **first.request | {"continue_from": first, "early_stopping": stopping})
    assert more.request["continue_from"] == first.reference
    assert more.request["early_stopping"]["patience"] == 3
    eval_set = client.dataset(more.request["early_stopping"]["dataset_id"])
    assert (eval_set.n_rows, eval_set.expires_at) == (len(stopping["table"]), None)


def test_what_is_no_table_is_named(client, species, tmp_path):
    with pytest.raises(TypeError, match="This ndarray is none"):
        client.predict(species, np.zeros((2, 2)))
    with pytest.raises(TypeError, match="This Series is none"):
        client.predict(species, pd.Series([1, 2]))
    with pytest.raises(woodlot.InvalidInputError, match="'a' more than once"):
        client.upload(pd.DataFrame([[1, 2]], columns=["a", "a"]))
    with pytest.raises(woodlot.InvalidInputError, match="more than once"):
        client.upload(pd.DataFrame([[1, 2]], columns=[1, "1"]))
    with pytest.raises(FileNotFoundError):
        client.upload(tmp_path / "absent.csv")


def test_refusals_are_typed_and_carry_the_servers_words(server, client, penguins, species):
    before = client.datasets()
    with pytest.raises(woodlot.InvalidInputError, match="Did you mean 'species'") as refused:
        client.train(penguins, "specie", name="never")
    assert client.datasets() == before
    copy = pickle.loads(pickle.dumps(refused.value))
    assert (copy.status, copy.code, str(copy)) == (422, refused.value.code, refused.value.detail)
    with pytest.raises(woodlot.NotFoundError):
        client.model("never")
    with Client(server.url, "wrong") as stranger, pytest.raises(woodlot.AccessDeniedError):
        stranger.models()
    for name in ("..", "", "kind/aliases/production", "kind\n"):
        with pytest.raises(woodlot.InvalidInputError, match="not a name"):
            client.delete_model(name)
    with pytest.raises(woodlot.NotFoundError):
        client.model("kind@1?x")


def test_warnings_are_pythons_own(server, penguins, species):
    with Client(server.url, KEY) as client, pytest.warns(woodlot.WoodlotWarning, match="Atlantis"):
        client.predict(species, penguins.with_columns(island=pl.lit("Atlantis")))


def test_a_models_life(client, penguins, tmp_path):
    name = new_name()
    first = client.train(penguins, "species", name=name, **QUICK)
    assert client.promote(name).version == 1
    second = client.import_model(name, client.export(first, tmp_path / "model"))
    assert client.promote(name).version == second.version == 2
    assert client.roll_back(name).version == client.model(name).version == 1
    with pytest.raises(woodlot.ConflictError):
        client.delete_model(name)
    client.delete_model(second)
    assert [model.reference for model in client.versions(name)] == [first.reference]
    assert client.evaluate(first, penguins)["model"] == name
    assert len(client.explain(first, penguins.head(2)).contributions) == 2


def test_a_batch_equals_a_request_and_leaves_nothing_behind(client, penguins, mass, tmp_path):
    before = client.datasets(), client.jobs()
    client.predict_batch(mass, penguins, tmp_path / "out.parquet", keep=["island"])
    expected = penguins.select("island").hstack(client.predict(mass, penguins).to_polars())
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == expected.rows()
    assert (client.datasets(), client.jobs()) == before


def test_what_a_train_key_cannot_delete_expires(server, client, penguins, mass, tmp_path):
    key = client.request("POST", "/keys", {"name": "trainer", "scope": "train"})
    with Client(server.url, key["key"], on_warning=lambda warning: None) as trainer:
        trainer.predict_batch(mass, penguins, tmp_path / "out.csv")
    client.request("DELETE", f"/keys/{key['id']}")
    assert client.datasets(limit=1)[0].expires_at
    assert client.jobs(limit=1)[0].expires_at
    assert client.dataset(mass.dataset_id).expires_at is None


def test_lists_are_read_to_their_end(client, species, mass, monkeypatch):
    jobs = client.jobs()
    monkeypatch.setattr(calls, "PAGE_ITEMS", 1)
    assert client.jobs() == jobs
    assert client.jobs(limit=2) == jobs[:2]


def test_waiting_shows_progress_and_can_give_up(server, client, species, capsys):
    job = client.start_training(species.dataset_id, "species", name="endless", **ENDLESS)
    with Client(server.url, KEY, progress=True) as watched, pytest.raises(woodlot.WaitTimeoutError):
        watched.wait(job, timeout=0.5)
    assert "% |" in capsys.readouterr().err
    assert client.cancel(job).status == "cancelled"
    with pytest.raises(woodlot.JobCancelledError) as cancelled:
        client.wait(job.id)
    assert cancelled.value.job.id == job.id


def test_the_async_client_gives_the_same_and_cancels_its_job_with_its_task(
    server, client, penguins, species, tmp_path
):
    large = pl.concat([penguins] * 20)
    assert bodies.table_body(large).size > bodies.PIECE_BYTES

    async def main():
        async with AsyncClient(server.url, KEY, on_warning=lambda warning: None) as other:
            answers = await asyncio.gather(*(other.predict(species, table) for table in (penguins, large)))
            await other.export(species, tmp_path / "async")
            task = asyncio.create_task(other.train(penguins, "species", name="endless", **ENDLESS))
            (job,) = await asyncio.to_thread(eventually, lambda: client.jobs("running"))
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
        # As in a notebook: the blocking client inside a running loop.
        assert answers[1].to_dict() == client.predict(species, large).to_dict()
        assert client.job(job).status == "cancelled"

    asyncio.run(main())
    assert (tmp_path / "async").read_bytes() == client.export(species, tmp_path / "blocking").read_bytes()


def test_both_clients_have_the_same_calls_and_options():
    def offered(kind):
        return {name: inspect.signature(getattr(kind, name)) for name in dir(kind) if name[0] != "_"}

    assert offered(Client) == offered(AsyncClient)
    options = {"url", "api_key", *sys.modules[Client.__module__].Options.__annotations__}
    assert set(inspect.signature(AsyncClient).parameters) == options


def test_the_replies_fields_are_in_the_openapi_page(server):
    schemas = ok(server.api.get(f"{server.url}/openapi.json"))["components"]["schemas"]
    for name in ("Alias", "Dataset", "Explanation", "Job", "Model", "ModelSummary", "WarningMessage"):
        described = schemas["Version" if name == "Model" else name]["properties"]
        assert getattr(woodlot, name).__annotations__.keys() <= described.keys()


def test_a_query_parameter_may_be_called_method(client):
    model = client.train(pd.DataFrame({"x": range(30), "y": range(30)}), "y", name=new_name(), **FULL_TREE)
    for method in ("gain", "permutation"):
        reply = client.request("GET", f"models/{model.name}/importance", method=method)
        assert reply["method"] == method
