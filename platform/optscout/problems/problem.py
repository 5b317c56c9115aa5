"""What a problem is: a function, the box it is searched in, and perhaps a known optimum."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from optscout.arrays import Bools, Floats
from optscout.core.space import Space
from optscout.core.values import Precision, as_value
from optscout.problems.outputs import Outputs


@dataclass(frozen=True, eq=False)
class Box:
    """Where to search.

    Attributes
    ----------
    lower, upper : ndarray of shape (d,)
    hard : bool
        Whether points outside are forbidden. Otherwise the box only says where to start.
    step : float, optional
        An initial step size, where a benchmark prescribes one. The search then starts anywhere
        in the box, as such benchmarks intend, rather than away from its faces.
    start : ndarray of shape (d,), optional
        The first point, where a benchmark prescribes one.
    precision : Precision
        How finely the values are rounded. Whoever evaluates for a search keeps it up to date.
    whole : ndarray of shape (d,), optional
        The coordinates that are whole numbers. An optimizer may ignore it: they are rounded for it.
    space : Space, optional
        Where there are also listed values, categories or logarithmic scales.
    """

    lower: Floats
    upper: Floats
    hard: bool = False
    step: float | None = None
    start: Floats | None = None
    precision: Precision = field(default_factory=Precision, repr=False)
    whole: Bools | None = None
    space: Space | None = None

    @classmethod
    def cube(cls, low: float, high: float, dimension: int, step: float | None = None) -> "Box":
        """The soft box [low, high]^dimension."""
        return cls(np.full(dimension, float(low)), np.full(dimension, float(high)), step=step)

    @property
    def dimension(self) -> int:
        return len(self.lower)

    @property
    def width(self) -> Floats:
        return self.upper - self.lower

    def rounded(self, x: Floats) -> Floats:
        """A copy, with whole numbers where they belong. Adding 0 turns −0 into 0."""
        if self.space is not None:
            return self.space.snap(x)
        return x.copy() if self.whole is None else np.where(self.whole, np.rint(x) + 0.0, x)


@dataclass(frozen=True, eq=False)
class Problem:
    """A function to minimise. Calls made here are neither counted nor checked.

    Attributes
    ----------
    function : callable
        Maps a float64 point of shape (d,) to its value, in any form that `as_value` takes.
    optimum : float, optional
        The least value, if known. Optimizers never see it.
    vectorized : callable, optional
        Maps points of shape (n, d) to n values, faster than a loop. It may be given points
        past the end of a run, so it suits cheap functions alone.
    start_value : float, optional
        The value at the start that all optimizers share, from which relative targets count.
    noise : callable, optional
        Maps a point and its true value to what one evaluation returns. Only true values score.
    constraints : callable, optional
        Maps a point to g(x) of shape (m,). Only points with all g(x) ≤ 0 score.
    scores_violations : bool
        Whether every point scores instead, as in COCO, by max(f, `optimum`) + Σ max(0, gᵢ).
    outputs : callable, optional
        Maps a point to the residuals and nonlinear constraints that come with its value.
    linear : tuple of ndarray, optional
        A, low and high of the constraints low ≤ A·x ≤ high, which `constraints` holds too.
    simulation : callable, optional
        Maps a point and a seed, or None, to a noisy value and g. Optimizers see nothing else, and
        only the point that they end with scores.
    """

    function: Callable[[Floats], float]
    box: Box
    optimum: float | None = None
    vectorized: Callable[[Floats], Floats] | None = None
    start_value: float | None = None
    noise: Callable[[Floats, float], float] | None = None
    constraints: Callable[[Floats], ArrayLike] | None = None
    outputs: Callable[[Floats], Outputs] | None = None
    linear: tuple[Floats, Floats, Floats] | None = None
    scores_violations: bool = False
    simulation: Callable[[Floats, int | None], tuple[float, Floats]] | None = None

    @property
    def span(self) -> float:
        """What a target is a multiple of. See `span`."""
        return float(span(self.start_value, self.optimum))

    def evaluate(self, points: Floats) -> Floats:
        """The true values of points of shape (n, d)."""
        if self.vectorized is not None:
            return self.vectorized(points)
        return np.array([as_value(self.function(x)) for x in points], dtype=float)

    def observe(self, points: Floats) -> Floats:
        """What evaluating points of shape (n, d) returns, noise included."""
        values = self.evaluate(points)
        return np.array(list(map(self.noise, points, values.tolist()))) if self.noise else values


def span(start_value: ArrayLike | None, optimum: ArrayLike | None) -> Floats:
    """The unit of f − f*: f₀ − f* where there is a start value f₀, and otherwise 1.

    If the start is no worse than f*, the unit is so small that only f ≤ f* meets a target.
    """
    first, least = np.asarray(start_value, dtype=float), np.asarray(optimum, dtype=float)
    return np.where(np.isnan(first), 1.0, np.maximum(first - least, 1e-100))
