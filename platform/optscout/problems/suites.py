"""The suites of test functions that a study can name."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from optscout.problems import bbob, generated, mixtures, slides, textbook
from optscout.problems.problem import Problem


@dataclass(frozen=True)
class Suite:
    """A suite's contents.

    Attributes
    ----------
    functions : sequence of str
        Those that a study gets unless it names some.
    build : callable
        Takes a function, a dimension, an instance and a noise source.
    numbers : range, optional
        Every function, where there are too many to list.
    family : callable
        Names the group of related functions that one belongs to. Groups are held out whole.
    ingredients : callable
        The BBOB functions that one is made from.
    """

    functions: Sequence[str]
    dimensions: range
    instances: range
    build: Callable[[str, int, int, np.random.Generator], Problem]
    numbers: range | None = None
    family: Callable[[str], str] = str
    ingredients: Callable[[str], Iterable[int]] = lambda _: ()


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


def _generated(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    return generated.generated(int(function), dimension, instance)


def _mixture(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    return mixtures.mixture(int(function), dimension, instance)


def _textbook(function: str, dimension: int, instance: int, _: np.random.Generator) -> Problem:
    return textbook.textbook(function, dimension, instance)


def _itself(function: str) -> list[int]:
    return [int(function)]


_THOUSAND = tuple(map(str, range(1, 1001)))
_NUMBERED = tuple(map(str, bbob.FUNCTIONS))
SUITES = {
    "bbob": Suite(_NUMBERED, bbob.DIMENSIONS, bbob.INSTANCES, _bbob, ingredients=_itself),
    "bbob-fourth-root": Suite(
        _NUMBERED, bbob.DIMENSIONS, bbob.INSTANCES, _fourth_root, ingredients=_itself
    ),
    "slides": Suite(slides.FUNCTIONS, range(2, 201), range(1, 2), _slides),
    "generated": Suite(
        _THOUSAND,
        generated.DIMENSIONS,
        generated.INSTANCES,
        _generated,
        generated.FUNCTIONS,
        lambda function: generated.family(int(function)),
    ),
    "ma-bbob": Suite(
        _THOUSAND,
        mixtures.DIMENSIONS,
        mixtures.INSTANCES,
        _mixture,
        mixtures.FUNCTIONS,
        ingredients=lambda function: mixtures.weights(int(function)),
    ),
    "textbook": Suite(textbook.FUNCTIONS, textbook.DIMENSIONS, textbook.INSTANCES, _textbook),
}
