"""A damaged file is refused with an InputError, or is still a model that the kernels can run."""

import pickle
import random
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.formats.peers import imported, saved, train_lightgbm, train_xgboost
from tests.formats.tables import table
from tests.ml.engine import naive_leaves
from woodlot.errors import InputError
from woodlot.formats import native
from woodlot.formats.importing import read_model
from woodlot.predict.predictor import Predictor

NUMBERS = [b"-1", b"0", b"1", b"7", b"-99", b"2147483648", b"1e999", b"NaN", b"0.5", b"", b"[]", b"9" * 30]


@pytest.fixture(scope="module")
def files():
    x, y = table(200)
    light, extreme = train_lightgbm(x, y, 2, num_leaves=8), train_xgboost(x, y, 2, max_depth=3)
    return {
        "lightgbm": re.sub(rb"\[\w+: .*\]\n", b"", saved(light)),
        "json": saved(extreme, "json"),
        "ubjson": saved(extreme),
        "woodlot": native.dumps(imported(light).model),
    }


@pytest.mark.parametrize("kind", ["lightgbm", "json", "ubjson", "woodlot"])
def test_random_damage(files, kind):
    data, rng, n_refused = files[kind], random.Random(0), 0
    numbers = [found.span() for found in re.finditer(rb"-?[0-9][0-9.E-]*", data)]
    for _ in range(400):
        at = rng.randrange(len(data))
        (start, end), piece = (at, at + 1), rng.randbytes(1)
        if kind != "ubjson" and rng.random() < 0.6:
            (start, end), piece = rng.choice(numbers), rng.choice(NUMBERS)
        try:
            model = read_model(data[:start] + piece + data[end:]).model
        except InputError:
            n_refused += 1
            continue
        # Python checks every index that the kernels take on trust.
        rows = np.array([[value] * len(model.schema.features) for value in (np.nan, 0, 1, 3)])
        trees = [model.trees.tree(index) for index in range(model.n_trees)]
        expected = sum(tree.value[naive_leaves(model, i, rows)[0], 0] for i, tree in enumerate(trees))
        np.testing.assert_array_equal(Predictor(model).raw_scores(rows)[0], expected + model.base[0])
    assert n_refused > 50


@pytest.mark.parametrize("kind", ["lightgbm", "json", "ubjson", "woodlot"])
def test_a_file_cut_short(files, kind):
    for length in range(0, len(files[kind]) - 5, 61):
        with pytest.raises(InputError):
            read_model(files[kind][:length])


def test_deep_nesting_and_loops(files):
    loop = files["json"].replace(b'"left_children":[1,', b'"left_children":[0,')
    for data in (
        b'{"learner":' + b"[" * 100_000,
        b"{i\x01a" + b"[" * 100_000,
        b"{i\x01a[#L" + b"\x7f" * 8,
        loop,
    ):
        with pytest.raises(InputError, match="not a whole xgboost model"):
            read_model(data)


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("json", b'"gaps"', rb'"\ud800"'),
        ("lightgbm", b'"green"', rb'"\ud800"'),
        ("lightgbm", b"[1000, ", b"[Infinity, "),
    ],
)
def test_names_that_could_not_be_stored(files, kind, old, new):
    with pytest.raises(InputError):
        read_model(files[kind].replace(old, new))


@pytest.mark.parametrize("classes", [(1, "a"), ("a", "a"), (0, 10**30)])
def test_classes_that_no_reply_could_hold(files, classes):
    with pytest.raises(InputError, match="class"):
        read_model(native.dumps(replace(native.loads(files["woodlot"]), classes=classes)))


def test_a_pickle_is_refused_by_name():
    with pytest.raises(InputError, match="pickle"):
        read_model(pickle.dumps(train_xgboost(*table(50), 1)), "xgboost")


def test_a_file_of_another_format_is_named(files):
    with pytest.raises(InputError, match="looks like the format lightgbm"):
        read_model(files["lightgbm"], "xgboost")
