"""Writes the archive of the installed LightGBM. `make` runs it."""

import sys

import lightgbm
import numpy as np
import pandas as pd

from tests.formats.saved.archive import Archive
from tests.formats.tables import as_codes, table, target

VERSION = tuple(map(int, lightgbm.__version__.split(".")[:2]))
X, SCORE = table(300)
FRESH = table(40, seed=1)[0]
SMALL = {"verbose": -1, "num_leaves": 6, "min_data_per_group": 3, "cat_smooth": 1, "min_child_samples": 5}
TARGETS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile"), "real"),
    **dict.fromkeys(("mape", "poisson", "gamma", "tweedie"), "positive"),
    **dict.fromkeys(("binary", "cross_entropy"), "two"),
    **dict.fromkeys(("multiclass", "lambdarank", "rank_xendcg"), "three"),
}
archive = Archive()


def train(params, y=SCORE, x=X, categorical_feature="auto", **options):
    data = lightgbm.Dataset(x, y, categorical_feature=categorical_feature, group=[20] * (len(x) // 20))
    return lightgbm.train(SMALL | params, data, 3, **options)


def files(booster):
    return {"txt": booster.model_to_string().encode()}


def add(name, booster, rows=FRESH, **case):
    archive.add(name, files(booster), rows=rows, predictions=booster.predict(rows), **case)


def objectives():
    for objective, kind in TARGETS.items():
        params = {"objective": objective, "num_class": 3 if objective == "multiclass" else 1}
        add(objective, train(params, target(SCORE, kind)))
    add("sigmoid", train({"objective": "binary", "sigmoid": 0.7}, target(SCORE, "two")))
    for label in (0, 1):
        add(f"only class {label}", train({"objective": "binary"}, np.full(len(X), label)))
    add("an absent class", train({"objective": "multiclass", "num_class": 3}, target(SCORE, "two")))


def boosters():
    forest = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}
    add("dart", train({"boosting": "dart", "drop_rate": 0.7, "skip_drop": 0}))
    add("goss", train({"boosting": "goss"}))
    add("forest", train(forest))
    add("forest of classes", train(forest | {"objective": "binary"}, target(SCORE, "two")))
    add("monotone", train({"monotone_constraints": [1, 0, 0, 0, 1]}))
    add("zero is missing", train({"zero_as_missing": True}))
    add("nothing is missing", train({"use_missing": False}))
    add("gaps only in prediction", train({}, x=X.fillna({"gaps": 0, "few": "red", "many": 1000})))
    add("refitted", train({}, x=as_codes(X)).refit(as_codes(X), -SCORE), as_codes(FRESH))


def continued():
    first = train({})
    add("continued", train({}, init_model=first))
    for name, levels in {
        "a constant category": X.few.cat.categories,
        "a category of one level": ["red"],
    }.items():
        x = X.assign(few=pd.Categorical(["red"] * len(X), levels))
        add(
            f"continued with {name}",
            train({}, x=x, init_model=lightgbm.Booster(model_str=first.model_to_string())),
        )
    codes = as_codes(X)
    first = train({}, x=codes, categorical_feature=["few", "many"])
    booster = train({}, x=codes.assign(few=0.0), categorical_feature=["few", "many"], init_model=first)
    add("continued with a constant code", booster, as_codes(FRESH))


def categories():
    add("codes", train({}, x=as_codes(X), categorical_feature=["few", "many"]), as_codes(FRESH))
    add("ordered", train({}, x=X.assign(few=X.few.cat.as_ordered())))
    add(
        "a flag beside names", train({}, x=X[["few"]].assign(flag=X.steps > 0)), FRESH[["few"]].assign(flag=1)
    )
    zone, rank = np.random.default_rng(0).integers(0, 3, (2, len(X)))
    for kind, levels in {"numbers": [1, 2, 3], "names": ["first", "second", "third"]}.items():
        x = pd.DataFrame({"zone": zone, "pclass": pd.Categorical.from_codes(rank, levels, ordered=True)})
        booster = train({}, zone % 2 + rank, x, categorical_feature=["zone"])
        archive.add(f"codes beside ordered {kind}", files(booster), refused="category_columns")
        add(f"codes beside ordered {kind}, told", booster, x[:40], options={"category_columns": ["pclass"]})


def estimators():
    classifier = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, **SMALL)
    classifier.fit(X, np.array(["stay", "leave", "ask"])[target(SCORE, "three")])
    options = {"classes": classifier.classes_}
    add("text classes", classifier.booster_, labels=classifier.predict(FRESH), options=options)
    regressor = lightgbm.LGBMRegressor(learning_rate=1.5, n_jobs=1, **SMALL)
    stop = lightgbm.early_stopping(2, verbose=False)
    regressor.fit(X[:60], SCORE[:60], eval_set=[(X[60:], SCORE[60:])], callbacks=[stop])
    archive.add("early stop", files(regressor.booster_), rows=FRESH, predictions=regressor.predict(FRESH))


def refusals():
    cases = {"sqrt": {"reg_sqrt": True}, "multiclassova": {"objective": "multiclassova", "num_class": 2}}
    if VERSION >= (3, 2):
        cases["linear trees"] = {"linear_tree": True}
    for named, params in cases.items():
        archive.add(named, files(train(params, target(SCORE, "two"))), refused=named)


if __name__ == "__main__":
    for write in (objectives, boosters, continued, categories, estimators, refusals):
        write()
    archive.write(sys.argv[1])
