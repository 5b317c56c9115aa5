import json

import pandas as pd
import pytest

import optscout
from optscout.errors import InputError
from optscout.study.loading import study_of
from optscout.study.prepare import prepare

PROBLEMS = {"functions": 1, "dimensions": 2, "instances": "1-2"}


def planned(**entry):
    study = {"problems": PROBLEMS, "optimizers": ["bfgs", {"name": "cma-es", **entry}]}
    return prepare(study_of(study))[0]


def test_a_sweep_runs_what_its_entries_would_one_by_one():
    swept = planned(sweep={"population_size": [6, 12, 24], "active": [True, False]})
    assert len({entry.shown for entry in swept.study.settings}) == 1 + 6
    single = planned(
        label="cma-es (population_size=12, active=false)",
        options={"population_size": 12, "active": False},
    )
    assert {unit.key for unit in single.runs()} < {unit.key for unit in swept.runs()}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"sweep": {"active": []}}, "optimizers.1.sweep.active: the list is empty"),
        ({"sweep": {"population_size": [6, 6]}}, "'6' is listed twice"),
        ({"sweep": {"active": [True]}, "options": {"active": True}}, "in both"),
        ({"sweep": {"actve": [True]}}, "optimizers.1: .*did you mean 'active'"),
        ({"sweep": {"population_size": [6, -1]}}, "optimizers.1: .*population_size"),
        ({"sweep": dict.fromkeys("abcdefghi", range(10))}, "1,000,000,000 settings"),
    ],
)
def test_a_bad_sweep_is_refused(entry, cause):
    with pytest.raises(InputError, match=cause):
        planned(**entry)


def test_ones_own_function_gets_each_setting(tmp_path, unreported):
    def wait(f, rng, steps, fixed):
        for _ in range(steps * fixed):
            f(f.upper)
        f(0 * f.upper)

    study = {
        "own_problems": [{"objective": lambda x: x @ x, "bounds": [(-1, 1)], "optimum": 0}],
        "optimizers": [{"name": wait, "options": {"fixed": 2}, "sweep": {"steps": [3, 1]}}],
    }
    optscout.run(study, tmp_path, workers=0)
    results = optscout.load(tmp_path)
    ert = results.ert().set_index("algorithm")["ert"].to_dict()
    assert ert == {"wait (steps=3)": 7, "wait (steps=1)": 3}
    assert {"fixed": 2, "steps": 1} in list(map(json.loads, results.runs["options"]))
    assert results.verdict[0].startswith("wait (steps=1) is the cheapest")


@pytest.mark.parametrize(
    ("step", "said"), [(40, "Its lead is real"), (0, "Its lead may be chance")]
)
def test_a_sweep_on_ones_own_problem_is_tested(tmp_path, unreported, no_figures, step, said):
    def wait(f, rng, level):
        for _ in range(step * level + rng.integers(1, 30, 3)[level]):
            f(f.upper)
        f(0 * f.upper)

    study = {
        "own_problems": [{"objective": lambda x: x @ x, "bounds": [(-1, 1)], "optimum": 0}],
        "optimizers": [{"name": wait, "sweep": {"level": [0, 1, 2]}}],
        "repetitions": 8,
    }
    page = optscout.run(study, tmp_path, workers=0).report()
    assert said in page.read_text()
    held_out, effects = (
        pd.read_csv(page.parent / f"tables/sweep-1-{name}.csv") for name in ("held-out", "effects")
    )
    assert held_out["solved"][0] == 1
    assert 0.9 < effects["share"][0] < 1 if step else effects["share"].isna().all()
