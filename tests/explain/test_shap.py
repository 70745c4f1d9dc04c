from itertools import product
from math import factorial

import numpy as np
import polars as pl
import pytest

from tests.explain.models import chain
from tests.ml.engine import ALGORITHMS, encode, fit, mixed_table
from woodlot.errors import InputError
from woodlot.explain import shap
from woodlot.explain.shap import Explainer
from woodlot.predict.predictor import Predictor
from woodlot.trees.trees import all_nodes


def expected_score(model, row, known):
    """The raw score when splits on unknown columns send the row both ways, in proportion to the cover."""
    total = np.zeros(len(model.base))
    for tree in map(model.trees.tree, range(model.n_trees)):
        cover, stack = all_nodes(tree).cover, [(0 if len(tree.feature) else ~0, 1.0)]
        while stack:
            node, share = stack.pop()
            if node < 0:
                total[tree.output[0] :][: tree.value.shape[1]] += share * tree.value[~node]
                continue
            feature, value = model.schema.features[tree.feature[node]], row[tree.feature[node]]
            is_left = value in tree.levels_of(node) if feature.levels else value < tree.threshold[node]
            is_left = tree.missing_left[node] if np.isnan(value) else is_left
            if known[feature.column]:
                stack.append((tree.children[node, 0 if is_left else 1], share))
            else:
                stack += [(child, share * cover[child] / cover[node]) for child in tree.children[node]]
    return model.base + total / (model.n_trees if model.averaged else 1)


def shapley_values(model, row):
    n = len(model.schema.columns)
    scores = {known: expected_score(model, row, known) for known in product((0, 1), repeat=n)}
    values = np.zeros((len(model.base), n))
    for (known, score), column in product(scores.items(), range(n)):
        if not known[column]:
            weight = factorial(sum(known)) * factorial(n - sum(known) - 1) / factorial(n)
            values[:, column] += weight * (scores[(*known[:column], 1, *known[column + 1 :])] - score)
    return scores[(0,) * n], values


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_values_match_the_enumeration_of_every_subset(algorithm, n_classes):
    x, y = mixed_table(400, n_classes=n_classes)
    days = pl.Series((x["skewed"].log() * 90).cast(pl.Int32)).cast(pl.Date)  # one column, four features
    x = x.select("smooth", "flag", "few", "many", day=days)
    size = {} if algorithm == "tree" else {"n_estimators": 2}
    model = fit(x, y, algorithm, weight=np.linspace(0.5, 2, 400), max_depth=6, **size)
    explainer, matrix = Explainer(Predictor(model)), encode(model, x[:6])
    assert np.isnan(matrix).any()
    for row, found in zip(matrix, explainer.explain(matrix), strict=True):
        base_value, values = shapley_values(model, row)
        assert values.any()
        assert found == pytest.approx(values, abs=1e-12)
        assert explainer.base_value == pytest.approx(base_value, abs=1e-12)


@pytest.mark.parametrize(("algorithm", "n_classes"), [("random_forest", 0), ("bagging", 4), ("boosting", 3)])
def test_values_add_up_and_do_not_depend_on_the_batch_or_the_threads(algorithm, n_classes):
    x, y = mixed_table(1500, n_classes=n_classes)
    model = fit(x, y, algorithm, n_estimators=10)
    predictor, matrix = Predictor(model), encode(model, mixed_table(150, seed=1)[0])
    explainer = Explainer(predictor)
    values = explainer.explain(matrix, n_threads=3)
    assert values.sum(axis=2) + explainer.base_value == pytest.approx(
        predictor.raw_scores(matrix).T, abs=1e-11
    )
    for rows in (slice(0, 1), slice(70, 71), slice(140, 143), slice(20, 45)):
        assert np.array_equal(explainer.explain(matrix[rows]), values[rows])


def test_symmetric_trees_give_a_row_the_same_bits_by_its_pattern_as_alone():
    model = fit(*mixed_table(600), "boosting")
    predictor, matrix = Predictor(model), encode(model, mixed_table(1100, seed=1)[0])
    matrix[np.random.default_rng(0).random(matrix.shape) < 0.2] = np.nan  # for more than a block of patterns
    explainer = Explainer(predictor)
    values = explainer.explain(matrix)
    assert values.sum(axis=(1, 2)) + explainer.base_value == pytest.approx(
        predictor.predict(matrix), abs=1e-11
    )
    for rows in (slice(0, 1), slice(3, 6), slice(10, 74), slice(500, 566), slice(1099, 1100)):
        assert np.array_equal(explainer.explain(matrix[rows]), values[rows])


@pytest.mark.parametrize("n_columns", [1, 7, 120])
@pytest.mark.parametrize("decay", [1.0, 0.5, 30.0])
def test_a_chain_120_deep_adds_up(n_columns, decay):
    predictor = Predictor(chain(120, n_columns, decay))
    leaves = np.arange(121)
    matrix = np.tile(leaves[:, None] - 0.5, n_columns)  # one row for each leaf
    explainer, scores = Explainer(predictor), predictor.predict(matrix)
    assert len(set(scores)) == 121
    assert explainer.explain(matrix).sum(axis=(1, 2)) + explainer.base_value == pytest.approx(
        scores, abs=1e-9
    )
    assert np.array_equal(explainer.explain(matrix[100:101])[0], explainer.explain(matrix)[100])


def test_a_large_offset_costs_no_digits():
    model = fit({"x": [1, 2, 3, 4]}, [1e9, 1e9, 1e9 + 1, 1e9 + 1], task="regression")
    values = Explainer(Predictor(model)).explain(np.array([[1.0], [4.0]]))
    assert values.ravel() == pytest.approx([-0.5, 0.5], abs=1e-14)


def test_a_model_with_no_split_credits_nothing():
    explainer = Explainer(Predictor(fit({"x": [1, 1, 1]}, [1.5, 2.5, 5.0])))
    assert explainer.explain(np.ones((2, 1))).tolist() == [[[0.0]], [[0.0]]]
    assert explainer.base_value == pytest.approx([3.0])


def test_too_much_work_is_refused_with_the_rows_that_fit(monkeypatch):
    monkeypatch.setattr(shap, "MAX_STEPS", 500)
    explainer = Explainer(Predictor(chain(120)))
    explainer.check_size(128)
    with pytest.raises(InputError, match="128 rows a request, not 129"):
        explainer.check_size(129)
    assert len(explainer.explain(np.zeros((129, 1)))) == 129  # The limit is a server's, not the library's.
