"""Programs that were written for release 0.1, and the files that it stored.

All in `released/0.1/` but `program.py` is that release's own input and output. Never regenerate it.
"""

import json
import runpy
import shutil
from pathlib import Path

import pytest
import typer

import optscout
from optscout.catalog import KINDS
from optscout.study import history, versions
from optscout.study.loading import load_study
from optscout.workspace.workspace import Workspace
from optscout_jobs.cli import app
from optscout_jobs.coordinator import open_study

OPTIONS = {
    "run": "--workspace --set --workers --address --time-limit --add-repetitions "
    "--allow-incomplete --json",
    "plan": "--workspace --set --json",
    "status": "--json",
    "report": "--allow-incomplete",
    "ui": "--port",
    "ert": "--target --allow-incomplete --json",
    "features": "--groups --normalize --drop-nonfinite --seed --json",
    "evaluate": "--model --seed --json",
    "recommend": "--selector --json",
    "export": "--to --output --allow-incomplete",
}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "released" / "0.1", tmp_path / "old"))
    study = Path("study.toml")  # The changelog's upgrade step.
    study.write_text(study.read_text().replace('    "schedule",\n', ""))


@pytest.fixture
def then(monkeypatch):
    """The release's invocation. The installed libraries are given out as the ones that it had."""
    invocation = history.latest(Workspace("workspace"))
    monkeypatch.setattr(versions, "_version", invocation.versions.get)
    return invocation


def stale():
    """The optimizers that have runs to make, and the samples to take."""
    workspace, plan, _ = open_study(load_study("study.toml"), "workspace")
    stored = workspace.keys("runs") | workspace.keys("features")
    names = {unit.optimizer.shown for unit in plan.runs() if unit.key not in stored}
    return names | {str(unit) for unit in plan.features() if unit.key not in stored}, plan


def test_a_program_that_uses_its_public_names_runs():
    runpy.run_path("program.py")


def test_its_commands_keep_their_options():
    commands = typer.main.get_command(app).commands
    for name, options in OPTIONS.items():
        assert set(options.split()) <= {
            flag for each in commands[name].params for flag in each.opts
        }


@pytest.mark.parametrize("raised", [False, True], ids=["today", "after new revisions"])
def test_its_workspace_opens_complete(cli, no_figures, monkeypatch, raised):
    if raised:
        for name in ("auto", "bfgs"):
            monkeypatch.setattr(KINDS[name], "revision", 99)
    assert json.loads(cli("status", "workspace", "--json"))["complete"]
    assert json.loads(cli("ert", "workspace", "--json")) == json.loads(Path("ert.json").read_text())
    results = optscout.load("workspace")
    assert (len(results.runs), len(results.features), len(results.picks)) == (36, 6, 6)
    assert len(results.selector.predict(results.features)) == 6
    assert "incomplete" not in cli("report", "workspace")


def test_only_a_changed_optimizer_has_stale_runs(then):
    names, plan = stale()
    assert names <= {"auto"}
    assert bool(names) == (plan.revisions["optimizer:auto"] != then.revisions["optimizer:auto"])


def test_its_runs_of_a_wrapped_library_are_stale_once_that_is_upgraded(then):
    then.versions["scipy"] = "99.0"
    assert "nelder-mead" in stale()[0]
    assert not {"bfgs", "mine"} & stale()[0]


def test_its_study_goes_on_in_its_workspace(then, cli, unreported):
    before = optscout.load("workspace").runs.query("algorithm not in ['auto', 'schedule']")
    cli("run", "study.toml", "--workspace", "workspace", "--workers", 0, "--set", "repetitions=2")
    after = optscout.load("workspace").runs
    assert len(after) == 60
    assert set(after.query("versions.isna() and algorithm != 'auto'")["key"]) == set(before["key"])


def test_its_scout_runs_as_an_optimizer(unreported):
    study = {
        "optimizers": optscout.load_selector("scout.npz"),
        "problems": {"functions": 1, "dimensions": 2},
    }
    assert optscout.run(study, "new", workers=0).ert()["successes"].tolist() == [1]
