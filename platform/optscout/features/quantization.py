"""First subclasses for mixture discriminant analysis, by Kohonen's learning vector quantization.

The recipe is the one that flacco reaches through R's mda package: six prototypes, shared between
the classes by their sizes, trained by OLVQ1 and then LVQ3, and the best of five tries.

Points are the columns of a float32 matrix of shape (d, n). Those from `boundary` on are class 1.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from optscout.arrays import Floats, Ints
from optscout.compiled import kernel

Singles: TypeAlias = NDArray[np.float32]

PROTOTYPES = 6
TRIES = 5
OLVQ1_STEPS, OLVQ1_RATE = 40, 0.3  # Steps are per prototype.
LVQ3_STEPS, LVQ3_RATE, LVQ3_WINDOW, LVQ3_DAMPING = 100, 0.03, 0.3, 0.1
# The uniform numbers that one fold uses. Rounding both classes' shares up adds one prototype.
DRAWS = (TRIES, (PROTOTYPES + 1) * (OLVQ1_STEPS + LVQ3_STEPS) + 1)


def subclasses(columns: Singles, boundary: int, fold: Ints, draws: Floats) -> Ints:
    """For each of k folds, each training point's subclass within its class, and −1 if held out."""
    labels = np.full((len(draws), len(fold)), -1)
    for f, uniform in enumerate(draws):
        rows = np.flatnonzero(fold != f)
        training = columns.take(rows, axis=1)
        first_below = int(np.searchsorted(rows, boundary))
        labels[f, rows] = _best_try(training, training.T.copy(), first_below, uniform)
    return labels


@kernel()
def _best_try(columns: Singles, points: Singles, boundary: int, draws: Floats) -> Ints:
    n, d = points.shape
    seeds_0, count_0 = _seeds(columns, points, boundary, 0, boundary, draws[0, -1])
    seeds_1, count_1 = _seeds(columns, points, boundary, boundary, n, draws[1, -1])
    labels, fewest = np.zeros(n, np.int64), n + 1
    prototypes = np.empty((count_0 + count_1, d), np.float32)
    for attempt in range(TRIES):
        for p in range(len(prototypes)):
            seeds, count = (seeds_0, count_0) if p < count_0 else (seeds_1, count_1)
            seed = seeds[(attempt * count + p) % len(seeds)]
            for j in range(d):
                prototypes[p, j] = points[seed, j]
        _train(prototypes, count_0, points, boundary, draws[attempt])
        nearest_0, distance_0 = _assign(columns, prototypes[:count_0])
        nearest_1, distance_1 = _assign(columns, prototypes[count_0:])
        errors = 0
        for i in range(n):
            errors += (distance_1[i] < distance_0[i]) != (i >= boundary)
        if errors < fewest:
            fewest = errors
            for i in range(n):
                labels[i] = nearest_1[i] if i >= boundary else nearest_0[i]
    return labels


@kernel()
def _seeds(
    columns: Singles, points: Singles, boundary: int, start: int, stop: int, uniform: float
) -> tuple[Ints, int]:
    """Starting points for all tries from one class, and its number of prototypes.

    A point qualifies if most of its five nearest neighbours share its class.
    """
    n, size = len(points), stop - start
    count = round(PROTOTYPES * size / n)
    seeds, found = np.empty(TRIES * count, np.int64), 0
    distances = np.empty(n, np.float32)
    for k in range(size):
        if found == len(seeds):
            break
        # A prime stride larger than any sample visits each point once, in a scattered order.
        i = start + (int(uniform * size) + k * 1_000_003) % size
        _measure(columns, points[i], distances)
        distances[i] = np.inf
        third_0, third_1 = _third_least(distances[:boundary]), _third_least(distances[boundary:])
        if (third_1 < third_0) == (i >= boundary):
            seeds[found] = i
            found += 1
    return seeds[:found], min(count, found)


@kernel()
def _third_least(values: Singles) -> float:
    first = second = third = np.float32(np.inf)
    for value in values:
        if value < third:
            third = max(second, value)
            second = min(second, max(first, value))
            first = min(first, value)
    return float(third)


@kernel(reorder=True)
def _train(prototypes: Singles, split: int, points: Singles, boundary: int, draws: Floats) -> None:
    """Move the prototypes, of which those from `split` on are class 1."""
    count, d = prototypes.shape
    if count == 0:
        return
    rates = np.full(count, OLVQ1_RATE)
    coarse, fine = OLVQ1_STEPS * count, LVQ3_STEPS * count
    for step in range(coarse + fine):
        i = int(draws[step] * len(points))
        a = b = 0
        to_a = to_b = np.float32(np.inf)
        for p in range(count):
            distance = np.float32(0)
            for j in range(d):
                distance += (points[i, j] - prototypes[p, j]) ** 2
            b = a if distance < to_a else (p if distance < to_b else b)
            a = p if distance < to_a else a
            to_b, to_a = min(to_b, max(to_a, distance)), min(to_a, distance)
        sign_a = 1.0 if (a >= split) == (i >= boundary) else -1.0
        sign_b = 1.0 if (b >= split) == (i >= boundary) else -1.0
        if step < coarse:
            pull_a, pull_b = sign_a * rates[a], 0.0
            rates[a] = min(OLVQ1_RATE, rates[a] / (1 + pull_a))
        elif sign_a != sign_b and to_a > to_b * (1 - LVQ3_WINDOW) / (1 + LVQ3_WINDOW):
            rate = LVQ3_RATE * (coarse + fine - step) / fine
            pull_a, pull_b = sign_a * rate, sign_b * rate
        elif sign_a > 0 and sign_b > 0:
            pull_a = pull_b = LVQ3_DAMPING * LVQ3_RATE
        else:
            continue
        for j in range(d):
            prototypes[a, j] += np.float32(pull_a) * (points[i, j] - prototypes[a, j])
            prototypes[b, j] += np.float32(pull_b) * (points[i, j] - prototypes[b, j])


@kernel()
def _assign(columns: Singles, prototypes: Singles) -> tuple[NDArray[np.int32], Singles]:
    """Each point's nearest prototype and its squared distance; 0 and infinity if there is none."""
    n = columns.shape[1]
    nearest, least = np.zeros(n, np.int32), np.full(n, np.inf, np.float32)
    distances = np.empty(n, np.float32)
    for p in range(len(prototypes)):
        _measure(columns, prototypes[p], distances)
        for i in range(n):
            nearest[i] = p if distances[i] < least[i] else nearest[i]
            least[i] = min(least[i], distances[i])
    return nearest, least


@kernel(reorder=True)
def _measure(columns: Singles, point: Singles, out: Singles) -> None:
    out[:] = 0
    for j in range(len(point)):
        centre = point[j]
        for i in range(len(out)):
            out[i] += (columns[j, i] - centre) ** 2
