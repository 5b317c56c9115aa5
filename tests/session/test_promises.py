"""What a result promises, on drawn problems, checked with the problem's own functions.

Each is convex in coordinates u of order one, which are then scaled and shifted. A longer run:
`PROMISES=0-2000 pytest tests/session/test_promises.py`.
"""

import json
import math
import os
from collections import Counter

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

from optscout import Stop, learn, minimize

pytestmark = pytest.mark.filterwarnings("error")

FIRST, LAST = map(int, os.environ.get("PROMISES", "0-24").split("-"))
NOISE = 0.02


class Drawn:
    def __init__(self, seed):
        rng = self.rng = np.random.default_rng(seed)
        d = int(rng.integers(1, 5))
        self.whole = (rng.random(d) < 0.5) & (rng.random() < 0.35)
        self.units = np.where(
            self.whole, 3.0, 10.0 ** rng.integers(-12, 13, d * (rng.random() < 0.7) or 1)
        )
        self.shift = self.units * rng.choice([0, 0, 10, 1000], d)
        self.centre = rng.uniform(-1, 1, d) * (rng.random(d) < 0.85)
        self.matrix = np.linalg.qr(rng.standard_normal((d, d)))[0] * 10 ** rng.uniform(-0.4, 0.4, d)
        self.size, self.own_size = 10.0 ** rng.integers(-12, 13, 2)
        self.residuals, self.noisy = rng.random(2) < 0.3
        self.offset = 0 if self.residuals else rng.choice([0, 0, 1, -1e3, 1e7])
        self.normal, self.wall = (v / np.linalg.norm(v) for v in rng.standard_normal((2, d)))
        self.kind = rng.choice(["", "", "", "ball", "plane", "linear", "linear plane"])
        self.kind = "ball" if "plane" in self.kind and (~self.whole).sum() < 2 else self.kind
        self.fails, self.calls = rng.random() < 0.3, Counter()

    def __reduce__(self):  # Its count of calls is no part of the function that a journal watches.
        return str, ()

    def u(self, x):
        return (x - self.shift) / self.units

    def gap(self, u):
        return np.square((u - self.centre) @ self.matrix).sum()

    def excess(self, u):
        if self.kind == "ball":
            return np.square(u - 0.3 * self.normal).sum() - 0.8
        return u @ self.normal + 0.2 if self.kind else -1.0

    def works(self, u):
        return not (self.fails and u @ self.wall > 1.9)

    def meets(self, u, slack=0.0):
        if "plane" in self.kind:  # It holds to six digits of x.
            return abs(self.excess(u)) < 3e-6 * (np.abs(self.shift / self.units).max() + 30)
        return self.excess(u) <= slack + 1e-7

    def __call__(self, x):
        u, self.calls[x.tobytes()] = self.u(x), self.calls[x.tobytes()] + 1
        rng = np.random.default_rng([self.calls[x.tobytes()], *x.view(np.uint64).tolist()])
        noise = NOISE * self.noisy * rng.standard_normal(len(u)) + (
            0 if self.works(u) else math.nan
        )
        if self.residuals:
            return math.sqrt(self.size) * ((u - self.centre) @ self.matrix + noise)
        return self.size * (self.offset + self.gap(u) + noise[0])

    def keywords(self):
        rng, d = self.rng, len(self.units)
        reach = rng.choice([3, 3, 3, 1e4, 1e9, math.inf])
        given = {"bounds": Bounds(self.shift - reach * self.units, self.shift + reach * self.units)}
        if reach > 1e4 or rng.random() < 0.5:
            start = rng.uniform(-1, 1, d) * rng.choice([1, 1, 1e-16])
            x0 = self.shift + self.units * start
            given["x0"] = np.where(self.whole, np.rint(x0), x0)
        if self.kind.startswith("linear"):
            row = self.own_size * self.normal / self.units
            level = row @ self.shift - 0.2 * self.own_size
            given["constraints"] = LinearConstraint(
                row, level if "plane" in self.kind else -np.inf, level
            )
        elif self.kind:
            low = 0 if self.kind == "plane" else -np.inf
            given["constraints"] = NonlinearConstraint(self.limited, low, 0)
        if rng.random() < 0.25:
            given["method"] = rng.choice(["slsqp", "nelder-mead", "cma-es", "bfgs"])
        elif rng.random() < 0.3:
            given["batch_size"] = 4
        tol = rng.choice([0, 1e-3, 1e-6, 1e-6, 1e-10])
        flags = {"integrality": self.whole, "residuals": self.residuals, "noisy": self.noisy}
        return (
            given | flags | {"tol": tol, "budget": int(rng.choice([15, 40 * d, 40 * d])), "seed": 0}
        )

    def limited(self, x):
        return self.own_size * self.excess(self.u(x))

    def least_with(self, u):
        """SLSQP's least gap, among points with the whole numbers of `u`."""
        kind = "eq" if "plane" in self.kind else "ineq"
        limits = [{"type": kind, "fun": lambda u: -self.excess(u)}] * bool(self.kind)
        limits += [{"type": "ineq", "fun": lambda u: 1.9 - u @ self.wall}] * self.fails
        bounds = [(v, v) if whole else (None, None) for v, whole in zip(u, self.whole, strict=True)]
        return optimize.minimize(self.gap, u, bounds=bounds, constraints=limits, tol=1e-14).fun


@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_the_promises_hold(seed, journal):
    problem, heard = Drawn(seed), []
    call = problem.keywords() | {"journal": journal}
    if seed % 5 == 4 and "method" not in call:  # It has learned from problems like it.
        call["policy"] = journal.parent
        for day in range(seed % 3 * 2 + 1):
            earlier = Drawn(seed)
            earlier.centre += np.random.default_rng(day).normal(0, 0.1, len(problem.centre))
            minimize(earlier, **call | {"journal": journal.with_stem(str(day)), "budget": 25})
    minimize(problem, **call, callback=lambda so_far: so_far.nfev == 9)
    result = minimize(problem, **call, callback=heard.append)
    points, values = result.history
    assert sum(problem.calls.values()) == result.nfev <= call["budget"]
    assert result.nfev == call["budget"] or result.stop in (Stop.TOL, Stop.EXHAUSTED, Stop.METHOD)
    assert result.stop != Stop.METHOD or "method" in call
    assert "journal" not in [stage["optimizer"] for stage in result.stages]
    again = minimize(problem, **call)
    np.testing.assert_equal(dict(again), dict(result))
    assert result.message in repr(result)
    if not result.success:
        return

    u, tried = problem.u(result.x), [problem.u(x) for x in points]
    assert (points == result.x).all(axis=1).any()
    assert problem.works(u) and problem.meets(u)  # noqa: PT018
    assert not (result.x[problem.whole] % 1).any()

    gap = result.fun / problem.size - problem.offset
    rivals = [
        problem.gap(v)
        for v in tried
        if problem.works(v) and "plane" not in problem.kind and problem.meets(v, -1e-6)
    ]
    noise = NOISE * (1 + 2 * math.sqrt(problem.gap(u)) * problem.residuals) * problem.noisy
    rounding = 1e-14 * (abs(problem.offset) + problem.gap(u)) + 1e-100
    assert gap == pytest.approx(problem.gap(u), abs=4 * noise + rounding)
    assert problem.gap(u) <= min(rivals, default=math.inf) + 8 * noise + rounding
    assert not problem.noisy or math.isfinite(result.fun_error)

    if result.stop == Stop.TOL and not problem.noisy:
        reach = np.abs(result.x / problem.units).max() + 1
        allowed = 30 * call["tol"] * reach**2 + 1e3 * rounding + 1e-5 * ("plane" in problem.kind)
        assert problem.whole.all() or problem.gap(u) <= problem.least_with(u) + allowed + 1e-9
        for step in np.vstack([np.diag(side / problem.units)[problem.whole] for side in (1, -1)]):
            beside = u + step
            inside = (
                (call["bounds"].lb <= result.x + step * 3)
                & (result.x + step * 3 <= call["bounds"].ub)
            ).all()
            if (
                inside
                and problem.works(beside)
                and problem.excess(beside) < -1e-6
                and "plane" not in problem.kind
            ):
                assert problem.gap(beside) >= problem.gap(u) - rounding

    assert result.fun == result.stages[-1]["best"]
    assert not heard or (heard[-1].fun, *heard[-1].x) == (result.fun, *result.x)
    assert learn(journal).report
    learn(journal).save(policy := journal.with_suffix(".json"))
    assert json.loads(policy.read_text())["problems"][0]["x"] == result.x.tolist()
    assert np.isfinite(values).any()
