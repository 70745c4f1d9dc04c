"""An imported model keeps the weights of its nodes, so its SHAP values are the library's own."""

import numpy as np
import polars as pl

from tests.formats.peers import imported, matrix, train_lightgbm, train_xgboost
from tests.formats.tables import table
from woodlot.explain.shap import Explainer
from woodlot.features.encode import Encoder
from woodlot.predict.predictor import Predictor

X, SCORE = table()


def contributions(booster):
    model = imported(booster).model
    rows = Encoder(model.schema).frame(pl.DataFrame(X[:100].astype({"few": object, "many": float})))
    explainer = Explainer(Predictor(model))
    return np.column_stack([explainer.explain(rows.matrix)[:, 0], np.full(100, explainer.base_value[0])])


def test_lightgbm():
    booster = train_lightgbm(X, SCORE, zero_as_missing=True)
    expected = booster.predict(X[:100], pred_contrib=True, num_threads=1)
    np.testing.assert_allclose(contributions(booster), expected, atol=1e-9)


def test_xgboost():
    booster = train_xgboost(X, SCORE > 1, objective="binary:logistic")
    expected = booster.predict(matrix(X[:100]), pred_contribs=True)
    np.testing.assert_allclose(contributions(booster), expected, atol=1e-5)
