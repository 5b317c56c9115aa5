"""The generator's formulas. Every term is 0 at the optimum and nowhere negative.

`frame` holds the rotation in its first d rows, then the optimum's place, the axes' scales, a random
sign and a random factor from 1 to 2 for each axis. `generated` fills it.
"""

import math

import numpy as np

from optscout.arrays import Floats
from optscout.compiled import kernel

_QUADRATIC, _STEEP, _VALLEY, _HUBER, _WELLS, _WALLS, _CONES, _DOME, _LOPSIDED, _FACETS = range(10)
_KINKED, _ROUGH = 1, 2


@kernel()
def values(points: Floats, frame: Floats, funnels: Floats, settings: Floats) -> Floats:
    out = np.empty(len(points))
    for i in range(len(points)):
        out[i] = value(points[i], frame, funnels, settings)
    return out


@kernel()
def value(x: Floats, frame: Floats, funnels: Floats, settings: Floats) -> float:
    family, shape, depth, frequency, texture, terrace, power, scale, optimum = settings
    d = frame.shape[1]
    if len(x) != d:
        raise ValueError("the point has the wrong dimension")
    work = np.zeros((2, d))
    u, z = work[0], work[1]
    for i in range(d):
        for j in range(d):
            u[i] += frame[i, j] * (x[j] - frame[d, j])

    height = math.inf
    for funnel in funnels:
        for i in range(d):
            z[i] = u[i] - funnel[i]
        bowl = _bowl(int(family), shape, z, frame, texture == _KINKED)
        height = min(height, funnel[d] + funnel[d + 1] * bowl)
    if depth > 0:
        height += depth * _ripples(int(family), frequency, u, frame)
    if texture == _ROUGH:
        jags = 0.0
        for i in range(d):
            jags += _triangle(37 * frame[d + 3, i] * u[i]) + _triangle(911 * u[i]) / 2
        height *= 1 + jags / d
    if terrace > 0 and height > 0:
        height = math.exp(terrace * np.floor(math.log(height) / terrace))
    return float(optimum + scale * (height if power == 1 else height**power))


@kernel()
def _bowl(family: int, shape: float, z: Floats, frame: Floats, kinked: bool) -> float:
    """A function with one minimum, at z = 0."""
    d = len(z)
    total = largest = kinks = pair = 0.0
    for i in range(d):
        axis, sign, t = frame[d + 1, i], frame[d + 2, i], z[i]
        if family == _VALLEY and i > 0:  # The floor winds: each axis is bent by the one before.
            t += sign * (0.5 + 2.5 * shape) * (math.sqrt(1 + z[i - 1] ** 2) - 1)
        s = axis * t
        kinks += abs(s)
        if family == _STEEP:
            total += s * s * (0.1 + abs(t) ** (0.5 + 2 * shape))
        elif family == _HUBER:
            total += 4 * s * s / (1 + math.sqrt(1 + (1 + 20 * shape) * s * s))
        elif family == _WELLS:
            total += axis * axis * math.log1p((1 + 8 * shape) * t * t)
        elif family == _WALLS:  # Exponential on one side and linear on the other.
            rate = 0.3 + 0.9 * shape
            a = min(sign * rate * t, 200.0)
            total += 2 * (axis / rate) ** 2 * max(math.expm1(a) - a, 0.0)
        elif family == _CONES:  # A rounded cone over each pair of axes.
            pair += s * s
            if i % 2 == 1 or i == d - 1:
                tip = 10 ** (-3 * shape)
                total += 3 * pair / (tip + math.sqrt(tip * tip + pair))
                pair = 0.0
        elif family == _LOPSIDED:
            total += s * s * (10 ** (0.3 + 1.5 * shape) if sign * t > 0 else 1.0)
        else:
            total += s * s
            largest = max(largest, s * s)
    if family == _DOME:  # It flattens far from the optimum.
        total = 10 * math.log1p(total / 10) if shape < 0.5 else total / (1 + total / 30) ** 0.9
    elif family == _FACETS:
        total = (1 - shape) ** 2 * total + 2 * largest
    return total + kinks if kinked else total


@kernel()
def _ripples(family: int, frequency: float, u: Floats, frame: Floats) -> float:
    d = len(u)
    total = squares = 0.0
    for i in range(d):
        factor, a = frame[d + 3, i], frequency * u[i]
        if family == _QUADRATIC:  # Two waves that beat.
            wave = (math.sin(a) ** 2 + math.sin(a / factor) ** 2) / 2
        elif family == _STEEP:
            wave = _triangle(a / math.pi)
        elif family == _VALLEY:
            wave = math.sin(a + 0.5 * math.sin(frequency * u[i - 1])) ** 2
        elif family == _HUBER:  # Narrow pits in a level surface.
            wave = 1 - math.cos(a / factor) ** 6
        elif family == _WELLS:  # Waves that lengthen with distance.
            wave = math.sin(4 * (math.sqrt(4 + 2 * abs(a)) - 2)) ** 2
        elif family == _WALLS:  # Waves that lean to one side.
            wave = math.sin(a + 0.8 * math.sin(a) ** 2) ** 2
        elif family == _CONES:  # Rings round the optimum, added below.
            wave = 0.0
            squares += (a / factor) ** 2
        elif family == _DOME:  # Waves that grow with distance.
            wave = math.sin(a) ** 2 * math.log1p(abs(a)) / 2
        elif family == _LOPSIDED:  # Narrow ridges on a level surface.
            wave = math.sin(a / factor) ** 6
        else:  # Parabolic cells.
            wave = _triangle(a / (math.pi * factor)) ** 2
        total += frame[d + 1, i] * wave
    return total + _triangle(math.sqrt(squares) / math.pi) ** 2


@kernel()
def _triangle(t: float) -> float:
    """A wave of period 1 that is 0 at the integers and 1 halfway between."""
    return float(2 * abs(t - np.rint(t)))
