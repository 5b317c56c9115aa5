"""DYCORS (Regis and Shoemaker, 2013): long steps in ever fewer coordinates, screened by a model.

It moves between basins where the coordinates describe separate parts, such as layers or positions.
Unlike the paper's, the model interpolates ranks, so it needs no smoothness and can learn failures.
"""

import math

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import Search
from optscout.problems.problem import Box

# The paper's: the first deviation as a share of the box, and the model's weights beside distance.
_DEVIATION, _WEIGHTS, _SUCCESSES = 0.2, (0.3, 0.5, 0.8, 0.95), 3
# Tuned: the candidates and the model's points for each batch, and the failures per dimension that
# halve the deviation, down to its least.
_CANDIDATES, _MEMORY, _BATCH, _FAILURES, _LEAST_DEVIATION = 100, 120, 3, 2, 0.0125
_RIDGE, _TOO_NEAR = 1e-6, 1e-3


def dycors(
    box: Box,
    rng: np.random.Generator,
    points: Floats,
    values: Floats,
    evaluations: float,
    batch_size: int = 1,
) -> Search:
    """Go on from the best of `points` (n, d), for so many `evaluations`."""
    d, size = box.dimension, math.ceil(_BATCH / batch_size) * batch_size
    u, deviation = (points - box.lower) / box.width, _DEVIATION
    spent = failures = successes = 0
    while spent < evaluations:
        best, count = values.argmin(), max(_CANDIDATES, 4 * size)
        moved = rng.random((count, d)) < 1 - math.log(spent + 1) / math.log(evaluations + 1)
        moved[np.arange(count), rng.integers(d, size=count)] = True
        candidates = np.clip(u[best] + deviation * moved * rng.standard_normal((count, d)), 0, 1)
        near = np.square(u - u[best]).sum(axis=1).argsort()[:_MEMORY]
        weights = [_WEIGHTS[(spent + i) % len(_WEIGHTS)] for i in range(size)]
        chosen = _screened(candidates, u[near], values[near], weights)
        found = yield np.minimum(box.lower + box.width * chosen, box.upper)
        gained = found.min() < values[best]
        u, values, spent = np.vstack([u, chosen]), np.append(values, found), spent + size
        successes, failures = (successes + 1, 0) if gained else (0, failures + size)
        if failures >= _FAILURES * d:
            deviation, failures = max(deviation / 2, _LEAST_DEVIATION), 0
        if successes >= _SUCCESSES:
            deviation, successes = min(2 * deviation, _DEVIATION), 0
    return "its share of the budget is spent"


def _screened(candidates: Floats, points: Floats, values: Floats, weights: list[float]) -> Floats:
    """For each weight, a candidate that is predicted to rank well and lies far from the others."""
    from scipy.spatial.distance import cdist

    n, d = points.shape
    trend = np.column_stack([np.ones(n), points])
    cubic = cdist(points, points) ** 3 + _RIDGE * np.eye(n)
    system = np.block([[cubic, trend], [trend.T, -_RIDGE * np.eye(d + 1)]])
    ranks = np.searchsorted(np.sort(values), values)
    fitted = np.linalg.solve(system, np.append(ranks, np.zeros(d + 1)))
    distances = cdist(candidates, points)
    predicted = _unit(distances**3 @ fitted[:n] + candidates @ fitted[n + 1 :])
    room, chosen = distances.min(axis=1), []
    for weight in weights:
        scores = weight * predicted + (1 - weight) * _unit(-room) + (room < _TOO_NEAR)
        chosen.append(candidates[scores.argmin()])
        room = np.minimum(room, np.linalg.norm(candidates - chosen[-1], axis=1))
    return np.array(chosen)


def _unit(scores: Floats) -> Floats:
    return np.asarray((scores - scores.min()) / (np.ptp(scores) or 1.0))
