"""Every setting together with every other, on a small design problem whose answer SciPy knows."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import LinearConstraint, NonlinearConstraint

from optscout import Session, Stop, minimize

pytestmark = pytest.mark.filterwarnings("error")

BOUNDS = [(0, 20), (-4, 4), (-4, 4)]
SETTINGS = ("residuals", "constraints", "whole", "noise", "workers")
SUBSETS = [s for n in range(6) for s in itertools.combinations(SETTINGS, n)]


def misfit(x):
    n, a, b = x
    return np.array([n - 6.3, 4 * a - 0.8 * n, 5 * b - 2 * a**2])


def cost(x):
    return misfit(x) @ misfit(x)


def stress(x):
    return x[1] ** 2 + 2 * x[2] ** 2


@cache
def least(limited, whole):
    limits = [NonlinearConstraint(stress, -np.inf, 1)] * limited
    ranges = [(n, n) for n in range(21)] if whole else BOUNDS[:1]
    return min(
        optimize.minimize(
            cost, [each[0], 0, 0], bounds=[each, *BOUNDS[1:]], constraints=limits, tol=1e-12
        ).fun
        for each in ranges
    )


class Simulation:
    """Its noise follows from the point and from how often it has been there, in any thread."""

    def __init__(self, subset):
        self.subset, self.visits, self.lock = subset, Counter(), threading.Lock()

    def __call__(self, x):
        x = np.array([x["n"], x["a"], x["b"]], dtype=float)
        with self.lock:
            self.visits[x.tobytes()] += 1
            rng = np.random.default_rng([self.visits[x.tobytes()], *x.view(np.uint64).tolist()])
        noise = rng.normal(0, 0.01, 4) * ("noise" in self.subset)
        fit = misfit(x) + noise[:3] if "residuals" in self.subset else cost(x) + noise[0]
        return {"fit": fit, "stress": stress(x) + noise[3] / 4}


@pytest.mark.parametrize("subset", SUBSETS, ids=lambda subset: "+".join(subset) or "plain")
def test_each_subset_of_the_settings_finds_what_random_search_does_not(subset):
    limited, whole, noisy = ("constraints" in subset), ("whole" in subset), ("noise" in subset)
    space = {"n": {"bounds": BOUNDS[0], "integer": whole}, "a": BOUNDS[1], "b": BOUNDS[2]}
    budget, allowed = (240, 0.06) if noisy else (400 if "workers" in subset else 150, 1e-5)
    call = {"objective": "fit", "residuals": "residuals" in subset, "noisy": noisy, "seed": 0}
    call |= {"limits": {"stress": (None, 1)}} if limited else {}
    call |= {} if noisy else {"target": least(limited, whole) + allowed}
    with ThreadPoolExecutor(8) as threads:
        call |= {"executor": threads, "workers": 8} if "workers" in subset else {}
        result = minimize(Simulation(subset), space, budget, **call)
    x = np.array(list(result.x.values()))
    assert result.success
    assert cost(x) <= least(limited, whole) + allowed
    assert not limited or stress(x) <= 1
    assert not whole or type(result.x["n"]) is int
    assert result.outputs["stress"] == pytest.approx(stress(x), abs=0.01 * noisy)

    sample = np.random.default_rng(0).uniform(*np.transpose(BOUNDS), (budget, 3))
    sample[:, 0] = np.rint(sample[:, 0]) if whole else sample[:, 0]
    blind = min(cost(x) for x in sample if not limited or stress(x) <= 1)
    assert blind > least(limited, whole) + 2 * allowed


KEYWORDS = {
    "residuals": {"residuals": True},
    "linear": {"constraints": [LinearConstraint([[0.1, 1, 1]], 0, 1.5)]},
    "nonlinear": {"constraints": [NonlinearConstraint(stress, 0, 1)]},
    "noisy": {"noisy": True},
    "integrality": {"integrality": [True, False, False]},
    "log_scale": {"log_scale": [True, False, False]},
    "endless": {"bounds": [(1, np.inf), (0, 5), (-np.inf, 5)]},
    "fixed": {"bounds": [(1, 9), (0, 5), (0.3, 0.3)]},
    "step": {"step": 0.5},
    "tol": {"tol": 1e-3},
    "data": {"data": None},
    "batch_size": {"batch_size": 4},
    "method": {"method": "nelder-mead"},
}
# A method of SciPy's names its points one by one, so a batch has no meaning for it.
PAIRS = [pair for pair in itertools.combinations(KEYWORDS, 2) if pair != ("batch_size", "method")]


@pytest.mark.parametrize("pair", PAIRS, ids="+".join)
def test_any_two_keywords_work_together_and_resume_exactly(pair, journal):
    first, second = (KEYWORDS[name] for name in pair)
    given = {"bounds": [(1, 9), (0, 5), (0, 5)], "x0": [1, 0.1, 0.3], "seed": 1} | first | second
    if first.keys() == second.keys() == {"constraints"}:
        given["constraints"] = first["constraints"] + second["constraints"]
    fun = misfit if "residuals" in given else cost
    if "data" in given:
        given["data"] = [[2, 0.2, 0.3]], [fun(np.array([2, 0.2, 0.3]))]
    whole = minimize(fun, budget=36, **given)
    minimize(fun, budget=36, journal=journal, callback=lambda so_far: so_far.nfev == 17, **given)
    resumed, x = minimize(fun, budget=36, journal=journal, **given), whole.history.points
    np.testing.assert_array_equal(resumed.history.points, x)
    assert whole.nfev == 36 or whole.stop == Stop.TOL
    assert resumed.fun == whole.fun == pytest.approx(cost(whole.x))
    assert whole.fun < 0.8 * whole.history.values[0]
    assert "linear" not in pair or (x @ [0.1, 1, 1] <= 1.5 + 1e-9).all()
    assert "nonlinear" not in pair or stress(whole.x) <= 1
    assert "integrality" not in pair or (x[:, 0] % 1 == 0).all()


@pytest.mark.parametrize("name", ["step", "residuals", "nonlinear", "linear"])
def test_eight_points_under_way_reach_the_answer_sooner_than_one(name):
    """On a simulated clock, where an evaluation takes between 0.2 and 1.8."""
    given = {"bounds": BOUNDS, "x0": [12, -2, 3], **KEYWORDS[name]}
    fun = misfit if name == "residuals" else cost
    limits = given.get("constraints", ())
    target = optimize.minimize(cost, [5, 0, 0], constraints=limits, tol=1e-12).fun + 1e-6

    def time(workers, seed):
        session, running, now = Session(budget=600, target=target, seed=seed, **given), [], 0
        rng = np.random.default_rng(seed)
        while not session.done:
            while len(running) < workers and session.room:
                running.append((now + rng.uniform(0.2, 1.8), session.ask()))
            now, x = running.pop(int(np.argmin([end for end, _ in running])))
            session.tell(x, fun(x))
        assert session.stop == Stop.TARGET
        return now

    assert np.median([time(8, seed) for seed in range(3)]) < time(1, 0) / 1.7


def test_workers_get_full_rounds_that_do_not_depend_on_who_ends_first():
    def run(order):
        session, sizes = Session(BOUNDS, 96, batch_size=8, residuals=True, seed=0), set()
        while not session.done:
            sizes.add(session.ready % 8)
            for x in [session.ask() for _ in range(session.ready)][::order]:
                session.tell(x, misfit(x))
        assert sizes == {0}
        return sorted(session.result().history.points.tolist())

    assert run(1) == run(-1)
