import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult, basinhopping, rosen
from scipy.optimize import minimize as scipy_minimize

from optscout import InputError, Stop, minimize
from optscout.catalog import build
from optscout.errors import DataWarning
from optscout.problems.objective import Objective
from optscout.problems.problem import Box, Problem

pytestmark = pytest.mark.filterwarnings("error")

SQUARE = [(-2, 2), (-2, 2)]
PAGES = "minimize", "session", "optimizers"


def test_auto_solves_rosenbrock_and_says_what_ran():
    result = minimize(rosen, SQUARE, 300, seed=0)
    assert isinstance(result, OptimizeResult)
    assert (result.success, result.method) == (True, "auto")
    np.testing.assert_allclose(result.x, [1, 1], atol=1e-5)
    assert all(stage["reason"] and stage["outcome"] for stage in result.stages)
    assert sum(stage["evaluations"] for stage in result.stages) == result.nfev == 300
    assert result.stages[-1]["best"] == result.fun


def test_equal_seeds_give_equal_runs():
    first, again, other = (minimize(rosen, SQUARE, 40, seed=seed) for seed in (0, 0, 1))
    np.testing.assert_equal(dict(first), dict(again))
    assert not np.array_equal(first.history.points, other.history.points)


def test_x0_comes_first_and_the_search_starts_there(method):
    seen = []

    def fun(x):
        seen.append(x)
        return rosen(x)

    result = minimize(fun, [(-2, 2), (1, 1), (-2, 2)], 9, method=method, seed=0, x0=[1, 1, 1])
    assert seen[0].tolist() == result.x.tolist() == [1, 1, 1]
    assert result.nfev == len(seen) == sum(stage["evaluations"] for stage in result.stages) == 9


@pytest.mark.parametrize("method", ["auto", "bfgs", "slsqp", "nelder-mead"])
def test_x0_picks_the_basin(method):
    def wells(x):
        return (x[0] ** 2 - 64) ** 2 + (x[1] - x[0] / 8) ** 2

    for side in (-1, 1):
        x0 = [9 * side, 0]
        result = minimize(wells, [(-10, 10)] * 2, 40, method=method, seed=0, x0=x0)
        assert result.x[0] == pytest.approx(8 * side, abs=0.2)


def test_earlier_data_is_free_and_teaches_the_model():
    def bowl(x):
        return float(np.sum(np.cumsum(x - 0.3) ** 2))

    points = np.random.default_rng(0).uniform(-2, 2, (60, 5))
    values = [bowl(x) for x in points]
    values[3] = math.nan
    informed = minimize(bowl, [(-2, 2)] * 5, 25, seed=0, data=(points, values))
    blind = minimize(bowl, [(-2, 2)] * 5, 25, seed=0)
    assert informed.nfev == 25
    assert informed.fun < 1e-3 * min(blind.fun, np.nanmin(values))


def test_earlier_data_competes_for_the_result_if_within_the_bounds():
    result = minimize(rosen, SQUARE, 3, seed=0, data=([[1, 1], [5, 5]], [0, -1]))
    assert (result.x.tolist(), result.fun) == ([1, 1], 0)


def stop_by_raising(result):
    if result.nfev == 7:
        raise StopIteration


@pytest.mark.parametrize("stop", [stop_by_raising, lambda result: result.nfev == 7])
def test_a_callback_hears_of_each_evaluation_and_can_stop(stop):
    heard = []

    def callback(result):
        heard.append(result)
        return stop(result)

    result = minimize(rosen, SQUARE, 100, seed=0, callback=callback)
    assert [each.nfev for each in heard] == [1, 2, 3, 4, 5, 6, 7]
    assert all(each.fun == rosen(each.x) for each in heard)
    assert (result.nfev, result.fun) == (7, heard[-1].fun)
    assert (result.stop, result.message) == (Stop.CALLBACK, "The callback ended the search.")


def test_the_progress_bar_goes_to_standard_error(capsys):
    minimize(rosen, SQUARE, 30, seed=0)
    assert capsys.readouterr() == ("", "")
    result = minimize(rosen, SQUARE, 30, seed=0, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "30/30" in err
    assert f"{result.fun:.8g}" in err


def test_the_kind_of_workers_does_not_change_the_run():
    def fun(x):  # A closure, which the standard library could not send to a process.
        return float((x[0] - 1) ** 2 + (x[1] - x[0] ** 2) ** 2)

    alone = dict(minimize(fun, SQUARE, 45, seed=0, batch_size=2))
    with ThreadPoolExecutor(3) as pool:
        for workers in ({"workers": pool.map, "batch_size": 2}, {"workers": 2}):
            np.testing.assert_equal(dict(minimize(fun, SQUARE, 45, seed=0, **workers)), alone)


def test_batch_size_fills_the_workers():
    sizes = []

    def counting(fun, points):
        sizes.append(len(points))
        return map(fun, points)

    result = minimize(rosen, SQUARE, 300, seed=0, workers=counting, batch_size=6)
    assert sum(sizes) == 300
    assert sum(math.ceil(size / 6) for size in sizes) < 300 / 6 / 0.8  # Rounds of six workers.
    assert result.fun < 1e-3


def test_as_a_method_of_scipy():
    points, results = [], []
    for callback in (
        points.append,
        lambda intermediate_result: results.append(intermediate_result),
    ):
        found = scipy_minimize(
            lambda x, shift: rosen(x - shift),
            [0, 0],
            args=(0.5,),
            method=minimize,
            bounds=Bounds(-2, 2),
            callback=callback,
            options={"budget": 200, "seed": 0},
        )
        np.testing.assert_allclose(found.x, [1.5, 1.5], atol=1e-4)
    assert len(points) == 200
    np.testing.assert_array_equal(points, [result.x for result in results])
    with pytest.raises(InputError, match="needs `bounds` and options"):
        scipy_minimize(rosen, [0, 0], method=minimize, bounds=SQUARE)


def bowl(x):
    return 1 + float(np.sum((x - 0.3) ** 2) + (x[0] - 0.3) * (x[1] - 0.3))


def through_scipy(x0=(0, 0), bounds=SQUARE, **options):
    options = {"method": "slsqp", "seed": 0, **options}
    return scipy_minimize(bowl, x0, method=minimize, bounds=bounds, options=options)


def test_scipys_generic_options_and_its_starts_outside_the_bounds(capsys):
    assert through_scipy(maxiter=4, disp=False).nfev == 12
    assert through_scipy(maxiter=100, budget=7, disp=True).nfev == 7
    assert "7/7" in capsys.readouterr().err
    result = through_scipy([9, 9], [(0, 0), (1, 2)], maxfev=5)
    assert (result.history.points[0].tolist(), result.status) == ([0, 2], 0)
    with pytest.raises(InputError, match="unknown option 'jurnal'; did you mean 'journal'"):
        through_scipy(budget=5, jurnal="run.jsonl")


def test_inside_basinhopping():
    local = {"method": minimize, "bounds": [(0, 0.5)] * 2}
    local["options"] = {"budget": 20, "method": "slsqp", "seed": 0}
    result = basinhopping(bowl, [0, 0], 3, stepsize=2, minimizer_kwargs=local, rng=0)
    np.testing.assert_allclose(result.x, 0.3, atol=1e-3)


@pytest.mark.parametrize("workers", [1, map])
def test_args_scalar_bounds_and_a_start_that_rounding_put_outside(workers):
    result = minimize(
        lambda x, a, b: a * x.sum() + b, Bounds(0, 0.1), 1,
        args=(10, 1), x0=np.float32([0.1, 0.1]), workers=workers,
    )  # fmt: skip
    assert (result.x.tolist(), result.fun) == ([0.1, 0.1], 3)


def test_bounds_that_may_be_lows_and_highs():
    with pytest.warns(DataWarning, match="look like"):
        minimize(sum, [(0, 1), (5, 5)], 1, method="bfgs")
    assert minimize(sum, [(0, 0), (1, 5)], 1, x0=[0, 2]).fun == 2


def test_masked_values_fail_also_in_data():
    y = np.ma.array([-5.0, 9.0], mask=[True, False])
    result = minimize(lambda x: np.ma.masked, SQUARE, 3, method="bfgs", data=([[0, 0], [1, 1]], y))
    assert result.fun == 9
    assert np.isnan(result.history.values).all()


def test_no_array_is_shared_with_the_caller():
    def call(spoil):
        x0, data, bounds = np.ones(2), (np.zeros((1, 2)), np.ones(1) * 9), np.array(SQUARE, float)

        def fun(x):
            value = bowl(x)
            spoil(x, x0, bounds, *data)
            return value

        return minimize(
            fun, bounds, 20, method="cma-es", seed=0, x0=x0, data=data,
            callback=lambda result: spoil(result.x),
        )  # fmt: skip

    spoiled = call(lambda *arrays: [array.fill(7) for array in arrays])
    np.testing.assert_equal(dict(spoiled), dict(call(lambda *_: None)))


@pytest.mark.parametrize("method", ["bfgs", "slsqp", "dual-annealing"])
@pytest.mark.parametrize("single", [np.float32, lambda value: float(np.float32(value))])
def test_a_float32_objective_does_not_stall_finite_differences(method, single):
    box = Box(np.full(4, -2.0), np.full(4, 2.0), hard=True)
    bounds = Bounds(box.lower, box.upper)
    result = minimize(lambda x: single(bowl(x)), bounds, 80, method=method, seed=0, x0=[1.1] * 4)
    objective = Objective(Problem(lambda x: single(bowl(x)), box), 80)
    run = objective.record(lambda f: build(method, {})(f, np.random.default_rng(0)))
    assert max(result.fun, run.trace_values[-1]) < 1 + 1e-5


@pytest.mark.parametrize(
    "method",
    ["bfgs", "cma-es", "bipop-cma-es", "acm-es", "saacm-es", "nelder-mead", "cobyqa",
     "differential-evolution", "pycma", "lq-cma-es", "bobyqa", "py-bobyqa", "subplex"],
    indirect=True,
)  # fmt: skip
def test_step_sets_the_first_reach_in_each_coordinate(method):
    x0, step = np.array([10.0, 5.0, 10.0]), np.array([0.01, 0, 1.0])
    bounds = [(-100, 100), (5, 5), (-100, 100)]
    result = minimize(bowl, bounds, 6, method=method, seed=0, x0=x0, step=step)
    reach = np.abs(result.history.points - x0).max(axis=0)
    assert (reach <= 5 * step).all()
    assert reach[2] > 0.3


def test_mixed_scales_and_a_fixed_coordinate(method):
    lower, upper = np.array([1e-9, 7.0, -1e9]), np.array([5e-9, 7.0, 3e9])
    seen = []

    def fun(x):
        seen.append(x.copy())
        value = (x[0] / 1e-9 - 2.1) ** 2 + (x[2] / 1e9 - 0.7) ** 2 + x[1]
        x[:] = 0
        return value

    slow = {"ls-step": 900, "differential-evolution": 500, "l-shade": 900}
    budget = (slow | {"cobyqa": 40, "py-bobyqa": 40}).get(method, 250)
    result = minimize(fun, Bounds(lower, upper), budget, method=method, seed=0)
    assert result.nfev == len(seen) <= budget
    assert ((lower <= seen) & (seen <= upper)).all()
    np.testing.assert_allclose(result.x, [2.1e-9, 7, 0.7e9], rtol=0.02)
    assert result.fun == fun(result.x.copy())


def test_a_budget_of_three_in_one_dimension(method):
    result = minimize(lambda x: x**2, [(1, 2)], 3, method=method, seed=0)
    assert (result.nfev, result.success, result.message) == (3, True, "The budget is spent.")
    assert result.fun == result.x[0] ** 2


def test_when_every_evaluation_fails(method):
    result = minimize(lambda x: math.nan, SQUARE, 20, method=method, seed=0)
    assert (result.nfev, result.success) == (20, False)
    assert np.isnan([result.fun, *result.x]).all()


def test_ls_step_copes_with_large_values():
    result = minimize(lambda x: (x[0] - 1234) ** 2, [(0, 1e7)], 500, method="ls-step")
    assert result.x[0] == pytest.approx(1234, abs=0.01)


def test_all_coordinates_fixed():
    result = minimize(sum, Bounds([1, 2], [1, 2]), 100)
    assert (result.x.tolist(), result.fun, result.nfev, result.stop) == ([1, 2], 3, 1, Stop.METHOD)


@pytest.mark.parametrize("workers", [1, map])
@pytest.mark.parametrize("kind", [ValueError, StopIteration])
def test_an_exception_propagates_unchanged(method, kind, workers):
    error = kind("the simulator broke")

    def breaking(x):
        raise error

    with pytest.raises(kind) as caught:
        minimize(breaking, SQUARE, 10, method=method, workers=workers)
    assert caught.value is error


def test_arguments_as_people_write_them():
    bounds = zip([-2, -2], [2, 2], strict=True)
    loose = minimize(rosen, bounds, 1e2, method="BFGS", seed=np.random.default_rng(4))
    strict = minimize(rosen, np.array(SQUARE), np.int64(100), method="bfgs", seed=4)
    np.testing.assert_equal(dict(loose), dict(strict))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fun": 3}, "fun must be callable"),
        ({"fun": lambda x: x}, "one real number, got array"),
        ({"fun": lambda x: None}, "one real number, got None"),
        ({"fun": lambda x: "1.5"}, "one real number"),
        ({"fun": lambda x: np.complex128(1j)}, "one real number"),
        ({"fun": lambda x: (1.0, x)}, "one real number"),
        ({"bounds": None}, "one .low, high. pair"),
        ({"bounds": []}, "one .low, high. pair"),
        ({"bounds": (0, 1)}, "one .low, high. pair"),
        ({"bounds": [(0, 1), (0,)]}, "one .low, high. pair"),
        ({"bounds": [[0, 0, 0], [1, 1, 1]]}, "one .low, high. pair"),
        ({"bounds": [(0, 1), (0, None)]}, r"bounds\[1\] needs two finite limits"),
        ({"bounds": Bounds(0, np.inf)}, r"bounds\[0\] needs two finite limits"),
        ({"bounds": [(0, 1), (3, 2)]}, r"bounds\[1\] has its low limit 3.0 above"),
        ({"bounds": [(-1e308, 1e308)]}, "must lie within"),
        ({"bounds": [(0, 0), (1, 1)]}, r"look like \[lows, highs\]"),
        ({"bounds": [(0, 0), (1, 5)], "x0": [0.5, 2]}, r"write Bounds\(\[0.0, 0.0\], \[1.0, 5.0"),
        ({"step": 0.1}, "needs x0 or data"),
        ({"x0": [0, 0], "step": [1, 0]}, "step must be positive"),
        ({"x0": [0, 0], "step": math.nan}, "step must be positive"),
        ({"x0": [0, 0], "step": [1, 1, 1]}, "step must be one number"),
        ({"x0": np.ma.array([0, 0], mask=[0, 1])}, r"x0\[1\] is nan"),
        ({"x0": np.array([0, 1j])}, "x0 must be an array of real numbers"),
        ({"budget": 0}, "budget must be"),
        ({"budget": 2.5}, "budget must be"),
        ({"budget": math.inf}, "budget must be"),
        ({"budget": True}, "budget must be"),
        ({"budget": "100"}, "budget must be"),
        ({"method": "neldermead"}, "did you mean 'nelder-mead'"),
        ({"method": None}, "unknown method"),
        ({"seed": -1}, "seed must be"),
        ({"x0": [0]}, r"x0 must have shape \(2,\)"),
        ({"x0": [0, 3]}, r"x0\[1\] is 3.0, outside"),
        ({"x0": [math.nan, 0]}, r"x0\[0\] is nan"),
        ({"x0": "here"}, "x0 must be an array of real numbers"),
        ({"data": np.zeros((3, 3))}, "data must be a pair"),
        ({"data": ([[0, 0]], [1, 2])}, r"X must have shape \(2, 2\)"),
        ({"callback": 3}, "callback must be callable"),
        ({"workers": 0}, "workers must be"),
        ({"workers": lambda fun, points: []}, "one value for each"),
        ({"batch_size": 4}, "belong to the method 'auto'"),
        ({"journal": 3}, "journal must be a path"),
        ({"journal": "no/such/folder/run.jsonl"}, "cannot open the journal"),
        ({"method": "auto", "policy": "no-such-policy.json"}, "cannot read the policy"),
        ({"method": "auto", "policy": __file__}, "is not a policy"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        minimize(**{"fun": rosen, "bounds": SQUARE, "budget": 10, "method": "bfgs", **change})


def test_the_manuals_examples_run_without_ray_or_mlflow(tmp_path):
    docs = Path(__file__).parents[2] / "docs"
    text = "".join((docs / f"{page}.md").read_text("utf-8") for page in PAGES)
    examples = re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL)
    assert examples
    script = "\n".join([*examples, "import sys; print({'ray', 'mlflow'} & set(sys.modules))"])
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path)
    assert output.endswith("set()\n")
