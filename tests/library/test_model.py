import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import woodlot
from woodlot import InputError, WoodlotWarning

PLAIN = {"params": {"n_estimators": 20}}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    x, shop = random.normal(size=400).round(3), random.choice(["north", "south", "east"], 400)
    y = (x + 2 * (shop == "east") + random.normal(size=400)).round(3)
    columns = {"x": x, "n": random.integers(9, size=400), "shop": shop, "y": y}
    return pd.DataFrame(columns, index=np.arange(400) * 7)


@pytest.fixture(scope="module")
def model(frame):
    return woodlot.train(frame, target="y", description="Sales", tags={"team": "a"})


def forms_of(frame, folder):
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "t.parquet", index=False)
    frame.to_json(folder / "t.json", orient="records")
    yield from (pl.from_pandas(frame), pa.Table.from_pandas(frame, preserve_index=False))
    yield from (frame.to_dict("records"), str(folder / "t.csv"), folder / "t.parquet", folder / "t.json")
    yield (folder / "t.csv").read_bytes()


def test_every_kind_of_table_trains_and_predicts_alike(frame, tmp_path):
    model = woodlot.train(frame, "y", **PLAIN)
    expected = model.predict(frame, interval=0.8).to_dict()
    for table in forms_of(frame, tmp_path):
        assert model.predict(table, interval=0.8).to_dict() == expected
        assert woodlot.train(table, "y", **PLAIN).predict(frame, interval=0.8).to_dict() == expected


def test_a_request_may_hold_what_numpy_and_pandas_give(frame):
    labelled, fixed = (
        frame.assign(y=(frame.y > 0).astype(int)),
        {"algorithm": "tree", "validation": {"method": "none"}},
    )
    params = {"max_depth": np.int64(2), "class_weight": {np.int64(1): np.float32(3)}}
    model = woodlot.train(labelled, "y", features=frame.columns[:1], ignore=None, params=params, **fixed)
    assert model.features == ["x"]
    assert (model.params["max_depth"], model.params["class_weight"]) == (2, {"1": 3})


def test_odd_tables_get_the_answers_of_the_service(frame, model):
    row = {"x": 1, "n": 2, "shop": "east"}
    assert model.predict([row | {"items": [1, 2]}]).predictions == model.predict([row]).predictions
    with pytest.raises(InputError, match="'x' more than once"):
        model.predict(frame.set_axis(["x", "n", "shop", "x"], axis="columns"))
    with pytest.raises(TypeError, match="This Series is none"):
        model.predict(frame.x)
    with pytest.raises(TypeError, match="collect"):
        model.predict(pl.LazyFrame(row))


def test_results_join_the_frame_that_was_given(frame, model):
    predicted, explained = model.predict(frame, interval=0.9).to_pandas(), model.explain(frame)
    assert list(predicted) == ["prediction", "lower", "upper"]
    assert list(explained.to_pandas()) == ["x", "n", "shop"]
    pd.testing.assert_series_equal(
        explained.to_pandas().sum(axis=1) + explained.base_value, predicted["prediction"], check_names=False
    )
    assert predicted.index.equals(frame.index)


def test_an_explanation_of_many_classes_has_a_column_for_each_class_and_feature(frame):
    model = woodlot.train(frame, "shop", algorithm="random_forest", params={"n_estimators": 5})
    explanation = model.explain(frame.head(3))
    totals = explanation.to_pandas()["north"].sum(axis=1) + explanation.base_value[1]
    np.testing.assert_allclose(
        totals, model.predict(frame.head(3)).to_pandas()["probability_north"], atol=1e-12
    )


def test_a_saved_or_pickled_model_is_the_same(frame, model, tmp_path):
    for again in (woodlot.load(model.save(tmp_path / "m.woodlot")), pickle.loads(pickle.dumps(model))):
        assert again.predict(frame, interval=0.9).to_dict() == model.predict(frame, interval=0.9).to_dict()
        assert (again.metrics, again.request, again.tags) == (model.metrics, model.request, {"team": "a"})
        assert bytes(again) == bytes(model)


@pytest.mark.parametrize(
    "fields",
    [{}, {"algorithm": "tree"}, {"algorithm": "bagging", "tune": {"grid": {"max_depth": [2, 4]}}}, PLAIN],
)
def test_the_request_repeats_the_model(frame, fields):
    model = woodlot.train(frame, "y", ignore=["n"], **fields)
    assert bytes(woodlot.train(frame, **model.request)) == bytes(model)


def test_evaluation_and_continued_training_inherit_the_weight():
    y = np.tile([0.0, 10.0], 200)
    frame = pd.DataFrame({"x": np.arange(400) // 200, "w": 1 + 0.8 * y, "y": y + np.arange(400) / 1e6})
    first = woodlot.train(frame[::-1], "y", weight="w", task="regression", **PLAIN)
    with pytest.warns(WoodlotWarning, match="none were held out"):
        more = woodlot.train(frame.assign(y=y), "y", continue_from=first, params={"n_estimators": 100})
    assert more.request["weight"] == "w"
    assert np.mean(more.predict(frame).predictions) == pytest.approx(9, abs=0.01)
    fresh = frame.assign(y=y + 0.001)
    assert first.evaluate(fresh)["metrics"]["rmse"] == pytest.approx(3, abs=0.01)
    with pytest.warns(WoodlotWarning, match="count equally"):
        assert first.evaluate(fresh.drop(columns="w"))["metrics"]["rmse"] == pytest.approx(41**0.5, abs=0.01)


def test_early_stopping_takes_a_table(frame):
    with pytest.warns(WoodlotWarning, match="stopped the training"):
        model = woodlot.train(frame[:300], "y", early_stopping={"table": frame[300:], "patience": 3})
    assert (model.metrics["method"], model.metrics["n_rows"]) == ("early_stopping", 100)
    with pytest.raises(InputError, match="was in memory"):
        woodlot.train(frame[:300], **model.request)


def test_importance_and_partial_dependence_find_the_signal(frame, model):
    for result in (model.importance(), model.importance(frame.assign(y=frame["y"] + 1e-3), n_repeats=2)):
        assert result["importances"][-1]["feature"] == "n"
    average = model.partial_dependence(frame, "x")["average"]
    assert average[-1] > average[0] + 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"params": {"max_dept": 3}}, "params.max_dept is not a known field. Did you mean 'max_depth'"),
        ({"algorithm": "forest"}, "algorithm cannot be 'forest'"),
        ({"ignore": ["shops"]}, "Did you mean 'shop'"),
        ({"n_threads": 0}, "n_threads should be greater than 0"),
        ({"read_options": {"seperator": ";"}}, "Did you mean 'separator'"),
    ],
)
def test_a_wrong_argument_is_named(frame, fields, message):
    with pytest.raises(InputError, match=message):
        woodlot.train(frame, "y", **fields)


def test_wrong_rows_are_refused_and_surprising_ones_warned_of(frame, model):
    with pytest.raises(InputError, match="lacks column 'shop'"):
        model.predict(frame.drop(columns="shop"))
    with pytest.raises(InputError, match="interval should be less than 1"):
        model.predict(frame, interval=90)
    with pytest.raises(InputError, match=r"shape \(400, 4\).* 3 columns in the order of `model.features`"):
        model.predict(frame.to_numpy())
    with pytest.warns(WoodlotWarning, match="'west'") as caught:
        assert model.predict(frame.assign(shop="west", note=object())).warnings[0]["code"] == "unseen_level"
    assert caught[0].filename == __file__


def test_it_shows_itself_and_its_progress(frame, model, capsys, monkeypatch):
    assert repr(model).startswith("<woodlot.Model: boosting for 'y', ")
    assert f"3 features; cv: rmse {model.metrics['rmse']:.4g}, " in repr(model)
    monkeypatch.setattr("woodlot.progress.DELAY_SECONDS", 0)
    woodlot.train(frame, "y", **PLAIN)
    assert capsys.readouterr().err == ""
    woodlot.train(frame, "y", progress=True, **PLAIN)
    assert "Training" in capsys.readouterr().err


def test_threads_share_a_model_and_train_their_own(frame, model):
    fresh = woodlot.load(bytes(model))
    with ThreadPoolExecutor(4) as pool:
        predicted = list(pool.map(lambda _: fresh.predict(frame).predictions, range(8)))
        trained = set(pool.map(lambda _: bytes(woodlot.train(frame, "y", **PLAIN)), range(4)))
    assert predicted == [model.predict(frame).predictions] * 8
    assert len(trained) == 1


def test_a_model_that_has_explained_is_freed_without_a_collection(frame, model):
    fresh = woodlot.load(bytes(model))
    fresh.explain(frame)
    fresh.predict(frame, interval=0.9)
    trees = weakref.ref(fresh.tree_model)
    gc.disable()
    try:
        del fresh
        assert trees() is None
    finally:
        gc.enable()


def test_importing_it_loads_no_web_or_database_code():
    script = "import sys, woodlot; woodlot.train, woodlot.load; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    unwanted = "alembic fastapi httpx obstore sklearn sqlalchemy starlette uvicorn woodlot_server"
    assert "woodlot.fitting" in loaded.split()
    assert not set(loaded.split()) & set(unwanted.split())
