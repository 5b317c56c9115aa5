"""Checks on what a user passes to `compute_features`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optscout.arrays import Floats, Ints
from optscout.core.values import as_floats, as_value
from optscout.errors import InputError
from optscout.features.catalog import MAX_DIMENSION, MAX_POINTS
from optscout.features.sample import Sample
from optscout.problems.problem import Box

# Sums over the largest sample then stay finite.
MAX_MAGNITUDE = 1e300


def checked_sample(
    X: ArrayLike, y: ArrayLike, bounds: Any, drop_nonfinite: bool
) -> tuple[Sample, int]:
    """The sample, and the number of rows that were dropped from it."""
    points, values = _shaped(as_floats(X, "X"), as_floats(y, "y"))
    box = None if bounds is None else _box(bounds, points)
    rows = len(values)
    if not (np.abs(values).max() <= MAX_MAGNITUDE and np.abs(points).max() <= MAX_MAGNITUDE):
        usable = (np.abs(values) <= MAX_MAGNITUDE) & (np.abs(points) <= MAX_MAGNITUDE).all(axis=1)
        if not drop_nonfinite:
            name = "y" if (np.abs(points) <= MAX_MAGNITUDE).all() else "the sample"
            raise InputError(
                f"{name} is NaN, masked, infinite or beyond ±{MAX_MAGNITUDE:g} in "
                f"{_name_rows(np.flatnonzero(~usable))}; mend them, or ask to drop non-finite rows"
            )
        points, values = points[usable], values[usable]
        if len(values) < 2:
            raise InputError(f"features need 2 finite rows; {len(values)} of {rows} are finite")
    return Sample(points, values, box), rows - len(values)


def batched(fun: Callable[[Floats], float]) -> Callable[[Floats], Floats]:
    """Turn a function of one point into a function of the rows of a matrix."""
    if not callable(fun):
        raise InputError(f"fun must be callable, not {type(fun).__name__}")

    callers_settings = np.geterr()

    def evaluate(points: Floats) -> Floats:
        with np.errstate(**callers_settings):
            return np.array([as_value(fun(x), "fun must return") for x in points])

    return evaluate


def _shaped(points: Floats, values: Floats) -> tuple[Floats, Floats]:
    if points.ndim == 1:
        points = points[:, None]
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if points.ndim != 2 or points.shape[1] == 0:
        raise InputError(f"X must have shape (points, dimensions), not {points.shape}")
    if values.ndim != 1:
        raise InputError(f"y must hold one value per point, not have shape {values.shape}")
    n, d = points.shape
    if n != len(values):
        hint = "; is X transposed?" if d == len(values) else ""
        raise InputError(f"X has {n} rows but y has {len(values)} values{hint}")
    if not 2 <= n <= MAX_POINTS:
        raise InputError(f"features need 2 to {MAX_POINTS:,} points, not {n:,}")
    if d > MAX_DIMENSION:
        raise InputError(f"features allow at most {MAX_DIMENSION} dimensions, not {d:,}")
    return points, values


def _box(bounds: Any, points: Floats) -> Box:
    d = points.shape[1]
    if hasattr(bounds, "lb"):  # SciPy's Bounds.
        bounds = np.column_stack((bounds.lb, bounds.ub))
    pairs = as_floats(bounds, "bounds")
    if pairs.shape not in ((d, 2), (1, 2), (2,)):
        raise InputError(
            f"bounds must be one (low, high) pair, or one for each of the {d} dimensions, "
            f"not of shape {pairs.shape}"
        )
    lower, upper = np.broadcast_to(pairs, (d, 2)).T.copy()
    if not ((np.abs(pairs) <= MAX_MAGNITUDE).all() and (lower <= upper).all()):
        raise InputError("bounds must be finite (low, high) pairs, with low at most high")
    outside = ((points < lower) | (points > upper)) & np.isfinite(points)
    if outside.any():
        rows = _name_rows(np.flatnonzero(outside.any(axis=1)))
        raise InputError(f"X lies outside the bounds in {rows}")
    return Box(lower, upper)


def _name_rows(rows: Ints, most: int = 10) -> str:
    listed = ", ".join(map(str, rows[:most]))
    more = f" and {len(rows) - most:,} more" if len(rows) > most else ""
    return f"row{'s' * (len(rows) > 1)} {listed}{more} (counted from 0)"
