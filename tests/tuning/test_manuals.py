"""The tutorial and the example in C, as they are printed."""

import re
import shlex
import subprocess
from pathlib import Path

from typer.testing import CliRunner

import optscout
from optscout_jobs.cli import app

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def follow(page):
    notebook = {}
    for kind, name, code in BLOCK.findall((DOCS / page).read_text()):
        if name:
            Path(name).write_text(code)
        elif kind == "python":
            exec(code, notebook)
        for program, *words in map(shlex.split, code.splitlines()) if kind == "sh" else ():
            if program == "optscout":
                assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
            else:
                subprocess.run([program, *words], check=True)
    return notebook


def test_the_tutorial(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)
    notebook = follow("tutorial-tuning.md")
    assert notebook["options"]["population"] < 40
    assert notebook["results"].verdict[0].startswith("Yes: on held-out instances")
    page = (tmp_path / "workspaces/tune-de/report/report.html").read_text()
    for title in ("The race of search", "Which parameters of search mattered", "[[optimizers]]"):
        assert title in page


def test_the_program_in_c(tmp_path, monkeypatch, program, no_figures):
    program("cc")
    monkeypatch.chdir(tmp_path)
    follow("tuning.md")
    results = optscout.load("workspaces/program")
    assert results.tuned["es"]["shrink"] < 0.95
    assert results.verdict[0].startswith("Yes")
