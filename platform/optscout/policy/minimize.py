"""One call that minimises a function within bounds and a budget."""

import math
import reprlib
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from optscout.arrays import Floats
from optscout.errors import InputError, unknown
from optscout.optimizers.catalog import BUILT_INS, build
from optscout.problems.objective import Objective, Run
from optscout.problems.problem import Box, Problem

_AUTO = "acm-es"
_LARGEST = 1e150  # Covariances hold the squares of widths.
# The benchmark's limit suits BBOB's values. On larger ones it would end every line at once.
_OPTIONS = {"ls-step": {"max_difficulty": math.inf}}


def minimize(
    fun: Callable[[Floats], float],
    bounds: ArrayLike | Bounds,
    budget: int,
    *,
    method: str = "auto",
    seed: int | np.random.Generator | None = None,
) -> OptimizeResult:
    """Minimise `fun` within `bounds`, calling it at most `budget` times.

    Parameters
    ----------
    fun : callable
        Maps a point of shape (d,) to a number. NaN and infinity are failed evaluations, which
        consume budget while the search goes on. An exception ends the search and propagates.
    bounds : sequence of d (low, high) pairs, or scipy.optimize.Bounds
        Finite limits that no evaluation leaves. Equal limits fix a coordinate.
    budget : int
        The most evaluations.
    method : str
        The name of a built-in optimizer. "auto" is "saacm-es" on every problem.
    seed : int or numpy.random.Generator, optional
        Equal seeds give equal runs, and a larger budget extends a smaller one's run.

    Returns
    -------
    scipy.optimize.OptimizeResult
        `x` and `fun` are the best point and its value, `nfev` counts evaluations, `method` names
        the optimizer that ran and `message` says why it stopped. `success` means that some value
        was finite, not that a minimum was reached. Without one, `x` and `fun` are NaN.

    Raises
    ------
    InputError
        If an argument is wrong, or `fun` returns anything but one real number.
    """
    if not callable(fun):
        raise InputError(f"fun must be callable, got {reprlib.repr(fun)}")
    lower, upper = _limits(bounds)
    budget, name, rng = _budget(budget), _name(method), _generator(seed)
    optimizer = build(name, _OPTIONS.get(name, {}))

    free = lower < upper

    def complete(free_part: Floats) -> Floats:
        x = lower.copy()
        x[free] = free_part
        return x

    box = Box(lower[free], upper[free], hard=True)
    objective = Objective(Problem(lambda x: _scalar(fun(complete(x))), box), budget)
    if free.any():
        run = objective.record(lambda f: optimizer(f, rng))
    else:
        run = objective.record(_evaluate_only_point)

    success = run.best_x is not None
    return OptimizeResult(
        x=np.full(len(lower), math.nan) if run.best_x is None else complete(run.best_x),
        fun=float(run.trace_values[-1]) if success else math.nan,
        nfev=run.evaluations,
        success=success,
        message=_message(run, budget),
        method=name,
    )


def _evaluate_only_point(objective: Objective) -> str:
    objective(np.empty(0))
    return "every coordinate is fixed"


def _message(run: Run, budget: int) -> str:
    if run.best_x is None:
        return "Every evaluation gave NaN or infinity."
    if run.evaluations == budget:
        return "The budget is spent."
    return f"Stopped within the budget: {run.stop_reason}."


def _limits(bounds: ArrayLike | Bounds) -> tuple[Floats, Floats]:
    given = np.column_stack([bounds.lb, bounds.ub]) if isinstance(bounds, Bounds) else bounds
    try:
        pairs = np.array(list(given), dtype=float)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        pairs = np.empty(0)
    if pairs.shape[1:] != (2,) or len(pairs) == 0:
        raise InputError(
            "bounds must hold one (low, high) pair of numbers for each coordinate, such as "
            f"[(0, 1), (-5, 5)]; got {reprlib.repr(bounds)}"
        )
    for i, (low, high) in enumerate(pairs.tolist()):
        if not (math.isfinite(low) and math.isfinite(high)):
            raise InputError(f"bounds[{i}] needs two finite limits, got ({low}, {high})")
        if low > high:
            raise InputError(f"bounds[{i}] has its low limit {low} above its high limit {high}")
        if max(-low, high) > _LARGEST or 0 < high - low < 1 / _LARGEST:
            raise InputError(
                f"bounds[{i}] must lie within ±{_LARGEST:g} and, unless fixed, be at least "
                f"{1 / _LARGEST:g} wide; got ({low}, {high})"
            )
    return pairs[:, 0], pairs[:, 1]


def _budget(budget: Any) -> int:
    # 1e4 is a float, and a common way to write a budget.
    whole = isinstance(budget, Real) and not isinstance(budget, bool) and float(budget).is_integer()
    if not whole or budget < 1:
        raise InputError(f"budget must be a whole number of at least 1, got {budget!r}")
    return int(budget)


def _name(method: object) -> str:
    name = str(method).lower()  # SciPy's users write "BFGS" and "Nelder-Mead".
    if name != "auto" and name not in BUILT_INS:
        raise InputError(unknown("method", str(method), ["auto", *BUILT_INS]))
    return _AUTO if name == "auto" else name


def _generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(
            f"seed must be a non-negative integer, a Generator or None, got {seed!r}"
        ) from None


def _scalar(value: Any) -> float:
    """`value` as a float. Like SciPy, this accepts an array of one element."""
    try:
        number = np.asarray(value).item()
        if not isinstance(number, str | bytes):
            return float(number)
    except (TypeError, ValueError):
        pass
    raise InputError(f"fun must return one real number, got {reprlib.repr(value)}")
