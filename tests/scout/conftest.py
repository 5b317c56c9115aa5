from types import SimpleNamespace

import pytest

from optscout.study import history
from optscout.study.analysis import Analysis
from optscout.study.execute import execute
from optscout.study.loading import load_study
from optscout.study.measurements import load_measurements
from optscout.study.prepare import prepare
from optscout.study.scouting import Scouting
from optscout.study.workspace import Workspace

STUDY = """
target = 1e-2
precision = 1e-2
repetitions = 2
budget_per_dimension = 100
optimizers = ["cma-es", "ls-fminbnd", {name = "bfgs", options = {starts = 2}}]

[[problems]]
suite = "generated"
functions = "1-60"
dimensions = [3]

[[problems]]
suite = "slides"
functions = ["schwefel", "rosenbrock", "ellipsoid", "schwefel-fourth-root"]
dimensions = [2, 3]

[scout]
tests = ["slides"]
turns = [5, 20, 64]
folds = 2
population = 3
generations = 2
"""


def store(workspace, units, invocation):
    units = list(units)
    stored = workspace.keys(units[0].kind)
    stamp = {"invocation": invocation.id, "finished": 0.0}
    rows = [execute(unit) | stamp for unit in units if unit.key not in stored]
    if rows:
        workspace.append(units[0].kind, rows)
    return len(rows)


@pytest.fixture(scope="session")
def study_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "small.toml"
    path.write_text(STUDY)
    return path


@pytest.fixture(scope="session")
def run_study(study_file):
    """Does a study's units in this process, and notes each stage's units and how many were new."""

    def run(folder, *overrides, stop_before=None):
        plan, _ = prepare(load_study(str(study_file), overrides))
        workspace = Workspace(str(folder), must_exist=False)
        workspace.create()
        invocation = history.begin(workspace, plan, 0)
        store(workspace, plan.runs(), invocation)
        analysis, units, executed = Analysis(workspace, invocation), {}, {}
        for stage, units[stage] in analysis.stages():
            if stage == stop_before:
                break
            executed[stage] = store(workspace, units[stage], invocation)
        return SimpleNamespace(
            plan=plan, workspace=workspace, analysis=analysis, units=units, executed=executed
        )

    return run


@pytest.fixture(scope="session")
def finished(run_study, tmp_path_factory):
    study = run_study(tmp_path_factory.mktemp("workspace"))
    study.results = study.analysis.results()
    study.analysis.keep_selector()
    measured = load_measurements(study.workspace, study.plan, allow_incomplete=False)
    study.scouting = Scouting(study.workspace, study.plan, measured)
    list(study.scouting.stages())
    return study
