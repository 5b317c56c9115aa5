"""Families of related problems, on which `learn_gain` measures learning.

A family draws its member of one day. Half of the families are a test, on which nothing is tuned.
"""

import math
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import expm
from scipy.signal import lfilter

DEVELOPMENT, TEST = {}, {}
CHANGE = 14  # The day of a sudden change.


@dataclass
class Member:
    """`fun` returns residuals in units of their noise, a value, or a cost and `load` ≤ 1.

    It is solved within `tolerance` of its least value, which a descent from one of `starts` finds.
    The tolerance is absolute for a fit, and relative otherwise.
    """

    fun: Any
    starts: list
    context: dict = field(default_factory=dict)
    tolerance: float = 1e-4
    absolute: bool = False


def family(half, kind, bounds, returns, informative=False, smooth=True):
    """A user would stop a `smooth` family's runs by `tol`, and give the others a whole budget."""

    def register(draw):
        draw.kind, draw.bounds, draw.returns = kind, np.array(bounds, dtype=float), returns
        draw.informative, draw.smooth = informative, smooth
        half[draw.__name__.replace("_", "-")] = draw
        return draw

    return register


def member(draw, day, repeat=0):
    """Each `repeat` is another draw for that day."""
    seed = [zlib.crc32(draw.__name__.encode()), day, *[repeat] * bool(repeat)]
    return draw(np.random.default_rng(seed), day)


def varied(rng, nominal, share):
    return np.array(nominal) * np.exp(share * rng.standard_normal(len(nominal)))


def drifted(nominal, share, day, seed):
    """A steady trend, and a random walk whose daily steps are as long."""
    steps = np.random.default_rng(seed).standard_normal((day + 2, len(nominal)))
    return np.array(nominal) * np.exp(share * (steps[0] * (day - 12) + steps[1:].sum(axis=0)))


def weather(rng):
    return {"humidity": rng.uniform(30, 90), "pressure": rng.normal(1013, 8)}


def fit(rng, model, truth, noise, context=None, loss=None):
    """Solved when χ², or twice another negative log-likelihood, is within 1 of its least."""
    clean = model(truth)
    data = clean + noise * rng.standard_normal(len(clean))
    loss = loss or (lambda r: r)
    return Member(lambda x: loss((model(x) - data) / noise), [truth], context or {}, 1.0, True)


def midpoint(slope, u, v, step, count):
    path = []
    for _ in range(count):
        du, dv = slope(u, v)
        du, dv = slope(u + step / 2 * du, v + step / 2 * dv)
        u, v = min(max(u + step * du, 0.0), 1e3), min(max(v + step * dv, 0.0), 1e3)
        path.append((u, v))
    return np.array(path)


@family(
    DEVELOPMENT,
    "an irrelevant context",
    [(0, 10), (0.5, 10), (0, 10), (0.01, 0.5), (-1, 2)],
    "residuals",
)
def two_decays(rng, day):
    t = np.linspace(0, 15, 60)

    def model(x):
        return x[0] * np.exp(-x[1] * t) + x[2] * np.exp(-x[3] * t) + x[4]

    return fit(rng, model, varied(rng, [3, 2, 1.5, 0.2, 0.3], 0.1), 0.02, weather(rng))


@family(DEVELOPMENT, "drift", [(-20, 50), (50, 200), (0.05, 30), (0.2, 5)], "residuals")
def dose_response(rng, day):
    dose = np.geomspace(0.03, 60, 36)

    def model(x):
        return x[0] + (x[1] - x[0]) / (1 + (x[2] / dose) ** x[3])

    return fit(rng, model, drifted([4, 95, 2.5, 1.3], 0.025, day, 10), 1.5)


@family(DEVELOPMENT, "a context", [(0.1, 2), (0.05, 1.5), (0.1, 2), (0.05, 1.5)], "residuals", True)
def predator_prey(rng, day):
    def model(x):
        a, b, c, e = x.tolist()
        return midpoint(lambda u, v: (u * (a - b * v), v * (e * u - c)), 3.0, 1.0, 0.25, 36).ravel()

    warmth, cover = rng.uniform(10, 25), rng.uniform(0.2, 0.8)
    effects = np.array([0.025, 0.01, 0.02, 0.0]) * (warmth - 17)
    effects -= np.array([0, 0.6, 0, 0.5]) * (cover - 0.5)
    truth = varied(rng, [0.7, 0.45, 0.8, 0.3] * np.exp(effects), 0.01)
    return fit(rng, model, truth, 0.1, {"warmth": warmth, "cover": cover})


@family(DEVELOPMENT, "a sudden change", [(0, 5), (0, 1), (1, 10), (-3.2, 3.2)], "residuals")
def ringing(rng, day):
    t = np.linspace(0, 5, 80)

    def model(x):
        return x[0] * np.exp(-x[1] * t) * np.sin(x[2] * t + x[3])

    nominal = [2, 0.3, 5.0, 0.8] if day < CHANGE else [1.5, 0.45, 4.3, 0.5]
    return fit(rng, model, varied(rng, nominal, 0.04), 0.05)


@family(DEVELOPMENT, "a context", [(0, 10), (0, 5), (0, 10)], "value", True)
def pid(rng, day):
    """The squared error and effort of a step response, for a plant with two lags and a delay."""
    flow, level = varied(rng, [1.0, 1.0], 0.2)
    gain, slow, fast = varied(rng, [1 / flow, 4 * level / flow, 1.0], 0.02)
    step, poles = 0.2, np.exp(-0.2 / np.array([slow, fast]))
    a, b = np.poly(poles), np.append(np.zeros(4), gain * (1 - poles).prod())

    def cost(x):
        c = x[0] * np.array([1, -1, 0]) + [x[1] * step, 0, 0] + x[2] / step * np.array([1, -2, 1])
        opened = np.convolve(a, [1, -1])
        closed = np.convolve(b, c) + np.append(opened, np.zeros(3))
        error = lfilter(opened, closed, np.ones(150))
        effort = lfilter(np.convolve(a, c), closed, np.ones(150))
        return math.log1p(step * (error @ error + 0.002 * effort @ effort))

    return Member(cost, [np.array([2.0, 0.5, 2.0])], {"flow": flow, "level": level})


@family(DEVELOPMENT, "kinks", [(0, 30), (0.5, 6), (0.01, 0.5)], "value", smooth=False)
def absolute_fit(rng, day):
    """A drug's absorption and elimination, by least absolute deviations."""
    t = np.geomspace(0.2, 24, 20)

    def model(x):
        return x[0] * (np.exp(-x[2] * t) - np.exp(-x[1] * t))

    truth = varied(rng, [9, 1.6, 0.12], 0.15)
    return fit(rng, model, truth, 0.3, loss=lambda r: 2 * np.abs(r).sum())


@family(DEVELOPMENT, "several basins", [(0, 1)] * 4, "value", smooth=False)
def wells(rng, day):
    """Four wells, of which any may be the deepest."""
    fixed = np.random.default_rng(1)
    centres, shapes = fixed.uniform(0.1, 0.9, (4, 4)), fixed.normal(0, 4, (4, 4, 4)) + 5 * np.eye(4)
    centres, depths = centres + rng.normal(0, 0.02, (4, 4)), varied(rng, [1, 1, 0.9, 0.8], 0.15)

    def cost(x):
        squares = (np.einsum("kij,kj->ki", shapes, x - centres) ** 2).sum(axis=1)
        return float(3 - depths @ (1 / (1 + squares)))

    return Member(cost, list(centres))


@family(DEVELOPMENT, "changing loads", [(0.02, 0.2), (0.05, 0.5)] * 2, "limits", True)
def cantilever(rng, day):
    """The volume of a beam of two rectangular sections, under limits on stress, sag and shape."""
    force, length = varied(rng, [5e4, 2.0], np.array([0.25, 0.1]))

    def simulate(x):
        (b, h), arms = x.reshape(2, 2).T, length * np.array([1, 0.5])
        stress = 6 * force * arms / (b * h**2)
        sag = force * length**3 / (2 * 2e11) * np.array([7, 1]) @ (1 / (b * h**3))
        return {"cost": length / 2 * b @ h, "load": np.r_[stress / 1.4e8, sag / 8e-3, h / b / 8]}

    context = {"force": force, "length": length}
    return Member(simulate, [np.array([0.05, 0.35, 0.04, 0.3])], context, 1e-3)


@family(TEST, "drift", [(0, 10), (2, 5), (0.2, 2), (0, 10), (5, 9), (0.2, 2), (-1, 3)], "residuals")
def two_peaks(rng, day):
    t = np.linspace(0, 10, 80)

    def model(x):
        first, second = (x[i] * np.exp(-(((t - x[i + 1]) / x[i + 2]) ** 2)) for i in (0, 3))
        return first + second + x[6]

    shares = np.array([0.03, 0.006, 0.02, 0.03, 0.006, 0.02, 0.04])
    return fit(rng, model, drifted([4, 4.2, 0.8, 2.5, 5.9, 1.1, 0.5], shares, day, 11), 0.08)


@family(TEST, "an irrelevant context", [(100, 1500), (0, 12), (0.1, 2), (0.2, 4)], "residuals")
def growth_curve(rng, day):
    t = np.linspace(1, 15, 45)

    def model(x):
        return x[0] / (1 + np.exp(x[1] - x[2] * t)) ** (1 / x[3])

    return fit(rng, model, varied(rng, [700, 5, 0.75, 1.3], 0.08), 10.0, weather(rng))


@family(TEST, "a context", [(0.1, 2), (0.02, 1), (0.0005, 0.05), (0, 0.1)], "residuals", True)
def epidemic(rng, day):
    """The infected share in an SIRS model, with its first value unknown."""

    def model(x):
        beta, gamma, first, waning = x.tolist()

        def slope(s, i):
            return waning * (1 - s - i) - beta * s * i, beta * s * i - gamma * i

        return midpoint(slope, 1 - first, first, 1.0, 50)[:, 1]

    density, age = varied(rng, [300, 40], np.array([0.4, 0.15]))
    effects = np.array([0.3, 0, 0.3, 0]) * math.log(density / 300)
    effects += np.array([0, -0.7, 0, 0.7]) * math.log(age / 40)
    truth = varied(rng, [0.55, 0.17, 0.006, 0.02] * np.exp(effects), 0.01)
    return fit(rng, model, truth, 0.005, {"density": density, "age": age})


@family(TEST, "a sudden change", [(1, 50), (5, 200), (0.1, 10), (0.4, 1)], "residuals")
def impedance(rng, day):
    """A cell's spectrum: a resistor, and a second one beside a constant-phase element."""
    omega = np.geomspace(0.01, 100, 25)

    def model(x):
        z = x[0] + x[1] / (1 + (1j * omega * x[2]) ** x[3])
        return np.r_[z.real, z.imag]

    nominal = [10, 50, 1.0, 0.85] if day < CHANGE else [14, 80, 2.0, 0.75]
    return fit(rng, model, varied(rng, nominal, 0.04), 0.4)


@family(TEST, "a context", [(0, 20), (0, 30), (0, 150), (0, 50)], "value", True)
def cart_pole(rng, day):
    """The quadratic cost of four feedback gains, over 64 steps."""
    payload, length = varied(rng, [1.0, 0.7], 0.2)
    cart, pole = varied(rng, [payload, 0.3], 0.02)
    system = np.zeros((5, 5))
    system[0, 1] = system[2, 3] = 1
    system[1, 2:] = -9.81 * pole / cart, 0, 1 / cart
    system[3, 2:] = 9.81 * (cart + pole) / (cart * length), 0, -1 / (cart * length)
    held = expm(0.04 * system)

    def cost(x):
        a, p = held[:4, :4] + np.outer(held[:4, 4], x), np.eye(4) + 0.1 * np.outer(x, x)
        for _ in range(6):
            p, a = p + a.T @ p @ a, a @ a
        return math.log1p(0.04 * p.trace())

    context = {"payload": payload, "length": length}
    return Member(cost, [np.array([3.0, 6.0, 50.0, 13.0])], context)


@family(TEST, "several basins", [(-5, 5)] * 3, "value", smooth=False)
def rippled_bowl(rng, day):
    """A rotated Rastrigin function, whose centre varies by about half a ripple."""
    turn = np.linalg.qr(np.random.default_rng(2).standard_normal((3, 3)))[0]
    centre = np.array([2.0, -1.5, 1.0]) + rng.normal(0, 0.4, 3)

    def cost(x):
        z = turn @ (x - centre)
        return float(1 + z @ z + 2 * (1 - np.cos(2 * np.pi * z)).sum())

    return Member(cost, [centre])


@family(TEST, "several basins", [(0, 100), (0, 100), (0, 40), (-10, 10)], "value", smooth=False)
def source_location(rng, day):
    """Arrival times from one of three sites, under a Cauchy loss."""
    stations = np.random.default_rng(3).uniform(0, 100, (12, 3)) * [1, 1, 0.1]
    site = np.array([[20, 75, 12, 1], [80, 30, 20, -2], [35, 15, 8, 3]])[rng.integers(3)]

    def model(x):
        return x[3] + np.linalg.norm(stations - x[:3], axis=1) / 3

    truth = site + rng.normal(0, [2, 2, 1.5, 0.5])
    return fit(rng, model, truth, 0.1, loss=lambda r: 9 * np.log1p((r / 3) ** 2).sum())


@family(TEST, "changing loads", [(0.01, 0.2), (0.001, 0.02), (0.3, 2.0)], "limits", True)
def truss(rng, day):
    """The mass of two tubes that carry a load, under limits on stress, buckling and sag."""
    force, span = varied(rng, [1.5e5, 0.8], np.array([0.25, 0.15]))

    def simulate(x):
        diameter, wall, height = x
        length, area = math.hypot(span, height), math.pi * diameter * wall
        stress = force * length / (2 * height * area)
        buckling = math.pi**2 * 2e11 * (diameter**2 + wall**2) / (8 * length**2)
        sag = stress * length**2 / (2e11 * height)
        load = [stress / 4e8, 2 * stress / buckling, sag / 3e-3, diameter / wall / 40]
        return {"cost": 2 * 7800 * area * length, "load": np.array(load)}

    return Member(simulate, [np.array([0.06, 0.003, 0.8])], {"force": force, "span": span}, 1e-3)
