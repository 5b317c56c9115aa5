"""Stochastic simulations, which are judged by the true value at the point that a run returns.

Each model makes n replications at once, and returns their costs, then for every limit the share of
it that each uses. It draws the same numbers whatever its parameters, so a seed makes them common.
The truth is the mean of many fixed replications. Half are for training, and half are a test.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from optscout.arrays import Floats
from optscout.problems.designs import Design, Outcome, listed, one_of, whole
from optscout.problems.problem import Problem

_REPLICATIONS, _TRUTH_SEED = 2000, 2**40


def mean(design: Design, parameters: dict[str, object], seed: int, count: int) -> Floats:
    """The cost and the shares of the limits, or NaN."""
    outcome = design.model(np.random.default_rng(seed), count, **parameters)
    return np.full(2, math.nan) if outcome is None else np.array([np.mean(y) for y in outcome])


def truth(design: Design, parameters: dict[str, object]) -> Floats:
    return mean(design, parameters, _TRUTH_SEED, _REPLICATIONS)


def problem(name: str, rng: Generator) -> Problem:
    """Its value is a multiple of the best known. The share by which a limit is missed is added."""
    design = SIMULATIONS[name]
    least, space = truth(design, design.best_point)[0], design.space

    def simulate(x: Floats, seed: int | None) -> tuple[float, Floats]:
        seed = int(rng.integers(2**39)) if seed is None else seed
        y = mean(design, space.shown(space.snap(x)), seed, 1)
        return y[0] / least, y[1:] - 1

    true = lru_cache(1)(lambda key: truth(design, space.shown(space.snap(np.frombuffer(key)))))
    return Problem(
        lambda x: true(x.tobytes())[0] / least,
        design.box,
        optimum=1.0,
        start_value=2.0,
        constraints=lambda x: true(x.tobytes())[1:] - 1,
        scores_violations=True,
        simulation=simulate,
    )


def with_noise(exact: Problem, level: float, rng: Generator) -> Problem:
    """A problem whose values are each multiplied by 1 + level·N(0, 1)."""

    def simulate(x: Floats, _: int | None) -> tuple[float, Floats]:
        return exact.function(x) * (1 + level * rng.standard_normal()), np.empty(0)

    return replace(exact, outputs=None, simulation=simulate)


def _staffing(rng: Generator, n: int, pace: float, **shifts: int) -> Outcome:
    """Clerks in three shifts, whose haste costs too, under a limit on the mean wait."""
    rates, staff = np.repeat([5.0, 11.0, 7.0], 20), np.repeat([*shifts.values()], 20)
    arrivals, luck = rng.poisson(rates[:, None], (60, n)), rng.standard_normal((60, n))
    queue, waited = np.zeros(n), np.zeros(n)
    for come, capacity, z in zip(arrivals, staff * pace, luck, strict=True):
        queue = np.maximum(queue + come - capacity - 0.5 * math.sqrt(capacity) * z, 0)
        waited += queue
    return staff.mean() * (12 + 4 * pace**3) + queue + waited / 60, waited / rates.sum() / 0.25


def _inventory(rng: Generator, n: int, carrier: str, reorder: float, batch: float) -> Outcome:
    """An (s, S) policy under a limit on the demand that is not met at once."""
    delay, fee = {"ship": (5, 20), "truck": (2, 45), "air": (1, 110)}[carrier]
    stock, due = np.full(n, reorder + batch / 2), np.zeros((60 + delay, n))
    cost, short = np.zeros(n), np.zeros(n)
    for day, demand in enumerate(rng.gamma(2.0, 10.0, (60, n))):
        stock = stock + due[day]
        short += np.clip(demand - stock, 0, demand)
        position = (stock := stock - demand) + due[day + 1 :].sum(axis=0)
        due[day + delay] = (position < reorder) * (reorder + batch - position)
        cost += fee * (position < reorder) + 0.2 * np.maximum(stock, 0)
    return cost / 60, short / 1200 / 0.08


def _controller(
    rng: Generator, n: int, gain: float, reset: float, lead: float, lag: float
) -> Outcome:
    """A PID loop round a plant with dead time, drifting loads and a noisy sensor."""
    loads, errors = 0.08 * rng.standard_normal((2, 70, n))
    inner, level, seen, total, cost = np.zeros((5, n))
    sent = [np.zeros(n)] * 3
    for load, error in zip(1 + loads.cumsum(axis=0), errors, strict=True):
        inner = inner + 0.3 * (sent[-3] + load - inner)
        level = level + 0.15 * (inner - level)
        seen = seen + (change := (level + error - seen) / (1 + lag))
        total = total + seen
        sent.append(-gain * (seen + total / reset + lead * change))
        cost = cost + level**2 + 0.1 * (sent[-1] - sent[-2]) ** 2
    return (cost,) if cost.mean() < 1e4 else None


def _assortment(rng: Generator, n: int, price: float, **stocks: float) -> Outcome:
    """The profit forgone by a stall with four goods, where half of those let down take the next."""
    crowd, tastes = rng.lognormal(0, 0.3, (10, n)), rng.lognormal(0, 0.4, (4, 10, n))
    wanted = np.array([60, 40, 25, 10])[:, None, None] * crowd * tastes * math.exp(2 - price / 4)
    sold, passed = np.zeros((2, 10, n))
    for stock, own in zip(stocks.values(), wanted, strict=True):
        taken = np.minimum(own + passed, stock)
        sold, passed = sold + taken, (own + passed - taken) / 2
    return (1000 - price * sold.mean(axis=0) + np.dot([3.0, 2.6, 3.4, 2.0], [*stocks.values()]),)


def _maintenance(
    rng: Generator, n: int, repair: str, every: int, threshold: float, load: float
) -> Outcome:
    """Eight machines that wear, are inspected and break, under a limit on lost output."""
    left, fee = {"patch": (0.6, 2.0), "overhaul": (0.25, 5.0), "renew": (0.0, 9.0)}[repair]
    wear, cost, down = rng.uniform(0, 0.5, (8, n)), np.zeros((8, n)), np.zeros((8, n))
    for week, step in enumerate(rng.exponential(0.06, (50, 8, n))):
        broken = (wear := wear + step * load**2) > 1
        mended = (wear > threshold) & ~broken & (inspected := week % every == 0)
        cost += 40 * broken + fee * mended + 0.5 * inspected
        down += 3 * broken + 0.3 * mended
        wear = np.where(broken, 0.0, np.where(mended, left * wear, wear))
    return cost.mean(axis=0) + 60 / load**2, down.mean(axis=0) / 50 / 0.03


def _line(rng: Generator, n: int, first: int, second: int, **rates: float) -> Outcome:
    """Three machines and the two buffers between them, under a limit on the time for each part."""
    times = rng.exponential([[1.0], [1.4], [0.8]], (120, 3, n)) / np.c_[[*rates.values()]]
    done = np.zeros((160, 3, n))
    for i, (a, b, c) in enumerate(times, start=40):
        done[i, 0] = np.maximum(done[i - 1, 0] + a, done[i - first - 1, 1])
        ready = np.maximum(done[i, 0], done[i - 1, 1])
        done[i, 1] = np.maximum(ready + b, done[i - second - 1, 2])
        done[i, 2] = np.maximum(done[i, 1], done[i - 1, 2]) + c
    cost = np.dot([10, 14, 8], np.square([*rates.values()])) + 1.5 * (first + second)
    return cost + (done[40:, 2] - done[40:, 0]).mean(axis=0), done[-1, 2] / 120


# fmt: off
SIMULATIONS = {
    "staffing": Design(_staffing, "training", {
        "pace": (0.5, 2), **{f"shift{i}": whole(1, 40) for i in range(3)},
    }, (1.1851, 5, 11, 7)),
    "inventory": Design(_inventory, "training", {
        "carrier": one_of("ship", "truck", "air"), "reorder": (0, 400), "batch": (5, 400),
    }, ("ship", 107.39, 74.057)),
    "controller": Design(_controller, "training", {
        "gain": {"bounds": (0.05, 10), "log": True}, "reset": {"bounds": (2, 200), "log": True},
        "lead": (0, 10), "lag": (0, 8),
    }, (3.5684, 11.264, 4.46, 6.9568)),
    "assortment": Design(_assortment, "test", {
        "price": (4, 16), **{f"stock{i}": (0, 200) for i in range(4)},
    }, (7.4369, 67.525, 61.235, 25.786, 26.0)),
    "maintenance": Design(_maintenance, "test", {
        "repair": one_of("patch", "overhaul", "renew"), "every": listed(1, 2, 3, 4, 6, 8, 13),
        "threshold": (0.1, 0.95), "load": (0.5, 1.6),
    }, ("overhaul", 3, 0.64749, 0.93953)),
    "line": Design(_line, "test", {
        "first": whole(0, 30), "second": whole(0, 30), **{f"rate{i}": (0.7, 4) for i in range(3)},
    }, (4, 3, 1.3102, 1.6469, 1.2475)),
}
# fmt: on
