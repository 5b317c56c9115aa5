"""SciPy's minimizers, with independent restarts.

Tolerances are tightened so that a run can reach a precision of 1e-8. The local methods are given
bounds only where the box is hard, while the global ones always search inside it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.core.values import DOUBLE
from optscout.optimizers.adapters.adapter import Adapter, FromPoint, Standardised
from optscout.optimizers.frame import REACH

_TOLERANCE = 1e-11
_ITERATIONS_PER_DIMENSION = 1000


class _SciPy(Adapter):
    library = "scipy"


@dataclass(frozen=True, kw_only=True)
class SLSQP(_SciPy, FromPoint):
    """Sequential quadratic programming with forward differences.

    Parameters
    ----------
    scale_values : bool
        Scale each run's values so that its first has the size 100, the square of the box's width.
        SLSQP's first Hessian is the identity, which suits only values of about that size.
    """

    family = "quasi-newton"
    citation = (
        "Kraft (1988). A software package for sequential quadratic programming. DFVLR-FB 88-28."
    )
    takes_constraints = True
    differences = True

    scale_values: bool = False

    def _run(self, function: Standardised, rng: np.random.Generator, restart: int) -> None:
        z, options, unit = _start(function, rng), _differences(function), 0.0

        def scaled(point: Floats) -> float:
            nonlocal unit
            value = function(point)
            unit = unit or abs(value) / (2 * REACH) ** 2 or 1.0
            return value / unit

        f, tolerance = (scaled, 1e-14) if self.scale_values else (function, _TOLERANCE)
        _descend(
            f,
            z,
            "SLSQP",
            function.hard,
            constraints=_constraints(function),
            ftol=tolerance,
            **options,
        )


@dataclass(frozen=True)
class NelderMead(_SciPy, FromPoint):
    """The simplex method, with coefficients that adapt to the dimension."""

    family = "direct-search"
    citation = (
        "Gao and Han (2012). Implementing the Nelder-Mead simplex algorithm with adaptive "
        "parameters. Computational Optimization and Applications 51."
    )

    def _run(self, function: Standardised, rng: np.random.Generator, restart: int) -> None:
        z = _start(function, rng)
        step = 1.0 if function.step is None else np.minimum(function.step, REACH)
        _descend(
            function,
            z,
            "Nelder-Mead",
            function.hard,
            # SciPy's own simplex scales with each coordinate, so it is flat near the centre.
            initial_simplex=np.vstack([z, z - np.diag(np.copysign(step, z))]),
            adaptive=len(z) > 1,  # In one dimension it would shrink the simplex to a point.
            xatol=_TOLERANCE,
            fatol=_TOLERANCE,
        )


@dataclass(frozen=True)
class COBYQA(_SciPy, FromPoint):
    """A trust-region method on interpolated quadratic models."""

    family = "trust-region"
    citation = (
        "Ragonneau (2022). Model-based derivative-free optimization methods and software. "
        "PhD thesis, The Hong Kong Polytechnic University."
    )
    takes_constraints = True

    def _run(self, function: Standardised, rng: np.random.Generator, restart: int) -> None:
        from scipy.optimize import _cobyqa_py

        # SciPy holds this lock for a whole run, so one that awaits a value would block all others.
        lock = getattr(_cobyqa_py, "COBYQA_LOCK", None)
        # The trust region is a ball, so the coordinates are stretched to make the first one fit.
        scale = 1.0 if function.step is None else np.minimum(function.step, REACH)

        def unlocked(f: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
            def call(u: Floats) -> Any:
                if lock is None:
                    return f(scale * u)
                lock.release()
                try:
                    return f(scale * u)
                finally:
                    lock.acquire()

            return call

        u, constraints = _start(function, rng) / scale, _constraints(function, unlocked)
        limits = function.hard, REACH / scale
        _descend(unlocked(function), u, "COBYQA", *limits, constraints, final_tr_radius=1e-8)


@dataclass(frozen=True)
class DifferentialEvolution(_SciPy):
    """DE/best/1/bin with a population of 15·d."""

    family = "differential-evolution"
    citation = (
        "Storn and Price (1997). Differential evolution: a simple and efficient heuristic for "
        "global optimization over continuous spaces. Journal of Global Optimization 11."
    )
    takes_constraints = True

    def _run(self, function: Standardised, rng: np.random.Generator, restart: int) -> None:
        from scipy.optimize import differential_evolution

        init: str | Floats = "latinhypercube"
        if function.start is not None and function.step is not None:
            low = np.maximum(function.start - 2 * function.step, -REACH)
            high = np.minimum(function.start + 2 * function.step, REACH)
            init = rng.uniform(low, high, (15 * function.dimension, function.dimension))
        # The default tolerance is 1% of the mean value, so adding a constant would end a run.
        differential_evolution(
            function, function.bounds, tol=1e-15, atol=_TOLERANCE, rng=rng, x0=function.start,
            init=init, constraints=_constraints(function),
        )  # fmt: skip


@dataclass(frozen=True)
class DualAnnealing(_SciPy):
    """Generalised simulated annealing, with L-BFGS-B from its best points."""

    family = "annealing"
    citation = (
        "Xiang, Sun, Fan and Gong (1997). Generalized simulated annealing algorithm and its "
        "application to the Thomson model. Physics Letters A 233."
    )
    differences = True

    def _run(self, function: Standardised, rng: np.random.Generator, restart: int) -> None:
        from scipy.optimize import dual_annealing

        local = None
        if options := _differences(function):  # The rest repeats SciPy's defaults.
            options["maxiter"] = min(max(6 * function.dimension, 100), 1000)
            local = {"method": "L-BFGS-B", "bounds": function.bounds, "options": options}
        dual_annealing(
            function, function.bounds, minimizer_kwargs=local, rng=rng, x0=function.start
        )


def _differences(function: Standardised) -> dict[str, Any]:
    """The option that lengthens SciPy's differences, if the values are coarser than float64."""
    return {} if function.epsilon == DOUBLE else {"eps": math.sqrt(function.epsilon)}


def _constraints(
    function: Standardised, wrap: Callable[[Any], Any] = lambda f: f
) -> tuple[Any, ...]:
    from scipy.optimize import NonlinearConstraint

    sides = (function.constraint, -np.inf), (function.equality, 0.0)
    return tuple(NonlinearConstraint(wrap(f), low, 0) for f, low in sides if f)


def _start(function: Standardised, rng: np.random.Generator) -> Floats:
    if function.start is not None:
        return function.start
    return rng.uniform(-REACH, REACH, function.dimension)


def _descend(
    f: Callable[[Floats], float],
    z: Floats,
    method: str,
    hard: bool,
    reach: float | Floats = REACH,
    constraints: tuple[Any, ...] = (),
    **options: object,
) -> None:
    from scipy.optimize import Bounds, minimize

    options["maxiter"] = _ITERATIONS_PER_DIMENSION * len(z)
    bounds = Bounds(-reach * np.ones_like(z), reach * np.ones_like(z)) if hard else None
    minimize(f, z, method=method, bounds=bounds, constraints=constraints, options=options)
