"""Kernels do not check bounds, so a model from a file is checked before any of them sees it."""

from typing import Any

import numpy as np

from woodlot.compute.jit import Array, kernel
from woodlot.errors import InputError
from woodlot.features.target import MAX_CLASSES
from woodlot.features.target_encoding import ALONE, LAST_KEY
from woodlot.trees.model import TreeModel
from woodlot.trees.packed import LIST, THRESHOLD, Conditions, PackedTrees
from woodlot.trees.trees import Trees

ONE_OUTPUT_LINKS = {0: ["identity", "exp", "logistic"], 2: ["identity", "logistic"]}  # by number of classes


def validate(model: TreeModel) -> None:
    trees = model.trees
    _validate_target_encoding(model)
    _validate_forms(trees, len(model.features))
    width = trees.value.shape[1]
    _require(trees.n_trees > 0 and width > 0, "it has no trees")
    _require(width <= MAX_CLASSES, f"a leaf has over {MAX_CLASSES:,} values")
    _require(_is_ragged(trees.split_start, trees.n_splits), "split_start does not cover the splits")
    for name, array in (("base", model.base), ("value", trees.value)):
        _require(np.isfinite(array).all(), f"{name} is not finite")
    _require(((trees.value_row >= 0) & (trees.value_row < len(trees.value))).all(), "a leaf has no value")
    _require(((trees.cover > 0) & (trees.cover < np.inf)).all(), "a leaf has no weight")

    n_outputs, n_classes = len(model.base), len(model.classes or ())
    _require(trees.output.min() >= 0 and trees.output.max() <= n_outputs - width, "a tree feeds no output")
    fitting = ONE_OUTPUT_LINKS.get(n_classes) if n_outputs == 1 else None
    links = fitting or (["identity", "softmax"] if n_classes == n_outputs > 1 else [])
    _require(model.link in links and model.classes != (), "the classes, outputs and link do not fit together")

    if model.classes:
        kinds, n_distinct = set(map(type, model.classes)), len(set(model.classes))
        _require(len(kinds) == 1 and n_distinct == n_classes, "the classes are repeated or of mixed types")
        labels = np.array([0] if kinds == {str} else model.classes)
        _require(labels.dtype != object and np.isfinite(labels).all(), "a class is too large")

    if isinstance(trees, PackedTrees):
        _validate_tests(trees, model.is_categorical)
        conditions, children = trees.conditions(), trees.children(0, trees.n_trees)
    else:
        conditions, children = (
            Conditions(*(getattr(trees, name) for name in Conditions._fields)),
            trees.children,
        )
    n_codes = [
        0 if own.levels is None else len(own.levels) + model.schema.columns[own.column].unseen_is_rare
        for own in model.features
    ]
    _validate_conditions(conditions, np.array(n_codes))
    is_reached = np.zeros(2 * trees.n_splits + trees.n_trees, bool)
    _require(_are_trees(trees.split_start, children, is_reached), "the splits do not form trees")


def _validate_forms(trees: Trees | PackedTrees, n_features: int) -> None:
    _require(trees.value.ndim == 2 and all(array.ndim for array in trees), "an array has the wrong rank")
    n_trees, n_splits, shares_values = trees.n_trees, trees.n_splits, trees.value_row.size > 0
    n_leaves = n_splits + n_trees
    expected: dict[str, tuple[Any, ...]] = {  # the types that it may have, and its shape
        "split_start": ("int64", n_trees + 1),
        "output": ("int32", n_trees),
        "value": ("float64", len(trees.value) if shares_values else n_leaves, trees.value.shape[1]),
        "value_row": ("int32", n_leaves * shares_values),
    }
    if isinstance(trees, PackedTrees):
        expected |= {
            "nodes": ("int32", n_splits, 2),
            "tests": ("int64", len(trees.tests), 2),
            "list_start": ("int64", max(len(trees.list_start), 1)),
            "listed": ("int32", len(trees.listed)),
            "cover": ("uint8 uint16 uint32 float32 float64", n_leaves),
            "n_samples": ("uint8 uint16 uint32 int32", n_leaves),
            "feature_gain": ("float64", n_features),
        }
    else:
        expected |= {
            "feature": ("int32", n_splits),
            "threshold": ("float64", n_splits),
            "missing_left": ("bool", n_splits),
            "children": ("int32", n_splits, 2),
            "gain": ("float64", n_splits),
            "level_start": ("int64", n_splits + 1),
            "levels": ("int32", len(trees.levels)),
            "cover": ("float64", n_leaves),
            "n_samples": ("int32", n_leaves),
        }
    for name, (types, *shape) in expected.items():
        array = getattr(trees, name)
        fits = array.dtype.name in types.split() and list(array.shape) == shape
        _require(fits, f"{name} has the wrong type or shape")


def _validate_tests(trees: PackedTrees, is_categorical: Array) -> None:
    """Enough to unpack them safely. Were a list shared, a small file could unpack to any size."""
    tests, numbers = trees.test_records, trees.test_numbers()
    _require(not len(numbers) or numbers.max() < len(tests), "a split has no test")
    _require((tests["feature"] < len(is_categorical)).all(), "a split tests what does not exist")
    is_numeric, is_list = tests["kind"] == THRESHOLD, tests["kind"] == LIST
    fits = (tests["kind"] <= LIST) & (is_numeric != is_categorical[tests["feature"]])
    _require(fits.all(), "a test does not fit its feature")
    _require(np.isfinite(trees.feature_gain).all(), "a gain is not finite")
    _require(_is_ragged(trees.list_start, len(trees.listed)), "list_start does not cover the levels")
    lists = np.arange(len(trees.list_start) - 1)
    _require(np.array_equal(tests["operand"][is_list], lists), "a test has no list of its own")
    _require(
        not len(lists) or np.bincount(numbers[is_list[numbers]], minlength=1).max() <= 1,
        "splits share a list",
    )


def _validate_conditions(conditions: Conditions, n_levels: Array) -> None:
    _require(
        _is_ragged(conditions.level_start, len(conditions.levels)), "level_start does not cover the levels"
    )
    _require(np.isfinite(conditions.threshold).all(), "threshold is not finite")
    _require(conditions.missing_left.view(np.uint8).max(initial=0) <= 1, "missing_left is not boolean")
    _require(_test_what_exists(conditions, n_levels), "a split tests what does not exist")


def _validate_target_encoding(model: TreeModel) -> None:
    sources, entry_start, keys, values = model.target_encoding
    forms = [(array.dtype.name, *array.shape) for array in model.target_encoding]
    n_tables, width = entry_start.size - 1, len(model.base) + 1 if keys.size else 2
    expected = [
        ("int32", n_tables, 2),
        ("int64", n_tables + 1),
        ("int64", keys.size),
        ("float64", keys.size, width),
    ]
    _require(forms == expected, "the statistics have the wrong type or shape")
    _require(
        _is_ragged(entry_start, len(keys)) and np.diff(entry_start).all(),
        "entry_start does not cover the keys",
    )
    is_last = np.isin(np.arange(len(keys)), entry_start - 1)
    is_sorted = (is_last == (keys == LAST_KEY)).all() and (is_last[:-1] | (keys[1:] > keys[:-1])).all()
    _require(is_sorted and np.isfinite(values).all(), "a statistic is out of order or not finite")
    categorical = [index for index, feature in enumerate(model.schema.features) if feature.levels is not None]
    is_valid = np.isin(sources, categorical) | ((sources == ALONE) & [False, True])
    _require(is_valid.all(), "a statistic is of no category")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise InputError("invalid_model", f"The model is damaged: {fault}.")


def _is_ragged(starts: Array, total: int) -> bool:
    return bool(starts[0] == 0 and starts[-1] == total and (starts[1:] >= starts[:-1]).all())


@kernel
def _test_what_exists(conditions: Conditions, n_levels: Array) -> bool:
    for i in range(len(conditions.feature)):
        if not 0 <= conditions.feature[i] < len(n_levels):
            return False
        previous = -1
        for at in range(conditions.level_start[i], conditions.level_start[i + 1]):
            if not previous < conditions.levels[at] < n_levels[conditions.feature[i]]:
                return False
            previous = conditions.levels[at]
    return True


@kernel
def _are_trees(split_start: Array, children: Array, is_reached: Array) -> bool:
    """Every node but the root is the child of one earlier split."""
    for tree in range(len(split_start) - 1):
        first = split_start[tree]
        n_splits = split_start[tree + 1] - first
        for split in range(first, first + n_splits):
            for side in range(2):
                child = children[split, side]
                if not (
                    (child < n_splits) & (child >= -n_splits - 1) & ((child > split - first) | (child < 0))
                ):
                    return False
                node = 2 * first + tree + n_splits + 1 + child
                if is_reached[node]:
                    return False
                is_reached[node] = True
    return True
