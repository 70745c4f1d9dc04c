"""Models trained by LightGBM and XGBoost, and rows to try them on."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import xgboost

from woodlot.features.encode import Encoder
from woodlot.formats.foreign import ImportOptions
from woodlot.formats.importing import read_model
from woodlot.predict.predictor import Predictor


def train_lightgbm(x, y, n_rounds=8, categorical_feature="auto", **params):
    quiet = {"verbose": -1, "num_threads": 1, "min_data_per_group": 3, "cat_smooth": 1, "min_data_in_leaf": 5}
    return lightgbm.train(
        quiet | params, lightgbm.Dataset(x, y, categorical_feature=categorical_feature), n_rounds
    )


def matrix(x, y=None, **options):
    return xgboost.DMatrix(x, y, enable_categorical=True, nthread=1, **options)


def train_xgboost(x, y, n_rounds=8, **params):
    return xgboost.train({"nthread": 1} | params, x if y is None else matrix(x, y), n_rounds)


def saved(booster, encoding="ubj"):
    is_lightgbm = isinstance(booster, lightgbm.Booster)
    return booster.model_to_string().encode() if is_lightgbm else bytes(booster.save_raw(encoding))


def imported(booster, encoding="ubj", **options):
    return read_model(saved(booster, encoding), options=ImportOptions(**options))


def ours(model, x):
    """What the library's `predict` gives. JSON rows must agree with a frame, and the walk with the sweep."""
    names, encoder, predictor = (
        [c.name for c in model.schema.columns],
        Encoder(model.schema),
        Predictor(model),
    )
    rows = [[None if pd.isna(value) else value for value in row] for row in pd.DataFrame(x).to_numpy(object)]
    scores = predictor.predict(
        encoder.frame(pl.DataFrame(rows, names, orient="row", infer_schema_length=None)).matrix
    )
    pieces = [encoder.rows(names, rows[at : at + 20]).matrix for at in range(0, len(rows), 20)]
    np.testing.assert_array_equal(np.concatenate(list(map(predictor.predict, pieces))), scores)
    return scores[:, 1] if model.classes and model.link == "logistic" else scores


def on_edges(x, model, extremes=()):
    """Rows whose numbers lie on the thresholds, a step of float64 or float32 beside them, or are special."""
    x, rng = x.copy(), np.random.default_rng(0)
    tiny = float(np.float32(1e-35))
    for index, name in enumerate(x):
        if x[name].dtype == float:
            marks = model.trees.unpacked().threshold[model.trees.feature == index]
            marks = np.concatenate([marks[abs(marks) < 1e30], [0, tiny, -tiny]])
            marks = [own for kind in (float, np.float32) for own in _neighbours(marks.astype(kind))]
            special = rng.choice([np.nan, 0, -0.0, 1e-40, tiny, -tiny, *extremes], len(x))
            x[name] = np.where(rng.random(len(x)) < 0.2, special, rng.choice(np.concatenate(marks), len(x)))
    return x


def _neighbours(values):
    return [values, np.nextafter(values, -np.inf), np.nextafter(values, np.inf)]
