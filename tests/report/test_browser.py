import os
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from optscout.report import winner
from optscout.report.page import write_report
from optscout.report.verdict import selector_lines
from optscout.report.view import View


@pytest.fixture(scope="module")
def opened(hostile, tmp_path_factory):
    """The report in Chromium with everything unfolded, and what the browser did on the way."""
    with sync_playwright() as playwright:
        names = "chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path
        executable = next(filter(None, map(shutil.which, names)), None)
        if executable is None:
            required = os.environ.get("OPTSCOUT_REQUIRE_SERVICES") == "1"
            (pytest.fail if required else pytest.skip)("no Chromium was found")
        browser = playwright.chromium.launch(executable_path=executable)
        page = browser.new_page(offline=True)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        # Alone in a folder, so that it cannot lean on the files beside it.
        url = Path(shutil.copy(hostile.page, tmp_path_factory.mktemp("alone"))).as_uri()
        page.goto(url)
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        yield SimpleNamespace(page=page, url=url, requests=requests, complaints=complaints)
        browser.close()


def test_the_page_requests_nothing_and_logs_nothing(opened):
    assert [url for url in opened.requests if not url.startswith("data:")] == [opened.url]
    assert opened.complaints == []


def test_every_figure_is_shown(opened, hostile):
    widths = opened.page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)")
    assert len(widths) == len(list(hostile.folder.glob("figures/*.pdf")))
    assert min(widths) > 0


def test_the_links_lead_to_every_section_and_every_file(opened, hostile):
    links = opened.page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    sections = opened.page.locator("section").evaluate_all("all => all.map(s => '#' + s.id)")
    files = [path.relative_to(hostile.folder).as_posix() for path in hostile.folder.glob("*/*")]
    assert sorted(links) == sorted(sections + files)
    assert {Path(name).suffix for name in files} == {".pdf", ".png", ".tex", ".csv"}


def test_the_page_opens_with_the_winner_and_then_the_selector(opened, hostile):
    first, second = opened.page.locator("main section").all()[:2]
    view = View(hostile.results)
    assert first.locator(".verdict p").all_text_contents() == list(winner.lines(view))
    assert first.locator("th").all_text_contents() == ["Group", "Winner", "Runner-up"]
    assert second.locator("p").all_text_contents() == selector_lines(view) != []


def test_names_stay_text(opened, hostile):
    page, results = opened.page, hostile.results
    assert page.locator("b, i, script").count() == 0
    assert page.locator("h1").inner_text() == results.name
    assert page.locator("pre").last.text_content() == results.study_text
    assert page.locator("[id^=ert-] th").all_text_contents() == ["Function", *results.budgets]


@pytest.mark.parametrize("width", [360, 1400])
def test_the_page_fits_the_window(opened, width):
    opened.page.set_viewport_size({"width": width, "height": 800})
    assert opened.page.evaluate("document.documentElement.scrollWidth") <= width


def test_figures_keep_the_size_of_their_type_on_a_phone(opened):
    opened.page.set_viewport_size({"width": 400, "height": 800})
    # Figures have 200 dots an inch, and their labels are 8 points high.
    opened.page.wait_for_function(
        "() => [...document.images].every(i => 8 / 72 * 200 * i.width / i.naturalWidth >= 11)",
        timeout=10_000,
    )


def test_printing_cuts_off_nothing(opened, make_results, tmp_path):
    """The widest table: eleven columns of long names and seven-digit figures with intervals."""
    names = [f"an_optimizer_with_a_long_name_{i}" for i in range(11)]
    results = make_results(names, 2)
    ert = results.ert.assign(ert=8_888_888.0, low=7_777_777.0, high=9_999_999.0)
    wide = replace(results, ert=ert, runs=results.runs[:0], costs=None, study_text="#" * 300)
    page = opened.page.context.browser.new_page(viewport={"width": 680, "height": 900})  # 180 mm.
    page.emulate_media(media="print")
    for url in (opened.url, write_report(wide, tmp_path).as_uri()):
        page.goto(url)
        edges = page.locator("th, td, pre, img").evaluate_all(
            "all => all.map(e => e.checkVisibility() ? e.getBoundingClientRect().left"
            " + e.scrollWidth : 9999)"
        )
        assert 600 < max(edges) <= 681
