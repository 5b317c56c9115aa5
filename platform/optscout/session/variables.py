"""The values that each coordinate may take, in the user's units."""

import math
import reprlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from optscout.arrays import Bools, Floats
from optscout.core.values import SINGLE, as_floats
from optscout.errors import InputError
from optscout.session import arguments
from optscout.session.arguments import LARGEST

_ROUNDED = 1e-5  # Of a coordinate's width: what printing five or six digits may move a point by.
_COUNTABLE = 2.0**53  # Beyond it, float64 skips whole numbers.


@dataclass(frozen=True, eq=False)
class Variables:
    """Bounds, and the flags of `integrality` and `log_scale`. All have shape (d,).

    Attributes
    ----------
    lower, upper : ndarray
        Whole numbers where `whole`, and ±`LARGEST` in place of an infinite limit.
    endless : ndarray
        Whether a limit was infinite.
    """

    lower: Floats
    upper: Floats
    whole: Bools
    log: Bools
    endless: Bools

    @classmethod
    def checked(cls, bounds: Any, x0: Any, data: Any, integrality: Any, log_scale: Any) -> Self:
        low, high = arguments.limits(bounds, x0, data)
        whole = arguments.flags("integrality", integrality, len(low))
        log = arguments.flags("log_scale", log_scale, len(low))
        lower, upper = np.maximum(low, -LARGEST), np.minimum(high, LARGEST)
        lower[whole], upper[whole] = np.ceil(lower[whole]) + 0.0, np.floor(upper[whole]) + 0.0
        uncountable = (np.abs([low, high]) > _COUNTABLE) & np.isfinite([low, high])
        for wrong, demand in (
            (lower > upper, "integrality needs a whole number within"),
            (whole & uncountable.any(axis=0), "integrality needs limits within ±2**53 in"),
            (log & (lower < 1 / LARGEST), "log_scale needs positive limits in"),
        ):
            for i in np.flatnonzero(wrong):
                raise InputError(f"{demand} bounds[{i}], got ({low[i]}, {high[i]})")
        return cls(lower, upper, whole, log, np.isinf(high - low))

    def __getitem__(self, some: Bools) -> "Variables":
        parts = self.whole[some], self.log[some], self.endless[some]
        return Variables(self.lower[some], self.upper[some], *parts)

    @property
    def free(self) -> Bools:
        return self.lower < self.upper

    @cached_property
    def size(self) -> float:
        """How many points there are, if whole numbers make them few. Otherwise infinity."""
        if not (self.free.any() and self.whole[self.free].all()):
            return math.inf
        return float(math.prod((self.upper - self.lower + 1).tolist()))

    def holds(self, points: Floats) -> Bools:
        """Which of the points (n, d) may be evaluated."""
        inside = (self.lower <= points) & (points <= self.upper)
        return np.asarray((inside & (~self.whole | (points == np.rint(points)))).all(axis=1))

    def nearest(self, points: Floats) -> Floats:
        """The nearest points (..., d) that may be evaluated."""
        return np.clip(np.where(self.whole, np.rint(points) + 0.0, points), self.lower, self.upper)

    def slack(self, x: Floats) -> Floats:
        """How far each coordinate of `x` may have moved by being printed, or stored as float32."""
        by_box = _ROUNDED * (self.upper - self.lower) + SINGLE * np.maximum(-self.lower, self.upper)
        slack = np.where(self.log | self.endless, _ROUNDED * np.abs(x), by_box)
        return np.where(self.whole, 1e-6, slack)

    def point(self, name: str, given: ArrayLike) -> Floats:
        """A point that may be evaluated. One that rounding has moved is moved back."""
        x, lower, upper = np.atleast_1d(as_floats(given, name)), self.lower, self.upper
        if x.shape != lower.shape:
            raise InputError(
                f"{name} must have shape {lower.shape}, like the bounds; got {x.shape}"
            )
        near = self.nearest(x)
        if (near != x).any():
            for i in np.flatnonzero(~(np.abs(x - near) <= self.slack(near))):
                fault = f"outside its bounds ({lower[i]}, {upper[i]})"
                if lower[i] < x[i] < upper[i]:
                    fault = "but integrality needs a whole number"
                raise InputError(f"{name}[{i}] is {x[i]}, {fault}")
        return near

    def steps(self, step: ArrayLike) -> Floats:
        """A step for each free coordinate, no longer than the box is wide."""
        given, shape = as_floats(step, "step"), self.lower.shape
        if given.shape not in ((), shape):
            raise InputError(f"step must be one number, or have shape {shape}; got {given.shape}")
        given = np.broadcast_to(given, shape)[self.free]
        if not ((given >= 1 / LARGEST) & (given < np.inf)).all():
            raise InputError(f"step must be positive and finite, got {reprlib.repr(step)}")
        return np.minimum(given, (self.upper - self.lower)[self.free])
