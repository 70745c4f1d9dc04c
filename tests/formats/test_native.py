from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from tests.ml.engine import encode, fit, mixed_table
from woodlot.formats.native import dumps, loads
from woodlot.predict.predictor import Predictor


@pytest.fixture(scope="module")
def model():
    return fit(*mixed_table(300), "boosting", n_estimators=5)


@pytest.mark.parametrize(("link", "formula"), [("exp", np.exp), ("logistic", expit)])
def test_a_regressor_keeps_its_link(model, link, formula):
    matrix = encode(model, mixed_table(100, seed=1)[0])
    predictor = Predictor(loads(dumps(replace(model, link=link))))
    np.testing.assert_allclose(predictor.predict(matrix), formula(predictor.raw_scores(matrix)[0]), 1e-14)


def test_extra_arrays_pass_through(model):
    extras = {"residuals": np.arange(12.0).reshape(3, 4).T, "value": np.arange(9, dtype=np.int32)[::2]}
    loaded = loads(dumps(replace(model, extras=extras)))
    np.testing.assert_equal(loaded.extras, extras)
    assert dumps(loaded) == dumps(replace(model, extras=extras))
