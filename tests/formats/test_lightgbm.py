import lightgbm
import numpy as np
import pandas as pd
import pytest

from tests.formats.peers import imported, on_edges, ours, saved, train_lightgbm
from tests.formats.tables import table, target
from woodlot.errors import InputError
from woodlot.formats import native
from woodlot.formats.importing import read_model
from woodlot.formats.lightgbm_text import LINKS

X, SCORE = table()
FRESH = table(seed=1)[0]
TARGETS = {"binary": "two", "cross_entropy": "two", "multiclass": "three"}
TARGETS |= dict.fromkeys(("poisson", "gamma", "tweedie", "mape"), "positive")


def check(booster, x, **options):
    model = native.loads(native.dumps(imported(booster, **options).model))
    for rows in (x, on_edges(x, model, [np.inf, -np.inf])) if isinstance(x, pd.DataFrame) else [x]:
        np.testing.assert_allclose(ours(model, rows), booster.predict(rows, num_threads=1), 1e-9, 1e-12)
    return model


@pytest.mark.parametrize("objective", [name for name in LINKS if "rank" not in name])
def test_each_objective(objective):
    y = target(SCORE, TARGETS.get(objective, "real"))
    model = check(
        train_lightgbm(X, y, objective=objective, num_class=3 if objective == "multiclass" else 1), FRESH
    )
    assert [column.name for column in model.schema.columns] == list(X)
    assert model.schema.columns[1].levels == ("red", "green", "blue", "NA")


@pytest.mark.parametrize("objective", ["lambdarank", "rank_xendcg"])
def test_a_ranker_gives_its_scores(objective):
    data = lightgbm.Dataset(X, target(SCORE, "three"), group=[20] * 40)
    check(lightgbm.train({"objective": objective, "verbose": -1, "num_threads": 1}, data, 3), FRESH)


FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("real", {"use_missing": False}),
        ("real", {"zero_as_missing": True}),
        ("real", {"boosting": "dart", "drop_rate": 0.5}),
        ("real", {"min_data_in_leaf": 1000}),
        ("real", {"num_leaves": 400, "min_data_in_leaf": 1}),
        ("real", FOREST),
        ("three", FOREST | {"objective": "multiclass", "num_class": 3}),
        ("two", {"objective": "multiclass", "num_class": 2}),
        ("two", {"objective": "binary", "sigmoid": 0.7}),
    ],
)
def test_each_mode(kind, params):
    check(train_lightgbm(X, target(SCORE, kind), **params), FRESH)


def test_unseen_levels():
    check(train_lightgbm(X, SCORE), FRESH.assign(few=FRESH.few.cat.rename_categories({"red": "pink"})))


def test_categories_given_as_codes():
    codes = X.assign(few=X.few.cat.codes, many=X.many.cat.codes * 7).to_numpy(float)
    booster = train_lightgbm(codes, SCORE, categorical_feature=[1, 3])
    codes[::3, 3], codes[::5, 1] = np.arange(len(codes[::3])), np.nan
    check(booster, codes)
    assert [warning.column for warning in imported(booster).warnings] == ["Column_1", "Column_3"]


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_an_ordered_category_is_split_as_a_number_but_keeps_its_names(zero_as_missing):
    x = X.assign(few=X.few.cat.as_ordered())
    model = check(train_lightgbm(x, SCORE, zero_as_missing=zero_as_missing), x)
    assert model.schema.columns[1].levels == ("red", "green", "blue", "NA")


def test_names_are_not_given_to_a_column_by_guesswork():
    x = pd.DataFrame({"count": X.few.cat.codes.abs(), "size": X.few.cat.as_ordered()[::-1].array})
    booster = train_lightgbm(x, SCORE)
    with pytest.raises(InputError, match="category_columns"):
        imported(booster)
    check(booster, x, category_columns=["size"])


@pytest.mark.parametrize("n_zones", [2, 3])
@pytest.mark.parametrize("levels", [[1, 2, 3], ["1", "2", "3", "4"], ["low", "middle", "high"]])
@pytest.mark.parametrize("order", [1, -1])
def test_names_are_not_given_to_declared_codes_beside_an_undeclared_category(order, levels, n_zones):
    zone, rank = np.random.default_rng(0).integers(0, [[n_zones], [3]], (2, 100))
    x = pd.DataFrame({"zone": zone, "rank": pd.Categorical.from_codes(rank, levels)}).iloc[:, ::order]
    booster = train_lightgbm(x, zone + rank, 2, categorical_feature=["zone"])
    with pytest.raises(InputError, match="category_columns"):
        imported(booster)
    check(booster, x, category_columns=["rank"])


def test_codes_that_the_first_model_split_as_numbers_are_refused():
    x = X.many.cat.codes.abs().to_frame("many")
    first = train_lightgbm(x, SCORE, 2)
    data = lightgbm.Dataset(x, SCORE, categorical_feature=["many"])
    with pytest.raises(InputError, match="init_model"):
        imported(lightgbm.train({"verbose": -1, "num_threads": 1}, data, 2, init_model=first))


def test_features_and_classes_can_be_named():
    booster = train_lightgbm(X[["gaps"]].rename(columns={"gaps": "a b"}), SCORE > 1, objective="binary")
    assert imported(booster).model.schema.columns[0].name == "a_b"
    model = imported(booster, features=["a b"], classes=["stay", "leave"]).model
    assert (model.schema.columns[0].name, model.classes) == ("a b", ("stay", "leave"))
    for options in ({"classes": ["one"]}, {"classes": ["a", "a"]}, {"features": ["a", "b"]}, {"rounds": 1}):
        with pytest.raises(InputError, match=next(iter(options))):
            imported(booster, **options)


def test_windows_line_ends():
    data = saved(train_lightgbm(X, SCORE))
    assert native.dumps(read_model(data.replace(b"\n", b"\r\n")).model) == native.dumps(
        read_model(data).model
    )


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"linear_tree": True}, "linear trees"),
        ({"reg_sqrt": True}, "regression sqrt"),
        ({"objective": "multiclassova", "num_class": 2}, "multiclassova"),
        ({"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
        ({"objective": lambda raw, data: (raw - data.get_label(), np.ones(len(raw)))}, "custom"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(params, named):
    with pytest.raises(InputError, match=named) as refusal:
        imported(train_lightgbm(X, target(SCORE, "two"), 2, **params))
    assert refusal.value.code == "unsupported_model"
