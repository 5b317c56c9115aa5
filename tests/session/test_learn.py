import json

import numpy as np
import pytest

from optscout import InputError, learn, minimize
from optscout.errors import DataWarning

BOUNDS = [(-5, 5)] * 3
HESSIAN = np.array([[200.0, 90, 0], [90, 50, 5], [0, 5, 4]])
MIDDLE = np.array([1.0, -2, 3])


def member(seed, middle=MIDDLE):
    centre = middle + 0.1 * np.random.default_rng(seed).standard_normal(3)
    return lambda x: 1 + (x - centre) @ HESSIAN @ (x - centre) / 2 + ((x - centre) ** 4).sum()


def cost(policy, middle=MIDDLE):
    runs = [
        minimize(member(seed, middle), BOUNDS, 600, seed=0, target=1.0001, policy=policy)
        for seed in range(100, 105)
    ]
    return np.mean([run.nfev for run in runs]), runs[0]


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    for seed in range(6):
        minimize(member(seed), BOUNDS, 200, seed=seed, tol=1e-9, journal=folder / f"{seed}.jsonl")
    learn(folder).save(folder / "policy.json")
    return folder


def test_it_recovers_the_solutions_and_the_hessian(earlier):
    (basin,) = json.loads((earlier / "policy.json").read_text())["basins"]
    np.testing.assert_allclose(basin["centre"], MIDDLE, atol=0.2)
    ratios = np.linalg.eigvals(np.linalg.solve(HESSIAN, basin["curvature"]))
    np.testing.assert_allclose(ratios, 1, rtol=0.2)
    assert "Learned from 6 problems in 3-D" in learn(earlier).report


def test_a_new_member_is_solved_three_times_sooner(earlier):
    count, result = cost(earlier / "policy.json")
    assert count < cost(None)[0] / 3
    assert [s["optimizer"] for s in result.stages][:2] == ["earlier-solutions", "learned-descent"]


def test_on_another_kind_of_problem_it_loses_little(earlier):
    count, result = cost(earlier / "policy.json", -MIDDLE)
    assert count < 1.5 * cost(None, -MIDDLE)[0]
    bests = [stage["best"] for stage in result.stages]
    assert bests == sorted(bests, reverse=True)


@pytest.mark.parametrize(
    "keywords",
    [
        {"bounds": [(0.5, 0.8), (-5, 5), (3, 3)]},
        {"bounds": [(0.1, np.inf), (-5, 5), (-np.inf, 9)], "x0": [4, 4, 4], "log_scale": [1, 0, 0]},
        {"integrality": [1, 0, 0]},
        {"constraints": {"type": "ineq", "fun": lambda x: 2 - x[2]}},
        {"batch_size": 4},
    ],
)
def test_a_policy_combines_with_other_bounds_and_keywords(earlier, keywords):
    given = {"bounds": BOUNDS, "budget": 200, "seed": 0} | keywords
    guided = minimize(member(9), policy=earlier / "policy.json", **given)
    assert guided.fun == pytest.approx(minimize(member(9), **given).fun, rel=1e-4)


def test_unfinished_failed_and_otherwise_bounded_journals_are_ordinary(earlier, tmp_path):
    minimize(member(7), [(-9, 9)] * 3, 5, seed=0, journal=tmp_path / "short.jsonl")
    minimize(lambda x: np.nan, BOUNDS, 5, journal=tmp_path / "failed.jsonl")
    with pytest.warns(DataWarning, match="failed.jsonl is left out"):
        policy = learn([earlier, tmp_path, earlier / "0.jsonl"])
    assert "from 7 problems" in policy.report
    assert "perhaps unfinished or of another kind" in policy.report
    policy.save(tmp_path / "policy.json")
    assert cost(tmp_path / "policy.json")[0] < cost(None)[0] / 2


def test_what_cannot_serve_is_refused_and_nothing_is_overwritten(earlier, tmp_path):
    minimize(sum, BOUNDS[:2], 5, journal=(flat := tmp_path / "flat.jsonl"))
    with pytest.raises(InputError, match=r"has 3 coordinates and .*flat.jsonl has 2"):
        learn([earlier, flat])
    with pytest.raises(InputError, match="learned on 3 coordinates, but this problem has 2"):
        minimize(sum, BOUNDS[:2], 5, policy=earlier / "policy.json")
    with pytest.raises(InputError, match="exists and is not a policy"):
        learn(flat).save(flat)
    with pytest.raises(InputError, match="cannot read the journal"):
        learn(tmp_path / "absent.jsonl")


def test_it_learns_from_a_workspace(tmp_path, run_inline):
    study = tmp_path / "study.toml"
    study.write_text(
        'budget_per_dimension = 60\noptimizers = ["trust-region", "cma-es"]\n'
        'problems = { functions = 1, dimensions = 2, instances = "1-3" }'
    )
    run_inline(study, tmp_path / "w")
    assert "Solved by: trust-region (3)" in learn(tmp_path / "w").report


def test_the_command(earlier, optscout, tmp_path):
    assert "Basins: one." in optscout("learn", earlier, cwd=tmp_path).stdout
    saved, same = (json.loads((f / "policy.json").read_text()) for f in (tmp_path, earlier))
    assert saved["basins"] == same["basins"]
