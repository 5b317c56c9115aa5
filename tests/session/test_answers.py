"""Constraints, stops and noise at awkward scales, each against an answer that is known."""

import math

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen

from optscout import InputError, Session, Stop, minimize
from optscout.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("other", [(1e-13, 1e-11), (0, 1), (1e10, 1e13)])
@pytest.mark.parametrize("high", [1, 1e8])
def test_shares_sum_to_one_whatever_stands_beside_them(other, high):
    def cost(x):
        return (x[0] - 0.9) ** 2 + (x[1] - 0.5) ** 2 + (x[2] / other[1] - 0.5) ** 2

    mix = LinearConstraint([1, 1, 0], 1, 1)
    result = minimize(cost, [(0, high), (0, high), other], 60, constraints=mix, seed=0)
    np.testing.assert_allclose(result.history.points[:, :2].sum(axis=1), 1, atol=1e-9)
    assert result.fun == pytest.approx(0.08, abs=1e-6)


@pytest.mark.parametrize("side", [1e-4, 1, 1e4])
def test_the_box_of_least_area_holds_its_volume_in_any_unit(side):
    volume = NonlinearConstraint(lambda x: x[0] ** 2 * x[1], side**3, side**3)
    result = minimize(
        lambda x: 2 * x[0] ** 2 + 4 * x[0] * x[1], [(side / 20, 8 * side)] * 2, 80,
        constraints=volume, seed=0,
    )  # fmt: skip
    assert result.success
    assert volume.fun(result.x) / side**3 == pytest.approx(1, abs=2e-6)
    assert result.fun / side**2 == pytest.approx(6, rel=1e-4)


@pytest.mark.parametrize("verdict", [lambda x: x[0] > 1, lambda x: x > 1, lambda x: [True, False]])
def test_a_constraint_must_say_how_far_it_is_from_holding(verdict):
    with pytest.raises(InputError, match="True or False"):
        minimize(rosen, [(0, 2)] * 2, 9, constraints={"type": "ineq", "fun": verdict})


@pytest.mark.parametrize("method", ["slsqp", "cobyqa"])
def test_scipys_constrained_methods_reach_the_nearest_point_of_an_ellipse(method):
    ellipse = NonlinearConstraint(lambda x: (x[0] / 2) ** 2 + x[1] ** 2, 1, 1)
    result = minimize(
        lambda x: x[0] + 2 * x[1], [(-3, 3)] * 2, 120, x0=[1, -0.2], constraints=ellipse,
        method=method, seed=0,
    )  # fmt: skip
    assert result.success
    assert result.fun == pytest.approx(-math.sqrt(8), abs=1e-4)


@pytest.mark.parametrize(
    ("x0", "width", "offset"), [(1e-16, 5, 0), (0.01, 100, 0), (0.5, 1e12, 0), (0.5, 5, 1e9)]
)
def test_tol_is_met_only_at_the_minimum(x0, width, offset):
    result = minimize(
        lambda x: offset + (x - [3, -2]) ** 2 @ [1, 7], [(-width, width)] * 2, 300, x0=[x0] * 2,
        tol=1e-14 if offset else 1e-6, seed=0,
    )  # fmt: skip
    assert result.stop == Stop.TOL
    np.testing.assert_allclose(result.x, [3, -2], atol=1e-2)


@pytest.mark.parametrize("high", [10**3, 10**9])
def test_tol_with_a_whole_number_is_met_at_the_very_number(high):
    best = round(high / math.pi)
    result = minimize(
        lambda x: abs(x[0] - best) ** 1.5, [(0, high)], 300, integrality=True, tol=1e-3
    )
    assert (result.stop, result.x[0]) == (Stop.TOL, best)


def noisy_runs(true, budget, count, dimension=2, **keywords):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        yield minimize(
            lambda x: true(x) + 0.05 * rng.standard_normal(),  # noqa: B023
            [(-2, 2)] * dimension, budget, noisy=True, seed=seed, **keywords,
        )  # fmt: skip


@pytest.mark.parametrize("start", [{}, {"x0": [-1, -1]}])
@pytest.mark.parametrize(
    "true",
    [
        lambda x: 1 + (x - 1) @ (x - 1) / 2 - 0.25 if x.sum() < 1 else math.nan,
        lambda x: 1 + max(x[0] - 0.4, 40 * (0.4 - x[0])) + abs(x[1]),
    ],
    ids=["failing region", "kink"],
)
def test_a_noisy_answer_works_and_is_about_as_good_as_any_point_tried(true, start):
    for result in noisy_runs(true, 120, 2, **start):
        tried = np.nanmin([true(x) for x in result.history.points])
        assert true(result.x) < tried + 0.15
        assert result.fun == pytest.approx(true(result.x), abs=0.1)


def test_the_interval_of_a_short_noisy_run_covers_the_truth():
    runs = list(noisy_runs(lambda x: x @ x, 12, 150, dimension=1))
    covered = [abs(run.fun - run.x @ run.x) <= 1.96 * run.fun_error for run in runs]
    assert np.mean(covered) > 0.9  # Three standard errors below 95%.


def test_a_noisy_limit_bounds_the_mean_with_whole_numbers_and_common_seeds():
    def wait(servers, pace):
        return 1 / max(servers * pace - 9, 0.01)

    def queue(p, seed):
        luck = np.random.default_rng(seed).gamma(16, 1 / 16, 2)
        return {"cost": p["servers"] * (1 + p["pace"] ** 2) * luck[0], "wait": wait(**p) * luck[1]}

    space = {"servers": {"bounds": (1, 40), "integer": True}, "pace": (0.3, 3)}
    result = minimize(
        queue, space, 140, objective="cost", limits={"wait": (None, 1)}, seeded=True, seed=0
    )
    assert result.success
    assert wait(**result.x) <= 1
    assert result.x["servers"] * (1 + result.x["pace"] ** 2) < 1.15 * 20  # Ten, at a pace of 1.


def test_names_lists_and_categories_reach_the_function_as_they_were_given():
    space = {
        "rate": {"bounds": (1e-9, 1e3), "log": True},
        "teeth": {"bounds": (12, 60), "integer": True},
        "wall": {"values": [6.3, 2, 2.5, 4]},
        "coat": {"choices": ["none", None, ("zinc", 2)]},
    }

    def cost(p):
        assert type(p["teeth"]) is int
        penalty = (p["coat"] is not None) + abs(p["wall"] - 2.5)
        return math.log10(p["rate"] / 1e-4) ** 2 + (p["teeth"] - 31.2) ** 2 / 50 + penalty

    result = minimize(cost, space, 120, seed=0)
    assert result.x == {
        "rate": pytest.approx(1e-4, rel=1e-2),
        "teeth": 31,
        "wall": 2.5,
        "coat": None,
    }


def test_a_users_optimizer_is_a_method_with_a_journal(journal):
    def halving(objective, rng):
        x, step = objective.lower.copy(), 1.0
        while True:
            x = min((np.clip(x + each, 0, 4) for each in (-step, 0, step)), key=objective)
            step /= 1.5

    call = {"bounds": [(0, 4)], "method": halving, "journal": journal}
    minimize(lambda x: abs(x[0] - 1.7), budget=20, **call)
    result = minimize(lambda x: abs(x[0] - 1.7), budget=60, **call)
    assert (result.nfev, result.x[0]) == (60, pytest.approx(1.7, abs=1e-4))
    assert [stage["optimizer"] for stage in result.stages] == ["halving"]


@pytest.mark.parametrize("seed", [1, 3])
def test_rare_large_costs_count_towards_the_mean(seed):
    def bet(p, seed):  # Its mean is b² − b, and its median −b.
        return 10 * p["b"] ** 2 * (np.random.default_rng(seed).random() < 0.1) - p["b"]

    result = minimize(bet, {"b": (0, 3)}, 200, seeded=True, seed=seed)
    assert (b := result.x["b"]) < 1.5
    assert result.fun == pytest.approx(b**2 - b, abs=3 * result.fun_error + 0.05)


def test_a_limit_on_a_probability_holds():
    def gamble(p, seed):
        return {"loss": -p["a"], "fails": float(np.random.default_rng(seed).random() < p["a"])}

    call = {"objective": "loss", "limits": {"fails": (None, 0.1)}, "seeded": True, "seed": 3}
    result = minimize(gamble, {"a": (0, 1)}, 150, **call)
    assert result.success
    assert result.x["a"] <= 0.1


@pytest.mark.parametrize("integer", [False, True])
def test_a_limit_on_a_flag_is_met_though_it_shows_no_way_in(integer):
    def flagged(p):
        return {"cost": p["a"] ** 2 + p["b"] ** 2, "breaks": float(p["a"] + p["b"] < 3)}

    space = {"a": {"bounds": (-5, 5), "integer": integer}, "b": (-5, 5)}
    call = {"objective": "cost", "limits": {"breaks": (None, 0)}, "x0": {"a": 0, "b": 0}}
    results = [minimize(flagged, space, 100, seed=seed, **call) for seed in range(3)]
    assert all(result.success for result in results)
    assert np.median([result.fun for result in results]) < 7  # The least is 4.5, or 5.


def test_tol_gives_each_category_and_the_next_size_a_search_of_its_own():
    def beam(p):
        density, reach = {"steel": (3, 1), "alloy": (2, 30)}[p["metal"]]
        mass = density * p["width"] * p["depth"] + reach * (p["hole"] - density / 4) ** 2
        return {"mass": mass, "stress": 1 / (p["width"] * p["depth"] ** 2)}

    space = {
        "metal": {"choices": ["steel", "alloy"]}, "depth": {"values": [0.8, 1, 2]},
        "width": (0.1, 3), "hole": (0, 1),
    }  # fmt: skip
    for seed in range(3):
        result = minimize(
            beam, space, 400, objective="mass", limits={"stress": (None, 1)}, tol=1e-6, seed=seed
        )
        assert (result.stop, result.fun) == (Stop.TOL, pytest.approx(1, abs=1e-3))


def test_outputs_are_those_at_x_though_the_function_reuses_its_containers():
    log = {}
    result = minimize(
        lambda x: log.update(at=x[0]) or {"f": x[0] ** 2, "log": log}, [(-1, 2)], 30, objective="f"
    )
    assert result.outputs["log"] == {"at": result.x[0]}


@pytest.mark.parametrize("under_way", [1, 8])
@pytest.mark.parametrize(
    "more", [{}, {"noisy": True}, {"residuals": True}, {"x0": [0, 0]}], ids=str
)
def test_equalities_that_leave_one_point_give_that_point(under_way, more):
    both = LinearConstraint([[1, 2], [2, 1]], 2, 2)
    fun = (lambda x: x) if "residuals" in more else (lambda x: x @ x)
    with Session([(-3, 3)] * 2, 40, constraints=both, seed=0, **more) as session:
        while not session.done:
            asked = []
            while session.room and len(asked) < under_way:
                asked.append(session.ask())
            for x in asked:
                session.tell(x, fun(x))
        np.testing.assert_allclose(session.result().x, 2 / 3)


@pytest.mark.parametrize(
    ("matrix", "low", "high", "reach", "x0"),
    [
        ([[77.08467983688189, -9970.245494141283]], -2e-5, -2e-5, [100, 10], [-5e-24, 7e-25]),
        (
            [[4.6e-5, 0.257, -1.5e-5], [-1.15e-6, -0.0194, -3.45e-7], [9.6e-8, -6.45e-3, 6.8e-7]],
            [-np.inf, -0.0076, -np.inf], [0.466, -0.0076, 0.074],
            [4.2e4, 7.2e9, 2.56e14], [2.6e4, 2.9e9, -1.57e14],
        ),
    ],
    ids=["a tiny start", "a far start"],
)  # fmt: skip
def test_linear_constraints_are_met_in_a_box_that_dwarfs_them(matrix, low, high, reach, x0):
    planes, bounds = LinearConstraint(matrix, low, high), [(-r, r) for r in reach]
    result = minimize(lambda x: x @ x, bounds, 20, x0=x0, constraints=planes, seed=0)
    assert (
        np.min(planes.residual(result.x), axis=0) >= -1e-9 * np.abs(matrix) @ abs(result.x)
    ).all()


@pytest.mark.parametrize("residuals", [True, False])
@pytest.mark.parametrize("start", ["x0", "policy"])
def test_an_earlier_answer_of_all_but_zero_sets_no_scale(tmp_path, residuals, start):
    def fun(x, centre):
        return x - centre if residuals else (x - centre) @ (x - centre)

    call = {"bounds": [(-12, 12)] * 2, "residuals": residuals, "seed": 0}
    minimize(fun, budget=30, args=(0.0,), journal=tmp_path / "0.jsonl", **call)
    given = {"x0": [1e-21, 1e-22]} if start == "x0" else {"policy": tmp_path}
    assert minimize(fun, budget=20, args=(1.0,), **given, **call).fun < 1e-8


def test_a_walk_keeps_near_a_limit_that_small_sizes_miss_a_hundredfold():
    def tube(p):
        stiffness = {"steel": 3, "light": 1}[p["metal"]] * p["wall"] * p["width"] ** 3
        mass = {"steel": 1, "light": 0.8}[p["metal"]] * p["wall"] * p["width"]
        return {"cost": mass + 0.5 * p["stays"], "sag": 2e4 / (p["stays"] + 1) ** 4 / stiffness}

    walls = [1, 1.5, 2, 3, 4, 6.3]
    space = {"width": (0.2, 4), "wall": {"values": walls}, "metal": {"choices": ["steel", "light"]}}
    space["stays"] = {"bounds": (0, 10), "integer": True}
    sizes = [
        {"wall": wall, "metal": metal, "stays": stays, "width": 1}
        for wall in walls
        for metal in ("steel", "light")
        for stays in range(11)
    ]
    exact = [p | {"width": max(tube(p)["sag"] ** (1 / 3), 0.2)} for p in sizes]
    least = min(tube(p)["cost"] for p in exact if p["width"] <= 4)
    found = [
        minimize(tube, space, 60, objective="cost", limits={"sag": (None, 1)}, seed=seed).fun
        for seed in range(5)
    ]
    assert np.median(found) < 1.02 * least


@pytest.mark.parametrize(
    ("returned", "hint"), [({"mass": 1}, "`objective`"), (np.ones(3), "residuals=True")]
)
def test_several_outputs_without_their_keyword_get_a_hint(returned, hint):
    with pytest.raises(InputError, match=hint):
        minimize(lambda x: returned, [(0, 1)], 5)


def test_a_context_that_is_missing_is_named(tmp_path):
    minimize(rosen, [(-2, 2)] * 2, 20, context={"load": 1}, journal=tmp_path / "0.jsonl")
    with pytest.warns(DataWarning, match="load"):
        minimize(rosen, [(-2, 2)] * 2, 5, context={"lode": 1}, policy=tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_sensitivity_is_about_right_or_withheld(seed):
    def queue(p, seed):
        n, rate, (a, b) = p["n"], p["rate"], np.random.default_rng(seed).normal(size=2)
        cost, wait = 3 * n + 2 * rate**2 * n**0.5 + 20 / rate, 8 / (n * rate) + 0.3 / rate
        return {"cost": cost * (1 + 0.04 * a), "wait": wait * (1 + 0.1 * b)}

    space = {"n": {"bounds": (1, 20), "integer": True}, "rate": (0.3, 5)}
    call = {"objective": "cost", "limits": {"wait": (None, 1)}, "noisy": True, "seeded": True}
    result = minimize(queue, space, 200, seed=seed, **call)
    n, rate = result.x.values()
    true = 0.047 * abs(4 * rate * n**0.5 - 20 / rate**2)
    assert not abs(result.sensitivity.parameters["rate"] / true - 1) > 0.6
