import numpy as np
import pytest
import xgboost

from tests.formats.peers import imported, matrix, on_edges, ours, train_xgboost
from tests.formats.tables import as_codes, table, target
from woodlot.errors import InputError
from woodlot.formats import native
from woodlot.formats.importing import read_model
from woodlot.formats.xgboost_json import LINKS

X, SCORE = table()
FRESH = table(seed=1)[0]
CODES = as_codes(X).to_numpy()
TARGETS = {"binary:logistic": "two", "reg:logistic": "two", "multi:softprob": "three"}
TARGETS |= dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), "two")
NEEDS = {"multi:softprob": {"num_class": 3}, "reg:quantileerror": {"quantile_alpha": 0.8}}
NEEDS["reg:pseudohubererror"] = {"huber_slope": 5}


def assert_close(model, x, expected):
    np.testing.assert_allclose(ours(model, x), expected, 1e-5, 1e-5)


def check(booster, x):
    model = imported(booster).model
    assert native.dumps(imported(booster, "json").model) == native.dumps(model)
    for rows in (x, on_edges(x, model)):
        assert_close(model, rows, booster.predict(matrix(rows)))
    return model


@pytest.mark.parametrize("objective", [name for name in LINKS if name != "multi:softmax"])
def test_each_objective(objective):
    y = target(SCORE, TARGETS.get(objective, "positive"))
    model = check(train_xgboost(X, y, objective=objective, **NEEDS.get(objective, {})), FRESH)
    assert len(model.trees.feature) > 10
    assert [column.name for column in model.schema.columns] == list(X)
    assert model.schema.columns[1].levels == ("red", "green", "blue", "NA")


def test_softmax_gives_the_same_classes():
    booster = train_xgboost(X, target(SCORE, "three"), objective="multi:softmax", num_class=3)
    np.testing.assert_array_equal(
        ours(imported(booster).model, FRESH).argmax(1), booster.predict(matrix(FRESH))
    )


@pytest.mark.parametrize(
    "params",
    [
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 3, "subsample": 0.6},
        {"max_cat_to_onehot": 100},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 300},
        {"gamma": 1e9},
        {"base_score": -2.5},
        {"num_class": 1},
    ],
)
def test_each_mode(params):
    check(train_xgboost(X, SCORE, **params), FRESH)


def test_pruned_nodes_are_left_out():
    x = X[["gaps", "zeros", "steps"]]
    booster = train_xgboost(x, SCORE, tree_method="exact", gamma=5)
    assert booster.save_raw("json").count(b'"num_deleted":"0"') < 8
    check(booster, x)


def test_unseen_codes_do_not_follow_missing_ones():
    types = {"feature_types": ["q", "c", "q", "c", "q"]}
    booster = train_xgboost(matrix(CODES, SCORE, **types), None)
    unseen, missing = CODES.copy(), CODES.copy()
    unseen[:, 3], missing[:, 3] = 500, np.nan
    expected = [booster.predict(matrix(rows, **types)) for rows in (CODES, unseen, missing)]
    assert np.abs(expected[1] - expected[2]).max() > 0.1
    for rows, theirs in zip((CODES, unseen, missing), expected, strict=True):
        assert_close(imported(booster).model, rows, theirs)


def test_a_number_that_stood_for_missing():
    rows = np.nan_to_num(CODES, nan=-999)
    booster = train_xgboost(matrix(rows, SCORE, missing=-999), None)
    assert_close(imported(booster, missing=-999).model, rows, booster.predict(matrix(rows, missing=-999)))


@pytest.mark.parametrize("has_names", [True, False])
def test_the_number_for_missing_also_hides_the_category_with_that_code(has_names):
    rows, types = (X, None) if has_names else (CODES, list("qcqcq"))
    booster = train_xgboost(matrix(rows, SCORE, missing=0, feature_types=types), None)
    expected = booster.predict(matrix(rows, missing=0, feature_types=types))
    assert_close(imported(booster, missing=0).model, rows, expected)


def test_a_number_for_missing_that_float32_rounds():
    rows = np.nan_to_num(CODES, nan=-999.9)
    booster = train_xgboost(matrix(rows, SCORE, missing=-999.9), None)
    expected = booster.predict(matrix(rows, missing=-999.9))
    for dtype in (np.float64, np.float32):
        assert_close(imported(booster, missing=-999.9).model, rows.astype(dtype), expected)


def test_after_an_early_stop_the_rounds_are_those_of_the_object_that_was_saved(tmp_path):
    regressor = xgboost.XGBRegressor(
        n_jobs=1, learning_rate=1, early_stopping_rounds=3, enable_categorical=True
    )
    regressor.fit(X[:400], SCORE[:400], eval_set=[(X[400:], SCORE[400:])], verbose=False)
    regressor.save_model(tmp_path / "model.ubj")
    result, booster = read_model((tmp_path / "model.ubj").read_bytes()), regressor.get_booster()
    assert [warning.code for warning in result.warnings] == ["early_stopping"]
    assert result.params["n_estimators"] == regressor.best_iteration + 1 < booster.num_boosted_rounds()
    assert_close(result.model, FRESH, regressor.predict(FRESH))
    assert_close(imported(booster).model, FRESH, booster.predict(matrix(FRESH)))
    assert_close(
        imported(booster, rounds=2).model, FRESH, booster.predict(matrix(FRESH), iteration_range=(0, 2))
    )


def test_the_raw_scores_of_a_custom_objective_are_not_taken_for_probabilities():
    def objective(raw, data):
        return raw - np.eye(3)[data.get_label().astype(int)], np.ones(raw.shape)

    params = {"nthread": 1, "objective": "reg:squarederror", "num_class": 3, "base_score": 0.5}
    with pytest.raises(InputError, match="num_class"):
        imported(xgboost.train(params, matrix(X, target(SCORE, "three")), 2, obj=objective))


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"booster": "gblinear"}, "gblinear"),
        ({"objective": "binary:hinge"}, "binary:hinge"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, "several targets or quantiles"),
        (
            {"objective": "multi:softprob", "num_class": 2, "multi_strategy": "multi_output_tree"},
            "vector leaves",
        ),
    ],
)
def test_what_is_unsupported_is_refused_by_name(params, named):
    with pytest.raises(InputError, match=named) as refusal:
        imported(train_xgboost(CODES, target(SCORE, "two"), 2, **params))
    assert refusal.value.code == "unsupported_model"
