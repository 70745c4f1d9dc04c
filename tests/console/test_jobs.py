import io

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from harness.server import PATIENCE_SECONDS, Server, eventually, ok
from woodlot_server.serving.batches.service import TRIAL_ROWS

pytestmark = pytest.mark.slow


def test_a_failed_job_says_why(tab, api):
    model = api.fit("x,y\n1,1\n2,2\n3,3\n")
    # A small CSV file would be checked whole, and refused before there was a job.
    pl.DataFrame({"x": ["1"] * TRIAL_ROWS + ["many"]}).write_parquet(file := io.BytesIO())
    request = {"dataset_id": api.upload(file.getvalue())}
    job = ok(api.post(f"/models/{model}/batch-predictions?wait={PATIENCE_SECONDS}", json=request))
    tab.open(f"jobs/{job['id']}")
    tab.wait_for_job("failed")
    expect(tab.page.locator(".error")).to_have_text(job["error"]["detail"].replace("`", ""))


def test_a_running_job_draws_its_curve_as_it_grows_and_can_be_cancelled(tab, api):
    # With no noise and tiny steps the loss goes on falling, so the job runs until it is stopped.
    x = np.random.default_rng(0).random((20_000, 8))
    table = pl.DataFrame(x).with_columns(y=pl.Series(np.sin(9 * x).sum(axis=1)))
    job = ok(api.submit(api.upload(table.write_csv()), params={"learning_rate": 1e-4}), 202)
    try:
        tab.open("jobs")
        tab.click(f"Training {job['model']}")
        curve = tab.card("Loss").locator(".line")
        first = curve.get_attribute("points", timeout=1000 * PATIENCE_SECONDS)
        eventually(lambda: curve.get_attribute("points") != first)
        assert float(tab.page.get_by_role("progressbar").get_attribute("value")) > 0
        tab.click("Cancel the job")
        tab.wait_for_job("cancelled")
    finally:
        api.post(f"/jobs/{job['id']}/cancel")


def test_a_new_server_has_no_sign_in_and_says_what_to_do_first(open_tab, tmp_path):
    with Server(tmp_path, "--no-worker") as server:
        tab = open_tab(server.url)
        for path, words in (
            ("jobs", "No jobs yet"),
            ("models", "No models yet"),
            ("bootstrap", "No datasets yet"),
        ):
            tab.open(path)
            expect(tab.page.get_by_role("heading", name=words)).to_be_visible()
        expect(tab.page.get_by_text("Sign out")).to_be_hidden()
        tab.open("models/absent/1")
        assert "absent" in tab.refusal(404)
        tab.open()
        tab.upload("empty.csv", "")
        assert "empty" in tab.refusal(422)
        job = ok(server.api.submit("example", target="species"), 202)
        tab.open(f"jobs/{job['id']}")
        expect(tab.page.get_by_text("This server runs no jobs itself")).to_be_visible()
        tab.open("jobs")
        ok(server.api.post(f"/jobs/{job['id']}/cancel"))
        expect(tab.page.locator(".badge")).to_have_text("cancelled")
    tab.click("Models")
    expect(tab.page.get_by_role("alert")).to_contain_text("Woodlot does not answer")
    tab.faults = [fault for fault in tab.faults if "ERR_CONNECTION_REFUSED" not in fault]


def test_a_forecast_shows_its_shuffled_scores_and_its_training_rows_have_none(tab, api):
    day = np.arange(200)
    table = pl.DataFrame({"date": pl.Series(day).cast(pl.Date), "y": day / 9 + np.sin(day**2)})
    model = api.train(dataset := api.upload(table.write_csv()), algorithm="tree")
    tab.open_model(model)
    expect(tab.page.get_by_text("shuffled folds give RMSE")).to_be_visible()
    job = ok(api.post(f"/models/{model}/evaluate?wait={PATIENCE_SECONDS}", json={"dataset_id": dataset}))
    tab.open(f"jobs/{job['id']}")
    expect(tab.page.get_by_text("All 200 rows are training rows")).to_be_visible()
