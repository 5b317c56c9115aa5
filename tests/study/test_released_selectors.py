"""What earlier releases stored for [selector], [scout] and [switching]. Never regenerate it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import optscout
from optscout.errors import InputError
from optscout.problems.generated import generated
from optscout.problems.objective import Objective
from optscout.study.loading import load_study

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "selectors", tmp_path / "old"))


@pytest.mark.parametrize(
    ("name", "runs", "samples", "answer"),
    [
        ("selector", 10, 5, "No: on unseen functions the selector does not beat"),
        ("scout", 54, 15, "No: on unseen functions (slides) the scout does not beat"),
        ("switching", 0, 0, "Not shown: the selector beat auto's rule"),
    ],
)
def test_a_workspace_opens_whole(cli, no_figures, name, runs, samples, answer):
    assert json.loads(cli("status", name, "--json"))["complete"]
    results = optscout.load(name)
    assert (len(results.runs), len(results.features)) == (runs, samples)
    assert results.verdict[0].startswith(answer)
    assert len(results.selector.predict(dict.fromkeys(results.selector.feature_names, 0))) == 1
    assert "incomplete" not in results.report().read_text()


@pytest.mark.parametrize(
    ("path", "evaluations"),
    [
        ("scout", [114, 256, 250, 69]),
        ("scout-0.1.npz", [303, 438, 65, 72]),
        (RELEASED / "0.1" / "scout.npz", [162, 41, 53, 117]),
    ],
    ids=str,
)
def test_a_scout_runs_as_it_did(path, evaluations, tmp_path):
    optscout.load_selector(path).save(tmp_path / "again.npz")
    for scout in map(optscout.load_selector, (path, tmp_path / "again.npz")):
        for number, expected in enumerate(evaluations, 21):
            objective = Objective(generated(number, 3, 1), 1500, 1e-2)
            run = objective.record(lambda f, scout=scout: scout(f, np.random.default_rng(0)))
            assert run.evaluations == expected


def test_one_pick_of_an_earlier_release_can_be_run():
    selector = optscout.load_selector("selector")
    found = optscout.minimize(lambda x: x @ x, [(-1, 2)] * 2, 300, method=selector, seed=0)
    assert (found.stages[0]["optimizer"], found.stages[0]["evaluations"]) == ("sample", 20)
    assert found.fun < 1e-4


def test_a_scout_table_becomes_a_selector_and_switching_names_the_step():
    selector = load_study("scout.toml").study.selector
    assert (selector.tests, selector.probes, selector.plan) == (["slides"], ["separability"], True)
    with pytest.raises(InputError, match=r"replace this table by \[selector\]"):
        load_study("switching.toml")
    with pytest.raises(InputError, match="leave `policy` out"):
        optscout.minimize(sum, [(0, 1)], 5, policy="switching")
