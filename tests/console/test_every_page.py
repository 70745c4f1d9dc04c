"""What holds on all pages: users' text stays text, and nothing is wider than a phone."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from harness.server import new_name, ok
from tests.console.conftest import KEY

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


def test_markup_in_names_and_values_is_shown_as_text_on_a_dark_phone(open_tab, server, api):
    number, level, target = (f"{MARKUP}{role}" for role in ("number", "level", "target"))
    random = np.random.default_rng(0)
    x, group = random.normal(size=200), random.choice([f"{MARKUP}a", "</svg>" + "wide" * 40], 200)
    label = np.where((x > 0.5) | (group == f"{MARKUP}a"), f"{MARKUP}yes", f"{MARKUP}no")
    table = pl.DataFrame({number: x, level: group, target: label, "__proto__": 1})
    dataset_id = ok(api.post("/datasets", params={"name": MARKUP}, content=table.write_csv()), 201)["id"]
    name = new_name()
    api.train(dataset_id, name=name, target=target, algorithm="tree")

    tab = open_tab(server.url, viewport={"width": 360, "height": 700}, color_scheme="dark")
    tab.sign_in(KEY)

    def check():
        expect(tab.page.locator("main")).to_contain_text(MARKUP)
        expect(tab.page.locator("main img, main [role=alert]")).to_have_count(0)
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 360, tab.page.url

    model = f"models/{name}"
    for path in (
        "",
        f"datasets/{dataset_id}",
        "models",
        model,
        f"{model}/1/trees",
        f"{model}/1/try",
        f"{model}/1",
    ):
        tab.open(path)
        check()
    for column in (level, number):
        tab.choose("Column to vary", column)
        check()
    tab.card("Partial dependence").get_by_role("img").hover()
    expect(tab.card("Partial dependence").locator(".tip")).to_contain_text(number)
    tab.open("jobs")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
    tab.open(f"bootstrap/{dataset_id}")
    tab.choose("Compare by", target)
    tab.click("Resample")
    check()


def test_the_policy_lets_no_string_become_markup(open_tab, server):
    tab = open_tab(server.url)
    tab.open()
    attempt = "text => { try { document.body.innerHTML = text } catch (error) { return error.message } }"
    assert "TrustedHTML" in tab.page.evaluate(attempt, MARKUP)
    tab.settle()
    tab.faults = [fault for fault in tab.faults if "TrustedHTML" not in fault]


def test_the_theme_follows_the_system_until_it_is_switched(open_tab, server):
    tab = open_tab(server.url, color_scheme="dark")

    def is_dark():
        colour = tab.page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0]) < 128

    tab.open()
    assert is_dark()
    tab.click("Switch between light and dark")
    tab.open()
    assert not is_dark()
