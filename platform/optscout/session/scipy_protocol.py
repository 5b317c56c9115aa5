"""Lets `minimize` be the `method` of `scipy.optimize.minimize`, which calls it in its own way."""

import functools
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from optscout.core.values import as_floats
from optscout.errors import InputError, unknown
from optscout.session import arguments

Arguments = ParamSpec("Arguments")


def also_a_scipy_method(
    minimize: Callable[Arguments, OptimizeResult],
) -> Callable[Arguments, OptimizeResult]:
    """Translate the calls that come from SciPy, which alone pass `hessp`."""

    @functools.wraps(minimize)
    def either(*args: Arguments.args, **kwargs: Arguments.kwargs) -> OptimizeResult:
        if "hessp" in kwargs:
            return _from_scipy(minimize, *args, **kwargs)
        return minimize(*args, **kwargs)

    return either


def _from_scipy(minimize: Callable[..., OptimizeResult], /, *given: Any, **options: Any) -> Any:
    fun, x0 = given[0], as_floats(given[1], "x0")
    for unused in ("jac", "hess", "hessp"):
        options.pop(unused, None)
    with suppress(InputError):  # SciPy does not check it, and one that means nothing stops nothing.
        options["tol"] = arguments.number("tol", options.pop("tol", None), 0)
    iteration = len(x0) + 1  # The evaluations that a value and its gradient take.
    costs = {"budget": 1, "maxfev": 1, "maxfun": 1, "maxiter": iteration}
    budgets = [
        cost * arguments.count(name, limit)
        for name, cost in costs.items()
        if (limit := options.pop(name, None)) not in (None, math.inf)
    ]
    bounds = options.pop("bounds", None)
    if bounds is None or not budgets:
        raise InputError("as a method of SciPy's, this needs `bounds` and options={'budget': N}")
    options.setdefault("progress", bool(options.pop("disp", False)))
    known = inspect.signature(minimize).parameters
    for name in options.keys() - known.keys():
        raise InputError(unknown("option", name, known.keys() - {"fun", "x0"} | {*costs, "disp"}))

    if not isinstance(bounds, Bounds):  # SciPy has settled that they are pairs.
        bounds = Bounds(*arguments.as_pairs(bounds).T)
    lower, upper = arguments.limits(bounds, x0, None)
    if x0.shape == lower.shape:  # As SciPy's own methods do, and as `basinhopping` needs.
        x0 = np.clip(x0, lower, upper)
    if (callback := options.get("callback")) is not None:
        options["callback"] = _as_scipy_calls(callback)
    result = minimize(fun, bounds, min(budgets), x0=x0, **options)
    result.update(status=int(not result.success), nit=math.ceil(result.nfev / iteration))
    return result


def _as_scipy_calls(callback: Callable[..., object]) -> Callable[[OptimizeResult], object]:
    """SciPy gives the result to a parameter named `intermediate_result`, and otherwise `x`."""
    arguments.function("callback", callback)
    with suppress(ValueError):  # Some built-in functions have no signature.
        if set(inspect.signature(callback).parameters) == {"intermediate_result"}:
            return lambda result: callback(intermediate_result=result)
    return lambda result: callback(result.x)
