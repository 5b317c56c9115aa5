"""`optscout ui` in Chromium, on a study that was mirrored with its report."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest
from playwright.sync_api import expect, sync_playwright
from tenacity import Retrying, stop_after_delay, wait_fixed

import optscout
from optscout.tracking.location import runs_page, sqlite_uri

STUDY = {
    "target": 0.01,
    "budget_per_dimension": 70,
    "optimizers": ["nelder-mead", "slsqp"],
    "problems": {"functions": [1, 24], "dimensions": [2, 3]},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory, no_figures):
    folder = tmp_path_factory.mktemp("ui")
    results = optscout.run(STUDY, folder, workers=0)
    database = folder / "mlflow" / "mlflow.db"
    client = mlflow.MlflowClient(sqlite_uri(database))
    experiment = client.get_experiment_by_name("study").experiment_id

    def runs(kind):
        return client.search_runs([experiment], f"params.kind = '{kind}'")

    return SimpleNamespace(**locals())


def test_every_run_logs_its_curve_at_the_same_steps(study):
    for run in study.runs("run"):
        curve = study.client.get_metric_history(run.info.run_id, "distance_to_optimum")
        steps, gaps = zip(*sorted((each.step, each.value) for each in curve), strict=True)
        assert steps == (1, 2, 5, 10, 20, 50, 70)
        assert list(gaps) == sorted(gaps, reverse=True)


def test_each_optimizer_has_one_summary_with_its_erts(study):
    optscout.run(STUDY | {"repetitions": 2}, study.folder, workers=0)
    ert = optscout.load(study.folder).ert().query("function == 1 and dimension == 3")
    found = sorted(study.runs("optimizer"), key=lambda run: run.data.params["optimizer"])
    assert [run.data.metrics["ert.bbob.f1.3d"] for run in found] == ert["ert"].tolist()
    assert [run.data.metrics["rank"] for run in found] == [2, 1]


@pytest.fixture
def page(study):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("optscout"), "ui", study.folder, "--port", str(port)]
    with sync_playwright() as playwright:
        names = "chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path
        if not (executable := next(filter(None, map(shutil.which, names)), None)):
            required = os.environ.get("OPTSCOUT_REQUIRE_SERVICES") == "1"
            (pytest.fail if required else pytest.skip)("no Chromium was found")
        with subprocess.Popen(command) as server:
            try:
                browser = playwright.chromium.launch(executable_path=executable)
                page = browser.new_page(base_url=f"http://127.0.0.1:{port}")
                page.set_default_timeout(120_000)
                expect.set_options(timeout=120_000)
                patiently = Retrying(stop=stop_after_delay(300), wait=wait_fixed(0.5))
                patiently(lambda: socket.create_connection(("127.0.0.1", port)).close())
                yield page
            finally:
                server.terminate()


def test_a_run_opens_among_the_pages_for_training_and_its_reports_links_work(study, page):
    parent = study.runs("study")[0]
    page.goto(runs_page(study.database, "study"))
    page.get_by_role("link", name=parent.info.run_name).click()
    expect(page.get_by_role("link", name="Report", exact=True)).to_be_visible()
    expect(page.get_by_role("link", name="Runs", exact=True).first).to_be_visible()
    assert page.get_by_role("link", name="Judges").count() == 0
    assert page.get_by_text("Welcome to MLflow Assistant").count() == 0

    with page.expect_popup() as opened:
        page.get_by_role("link", name="Report", exact=True).click()
    report = opened.value.frame_locator("iframe.mlflow-html-iframe")
    report.get_by_role("link", name="Study").click()
    expect(report.get_by_role("heading", name="The study", exact=True)).to_be_in_viewport()
    assert report.locator("a").count() == report.locator("nav a").count()
