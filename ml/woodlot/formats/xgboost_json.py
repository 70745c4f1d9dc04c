"""Reads the JSON or UBJSON that XGBoost's `save_model` writes."""

import json
import re
from typing import Any

import numpy as np

from woodlot.compute.jit import Array
from woodlot.errors import InputError, WarningMessage
from woodlot.features.schema import Schema
from woodlot.formats import ubjson
from woodlot.formats.foreign import (
    MIN_COVER,
    Imported,
    ImportOptions,
    level_lists,
    require,
    require_known,
    unsupported,
)
from woodlot.formats.xgboost_columns import category_sets, cuts_sets, read_columns, set_end
from woodlot.formats.xgboost_fields import NEWEST_TESTED, Json, Version, check_fields
from woodlot.io.cells import Label
from woodlot.trees.model import Link, TreeModel
from woodlot.trees.trees import Trees, join

LINKS: dict[str, Link] = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:absoluteerror"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logistic"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
# From these releases on, XGBoost keeps `base_score` at least MIN_BASE from the ends of its range.
BOUNDED_SINCE = {
    "binary:logistic": (3, 2),
    "reg:logistic": (3, 2),
    "count:poisson": (3, 5),
    "reg:tweedie": (3, 5),
}
MIN_BASE = np.float32(1e-6)


def read(data: bytes, options: ImportOptions) -> Imported:
    options.allow_only("xgboost", "features", "classes", "rounds", "missing")
    # Not orjson: XGBoost writes NaN and Infinity.
    document = json.loads(data) if re.match(rb'\s*\{\s*"', data) else ubjson.loads(data)
    learner, version = document["learner"], tuple(map(int, document["version"]))
    booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
    objective = learner["objective"]["name"]
    if booster["name"] not in ("gbtree", "dart"):
        unsupported(f"the booster {booster['name']!r}", "It reads gbtree and dart.")
    if objective not in LINKS:
        unsupported(f"the objective {objective!r}", f"It reads {', '.join(LINKS)}.")
    if int(sizes.get("num_target", 1)) > 1:
        unsupported("several targets or quantiles", "Train one model for each.")
    n_outputs = max(1, int(sizes["num_class"]))
    if n_outputs > 1 and LINKS[objective] != "softmax":
        unsupported(
            f"`num_class` under the objective {objective!r}", 'Train it with objective="multi:softprob".'
        )
    forest = booster.get("gbtree", booster)["model"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        unsupported("vector leaves", 'Train it with multi_strategy="one_output_per_tree".')
    check_fields(document)

    # What the scikit-learn classes add. In 1.x that is all their parameters, and later only their kind.
    estimator = json.loads(learner["attributes"].get("scikit_learn", "{}"))
    classes = _classes(objective, n_outputs, estimator, options)
    missing = _missing(estimator) if options.missing is None else options.missing
    n_trees = len(forest["trees"])
    # Dropout's weights are beside the model up to 3.3, and inside it from 3.4.
    weights = booster.get("weight_drop", forest.get("weight_drop", np.ones(n_trees)))
    n_stated = int(forest["gbtree_model_param"]["num_trees"])
    require(0 < n_trees == n_stated == len(weights) == len(forest["tree_info"]), "it lacks trees")
    warnings: list[WarningMessage] = []
    if options.rounds and version < (1, 6) and "best_ntree_limit" not in learner["attributes"]:
        raise InputError(
            "bad_option", "The file does not say how many trees a round has. Leave out `rounds`."
        )
    starts = _round_starts(forest, learner["attributes"], n_outputs)
    n_rounds = _rounds(learner["attributes"], len(starts) - 1, options.rounds, warnings)

    columns, codes = read_columns(learner, forest, version, options, warnings)
    parts = zip(forest["trees"][: starts[n_rounds]], forest["tree_info"], weights, strict=False)
    trees = join([_tree(*part, codes, missing, version) for part in parts])
    base = np.broadcast_to(_base(sizes["base_score"], objective, version), n_outputs).astype(np.float64)
    schema = Schema(columns=columns, missing=_markers(missing))
    model = TreeModel(schema, trees, base, LINKS[objective], False, classes)
    algorithm: Any = "random_forest" if n_trees == starts[1] > n_outputs else "boosting"
    return Imported(model, algorithm, {"objective": objective, "n_estimators": n_rounds}, warnings)


def _classes(
    objective: str, n_outputs: int, estimator: Json, options: ImportOptions
) -> tuple[Label, ...] | None:
    is_classifier = estimator.get("_estimator_type") == "classifier" or "classes_" in estimator
    is_binary = objective == "binary:logistic" or (objective == "reg:logistic" and is_classifier)
    n_classes = 2 if is_binary else n_outputs if LINKS[objective] == "softmax" else 0
    saved = estimator.get("classes_", []) if n_classes else []
    # Only a label encoder, which 1.6 dropped, lets the classes be other than 0, 1, …
    is_numbered = all(type(label) is int and label == index for index, label in enumerate(saved))
    return options.name_classes(n_classes, [] if is_numbered else saved)


def _missing(estimator: Json) -> float | None:
    missing = estimator.get("missing")
    if missing is None or np.isnan(missing):
        return None
    if np.isinf(missing):
        unsupported("infinity as its `missing`", "Save its `get_booster()`, and send null for infinity.")
    return float(missing)


def _round_starts(forest: Json, attributes: Json, n_outputs: int) -> list[int]:
    """The first tree of each round, and then the number of trees."""
    n_trees = len(forest["trees"])
    if "iteration_indptr" in forest:
        starts = [int(start) for start in forest["iteration_indptr"]]
    else:
        # Before 1.6, the trees of a round show only in the two ways in which the best round is given.
        implied = int(attributes.get("best_ntree_limit", 0)) // (int(attributes.get("best_iteration", 0)) + 1)
        n_parallel = int(forest["gbtree_model_param"].get("num_parallel_tree", max(1, implied)))
        starts = list(range(0, n_trees + 1, n_outputs * n_parallel))
    require(starts[0] == 0 and starts[-1] == n_trees and starts == sorted(starts), "a round lacks trees")
    return starts


def _rounds(attributes: Json, n_stored: int, wanted: int | None, warnings: list[WarningMessage]) -> int:
    """After an early stop, XGBoost's scikit-learn classes stop at the best round, and a Booster does not."""
    if wanted and wanted > n_stored:
        raise InputError("bad_option", f"The option `rounds` is {wanted:,}, but the file has {n_stored:,}.")
    n_best = int(attributes.get("best_iteration", n_stored - 1)) + 1
    if wanted or not 0 < n_best < n_stored:
        return wanted or n_stored
    n_rounds = n_best if "scikit_learn" in attributes else n_stored
    message = (
        f"The file has {n_stored:,} rounds, and early stopping found {n_best:,} best. Like the object that "
        f"saved it, the model uses {n_rounds:,}. Import it with the option `rounds` to choose."
    )
    warnings.append(WarningMessage("early_stopping", message))
    return n_rounds


def _base(text: str, objective: str, version: Version) -> Array:
    """`base_score` is on the scale of the prediction, except for several classes."""
    base, link = np.array(text.strip("[]").split(","), np.float32), LINKS[objective]
    if objective in BOUNDED_SINCE and version >= BOUNDED_SINCE[objective]:
        base = np.clip(base, MIN_BASE, 1 - MIN_BASE if link == "logistic" else None)
    if link in ("exp", "logistic"):
        base = np.log(base) if link == "exp" else -np.log(1 / base - 1)
        if np.isinf(base).any():
            unsupported(
                f"a `base_score` of {text[:50]}", "Its target had one value. Train it on varied rows."
            )
    return base


def _markers(missing: float | None) -> tuple[str, ...]:
    """XGBoost compares in float32, so -999.9 is missing in a float32 column too."""
    numbers = [] if missing is None else dict.fromkeys([missing, float(np.float32(missing))])
    return tuple(np.format_float_positional(number, trim="-") for number in numbers if np.isfinite(number))


def _tree(
    tree: Json, output: int, weight: float, codes: dict[int, Array], missing: float | None, version: Version
) -> Trees:
    def field(name: str, dtype: Any) -> Array:
        values = np.array(tree[name], dtype)
        require(values.shape == (int(tree["tree_param"]["num_nodes"]),), f"a tree's {name} is the wrong size")
        return values

    children = np.column_stack([field("left_children", np.int32), field("right_children", np.int32)])
    splits, leaves = _reached(children)
    numbers = np.zeros(len(children), np.int32)
    numbers[splits], numbers[leaves] = np.arange(len(splits)), ~np.arange(len(leaves))
    children = numbers[children[splits]]
    feature, conditions = field("split_indices", np.int32)[splits], field("split_conditions", np.float32)
    threshold, missing_left = _float64_thresholds(conditions[splits]), field("default_left", bool)[splits]

    require_known(np.unique(tree.get("split_type", 0)), (0, 1), NEWEST_TESTED, "split_type")
    sets, lists = category_sets(tree), {}
    for split, (node, own) in enumerate(zip(splits.tolist(), feature.tolist(), strict=True)):
        if node in sets:
            members = sets[node]
            if cuts_sets(version) and not missing_left[split]:
                members = np.union1d(members, codes[own][set_end(members) :])
            if missing is not None and missing in codes[own]:  # XGBoost looks for it among the codes.
                members = (np.setdiff1d if missing_left[split] else np.union1d)(members, [missing])
            lists[split] = np.searchsorted(codes[own], members)
        elif own in codes:
            unsupported("a numeric split on a categorical feature")
    # A set's members go right in XGBoost and left here.
    turned = list(lists)
    children[turned], missing_left[turned], threshold[turned] = (
        children[turned, ::-1],
        ~missing_left[turned],
        0,
    )
    return Trees(
        split_start=np.array([0, len(splits)]),
        output=np.array([int(output)], np.int32),
        feature=feature,
        threshold=threshold,
        missing_left=missing_left,
        children=children,
        gain=np.nan_to_num(field("loss_changes", np.float32)[splits]).astype(np.float64),
        value=conditions[leaves, None].astype(np.float64) * float(np.float32(weight)),
        cover=np.maximum(field("sum_hessian", np.float32)[leaves].astype(np.float64), MIN_COVER),
        n_samples=np.zeros(len(leaves), np.int32),
        **level_lists(len(splits), lists),
    )


def _reached(children: Array) -> tuple[Array, Array]:
    """The splits, parents first, and the leaves. Pruning leaves other nodes in the file."""
    pairs, nodes = children.tolist(), [0]
    for node in nodes:
        if pairs[node][0] != -1:
            nodes += pairs[node]
            require(len(nodes) <= len(pairs), "the splits do not form trees")
    require(min(nodes) == 0 and len(set(nodes)) == len(nodes), "the splits do not form trees")
    is_leaf = children[nodes, 0] == -1
    return np.array(nodes)[~is_leaf], np.array(nodes)[is_leaf]


def _float64_thresholds(thresholds: Array) -> Array:
    """The least float64 that does not round to a float32 below each: XGBoost rounds x before it compares."""
    edge = 2.0**128  # where infinity lies, for the purpose of rounding
    below = np.nextafter(thresholds, np.float32(-np.inf))
    middle: Array = np.clip(np.array([below, thresholds], np.float64), -edge, edge).mean(axis=0)
    return np.where(middle.astype(np.float32) >= thresholds, middle, np.nextafter(middle, np.inf))
