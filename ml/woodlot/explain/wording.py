"""A tree's splits and values in words, for its rules, its drawing and a row's path."""

import math
import sys
from datetime import timedelta
from typing import NamedTuple

import orjson

from woodlot.explain.outline import Outline
from woodlot.features.schema import Column, Feature, Level
from woodlot.features.target_encoding import Derived
from woodlot.io.cells import Label
from woodlot.io.dates import EPOCH

LOOKED_UP = Column(name="", type="numeric", has_missing=False)  # what a statistic is like
RARE = "rare"  # stands, without quotes, for the levels that a column does not list
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999


class Detail(NamedTuple):
    digits: int  # of a threshold
    characters: int  # of a list of levels


FULL, BRIEF = Detail(digits=15, characters=200), Detail(digits=6, characters=26)


class Condition(NamedTuple):
    feature: str
    test: str

    def __str__(self) -> str:
        return f"{self.feature} {self.test}"


def printable(label: Label) -> str:
    """On one line, and without the control characters that a terminal obeys and XML forbids."""
    text = label if isinstance(label, str) else orjson.dumps(label).decode()
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float, spread: float = 0.0) -> str:
    """Five digits, or as many as it takes to tell apart values that lie within `spread`."""
    size = math.log10(abs(value)) if value else 0.0
    digits = max(5, int(size) + 1 if size < 15 else 0, int(size - math.log10(spread)) + 4 if spread else 0)
    return f"{value + 0.0:.{min(digits, 15)}g}"


def count(n: int, one: str, many: str) -> str:
    return f"{n:,} {one if n == 1 else many}"


def heading(outline: Outline) -> str:
    model = outline.model
    if outline.holds_shares:
        meaning = "the likeliest class and its share"
    elif outline.adds_to is not None:
        meaning = f"what it adds to the score of {_class_name(outline.adds_to)}"
    elif model.link == "identity" and (model.averaged or model.n_trees == 1) and not model.base.any():
        meaning = "its prediction"
    else:
        meaning = "what it adds to the model's score"
    leaves = count(outline.n_splits + 1, "leaf", "leaves")
    return f"Tree {outline.index} ({leaves}). Each node shows {meaning}."


def outcome(outline: Outline, node: int) -> str:
    value = outline.value(node)
    if not isinstance(value, list):
        return number(value, outline.spread)
    if not outline.holds_shares:
        return ", ".join(map(number, value))
    assert outline.model.classes
    return f"{_class_name(outline.model.classes[value.index(max(value))])}: {max(value):.1%}"


def _class_name(label: Label) -> str:
    return printable(label) if isinstance(label, str | bool) else f"class {label}"


def size(outline: Outline, node: int) -> str:
    """Some libraries' files keep only the weight."""
    n_rows = int(outline.nodes.n_samples[node])
    return count(n_rows, "row", "rows") if n_rows else f"weight {number(outline.nodes.cover[node])}"


def condition(outline: Outline, node: int, detail: Detail = FULL) -> Condition:
    """What a row meets to reach `node` from the split above it."""
    tree, schema, split = outline.tree, outline.model.schema, int(outline.nodes.parent[node])
    if split < 0:
        return Condition("all", "rows")
    feature, is_left = outline.model.features[tree.feature[split]], bool(tree.children[split, 0] == node)
    column = LOOKED_UP if isinstance(feature, Derived) else schema.columns[feature.column]
    if feature.levels is not None:
        test = _level_test(column, tree.levels_of(split).tolist(), is_left, detail)
    else:
        test = _number_test(feature, column.type == "boolean", float(tree.threshold[split]), is_left, detail)
    takes_missing, missing = bool(tree.missing_left[split] == is_left), missing_words(column)
    if test is True:
        test = "is anything" if takes_missing else f"is not {missing}"
    elif test is False:
        test = f"is {missing}" if takes_missing else "is nothing"
    elif takes_missing and (column.has_missing or column.zero_is_missing):
        test += f" or {missing}"
    elif column.zero_is_missing and (tree.threshold[split] > 0) == is_left:
        test += " and not 0"
    return Condition(printable(feature.name), test)


def missing_words(column: Column) -> str:
    return "missing or 0" if column.zero_is_missing else "missing"


def _level_test(column: Column, left: list[int], is_left: bool, detail: Detail) -> str | bool:
    """True if every value passes, and False if none does."""
    levels, listed = column.levels or (), set(left)
    has_rare = column.pools_rare or len(levels) in listed
    n_codes, names_either = len(levels) + has_rare, column.unseen_is_missing or column.unseen_is_rare
    if not left or (len(left) == n_codes and names_either):
        return bool(left) == is_left
    # Name the side with fewer levels. Where another library sends unseen levels right, only the left.
    n_own = len(left) if is_left else n_codes - len(left)
    names_own = n_own <= max(3, n_codes // 2) if names_either else is_left
    n_named, names_left = n_own if names_own else n_codes - n_own, names_own == is_left
    rare = [RARE] if has_rare and (len(levels) in listed) == names_left else []
    codes = left if names_left else (code for code in range(len(levels)) if code not in listed)
    named: list[Level] = []
    room = detail.characters - (len(RARE) + 2) * len(rare)
    for level in (levels[code] for code in codes if code < len(levels)):  # the commonest come first
        room -= len(_quoted(level)) + 2
        if named and room < 0:
            break
        named.append(level)
    names = [*map(_quoted, sorted(named)), *rare]
    if n_named == 1:
        return f"is {names[0]}" if names_own else f"is not {names[0]}"
    more = f" and {n_named - len(names):,} more" if n_named > len(names) else ""
    return f"{'in' if names_own else 'not in'} {{{', '.join(names)}{more}}}"


def _quoted(level: Label) -> str:
    """Quotes set a level that holds a comma, or is called "missing", apart from the rule's own words."""
    return printable(orjson.dumps(level).decode())


def _number_test(
    feature: Feature, is_boolean: bool, threshold: float, is_left: bool, detail: Detail
) -> str | bool:
    if threshold <= (0 if is_boolean else -sys.float_info.max):
        return not is_left
    if is_boolean:
        return is_left if threshold > 1 else "is false" if is_left else "is true"
    if feature.date_part == "time" and FIRST_SECOND <= threshold <= LAST_SECOND:
        moment = (EPOCH + timedelta(seconds=threshold)).replace(tzinfo=None).isoformat(" ")
        return f"{'<' if is_left else '≥'} {moment.removesuffix(' 00:00:00')}"
    # Rounding down makes < into ≤, so the rule holds for every value written with this many digits.
    digits = max(detail.digits, len(f"{abs(threshold):.0f}") + 1 if abs(threshold) < 1e16 else 0)
    rounded = float(f"{threshold:.{digits}g}")
    signs = "<≥" if rounded >= threshold else "≤>"
    return f"{signs[not is_left]} {repr(rounded).removesuffix('.0')}"
