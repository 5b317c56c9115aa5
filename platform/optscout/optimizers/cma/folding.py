"""The unbounded space that the CMA family searches, and its map into a box.

A hard box is kept by folding: the space is mirrored at the faces, and bent into a parabola near
them so that an optimum on a face becomes a smooth minimum. This is the idea of pycma's
`BoundTransform`. No value is penalised, so the search still depends on ranks alone.
"""

from dataclasses import dataclass

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.errors import InputError
from optscout.optimizers.base import Start
from optscout.problems.problem import Box

_MARGIN = 0.05  # The share of the box's width, at each face, in which the map is not the identity.


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Where a run begins: a mean (d,) and standard deviations (d,)."""

    mean: Floats
    deviations: Floats


class Folding:
    """A box as the CMA family sees it."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.dimension = box.dimension
        self._width = box.width
        self._inner = box.lower + _MARGIN * box.width, box.upper - _MARGIN * box.width
        # Wider steps would only sample the mirror images, among which selection is blind.
        self.widest_step = box.width / 3 if box.hard else np.full(box.dimension, np.inf)

    def random_start(self, rng: np.random.Generator, shrink: float = 1.0) -> Gaussian:
        """A uniform mean, with the default step sizes times `shrink`."""
        inset = 0.1 if self.box.step is None else 0.0  # BIPOP-CMA-ES starts in [−4, 4] of [−5, 5].
        mean = self.box.lower + self._width * rng.uniform(inset, 1 - inset, self.dimension)
        return Gaussian(mean, shrink * self._default_step())

    def first_start(self, rng: np.random.Generator, start: Start | None) -> Gaussian:
        """The distribution that `start` describes, or a random one without it."""
        if start is None:
            return self.random_start(rng)
        mean = self.unfold(_checked("x", start.x, (self.dimension,)))
        step = self._default_step() if start.step is None else start.step
        return Gaussian(mean, np.minimum(step, self.widest_step))

    def archive(self, start: Start | None) -> tuple[Floats, Floats]:
        """The start's earlier points (n, d), unfolded, and their values (n,)."""
        if start is None or start.points is None or start.values is None:
            return np.empty((0, self.dimension)), np.empty(0)
        values = np.asarray(start.values, dtype=float).ravel()
        points = _checked("points", start.points, (len(values), self.dimension))
        return self.unfold(points), np.where(np.isfinite(values), values, np.inf)

    def fold(self, points: Floats) -> Floats:
        """The points of the box that `points`, of shape (..., d), stand for."""
        if not self.box.hard:
            return points.copy()
        inner = self._is_inner(points)
        if inner.all():
            return points.copy()
        # In units of the width, the mirrors stand at -margin and 1 + margin.
        span = 1 + 2 * _MARGIN
        phase = ((points - self.box.lower) / self._width + _MARGIN) % (2 * span)
        phase = np.minimum(phase, 2 * span - phase)
        gap = np.minimum(phase, span - phase)
        depth = np.where(gap < 2 * _MARGIN, gap**2 / (4 * _MARGIN), gap - _MARGIN) * self._width
        folded = np.where(phase < span / 2, self.box.lower + depth, self.box.upper - depth)
        return np.where(inner, points, folded)

    def unfold(self, points: Floats) -> Floats:
        """The inverse of `fold`. Points outside a hard box are first moved onto it."""
        if not self.box.hard:
            return points
        below, above = points - self.box.lower, self.box.upper - points
        depth = np.maximum(np.minimum(below, above), 0) / self._width
        offset = (np.sqrt(4 * _MARGIN * depth) - _MARGIN) * self._width
        unfolded = np.where(below < above, self.box.lower + offset, self.box.upper - offset)
        return np.where(self._is_inner(points), points, unfolded)

    def _is_inner(self, points: Floats) -> Bools:
        return (self._inner[0] <= points) & (points <= self._inner[1])

    def _default_step(self) -> Floats:
        if self.box.step is None:
            return 0.2 * self._width  # BIPOP-CMA-ES's σ = 2 on [−5, 5].
        return np.full(self.dimension, float(self.box.step))


def _checked(name: str, given: Floats, shape: tuple[int, ...]) -> Floats:
    array = np.array(given, dtype=float)
    if array.shape != shape:
        raise InputError(f"the start's {name} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"the start's {name} must be finite")
    return array
