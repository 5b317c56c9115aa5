import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)(\S+?)\)", BLOCK.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])


def test_the_readmes_python_runs(tmp_path):
    (program,) = (code for kind, _, code in BLOCK.findall(PAGES[0].read_text()) if kind == "python")
    check = "\nassert result.fun < 1e-6, result"
    subprocess.run([sys.executable, "-c", program + check], cwd=tmp_path, check=True)


def test_the_tutorial(optscout, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for kind, name, code in BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text()):
        if kind == "sh":
            subprocess.run(
                ["sh", "-ec", code], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
            )
        else:
            (tmp_path / name).write_text(code)

    report = tmp_path / "workspaces" / "compare" / "report"
    page = (report / "report.html").read_text()
    assert "(1+1)-ES" in page
    assert "bipop-cma-es" in page
    assert list(report.glob("figures/*.pdf"))
    assert list(report.glob("tables/*.tex"))
    rows = json.loads(optscout("ert", tmp_path / "coco-data", "--target", 1e-8, "--json").stdout)
    on_sphere = [row for row in rows if row["algorithm"] == "(1+1)-ES" and row["function"] == 1]
    assert [row["successes"] for row in on_sphere] == [3, 3]
