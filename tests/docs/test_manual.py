import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from optscout.study.sources import as_shown, ert_of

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
    program = "".join(c for kind, _, c in BLOCK.findall(PAGES[0].read_text()) if kind == "python")
    stored = ROOT / "tests/study/released/selectors/selector"  # In place of the quickstart's.
    shutil.copytree(stored, tmp_path / "workspaces" / "quickstart")
    check = "\nassert found.fun < 1e-2 and result.fun < 1e-6 and result.nfev <= 5, result"
    subprocess.run([sys.executable, "-c", program + check], cwd=tmp_path, check=True)


def test_the_tutorial_on_learning(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks, notebook = BLOCK.findall((ROOT / "docs" / "tutorial-learn.md").read_text()), {}
    for code in (code for kind, _, code in blocks if kind == "python"):
        exec(code, notebook)
    printed, (shown,) = capsys.readouterr().out, [c for kind, _, c in blocks if kind == "text"]
    assert "celsius" in printed.partition("Start:")[2]
    assert max(map(int, re.findall(r"value after (\d+)", printed)[1:])) <= 3
    for name, _, error, _ in map(str.split, shown.splitlines()[2:]):
        assert notebook["result"].errors[name] == pytest.approx(float(error), rel=0.02)
    journals = {path: path.read_bytes() for path in tmp_path.glob("week/*")}
    exec(blocks[1][2], notebook)
    assert all(
        path.read_bytes().count(b'"x"') == old.count(b'"x"') for path, old in journals.items()
    )


def test_the_tutorial(tmp_path, monkeypatch, unreported):
    monkeypatch.chdir(tmp_path)
    notebook = {"__name__": "__main__"}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for kind, name, code in BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text()):
        if kind == "sh":
            subprocess.run(["sh", "-ec", code], env=os.environ | {"PATH": path}, check=True)
        elif name:
            (tmp_path / name).write_text(code)
        else:
            exec(code, notebook)

    report = tmp_path / "workspaces" / "compare" / "report"
    page = (report / "report.html").read_text()
    assert "(1+1)-ES" in page
    assert "bipop-cma-es" in page
    assert list(report.glob("figures/*.pdf"))
    assert list(report.glob("tables/*.tex"))
    exported = as_shown(ert_of(["coco-data"], [1e-8], allow_incomplete=False))
    for ert in (exported, notebook["earlier"].ert(1e-8)):
        on_sphere = ert[(ert["algorithm"] == "(1+1)-ES") & (ert["function"] == 1)]
        assert on_sphere["successes"].tolist() == [3, 3]
    assert notebook["results"].costs["bfgs"].tolist() == [1]
