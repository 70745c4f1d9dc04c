import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from harness.server import ok

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def large(api):
    """A leaf for each of 3,000 rows."""
    x = np.random.default_rng(0).random((3000, 2))
    return api.fit(pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x.sum(axis=1)}).write_csv())


def test_the_list_format_has_the_nodes_and_words_of_the_text(api, large):
    def get(format):
        return api.get(f"/models/{large}/trees/0", params={"format": format, "max_depth": 2, "node": 1})

    listed, lines = ok(get("list")), get("text").text.splitlines()
    assert (listed["heading"], listed["n_nodes"]) == (lines[0], 5999)
    assert [node["depth"] for node in listed["nodes"]] == [0, 1, 2, 2, 1, 2, 2]
    for node, line in zip(listed["nodes"], lines[2:], strict=True):
        assert f"→ {node['outcome']} ({node['size']})" in line


def test_thousands_of_nodes_unfold_but_only_those_in_view_are_drawn(tab, large):
    def selected_width():
        """Found and measured in one step, since a scroll draws every node anew."""
        tab.settle()
        find = "document.querySelector('[role=treeitem][aria-selected=true]')"
        return tab.page.evaluate(f"{find}.getBoundingClientRect().width")

    tab.open_model(large, "trees")
    nodes = tab.page.get_by_role("treeitem")
    expect(tab.page.get_by_text("15 of 5,999 nodes shown")).to_be_visible()
    tab.click("Unfold all")
    expect(tab.page.get_by_text("5,999 of 5,999 nodes shown")).to_be_visible()
    expect(nodes).to_have_count(0)
    tab.page.get_by_role("tree").click()
    tab.settle()
    assert 0 < nodes.count() < 100
    tab.page.keyboard.press("End")
    last = tab.page.get_by_role("treeitem", selected=True)
    expect(last).to_contain_text("1 row")
    expect(last).to_be_in_viewport()
    width = selected_width()
    tab.page.keyboard.press("-")
    assert 0 < selected_width() < width
    tab.click("Fold all")
    expect(nodes).to_have_count(3)


def test_branches_fold_by_click_and_by_keyboard(tab, api, large):
    tab.open_model(large, "trees")
    tab.page.locator("[data-node='0']").click()
    expect(tab.page.get_by_role("treeitem")).to_have_count(1)
    for key in ["Enter", *["ArrowRight"] * 4]:  # The last fetches a branch.
        tab.page.keyboard.press(key)
    expect(tab.page.get_by_text("17 of 5,999 nodes shown")).to_be_visible()
    tab.page.keyboard.press("ArrowDown")
    leftmost = ok(api.get(f"/models/{large}/trees/0?max_depth=4"))["left"]["left"]["left"]["left"]
    expect(tab.page.get_by_role("treeitem", selected=True)).to_have_attribute(
        "data-node", str(leftmost["id"])
    )
