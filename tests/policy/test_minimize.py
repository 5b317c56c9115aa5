import math
import re
import subprocess
import sys
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult, rosen

from optscout import InputError, minimize
from optscout.optimizers.catalog import BUILT_INS

pytestmark = pytest.mark.filterwarnings("error")

SQUARE = [(-2, 2), (-2, 2)]


@pytest.fixture(params=["auto", *BUILT_INS])
def method(request):
    if request.param in ("pycma", "lq-cma-es") and find_spec("cma") is None:
        pytest.skip("the pycma extra is not installed")
    return request.param


def test_auto_solves_rosenbrock_and_says_what_ran():
    result = minimize(rosen, SQUARE, 600, seed=0)
    assert isinstance(result, OptimizeResult)
    assert result.success
    np.testing.assert_allclose(result.x, [1, 1], atol=1e-3)
    np.testing.assert_equal(
        dict(minimize(rosen, SQUARE, 600, method=result.method, seed=0)), result
    )


def test_mixed_scales_and_a_fixed_coordinate(method):
    lower, upper = np.array([1e-9, 7.0, -1e9]), np.array([5e-9, 7.0, 3e9])
    seen = []

    def fun(x):
        seen.append(x.copy())
        value = (x[0] / 1e-9 - 2.1) ** 2 + (x[2] / 1e9 - 0.7) ** 2 + x[1]
        x[:] = 0
        return value

    budget = {"ls-step": 900, "differential-evolution": 500, "cobyqa": 40}.get(method, 250)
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
    result = minimize(sum, [(1, 1), (2, 2)], 100)
    assert (result.x.tolist(), result.fun, result.nfev) == ([1, 2], 3, 1)


def test_an_exception_propagates():
    with pytest.raises(ZeroDivisionError):
        minimize(lambda x: 1 / 0, SQUARE, 10)


def test_arguments_as_people_write_them():
    bounds = zip([-2, -2], [2, 2], strict=True)
    loose = minimize(rosen, bounds, 1e2, method="BFGS", seed=np.random.default_rng(4))
    strict = minimize(rosen, np.array(SQUARE), np.int64(100), method="bfgs", seed=4)
    np.testing.assert_equal(dict(loose), strict)


@pytest.mark.parametrize("value", [2, np.float32(2), np.array(2.0), [[2.0]], Fraction(2)])
def test_any_single_number_is_a_value(value):
    assert minimize(lambda x: value, SQUARE, 2, method="bfgs").fun == 2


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
        ({"budget": 0}, "budget must be"),
        ({"budget": 2.5}, "budget must be"),
        ({"budget": math.inf}, "budget must be"),
        ({"budget": True}, "budget must be"),
        ({"budget": "100"}, "budget must be"),
        ({"method": "neldermead"}, "did you mean 'nelder-mead'"),
        ({"method": None}, "unknown method"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        minimize(**{"fun": rosen, "bounds": SQUARE, "budget": 10, "method": "bfgs", **change})


def test_the_manuals_examples_run_without_ray_or_mlflow():
    docs = Path(__file__).parents[2] / "docs"
    text = (docs / "minimize.md").read_text("utf-8") + (docs / "optimizers.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL)
    assert examples
    script = "\n".join([*examples, "import sys; print({'ray', 'mlflow'} & set(sys.modules))"])
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")
