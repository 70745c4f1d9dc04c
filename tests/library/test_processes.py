"""The library in a forked process, and under Ctrl-C."""

import multiprocessing
from itertools import count
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest

import woodlot
from tests.ml.test_threads import all_mapping_threads_end, press_ctrl_c
from woodlot import InputError, WoodlotWarning
from woodlot.compute import workers
from woodlot.sklearn import ForestRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

PLAIN = {"params": {"n_estimators": 30}, "n_threads": 2}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    x, shop = random.normal(size=20_000), random.choice(["north", "south", "east"], 20_000)
    return pd.DataFrame({"x": x, "shop": shop, "y": x + (shop == "east") + random.normal(size=20_000)})


@pytest.fixture(scope="module")
def model(frame):
    return woodlot.train(frame, "y", **PLAIN)


def passes_in_a_fork(check):
    """A daemon, like the workers of a `multiprocessing.Pool`."""
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(300)
    child.kill()
    return child.exitcode == 0


def test_a_child_predicts_on_threads_as_its_parent_did(model, frame):
    rows = model.encoder.frame(pl.from_pandas(frame)).matrix
    expected = model.predictor.predict(rows, n_threads=2)
    assert passes_in_a_fork(lambda: np.testing.assert_equal(model.predictor.predict(rows, 2), expected))


@pytest.mark.slow
def test_a_child_reads_trains_and_predicts_after_its_parent_has_used_polars(model, frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    tables = frame, pl.from_pandas(frame), tmp_path / "t.csv", frame.to_dict("records")
    expected, few = model.predict(frame).to_pandas(), frame[:100]
    forest = ForestRegressor(n_estimators=3)
    of_forest = forest.fit(few[["x", "shop"]], few.y).predict(few[["x", "shop"]])

    def check():
        with mock.patch.object(
            woodlot.Model, "__bytes__", autospec=True, side_effect=woodlot.Model.__bytes__
        ) as copy:
            for table in tables:
                assert model.predict(table).to_pandas().equals(expected)
        assert copy.call_count == 1
        again = woodlot.train(frame, "y", **PLAIN)
        for own in (model, again):
            with pytest.warns(WoodlotWarning):
                assert own.evaluate(few)["n_training_rows"] == 100
        assert again.predict(frame).to_pandas().equals(expected)
        assert again.validation == model.validation
        assert again.explain(few).to_pandas().shape == (100, 2)
        assert np.array_equal(forest.predict(few[["x", "shop"]]), of_forest)
        assert forest.fit(few[["x"]], few.y).n_features_in_ == 1
        with pytest.warns(WoodlotWarning, match="west"):
            model.predict([{"x": 0, "shop": "west"}])
        with pytest.raises(InputError, match="shop"):
            model.predict(frame[["x"]])
        assert model.predict(frame).to_pandas().equals(expected)

    assert passes_in_a_fork(check)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"algorithm": "random_forest", "params": {"n_estimators": 500, "max_depth": 4}},
        {"params": {"n_estimators": 100}, "validation": {"method": "cv", "folds": 20}},
    ],
    ids=["auto ensemble", "forest", "folds"],
)
def test_ctrl_c_stops_training_and_its_threads(frame, monkeypatch, fields):
    run, calls, ended = workers.run, count(1), []

    def run_and_interrupt(*arguments):
        if next(calls) == 2:
            press_ctrl_c()
        run(*arguments)
        ended.append(True)

    monkeypatch.setattr(workers, "run", run_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        woodlot.train(frame, "y", n_threads=2, **fields)
    assert all_mapping_threads_end()
    assert len(ended) < 10
