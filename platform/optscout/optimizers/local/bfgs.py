"""Restarted BFGS with forward differences, after Ros's BBOB-2009 entry."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.optimizers.base import Resumable, Search, Start
from optscout.optimizers.frame import REACH, Frame
from optscout.optimizers.local.wolfe import Trial, wolfe_step
from optscout.problems.problem import Box

_EPS = 2.0**-52
_SQRT_EPS = math.sqrt(_EPS)
_TOLERANCE = 1e-11


@dataclass(frozen=True)
class BFGS(Resumable):
    """Quasi-Newton descent from uniform starts.

    Each trial step asks for one batch of d + 1 points: the step and its forward differences. On
    a hard box, steps are projected and coordinates held by a bound stay there.

    Parameters
    ----------
    starts : int
        The most starts. One ends when its gradient or step vanishes, or its line search fails.
    """

    family: ClassVar[str] = "quasi-newton"
    citation: ClassVar[str] = (
        "Ros (2009). Benchmarking the BFGS algorithm on the BBOB-2009 function testbed. "
        "GECCO Companion."
    )

    starts: int = 100

    def __post_init__(self) -> None:
        if self.starts < 1:
            raise InputError(f"starts must be at least 1, got {self.starts}")

    def search(self, box: Box, rng: np.random.Generator, start: Start | None = None) -> Search:
        frame = _Frame(box)
        for attempt in range(self.starts):
            if start is None or attempt > 0:
                yield from _descend(frame, rng.uniform(-REACH, REACH, box.dimension))
            else:
                unit = np.outer(frame.unit, frame.unit)
                shape = None if start.step is None else np.diag(start.step**2) / unit
                yield from _descend(frame, frame.from_box(start.x), shape)
        return "start limit"


def _descend(
    frame: "_Frame", x: Floats, shape: Floats | None = None
) -> Generator[Floats, Any, None]:
    """Descend from `x`. `shape` (d, d) gives the first step and the first inverse Hessian."""
    here = yield from frame.probe(x, np.zeros_like(x), 0.0)
    steepest = float(np.abs(here.gradient).max())
    if here.f == math.inf or steepest < _TOLERANCE:
        return
    H = np.eye(len(x)) if shape is None else shape
    first = True
    while True:
        g = here.gradient
        direction = frame.direction(here.x, g, H)
        slope = float(g @ direction)
        if not -math.inf < slope < 0:
            return
        alpha = 1.0
        if first:
            alpha = min(1.0, 1 / steepest) if shape is None else 1 / math.sqrt(-slope)
        origin = Trial(0.0, here.f, slope, here.x, g)
        there = yield from wolfe_step(partial(frame.probe, here.x, direction), origin, alpha)
        if there is None:
            return

        s, y = there.x - here.x, there.gradient - g
        if np.abs(there.gradient).max() < _TOLERANCE * (1 + steepest):
            return
        if np.abs(s / (1 + np.abs(there.x))).max() < _TOLERANCE:
            return
        if frame.hard:  # Learn the curvature of the face that the step moved in.
            y[s == 0] = 0
        H = _update(H, s, y, rescale=first)
        here, first = there, False


def _update(H: Floats, s: Floats, y: Floats, *, rescale: bool) -> Floats:
    """The BFGS update of an inverse Hessian (Nocedal and Wright, 2006, eqs. 6.17 and 6.20)."""
    sy = float(s @ y)
    if not sy >= _SQRT_EPS * max(_EPS, math.sqrt(float(s @ s) * float(y @ y))):
        return H  # Curvature this faint is rounding error, and could make H indefinite.
    if rescale:
        H = H * (sy / float(y @ H @ y))
    Hy = H @ y
    half = s[:, None] * (((1 + float(y @ Hy) / sy) / 2 * s - Hy) / sy)
    updated: Floats = H + (half + half.T)
    return updated


class _Frame(Frame):
    """Gradients and directions in standard coordinates."""

    def __init__(self, box: Box) -> None:
        super().__init__(box)
        self.hard = box.hard
        self._stencil = np.eye(box.dimension + 1, box.dimension, k=-1)
        # In a narrow box far from zero, a shorter difference would be lost to rounding.
        resolution = np.spacing(np.abs(self.centre)) / self.unit
        self._least_step = np.clip(np.sqrt(resolution), _SQRT_EPS, 1.0)

    def probe(self, x: Floats, direction: Floats, alpha: float) -> Generator[Floats, Any, Trial]:
        """Find the value and the gradient at `x + alpha * direction`."""
        x = x + alpha * direction
        at_bound = False
        if self.hard:
            outside = np.abs(x) > REACH
            at_bound = bool(outside.any())
            x, direction = np.clip(x, -REACH, REACH), np.where(outside, 0.0, direction)
        precision, epsilon = self.box.precision, math.nan
        while epsilon != precision.epsilon:  # Again, if these very values show another precision.
            epsilon = precision.epsilon
            h = np.maximum(math.sqrt(epsilon) * np.maximum(np.abs(x), 1), self._least_step)
            h = np.copysign(h, x)
            if self.hard:
                h[np.abs(x + h) > REACH] *= -1
            values = yield self.to_box(x + self._stencil * h)
        # Beyond this size, products of gradients overflow.
        if not np.abs(values).max() < 1e140:
            return Trial(alpha, math.inf, math.nan, x, np.zeros_like(x))
        f = float(values[0])
        gradient = (values[1:] - f) / h
        return Trial(alpha, f, float(gradient @ direction), x, gradient, at_bound)

    def direction(self, x: Floats, g: Floats, H: Floats) -> Floats:
        """The quasi-Newton direction, within the coordinates that no bound holds."""
        if not self.hard:
            return -(H @ g)
        outward = np.where(np.abs(x) >= REACH, np.sign(x), 0.0)
        free = outward * g >= 0
        direction: Floats = -(H @ (g * free)) * free
        # These components point uphill as well as outward, so dropping them steepens the descent.
        direction[outward * direction > 0] = 0
        return direction
