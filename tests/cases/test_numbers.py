"""Hard numbers survive the whole way: file, storage, job, model file and reply. tests/ml has the engine's."""

import json

import numpy as np
import polars as pl
import pytest

from harness.server import ok, problem

ALGORITHMS = ["tree", "bagging", "random_forest", "boosting"]


def predicted(api, model, values):
    return api.predict(model, [{"x": x} for x in values])["predictions"]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2, 3, 4], [1e-12, 1e-12, 3e-12, 3e-12]),
        ([1, 2, 3, 4], [1e-59, 1e-59, 3e-59, 3e-59]),
        ([1, 2, 3, 4], [-1e50, -1e50, 1e50, 1e50]),
        ([1, 2, 3, 4], [1e15, 1e15, 1e15 + 1, 1e15 + 1]),
        ([0.1, 0.10000000000000002], [0.5, 1.5]),
        ([1700000000000001, 1700000000000002], [0.5, 1.5]),
        ([-5e-324, 0.0, 5e-324], [0.5, 1.5, 2.5]),
        ([2, 5, "inf", None, None], [0, 0, 0, 1, 1]),
        ([None] * 4 + [1, 2, 3, 4], [0] * 4 + [1] * 4),
    ],
    ids=str,
)
def test_an_unpruned_tree_fits_its_rows_exactly(api, x, y):
    content = "x,y\n" + "".join(f"{'' if a is None else a},{b}\n" for a, b in zip(x, y, strict=True))
    model = api.fit(content, task="regression", validation={"method": "cv", "folds": 2})
    assert predicted(api, model, x) == y
    for path in ("", "/trees/0"):
        json.loads(api.get(f"/models/{model}{path}").text, parse_constant=pytest.fail)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("offset", "step"), [(0, 1e-50), (1e12, 1), (0, 1e50)])
def test_the_defaults_learn_a_step_at_any_scale(api, algorithm, offset, step):
    x = np.arange(200)
    dataset_id = api.upload(pl.DataFrame({"x": x, "y": offset + step * (x >= 100)}).write_csv())
    model = api.train(dataset_id, algorithm=algorithm, task="regression")
    assert (np.array(predicted(api, model, [10, 190])) - offset) / step == pytest.approx([0, 1], abs=0.05)
    assert ok(api.get(f"/models/{model}"))["metrics"]["r2"] > 0.8


@pytest.mark.parametrize("algorithm", ["tree", "random_forest", "boosting"])
def test_the_defaults_keep_a_thin_tail_apart(api, algorithm):
    table = pl.DataFrame({"x": [*range(10_000), *[10**6] * 5], "y": [0] * 10_000 + [1000] * 5})
    spec = {"algorithm": algorithm, "task": "regression", "validation": {"method": "none"}}
    assert abs(predicted(api, api.train(api.upload(table.write_csv()), **spec), [9990])[0]) < 10


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rows_of_weight_zero_are_as_if_they_were_absent(api, algorithm):
    random = np.random.default_rng(0)
    x = random.normal(size=120)
    kept = pl.DataFrame({"x": x, "c": random.choice(["a", "b"], 120), "y": np.where(x > 0, "p", "q"), "w": 1})
    unwanted = pl.DataFrame({"x": [1e9, None], "c": ["z", "a"], "y": ["r", "p"], "w": 0})
    replies = []
    for table in (kept, pl.concat([unwanted, kept])):
        model = api.train(api.upload(table.write_csv()), algorithm=algorithm, weight="w")
        reply = api.predict(model, table.tail(120).to_dicts())
        replies.append((reply["classes"], reply["probabilities"], ok(api.get(f"/models/{model}"))["metrics"]))
    assert replies[0] == replies[1]


@pytest.mark.parametrize(
    ("content", "spec", "code"),
    [
        ("x,y\n1,a\n2,\n3,a\n", {}, "one_class"),
        ("x,y,w\n1,a,1\n2,b,0\n3,a,1\n", {"weight": "w"}, "one_class"),
        ("x,y\n1,\n2,\n", {}, "bad_target"),
        ("x,y\n1,1.5\n2,inf\n3,2.5\n", {}, "bad_target"),
        ("x,y\n1,1.5\n2,1e200\n3,2.5\n", {}, "bad_target"),
        ("x,y,w\n1,1.5,1\n2,2.5,\n", {"weight": "w"}, "bad_weight"),
        ("x,y\n" + "".join(f"1,c{n // 2}\n" for n in range(2_002)), {}, "too_many_classes"),
        ("x,y\n1,1\n2,2\n", {"params": {"n_estimators": 10**9}}, "invalid_request"),
    ],
    ids=[
        "one class left",
        "one class weighed",
        "no target",
        "infinity",
        "huge",
        "no weight",
        "classes",
        "trees",
    ],
)
def test_what_cannot_be_learnt_is_refused_at_submission(api, content, spec, code):
    problem(api.submit(api.upload(content), **spec), 422, code)
