"""A new suite, unit or selector is one file in `toys/`, and one line in a table."""

import json
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

import optscout
from optscout.problems.suites import SUITES
from optscout.selection import settings
from optscout.study import experiments

STUDY = """\
target = 1e-2
budget_per_dimension = 100
optimizers = ["ls-fminbnd", { name = "bfgs", budget_per_dimension = 1 }]
problems = { suite = "cones", dimensions = 2 }
"""


@pytest.fixture(autouse=True)
def _cones(monkeypatch, tmp_path, unreported):
    monkeypatch.syspath_prepend(Path(__file__).with_name("toys"))
    monkeypatch.setitem(SUITES, "cones", import_module("toy_suite").CONES)
    monkeypatch.chdir(tmp_path)
    Path("toy.toml").write_text(STUDY)


def test_a_suite():
    runs = optscout.run("toy.toml", workers=0).runs.query("algorithm == 'ls-fminbnd'")
    assert [x.round(2).tolist() for x in runs["best_x"]] == [[1, 1], [2, 2], [3, 3]]


def test_a_unit_is_planned_stored_and_resumed(monkeypatch, cli):
    table = [*experiments.kinds(), import_module("toy_unit").Centres]
    monkeypatch.setattr(experiments, "kinds", lambda: table)
    fits = json.loads(cli("plan", "toy.toml", "--json"))["kinds"][-1]
    assert (fits["to_do"], fits["most_evaluations"]) == (3, 3)
    command = "run", "toy.toml", "--workers", 0, "--json"
    assert [json.loads(cli(*command))["executed"] for _ in range(2)] == [6 + 3, 0]
    stored = pd.read_parquet("workspaces/toy/fits").sort_values("fold")
    assert stored["result"].tolist() == ["3.0", "1.0", "1.0"]


def test_a_selector_is_validated_and_judged(monkeypatch):
    monkeypatch.setitem(settings.MODELS, "contrary", "toy_selector:train")
    tables = 'features = { groups = "ela_distr" }\nselector = { plan = false, model = "contrary" }'
    Path("toy.toml").write_text(STUDY + tables)
    results = optscout.run("toy.toml", workers=0)
    assert results.picks["pick"].tolist() == ["bfgs"] * 3
    assert (results.picks["model"] > results.picks["single-best"]).all()
    assert "single best" in " ".join(results.verdict)
