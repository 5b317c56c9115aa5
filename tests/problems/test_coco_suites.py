"""COCO's and IOHprofiler's suites, against those libraries' own values and logs."""

import re

import cocoex
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from optscout.errors import InputError
from optscout.formats.coco import write_coco
from optscout.formats.sources import read_source
from optscout.optimizers.adapters.scipy import COBYQA, SLSQP, DifferentialEvolution
from optscout.performance.ert import ert_table
from optscout.problems import legacy_random
from optscout.problems.objective import Objective
from optscout.problems.suites import SUITES
from optscout.study.loading import study_of
from optscout.study.prepare import prepare


def build(suite, function, dimension, instance=3, seed=0):
    return SUITES[suite].build(str(function), dimension, instance, np.random.default_rng(seed))


def test_noisy_functions_have_cocos_values_and_noise():
    rng = np.random.default_rng(0)
    for theirs in cocoex.Suite("bbob-noisy", "instances: 3", "dimensions: 5"):
        ours = build("bbob-noisy", theirs.id_function, 5)
        x = rng.uniform(-5, 5, 5)
        x[0] = 5.5  # Outside the box, where a penalty without noise is added.
        drawn = np.array([theirs(x) for _ in range(300)])
        observed = ours.observe(np.tile(x, (300, 1)))
        assert ks_2samp(drawn.round(4), observed.round(4)).pvalue > 1e-4, theirs.id
        if theirs.id_function % 3 == 1:  # Cauchy noise mostly adds a constant, which shows f.
            constant = (1000 if theirs.id_function > 106 else 10) + 1.01e-8
            assert np.median(drawn) - constant == pytest.approx(ours.function(x), rel=1e-11)


def test_noise_follows_the_seed():
    points = np.zeros((5, 2))
    one, same, other = (build("bbob-noisy", 107, 2, seed=s).observe(points) for s in (1, 1, 2))
    assert one.tolist() == same.tolist() != other.tolist()


@pytest.mark.parametrize(
    ("suite", "dimension"),
    [("bbob-largescale", 80), ("bbob-boxed", 3), ("bbob-mixint", 80), ("bbob-constrained", 3)],
)
def test_optima_and_runs_agree_with_cocos_logs(suite, dimension, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    observer = cocoex.Observer("bbob", "result_folder: logs algorithm_name: theirs")
    gaps = {}
    for theirs in cocoex.Suite(suite, "instances: 3", f"dimensions: {dimension}"):
        function, x = str(theirs.id_function), theirs.initial_solution
        ours = build(suite, function, dimension)
        theirs.observe_with(observer)
        if ours.constraints:
            assert (theirs.constraint(x) == ours.constraints(x)).all()
        assert theirs(x) == ours.function(x)
        theirs.free()
        (log,) = tmp_path.glob(f"exdata/logs/data_f{function}/*.dat")
        stated = float(re.search(r"Fopt \((\S+)\)", log.read_text())[1])
        assert ours.optimum == pytest.approx(stated, rel=1e-11, abs=1e-12)
        gaps[function] = ours.function(x) - ours.optimum
    runs = read_source(tmp_path / "exdata/logs")
    assert set(runs["suite"]) == {suite}
    assert set(runs["evaluations"]) == {1 + SUITES[suite].constrained}
    read = {run.function: run.trace_values[-1] for run in runs.itertuples()}
    assert read == pytest.approx(gaps, rel=1e-8)


@pytest.mark.parametrize(
    ("suite", "function", "dimension"),
    [("sbox", 3, 2), ("cec2013", 1105, 2), ("cec2022", 1002, 10), ("star-discrepancy", 41, 2)],
)
def test_runs_agree_with_iohs_logs(suite, function, dimension, tmp_path):
    ioh = pytest.importorskip("ioh")
    kind = {"star-discrepancy": "STAR_REAL"}.get(suite, suite.upper())
    theirs = ioh.get_problem(function, 3, dimension, getattr(ioh.ProblemClass, kind))
    logger = ioh.logger.Analyzer(root=str(tmp_path))
    theirs.attach_logger(logger)
    ours = build(suite, function, dimension)
    points = np.random.default_rng(0).uniform(ours.box.lower, ours.box.upper, (50, dimension))
    theirs(points.tolist())
    theirs.reset()
    logger.close()
    run = Objective(ours, 50).record(lambda f: f.batch(points))
    (logged,) = read_source(tmp_path).itertuples()
    # A lone SBOX problem's log cannot be told from BBOB's.
    assert (logged.suite, logged.function) == (suite.replace("sbox", "bbob"), str(function))
    assert logged.trace_evaluations.tolist() == run.trace_evaluations.tolist()
    assert logged.trace_values == pytest.approx(run.trace_values - (ours.optimum or 0), abs=1e-6)


@pytest.mark.parametrize("function", [1, 4, 20, 45])
def test_constrained_points_are_scored_as_cocos_logger_scores_them(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours = build("bbob-constrained", function, 3)
    best = legacy_random.location(3, function + 30_000)
    radii = np.geomspace(1, 1e-7, 200)[:, None]
    points = best + radii * np.random.default_rng(0).normal(size=(200, 3))
    suite = cocoex.Suite(
        "bbob-constrained", "instances: 3", f"dimensions: 3 function_indices: {function}"
    )
    theirs = suite.get_problem(0)
    theirs.observe_with(cocoex.Observer("bbob", "result_folder: logs"))
    for x in points:
        theirs(x)
    theirs.free()
    (logged,) = read_source(tmp_path / "exdata/logs").itertuples()
    run = Objective(ours, 200).record(lambda f: f.batch(points))
    assert any((ours.constraints(points[n - 1]) > 0).any() for n in run.trace_evaluations)
    latest = np.searchsorted(run.trace_evaluations, logged.trace_evaluations, "right") - 1
    gaps = run.trace_values[latest] - ours.optimum
    assert gaps == pytest.approx(logged.trace_values, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("kind", [COBYQA, SLSQP, DifferentialEvolution])
def test_a_library_pays_once_for_the_constraints_at_a_point(kind):
    problem, asked = build("bbob-constrained", 2, 2), []

    class Watched(Objective):
        def constraint(self, x):
            g = super().constraint(x)
            asked.append(tuple(x))
            return g

    Watched(problem, 40).record(lambda f: kind()(f, np.random.default_rng(0)))
    assert len(set(asked)) == len(asked) > 20


def test_a_study_solves_each_suite_and_exports_it(tmp_path):
    problems = [
        {"suite": "bbob-constrained", "functions": 2, "dimensions": 2},
        {"suite": "bbob-boxed", "functions": 1, "dimensions": 2},
        {"suite": "bbob-largescale", "functions": 1, "dimensions": 20},
        {"suite": "bbob-mixint", "functions": 1, "dimensions": 5},
        {"suite": "bbob-noisy", "functions": 101, "dimensions": 2},
    ]
    optimizers = [
        {"name": "slsqp", "dimensions": [2, 20], "functions": [1, 2]},
        {"name": "cobyqa", "functions": 2, "budget_per_dimension": 30},
        {"name": "differential-evolution", "functions": 2, "budget_per_dimension": 1500},
        {"name": "cma-es", "dimensions": [2, 5], "functions": [1, 101]},
    ]
    study = {"problems": problems, "optimizers": optimizers, "precision": 0.1, "target": 0.1}
    runs = pd.DataFrame(unit.execute() for unit in prepare(study_of(study))[0].runs())
    assert (runs["constraint_evaluations"] > 0).equals(runs["suite"] == "bbob-constrained")
    ours = ert_table(runs, 0.1).set_index(["algorithm", "suite"])["ert"].sort_index()
    assert np.isfinite(ours).all(), ours
    write_coco(runs, tmp_path / "coco")
    read = ert_table(read_source(tmp_path / "coco"), 0.1).set_index(["algorithm", "suite"])["ert"]
    assert read.sort_index().to_dict() == ours.to_dict()


@pytest.mark.parametrize(
    ("suite", "dimension", "more", "message"),
    [
        ("bbob-constrained", 2, {}, "ls-step cannot take the constraints.*slsqp"),
        ("bbob-largescale", 30, {}, "no dimension 30; use 20, 40, 80"),
        ("bbob-largescale", 320, {"features": {}}, "limit is 200 dimensions"),
    ],
)
def test_what_cannot_run_is_refused_when_planned(suite, dimension, more, message):
    study = {"problems": {"suite": suite, "dimensions": dimension}, "optimizers": ["ls-step"]}
    with pytest.raises(InputError, match=message):
        prepare(study_of(study | more))
