"""The test functions of the ACM-ES slides (Loshchilov, Schoenauer and Sebag, PPSN 2010).

The slides name the functions and give the noise levels. Formulas, starting boxes and step sizes are
the customary ones, with which our CMA-ES needs the evaluations that the slides report for theirs.
"""

from collections.abc import Callable

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError, unknown
from optscout.problems.problem import Box, Problem

DIMENSIONS = range(2, 1001)


def slides(function: str, dimension: int, rng: np.random.Generator) -> Problem:
    """One of `FUNCTIONS`, with least value 0. Only the noisy sphere draws from `rng`."""
    if function not in _SETUPS:
        raise InputError(unknown("slides function", function, FUNCTIONS))
    if dimension not in DIMENSIONS:
        raise InputError(
            f"the slides suite has no dimension {dimension}; "
            f"use {DIMENSIONS[0]} to {DIMENSIONS[-1]}"
        )
    formula, low, high, step = _SETUPS[function]
    if function == "noisy-sphere":
        formula = _with_noise(formula, dimension, rng)
    box = Box.cube(low, high, dimension, step)
    return Problem(lambda x: float(formula(x[None])[0]), box, 0.0, formula)


def _sphere(x: Floats) -> Floats:
    return np.asarray((x**2).sum(axis=1))


def _schwefel(x: Floats) -> Floats:
    return _sphere(x.cumsum(axis=1))


def _rosenbrock(x: Floats) -> Floats:
    return 100 * _sphere(x[:, :-1] ** 2 - x[:, 1:]) + _sphere(x[:, :-1] - 1)


def _ackley(x: Floats) -> Floats:
    # Written with expm1 and sin², so that nothing cancels near the optimum.
    d = x.shape[1]
    funnel = np.expm1(-0.2 * np.sqrt(_sphere(x) / d))
    ripples = np.expm1(-2 * _sphere(np.sin(np.pi * x)) / d)
    return np.asarray(-20 * funnel - np.e * ripples)


def _ellipsoid(x: Floats) -> Floats:
    return _sphere(x * np.logspace(0, 3, x.shape[1]))


def _rastrigin(x: Floats) -> Floats:
    return _sphere(x) + 20 * _sphere(np.sin(np.pi * x))


def _with_noise(
    formula: Callable[[Floats], Floats], dimension: int, rng: np.random.Generator
) -> Callable[[Floats], Floats]:
    """Log-normal noise at the slides' levels, interpolated between their three dimensions."""
    level = np.interp(dimension, (10, 20, 40), (0.15, 0.11, 0.08))
    return lambda x: formula(x) * np.exp(level * rng.standard_normal(len(x)))


# The formula, the starting box's lower and upper bound, and the initial step size.
_SETUPS: dict[str, tuple[Callable[[Floats], Floats], float, float, float]] = {
    "schwefel": (_schwefel, -10, 10, 10),
    "schwefel-fourth-root": (lambda x: _schwefel(x) ** 0.25, -10, 10, 10),
    "rosenbrock": (_rosenbrock, -5, 5, 0.5),
    "noisy-sphere": (_sphere, -3, 7, 5),
    "ackley": (_ackley, 1, 30, 14.5),
    "ellipsoid": (_ellipsoid, 1, 5, 2),
    "rastrigin": (_rastrigin, 1, 5, 2),
}
FUNCTIONS: tuple[str, ...] = tuple(_SETUPS)
