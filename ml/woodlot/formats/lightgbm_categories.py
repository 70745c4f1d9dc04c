"""Works out which features of a LightGBM model the saved category names belong to."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from woodlot.compute.jit import Array
from woodlot.errors import InputError
from woodlot.formats.foreign import (
    require,
)


def has_codes(info: str) -> bool:
    return info != "none" and not info.startswith("[")


def info_values(info: str) -> Array:
    """A category's codes, or the ends of a number's range. A constant feature has neither."""
    values = np.array([] if info == "none" else info.strip("[]").split(":"), np.float64)
    return values[values >= 0] if has_codes(info) else values


def category_names(
    tail: str,
    names: list[str],
    infos: list[str],
    codes: dict[int, Array],
    split_on: set[int],
    chosen: list[str],
) -> dict[int, list[Any]]:
    """The file lists the categories of pandas' columns in order, but does not say which columns they were."""
    line = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    lists = (json.loads(line[1]) if line else None) or []
    require(all(isinstance(levels, list) for levels in lists), "pandas_categorical is not a list of lists")
    values = [info_values(info) for info in infos]
    tops = [max(own.max(initial=-1), codes.get(i, own).max(initial=-1)) for i, own in enumerate(values)]
    could_be_codes = [bool(np.all((own >= 0) & (own % 1 == 0))) for own in values]
    has_numbers = [any(map(_is_number, levels)) for levels in lists]

    def fits(feature: int, index: int) -> bool:
        return could_be_codes[feature] and bool(values[feature].max(initial=-1) < len(lists[index]))

    def fit_all(features: list[int]) -> bool:
        return len(features) == len(lists) and all(map(fits, features, range(len(lists))))

    def is_rival(feature: int, index: int) -> bool:
        """`categorical_feature` may name a column of integers, and leave out one of pandas' categories.

        A feature with fewer values than the declared one is passed over, or every flag would be a rival.
        But not if the names are numbers: sent to the wrong column, words are refused and numbers are not.
        """
        if not {feature, declared[index]} & split_on:  # The choice changes no prediction.
            return feature == declared[index]
        return fits(feature, index) and (has_numbers[index] or tops[feature] >= tops[declared[index]])

    line = re.search(r"^\[categorical_feature: ([0-9,]+)\]", tail, re.MULTILINE)
    declared = sorted({*codes, *(map(int, line[1].split(",")) if line else ())})
    if chosen:
        features = [feature for feature, name in enumerate(names) if name in chosen]
    else:
        features = _only_match(len(names), len(lists), is_rival if fit_all(declared) else fits)
    if fit_all(features):
        return dict(zip(features, lists, strict=True))
    message = (
        f"The file lists the categories of {len(lists)} pandas columns, "
        f"{'which do not fit those given' if chosen else 'but not which columns they are'}. "
        "Name each column that had the type `category` in the option `category_columns`."
    )
    if not chosen and fit_all(declared):
        message += f" Unless you set `categorical_feature`, they are {', '.join(names[i] for i in declared)}."
    raise InputError("ambiguous_categories", message)


def _is_number(level: Any) -> bool:
    try:
        float(level)
    except ValueError:
        return False
    return True


def _only_match(n_features: int, n_lists: int, fits: Callable[[int, int], bool]) -> list[int]:
    """A feature for each list, or none. If matching from either end agrees, no other features fit."""
    first = _match(range(n_features), range(n_lists), fits)
    return first if first[::-1] == _match(range(n_features)[::-1], range(n_lists)[::-1], fits) else []


def _match(features: Iterable[int], lists: Sequence[int], fits: Callable[[int, int], bool]) -> list[int]:
    """For each list in turn, the next feature that it fits."""
    matched: list[int] = []
    for feature in features:
        if len(matched) < len(lists) and fits(feature, lists[len(matched)]):
            matched.append(feature)
    return matched
