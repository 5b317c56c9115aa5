"""BFGS and the line searches, against their definitions, SciPy and the BBOB-2009 results."""

import csv
import itertools
import math
import re
import tarfile

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from optscout.optimizers.base import Start, drive
from optscout.optimizers.local.bfgs import BFGS
from optscout.optimizers.local.line_search import LSFminbnd, LSStep, brent, step
from optscout.optimizers.local.wolfe import Trial, wolfe_step
from optscout.problems.bbob import bbob
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem

shifts, frequencies = st.floats(-5, 5), st.floats(0.1, 8)


def solve(optimizer, problem, budget=50_000, precision=None, seed=0):
    objective = Objective(problem, budget, precision)
    return objective.record(lambda f: optimizer(f, np.random.default_rng(seed)))


def wavy(shift, frequency):
    return lambda t: (t - shift) ** 2 + 3 * math.sin(frequency * t + 0.3)


def positions(line, f):
    visited = [next(line)]
    while True:
        try:
            visited.append(line.send(f(visited[-1])))
        except StopIteration:
            return visited


@given(shifts, frequencies)
def test_brent_visits_the_points_of_scipys_fminbound(shift, frequency):
    f, theirs = wavy(shift, frequency), []
    scipy.optimize.fminbound(lambda t: theirs.append(t) or f(t), -6, 6, xtol=1e-10)
    ours = positions(brent(-6.0, 6.0), f)
    # The last few moves depend on rounding, and SciPy rounds the machine epsilon to 2.2e-16.
    np.testing.assert_allclose(ours[:8], theirs[:8], atol=1e-6)
    assert ours[-1] == pytest.approx(theirs[-1], abs=1e-6)


@given(shifts, frequencies)
def test_step_always_bisects_the_easiest_interval(shift, frequency):
    f = wavy(shift, frequency)
    visited = positions(step(-6.0, 6.0, 80, math.inf), f)
    assert visited[:2] == [-6, 6]
    assert len(visited) == 80
    for n in range(2, 80):
        knots = np.sort(visited[:n])
        values = np.array([f(t) for t in knots])
        depths = np.sqrt(values - values.min() + 1e-8)
        difficulty = ((depths[:-1] + depths[1:]) / np.diff(knots)) ** 2
        chosen = np.searchsorted(knots, visited[n]) - 1
        assert visited[n] == (knots[chosen] + knots[chosen + 1]) / 2
        assert difficulty[chosen] == pytest.approx(difficulty.min(), rel=1e-12)


def test_step_finds_a_minimum_between_ends_that_fail():
    def f(t):
        return (t - 2.2) ** 2 if 1 < t < 2.9 else math.inf

    assert min(map(f, positions(step(-6.0, 6.0, 400, 1e7), f))) < 1e-8


def test_a_soft_box_is_widened_by_a_tenth_on_each_side():
    slope = Problem(lambda x: float(x[0] - x[1]), Box(np.array([-5.0, 0]), np.array([5.0, 100])))
    np.testing.assert_array_equal(solve(LSStep(starts=1), slope).best_x, [-6, 110])


@given(shifts, frequencies, st.floats(1e-4, 1e3))
def test_the_line_search_meets_the_strong_wolfe_conditions(shift, frequency, alpha):
    f = wavy(shift + 20, frequency)

    def trial(t):
        slope = 2 * (t - shift - 20) + 3 * frequency * math.cos(frequency * t + 0.3)
        return Trial(t, f(t), slope, np.empty(0), np.empty(0))

    def probe(t):
        yield
        return trial(t)

    origin = trial(0.0)
    search = wolfe_step(probe, origin, alpha)
    with pytest.raises(StopIteration) as stop:
        [next(search) for _ in range(100)]
    found = stop.value.value
    assert found.f <= origin.f + 0.01 * found.alpha * origin.slope
    assert abs(found.slope) <= 0.9 * abs(origin.slope)


def test_bfgs_asks_for_each_gradient_as_one_batch():
    search = BFGS().search(Box.cube(-5, 5, 4), np.random.default_rng(0))
    asked = next(search)
    for _ in range(30):
        np.testing.assert_array_equal(asked[1:] != asked[0], np.eye(4, dtype=bool))
        asked = search.send(scipy.optimize.rosen(asked.T))


@pytest.mark.parametrize("seed", range(5))
def test_bfgs_solves_bounded_least_squares_from_one_start(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(8, 6))
    b = A @ rng.normal(scale=2, size=6)
    reference = scipy.optimize.lsq_linear(A, b, (-1, 1), method="bvls")
    assert reference.active_mask.any()
    box = Box(-np.ones(6), np.ones(6), hard=True)
    run = solve(BFGS(starts=1), Problem(lambda x: np.sum((A @ x - b) ** 2) / 2, box))
    np.testing.assert_allclose(run.best_x, reference.x, atol=1e-5)


def test_bfgs_given_each_coordinates_scale_needs_no_learning():
    curvatures = np.logspace(0, 4, 6)
    problem = Problem(lambda x: curvatures @ x**2, Box.cube(-40, 20, 6), 0.0)

    def trials(step):
        search = BFGS().search(problem.box, np.random.default_rng(0), Start(np.ones(6), step=step))
        return Objective(problem, 5000, 1e-6).record(lambda f: drive(search, f)).evaluations / 7

    assert trials(curvatures**-0.5) < 6 < 12 < trials(None)


def test_bfgs_differences_survive_a_narrow_box_far_from_zero():
    problem = Problem(lambda x: np.sum((x - 1e9 - 0.3) ** 2), Box.cube(1e9, 1e9 + 1, 3))
    assert solve(BFGS(starts=1), problem).trace_values[-1] < 1e-6


def test_bfgs_leaves_a_ridge_that_no_step_can_flatten():
    for instance in range(1, 6):
        assert solve(BFGS(starts=20), bbob(13, 2, instance), 10_000).stop_reason == "start limit"


@pytest.mark.parametrize("function", [7, 10, 15, 16, 24])
def test_bfgs_starts_last_as_long_as_the_originals(reference_data, function):
    with tarfile.open(reference_data / "coco-archives" / "BFGS_ros_2009_d2_d10.tgz") as archive:
        infos = (m for m in archive if m.name.endswith(f"_f{function}.info"))
        text = "\n".join(archive.extractfile(info).read().decode() for info in infos)
    entries = " ".join(re.findall(r"DIM10\.dat(.*)", text))
    per_start = np.mean([int(n) for n in re.findall(r":(\d+)\|", entries)]) / 100
    runs = [solve(BFGS(starts=4), bbob(function, 10, i), seed=i) for i in range(1, 6)]
    assert np.mean([run.evaluations for run in runs]) / 4 == pytest.approx(per_start, rel=0.2)


@pytest.mark.parametrize(
    ("algorithm", "optimizer", "functions", "factor"),
    [
        ("BFGS", BFGS(), [1, 2, 5, 6, 8, 9, 10, 12, 14], 2),
        ("LSfminbnd", LSFminbnd(), [1, 2, 5], 1.15),
        ("LSstep", LSStep(), [1, 2, 3, 4, 5], 1.15),
    ],
)
def test_erts_match_the_published_ones_in_5d(
    reference_data, algorithm, optimizer, functions, factor
):
    with (reference_data / "bbob-published-ert.csv").open() as table:
        published = {
            int(row["function"]): float(row["ert"])
            for row in csv.DictReader(table)
            if (row["algorithm"], row["dimension"], row["target"]) == (algorithm, "5", "1e-3")
        }
    ratios = []
    for function in functions:
        runs = [
            solve(optimizer, bbob(function, 5, instance), precision=1e-3, seed=[instance, repeat])
            for instance, repeat in itertools.product(range(1, 6), range(3))
        ]
        ert = sum(r.evaluations for r in runs) / sum(r.stop_reason == "target" for r in runs)
        ratios.append(ert / published[function])
    assert 1 / factor < min(ratios) <= max(ratios) < factor
    assert 0.8 < np.exp(np.mean(np.log(ratios))) < 1.25
