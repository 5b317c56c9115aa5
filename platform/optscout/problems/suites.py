"""The suites of test functions that a study can name."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from optscout.problems import bbob, slides
from optscout.problems.problem import Problem


@dataclass(frozen=True)
class Suite:
    """A suite's contents. `build` takes a function, a dimension, an instance and a noise source."""

    functions: tuple[str, ...]
    dimensions: range
    instances: range
    build: Callable[[str, int, int, np.random.Generator], Problem]


def _bbob(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    return bbob.bbob(int(function), dimension, instance)


def _fourth_root(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    """(f − f_opt)^¼, which keeps the order of BBOB's values and spoils quadratic models."""
    plain = bbob.bbob(int(function), dimension, instance)
    optimum = plain.optimum or 0.0
    return Problem(
        lambda x: float(max(plain.function(x) - optimum, 0.0) ** 0.25),
        plain.box,
        0.0,
        lambda points: np.maximum(plain.evaluate(points) - optimum, 0.0) ** 0.25,
    )


def _slides(function: str, dimension: int, _: int, rng: np.random.Generator) -> Problem:
    return slides.slides(function, dimension, rng)


_NUMBERED = tuple(map(str, bbob.FUNCTIONS))
SUITES = {
    "bbob": Suite(_NUMBERED, bbob.DIMENSIONS, bbob.INSTANCES, _bbob),
    "bbob-fourth-root": Suite(_NUMBERED, bbob.DIMENSIONS, bbob.INSTANCES, _fourth_root),
    "slides": Suite(slides.FUNCTIONS, range(2, 201), range(1, 2), _slides),
}
