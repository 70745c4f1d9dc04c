"""Small tables take quicker ways to the encoder, which must give what the general one does."""

import warnings
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import woodlot
from woodlot import InputError

LONG = 2**60  # As floats, it and the next few numbers are one.
NUMBERS = ["x", "n"]


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    x, (n, code, shop, flag) = random.normal(size=300), random.integers(3, size=(4, 300))
    columns = {"x": x, "n": n, "code": LONG + code, "shop": np.array(["a", "b", "c"])[shop], "flag": flag > 0}
    return pd.DataFrame(columns | {"y": x + n + code + shop + flag})


@pytest.fixture(scope="module", params=[NUMBERS, ["x", "code"], ["x", "n", "code", "shop", "flag"]])
def model(request, frame):
    codes = [name for name in request.param if name == "code"]
    quick = {"params": {"n_estimators": 30}, "validation": {"method": "none"}}
    return woodlot.train(frame, "y", features=request.param, categorical=codes, **quick)


CHANGES = {
    "none": lambda rows: rows,
    "reversed": lambda rows: rows.iloc[:, ::-1],
    "missing": lambda rows: rows.assign(x=rows.x.where(rows.index > 0), shop=rows.shop.where(rows.index > 0)),
    "nullable": lambda rows: rows.assign(n=rows.n.astype("Int64").where(rows.index > 0)),
    "infinite": lambda rows: rows.assign(x=-np.inf),
    "unseen": lambda rows: rows.assign(shop="z", code=7),
    "text": lambda rows: rows.astype({"x": str, "flag": str}).assign(shop=" " + rows.shop),
    "narrow": lambda rows: rows.astype({"x": "float32", "n": bool, "shop": "category"}),
    "duration": lambda rows: rows.assign(n=pd.to_timedelta(rows.n, "s").astype("timedelta64[ns]")),
}


@pytest.mark.filterwarnings("ignore::woodlot.WoodlotWarning")
@pytest.mark.parametrize("n_rows", [1, 10, 300])
@pytest.mark.parametrize("change", CHANGES)
def test_every_kind_of_table_gets_what_an_arrow_table_does(frame, model, change, n_rows):
    rows = CHANGES[change](frame[:n_rows])
    expected = model.predict(pa.Table.from_pandas(rows)).to_dict()
    own = rows[model.features]
    for table in (rows, own, pl.from_pandas(rows), pl.from_pandas(own), rows.to_dict("records")):
        assert model.predict(table).to_dict() == expected
    assert model.predict(own.to_numpy(object)).to_dict() == expected


@pytest.mark.parametrize("model", [NUMBERS], indirect=True)
def test_an_array_holds_the_features_in_their_order(frame, model):
    rows = frame[NUMBERS].round()
    expected = model.predict(rows).predictions
    for dtype in (np.float64, np.float32, np.float16, np.int8, ">f8", str):
        assert model.predict(rows.to_numpy().astype(dtype)).predictions == expected
    assert model.explain(rows.to_numpy()).contributions == model.explain(rows).contributions
    assert model.predict(np.empty((0, 2))).predictions == []
    with warnings.catch_warnings(action="ignore"):
        masked = model.predict(np.ma.masked_equal([[9.0, 1.0]], 9.0))
        assert masked.to_dict() == model.predict([{"x": None, "n": 1}]).to_dict()
        given = np.array([[np.inf, np.nan]])
        model.predict(given)
        np.testing.assert_array_equal(given, [[np.inf, np.nan]])
    with pytest.raises(InputError, match=r"shape \(2,\)"):
        model.predict(np.zeros(2))


@pytest.mark.parametrize("model", [NUMBERS], indirect=True)
def test_values_that_only_resemble_numbers_keep_their_rules(model):
    expected = model.predict([{"x": 0.5, "n": 2}]).predictions
    for n in (np.int8(2), Decimal(2), np.timedelta64(2 * 10**9, "ns")):
        assert model.predict([{"x": np.float32(0.5), "n": n}]).predictions == expected
    with pytest.raises(InputError, match="holds a ndarray"):
        model.predict([{"x": np.ones(1), "n": 2}])
    with pytest.raises(InputError, match="lacks column 'n'"):
        model.predict([defaultdict(int, x=0.5)])
