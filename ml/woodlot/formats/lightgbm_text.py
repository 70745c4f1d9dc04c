"""Reads the text that LightGBM's `save_model` writes."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.numeric import LARGEST
from woodlot.errors import WarningMessage
from woodlot.features.schema import ZERO, Column, Schema
from woodlot.formats.foreign import (
    MAX_FEATURES,
    MIN_COVER,
    Imported,
    ImportOptions,
    coded_column,
    level_lists,
    named_column,
    require,
    require_known,
    unsupported,
)
from woodlot.formats.lightgbm_categories import category_names, has_codes, info_values
from woodlot.trees.model import Link, TreeModel
from woodlot.trees.trees import Trees, join

LINKS: dict[str, Link] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("lambdarank", "rank_xendcg"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "cross_entropy"), "logistic"),
    "multiclass": "softmax",
}
# A split's `decision_type` holds two flags and, above them, what counts as missing.
CATEGORICAL, DEFAULT_LEFT = 1, 2
NOTHING_MISSING, ZERO_MISSING, NAN_MISSING = 0, 1, 2
DECISION_TYPES = range(12)
# Every field that the tested releases write. Any other might change predictions.
NEWEST_TESTED = "LightGBM 4.7"
FIELDS = {
    "header": "tree version num_class num_tree_per_iteration label_index max_feature_idx objective "
    "average_output feature_names monotone_constraints feature_infos tree_sizes",
    "tree": "num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child "
    "leaf_value leaf_weight leaf_count internal_value internal_weight internal_count cat_boundaries "
    "cat_threshold is_linear shrinkage",
    "objective": "num_class sigmoid",
}


class TreeText:
    def __init__(self, block: str) -> None:
        self.fields = _fields(block)
        if self.fields.get("is_linear", "0") != "0":
            unsupported("linear trees", "Train it without `linear_tree`.")
        _check_fields(self.fields, "tree")
        self.n_splits = int(self.fields["num_leaves"]) - 1
        self.feature = self.numbers("split_feature", np.int32, self.n_splits)
        self.threshold = self.numbers("threshold", np.float64, self.n_splits)
        self.decision = self.numbers("decision_type", np.int32, self.n_splits)
        require_known(set(self.decision.tolist()), DECISION_TYPES, NEWEST_TESTED, "decision_type")
        self.missing_type = self.decision >> 2 & 3
        self.sets: dict[int, Array] = {}  # by split, the codes that go left
        if len(splits := np.flatnonzero(self.decision & CATEGORICAL)):
            starts = self.numbers("cat_boundaries", np.int64, int(self.fields["num_cat"]) + 1)
            words = self.numbers("cat_threshold", "<u4", starts[-1])
            require(np.array_equal(self.threshold[splits], range(len(starts) - 1)), "a category set is lost")
            require(starts[0] == 0 and (np.diff(starts) > 0).all(), "cat_boundaries is out of order")
            for split, own in zip(splits.tolist(), np.split(words, starts[1:-1]), strict=True):
                self.sets[split] = np.flatnonzero(np.unpackbits(own.view(np.uint8), bitorder="little"))

    def numbers(self, name: str, dtype: Any, length: int) -> Array:
        numbers = np.array(self.fields.get(name, "").split(), dtype)
        require(len(numbers) == length, f"a tree's {name} has {len(numbers)} values, not {length}")
        return numbers


def read(data: bytes, options: ImportOptions) -> Imported:
    options.allow_only("lightgbm", "features", "classes", "category_columns")
    body, _, tail = data.decode().replace("\r\n", "\n").partition("\nend of trees")
    require(re.search(r"\nend of parameters\s*(\Z|pandas_categorical:|parser:)", tail), "it is cut short")
    head, *blocks = re.split(r"\nTree=[0-9]+\n", body)
    header = _fields(head)
    if header["version"] not in ("v2", "v3", "v4"):
        unsupported(
            f"the LightGBM file version {header['version']!r}", f"{NEWEST_TESTED} is the newest tested."
        )
    _check_fields(header, "header")
    objective, *words = header.get("objective", "custom").split()
    settings = dict(word.partition(":")[::2] for word in words)
    if objective not in LINKS or "sqrt" in settings:
        unsupported(f"the objective {header.get('objective', 'custom')!r}", f"It reads {', '.join(LINKS)}.")
    _check_fields(settings, "objective")
    n_outputs = int(header["num_tree_per_iteration"])
    require(n_outputs > 0 and blocks and len(blocks) % n_outputs == 0, "it lacks trees")
    require(len(blocks) == len(header["tree_sizes"].split()), "it lacks trees")
    classes = options.name_classes({"binary": 2, "multiclass": n_outputs}.get(objective, 0))

    n_rounds, is_forest = len(blocks) // n_outputs, "average_output" in header
    slope = float(settings.get("sigmoid", 1))
    scale = slope / n_rounds if is_forest else slope
    texts = [TreeText(block) for block in blocks]
    warnings: list[WarningMessage] = []
    columns, codes = _columns(header, tail, texts, options, warnings)
    trees = join([_tree(text, index % n_outputs, scale, codes) for index, text in enumerate(texts)])
    model = TreeModel(Schema(columns=columns), trees, np.zeros(n_outputs), LINKS[objective], False, classes)
    params = {"objective": objective, "n_estimators": n_rounds}
    return Imported(model, "random_forest" if is_forest else "boosting", params, warnings)


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n") if line)


def _check_fields(fields: Iterable[str], part: str) -> None:
    require_known(fields, FIELDS[part].split(), NEWEST_TESTED, f"{part} field")


def _tree(text: TreeText, output: int, scale: float, codes: dict[int, Array]) -> Trees:
    n_splits = text.n_splits
    children = np.column_stack(
        [text.numbers(f"{side}_child", np.int32, n_splits) for side in ("left", "right")]
    )
    # LightGBM reads anything within ZERO as 0, and then goes left when x <= threshold.
    at_most = np.where((text.threshold >= 0) & (text.threshold < ZERO), ZERO, text.threshold)
    threshold = np.where((at_most >= -ZERO) & (at_most < 0), -ZERO, np.nextafter(at_most, np.inf))
    missing_left = np.where(
        text.missing_type == NOTHING_MISSING, at_most >= 0, text.decision & DEFAULT_LEFT > 0
    )

    lists = {}
    for split in [split for split, feature in enumerate(text.feature.tolist()) if feature in codes]:
        own = codes[text.feature[split]]
        if split in text.sets:
            # After `init_model`, earlier trees may hold codes that no name leads to any more.
            members = text.sets[split]
            lists[split], missing_left[split] = np.searchsorted(own, members[members <= own[-1]]), False
        else:  # An ordered category, which LightGBM splits as a number.
            is_missing = (own == 0) & (text.missing_type[split] == ZERO_MISSING)
            lists[split] = np.flatnonzero(np.where(is_missing, missing_left[split], own < threshold[split]))
        threshold[split] = 0

    # No finite threshold is above every number, so such a split is turned round to have all below it.
    turned = threshold == np.inf
    children[turned], missing_left[turned] = children[turned, ::-1], ~missing_left[turned]
    threshold[turned] = -LARGEST
    counts = text.numbers("leaf_count", np.int32, n_splits + 1) if n_splits else np.zeros(1, np.int32)
    return Trees(
        split_start=np.array([0, n_splits]),
        output=np.array([output], np.int32),
        feature=text.feature,
        threshold=threshold,
        missing_left=missing_left,
        children=children,
        gain=np.nan_to_num(text.numbers("split_gain", np.float32, n_splits)).astype(np.float64),
        value=text.numbers("leaf_value", np.float64, n_splits + 1)[:, None] * scale,
        cover=np.maximum(counts, MIN_COVER),
        n_samples=counts,
        **level_lists(n_splits, lists),
    )


def _columns(
    header: dict[str, str],
    tail: str,
    texts: list[TreeText],
    options: ImportOptions,
    warnings: list[WarningMessage],
) -> tuple[tuple[Column, ...], dict[int, Array]]:
    """The columns and, by categorical feature, LightGBM's code for each level."""
    names = options.name_features(header["feature_names"].split(" "))
    # For each feature "none", a range such as "[0:4]", or its codes, such as "-1:2:0".
    infos = header["feature_infos"].split(" ")
    require(len(names) == len(infos) == int(header["max_feature_idx"]) + 1, "its features do not add up")
    if len(names) > MAX_FEATURES:
        unsupported(f"more than {MAX_FEATURES:,} features")
    # They describe only the last table trained on, so after `init_model` the trees may know more codes.
    used = {
        feature: [info_values(info).astype(np.int64)] for feature, info in enumerate(infos) if has_codes(info)
    }
    missing_types = set()
    for text in texts:
        for split, members in text.sets.items():
            used.setdefault(int(text.feature[split]), []).append(members)
        numeric = text.decision & CATEGORICAL == 0
        missing_types |= set(
            zip(text.feature[numeric].tolist(), text.missing_type[numeric].tolist(), strict=True)
        )
    codes = {feature: np.unique(np.concatenate(parts)) for feature, parts in used.items()}
    codes = {feature: own[own >= 0] for feature, own in codes.items()}
    split_on = {feature for text in texts for feature in text.feature.tolist()}
    levels = category_names(tail, names, infos, codes, split_on, options.category_columns)
    for feature, _ in missing_types:
        if feature in codes and feature not in levels:
            unsupported(
                f"{names[feature]!r} as a category in some trees and as a number in others",
                "Give it the same `categorical_feature` as its `init_model`.",
            )

    columns = []
    for feature, name in enumerate(names):
        if feature in levels:
            codes[feature] = np.arange(len(levels[feature]))
            columns.append(named_column(name, levels[feature], warnings))
        elif feature in codes:
            columns.append(coded_column(name, codes[feature], warnings))
        else:
            zero_is_missing = (feature, ZERO_MISSING) in missing_types
            if zero_is_missing and (feature, NAN_MISSING) in missing_types:
                unsupported(f"`zero_as_missing` in only some of the splits on {name!r}")
            columns.append(Column(name=name, type="numeric", zero_is_missing=zero_is_missing))
    return tuple(columns), codes
