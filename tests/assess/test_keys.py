"""The numbers of a sorted file's rows tell nothing about new rows."""

import numpy as np
import polars as pl
import pytest

import woodlot
from tests.assess.training import examples_of, trained
from woodlot.features.encode import Encoder

ROW = np.arange(200)
SORTED = pl.DataFrame({"x": np.random.default_rng(0).normal(size=200), "y": ROW < 100})


@pytest.mark.parametrize(
    ("name", "values"), [("Id", ROW), ("orderID", ROW**2), ("column_1", 3 * ROW), ("No.", ROW + 1)]
)
def test_a_key_neither_flatters_the_metrics_nor_stays_in_the_model(name, values):
    result = trained(SORTED.with_columns(pl.Series(name, values)))
    assert result.metrics.auc < 0.65
    assert result.model.schema.columns[1].levels == ()


@pytest.mark.parametrize(
    ("columns", "request_"),
    [
        ({"day": ROW}, {}),
        ({"price_index": ROW**2}, {}),
        ({"shop_id": ROW // 10}, {}),
        ({"column_1": ROW, "column_2": ROW}, {}),
        ({"id": ROW}, {"features": ["x", "id"]}),
        ({"id": ROW}, {"validation": {"time": "id"}}),
    ],
)
def test_other_numbers_stay_numbers(columns, request_):
    assert not examples_of(SORTED.hstack(pl.DataFrame(columns)), **request_).categorical


@pytest.mark.parametrize("spelt", [pl.Int64, pl.String])
def test_training_rows_are_known_under_new_keys(spelt):
    def numbered(start):
        return SORTED.with_columns(
            id=pl.format("{}" if spelt == pl.Int64 else "r{}", pl.int_range(200) + start).cast(spelt)
        )

    with pytest.warns(woodlot.WoodlotWarning):
        model = woodlot.train(numbered(0), "y", algorithm="tree", n_threads=1)
    with pytest.warns(woodlot.WoodlotWarning, match="All 50 rows"):
        assert model.evaluate(numbered(500)[:50])["n_training_rows"] == 50


def test_a_new_key_is_no_surprise():
    model = trained(SORTED.with_columns(id=ROW)).model
    assert not Encoder(model.schema).frame(pl.DataFrame({"x": [0.0], "id": [999]})).warnings
