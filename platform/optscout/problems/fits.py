"""A seeded generator of calibration problems: the squared error of a curve, within hard bounds.

Unlike the bowls of `generated`, these have bent valleys, plateaus and parameters that hardly
matter. A function's number fixes its terms and its box, and an instance draws the true parameters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from optscout.arrays import Floats
from optscout.problems.problem import Box, Problem

FUNCTIONS = range(1, 2**31)
DIMENSIONS = range(2, 41)
INSTANCES = range(1, 2**31)

_SEED = 0x6669_7473
_TIMES = np.linspace(0.02, 1, 50)


class _Term(NamedTuple):
    """A curve of unit height, and the range of each parameter. A positive range may be in logs."""

    curve: Callable[..., Floats]
    ranges: tuple[tuple[float, float], ...]


_RATE, _PLACE, _WIDTH = (0.5, 30.0), (0.0, 1.0), (0.03, 0.5)
_TERMS = (
    _Term(lambda rate: np.exp(-rate * _TIMES), (_RATE,)),
    _Term(lambda half: _TIMES / (half + _TIMES), ((0.02, 2.0),)),
    _Term(lambda power: _TIMES**power, ((0.2, 6.0),)),
    _Term(lambda place, width: np.exp(-(((_TIMES - place) / width) ** 2)), (_PLACE, _WIDTH)),
    _Term(lambda place, width: 1 / (1 + ((_TIMES - place) / width) ** 2), (_PLACE, _WIDTH)),
    _Term(lambda place, width: np.tanh((_TIMES - place) / width), (_PLACE, _WIDTH)),
    _Term(
        lambda rate, pitch: np.exp(-rate * _TIMES) * np.sin(pitch * _TIMES),
        ((0.5, 5.0), (2.0, 20.0)),
    ),
)
_HEIGHT = (0.2, 5.0)


def fit(function: int, dimension: int, instance: int) -> Problem:
    """A sum of terms with `dimension` parameters in all, against exact data from the same sum."""
    return with_solution(function, dimension, instance)[0]


def with_solution(function: int, dimension: int, instance: int) -> tuple[Problem, Floats]:
    """The problem, and the parameters (d,) that made its data."""
    rng = np.random.default_rng([_SEED, function, dimension])
    terms: list[_Term] = []
    ranges: list[tuple[float, float]] = []
    while left := dimension - len(ranges):
        # No term has a single parameter, so none may be left over.
        able = [term for term in _TERMS if left - len(term.ranges) - 1 in (0, *range(2, left))]
        terms.append(able[rng.integers(len(able))])
        ranges += [_HEIGHT, *terms[-1].ranges]
    limits = np.array(ranges)
    in_logs = (limits[:, 0] > 0) & (rng.random(dimension) < 0.5)
    limits[in_logs] = np.log(limits[in_logs])
    scale = 10 ** rng.uniform(0, 2)

    def curve(x: Floats) -> Floats:
        parameters = iter(np.where(in_logs, np.exp(x), x).tolist())
        total = np.zeros_like(_TIMES)
        for term in terms:
            total += next(parameters) * term.curve(*(next(parameters) for _ in term.ranges))
        return total

    rng = np.random.default_rng([_SEED, function, dimension, instance])
    solution = rng.uniform(limits[:, 0], limits[:, 1])
    data, optimum = curve(solution), float(rng.uniform(0, 50))
    problem = Problem(
        lambda x: optimum + scale * float(np.sum((curve(x) - data) ** 2)),
        Box(limits[:, 0], limits[:, 1], hard=True),
        optimum,
    )
    return problem, solution
