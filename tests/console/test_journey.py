"""From a file to a model in production, as a newcomer goes."""

import io
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from harness.server import FULL_TREE, new_name, ok
from tests.console.conftest import KEY

pytestmark = pytest.mark.slow


def figure(text):
    return float(text.replace("−", "-").replace(",", ""))


def stats(scope):
    return {
        label: value for label, value, *_ in map(str.splitlines, scope.locator(".stat").all_inner_texts())
    }


def cells(scope):
    return [row.split("\t") for row in scope.locator("tbody tr").all_inner_texts()]


def train(tab, target, algorithm):
    name = new_name()
    tab.choose("Target", target)
    tab.field("Model name").fill(name)
    tab.page.get_by_text(algorithm, exact=True).click()
    return name


def finish_training(tab):
    tab.click("Train")
    tab.wait_for_job()
    tab.click("See the model")


@pytest.fixture(scope="module")
def houses():
    random = np.random.default_rng(0)
    area, zone = random.uniform(30, 200, 300).round(1), random.choice([10, 20, 30], 300)
    price = 3 * area + 100 * (zone == 20) + random.normal(0, 10, 300)
    return pl.DataFrame({"area": area, "zone": zone, "noise": random.random(300), "price": price})


def test_the_example_becomes_a_tree_whose_page_shows_what_the_api_says(tab, api):
    tab.open()
    tab.click("Use the penguin example")
    mass = tab.page.get_by_role("row", name="body_mass_g")
    expect(mass.locator(".sketch-bars i")).to_have_count(20)
    assert mass.locator("td").nth(1).inner_text().split() == ["2", "0.6%"]
    tab.choose("Type of year", "categorical")
    name = train(tab, "species", "Decision tree")
    finish_training(tab)

    report, schema = ok(api.get(f"/models/{name}/validation")), ok(api.get(f"/models/{name}/schema"))
    assert schema["columns"][-1]["levels"] == [2009, 2008, 2007]
    accuracy = tab.card("Scores").locator(".stat").first.inner_text()
    shown, _, baseline = map(float, re.findall(r"([\d.]+)%", accuracy))
    assert shown == pytest.approx(100 * report["metrics"]["accuracy"], abs=0.05)
    assert baseline == pytest.approx(100 * report["metrics"]["baseline"]["accuracy"], abs=0.05)
    assert [list(map(int, row[1:])) for row in cells(tab.card("Confusion matrix"))] == report[
        "confusion_matrix"
    ]
    for title in ("ROC curve", "Partial dependence"):
        expect(tab.card(title).locator(".line")).to_have_count(3)
    n_leaves = api.get(f"/models/{name}/trees/0").text.count('"id"') // 2 + 1
    expect(tab.card("Pruning")).to_contain_text(f"Kept: {n_leaves} leaves")
    ranked = [one["feature"] for one in ok(api.get(f"/models/{name}/importance"))["importances"]]
    assert tab.card("Importance").locator(".bar-label").all_inner_texts() == ranked
    tab.page.get_by_text("Permutation").click()
    expect(tab.card("Importance")).to_contain_text("are training rows")

    tab.click("Try it")
    assert stats(tab.card("Prediction")) == {"species": "Adelie", "90% prediction set": "Adelie"}
    tab.choose("island", "Biscoe")
    tab.field("flipper_length_mm").fill("225")
    tab.field("bill_depth_mm").fill("14")
    tab.click("Predict")
    assert stats(tab.card("Prediction"))["species"] == "Gentoo"
    expect(tab.card("Why")).to_contain_text("the probability of Gentoo")


def test_a_file_is_corrected_tuned_tried_and_scored(tab, api, houses):
    tab.open()
    tab.drop("houses.csv", houses.write_csv())
    first_id = tab.page.url.rpartition("/")[2]
    tab.choose("Type of zone", "categorical")
    assert api.get(f"/datasets/{first_id}").status_code == 404, "the misread copy is replaced"
    tab.page.get_by_role("checkbox", name="noise").uncheck()
    name = train(tab, "price", "Random forest")
    for section in ("Parameters", "Tuning"):
        tab.page.get_by_text(section, exact=True).click()
    expect(tab.field("n_estimators")).to_have_accessible_description("The number of trees.")
    tab.field("n_estimators").fill("0")
    tab.click("Train")
    assert "n_estimators" in tab.refusal(422)
    tab.field("n_estimators").fill("10")
    tab.field("max_features").fill("1.0")  # All of them, where 1 would be one.
    tab.field("grid").fill('{"min_samples_leaf": [2, 100]}')
    finish_training(tab)

    model = ok(api.get(f"/models/{name}"))
    assert (model["features"], model["params"]["max_features"]) == (["area", "zone"], 2)
    expect(tab.card("Residuals").locator("circle")).to_have_count(300)
    assert [(row[0], row[-1]) for row in cells(tab.card("Tuning"))] == [("1 best", "2"), ("2", "100")]
    tab.choose("Column to vary", "zone")
    assert set(tab.card("Partial dependence").locator(".bar-label").all_inner_texts()) == {"10", "20", "30"}

    tab.click("Try it")
    tab.field("area").fill("large")
    tab.click("Predict")
    assert "'large'" in tab.refusal(422)
    tab.field("area").fill("120")
    tab.choose("zone", "20")
    tab.click("Predict")
    body = {"rows": [{"area": 120, "zone": "20"}]}
    reply = ok(api.post(f"/models/{name}/predict?interval=0.9", json=body))
    shown = stats(tab.card("Prediction"))
    assert figure(shown["price"]) == pytest.approx(reply["predictions"][0], abs=0.06)
    assert list(map(figure, shown["90% interval"].split(" to "))) == pytest.approx(
        reply["intervals"][0], abs=0.06
    )
    *steps, total = map(figure, tab.card("Why").locator(".numeric").all_inner_texts())
    assert [sum(steps), total] == pytest.approx(2 * reply["predictions"], abs=0.2)
    path = ok(api.post(f"/models/{name}/trees/0/paths", json=body))["paths"][0]
    assert tab.card("Path of the row").locator(".steps li").all_inner_texts() == path["conditions"]
    expect(tab.page.locator(f".node.taken[data-node='{path['nodes'][-1]}']")).to_be_visible()

    tab.upload("new.csv", houses.head(5).write_csv())
    tab.wait_for_job()
    scored = pl.read_csv(io.BytesIO(tab.download("Download the predictions").path().read_bytes()))
    assert scored["area"].to_list() == houses["area"].head(5).to_list()
    assert scored["prediction"].to_list() == api.predict(name, houses.head(5).to_dicts())["predictions"]


def test_a_scored_file_is_read_as_the_models_was(tab, api):
    header = "release,day,y\n"
    table = header + "1.1,31/01/2024,1\n1.10,02/03/2024,5\n" * 20
    dataset_id = ok(api.post("/datasets?types=release:categorical", content=table), 201)["id"]
    name = api.train(dataset_id, task="regression", **FULL_TREE).partition("@")[0]
    tab.open(f"models/{name}/1/try")
    tab.upload("new.csv", header + "1.1,02/03/2024,0\n1.10,02/03/2024,0\n")
    tab.wait_for_job()
    text = tab.download("Download the predictions").path().read_text()
    rows = [{"release": release, "day": "2024-03-02"} for release in ("1.1", "1.10")]
    first, second = api.predict(name, rows)["predictions"]
    assert text.split()[1:] == [f"1.1,02/03/2024,0,{first}", f"1.10,02/03/2024,0,{second}"]


def test_training_waits_for_a_correction_that_is_under_way(tab, api, houses):
    tab.open()
    tab.drop("houses.csv", houses.write_csv())
    name, held = train(tab, "price", "Random forest"), []
    tab.page.route("**/datasets?*", lambda route: held.append(route), times=1)
    tab.page.get_by_label("Type of zone").select_option(label="categorical")
    tab.page.get_by_role("button", name="Train", exact=True).click()
    while not held:
        tab.page.wait_for_timeout(20)
    held[0].continue_()
    tab.page.wait_for_url("**/jobs/*")
    tab.wait_for_job()
    types = {column["name"]: column["type"] for column in ok(api.get(f"/models/{name}/schema"))["columns"]}
    assert types["zone"] == "categorical"


@pytest.mark.parametrize(("language", "program"), [("curl", "sh"), ("Python", sys.executable)])
def test_the_snippets_run_whatever_the_row_holds(tab, api, tmp_path, language, program):
    if language == "curl" and not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    awkward = 'it\'s "$(touch ran)" `touch ran` \\ é'
    table = pl.DataFrame({awkward: [awkward, "plain"] * 10, "flag": True, "y": [1234.5, 0, 1234.5, 1] * 5})
    tab.open_model(api.fit(table.write_csv()), "try")
    expect(tab.card("Prediction")).to_contain_text("gives no interval")
    tab.page.get_by_text(language, exact=True).click()
    code = tab.page.locator("pre").text_content()
    assert KEY not in code
    environment = os.environ | {"WOODLOT_API_KEY": KEY, "no_proxy": "*"}
    run = subprocess.run([program, "-c", code], env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert "1234.5" in run.stdout, run.stderr
    assert not list(tmp_path.iterdir())


def test_a_class_too_long_for_a_double_keeps_its_digits(tab, api):
    label = 2**53 + 1
    tab.open_model(api.fit(f"x,y\n1,{label}\n2,{label}\n3,7\n4,7\n"), "try")
    assert stats(tab.card("Prediction")) == {"y": str(label)}
    expect(tab.card("Why")).to_contain_text(f"probability of {label}")


def test_a_promotion_names_new_columns_and_asks_before_it_changes_the_target(tab, api):
    name = new_name()
    api.train("example", name=name, target="species", algorithm="tree", features=["island"])
    ok(api.put(f"/models/{name}/aliases/production", json={"version": 1}))
    api.train("example", name=name, target="island", algorithm="tree", features=["year"], force=True)
    tab.open(f"models/{name}/2")
    tab.click("Promote")
    expect(tab.page.get_by_role("dialog")).to_contain_text("these columns: year.")
    tab.page.get_by_role("dialog").get_by_role("button", name="Promote").click()
    expect(tab.page.get_by_role("dialog")).to_contain_text("predicts 'species'")
    tab.faults.remove(next(fault for fault in tab.faults if "status of 409" in fault))
    assert ok(api.get(f"/models/{name}"))["version"] == 1
    tab.agree("Force")
    assert ok(api.get(f"/models/{name}"))["version"] == 2


def test_versions_are_compared_promoted_rolled_back_exported_and_deleted(tab, api):
    name = new_name()
    for depth in (1, 2):
        api.train("example", name=name, target="species", algorithm="tree", params={"max_depth": depth})

    def served():
        return ok(api.get(f"/models/{name}"))["version"]

    tab.open("models")
    tab.click(name)
    assert ["max_depth", "2", "1"] in cells(tab.card("Versions"))
    for version in (2, 1):
        tab.click("Promote")
        tab.agree("Promote")
        assert served() == version
    tab.click("Roll back")
    tab.agree("Roll back")
    assert served() == 2
    assert cells(tab.card("Production history"))[0][:2] == ["Rolled back to version 2", "WOODLOT_API_KEY"]

    exported = tab.download("Export")
    assert exported.suggested_filename == f"{name}-2.woodlot"
    ok(api.post(f"/models/{name}-copy/import", content=exported.path().read_bytes()), 201)

    tab.click("Delete")
    tab.agree("Delete")
    assert "production" in tab.refusal(409)
    for answer, n_left in (("Cancel", 2), ("Delete", 1)):
        tab.click("Delete", tab.card("Versions").locator("td").last)
        tab.agree(answer)
        assert len(api.pages(f"/models/{name}/versions")) == n_left

    for view in ("", "trees", "try"):
        tab.open_model(f"{name}-copy@1", view)
        expect(tab.page.get_by_text("imported from woodlot")).to_be_visible()
        expect(tab.page.get_by_role("alert")).to_have_count(0)


def test_the_bootstrap_compares_two_groups(tab, api):
    tab.open("bootstrap/example")
    choices = {"Column": "body_mass_g", "Statistic": "median", "Compare by": "species"}
    for label, option in (choices | {"This group": "Gentoo", "minus this one": "Chinstrap"}).items():
        tab.choose(label, option)
    tab.click("Resample")
    request = {"column": "body_mass_g", "statistic": "median", "group_by": "species"}
    reply = ok(api.post("/datasets/example/bootstrap", json=request | {"levels": ["Gentoo", "Chinstrap"]}))
    shown = stats(tab.page)
    assert figure(shown["Estimate"]) == reply["estimate"]
    ends = list(map(figure, shown["95% interval"].split(" to ")))
    assert ends == pytest.approx([reply["lower"], reply["upper"]], abs=0.5)
    expect(tab.page.locator("svg .band")).to_be_visible()
