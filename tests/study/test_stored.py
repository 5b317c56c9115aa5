"""A study file and its workspace, as b959d75 stored them. Never regenerate `released/b959d75/`."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import optscout
from optscout.study import history, versions
from optscout.workspace.workspace import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::optscout.errors.DataWarning")


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    stored = Path(__file__).parent / "released" / "b959d75"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "old"))


def test_it_opens_whole_and_its_report_hides_the_password_that_it_holds(no_figures):
    results = optscout.load("workspace")
    ert = results.ert().astype({"function": str, "successes": float, "runs": float})
    pd.testing.assert_frame_equal(ert, pd.read_csv("ert.csv"), check_dtype=False)
    assert results.verdict[0].startswith("slsqp is the cheapest of 4")
    page = results.report().read_text()
    assert "db://***@host" in page
    assert "hunter2" not in page


def test_of_its_own_codes_runs_only_those_that_are_now_scored_otherwise_are_redone(
    run_inline, monkeypatch
):
    monkeypatch.setattr(versions, "_version", history.latest(Workspace("workspace")).versions.get)
    redone = []
    assert not run_inline("study.toml", "workspace", before=redone.append).status.missing()
    assert {unit.problem.suite for unit in redone if unit.code} == {"bbob-constrained"}
