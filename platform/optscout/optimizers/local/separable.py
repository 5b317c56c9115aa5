"""A search for sums of functions of one coordinate each."""

import bisect
import math

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import Search
from optscout.problems.problem import Box

_ROUNDING = 1e-14  # Of a value, as a share of its size.
_RESOLUTION = 1e-13  # Of a position, as a share of the box's width.
_GOLDEN = (3 - math.sqrt(5)) / 2
_GLOBAL_EVERY = 5


def brent_step(
    box: Box, x: Floats, value: float, patience: int, dip: float = 1e-3, region: Box | None = None
) -> Search:
    """Search all axes through `x` at once, until `patience` rounds bring no improvement.

    After Baudiš and Pošík (2015), each axis takes a parabolic step where one promises an
    improvement, and otherwise a STEP bisection. Here a round moves every axis from the same point,
    so that it is one batch, and then evaluates the point that joins the improvements. STEP aims
    below the best value by `dip` times the lower quartile of an axis's heights. It begins with a
    `region` of the box, which an axis leaves where it still falls at the end.
    """
    x, region = x.copy(), region or box
    reach = 0.0 if box.hard else 1e3 * box.width
    ends = np.column_stack([region.lower, region.upper, box.lower - reach, box.upper + reach])
    lines = [_Line(each, t, dip) for each, t in zip(ends.tolist(), x.tolist(), strict=True)]
    rounds = idle = 0
    while idle < max(patience, rounds / 2):
        rounds += 1
        noise = _ROUNDING * abs(value)
        positions = np.array([line.propose(noise, rounds % _GLOBAL_EVERY == 0) for line in lines])
        values = yield np.where(np.eye(len(x), dtype=bool), positions, x)
        if not np.abs(values).max() < 1e150:
            return "an evaluation failed"
        gains = value - values
        for line, position, gain in zip(lines, positions.tolist(), gains.tolist(), strict=True):
            line.add(position, -gain)
        better = gains > 0
        x[better] = positions[better]
        expected = value - gains[better].sum()
        idle = 0 if value - expected > 100 * noise else idle + 1
        value = (yield x.copy()) if better.sum() > 1 else min(value, values.min())
        if abs(value - expected) > 1e-3 * gains[better].sum() + 100 * len(x) * noise:
            return "the coordinates interact after all"
    return "no axis improves"


class _Line:
    """One axis: positions in ascending order, and their heights above the best of them."""

    def __init__(self, ends: list[float], position: float, dip: float) -> None:
        self._ends, self._limits, self._dip = ends[:2], ends[2:], dip
        self._resolution = max(_RESOLUTION * (ends[1] - ends[0]), 4 * math.ulp(position))
        self._t, self._h, self._best = [position], [0.0], position

    def add(self, position: float, height: float) -> None:
        place = bisect.bisect_left(self._t, position)
        if self._t[place : place + 1] == [position]:
            self._h[place] = height
        else:
            self._t.insert(place, position)
            self._h.insert(place, height)
        if height < 0:
            self._h = [h - height for h in self._h]
            # Rounding in heights that were measured from a far worse point must not undercut it.
            self._h, self._best = [max(h, 0.0) for h in self._h], position

    def propose(self, noise: float, explore: bool) -> float:
        low, high = self._ends
        if self._t[0] > low or self._t[-1] < high:
            return low if self._t[0] > low else high
        t, h = np.array(self._t), np.array(self._h)
        best = self._t.index(self._best)
        if not explore and len(t) > 2:
            for step in (self._beside_best(t, h, best, noise), self._deepest_dip(t, h, noise)):
                if step is not None and np.abs(t - step).min() > self._resolution:
                    return step
        # STEP: bisect where the flattest parabola would dip a little below the best value.
        depths = np.sqrt(h + self._dip * np.sort(h)[len(h) // 4] + noise + 1e-300)
        easiest = int(((depths[:-1] + depths[1:]) / np.diff(t)).argmin())
        return float(t[easiest] / 2 + t[easiest + 1] / 2)

    def _beside_best(self, t: Floats, h: Floats, best: int, noise: float) -> float | None:
        """Brent's step: to the vertex of the best point's parabola, or else a golden section."""
        if best in (0, len(t) - 1):
            inner, last = (1, slice(3)) if best == 0 else (-2, slice(-3, None))
            (vertex,), (depth,) = _parabolas(t[last], h[last])
            stride = (vertex - t[best]) / (t[best] - t[inner]) if depth < 0 else 10.0
            step = t[best] + min(stride, 1e3) * (t[best] - t[inner])
            return (
                float(np.clip(step, self._limits[0], self._limits[1])) if h[inner] > noise else None
            )
        if max(h[best - 1], h[best + 1]) <= 10 * noise:
            return None
        left, right = t[best] - t[best - 1], t[best + 1] - t[best]
        nearest = np.sort(np.abs(t - t[best]).argsort()[:3])
        (vertex,), (depth,) = _parabolas(t[nearest], h[nearest])
        if t[best - 1] < vertex < t[best + 1] and depth < -noise:
            return float(vertex)
        if max(left, right) <= 4 * self._resolution:
            return None
        # A point close by on the far side soon shows whether this is the minimum.
        stride = min(_GOLDEN * max(left, right), max(2 * min(left, right), 2 * self._resolution))
        return float(t[best] + (stride if right > left else -stride))

    def _deepest_dip(self, t: Floats, h: Floats, noise: float) -> float | None:
        vertices, depths = _parabolas(t, h)
        depths[(h[1:-1] > h[:-2]) | (h[1:-1] > h[2:])] = np.inf
        deepest = depths.argmin()
        return float(vertices[deepest]) if depths[deepest] < -noise else None


def _parabolas(t: Floats, h: Floats) -> tuple[Floats, Floats]:
    """The vertex of each three neighbours' parabola, and its height, infinite unless a minimum."""
    span = t[-1] - t[0]
    gaps = np.diff(t) / span
    slopes = np.diff(h) / gaps
    bend = np.diff(slopes) / (gaps[:-1] + gaps[1:])
    slope = slopes[:-1] + bend * gaps[:-1]
    shift = np.divide(-slope, 2 * bend, out=np.zeros_like(bend), where=bend > 0)
    return t[1:-1] + shift * span, np.where(bend > 0, h[1:-1] + slope * shift / 2, np.inf)
