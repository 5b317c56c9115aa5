import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from optscout.report.verdict import verdict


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


def test_every_link_leads_to_a_section(opened):
    links = opened.page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    assert len(links) == opened.page.locator("h2").count() > 0
    assert all(opened.page.locator(f"section{link}").count() == 1 for link in links)


def test_names_stay_text(opened, hostile):
    page, results = opened.page, hostile.results
    assert page.locator("b, i, script").count() == 0
    assert page.locator("h1").inner_text() == results.name
    assert page.locator("pre").last.text_content() == results.study_text
    assert page.locator(".verdict p").all_text_contents() == verdict(results)
    assert page.locator("[id^=ert-] th").all_text_contents() == ["Function", *results.budgets]


@pytest.mark.parametrize("width", [360, 1400])
def test_the_page_fits_the_window(opened, width):
    opened.page.set_viewport_size({"width": width, "height": 800})
    assert opened.page.evaluate("document.documentElement.scrollWidth") <= width
