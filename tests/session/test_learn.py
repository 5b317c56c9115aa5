import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import optuna
import pytest
from scipy.optimize import LinearConstraint, least_squares

from optscout import InputError, Stop, learn, minimize
from optscout.errors import DataWarning

BOUNDS = [(-5, 5)] * 3
HESSIAN = np.array([[200.0, 90, 0], [90, 50, 5], [0, 5, 4]])
MIDDLE = np.array([1.0, -2, 3])
TIMES, FIT = np.linspace(0, 8, 30), [(0, 10), (0.05, 5), (-2, 2)]


def bowl(centre):
    return lambda x: 1 + (x - centre) @ HESSIAN @ (x - centre) / 2 + ((x - centre) ** 4).sum()


def member(seed, middle=MIDDLE):
    return bowl(middle + 0.1 * np.random.default_rng(seed).standard_normal(3))


def decay(seed):
    """Residuals in units of their noise."""
    rng = np.random.default_rng(seed)

    def model(x):
        return x[0] * np.exp(-x[1] * TIMES) + x[2]

    data = model([3, 0.7, 0.5] * rng.lognormal(0, 0.1, 3)) + rng.normal(0, 0.02, len(TIMES))
    return lambda x: (model(x) - data) / 0.02


def cost(policy, middle=MIDDLE):
    runs = [
        minimize(member(seed, middle), BOUNDS, 200, seed=0, target=1.0001, policy=policy)
        for seed in range(100, 103)
    ]
    return np.mean([run.nfev for run in runs])


def daily(folder, day, fun, bounds, budget, **keywords):
    journal = folder / f"{day}.jsonl"
    return minimize(fun, bounds, budget, seed=day, journal=journal, policy=folder, **keywords)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    for day in range(5):
        daily(folder, day, member(day), BOUNDS, 200, tol=1e-9)
    return folder


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits") / "made on the first day"
    for day in range(6):
        daily(folder, day, decay(day), FIT, 8 if day else 40, residuals=True)
    return folder


def test_it_recovers_the_solutions_and_the_hessian(earlier, tmp_path):
    learn(earlier).save(file := tmp_path / "policy.json")
    for problem in json.loads(file.read_text())["problems"]:
        np.testing.assert_allclose(problem["x"], MIDDLE, atol=0.4)
        ratios = np.linalg.eigvals(np.linalg.solve(HESSIAN, problem["curvature"]))
        np.testing.assert_allclose(ratios, 1, rtol=0.2)
    assert cost(file) == cost(earlier) < cost(None) / 3


def test_a_policy_of_the_last_release_still_pays():
    assert cost(Path(__file__).with_name("released") / "policy.json") < cost(None) / 3


def test_on_another_kind_of_problem_it_loses_little(earlier):
    assert cost(earlier, -MIDDLE) < 1.3 * cost(None, -MIDDLE)


def test_a_fit_is_solved_in_three_evaluations_and_tol_is_still_met(fits):
    for seed in range(100, 103):
        peer = least_squares(decay(seed), [3, 0.7, 0.5], xtol=1e-12, ftol=1e-12)
        run = minimize(decay(seed), FIT, 60, residuals=True, policy=fits, tol=1e-8)
        assert run.history.values[:3].min() < 2 * peer.cost + 1
        assert run.stop == Stop.TOL
        assert run.nfev < 25
        np.testing.assert_allclose(run.x, peer.x, rtol=1e-4)
    assert "Model: the simulator" in learn(fits).report


@pytest.mark.parametrize(
    ("method", "shift"),
    [
        ("a regression on load,", lambda day, load: load / 10),
        ("a power law in load,", lambda day, load: MIDDLE * (load**-0.3 - 1) * [1, 0, 1]),
        ("the solutions' drift", lambda day, load: day / 10),
        ("the latest solution", lambda day, load: 0.5 * (day > 3)),
    ],
)
def test_leaving_out_picks_the_method_that_fits(method, shift, tmp_path):
    rng = np.random.default_rng(0)
    for day in range(9):
        context = {"load": rng.uniform(1, 4), "moon": rng.random()}
        x = MIDDLE + shift(day, context["load"])
        if day < 8:
            minimize(
                bowl(x), BOUNDS, 1, x0=x, context=context, journal=tmp_path / f"{9 - day}.jsonl"
            )
    run = minimize(bowl(x), BOUNDS, 1, context=context, policy=tmp_path)
    np.testing.assert_allclose(run.x, x, atol=3e-3)
    assert method in learn(tmp_path).report or "latest" in method


def test_names_categories_whole_numbers_and_limits_in_any_order(tmp_path):
    """A rod of n strands carries a load. Steel is the cheaper below 5, and carbon above."""
    space = {
        "area": {"bounds": (0.01, 100), "log": True},
        "strands": {"bounds": (1, 9), "integer": True},
        "material": {"choices": ["steel", "carbon", "wood"]},
    }
    kinds = {"steel": (1, 0, 1), "carbon": (0.5, 2.5, 2), "wood": (9, 9, 1), "tin": (9, 9, 1)}

    def rod(p, load):
        price, setup, strength = kinds[p["material"]]
        cost = price * strength * p["area"] + setup + (p["strands"] - 4) ** 2 / 10
        return {"cost": cost, "stress": load / (p["area"] * strength), "size": p["area"]}

    def call(load, order=1):
        limits = dict([("stress", (None, 1)), ("size", (None, 50))][::order])
        return {"args": load, "objective": "cost", "limits": limits, "context": {"load": load}}

    for day, load in enumerate([2, 9, 3, 8, 2.5, 7, 3.5, 10]):
        x0 = {"area": load, "strands": 4, "material": "steel" if load < 5 else "carbon"}
        minimize(rod, space, 14, x0=x0, seed=0, journal=tmp_path / f"{day}.jsonl", **call(load))
    assert "steel won 4" in learn(tmp_path).report
    turned = dict(reversed(space.items())) | {"material": {"choices": ["carbon", "tin", "steel"]}}
    for load, material, least in ((2.8, "steel", 2.8), (8.5, "carbon", 6.75)):
        run = minimize(rod, turned, 4, policy=tmp_path, **call(load, -1))
        assert (run.success, run.x["material"], run.x["strands"]) == (True, material, 4)
        assert run.fun == pytest.approx(least, rel=2e-3)


@pytest.mark.parametrize(
    "keywords",
    [
        {"bounds": [(0.5, 0.8), (-5, 5), (3, 3)]},
        {"bounds": [(0.1, np.inf), (-5, 5), (-np.inf, 9)], "x0": [4, 4, 4], "log_scale": [1, 0, 0]},
        {"integrality": [1, 0, 0]},
        {"constraints": {"type": "ineq", "fun": lambda x: 2 - x[2]}},
        {"constraints": LinearConstraint([1, 1, 1], 2.2, 2.2)},
        {"batch_size": 4},
    ],
)
def test_a_policy_combines_with_other_bounds_and_keywords(earlier, keywords):
    given = {"bounds": BOUNDS, "budget": 200, "seed": 0, "tol": 1e-7} | keywords
    guided = minimize(member(9), policy=earlier, **given)
    assert guided.fun == pytest.approx(minimize(member(9), **given).fun, rel=1e-4)


def test_under_noise_a_policy_gives_a_better_answer(fits):
    def gap(seed, policy):
        rng, f = np.random.default_rng(seed), decay(seed)
        run = minimize(
            lambda x: f(x) + rng.normal(0, 0.3, len(TIMES)), FIT, 12, residuals=True, noisy=True,
            policy=policy, seed=0,
        )  # fmt: skip
        return f(run.x) @ f(run.x) - 2 * least_squares(f, run.x).cost

    assert all(gap(seed, fits) < min(5, gap(seed, None)) for seed in (100, 101))


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_run_resumes_although_its_folder_holds_it_and_has_grown(fits, tmp_path, batch_size):
    call, folder = {"residuals": True, "batch_size": batch_size}, tmp_path / "runs"
    shutil.copytree(fits, folder)
    whole = minimize(decay(7), FIT, 15, seed=7, policy=folder, **call)
    daily(folder, 7, decay(7), FIT, 15, callback=lambda run: run.nfev == 3, **call)
    daily(folder, 8, decay(8), FIT, 6, **call)
    resumed = daily(folder, 7, decay(7), FIT, 15, **call)
    assert np.array_equal(resumed.history.points, whole.history.points)
    assert resumed.stages == whole.stages
    (folder / "0.jsonl").unlink()  # Now its evaluations serve as data, and none is paid for again.
    longer = daily(folder, 7, decay(7), FIT, 18, **call)
    assert np.array_equal(longer.history.points[:15], whole.history.points)


def test_an_empty_folder_is_a_cold_start(tmp_path):
    runs = [minimize(member(0), BOUNDS, 12, seed=0, policy=each) for each in (tmp_path, None)]
    assert np.array_equal(runs[0].history.points, runs[1].history.points)


def test_unfinished_failed_damaged_and_foreign_journals_do_little_harm(earlier, tmp_path):
    shutil.copytree(earlier, folder := tmp_path / "runs")
    minimize(member(7), [(-9, 9)] * 3, 5, seed=0, journal=folder / "short.jsonl")
    minimize(lambda x: np.nan, BOUNDS, 5, journal=folder / "failed.jsonl")
    with pytest.warns(DataWarning, match="failed.jsonl is left out"):
        policy = learn([folder, folder / "0.jsonl"])
    assert "from 6 problems" in policy.report
    assert "perhaps unfinished or of another kind" in policy.report
    minimize(sum, BOUNDS[:2], 5, journal=folder / "flat.jsonl")
    (folder / "notes.jsonl").write_text('{"weather": "fine"}\n')
    with pytest.warns(DataWarning, match=r"flat.jsonl has 2 coordinates \(and 1 more\)"):
        assert cost(folder) < cost(None) / 2


def test_what_cannot_serve_is_refused_and_nothing_is_overwritten(earlier, tmp_path):
    minimize(sum, BOUNDS[:2], 5, journal=(flat := tmp_path / "flat.jsonl"))
    with pytest.raises(InputError, match=r"has 3 coordinates and .*flat.jsonl has 2"):
        learn([earlier, flat])
    learn(earlier).save(file := tmp_path / "policy.json")
    with pytest.raises(InputError, match="learned on 3 coordinates, but this problem has 2"):
        minimize(sum, BOUNDS[:2], 5, policy=file)
    with pytest.raises(InputError, match="exists and is not a policy"):
        learn(flat).save(flat)
    with pytest.raises(InputError, match="cannot read the journal"):
        learn(tmp_path / "absent.jsonl")
    edited = json.loads(file.read_text())
    edited["problems"][0]["curvature"][0][0] *= -1
    file.write_text(json.dumps(edited))
    with pytest.raises(InputError, match="positive definite"):
        minimize(sum, BOUNDS, 5, policy=file)


def test_it_learns_from_optuna_studies(tmp_path):
    def score(p, size):
        return -(np.log(p["rate"] * size) ** 2) - (p["depth"] - 5) ** 2 - (p["loss"] == "l1")

    studies = []
    for size in (10, 300, 30, 1000, 100):
        studies.append(study := optuna.create_study(direction="maximize"))
        study.set_user_attr("size", size)
        study.enqueue_trial({"rate": 1 / size, "depth": 5, "loss": "l2"})

        def objective(trial, size=size):
            trial.suggest_float("rate", 1e-5, 1, log=True)
            trial.suggest_int("depth", 1, 9)
            trial.suggest_categorical("loss", ["l1", "l2"])
            return score(trial.params, size)

        study.optimize(objective, 4)
    with warnings.catch_warnings(action="error"):
        learn(studies).save(tmp_path / "policy.json")
    space = {
        "loss": {"choices": ["l2", "l1"]},
        "depth": {"bounds": (1, 9), "integer": True},
        "rate": {"bounds": (1e-5, 1), "log": True},
    }
    run = minimize(lambda p: -score(p, 50), space, 1, context={"size": 50}, policy=tmp_path)
    assert run.x == {"loss": "l2", "depth": 5, "rate": pytest.approx(1 / 50, rel=1e-2)}


def test_it_learns_from_a_workspace(tmp_path, run_inline):
    study = tmp_path / "study.toml"
    study.write_text(
        'budget_per_dimension = 20\noptimizers = ["trust-region"]\n'
        'problems = { functions = 1, dimensions = 2, instances = "1-3" }'
    )
    run_inline(study, tmp_path / "w")
    assert "Learned from 3 problems" in learn(tmp_path / "w").report


def test_the_command(earlier, optscout, tmp_path):
    assert "Gain to expect: the first" in optscout("learn", earlier, cwd=tmp_path).stdout
    assert cost(tmp_path / "policy.json") == cost(earlier)
