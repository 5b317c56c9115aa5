import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import rosen

from optscout import InputError, minimize
from optscout.auto.learning import learn
from optscout.auto.policy import load
from optscout.auto.schedule import Schedule
from optscout.catalog import build
from optscout.study.export import export_study

RELEASED = Path(__file__).with_name("released-policy.json")
STUDY = """
budget_per_dimension = 25
[[own_problems]]
objective = "scipy.optimize:rosen"
bounds = [[-2, 2], [-2, 2]]
[[optimizers]]
name = "schedule"
label = "mine"
options = { population = 1, separability = false }
"""


def test_learns_which_schedule_suits_which_budget():
    traces = {"sprinter": ([5], [1e-3]), "stayer": ([400], [1e-9])}
    runs = pd.DataFrame(
        {
            "algorithm": name,
            "suite": "own",
            "function": "f",
            "dimension": 2,
            "instance": 1,
            "repetition": 1,
            "optimum": 0.0,
            "trace_evaluations": np.array(evaluations),
            "trace_values": np.array(values),
        }
        for name, (evaluations, values) in traces.items()
    )
    policy = learn(runs, dict.fromkeys(traces, Schedule()), 1000, 1e-8, {})
    assert [policy.rule(3, budget).schedule for budget in (3, 150, 3000, 10**400)] == [
        *["sprinter"] * 2,
        *["stayer"] * 2,
    ]
    assert policy.rule(2, 100).share == round(26 / 51, 3)


def test_a_users_policy_from_study_to_call(run_inline, tmp_path):
    (tmp_path / "mine.toml").write_text(STUDY)
    workspace = run_inline(tmp_path / "mine.toml", tmp_path / "ws").workspace
    (tmp_path / "out").mkdir()
    export_study(workspace, "policy", tmp_path / "out", allow_incomplete=False)
    file = tmp_path / "out" / "policy.json"
    assert json.loads(file.read_text())["provenance"]["functions"] == {"own": 1}

    stage, *_ = minimize(rosen, [(-2, 2)] * 2, 30, seed=0, policy=file.parent).stages
    assert "'mine'" in stage["reason"]
    assert build("auto", {"policy": str(file)}).revision != build("auto", {}).revision


def test_a_policy_that_a_windows_editor_saved_is_the_same(tmp_path):
    text = load(str(RELEASED)).model_dump_json(indent=1)
    (tmp_path / "policy.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load(str(tmp_path)) == load(str(RELEASED))


def test_the_policy_that_release_0_1_shipped_still_runs():
    result = minimize(rosen, [(-2, 2)] * 5, 500, seed=0, policy=RELEASED)
    assert "'brisk'" in result.stages[1]["reason"]
    assert result.fun < 1e-10


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("schedule", {"cauton": 1}, "did you mean 'caution'"),
        ("schedule", {"local_share": 2}, r"local_share must lie in \[0, 1\]"),
        ("auto", {"policy": 3}, "should be a valid string"),
        ("autto", {}, "did you mean 'auto'"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        build(name, options)
