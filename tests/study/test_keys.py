"""A key covers all that changes a result, and a result says what made it."""

import json
from dataclasses import replace

import pytest

import optscout
from optscout.auto.optimizer import Auto
from optscout.optimizers.catalog import BUILT_INS
from optscout.problems.suites import SUITES
from optscout.study import versions

STUDY = """\
budget_per_dimension = 5
optimizers = ["ls-step", "nelder-mead", "auto"]
problems = [
    { functions = 1, dimensions = 2 },
    { suite = "slides", functions = "ellipsoid", dimensions = 2 },
]
features = { groups = "ela_distr" }
"""


def lost(before, after):
    kept = {unit.key for units in (after.runs(), after.features()) for unit in units}
    return [u for units in (before.runs(), before.features()) for u in units if u.key not in kept]


@pytest.fixture
def upgrade(monkeypatch):
    real = versions._version
    return lambda library: monkeypatch.setattr(
        versions, "_version", lambda name: "99.0" if name == library else real(name)
    )


def test_a_suites_revision_concerns_its_runs_and_samples(planned, monkeypatch):
    before, suite = planned(STUDY), SUITES["slides"]
    monkeypatch.setitem(SUITES, "slides", replace(suite, revision=suite.revision + 1))
    assert [unit.problem.suite for unit in lost(before, planned(STUDY))] == ["slides"] * 4


@pytest.mark.parametrize("part", Auto.parts, ids=lambda part: part.__name__)
def test_an_inner_optimizers_revision_concerns_the_outer_one(planned, monkeypatch, part):
    before = planned(STUDY)
    monkeypatch.setattr(part, "revision", part.revision + 1)
    stale = {unit.optimizer.name for unit in lost(before, planned(STUDY))}
    itself = {name for name in ("ls-step", "nelder-mead") if issubclass(BUILT_INS[name], part)}
    assert stale == {"auto"} | itself


def test_a_librarys_version_concerns_the_optimizers_that_wrap_it(planned, upgrade):
    before = planned(STUDY)
    upgrade("scipy")
    stale = {unit.optimizer.name for unit in lost(before, planned(STUDY))}
    assert "nelder-mead" in stale
    assert "ls-step" not in stale


def test_the_report_names_the_versions_that_made_its_rows(
    tmp_path, upgrade, unreported, no_figures
):
    study = {"optimizers": "ls-step", "problems": {"functions": 1, "dimensions": 2}}
    old = versions.installed(["numpy"])["numpy"]
    optscout.run(study, tmp_path, workers=0)
    upgrade("numpy")
    page = optscout.run(study, tmp_path, workers=0).report().read_text()
    assert old in page
    assert "99.0" not in page
    assert "pool several" not in page

    results = optscout.run(study | {"repetitions": 2}, tmp_path, workers=0)
    assert [json.loads(each)["numpy"] for each in results.runs["versions"]] == [old, "99.0"]
    assert f"pool several versions: numpy {old} and 99.0." in results.report().read_text()
