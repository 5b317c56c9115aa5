"""Textbook functions from outside BBOB and the generator, shifted and rotated: a test set.

Each formula has the least value 0 over all of space. Its customary range is scaled to the width of
[−5, 5], and an instance rotates it about its minimum and moves that to a random place and value.
"""

import math
import zlib
from collections.abc import Callable
from itertools import pairwise
from math import cos, exp, pi, sin, sqrt
from typing import NamedTuple

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError, unknown
from optscout.problems.generated import random_rotation
from optscout.problems.problem import Box, Problem

DIMENSIONS = range(2, 41)
INSTANCES = range(1, 2**31)

Point = list[float]  # At these lengths, lists are several times faster than arrays.


def textbook(function: str, dimension: int, instance: int) -> Problem:
    """One instance of one of `FUNCTIONS`, started in [−5, 5]^d."""
    return with_solution(function, dimension, instance)[0]


def with_solution(function: str, dimension: int, instance: int) -> tuple[Problem, Floats]:
    """The problem, and a point at which it is least."""
    if function not in _ENTRIES:
        raise InputError(unknown("textbook function", function, FUNCTIONS))
    if dimension not in DIMENSIONS or instance not in INSTANCES:
        raise InputError(
            f"the textbook suite has no dimension {dimension} with instance {instance}; use "
            f"{DIMENSIONS[0]} to {DIMENSIONS[-1]} dimensions, and instances from 1"
        )
    formula, reach, place = _ENTRIES[function]
    rng = np.random.default_rng([zlib.crc32(function.encode()), dimension, instance])
    solution, optimum = rng.uniform(-4, 4, dimension), float(rng.uniform(-500, 500))
    matrix = random_rotation(dimension, rng) * (reach or dimension**2) / 5
    least = np.array([place(i, dimension) for i in range(1, dimension + 1)])

    def value(x: Floats) -> float:
        try:
            return optimum + formula((matrix @ (x - solution) + least).tolist())
        except (OverflowError, ValueError):  # Far outside the box.
            return math.inf

    return Problem(value, Box.cube(-5, 5, dimension), optimum), solution


def _squares(z: Point) -> float:
    return sum(t * t for t in z)


def _ackley(z: Point) -> float:
    waves = sum(cos(2 * pi * t) for t in z) / len(z)
    return 20 - 20 * exp(-0.2 * sqrt(_squares(z) / len(z))) + math.e - exp(waves)


def _alpine(z: Point) -> float:
    return sum(abs(t * sin(t) + 0.1 * t) for t in z)


def _bohachevsky(z: Point) -> float:
    return sum(
        a * a + 2 * b * b - 0.3 * cos(3 * pi * a) - 0.4 * cos(4 * pi * b) + 0.7
        for a, b in pairwise(z)
    )


def _brown(z: Point) -> float:
    return sum(math.pow(a * a, b * b + 1) + math.pow(b * b, a * a + 1) for a, b in pairwise(z))


def _brown_almost_linear(z: Point) -> float:
    excess = sum(z) - len(z) - 1
    return sum((t + excess) ** 2 for t in z[:-1]) + (math.prod(z) - 1) ** 2


def _dixon_price(z: Point) -> float:
    return (z[0] - 1) ** 2 + sum(
        i * (2 * b * b - a) ** 2 for i, (a, b) in enumerate(pairwise(z), 2)
    )


def _griewank(z: Point) -> float:
    return 1 + _squares(z) / 4000 - math.prod(cos(t / sqrt(i)) for i, t in enumerate(z, 1))


def _happy_cat(z: Point) -> float:
    squares, d = _squares(z), len(z)
    return sqrt(sqrt(abs(squares - d))) + (squares / 2 + sum(z)) / d + 0.5


def _hgbat(z: Point) -> float:
    squares, total = _squares(z), sum(z)
    return sqrt(abs(squares**2 - total**2)) + (squares / 2 + total) / len(z) + 0.5


def _levy(z: Point) -> float:
    *rest, last = w = [1 + (t - 1) / 4 for t in z]
    middle = sum((t - 1) ** 2 * (1 + 10 * sin(pi * t + 1) ** 2) for t in rest)
    return sin(pi * w[0]) ** 2 + middle + (last - 1) ** 2 * (1 + sin(2 * pi * last) ** 2)


def _penalized(z: Point) -> float:
    middle = sum((a - 1) ** 2 * (1 + sin(3 * pi * b) ** 2) for a, b in pairwise(z))
    ends = sin(3 * pi * z[0]) ** 2 + (z[-1] - 1) ** 2 * (1 + sin(2 * pi * z[-1]) ** 2)
    return 0.1 * (middle + ends) + sum(100 * max(abs(t) - 5, 0) ** 4 for t in z)


def _pinter(z: Point) -> float:
    total = 0.0
    for i, t in enumerate(z, 1):
        before, after = z[i - 2], z[i % len(z)]
        a = before * sin(t) + sin(after)
        b = before * before - 2 * t + 3 * after - cos(t) + 1
        total += i * (t * t + 20 * sin(a) ** 2 + math.log10(1 + i * b * b))
    return total


def _powell(z: Point) -> float:
    """Blocks of four; the last wraps round if it must."""
    blocks = ([z[(i + j) % len(z)] for j in range(4)] for i in range(0, len(z), 4))
    return sum(
        (a + 10 * b) ** 2 + 5 * (c - e) ** 2 + (b - 2 * c) ** 4 + 10 * (a - e) ** 4
        for a, b, c, e in blocks
    )


def _qing(z: Point) -> float:
    return sum((t * t - i) ** 2 for i, t in enumerate(z, 1))


def _quintic(z: Point) -> float:
    return sum(abs(((((t - 3) * t + 4) * t + 2) * t - 10) * t - 4) for t in z)


def _salomon(z: Point) -> float:
    radius = sqrt(_squares(z))
    return 1 - cos(2 * pi * radius) + 0.1 * radius


def _schwefel_2_22(z: Point) -> float:
    return sum(map(abs, z)) + abs(math.prod(z))


_TANG = -2.903534027771178


def _styblinski_tang(z: Point) -> float:
    least = _TANG**4 - 16 * _TANG**2 + 5 * _TANG
    return sum(t**4 - 16 * t * t + 5 * t - least for t in z) / 2


def _trid(z: Point) -> float:
    d = len(z)
    least = -d * (d + 4) * (d - 1) / 6
    return sum((t - 1) ** 2 for t in z) - sum(a * b for a, b in pairwise(z)) - least


def _trigonometric(z: Point) -> float:
    shared = len(z) - sum(map(cos, z))
    return sum((shared + i * (1 - cos(t)) - sin(t)) ** 2 for i, t in enumerate(z, 1))


def _variably_dimensioned(z: Point) -> float:
    weighted = sum(i * (t - 1) for i, t in enumerate(z, 1))
    return sum((t - 1) ** 2 for t in z) + weighted**2 + weighted**4


def _wavy(z: Point) -> float:
    return 1 - sum(cos(10 * t) * exp(-t * t / 2) for t in z) / len(z)


def _whitley(z: Point) -> float:
    terms = (100 * (a * a - b) ** 2 + (1 - b) ** 2 for a in z for b in z)
    return sum(t * t / 4000 - cos(t) + 1 for t in terms)


def _zakharov(z: Point) -> float:
    weighted = sum(i * t for i, t in enumerate(z, 1)) / 2
    return _squares(z) + weighted**2 + weighted**4


class _Entry(NamedTuple):
    formula: Callable[[Point], float]
    reach: float | None  # Half the width of the customary range. None stands for d².
    place: Callable[[int, int], float] = lambda i, d: 0.0  # Coordinate i, from 1, of a minimum.


_ENTRIES = {
    "ackley": _Entry(_ackley, 32.768),
    "alpine": _Entry(_alpine, 10),
    "bohachevsky": _Entry(_bohachevsky, 15),
    "brown": _Entry(_brown, 2.5),
    "brown-almost-linear": _Entry(_brown_almost_linear, 2, lambda i, d: 1),
    "dixon-price": _Entry(_dixon_price, 10, lambda i, d: 2 ** (2.0 ** (1 - i) - 1)),
    "griewank": _Entry(_griewank, 600),
    "happy-cat": _Entry(_happy_cat, 5, lambda i, d: -1),
    "hgbat": _Entry(_hgbat, 5, lambda i, d: -1),
    "levy": _Entry(_levy, 10, lambda i, d: 1),
    "penalized": _Entry(_penalized, 50, lambda i, d: 1),
    "pinter": _Entry(_pinter, 10),
    "powell": _Entry(_powell, 4.5),
    "qing": _Entry(_qing, 500, lambda i, d: sqrt(i)),
    "quintic": _Entry(_quintic, 10, lambda i, d: -1),
    "salomon": _Entry(_salomon, 100),
    "schwefel-2.22": _Entry(_schwefel_2_22, 10),
    "styblinski-tang": _Entry(_styblinski_tang, 5, lambda i, d: _TANG),
    "trid": _Entry(_trid, None, lambda i, d: i * (d + 1 - i)),
    "trigonometric": _Entry(_trigonometric, pi / 2),
    "variably-dimensioned": _Entry(_variably_dimensioned, 2, lambda i, d: 1),
    "wavy": _Entry(_wavy, pi),
    "whitley": _Entry(_whitley, 10.24, lambda i, d: 1),
    "zakharov": _Entry(_zakharov, 7.5),
}
FUNCTIONS: tuple[str, ...] = tuple(_ENTRIES)
