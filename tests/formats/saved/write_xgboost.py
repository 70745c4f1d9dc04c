"""Writes the archive of the installed XGBoost. `make` runs it."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

from tests.formats.saved.archive import Archive
from tests.formats.tables import as_codes, table, target

VERSION = tuple(map(int, xgboost.__version__.split(".")[:2]))
X, SCORE = table(300)
FRESH = table(40, seed=1)[0]
NUMERIC = ["gaps", "zeros", "steps"]
SMALL = {"max_depth": 2, "verbosity": 0}
# For each objective, its kind of target, the first release that has it, and the parameters that it needs.
OBJECTIVES = {
    "reg:squarederror": ("real", (1, 0), {}),
    "reg:squaredlogerror": ("positive", (1, 0), {}),
    "reg:absoluteerror": ("real", (1, 7), {}),
    "reg:pseudohubererror": ("two", (1, 1), {}),
    "reg:quantileerror": ("real", (2, 0), {"quantile_alpha": 0.8}),
    "count:poisson": ("positive", (1, 0), {}),
    "reg:gamma": ("positive", (1, 0), {}),
    "reg:tweedie": ("positive", (1, 0), {}),
    "reg:logistic": ("two", (1, 0), {}),
    "binary:logistic": ("two", (1, 0), {}),
    "multi:softprob": ("three", (1, 0), {"num_class": 3}),
    "multi:softmax": ("three", (1, 0), {"num_class": 3}),
    "rank:pairwise": ("two", (1, 0), {}),
    "rank:ndcg": ("two", (1, 0), {"lambdarank_unbiased": True, "lambdarank_pair_method": "topk"}),
    "rank:map": ("two", (1, 0), {}),
}
archive = Archive()


def files(model):
    with tempfile.TemporaryDirectory() as folder:
        paths = {s: Path(folder, f"model.{s}") for s in (["json", "ubj"] if VERSION >= (1, 6) else ["json"])}
        for path in paths.values():
            model.save_model(str(path))
        return {suffix: path.read_bytes() for suffix, path in paths.items()}


def matrix(x, y=None, **options):
    return xgboost.DMatrix(x, y, enable_categorical=True, **options)


def train(params, y=SCORE, x=X[NUMERIC], n_rounds=3, **options):
    return xgboost.train(SMALL | params, matrix(x, y), n_rounds, **options)


def add_booster(name, booster, rows=FRESH[NUMERIC], **case):
    predictions = booster.predict(matrix(rows))
    # Names of categories are saved since 3.1.
    sent = rows if VERSION >= (3, 1) else as_codes(rows)
    case |= {"labels": predictions.astype(int)} if name == "multi:softmax" else {"predictions": predictions}
    archive.add(name, files(booster), rows=sent, **case)


def add_estimator(name, estimator, rows=FRESH[NUMERIC], **case):
    case["labels" if hasattr(estimator, "predict_proba") else "predictions"] = estimator.predict(rows)
    if "labels" in case:
        probabilities = estimator.predict_proba(rows)
        case["predictions"] = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    archive.add(name, files(estimator), rows=rows, **case)


def objectives():
    for objective, (kind, since, params) in OBJECTIVES.items():
        if since <= VERSION:
            add_booster(objective, train({"objective": objective, **params}, target(SCORE, kind)))


def base_scores():
    """Some releases keep the base away from the ends of its range. Raw scores show it best."""
    cases = {
        f"tiny base of {objective}": {"objective": objective, "base_score": 1e-8, "eta": 0}
        for objective in ("binary:logistic", "count:poisson", "reg:gamma", "reg:tweedie")
    }
    boosters = {name: train(params, np.full(len(X), 0.5), n_rounds=1) for name, params in cases.items()}
    if VERSION not in ((3, 0), (3, 1)):  # These two refuse to train on one class.
        for label in (0, 1):
            boosters[f"only class {label}"] = train({"objective": "binary:logistic"}, np.full(len(X), label))
    if VERSION >= (3, 5) or VERSION < (3, 0):
        boosters["only zero counts"] = train({"objective": "count:poisson"}, np.zeros(len(X)))
    for name, booster in boosters.items():
        add_booster(name, booster, raw_scores=booster.predict(matrix(FRESH[NUMERIC]), output_margin=True))


def boosters():
    dart, forest = {"booster": "dart", "rate_drop": 0.7}, {"num_parallel_tree": 2, "subsample": 0.6}
    three = {"objective": "multi:softprob", "num_class": 3}
    add_booster("dart", train(dart))
    add_booster("dropout parameters alone", train({"rate_drop": 0.7}))
    add_booster("dart forest of three classes", train(dart | forest | three, target(SCORE, "three")))
    two_rows = pd.DataFrame({"x": [0.0, 1.0]})
    add_booster("dart on two rows", train(dart | {"rate_drop": 1}, [0, 10], two_rows, 5), two_rows)
    add_booster("forest", train(forest))
    add_booster("pruned", train({"tree_method": "exact", "gamma": 30, "max_depth": 4}))
    add_booster("continued", train({}, xgb_model=train({})))
    add_booster("continued dart", train(dart, xgb_model=train(dart)))
    cut = {"forest cut short": train(forest), "dart cut short": train(dart)}
    if VERSION >= (2, 0):
        cut["forest that grew cut short"] = train(forest, n_rounds=2, xgb_model=train({}, n_rounds=1))
    for name, booster in cut.items():
        predictions = booster.predict(matrix(FRESH[NUMERIC]), iteration_range=(0, 2))
        archive.add(name, files(booster), rows=FRESH[NUMERIC], predictions=predictions, options={"rounds": 2})


def categories():
    hist = {"tree_method": "hist", "max_depth": 3}
    add_booster("categories", train(hist, x=X), FRESH)
    add_booster("one-hot categories", train(hist | {"max_cat_to_onehot": 100}, x=X), FRESH)
    codes = np.array([-1, 1] * 10 + list(range(100)))
    x = pd.DataFrame({"c": pd.Categorical.from_codes(codes, range(100))})
    booster = train(hist | {"max_cat_to_onehot": 200}, np.isin(codes, [-1, 1]), x)
    add_booster("codes far above a set", booster, x[18:])
    if VERSION < (3, 1):
        return
    dtypes = ["int8", "uint8", "int16", "int32", "int64"]
    if VERSION >= (3, 4):  # Earlier releases fail on these.
        dtypes += ["uint16", "uint32", "uint64"]
    kinds = {
        d: np.array([max(np.iinfo(d).min, -(2**40)), 3, 100, min(np.iinfo(d).max, 2**40)], d) for d in dtypes
    }
    kinds |= {
        "accented": ["café", "thé", "茶", "tea"],
        "accented, cut between letters": ["éa", "bc", "d", "ef"],
    }
    for kind, names in kinds.items():
        x = pd.DataFrame({"c": pd.Categorical.from_codes([0, 1, 2, 3], names)})
        booster = train(hist, [1, 9, 4, 20], x)
        if "accented" in kind and VERSION < (3, 4):
            archive.add(f"{kind} categories", files(booster), refused="not ASCII")
        else:
            add_booster(f"{kind} categories", booster, x)


def estimators():
    x, small = X[NUMERIC], SMALL | {"n_estimators": 3}
    # Only 1.x saves `missing`, and only 1.5 takes classes other than 0, 1, …
    for missing in (-999, 0):
        regressor = xgboost.XGBRegressor(missing=missing, **small).fit(x.fillna(missing), SCORE)
        options = {"missing": missing} if VERSION >= (2, 0) else {}
        add_estimator(f"missing is {missing}", regressor, FRESH[NUMERIC].fillna(missing), options=options)
    classes = {"two": [0, 1], "three": [0, 1, 2]}
    if VERSION < (1, 6):
        classes |= {"text": ["stay", "leave", "ask"], "signed": [-1, 1], "boolean": [False, True]}
    for name, labels in classes.items():
        y = np.array(labels)[target(SCORE, "two" if len(labels) == 2 else "three")]
        add_estimator(f"{name} classes", xgboost.XGBClassifier(**small).fit(x, y))
    if VERSION < (1, 6):
        lone = xgboost.XGBClassifier(**small).fit(x, ["stay"] * len(x))
        archive.add("one named class", files(lone), refused="option `classes`")
    logistic = xgboost.XGBClassifier(objective="reg:logistic", **small)
    add_estimator("classifier with reg:logistic", logistic.fit(x, target(SCORE, "two")))
    add_estimator("random forest", xgboost.XGBRFRegressor(**small).fit(x, SCORE))
    add_estimator("random forest of classes", xgboost.XGBRFClassifier(**small).fit(x, target(SCORE, "three")))


def early_stops():
    x, stop = X[NUMERIC], {"early_stopping_rounds": 2}
    in_fit, in_constructor = (stop, {}) if VERSION < (1, 6) else ({}, stop)
    for name, params in {"early stop": {}, "early stop of a forest": {"num_parallel_tree": 2}}.items():
        regressor = xgboost.XGBRegressor(learning_rate=1.5, **SMALL, **params, **in_constructor)
        regressor.fit(x[:40], SCORE[:40], eval_set=[(x[40:], SCORE[40:])], verbose=False, **in_fit)
        assert regressor.best_iteration + 1 < regressor.get_booster().num_boosted_rounds()
        add_estimator(name, regressor)
        add_booster(f"booster after an {name}", regressor.get_booster())


def refusals():
    cases = {
        "gblinear": ({"booster": "gblinear"}, SCORE),
        "hinge": ({"objective": "binary:hinge"}, SCORE > 1),
    }
    if VERSION >= (1, 6):
        cases["several targets"] = {}, np.column_stack([SCORE, -SCORE])
    if VERSION >= (2, 0):
        cases["quantiles"] = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, SCORE
        vectors = {"objective": "multi:softprob", "num_class": 2, "multi_strategy": "multi_output_tree"}
        cases["vector leaves"] = vectors, SCORE > 1
    for named, (params, y) in cases.items():
        archive.add(named, files(train(params, y, n_rounds=1)), refused=named)


if __name__ == "__main__":
    for write in (objectives, base_scores, boosters, categories, estimators, early_stops, refusals):
        write()
    archive.write(sys.argv[1])
