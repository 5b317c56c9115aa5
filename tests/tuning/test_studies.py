"""Tuning as a study."""

import re
import tomllib
from pathlib import Path

import pytest

import optscout
from optscout.errors import InputError, OptscoutError
from optscout.report.tuning import as_toml
from optscout.study.loading import study_of
from optscout.study.prepare import prepare
from optscout.tracking.children import child, grouped

CODE = """
import os

import numpy as np


def search(f, rng, shrink=0.99, label="a", idle=0):
    assert f.budget == 600 * f.dimension
    if shrink < 0.6:
        raise ValueError("too greedy")
    x = rng.uniform(f.lower, f.upper)
    y, step = f(x), 1.0
    while True:
        trial = np.clip(x + step * rng.standard_normal(f.dimension), f.lower, f.upper)
        x, y, step = (trial, v, 1.5 * step) if (v := f(trial)) < y else (x, y, shrink * step)


def near(x):
    return (x - 1) @ (x - 1) + 5


def far(x):
    return (x - 3) @ (x - 3) - 5
"""
STUDY = """
target = 1e-3
precision = 1e-3
repetitions = 2
budget_per_dimension = 600
problems = { functions = 1, dimensions = 2, instances = "1-12" }
tuning.runs = 60

[[optimizers]]
name = "mine.py:search"
options = { label = 'say "b"' }
tune.shrink = { bounds = [0.5, 1] }
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def quietly(study, workspace, workers=0):
    return optscout.run(study, workspace, workers=workers, report=False, track=False)


def test_the_gain_is_measured_on_instances_that_the_race_never_saw(study, tmp_path):
    results = quietly(study, tmp_path / "w")
    assert results.verdict[0].startswith("Yes: on held-out instances")
    assert 0.6 <= results.tuned["search"]["shrink"] < 0.95
    assert set(results.runs["algorithm"]) == {"search", "search (tuned)"}
    assert set(results.runs["instance"]) == {2, 4, 6, 8, 10, 12}
    assert set(results.races["instance"]) <= {1, 3, 5, 7, 9, 11}
    assert {"cut short", "crashed: ValueError: too greedy"} < set(results.races["stop_reason"])
    assert not {"report", "mlflow.db"} & {path.name for path in (tmp_path / "w").iterdir()}

    (tuned,) = optscout.load(tmp_path / "w")._findings.tuning
    (pasted,) = tomllib.loads(as_toml(tuned))["optimizers"]
    assert pasted["options"] == results.tuned["search"]
    assert pasted["options"]["label"] == 'say "b"'

    row = results._workspace.read("runs", results.runs["key"][-1:]).to_pylist()[0]
    for each in (child("runs", row, 1e-3), *grouped([child("runs", row, 1e-3)])):
        assert float(each.params["option.shrink"]) == results.tuned["search"]["shrink"]


def test_a_killed_race_resumes_and_a_longer_one_goes_on(study, tmp_path, run_inline):
    made = []

    def kill(unit):
        if len(made) == 40:
            raise KeyboardInterrupt
        made.append(unit.key)

    with pytest.raises(KeyboardInterrupt):
        run_inline(study, tmp_path / "w", "execution.attempts=1", before=kill)
    with pytest.raises(OptscoutError, match="missing"):
        optscout.load(tmp_path / "w").tuned  # noqa: B018
    for runs in (60, 100):
        done = run_inline(
            study, tmp_path / "w", f"tuning.runs={runs}", "execution.attempts=1",
            before=lambda unit: made.append(unit.key),
        )  # fmt: skip
        assert not done.status.missing()
    assert len(made) == len(set(made))
    assert run_inline(study, tmp_path / "w", "tuning.runs=100").counts["executed"] == 0

    run_inline(study, tmp_path / "whole", "tuning.runs=100")
    resumed, whole = (optscout.load(tmp_path / name) for name in ("w", "whole"))
    assert resumed.races["key"].tolist() == whole.races["key"].tolist()
    assert resumed.verdict == whole.verdict


def test_workers_change_nothing_and_one_that_dies_only_loses(study, tmp_path):
    """Without Ray, the fatal settings raise an exception instead."""
    study.write_text(f"execution.attempts = 1\n{STUDY}".replace("runs = 60", "runs = 54"))
    dies = 'os._exit(1) if "RAY_JOB_ID" in os.environ else 1 / 0'
    fatal = f"    if shrink < 0.5334:\n        {dies}\n    if shrink < 0.6:"
    (tmp_path / "mine.py").write_text(CODE.replace("    if shrink < 0.6:", fatal))
    inline, spread = quietly(study, tmp_path / "a"), quietly(study, tmp_path / "b", workers=2)
    assert spread.races["stop_reason"].str.contains("worker process died").any()
    assert inline.races["key"].tolist() == spread.races["key"].tolist()
    assert inline.tuned == spread.tuned


def test_an_option_that_does_nothing_leaves_the_default(study, tmp_path):
    study.write_text(STUDY.replace("tune.shrink", "tune.idle"))
    results = quietly(study, tmp_path / "w")
    assert results.verdict[0].startswith("No:")
    assert results.tuned == {"search": {"label": 'say "b"'}}


def test_a_secret_among_the_options_is_stored_nowhere(study, tmp_path):
    study.write_text(STUDY.replace("'say \"b\"'", '"pg://me:hunter2@db"'))
    assert quietly(study, tmp_path / "w").verdict[0].startswith("Yes")
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("w/*/*"))


def test_a_default_that_crashes_is_a_fault(study, tmp_path):
    study.write_text(STUDY.replace("options = {", "options = { shrink = 0.1,"))
    with pytest.raises(OptscoutError, match="too greedy"):
        quietly(study, tmp_path / "w")


def test_own_problems_without_a_known_optimum(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = [{"objective": f"mine.py:{f}", "bounds": [[-5, 5]] * 2} for f in ("near", "far")]
    mapping = tomllib.loads(STUDY) | {"problems": [], "own_problems": own, "repetitions": 8}
    results = quietly(mapping, tmp_path / "w")
    assert (set(results.races["function"]), set(results.runs["function"])) == ({"near"}, {"far"})
    assert 0.6 <= results.tuned["search"]["shrink"] < 0.97
    assert results.verdict[0].startswith("Not shown: on held-out families")


KINDS = """
import numpy as np


def search(f, rng, side=0.0):
    while True:
        f(np.clip(rng.normal(side, 0.5, 2), -5, 5))


def west(x):
    return (x + 1) @ (x + 1)


def east(x):
    return (x - 1) @ (x - 1)
"""


def test_a_portfolio_goes_on_to_a_selector(tmp_path, monkeypatch, no_figures):
    """Each side's problems need their own setting."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kinds.py").write_text(KINDS)
    own = [
        {"label": f"{f}{i}", "objective": f"kinds.py:{f}", "optimum": 0}
        for i, f in enumerate(["west", "east", "west"])
    ]
    study = {
        "target": 0.1, "precision": 0.1, "budget_per_dimension": 40, "repetitions": 3,
        "own_problems": [each | {"bounds": [[-5, 5]] * 2} for each in own],
        "optimizers": [{"name": "kinds.py:search", "tune": {"side": [-2, 2]}}],
        "tuning": {"runs": 400, "portfolio": 2, "held_out": "seeds"},
        "selector": {"against_auto": False, "probes": []},
    }  # fmt: skip
    results = quietly(study, tmp_path / "w")
    page = Path(results.report()).read_text()
    assert re.search(r"Does tuning help.*?tuned setting.*?Does a selector help", page, re.DOTALL)
    assert "the selector" in re.search(r'id="selector".*?<p>(.*?)</p>', page, re.DOTALL)[1]
    sides = sorted(options["side"] for options in results.tuned.values())
    assert sides == pytest.approx([-1, 1], abs=0.4)
    assert any(
        line.startswith("The portfolio also has search (tuned 2)") for line in results.verdict
    )
    for function in (lambda x: (x + 1) @ (x + 1), lambda x: (x - 1) @ (x - 1)):
        found = optscout.minimize(function, [(-5, 5)] * 2, 80, method=results.selector, seed=0)
        assert found.fun < 0.5  # The other side's setting ends above 2.


def planned(problems, tuning=None, **entry):
    entry = {"name": "cma-es", "tune": {"active": {"choices": [True, False]}}} | entry
    return prepare(study_of({"problems": problems, "optimizers": entry, "tuning": tuning or {}}))[0]


def test_kin_are_held_out_together():
    problems = [{"suite": s, "functions": "1-4", "dimensions": 2} for s in ("bbob", "bbob-hard")]
    split = planned(problems, {"held_out": "families", "test": "f1"}).split
    assert [(p.suite, p.function) for p in split.test] == [("bbob", "1"), ("bbob-hard", "1")]
    assert {p.function for p in split.training} == {"2", "3", "4"}


def test_the_real_problems_keep_their_own_split():
    held = {p.function for p in planned({"suite": "more-wild", "instances": "1-2"}).problems}
    sealed = study_of({"problems": {"suite": "more-wild", "split": "test"}, "optimizers": "bfgs"})
    assert held == set(sealed.study.problems[0].names)


@pytest.mark.parametrize(
    ("tuning", "entry", "message"),
    [
        ({}, {"tune": {}}, "no optimizer has parameters"),
        ({}, {"tune": {"activ": {"choices": [True, False]}}}, "tune.activ.*'active'"),
        ({}, {"tune": {"population_size": [4, 50]}}, "population_size.*integer"),
        ({}, {"sweep": {"restarts": [1, 2]}}, "not both"),
        ({}, {"functions": 2}, "nothing to tune on"),
        ({"held_out": "instances"}, {}, "two instances"),
        ({"held_out": "functions", "test": 9}, {}, "tuning.test"),
        ({"held_out": "functions", "test": "1-2"}, {}, "none is left"),
        ({"runs": 20}, {}, "at least twice"),
    ],
)
def test_mistakes_are_refused_before_any_work(tuning, entry, message):
    with pytest.raises(InputError, match=message):
        planned({"functions": "1-2", "dimensions": 2}, tuning, **entry)
