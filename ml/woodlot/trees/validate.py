"""Kernels do not check bounds, so a model from a file is checked before any of them sees it."""

import numpy as np

from woodlot.compute.jit import Array, kernel
from woodlot.errors import InputError
from woodlot.features.target import MAX_CLASSES
from woodlot.features.target_encoding import ALONE, LAST_KEY
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees

ONE_OUTPUT_LINKS = {0: ["identity", "exp", "logistic"], 2: ["identity", "logistic"]}  # by number of classes


def validate(model: TreeModel) -> None:
    trees = model.trees
    _require(
        trees.value.ndim == 2 and trees.output.ndim == 1 and trees.feature.ndim == 1,
        "an array has the wrong rank",
    )
    n_trees, n_splits, width = trees.n_trees, len(trees.feature), trees.value.shape[1]
    n_leaves, shares_values = n_splits + n_trees, trees.value_row.size > 0
    expected = {
        "split_start": ("int64", n_trees + 1),
        "output": ("int32", n_trees),
        "feature": ("int32", n_splits),
        "threshold": ("float64", n_splits),
        "missing_left": ("bool", n_splits),
        "children": ("int32", n_splits, 2),
        "gain": ("float64", n_splits),
        "level_start": ("int64", n_splits + 1),
        "levels": ("int32", trees.levels.size),
        "value": ("float64", len(trees.value) if shares_values else n_leaves, width),
        "cover": ("float64", n_leaves),
        "n_samples": ("int32", n_leaves),
        "value_row": ("int32", n_leaves * shares_values),
    }
    for name, form in expected.items():
        array = getattr(trees, name)
        _require((array.dtype.name, *array.shape) == form, f"{name} has the wrong type or shape")
    _require(n_trees > 0 and width > 0, "it has no trees")
    _require(width <= MAX_CLASSES, f"a leaf has over {MAX_CLASSES:,} values")
    _require(_is_ragged(trees.split_start, n_splits), "split_start does not cover the splits")
    _require(_is_ragged(trees.level_start, len(trees.levels)), "level_start does not cover the levels")
    for name, array in (("base", model.base), ("threshold", trees.threshold), ("value", trees.value)):
        _require(np.isfinite(array).all(), f"{name} is not finite")
    _require(((trees.value_row >= 0) & (trees.value_row < len(trees.value))).all(), "a leaf has no value")
    _require(((trees.cover > 0) & (trees.cover < np.inf)).all(), "a leaf has no weight")
    _require(trees.missing_left.view(np.uint8).max(initial=0) <= 1, "missing_left is not boolean")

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

    _validate_target_encoding(model)
    n_levels = np.array([len(feature.levels or ()) for feature in model.features])
    _require(
        _are_trees(trees, n_levels, np.zeros(2 * n_splits + n_trees, bool)), "the splits do not form trees"
    )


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
def _are_trees(trees: Trees, n_levels: Array, is_reached: Array) -> bool:
    """Every node but the root is the child of one earlier split, and every split tests what exists."""
    for tree in range(len(trees.output)):
        first = trees.split_start[tree]
        n_splits = trees.split_start[tree + 1] - first
        for split in range(first, first + n_splits):
            if not 0 <= trees.feature[split] < len(n_levels):
                return False
            previous = -1
            for at in range(trees.level_start[split], trees.level_start[split + 1]):
                if not previous < trees.levels[at] < n_levels[trees.feature[split]]:
                    return False
                previous = trees.levels[at]
            for side in range(2):
                child = trees.children[split, side]
                if not (split - first < child < n_splits or -n_splits - 1 <= child < 0):
                    return False
                node = 2 * first + tree + n_splits + 1 + child
                if is_reached[node]:
                    return False
                is_reached[node] = True
    return True
