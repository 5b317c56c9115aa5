"""Problems in which some coordinates are whole numbers. Each rounds those for itself.

`bbob_mixint` is the suite of Tušar, Brockhoff and Hansen (2019), evaluated by cocoex. The designs
are textbook problems. Their cost is a multiple of the best known, and limits are exact penalties.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.problems import bbob
from optscout.problems.problem import Box, Problem

DIMENSIONS = (5, 10, 20, 40, 80, 160)
INSTANCES = range(1, 1001)
# The powers of ten by which the suite scales each BBOB function, and so its optimum.
_SCALES = (0, -3, -1, -1, 0, -2, 0, -2, -2, -3, -2, -4, -1, 0, -1, 0, 1, 0, 1, -1, 0, 0, 1, -1)
_PENALTY = 5.0  # For each limit, times the share by which it is exceeded.


def bbob_mixint(function: int, dimension: int, instance: int) -> Problem:
    """Four fifths of the coordinates are whole, with 2, 4, 8 or 16 values."""
    if dimension not in DIMENSIONS or instance not in INSTANCES:
        raise InputError(f"bbob-mixint has no instance {instance} in dimension {dimension}")
    optimum = (bbob.bbob(function, 2, instance).optimum or 0) * 10.0 ** _SCALES[function - 1]

    from cocoex import Suite

    options = f"dimensions: {dimension} function_indices: {function}"
    suite = Suite("bbob-mixint", f"instances: {instance}", options)
    coco = suite.get_problem(0)
    whole = np.arange(dimension) < coco.number_of_integer_variables
    box = Box(coco.lower_bounds.copy(), coco.upper_bounds.copy(), hard=True, whole=whole)

    def evaluate(x: Floats, _owner: object = suite) -> float:  # The problem lives in its suite.
        return float(coco(x))

    return Problem(evaluate, box, optimum)


def design(name: str) -> Problem:
    function, lower, upper, whole, optimum = DESIGNS[name]
    box = Box(np.array(lower, float), np.array(upper, float), hard=True, whole=np.array(whole) > 0)
    return Problem(lambda x: function(*box.rounded(x).tolist()), box, optimum)


def _gear_train(a: float, b: float, c: float, d: float) -> float:
    """The squared error of the ratio that four gears' teeth give."""
    return (1 / 6.931 - a * b / (c * d)) ** 2


def _pressure_vessel(shell: float, head: float, radius: float, length: float) -> float:
    """A tank of a given volume, whose plates come in sixteenths of an inch."""
    shell, head = shell / 16, head / 16
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    cost += 3.1661 * shell**2 * length + 19.84 * shell**2 * radius
    volume = math.pi * radius**2 * (length + 4 / 3 * radius)
    ratios = 0.0193 * radius / shell, 0.00954 * radius / head, 1_296_000 / volume
    return _penalised(cost / 6059.714335, *ratios)


def _speed_reducer(
    b: float, m: float, z: float, l1: float, l2: float, d1: float, d2: float
) -> float:
    """The weight of a gearbox whose pinion has z teeth, under limits on stress and deflection."""
    weight = 0.7854 * b * m**2 * (3.3333 * z**2 + 14.9334 * z - 43.0934)
    weight += -1.508 * b * (d1**2 + d2**2) + 7.4777 * (d1**3 + d2**3)
    weight += 0.7854 * (l1 * d1**2 + l2 * d2**2)
    return _penalised(
        weight / 2994.471066,
        *(27 / (b * m**2 * z), 397.5 / (b * m**2 * z**2)),
        *(1.93 * l1**3 / (m * z * d1**4), 1.93 * l2**3 / (m * z * d2**4)),
        math.sqrt((745 * l1 / (m * z)) ** 2 + 16.9e6) / (110 * d1**3),
        math.sqrt((745 * l2 / (m * z)) ** 2 + 157.5e6) / (85 * d2**3),
        *(m * z / 40, 5 * m / b, b / (12 * m), (1.5 * d1 + 1.9) / l1, (1.1 * d2 + 1.9) / l2),
    )


def _penalised(cost: float, *ratios: float) -> float:
    return cost + _PENALTY * sum(max(ratio - 1, 0.0) for ratio in ratios)


class Design(NamedTuple):
    function: Callable[..., float]
    lower: list[float]
    upper: list[float]
    whole: list[int]
    optimum: float


DESIGNS = {
    "gear-train": Design(_gear_train, [12] * 4, [60] * 4, [1] * 4, _gear_train(16, 19, 43, 49)),
    "pressure-vessel": Design(
        _pressure_vessel, [1, 1, 10, 10], [99, 99, 200, 200], [1, 1, 0, 0], 1
    ),
    "speed-reducer": Design(
        _speed_reducer,
        [2.6, 0.7, 17, 7.3, 7.3, 2.9, 5],
        [3.6, 0.8, 28, 8.3, 8.3, 3.9, 5.5],
        [0, 0, 1, 0, 0, 0, 0],
        1,
    ),
}
