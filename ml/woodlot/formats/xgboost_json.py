"""Reads the JSON or UBJSON that XGBoost's `save_model` writes."""

import json
import re
from itertools import pairwise
from typing import Any

import numpy as np

from woodlot.compute.jit import Array
from woodlot.errors import InputError, WarningMessage
from woodlot.features.schema import Column, Schema
from woodlot.formats import ubjson
from woodlot.formats.foreign import (
    MAX_FEATURES,
    MIN_COVER,
    Imported,
    ImportOptions,
    coded_column,
    level_lists,
    named_column,
    require,
    unsupported,
)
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
# Without names, only the codes in splits are known. Small codes between them were surely in training too.
MAX_ASSUMED_CODES = 256

Json = dict[str, Any]


def read(data: bytes, options: ImportOptions) -> Imported:
    options.allow_only("xgboost", "features", "classes", "rounds", "missing")
    # Not orjson: XGBoost writes NaN and Infinity.
    learner = (json.loads(data) if re.match(rb'\s*\{\s*"', data) else ubjson.loads(data))["learner"]
    booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
    objective = learner["objective"]["name"]
    if booster["name"] not in ("gbtree", "dart"):
        unsupported(f"the booster {booster['name']!r}", "It reads gbtree and dart.")
    if objective not in LINKS:
        unsupported(f"the objective {objective!r}", f"It reads {', '.join(LINKS)}.")
    if int(sizes.get("num_target", 1)) > 1:
        unsupported("several targets or quantiles", "Train one model for each.")
    link, n_classes = LINKS[objective], int(sizes["num_class"])
    classes = options.name_classes(2 if objective == "binary:logistic" else n_classes)
    n_outputs = max(1, n_classes)

    forest = booster.get("gbtree", booster)["model"]
    n_trees, shape = len(forest["trees"]), forest["gbtree_model_param"]
    weights = booster.get("weight_drop", np.ones(n_trees))
    require(
        0 < n_trees == int(shape["num_trees"]) == len(weights) == len(forest["tree_info"]), "it lacks trees"
    )
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        unsupported("vector leaves", 'Train it with multi_strategy="one_output_per_tree".')
    warnings: list[WarningMessage] = []
    per_round = n_outputs * int(shape.get("num_parallel_tree", 1))
    require(per_round > 0 and n_trees % per_round == 0, "a round lacks trees")
    n_rounds = _rounds(learner["attributes"], n_trees // per_round, options.rounds, warnings)

    kept = forest["trees"][: n_rounds * per_round]
    columns, codes = _columns(learner, forest, options, warnings)
    parts = zip(kept, forest["tree_info"], weights, strict=False)
    trees = join([_tree(*part, codes, options.missing) for part in parts])
    base = _base(sizes["base_score"], link, n_outputs)
    model = TreeModel(
        Schema(columns=columns, missing=_markers(options.missing)), trees, base, link, False, classes
    )
    algorithm: Any = "random_forest" if n_trees == per_round > n_outputs else "boosting"
    return Imported(model, algorithm, {"objective": objective, "n_estimators": n_rounds}, warnings)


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


def _base(text: str, link: Link, n_outputs: int) -> Array:
    """`base_score` is on the scale of the prediction, except for several classes."""
    base = np.array(text.strip("[]").split(","), np.float32)
    if link in ("exp", "logistic"):
        base = np.log(base) if link == "exp" else -np.log(1 / base - 1)
    return np.broadcast_to(base, n_outputs).astype(np.float64)


def _markers(missing: float | None) -> tuple[str, ...]:
    """XGBoost compares in float32, so -999.9 is missing in a float32 column too."""
    numbers = [] if missing is None else dict.fromkeys([missing, float(np.float32(missing))])
    return tuple(np.format_float_positional(number, trim="-") for number in numbers if np.isfinite(number))


def _tree(tree: Json, output: int, weight: float, codes: dict[int, Array], missing: float | None) -> Trees:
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

    sets, lists = _sets(tree), {}
    for split, (node, own) in enumerate(zip(splits.tolist(), feature.tolist(), strict=True)):
        if node in sets:
            members = sets[node]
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


def _sets(tree: Json) -> dict[int, Array]:
    """By node, the codes that go right."""
    members, sets, end = np.array(tree.get("categories", []), np.int64), {}, 0
    places = (tree.get(f"categories_{name}", []) for name in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*places, strict=True):
        require(start == end and 0 <= size <= len(members) - start, "a category set is out of place")
        end += size
        sets[int(node)] = np.unique(members[start:end])
    require(members.min(initial=0) >= 0, "a category is negative")
    return sets


def _columns(
    learner: Json, forest: Json, options: ImportOptions, warnings: list[WarningMessage]
) -> tuple[tuple[Column, ...], dict[int, Array]]:
    """The columns and, by categorical feature, XGBoost's code for each level."""
    n_features = int(learner["learner_model_param"]["num_feature"])
    if n_features > MAX_FEATURES:
        unsupported(f"more than {MAX_FEATURES:,} features")
    names = options.name_features(learner.get("feature_names") or [f"f{i}" for i in range(n_features)])
    require(len(names) == n_features, "its features do not add up")
    used = {
        i: [np.zeros(0, np.int64)] for i, kind in enumerate(learner.get("feature_types", [])) if kind == "c"
    }
    for tree in forest["trees"]:
        for node, members in _sets(tree).items():
            used.setdefault(int(tree["split_indices"][node]), []).append(members)

    columns, codes, encodings = [], {}, forest.get("cats", {}).get("enc")
    for feature, name in enumerate(names):
        if encodings and len(encodings[feature]["values"]):
            levels = _category_names(name, encodings[feature], warnings)
            codes[feature] = np.arange(len(levels))
            columns.append(named_column(name, levels, warnings, unseen_is_missing=False))
        elif feature in used:
            listed = np.concatenate(used[feature])
            codes[feature] = np.union1d(listed, np.arange(min(listed.max(initial=0) + 1, MAX_ASSUMED_CODES)))
            columns.append(coded_column(name, codes[feature], warnings, unseen_is_missing=False))
        else:
            columns.append(Column(name=name, type="numeric"))
    return tuple(columns), codes


def _category_names(name: str, encoding: Json, warnings: list[WarningMessage]) -> list[Any]:
    values = np.array(encoding["values"])
    if "offsets" not in encoding:
        return list(values.tolist())
    # From pandas, XGBoost 3.1 and 3.2 count characters where they mean bytes, which cuts the names wrongly.
    text = values.astype(np.uint8).tobytes()
    offsets = np.array(encoding["offsets"], np.int64)
    require(offsets[0] == 0 and offsets[-1] == len(text) and (np.diff(offsets) >= 0).all(), "a name is lost")
    try:
        levels = [text[start:end].decode() for start, end in pairwise(offsets)]
    except UnicodeDecodeError:
        unsupported(f"category names in {name!r} that XGBoost saved wrongly", "Train it with names in ASCII.")
    if not text.isascii():
        message = (
            f"XGBoost can garble names that are not ASCII. Check the categories of {name!r}: {levels[:20]}."
        )
        warnings.append(WarningMessage("doubtful_levels", message, name))
    return levels
