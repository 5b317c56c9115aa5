"""The checks of a session's arguments. Each returns its argument in the form used inside."""

import math
import os
import pkgutil
import reprlib
import runpy
import warnings
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds

from optscout.arrays import Bools, Floats
from optscout.auto.methods import Method
from optscout.auto.optimizer import Auto
from optscout.catalog import KINDS, build
from optscout.core.archive import Reading
from optscout.core.space import LARGEST, Space
from optscout.core.values import as_floats, as_value
from optscout.errors import DataWarning, InputError, unknown
from optscout.session.result import History

if TYPE_CHECKING:
    from optscout.session.question import Question

# The benchmark's limit suits BBOB's values. On larger ones it would end every line at once.
_OPTIONS: dict[str, dict[str, object]] = {"ls-step": {"max_difficulty": math.inf}}


def space(
    bounds: Any, x0: Any, step: Any, data: Any, integrality: Any, log_scale: Any
) -> tuple[Space, Floats | None, Floats | None]:
    """The space, the start, and a step for each coordinate, which is NaN where none is given."""
    if isinstance(bounds, Mapping):
        if integrality is not None or log_scale is not None:
            raise InputError(
                "with named parameters, write {'bounds': (low, high), 'integer': True} or 'log' "
                "in place of integrality and log_scale"
            )
        made = Space.named(bounds)
        tables = {name: each for name, each in bounds.items() if isinstance(each, Mapping)}
        starts, steps = (
            {n: t[key] for n, t in tables.items() if key in t} for key in ("start", "step")
        )
        x0, step = (starts or None) if x0 is None else x0, (steps or None) if step is None else step
    else:
        low, high = limits(bounds, x0, data)
        whole, log = (
            flags("integrality", integrality, len(low)),
            flags("log_scale", log_scale, len(low)),
        )
        made = Space.checked(low, high, whole, log)
    for i in np.flatnonzero(made.endless * (x0 is None)):
        ends = [
            end if abs(end) < LARGEST else end * math.inf for end in (made.lower[i], made.upper[i])
        ]
        if math.inf in np.abs(ends):
            raise InputError(
                f"{made.label('bounds', int(i))} needs two finite limits, or x0; "
                f"got ({ends[0]}, {ends[1]})"
            )
    if step is not None and x0 is None and data is None:
        raise InputError("step is a distance from the start, so it needs x0 or data")
    return (
        made,
        None if x0 is None else made.point("x0", x0),
        None if step is None else _steps(made, step),
    )


def _steps(space: Space, step: Any) -> Floats:
    shape, given = space.lower.shape, np.ones(len(space.lower), dtype=bool)
    if space.names and isinstance(step, Mapping):
        for name in step.keys() - set(space.names):
            raise InputError(f"step: {unknown('parameter', str(name), space.names)}")
        given, step = np.isin(space.names, list(step)), [step.get(name, 1) for name in space.names]
    steps = as_floats(step, "step")
    if steps.shape not in ((), shape):
        raise InputError(f"step must be one number, or have shape {shape}; got {steps.shape}")
    if not ((steps >= 1 / LARGEST) & (steps < np.inf) | ~space.free).all():
        raise InputError(f"step must be positive and finite, got {reprlib.repr(step)}")
    return np.where(given, np.minimum(steps, space.upper - space.lower), np.nan)


def method(given: Any, policy: str | os.PathLike[str] | None, batch_size: int) -> Method:
    """An optimizer, a built-in one's name, a user's "file.py:function", or a selector's file."""
    name = str(given).lower()  # SciPy's users write "BFGS" and "Nelder-Mead".
    if name == "auto":
        return Method(name, Auto(batch_size=batch_size))
    if name.endswith(".npz"):
        from optscout.selection.storage import load_selector

        given = load_selector(given)
    if callable(given):
        named = getattr(given, "func", given)
        found = Method(getattr(named, "__name__", type(named).__name__.lower()), given)
    elif isinstance(given, str) and ":" in given:
        place, _, attribute = given.rpartition(":")
        try:
            own = (
                runpy.run_path(place)[attribute]
                if place.endswith(".py")
                else pkgutil.resolve_name(given)
            )
        except (OSError, ImportError, KeyError, AttributeError, ValueError) as error:
            raise InputError(f"cannot load the method {given!r}: {error!r}") from error
        function("method", own)
        found = Method(attribute, own)
    elif name in (*KINDS, "schedule"):
        found = Method(name, build(name, _OPTIONS.get(name, {})))
    else:
        raise InputError(unknown("method", name, KINDS))
    if policy is not None or batch_size > 1:
        raise InputError(
            f"policy and batch_size belong to the method 'auto', not to {found.name!r}"
        )
    return found


def data(given: Any, question: "Question") -> list[tuple[Floats, float | Reading]]:
    """The earlier evaluations that lie in the space. Nonlinear constraints are called for them."""
    if given is None:
        return []
    space, (points, returned) = question.space, _pair(given)
    if isinstance(given, History) and (question.structured or question.objective):
        returned = list(returned)
        for i, reading in enumerate(trial.reading for trial in given.trials):
            if reading is not None and math.isfinite(reading.value):
                whole = reading.outputs if question.objective else reading.residuals
                returned[i] = (
                    reading.value
                    if whole is None or not (question.objective or question.residuals)
                    else whole
                )
    elif (
        question.residuals
        and not question.objective
        and len(returned)
        and not any(map(np.ndim, returned))
    ):
        raise InputError(
            "with residuals, data's y must hold a row of them for each point, not their sums"
        )
    if space.names:
        points = points.to_dict("records") if hasattr(points, "columns") else points
        rows = np.array([space.array("a point of data", x, strict=False) for x in points])
    else:
        rows = as_floats(points, "data's X")
    shape = (len(returned), len(space.lower))
    if rows.shape != shape and not (rows.ndim == 1 and rows.size == math.prod(shape)):
        raise InputError(
            f"data's X must have shape {shape}, a row for each value of y; got {rows.shape}"
        )
    rows = rows.reshape(shape)
    usable = np.flatnonzero(space.holds(rows)).tolist()
    return [(rows[i], question.read(rows[i], returned[i], "data's y must hold")) for i in usable]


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


def limits(bounds: Any, x0: ArrayLike | None, data: Any) -> tuple[Floats, Floats]:
    """The lower and upper limits. Scalar `Bounds` take their dimension from `x0` or `data`."""
    pairs = as_pairs(bounds)
    if not isinstance(bounds, Bounds):
        _check_orientation(pairs, x0)
    elif len(pairs) == 1 and x0 is not None:
        pairs = pairs.repeat(as_floats(x0, "x0").size or 1, axis=0)
    elif (
        len(pairs) == 1
        and data is not None
        and (points := as_floats(_pair(data)[0], "data's X")).ndim == 2
    ):
        pairs = pairs.repeat(points.shape[1] or 1, axis=0)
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
        warnings.warn(doubt, DataWarning, stacklevel=6)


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


def mapping(name: str, given: Any) -> dict[str, Any]:
    if not (
        given is None
        or (hasattr(given, "keys") and all(isinstance(key, str) for key in dict(given)))
    ):
        raise InputError(
            f"{name} must be a mapping with names as its keys, got {reprlib.repr(given)}"
        )
    return {} if given is None else dict(given)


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


def _pair(data: Any) -> tuple[Any, Any]:
    """The points, and what was returned for each. A table stands for its rows."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(f"data must be a pair (X, y), got {reprlib.repr(data)}")
    points, values = data
    if not isinstance(values, list | tuple):
        values = np.atleast_1d(as_floats(values, "data's y"))
    return points, [math.nan if each is None else each for each in values]
