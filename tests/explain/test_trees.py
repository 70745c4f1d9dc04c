import json
import operator
import re
from dataclasses import replace
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.explain.models import chain
from tests.ml.engine import encode, fit, mixed_table, naive_leaves
from woodlot.errors import InputError
from woodlot.explain.outline import Outline, View
from woodlot.explain.paths import row_paths
from woodlot.explain.shap import Explainer
from woodlot.explain.tree_json import tree_json
from woodlot.explain.tree_svg import tree_svg
from woodlot.explain.tree_text import tree_text
from woodlot.features.schema import Schema
from woodlot.predict.predictor import Predictor

SIGNS = {"<": operator.lt, "≤": operator.le, "≥": operator.ge, ">": operator.gt}


def rules(x, y, **options):
    text = tree_text(Outline(fit(x, y, **options), 0), View())
    return [line[3:].split(" → ")[0] for line in text.splitlines()[3:]]


def drawn_nodes(outline, **view):
    page = ElementTree.fromstring(tree_svg(outline, View(**view)))
    return {int(group.get("data-node")): group for group in page.findall("{*}g")}


def holds(condition, row):
    """Read a rule as a person would."""
    name, test = condition.split(" ", 1)
    value = row[name]
    if test.startswith(("is missing", "is not missing")) or value is None:
        return (value is None) == test.startswith("is missing")
    verb, subject = re.fullmatch(r"(is not|is|not in|in|.) (.*?)(?: or missing)?", test).groups()
    if verb in SIGNS:
        return SIGNS[verb](value, float(subject))
    return (value in json.loads(f"[{subject.strip('{}')}]")) != ("not" in verb)


def test_a_path_is_the_way_that_prediction_takes_and_its_words_are_true():
    x, y = mixed_table(600)
    x = x.drop("many")
    model = fit(x, y, "bagging", n_estimators=2)
    outline, matrix = Outline(model, 1), encode(model, x[:200])
    paths, root = row_paths(outline, Predictor(model), matrix), json.loads(tree_json(outline, View()))
    for path, leaf, row in zip(paths, naive_leaves(model, 1, matrix)[0], x.to_dicts(), strict=False):
        assert path.nodes[-1] == outline.n_splits + leaf
        assert all(holds(condition, row) for condition in path.conditions), (row, path)
        node = root
        for step in path.nodes[1:]:
            (node,) = (node[side] for side in ("left", "right") if node[side]["id"] == step)
        assert "left" not in node
        assert node["value"] == path.value


def test_rules_read_as_a_tree():
    x = {"size": [1, 2, 3, 4, 3, 4], "colour": ["red", "blue", "red", "red", "blue", "blue"]}
    assert tree_text(Outline(fit(x, [0.5, 0.5, 10, 10, 14, 14]), 0), View()).splitlines() == [
        "Tree 0 (3 leaves). Each node shows its prediction.",
        "",
        "all rows → 8.1667 (6 rows)",
        "├─ size < 2.5 → 0.5 (2 rows)",
        "└─ size ≥ 2.5 → 12 (4 rows)",
        '   ├─ colour is "blue" → 14 (2 rows)',
        '   └─ colour is "red" → 10 (2 rows)',
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([False, True], {"x is false", "x is true"}),
        ([1_700_000_000, 1_700_000_001], {"x < 1700000000.5", "x ≥ 1700000000.5"}),
        ([0.1, 0.2], {"x ≤ 0.15", "x > 0.15"}),
        ([1.0, None], {"x is missing", "x is not missing"}),
        (["a", None], {"x is missing", "x is not missing"}),
        ([date(2020, 1, 1), date(2020, 1, 3)], {"x (time) < 2020-01-02", "x (time) ≥ 2020-01-02"}),
    ],
)
def test_each_kind_of_split_has_its_words(values, expected):
    assert set(rules({"x": values}, [0, 1])) == expected


def test_a_long_list_of_levels_is_cut_with_a_count():
    left, right = rules({"x": [f"level {i:03}" for i in range(100)] * 30}, ([0] * 40 + [1] * 60) * 30)
    assert left.endswith('"level 014" and 25 more}')
    assert {left, right} == {right.replace("not in", "in"), left.replace("x in", "x not in")}


def test_rare_levels_are_told_in_rules_paths_and_json():
    x = {"x": [f"once {i}" for i in range(30)] + ["a"] * 30 + ["b", "c"] * 50}
    assert rules(x, [1] * 30 + [0] * 130) == ["x is rare", 'x in {"a", "b", "c"}']
    assert rules(x, [1] * 60 + [0] * 100) == ['x in {"a", rare}', 'x in {"b", "c"}']
    model = fit(x, [1] * 60 + [0] * 100)
    outline, matrix = Outline(model, 0), encode(model, {"x": ["once 1", "new"]})
    for path in row_paths(outline, Predictor(model), matrix):
        assert (path.conditions, path.value) == (["x is rare or unseen"], [0, 1])
    root = json.loads(tree_json(outline, View()))
    assert (root["categories"], root["unseen"], root["missing"]) == (["a"], "left", "right")


def test_the_rules_of_other_libraries_are_followed_and_told():
    model = fit({"n": [1, 2, 9, 9, 9, 9], "c": list("aaaabb")}, [0.5, 0.5, 20, 20, 21, 21])
    number, category = model.schema.columns
    columns = (
        number.model_copy(update={"zero_is_missing": True}),
        category.model_copy(update={"unseen_is_rare": False}),
    )
    predictor = Predictor(replace(model, schema=Schema(columns=columns), link="exp"))
    outline, matrix = Outline(predictor.model, 0), encode(predictor.model, {"n": [0, 1], "c": ["new", "a"]})
    assert [path.conditions for path in row_paths(outline, predictor, matrix)] == [
        ["n is missing or 0", 'c is not "a"'],
        ["n < 5.5 and not 0"],
    ]
    root = json.loads(tree_json(outline, View()))
    assert (root["zero_is_missing"], root["right"]["unseen"]) == (True, "right")
    explainer = Explainer(predictor)
    assert explainer.scale == "log"
    assert explainer.explain(matrix).sum(axis=(1, 2)) + explainer.base_value == pytest.approx([21, 0.5])


def test_values_that_differ_are_shown_to_differ():
    model = fit({"x": [1, 2]}, [1e9, 1e9 + 0.25], task="regression")
    assert "→ 1000000000.25 " in tree_text(Outline(model, 0), View())


def test_names_stay_text():
    name, levels = '<script>alert("&")</script>', ["</text>\x01\ufffe", "a\nb\x1b[31m"]
    outline = Outline(fit({name: levels}, ["<b>", "\x02"]), 0)
    page = ElementTree.fromstring(tree_svg(outline, View()))
    assert {element.tag.split("}")[1] for element in page.iter()} == {
        "svg",
        "title",
        "rect",
        "text",
        "path",
        "g",
    }
    assert name in "".join(page.itertext())
    lines = tree_text(outline, View()).splitlines()
    assert len(lines) == 5
    assert all(line.isprintable() for line in lines)


def test_a_large_tree_is_cut_and_every_branch_can_be_reached():
    outline = Outline(fit(*mixed_table(700)), 0)
    shown = drawn_nodes(outline)
    assert 31 <= len(shown) <= 63 < outline.n_splits
    cut = next(node for node, group in shown.items() if group[-1].text == "…")
    assert len(drawn_nodes(outline, node=cut, max_depth=1).keys() - shown.keys()) == 2
    assert json.loads(tree_json(outline, View(cut)))["id"] == cut
    leaf = next(node for node in range(outline.n_splits, 2 * outline.n_splits) if node not in shown)
    assert leaf in drawn_nodes(outline, highlight=leaf)
    assert "continues at node=" in tree_text(outline, View())


def test_boxes_stay_on_the_page_and_apart():
    outline = Outline(fit(*mixed_table(300, n_classes=3)), 0)
    page = ElementTree.fromstring(tree_svg(outline, View(max_depth=8)))
    boxes = [
        [float(box.get(key)) for key in ("x", "y", "width", "height")] for box in page.findall("{*}g/{*}rect")
    ]
    low, high = np.array(boxes)[:, :2], np.array(boxes)[:, :2] + np.array(boxes)[:, 2:]
    assert (low > 0).all()
    assert (high < [float(page.get("width")), float(page.get("height"))]).all()
    assert ((low[:, None] < high) & (low < high[:, None])).all(axis=2).sum() == len(boxes)


def test_a_tree_deeper_than_python_recurses_is_written_or_refused():
    outline = Outline(chain(3000), 0)
    written = tree_json(outline, View())
    assert written.count(b"{") == written.count(b"}") == 6001
    with pytest.raises(InputError, match="max_depth to 1023"):
        tree_svg(outline, View(max_depth=3000))
