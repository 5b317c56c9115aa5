"""The trust-region and quasi-Newton methods as optimizers: where they begin, and their restarts."""

import math
from abc import abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import Resumable, Search, Start
from optscout.optimizers.cma.folding import Folding
from optscout.optimizers.local.axes import HUGE, AxisProbes, first_steps
from optscout.optimizers.local.quasi_newton import QuasiNewtonRun
from optscout.optimizers.local.trust_region.run import TrustRegionRun
from optscout.problems.problem import Box

WIDE_STEP = 0.1  # As a share of the box, from a point that nobody vouches for.
_JITTER = 0.05  # The first point's distance from the centre, which is often a saddle or a pole.


class _Multistart(Resumable):
    def search(self, box: Box, rng: np.random.Generator, start: Start | None = None) -> Search:
        steps = opening_steps(box, start)
        start = yield from evaluated(start or Start(near_centre(box, rng)), box)
        while True:
            assert start.values is not None
            if abs(start.values[-1]) < HUGE:
                yield from self._descend(box, rng, start, steps)
            points = np.minimum(rng.uniform(box.lower, box.upper, (2, box.dimension)), box.upper)
            best = (values := (yield points)).argmin()
            start = Start(points[best], points[[best]], values[[best]])
            steps = WIDE_STEP * box.width

    @abstractmethod
    def _descend(self, box: Box, rng: np.random.Generator, start: Start, steps: Floats) -> Search:
        """One descent from a start whose last point is its `x`."""


@dataclass(frozen=True)
class TrustRegion(_Multistart):
    """Steps to the minima of quadratic models, within an ellipsoid that their Hessians shape."""

    family = "trust-region"
    citation = "optscout (2026). A trust region on Taylor-series priors; see docs/optimizers.md."
    revision = 2

    def _descend(self, box: Box, rng: np.random.Generator, start: Start, steps: Floats) -> Search:
        assert start.values is not None
        assert start.points is not None
        if (frame := known_frame(box, start, steps)) is not None:
            run = TrustRegionRun(box, start.x, start.values[-1:], frame)
            run.learn(start.points[:-1], start.values[:-1, None])
            run.probe()
        else:
            probes = AxisProbes(box, start.x, float(start.values[-1]), steps)
            yield from probes.search()
            points, values = np.array(probes.points), np.array(probes.values)
            run = TrustRegionRun.among(box, points, values, np.diag(probes.steps()))
            run.learn(start.points[:-1], start.values[:-1, None])
        return (yield from run.search(rng))


@dataclass(frozen=True)
class QuasiNewton(_Multistart):
    """Limited-memory BFGS on forward differences, whose steps minimise its model within the box."""

    family = "quasi-newton"
    citation = (
        "Byrd, Lu, Nocedal and Zhu (1995). A limited memory algorithm for bound constrained "
        "optimization. SIAM Journal on Scientific Computing 16."
    )

    def _descend(self, box: Box, rng: np.random.Generator, start: Start, steps: Floats) -> Search:
        assert start.values is not None
        return QuasiNewtonRun(box, start.x, float(start.values[-1]), steps).search(rng)


def near_centre(box: Box, rng: np.random.Generator) -> Floats:
    return box.lower + box.width * (0.5 + _JITTER * rng.uniform(-1, 1, box.dimension))


def opening_steps(box: Box, start: Start | None) -> Floats:
    if start is None:
        return WIDE_STEP * box.width
    if start.step is not None:
        return Folding(box).first_start(np.random.default_rng(0), start).deviations / 2
    return first_steps(start.x, box)


def evaluated(start: Start, box: Box) -> Generator[Floats, Any, Start]:
    """The start with `x` as the last of its points, evaluated unless its value is known."""
    x = np.clip(start.x, box.lower, box.upper) if box.hard else np.array(start.x, dtype=float)
    points, values = np.empty((0, len(x))), np.empty(0)
    if start.points is not None and start.values is not None:
        points, values = start.points, start.values
    same = (points == x).all(axis=1)
    value = values[same].min() if same.any() else (yield x.copy())
    points, values = np.vstack([points[~same], x]), np.append(values[~same], value)
    return Start(x, points, values, start.step)


def known_frame(box: Box, start: Start, steps: Floats) -> Floats | None:
    """Semi-axes (d, d) from the points close by, if there are enough."""
    assert start.points is not None
    assert start.values is not None
    d = box.dimension
    offsets = (start.points[start.values < HUGE] - start.x) / steps
    distances = np.sort(np.linalg.norm(offsets, axis=1))
    if len(distances) <= 3 * d or not 0 < distances[3 * d] < 3 * math.sqrt(d):
        return None
    return np.diag(steps * distances[3 * d] / math.sqrt(d))
