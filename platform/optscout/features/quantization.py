"""First subclasses for mixture discriminant analysis, by Kohonen's learning vector quantization.

The recipe is the one that flacco reaches through R's mda package: six prototypes, shared between
the classes by their sizes, trained by OLVQ1 and then LVQ3, and the best of five tries.

Points are float32, as rows (n, d) or columns (d, n). Those from `boundary` on are class 1. Training
is sequential, so it is vectorised across its runs, one for each try in each fold. A run has
`counts[run]` prototypes, of which those from `splits[run]` on are class 1.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from optscout.arrays import Floats, Ints
from optscout.compiled import kernel

Singles: TypeAlias = NDArray[np.float32]
Slots: TypeAlias = NDArray[np.int32]
Rows: TypeAlias = NDArray[np.uint32]  # Unsigned, an index needs no test of its sign.

PROTOTYPES = 6
TRIES = 5
OLVQ1_STEPS, OLVQ1_RATE = 40, 0.3  # Steps are per prototype.
LVQ3_STEPS, LVQ3_RATE, LVQ3_WINDOW, LVQ3_DAMPING = 100, 0.03, 0.3, 0.1
_SLOTS = PROTOTYPES + 1  # Rounding both classes' shares up adds one.
_LANES = 64  # Room for ten folds' runs. A constant, so that loops over it are whole vectors.
_FAR = 1e17  # Where unused slots lie.
# The uniform numbers that one fold uses.
DRAWS = (TRIES, _SLOTS * (OLVQ1_STEPS + LVQ3_STEPS) + 1)


def subclasses(columns: Singles, boundary: int, fold: Ints, draws: Floats) -> Ints:
    """For each of k folds, each training point's subclass within its class, and −1 if held out."""
    points, runs = columns.T.copy(), len(draws) * TRIES
    prototypes = np.full((_SLOTS, len(columns), _LANES), _FAR, np.float32)
    splits, counts = np.zeros(runs, np.int64), np.zeros(runs, np.int64)
    visits = np.zeros((DRAWS[1], _LANES), np.uint32)
    for f, uniform in enumerate(draws):
        rows, own = np.flatnonzero(fold != f), slice(f * TRIES, (f + 1) * TRIES)
        seeds, split = _first_prototypes(columns, points, rows, boundary, uniform[:, -1].copy())
        prototypes[: len(seeds), :, own] = points[seeds].mT
        splits[own], counts[own] = split, len(seeds)
        _choose(rows, uniform, visits[:, own])
    prototypes = prototypes[: counts.max()]
    _train(prototypes, splits, counts, columns, boundary, visits)
    by_run = prototypes.transpose(2, 0, 1)[:runs].copy()
    return _label(by_run, splits, counts, columns, boundary, fold)


@kernel()
def _choose(rows: Ints, uniform: Floats, visits: Rows) -> None:
    """Turn uniform numbers (tries, steps) into the row that each step visits (steps, tries)."""
    for step in range(len(visits)):
        for attempt in range(TRIES):
            visits[step, attempt] = rows[np.uint32(uniform[attempt, step] * len(rows))]


@kernel()
def _first_prototypes(
    columns: Singles, points: Singles, rows: Ints, boundary: int, uniform: Floats
) -> tuple[Ints, int]:
    """The training rows (prototypes, tries) that each try starts from, and how many are class 0."""
    seeds, used, split = np.empty((_SLOTS, TRIES), np.int64), 0, 0
    size_0 = 0
    for i in rows:
        size_0 += i < boundary
    for label, members in enumerate((rows[:size_0], rows[size_0:])):
        count, split = round(PROTOTYPES * len(members) / len(rows)), used
        found = _inliers(columns, points, rows, size_0, members, TRIES * count, uniform[label])
        count = min(count, len(found))
        for p in range(used, used + count):
            for attempt in range(TRIES):
                seeds[p, attempt] = found[(attempt * count + p) % len(found)]
        used += count
    return seeds[:used], split


@kernel()
def _inliers(
    columns: Singles, points: Singles, rows: Ints, size_0: int, members: Ints, most: int, u: float
) -> Ints:
    """Up to `most` of a class's members, whose five nearest training points are mostly its own."""
    found, count = np.empty(most, np.int64), 0
    distances = np.empty(len(points), np.float32)
    for k in range(len(members)):
        if count == most:
            break
        # A prime stride larger than any sample visits each member once, in a scattered order.
        i = members[(int(u * len(members)) + k * 1_000_003) % len(members)]
        _measure(columns, points[i], distances)
        distances[i] = np.inf
        # Class 1 has the majority unless three of class 0 come before its third.
        third, before = _third_least(distances, rows[size_0:]), 0
        for t in range(size_0):
            before += distances[np.uint64(rows[t])] <= third
        if (before < 3 and third < np.inf) == (i >= rows[size_0]):
            found[count] = i
            count += 1
    return found[:count]


@kernel()
def _third_least(values: Singles, rows: Ints) -> float:
    first = second = third = np.float32(np.inf)
    for i in rows:
        value = values[np.uint64(i)]
        if value < third:
            third = max(second, value)
            second = min(second, max(first, value))
            first = min(first, value)
    return float(third)


@kernel(reorder=True)
def _train(
    prototypes: Singles, splits: Ints, counts: Ints, columns: Singles, boundary: int, visits: Rows
) -> None:
    """Move prototypes (slots, d, lanes) towards points of their class, and away from others."""
    slots, d, _ = prototypes.shape
    x, pulls = np.empty((d, _LANES), np.float32), np.empty((slots, _LANES), np.float32)
    rates = np.full((slots, _LANES), OLVQ1_RATE)
    nearest, distances = np.zeros((2, _LANES), np.int32), np.empty((3, _LANES), np.float32)
    for step in range(slots * (OLVQ1_STEPS + LVQ3_STEPS)):
        for j in range(d):
            for r in range(_LANES):
                x[j, r] = columns[j, visits[step, r]]
        _two_nearest(prototypes, x, nearest, distances)
        pulls[:] = 0
        for r in range(len(counts)):
            a, b = np.uint32(nearest[0, r]), np.uint32(nearest[1, r])
            label = visits[step, r] >= boundary
            sign_a = 1.0 if (a >= splits[r]) == label else -1.0
            sign_b = 1.0 if (b >= splits[r]) == label else -1.0
            left = (OLVQ1_STEPS + LVQ3_STEPS) * counts[r] - step
            if step < OLVQ1_STEPS * counts[r]:
                pulls[a, r] = sign_a * rates[a, r]
                rates[a, r] = min(OLVQ1_RATE, rates[a, r] / (1 + sign_a * rates[a, r]))
            elif left > 0:
                # LVQ3 sharpens a border that the point is close to, or draws in two of its class.
                close = distances[0, r] * (1 + LVQ3_WINDOW) > distances[1, r] * (1 - LVQ3_WINDOW)
                rate = LVQ3_RATE * left / (LVQ3_STEPS * counts[r]) * (close & (sign_a != sign_b))
                rate += LVQ3_RATE * LVQ3_DAMPING * (sign_a + sign_b == 2)
                pulls[a, r], pulls[b, r] = sign_a * rate, sign_b * rate * (b < counts[r])
        for p in range(slots):
            for j in range(d):
                for r in range(_LANES):
                    prototypes[p, j, r] += pulls[p, r] * (x[j, r] - prototypes[p, j, r])


@kernel(reorder=True)
def _two_nearest(prototypes: Singles, x: Singles, nearest: Slots, distances: Singles) -> None:
    """Each run's two nearest slots (2, lanes) and their squared distances, above a scratch row."""
    slots, d, _ = prototypes.shape
    first, second, to_first, to_second = nearest[0], nearest[1], distances[0], distances[1]
    to_p = distances[2]
    to_first[:] = to_second[:] = np.inf
    for p in range(slots):
        to_p[:] = 0
        for j in range(d):
            for r in range(_LANES):
                to_p[r] += (x[j, r] - prototypes[p, j, r]) ** 2
        for r in range(_LANES):
            a, b, to_a, to_b, new = first[r], second[r], to_first[r], to_second[r], to_p[r]
            first[r] = p if new < to_a else a
            second[r] = a if new < to_a else (p if new < to_b else b)
            to_first[r], to_second[r] = min(to_a, new), min(to_b, max(to_a, new))


@kernel()
def _label(
    prototypes: Singles, splits: Ints, counts: Ints, columns: Singles, boundary: int, fold: Ints
) -> Ints:
    """Label by each fold's try (runs, slots, d) that misclassifies the fewest training points."""
    n, fewest = len(fold), 0
    labels = np.empty((len(prototypes) // TRIES, n), np.int64)
    for run in range(len(prototypes)):
        f, errors = run // TRIES, 0
        nearest_0, distance_0 = _assign(columns, prototypes[run, : splits[run]])
        nearest_1, distance_1 = _assign(columns, prototypes[run, splits[run] : counts[run]])
        for i in range(n):
            errors += ((distance_1[i] < distance_0[i]) != (i >= boundary)) & (fold[i] != f)
        if run % TRIES == 0 or errors < fewest:
            fewest = errors
            for i in range(n):
                own = nearest_1[i] if i >= boundary else nearest_0[i]
                labels[f, i] = -1 if fold[i] == f else own
    return labels


@kernel()
def _assign(columns: Singles, prototypes: Singles) -> tuple[Slots, Singles]:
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
