"""The checks of a session's arguments. Each returns its argument in the form used inside."""

import math
import os
import reprlib
import warnings
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds

from optscout.arrays import Bools, Floats
from optscout.core.values import as_floats, as_value
from optscout.errors import DataWarning, InputError

LARGEST = 1e150  # Covariances hold the squares of widths.


def as_pairs(bounds: Any) -> Floats:
    """The (low, high) pairs, of shape (d, 2). As in SciPy, None is no limit."""
    try:
        given = np.column_stack([bounds.lb, bounds.ub]) if isinstance(bounds, Bounds) else bounds
        given = given if hasattr(given, "__array__") else list(given)
        pairs = as_floats(given, "bounds")
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.shape[1:] != (2,) or len(pairs) == 0:
        raise InputError(
            "bounds must hold one (low, high) pair of numbers for each coordinate, such as "
            f"[(0, 1), (-5, 5)], or be Bounds(lows, highs); got {reprlib.repr(bounds)}"
        )
    if np.isnan(pairs).any():
        absent = np.array([[limit is None for limit in pair] for pair in np.array(given, object)])
        pairs = np.where(absent, [-math.inf, math.inf], pairs)
    return pairs


_APART = (
    ("noisy", "method", "the others do not estimate a best point"),
    ("noisy", "integrality", "its model needs continuous coordinates"),
    ("noisy", "residuals", "return the sum of their squares"),
    ("noisy", "constraints", "return NaN where they are violated"),
    ("noisy", "target", "one lucky value would meet it"),
    ("noisy", "tol", "more evaluations always make the estimate better"),
    ("data", "residuals", "it holds no residuals; use a journal, or tell them to a Session"),
    ("data", "nonlinear", "it holds none of their values; use a journal, or tell a Session"),
)


def limits(bounds: Any, x0: ArrayLike | None, data: Any) -> tuple[Floats, Floats]:
    """The lower and upper limits. Scalar `Bounds` take their dimension from `x0` or `data`."""
    pairs = as_pairs(bounds)
    if not isinstance(bounds, Bounds):
        _check_orientation(pairs, x0)
    elif len(pairs) == 1 and x0 is not None:
        pairs = pairs.repeat(as_floats(x0, "x0").size or 1, axis=0)
    elif len(pairs) == 1 and data is not None and (points := _pair(data)[0]).ndim == 2:
        pairs = pairs.repeat(points.shape[1] or 1, axis=0)
    for i, (low, high) in enumerate(pairs.tolist()):
        if not (low < math.inf and high > -math.inf):
            raise InputError(f"bounds[{i}] holds no number: got ({low}, {high})")
        if math.inf in (-low, high) and x0 is None:
            raise InputError(f"bounds[{i}] needs two finite limits, or x0; got ({low}, {high})")
        if low > high:
            raise InputError(
                f"bounds[{i}] has its low limit {low} above its high limit {high}; "
                "each coordinate needs a (low, high) pair"
            )
        if (
            any(LARGEST < abs(end) < math.inf for end in (low, high))
            or 0 < high - low < 1 / LARGEST
        ):
            raise InputError(
                f"bounds[{i}] must lie within ±{LARGEST:g} and, unless fixed, be at least "
                f"{1 / LARGEST:g} wide; got ({low}, {high})"
            )
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def _check_orientation(pairs: Floats, x0: ArrayLike | None) -> None:
    """In two dimensions, [lows, highs] has the shape of pairs. Equal lows or highs betray it."""
    if len(pairs) != 2 or not (pairs[0] < pairs[1]).all():
        return
    (a, b), (c, d) = pairs.tolist()
    x = np.empty(0) if x0 is None else as_floats(x0, "x0")
    if x.shape == (2,) and a <= x[0] <= b and c <= x[1] <= d and (a < b or c < d):
        return  # The start bears the pairs out.
    doubt = (
        f"bounds {pairs.tolist()} fix a coordinate if they are (low, high) pairs, but look like "
        f"[lows, highs]; write Bounds({[a, b]}, {[c, d]}) for that, or Bounds({[a, c]}, {[b, d]}) "
        "for the pairs, with scipy.optimize.Bounds"
    )
    if a == b:
        raise InputError(doubt)
    if c == d:  # Equal highs over unequal lows are no likelier than a fixed last coordinate.
        warnings.warn(doubt, DataWarning, stacklevel=5)


def count(name: str, given: Any) -> int:
    # 1e4 is a float, and a common way to write a budget.
    number = isinstance(given, Real) and not isinstance(given, bool)
    if not (number and 1 <= given < math.inf and given == int(given)):
        raise InputError(f"{name} must be a whole number of at least 1, got {given!r}")
    return int(given)


def switch(name: str, given: object) -> bool:
    if not isinstance(given, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {given!r}")
    return bool(given)


def refuse_pairs(**given: object) -> None:
    """Name the first pair of keywords, among those that are true, which does not combine."""
    words = {"method": "a method other than 'auto'", "nonlinear": "nonlinear constraints"}
    for first, second, why in _APART:
        if given[first] and given[second]:
            raise InputError(
                f"{words.get(first, first)} and {words.get(second, second)} do not combine: {why}"
            )


def function(name: str, given: object) -> None:
    if not callable(given):
        raise InputError(f"{name} must be callable, got {reprlib.repr(given)}")


def generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(
            f"seed must be a non-negative integer, a Generator or None, got {seed!r}"
        ) from None


def path(name: str, given: Any) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{name} must be a path, got {given!r}")
    try:
        os.fsencode(given)
    except UnicodeEncodeError:  # An accented name in an ASCII locale.
        given = os.fsdecode(os.fspath(given).encode("utf-8", "surrogateescape"))
    return Path(given)


def number(name: str, given: Any, least: float = -math.inf) -> float | None:
    if given is None:
        return None
    value = as_value(given, f"{name} must be")
    if isinstance(given, bool) or not value >= least:
        limit = f" of at least {least:g}" if least > -math.inf else ""
        raise InputError(f"{name} must be a number{limit}, got {given!r}")
    return value


def flags(name: str, given: Any, dimension: int) -> Bools:
    """A flag for each coordinate. As in SciPy, 0 and 1 serve, and None means no."""
    with suppress(InputError):
        values = as_floats(False if given is None else given, name)
        if values.shape in ((), (1,), (dimension,)) and np.isin(values, (0, 1)).all():
            return np.broadcast_to(values == 1, dimension).copy()
    raise InputError(
        f"{name} must be True, or a flag for each of the {dimension} coordinates; "
        f"got {reprlib.repr(given)}"
    )


def earlier_data(data: Any, dimension: int) -> tuple[Floats, Floats]:
    """The points (n, d) and their values (n,)."""
    points, values = _pair(data)
    shape = (len(values), dimension)
    if points.shape != shape and not (points.ndim == 1 and points.size == math.prod(shape)):
        raise InputError(
            f"data's X must have shape {shape}, a row for each value of y; got {points.shape}"
        )
    return points.reshape(shape), values


def _pair(data: Any) -> tuple[Floats, Floats]:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(f"data must be a pair (X, y), got {reprlib.repr(data)}")
    return as_floats(data[0], "data's X"), as_floats(data[1], "data's y").ravel()
