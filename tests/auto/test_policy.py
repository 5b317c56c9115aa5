from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import rosen

import optscout
from optscout import InputError, minimize
from optscout.auto.policy import load
from optscout.catalog import build
from optscout.errors import DataWarning
from optscout.selection.migrations import upgraded

SQUARE = [(-2, 2)] * 2


@pytest.fixture
def saved(tmp_path):
    minimize(rosen, SQUARE, 80, seed=0, journal=tmp_path / "first.jsonl")
    optscout.learn([tmp_path / "first.jsonl"]).save(tmp_path / "saved.json")
    return tmp_path / "saved.json"


def test_a_policy_makes_stored_runs_stale(saved):
    assert build("auto", {"policy": str(saved)}).revision != build("auto", {}).revision


def test_a_policy_that_a_windows_editor_saved_is_the_same(saved, tmp_path):
    text = load(str(saved)).model_dump_json(indent=1)
    (tmp_path / "policy.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load(str(tmp_path)).digest() == load(str(saved)).digest()


def test_a_released_choice_of_schedules_loads_and_leaves_auto_as_it_is():
    released = Path(__file__).parents[1] / "study/released/0.1/policy.json"
    with pytest.warns(DataWarning, match="leave it out"):
        result = minimize(rosen, SQUARE, 60, seed=0, policy=released)
    plain = minimize(rosen, SQUARE, 60, seed=0)
    np.testing.assert_array_equal(result.history.points, plain.history.points)


def test_auto_stands_in_for_schedule_in_a_released_selector():
    header = {"notes": {"groups": ["ela_distr"]}, "algorithms": ["bfgs", "schedule"]}
    assert upgraded(header)["members"] == {"bfgs": ("bfgs", {}), "schedule": ("auto", {})}


def test_naming_schedule_gives_the_upgrade_step():
    with pytest.raises(InputError, match="gone; use 'auto'"):
        minimize(rosen, SQUARE, 10, method="schedule")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("auto", {"polcy": 1}, "did you mean 'policy'"),
        ("auto", {"workers": 0}, r"workers must lie in \[1, 10000\]"),
        ("auto", {"policy": 3}, "should be a valid string"),
        ("autto", {}, "did you mean 'auto'"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        build(name, options)
