"""Optimizers with their parameters laid open, for the benchmarks of tuning."""

from typing import Any

import numpy as np

from optscout.catalog import build
from optscout.problems.objective import Objective


def de(
    f: Objective,
    rng: np.random.Generator,
    population: int = 30,
    weight: float = 0.5,
    dither: float = 0.0,
    crossover: float = 0.9,
    strategy: str = "rand",
    share: float = 0.1,
) -> None:
    """Differential evolution, which restarts once its population has collapsed."""
    n, d, width = population, f.dimension, f.upper - f.lower
    while True:
        x = rng.random((n, d))
        y = _values(f, x, width)
        while np.ptp(x, axis=0).max() > 1e-9:
            order = rng.permutation(n)
            a, b, c = x[order], x[order[np.arange(n) - 1]], x[order[np.arange(n) - 2]]
            step = weight * (1 + dither * rng.uniform(-1, 1, (n, 1)))
            if strategy == "best":
                c = x[y.argmin()]
            elif strategy == "pbest":
                c = x + step * (x[y.argsort()[rng.integers(max(1, share * n), size=n)]] - x)
            crossed = rng.random((n, d)) < crossover
            crossed[np.arange(n), rng.integers(d, size=n)] = True
            trials = np.where(crossed, c + step * (a - b), x)
            trials = np.where((trials < 0) | (trials > 1), (trials.clip(0, 1) + x) / 2, trials)
            values = _values(f, trials, width)
            kept = values <= y
            x[kept], y[kept] = trials[kept], values[kept]


def pso(
    f: Objective,
    rng: np.random.Generator,
    swarm: int = 30,
    inertia: float = 0.73,
    cognitive: float = 1.5,
    social: float = 1.5,
    speed: float = 0.5,
    topology: str = "global",
    neighbours: int = 1,
) -> None:
    """A particle swarm, which restarts once it has come to rest."""
    n, d, width = swarm, f.dimension, f.upper - f.lower
    ring = (np.arange(n)[:, None] + np.arange(-neighbours, neighbours + 1)) % n
    while True:
        x, v = rng.random((n, d)), speed * rng.uniform(-1, 1, (n, d))
        best, y = x.copy(), _values(f, x, width)
        while np.abs(v).max() > 1e-9:
            leaders = ring[np.arange(n), y[ring].argmin(1)] if topology == "ring" else y.argmin()
            own, shared = rng.random((2, n, d))
            v = inertia * v + cognitive * own * (best - x) + social * shared * (best[leaders] - x)
            v = v.clip(-speed, speed)
            x = (x + v).clip(0, 1)
            values = _values(f, x, width)
            better = values < y
            best[better], y[better] = x[better], values[better]


def es(
    f: Objective,
    rng: np.random.Generator,
    population: int = 12,
    parents: float = 0.5,
    step: float = 0.2,
    step_rate: float = 0.3,
    weights: str = "equal",
    shape: str = "round",
    shape_rate: float = 0.1,
    tolerance: float = 1e-8,
) -> None:
    """An evolution strategy that may adapt a matrix, and restarts at steps below `tolerance`."""
    n, d, width = population, f.dimension, f.upper - f.lower
    mu = max(1, round(parents * n))
    w = np.ones(mu) if weights == "equal" else np.log(mu + 0.5) - np.log(np.arange(1, mu + 1))
    w /= w.sum()
    while True:
        mean, matrix, path = rng.random(d), step * np.eye(d), np.zeros(d)
        while tolerance <= np.abs(matrix).max() < 10:
            z = rng.standard_normal((n, d))
            x = (mean + z @ matrix.T).clip(0, 1)
            best = _values(f, x, width).argsort()[:mu]
            mean, z = w @ x[best], z[best]
            path = 0.6 * path + 0.8 * (w @ z) / np.sqrt(w @ w)
            matrix = matrix * np.exp(step_rate * (np.sqrt(path @ path / d) - 1))
            if shape == "adapted":
                matrix += shape_rate / 2 * (matrix @ (z.T * w) @ z - matrix)


def toolbox(f: Objective, rng: np.random.Generator, method: str = "cma-es", **options: Any) -> None:
    """Its settings differ in kind, and not only in degree."""
    build(method, options | ({"restarts": 9} if method == "cma-es" else {}))(f, rng)


def _values(f: Objective, unit: Any, width: Any) -> Any:
    values = f.batch(np.minimum(f.lower + unit * width, f.upper))
    return np.where(np.isfinite(values), values, np.inf)


SPACES: dict[str, dict[str, dict[str, Any]]] = {
    "de": {
        "population": {"bounds": [4, 100], "integer": True, "log": True},
        "weight": {"bounds": [0.1, 1.2]},
        "dither": {"bounds": [0.0, 1.0]},
        "crossover": {"bounds": [0.0, 1.0]},
        "strategy": {"choices": ["rand", "best", "pbest"]},
        "share": {"bounds": [0.05, 0.5], "when": {"strategy": "pbest"}},
    },
    "pso": {
        "swarm": {"bounds": [4, 100], "integer": True, "log": True},
        "inertia": {"bounds": [0.0, 1.0]},
        "cognitive": {"bounds": [0.0, 3.0]},
        "social": {"bounds": [0.1, 3.0]},
        "speed": {"bounds": [0.01, 1.0], "log": True},
        "topology": {"choices": ["global", "ring"]},
        "neighbours": {"bounds": [1, 5], "integer": True, "when": {"topology": "ring"}},
    },
    "es": {
        "population": {"bounds": [4, 100], "integer": True, "log": True},
        "parents": {"bounds": [0.05, 0.8]},
        "step": {"bounds": [0.01, 1.0], "log": True},
        "step_rate": {"bounds": [0.02, 2.0], "log": True},
        "weights": {"choices": ["equal", "log"]},
        "shape": {"choices": ["round", "adapted"]},
        "shape_rate": {"bounds": [0.01, 1.0], "log": True, "when": {"shape": "adapted"}},
        "tolerance": {"bounds": [1e-9, 1e-2], "log": True},
    },
}
_COUNT = {"integer": True, "log": True}
TOOLBOX: dict[str, dict[str, Any]] = {
    "method": {"choices": ["cma-es", "bfgs", "ls-step"]},
    "population_size": _COUNT | {"bounds": [4, 100], "when": {"method": "cma-es"}},
    "active": {"choices": [False, True], "when": {"method": "cma-es"}},
    "line_evaluations": _COUNT | {"bounds": [20, 1000], "when": {"method": "ls-step"}},
    "max_difficulty": {"bounds": [1e3, 1e9], "log": True, "when": {"method": "ls-step"}},
}
