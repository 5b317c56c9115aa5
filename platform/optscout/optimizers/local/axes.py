"""Two probes along each axis: a first descent, which also shows each coordinate's scale."""

import math
from collections.abc import Generator
from itertools import count
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import Search
from optscout.problems.problem import Box

HUGE = 1e140  # Larger values count as failures, since their squares overflow.

# All tuned: the first step as a share of the box and of x0, how far it is evened out towards equal
# curvatures, the weight of the slope beside the curvature, and the longest first radius.
_OF_THE_BOX, _OF_THE_START, _EVENING, _SLOPE, _LONGEST = 0.03, 0.3, 0.15, 0.3, 0.3
_ATTEMPTS, _RESCALING = 3, 20.0  # For a probe that fails, or changes nothing.
FAINT = 1e-7  # A probe that changes the value by a smaller share may be far too short.


def size_of(x0: Floats, box: Box) -> Floats:
    """Each coordinate's order of magnitude, as far as a start tells it. Zero tells nothing."""
    largest = float(np.abs(x0).max()) or 1.0
    # A small coordinate may be so by chance, but in a vast box it may have its own unit.
    least = np.where(box.width / 1e6 < largest, box.width / 1e3, 1e2 * np.abs(x0))
    return np.where(x0 == 0, largest, np.maximum(np.abs(x0), np.minimum(least, largest)))


def longest_probes(box: Box) -> Floats:
    """How far a probe that shows no change is lengthened, since a start may be nearly 0."""
    return np.minimum(box.width / 1e3, 1.0)


def lengthening(change: float, box: Box) -> float:
    """The factor by which a probe would turn this relative change into one of a thousandth."""
    return max(1e-3 / max(change, box.precision.epsilon), 1e3)


def first_steps(x0: Floats, box: Box) -> Floats:
    """Short steps, for a start that is trusted, however wide the box."""
    steps = np.minimum(_OF_THE_BOX * box.width, _OF_THE_START * size_of(x0, box))
    return np.maximum(steps, 1e3 * np.spacing(np.abs(x0)))


class AxisProbes:
    """A parabola along each axis.

    Attributes
    ----------
    x, value : ndarray of shape (d,), float
        The best point.
    points, values : list
        Every evaluation, the start included.
    """

    def __init__(self, box: Box, x: Floats, value: float, steps: Floats) -> None:
        self._box, self.x, self.value = box, x.copy(), value
        self.points, self.values = [self.x], [value]
        # Away from the nearer face, so that there is room to go on.
        inward = np.where(x - box.lower > box.upper - x, -1.0, 1.0)
        self._steps = inward * np.minimum(steps, box.width / 4)
        # For each axis, its three positions and how their values differ.
        self._positions, self._rises = np.tile(x, (3, 1)), np.zeros((3, len(x)))

    def search(self, at_once: bool = False) -> Search:
        """Go on from each improvement or, to keep several workers busy, ask for all `at_once`."""
        axes, box = np.arange(len(self.x)), self._box
        if at_once:
            value, points = self.value, self.stencil()
            values = np.minimum((yield points), HUGE)
            self._rises[1:] = values.reshape(2, -1) - value
            for point, found in zip(points, values.tolist(), strict=True):
                self._add(point, found)
            flat = (np.abs(self._rises) <= box.precision.visible * abs(value)).all(axis=0)
            axes = axes[flat & (np.abs(self._steps) < longest_probes(box))]
            self._positions[0, axes] = self.x[axes]
        for i in axes.tolist():
            yield from self._probe(i)
        return "every axis is probed"

    def stencil(self) -> Floats:
        """The points (2·d, d) that are asked for at once."""
        x, d = self.x, len(self.x)
        self._positions[1:] = x + self._steps, [self._second(i, x, False) for i in range(d)]
        return np.where(np.eye(d, dtype=bool), self._positions[1:, None], x).reshape(-1, d)

    def steps(self) -> Floats:
        """Semi-axes (d,) for a trust region: about equally curved, and as long as Cauchy's step."""
        works = (np.abs(self._rises) < HUGE / 2).all(axis=0)
        (t0, t1, t2), (_, y1, y2) = (self._positions - self.x) / self._steps, self._rises * works
        with np.errstate(all="ignore"):  # Rounding may have merged two positions.
            bends = np.nan_to_num(2 * (y2 / (t2 - t0) - y1 / (t1 - t0)) / (t2 - t1), False, 0, 0, 0)
            slopes = np.nan_to_num(y1 / (t1 - t0) - bends * (t0 + t1) / 2, False, 0, 0, 0)
        levels = np.hypot(bends, _SLOPE * slopes)
        levels = np.log(levels + 1e-6 * np.median(levels) + 1e-200)
        stretch = np.exp(np.clip(_EVENING * (np.median(levels) - levels), -5, 2))
        steps, g = np.abs(self._steps) * np.where(works, stretch, 0.3), slopes * stretch
        slope = math.hypot(*g)
        bend = float((g / (slope or 1.0) * stretch) ** 2 @ np.abs(bends))
        longest = _LONGEST / math.exp(np.log(steps / self._box.width).mean())
        return np.asarray(steps * max(min(slope / (bend + 1e-150), longest), 0.3))

    def test_separability(self) -> Search:
        """Whether the probes' changes add up at a point that differs in every coordinate."""
        if not (np.abs(self._rises) < HUGE / 2).all() or not self._rises.any():
            return "not separable"
        columns = np.arange(len(self.x))
        here = (self._positions == self.x).argmax(axis=0)
        there = np.where(here == 1, 2, 1)  # Going back to the start would add up in any case.
        changes, before = self._rises[there, columns] - self._rises[here, columns], self.value
        point = self._positions[there, columns]
        self._add(point, found := min(float((yield point)), HUGE))
        rounding = 10 * len(columns) * self._box.precision.epsilon * abs(before)
        adds_up = abs(found - before - changes.sum()) <= 1e-10 * np.abs(changes).sum() + rounding
        return (
            "separable" if adds_up and np.abs(changes).sum() > 1e3 * rounding else "not separable"
        )

    def _probe(self, i: int) -> Generator[Floats, Any, None]:
        x, value, box = self.x, self.value, self._box
        for attempt in count(1):
            rise = (yield from self._move(x, i, 1, x[i] + self._steps[i])) - value
            step, room = abs(self._steps[i]), longest_probes(box)[i] / abs(self._steps[i])
            change = abs(rise) / (abs(value) + 1e-300)
            least = max(box.precision.visible, FAINT * (room > _RESCALING))
            if change > least or step >= box.width[i] / 4 or (attempt >= _ATTEMPTS and room < 2):
                break
            factor = max(_RESCALING, min(lengthening(change, box), room))
            self._steps[i] *= min(factor, box.width[i] / 4 / step)
        second = yield from self._move(x, i, 2, self._second(i, x, rise < 0))
        self._rises[1:, i] = rise, second - value

    def _second(self, i: int, x: Floats, onward: bool) -> float:
        position = x[i] + self._steps[i] * (2 if onward else -1)
        inside = self._box.lower[i] <= position <= self._box.upper[i]
        return float(position if inside else x[i] + self._steps[i] / 2)

    def _move(self, x: Floats, i: int, row: int, position: float) -> Generator[Floats, Any, float]:
        point = x.copy()
        point[i] = self._positions[row, i] = position
        self._add(point, value := min(float((yield point)), HUGE))
        return value

    def _add(self, point: Floats, value: float) -> None:
        self.points.append(point)
        self.values.append(value)
        if -HUGE < value < self.value:
            self.x, self.value = point, value
