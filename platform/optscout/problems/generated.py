"""A seeded generator of test functions with known optima, to train selectors on.

A function's number fixes its family and its traits, which are drawn independently of each other. An
instance draws the place and value of the optimum, the rotation and the other funnels.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.problems.problem import Box, Problem

FUNCTIONS = range(1, 2**31)
DIMENSIONS = range(2, 41)
INSTANCES = range(1, 2**31)
# Each has its own bowl and its own kind of ripple. `landscapes` knows them by position.
FAMILIES = (
    "quadratic", "steep", "valley", "huber", "wells", "walls", "cones", "dome", "lopsided", "facets"
)  # fmt: skip

_SEED = 0x6F70_7473


@dataclass(frozen=True)
class Traits:
    """What a generated function is like, in every dimension and instance.

    Attributes
    ----------
    shape : float
        From 0 to 1, how pronounced the family's character is.
    rotation : str
        Which coordinates are mixed: "none", "pairs" or "full".
    condition : float
        The squared ratio of the longest axis to the shortest.
    stiffness : float
        Below 1 most axes are short, and above 1 most are long.
    ripple_depth, ripple_period : float
        Ripples make local minima. Their depth is in units of the squared period, and 0 for none.
    funnels : int
        Bowls, of which one holds the optimum.
    texture : str
        "smooth", "kinked" (no gradient along the axes) or "rough" (jagged at a fine scale).
    terrace : float
        The ratio between the values of neighbouring plateaus, or 1 for none.
    power, scale : float
        The height above the optimum is raised to `power`, then multiplied by `scale`.
    """

    family: str
    shape: float
    rotation: Literal["none", "pairs", "full"]
    condition: float
    stiffness: float
    ripple_depth: float
    ripple_period: float
    funnels: int
    texture: Literal["smooth", "kinked", "rough"]
    terrace: float
    power: float
    scale: float

    def __str__(self) -> str:
        words = [
            f"{self.family} bowl",
            {"none": "unrotated", "pairs": "rotated in pairs", "full": "rotated"}[self.rotation],
            f"condition {self.condition:,.0f}",
            "rippled" * (self.ripple_depth > 0),
            f"{self.funnels} funnels" * (self.funnels > 1),
            self.texture,
            "terraced" * (self.terrace > 1),
        ]
        return ", ".join(filter(None, words))


def family(function: int) -> str:
    """Families take turns, so that any range of numbers holds them evenly."""
    return FAMILIES[(function - 1) % len(FAMILIES)]


def traits(function: int) -> Traits:
    rng = np.random.default_rng([_SEED, function])

    def sometimes(chance: float, low: float, high: float, otherwise: float) -> float:
        """With the given chance, a power of ten between two exponents."""
        drawn = 10 ** rng.uniform(low, high)
        return drawn if rng.random() < chance else otherwise

    rotation, texture = rng.random(2)
    return Traits(
        family=family(function),
        shape=rng.random(),
        rotation="none" if rotation < 0.3 else "pairs" if rotation < 0.4 else "full",
        condition=sometimes(0.7, 0, 6, 1),
        stiffness=10 ** rng.uniform(-1, 1),
        ripple_depth=sometimes(0.4, -0.3, 1.5, 0),
        ripple_period=10 ** rng.uniform(-0.7, 0.4),
        funnels=round(sometimes(0.2, 0.3, 1.2, 1)),
        texture="smooth" if texture < 0.7 else "kinked" if texture < 0.87 else "rough",
        terrace=1 + sometimes(0.1, -1.7, -0.2, 0),
        power=sometimes(0.4, -0.25, 0.2, 1),
        scale=10 ** rng.uniform(-1, 1.5),
    )


def generated(function: int, dimension: int, instance: int) -> Problem:
    """One instance of a generated function, started in [−5, 5]^d."""
    return with_solution(function, dimension, instance)[0]


def with_solution(function: int, dimension: int, instance: int) -> tuple[Problem, Floats]:
    """The problem, and the point at which it is least."""
    for name, value, allowed in (
        ("function", function, FUNCTIONS),
        ("dimension", dimension, DIMENSIONS),
        ("instance", instance, INSTANCES),
    ):
        if value not in allowed:
            raise InputError(
                f"the generator has no {name} {value}; use {allowed[0]} to {allowed[-1]}"
            )

    from optscout.problems import landscapes

    t, d = traits(function), dimension
    rng = np.random.default_rng([_SEED, function, dimension, instance])
    solution, optimum = rng.uniform(-4.5, 4.5, d), float(rng.uniform(-500, 500))
    rotation = _rotation(t.rotation, d, rng)
    levels = np.concatenate([[0, 1], rng.random(d - 2) ** t.stiffness])
    axes = t.condition ** (rng.permutation(levels) / 2)
    # A funnel's row holds its centre in rotated coordinates, its floor and its steepness.
    funnels = np.column_stack(
        [
            (rng.uniform(-4.5, 4.5, (t.funnels, d)) - solution) @ rotation.T,
            10 ** rng.uniform(-0.2, 1, t.funnels),
            10 ** rng.uniform(-0.4, 0.4, t.funnels),
        ]
    )
    funnels[0] = [*np.zeros(d + 1), 1]
    frame = np.vstack([rotation, solution, axes, rng.choice([-1.0, 1.0], d), rng.uniform(1, 2, d)])
    settings = np.array(
        [
            FAMILIES.index(t.family),
            t.shape,
            t.ripple_depth * t.ripple_period**2,
            np.pi / t.ripple_period,
            ("smooth", "kinked", "rough").index(t.texture),
            np.log(t.terrace),
            t.power,
            t.scale,
            optimum,
        ]
    )
    one, many = landscapes.value, landscapes.values
    problem = Problem(
        lambda x: one(x, frame, funnels, settings),
        Box.cube(-5, 5, d),
        optimum,
        lambda points: many(np.ascontiguousarray(points, dtype=float), frame, funnels, settings),
    )
    return problem, solution


def random_rotation(dimension: int, rng: np.random.Generator) -> Floats:
    """An orthogonal matrix, drawn uniformly."""
    q, r = np.linalg.qr(rng.standard_normal((dimension, dimension)))
    return np.asarray(q * np.sign(np.diag(r)))


def _rotation(kind: str, dimension: int, rng: np.random.Generator) -> Floats:
    if kind == "full":
        return random_rotation(dimension, rng)
    matrix = np.eye(dimension)
    if kind == "pairs":
        for i in range(0, dimension - 1, 2):
            matrix[i : i + 2, i : i + 2] = random_rotation(2, rng)
    return matrix[:, rng.permutation(dimension)]
