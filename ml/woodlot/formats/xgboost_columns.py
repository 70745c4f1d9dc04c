"""The features of an XGBoost model, and the names and codes of their categories."""

from itertools import pairwise
from typing import Any

import numpy as np

from woodlot.compute.jit import Array
from woodlot.errors import WarningMessage
from woodlot.features.schema import Column
from woodlot.formats.foreign import (
    MAX_FEATURES,
    ImportOptions,
    coded_column,
    named_column,
    require,
    require_known,
    unsupported,
)
from woodlot.formats.xgboost_fields import NEWEST_TESTED, Json, Version

# Without names, only the codes in splits are known. Small codes between them were surely in training too.
MAX_ASSUMED_CODES = 256
# By the `type` of whole-number categories. UBJSON holds the wide unsigned ones in signed arrays.
CATEGORY_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=9))


def category_sets(tree: Json) -> dict[int, Array]:
    """By node, the codes that go right."""
    members, sets, end = np.array(tree.get("categories", []), np.int64), {}, 0
    places = (tree.get(f"categories_{name}", []) for name in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*places, strict=True):
        require(start == end and 0 <= size <= len(members) - start, "a category set is out of place")
        end += size
        sets[int(node)] = np.unique(members[start:end])
    require(members.min(initial=0) >= 0, "a category is negative")
    return sets


def cuts_sets(version: Version) -> bool:
    """These releases send a code past the end of a set's bits the way of missing values."""
    return (1, 6) <= version < (1, 7, 3)


def set_end(members: Array) -> int:
    return (int(members.max(initial=0)) // 32 + 1) * 32


def read_columns(
    learner: Json, forest: Json, version: Version, options: ImportOptions, warnings: list[WarningMessage]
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
        for node, members in category_sets(tree).items():
            used.setdefault(int(tree["split_indices"][node]), []).append(members)
    has_sets = any(len(tree.get("categories_nodes", [])) for tree in forest["trees"])

    columns, codes, encodings = [], {}, forest.get("cats", {}).get("enc")
    for feature, name in enumerate(names):
        if encodings and (levels := _category_names(name, encodings[feature], version)):
            codes[feature] = np.arange(len(levels))
            columns.append(named_column(name, levels, warnings, unseen_is_missing=False))
        elif feature in used and not has_sets:  # As when 1.5, on a CPU, splits the codes as numbers.
            columns.append(coded_column(name, None, warnings))
        elif feature in used and cuts_sets(version):
            if (end := set_end(np.concatenate(used[feature]))) > MAX_ASSUMED_CODES:
                unsupported(
                    f"over {MAX_ASSUMED_CODES} categories in {name!r} from XGBoost 1.6.0 to 1.7.2",
                    "Those take some categories for missing. Load it in a later release and save it again.",
                )
            codes[feature] = np.arange(end)
            columns.append(coded_column(name, codes[feature], warnings))
        elif feature in used:
            listed = np.concatenate(used[feature])
            codes[feature] = np.union1d(listed, np.arange(min(listed.max(initial=0) + 1, MAX_ASSUMED_CODES)))
            columns.append(coded_column(name, codes[feature], warnings, unseen_is_missing=False))
        else:
            columns.append(Column(name=name, type="numeric"))
    return tuple(columns), codes


def _category_names(name: str, encoding: Json, version: Version) -> list[Any]:
    """Empty for a numeric feature."""
    if "offsets" not in encoding:
        require_known([encoding["type"]], CATEGORY_TYPES, NEWEST_TESTED, "type of categories")
        return list(np.array(encoding["values"]).astype(CATEGORY_TYPES[encoding["type"]]).tolist())
    text = np.array(encoding.get("utf8_bytes", encoding.get("values"))).astype(np.uint8).tobytes()
    # From pandas, these count characters where they mean bytes, and the pieces may still look like names.
    if version < (3, 4) and not text.isascii():
        unsupported(
            f"category names in {name!r} that are not ASCII, which XGBoost garbled before 3.4",
            "Train it with XGBoost 3.4 or later, or with names in ASCII.",
        )
    offsets = np.array(encoding["offsets"] if len(encoding["offsets"]) else [0], np.int64)
    require(offsets[0] == 0 and offsets[-1] == len(text) and (np.diff(offsets) >= 0).all(), "a name is lost")
    return [text[start:end].decode() for start, end in pairwise(offsets)]
