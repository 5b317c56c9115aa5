"""Whole numbers, log scales, infinite bounds, stop rules and asynchronous evaluation."""

import itertools
import math
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, rosen
from scipy.optimize import minimize as scipy_minimize

from optscout import InputError, Session, Stop, minimize, plot
from optscout.problems import mixed

pytestmark = pytest.mark.filterwarnings("error")

SQUARE = [(-2, 2)] * 2
# Bounds, a start, and the flags of integrality and log_scale.
COORDINATES = [
    ((-2, 2), 0.5, 0, 0), ((3, 3), 3, 0, 0), ((1e-9, 1e3), 1e-3, 0, 1), ((0, 1), 0, 1, 0),
    ((-2.5, 2.5), 1, 1, 0), ((1, 1000), 7, 1, 1), ((-math.inf, math.inf), 2, 0, 0),
    ((0, math.inf), 0, 1, 0), ((0.1, math.inf), 5, 0, 1), ((1, math.inf), 2, 1, 1),
]  # fmt: skip


def bumpy(x):
    return math.nan if 0.3 < x[0] < 0.4 else float(np.sum(np.arcsinh(x - 0.7) ** 2))


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    coordinates=st.lists(st.sampled_from(COORDINATES), min_size=1, max_size=3),
    method=st.sampled_from(["auto", "auto", "auto", "cma-es", "slsqp", "nelder-mead", "bfgs"]),
    budget=st.integers(2, 40),
    started=st.booleans(),
    under_way=st.sampled_from([1, 1, 3]),
    step=st.sampled_from([None, 0.1]),
    rule=st.sampled_from([{}, {}, {"target": 0.5}, {"tol": 1e-2}, {"time_limit": 1e3}]),
)
def test_keywords_combine(coordinates, method, budget, started, under_way, step, rule):
    bounds, x0, whole, log = (np.array(column, float) for column in zip(*coordinates, strict=True))
    start = {"x0": x0, "step": step} if started or np.isinf(bounds).any() else {}
    options = {"method": method, "seed": 0, "integrality": whole, "log_scale": log, **start, **rule}
    calls = []

    def run(most, **more):
        with Session(Bounds(*bounds.T), budget, **options, **more) as session:
            while not session.done and len(calls) < most:
                for x in [session.ask() for _ in range(min(under_way, session.room))][::-1]:
                    calls.append(x)
                    session.tell(x, bumpy(x))
            return session.result()

    with TemporaryDirectory() as folder:
        run(budget // 2, journal=f"{folder}/run.jsonl")
        result = run(math.inf, journal=f"{folder}/run.jsonl")
    points = np.array(calls)
    assert len(np.unique(points, axis=0)) == len(points) == result.nfev <= budget
    assert (result.nfev == budget) or result.stop != Stop.BUDGET
    assert ((bounds[:, 0] <= points) & (points <= bounds[:, 1]) & np.isfinite(points)).all()
    assert not (points[:, whole == 1] % 1).any()
    assert "journal" not in [stage["optimizer"] for stage in result.stages]
    if under_way == 1:
        np.testing.assert_array_equal(run(math.inf).history.points, points)


@pytest.mark.parametrize("under_way", [1, 4])
def test_a_small_space_is_exhausted(under_way):
    with ThreadPoolExecutor(4) as threads:
        result = minimize(
            rosen, [(-0.5, 3.9), (2, 2), (1, 9)], 100, integrality=True, log_scale=[0, 0, 1],
            seed=0, executor=threads, workers=under_way, asynchronous=True,
        )  # fmt: skip
    every = list(itertools.product(range(4), [2], range(1, 10)))
    assert sorted(map(tuple, result.history.points)) == every
    assert (result.stop, result.fun) == (Stop.EXHAUSTED, min(map(rosen, every)))


def test_a_mixed_problem_is_solved_where_rounding_would_miss():
    def valley(x):  # The relaxed minimum has x[0] = 3.4, but the best whole point has 5 and 3.
        return 100 * (3 * x[0] - 5 * x[1]) ** 2 + (x[0] - 3.4) ** 2 + (x[2] - x[0] / 7) ** 2

    result = minimize(valley, [(0, 20), (0, 20), (-5, 5)], 150, integrality=[1, 1, 0], seed=0)
    np.testing.assert_allclose(result.x, [5, 3, 5 / 7], atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "slsqp"])
def test_log_scale_finds_a_tiny_rate_and_reaches_the_limits(method):
    def misfit(x):
        return math.log(x[0] / 3e-8) ** 2 - math.log(x[1])

    result = minimize(misfit, [(1e-9, 1e3), (0.3, 70)], 80, log_scale=True, method=method, seed=0)
    assert result.x.tolist() == [pytest.approx(3e-8, rel=1e-3), 70]


@pytest.mark.parametrize("method", ["auto", "slsqp", "nelder-mead", "cma-es"])
def test_infinite_bounds_reach_far_from_the_start(method):
    def far(x):
        return (x[0] - 300) ** 2 + (x[1] + 40) ** 2

    bounds = [(0, None), (-math.inf, math.inf)]
    result = minimize(far, bounds, 600, x0=[1, 1], method=method, seed=0, target=1e-3)
    assert result.stop == Stop.TARGET
    assert result.history.values[-1] <= 1e-3 < result.history.values[:-1].min()


@pytest.mark.parametrize("method", ["auto", "slsqp", "bfgs", "nelder-mead", "cobyqa", "cma-es"])
@pytest.mark.parametrize("floor", [0, 1])
def test_tol_stops_soon_after_convergence_and_not_before(method, floor):
    def fit(x):
        return floor + (x[0] - 1) ** 2 + 5 * (x[1] - x[0] ** 2) ** 2

    result = minimize(fit, SQUARE, 3000, x0=[-1, 1], method=method, seed=0, tol=1e-6)
    assert result.stop == Stop.TOL
    assert result.fun - floor < 1e-5
    arrival = np.argmax(result.history.values - floor < (1e-6 if floor else 1e-11)) + 1
    assert result.nfev < 2 * arrival + 30


@pytest.mark.parametrize("integrality", [True, [1, 1, 0, 0]])
def test_tol_with_whole_numbers(integrality):
    def bowl(x):
        return 1 + np.sum(np.cumsum(x - [3, -4, 2, 5]) ** 2)

    result = minimize(bowl, [(-50, 50)] * 4, 1000, integrality=integrality, tol=1e-6, seed=0)
    assert (result.stop, result.fun) == (Stop.TOL, pytest.approx(1))
    assert result.nfev < 150


def test_a_finer_tol_continues_a_journal_and_a_coarser_one_costs_nothing(journal):
    def spent(tol, **more):
        return minimize(rosen, SQUARE, 999, method="nelder-mead", seed=0, tol=tol, **more).nfev

    coarse, fine = spent(1e-2, journal=journal), spent(1e-6, journal=journal)
    assert coarse < fine == spent(1e-2, journal=journal) == spent(1e-6, journal=journal)
    assert minimize(rosen, SQUARE, fine, journal=journal).x == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize(("tol", "stop"), [(1e-6, "tol"), (0, "budget"), (-1, "budget")])
def test_scipys_tol_arrives(tol, stop):
    options = {"budget": 250, "method": "slsqp", "seed": 0}
    result = scipy_minimize(rosen, [0, 0], method=minimize, bounds=SQUARE, tol=tol, options=options)
    assert (result.stop, result.status) == (stop, 0)
    assert result.fun < 1e-8


def test_time_limit_by_a_clock_that_the_objective_turns(monkeypatch):
    clock = []
    monkeypatch.setattr(time, "monotonic", lambda: len(clock))
    result = minimize(lambda x: clock.append(1) or 0.0, SQUARE, 50, method="bfgs", time_limit=6.5)
    assert (result.nfev, result.stop) == (7, Stop.TIME_LIMIT)
    assert minimize(rosen, SQUARE, 50, method="bfgs", time_limit=0).nfev == 1


def test_asynchronous_workers_do_not_wait_for_a_slow_one():
    others, count = threading.Event(), itertools.count(1)

    def fun(x):
        if (n := next(count)) == 1:
            assert others.wait(30)
        elif n == 20:
            others.set()
        return rosen(x)

    with ThreadPoolExecutor(3) as threads:
        options = {"method": "cma-es", "seed": 0, "executor": threads, "workers": 3}
        assert minimize(fun, SQUARE, 30, asynchronous=True, **options).nfev == 30
        together = minimize(rosen, SQUARE, 30, **options)
    np.testing.assert_equal(
        dict(together), dict(minimize(rosen, SQUARE, 30, method="cma-es", seed=0))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"integrality": [True] * 3}, "integrality must be True, or a flag for each of the 2"),
        ({"integrality": [0, 2]}, "integrality must be"),
        ({"log_scale": "yes"}, "log_scale must be"),
        ({"log_scale": [0, 1]}, r"log_scale needs positive limits in bounds\[1\]"),
        ({"integrality": True, "bounds": [(0.2, 0.8)]}, "needs a whole number within"),
        ({"integrality": True, "bounds": [(0, 1e17)]}, r"within ±2\*\*53"),
        ({"integrality": True, "x0": [0, 0.5]}, r"x0\[1\] is 0.5, but integrality"),
        ({"bounds": [(0, math.nan)], "x0": [1]}, r"bounds\[0\] holds no number"),
        ({"bounds": [(0, math.inf)], "x0": [math.inf]}, r"x0\[0\] is inf"),
        ({"target": math.nan}, "target must be"),
        ({"time_limit": "1h"}, "time_limit must be"),
        ({"tol": -1}, "tol must be"),
        ({"tol": True}, "tol must be"),
        ({"asynchronous": 8}, "asynchronous must be"),
        ({"asynchronous": True, "workers": map}, "with asynchronous or executor, workers"),
        ({"executor": ThreadPoolExecutor}, "executor must be"),
    ],
)
def test_bad_input_is_named_before_any_evaluation(change, message):
    with pytest.raises(InputError, match=message):
        minimize(**{"fun": pytest.fail, "bounds": SQUARE, "budget": 5, **change})


def test_journals_that_do_not_fit_say_why(journal):
    minimize(rosen, SQUARE, 3, method="bfgs", journal=journal)
    with pytest.raises(InputError, match="which integrality rules out"):
        Session(SQUARE, 9, integrality=True, journal=journal)
    journal.write_text(journal.read_text().replace('journal": 2', 'journal": "2"'))
    with pytest.raises(InputError, match="must be the number 2, without quotes"):
        Session(SQUARE, 9, journal=journal)


def test_a_result_and_its_journal_give_the_same_picture(journal):
    result = minimize(bumpy, SQUARE, 40, x0=[0.35, 1], integrality=[0, 1], seed=0, journal=journal)
    expected = sorted((stage["optimizer"], stage["evaluations"]) for stage in result.stages)
    for source in (result, journal):
        axes = plot(source).axes[0]
        bands = [
            (bands.get_label(), np.ptp(band.vertices[:, 0]))
            for bands in axes.collections
            for band in bands.get_paths()
        ]
        assert sorted(bands) == [stage for stage in expected if stage[1]]
        np.testing.assert_array_equal(axes.lines[0].get_ydata(), result.history.values)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("pressure-vessel", [13, 7, 42.0984456, 176.6365958]),
        ("speed-reducer", [3.5, 0.7, 17, 7.3, 7.7153199, 3.3502147, 5.2866545]),
    ],
)
def test_the_designs_give_their_best_known_cost(name, published):
    assert mixed.design(name).function(np.array(published)) == pytest.approx(1, abs=1e-6)


def test_bbob_mixints_optimum_is_cocos(tmp_path, monkeypatch):
    from cocoex import Suite

    monkeypatch.chdir(tmp_path)
    for function, coco in enumerate(Suite("bbob-mixint", "instances: 2", "dimensions: 5"), 1):
        coco._best_parameter("print")
        problem = mixed.bbob_mixint(function, 5, 2)
        best = np.loadtxt("._bbob_problem_best_parameter.txt")
        assert problem.function(best) == pytest.approx(problem.optimum, abs=1e-9)


def test_the_manuals_examples(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    for name, code in re.findall(r'(?ms)^```python(?: title="(.+?)")?\n(.*?)^```', page):
        exec(code, {} if name else names)
    assert names["result"].success
