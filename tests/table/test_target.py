import json
from datetime import date
from math import inf

import numpy as np
import polars as pl
import pytest

from woodlot.errors import InputError
from woodlot.features.target import encode_target, read_target, read_weights
from woodlot.io.table import Table


def table(values):
    return Table.from_frame(pl.DataFrame({"y": values}))


@pytest.mark.parametrize("labels", [[False, True], [-1, 7], ["01", "1"], [0.5, 2.0]], ids=str)
def test_two_labels_are_classes_of_their_own_type(labels):
    target = read_target(table([labels[1], labels[0], labels[1]]), "y")
    assert json.dumps(target.classes) == json.dumps(labels)
    assert (target.task, target.values.tolist()) == ("classification", [1, 0, 1])


@pytest.mark.parametrize(
    ("values", "codes"),
    [([1, 2, 3], ["integer_target"]), (list(range(21)), []), ([0.5, 1.5, 2.5], []), ([0.1, 0.1], [])],
)
def test_other_numbers_are_regressed(values, codes):
    target = read_target(table(values), "y")
    assert (target.task, target.values.tolist()) == ("regression", values)
    assert [warning.code for warning in target.warnings] == codes


@pytest.mark.parametrize("extreme", [1e6, -999])
def test_a_target_that_drowns_out_the_others_is_named(extreme):
    (warning,) = read_target(table([None, 0.5, extreme, *np.linspace(0, 3, 200)]), "y").warnings[1:]
    assert warning.code == "extreme_target"
    assert warning.message.startswith(f"In 'y', row 3 has {extreme:g}.")
    assert '"huber"' in warning.message


def test_skewed_targets_and_rare_events_are_not_extreme():
    for values in (np.random.default_rng(0).lognormal(0, 1.5, 5000), [0.0] * 5000 + [1000.5] * 5):
        assert not read_target(table(values), "y", "regression").warnings


def test_rows_without_a_target_are_left_out_and_counted():
    target = read_target(table([10, None, 20, None, 30]), "y", "regression", np.arange(5) < 3)
    assert (target.rows.tolist(), target.values.tolist()) == ([0, 2], [10, 20])
    assert "Left out 1 " in target.warnings[0].message


def test_a_class_only_in_dropped_rows_does_not_exist():
    assert read_target(table(["a", "b", "c"]), "y", keep=np.array([True, False, True])).classes == ("a", "c")


@pytest.mark.parametrize(
    ("values", "task", "code"),
    [
        (["a", "a", None], None, "one_class"),
        ([f"id{n}" for n in range(51)], None, "identifier_target"),
        (list(range(1_001)) * 2, "classification", "too_many_classes"),
        (["a", "b"], "regression", "bad_target"),
        ([1.0, 2.0, inf], None, "bad_target"),
        ([None, None], None, "bad_target"),
        ([date(2024, 1, 1)], None, "bad_target"),
    ],
)
def test_unusable_targets_are_refused(values, task, code):
    with pytest.raises(InputError, match="'y'") as caught:
        read_target(table(values), "y", task)
    assert caught.value.code == code


def test_a_misspelt_target_gets_a_hint():
    with pytest.raises(InputError, match="Did you mean 'y'"):
        read_target(table([1, 2]), "Y")


def test_evaluation_uses_the_classes_of_the_model():
    assert encode_target(table([7.0, None, 7.0]), "y", (-1, 7)).values.tolist() == [1, 1]
    assert encode_target(table([2, 1]), "y", ("1", "2")).values.tolist() == [1, 0]
    with pytest.raises(InputError, match="Row 3, column 'y': 'c' is not one of the model's classes"):
        encode_target(table(["a", None, "c"]), "y", ("a", "b"))


def test_weights():
    assert read_weights(table([0, 2]), "y").tolist() == [0, 2]


@pytest.mark.parametrize("values", [[1, -1], [1, None], [1.0, inf], [0, 0], ["a"]], ids=str)
def test_unusable_weights_are_refused(values):
    with pytest.raises(InputError) as caught:
        read_weights(table(values), "y")
    assert caught.value.code == "bad_weight"
