"""The values that each parameter may take, in the user's units."""

import math
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.core.polytope import EmptyError, Polytope
from optscout.core.values import SINGLE, as_floats, as_value
from optscout.errors import InputError, blaming, unknown

LARGEST = 1e150  # Covariances hold the squares of widths.
_ROUNDED = 1e-5  # What printing five or six digits may move a number by, relative to its size.
_COUNTABLE = 2.0**53  # Beyond it, float64 skips whole numbers.
_KEYS = ("bounds", "log", "integer", "values", "choices", "start", "step")


@dataclass(frozen=True, eq=False)
class Space:
    """A point is an array (d,) of floats, in which a category stands as its position in `choices`.

    Attributes
    ----------
    lower, upper : ndarray of shape (d,)
        With ±`LARGEST` in place of an infinite limit.
    whole, log : ndarray of shape (d,)
        Where a coordinate is a whole number or a category, and where it is searched by factors.
    names : tuple of str
        Empty unless the user's points are mappings.
    values, choices : dict
        By coordinate, its listed numbers in ascending order, or its categories.
    hard : bool
        Whether points outside the limits are forbidden.
    """

    lower: Floats
    upper: Floats
    whole: Bools
    log: Bools
    names: tuple[str, ...] = ()
    values: dict[int, tuple[float, ...]] = field(default_factory=dict)
    choices: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    polytope: Polytope | None = None
    hard: bool = True

    @classmethod
    def checked(cls, low: Floats, high: Floats, whole: Bools, log: Bools, **more: Any) -> "Space":
        """From limits as they were given, which may be infinite or hold fractions."""
        lower, upper = np.maximum(low, -LARGEST), np.minimum(high, LARGEST)
        lower[whole], upper[whole] = np.ceil(lower[whole]) + 0.0, np.floor(upper[whole]) + 0.0
        space, ends = cls(lower, upper, whole, log, **more), np.abs([low, high])
        ends[np.isinf(ends)] = 0
        with np.errstate(all="ignore"):
            width = high - low
        for wrong, fault in (
            (~((low < np.inf) & (high > -np.inf)), "{} holds no number: got ({}, {})"),
            (
                low > high,
                "{} has its low limit {} above its high limit {}; "
                "each coordinate needs a (low, high) pair",
            ),
            (
                (ends > LARGEST).any(axis=0) | ((width > 0) & (width < 1 / LARGEST)),
                f"{{}} must lie within ±{LARGEST:g} and, unless fixed, be at least "
                f"{1 / LARGEST:g} wide; got ({{}}, {{}})",
            ),
            (lower > upper, "integrality needs a whole number within {}, got ({}, {})"),
            (
                whole & (ends > _COUNTABLE).any(axis=0),
                "integrality needs limits within ±2**53 in {}, got ({}, {})",
            ),
            (log & (lower < 1 / LARGEST), "log_scale needs positive limits in {}, got ({}, {})"),
        ):
            for i in np.flatnonzero(wrong).tolist():
                raise InputError(fault.format(space.label("bounds", i), low[i], high[i]))
        return space

    @classmethod
    def named(cls, parameters: Mapping[str, Any]) -> "Space":
        """From a (low, high) pair for each name, or a table of `bounds`, `values` or `choices`."""
        if not parameters or not all(isinstance(name, str) for name in parameters):
            raise InputError("bounds must name at least one parameter, each by a string")
        rows, lists = [], {"values": {}, "choices": {}}  # type: ignore[var-annotated]
        for i, (name, given) in enumerate(parameters.items()):
            with blaming(f"bounds[{name!r}]"):
                row, kind, options = _parameter(given)
            rows.append(row)
            if kind in lists:
                lists[kind][i] = options
        low, high, whole, log = np.array(rows, dtype=float).T.copy()
        return cls.checked(low, high, whole > 0, log > 0, names=tuple(parameters), **lists)

    def constrained(
        self, matrix: Floats, low: Floats, high: Floats, start: Floats | None
    ) -> "Space":
        """With the constraints low ≤ matrix·x ≤ high, which some point must meet."""
        for i in self.choices:
            if matrix[:, i].any():
                raise InputError(f"a linear constraint has no meaning for {self.names[i]!r}")
        for origin in (start, None):  # A start far outside may suggest too coarse a scale.
            polytope = Polytope(matrix, low, high, self.lower, self.upper, origin)
            space = replace(self, polytope=polytope)
            x = np.clip(0.0 if start is None else start, self.lower, self.upper)
            if polytope.holds(space.nearest(x)):
                return space
        raise InputError("rounding hides where the linear constraints hold; narrow the bounds")

    def holding(self, x: Floats, held: Bools) -> "Space":
        """With some coordinates fixed at their values in `x`."""
        lower, upper, p = (
            np.where(held, x, self.lower),
            np.where(held, x, self.upper),
            self.polytope,
        )
        polytope = p and Polytope(p.matrix, p.low, p.high, lower, upper, x)
        return replace(self, lower=lower, upper=upper, polytope=polytope)

    @cached_property
    def free(self) -> Bools:
        return self.lower < self.upper

    @cached_property
    def endless(self) -> Bools:
        return np.asarray((self.lower == -LARGEST) | (self.upper == LARGEST))

    @cached_property
    def categorical(self) -> Bools:
        return np.isin(np.arange(len(self.lower)), list(self.choices))

    @cached_property
    def discrete(self) -> Bools:
        """The free coordinates that are not continuous."""
        return (self.whole | np.isin(np.arange(len(self.lower)), list(self.values))) & self.free

    @cached_property
    def size(self) -> float:
        """How many points lie within the limits, if all coordinates are discrete."""
        if not self.free.any() or (self.free & ~self.discrete).any():
            return math.inf
        counts = (self.upper - self.lower + 1).tolist()
        for i, listed in self.values.items():
            counts[i] = len(listed) if self.free[i] else 1
        return float(math.prod(counts))

    def label(self, array: str, i: int) -> str:
        return f"{array}[{self.names[i]!r}]" if self.names else f"{array}[{i}]"

    def holds(self, points: Floats) -> Bools:
        """Which of the points (..., d) may be evaluated."""
        allowed = (self.snap(points) == points).all(axis=-1)
        return np.asarray(allowed & self.polytope.holds(points) if self.polytope else allowed)

    def snap(self, points: Floats, shift: Floats | float = 0.0) -> Floats:
        """Each coordinate's nearest allowed value or, if discrete, the one `shift` further on."""
        x = np.where(self.whole, np.rint(points) + shift, points)
        for i, listed in self.values.items():
            values = np.array(listed, dtype=float)
            place = np.searchsorted(values[1:] / 2 + values[:-1] / 2, points[..., i])
            place = place + np.broadcast_to(shift, x.shape)[..., i].astype(int)
            x[..., i] = values[np.clip(place, 0, len(values) - 1)]
        return np.asarray(np.clip(x, self.lower, self.upper) if self.hard else x)

    def nearest(self, x: Floats) -> Floats:
        """The nearest point (d,) that may be evaluated."""
        x, polytope = self.snap(x), self.polytope
        if polytope is None:
            return x
        if not (self.discrete & polytope.involved).any():
            return polytope.nearest(x)
        if polytope.holds(x):
            return x
        with suppress(EmptyError):
            if (polytope.involved & ~self.discrete).any():
                return self.holding(x, self.discrete).nearest(x)
        listed = {i: np.array(values, dtype=float) for i, values in self.values.items()}
        x = self.snap(polytope.nearest_discrete(x, self.whole, listed))
        return x if polytope.holds(x) else self.holding(x, self.discrete).nearest(x)

    def every(self, corner: Floats) -> Iterator[Floats]:
        """The points that differ from `corner` by steps upwards, lazily, as an odometer counts."""
        x = corner.copy()
        while True:
            yield x.copy()
            if not len(below := np.flatnonzero((onward := self.snap(x, 1.0)) > x)):
                return
            x[below[0]], x[: below[0]] = onward[below[0]], corner[: below[0]]

    def slack(self, x: Floats) -> Floats:
        """How far each coordinate of `x` may have moved by being printed, or stored as float32."""
        width = np.where(self.log | self.endless, 0.0, self.upper - self.lower)
        slack = _ROUNDED * np.maximum(np.abs(x), width)
        return np.where(self.whole, 1e-6, np.where(self.discrete, 8 * SINGLE * np.abs(x), slack))

    def point(self, name: str, given: Any) -> Floats:
        """A user's point, within the limits. One that rounding has moved is moved back."""
        near = self.snap(x := self.array(name, given))
        if (near != x).any():
            for i in np.flatnonzero(~(np.abs(x - near) <= self.slack(near))).tolist():
                fault = f"outside its bounds ({self.lower[i]}, {self.upper[i]})"
                if i in self.values:
                    fault = f"which is not among its values {list(self.values[i])}"
                elif self.lower[i] < x[i] < self.upper[i]:
                    fault = "but integrality needs a whole number"
                raise InputError(f"{self.label(name, i)} is {x[i]}, {fault}")
        return near

    def array(self, name: str, given: Any, strict: bool = True) -> Floats:
        """A user's point as an array. Unless `strict`, an unknown category is NaN."""
        if not self.names:
            x = np.atleast_1d(as_floats(given, name))
            if x.shape != self.lower.shape:
                raise InputError(
                    f"{name} must have shape {self.lower.shape}, like the bounds; got {x.shape}"
                )
            return x
        if not hasattr(given, "keys"):
            raise InputError(f"{name} must be a mapping like the bounds, got {reprlib.repr(given)}")
        for extra in set(given.keys()) - set(self.names):
            raise InputError(f"{name}: {unknown('parameter', str(extra), self.names)}")
        x = np.empty(len(self.names))
        for i, key in enumerate(self.names):
            if key not in given:
                raise InputError(f"{name} lacks the parameter {key!r}")
            if i not in self.choices:
                x[i] = as_value(given[key], f"{self.label(name, i)} must be")
            elif math.isnan(place := _position(given[key], self.choices[i])) and strict:
                raise InputError(
                    f"{self.label(name, i)} is {given[key]!r}, which is not among its choices "
                    f"{list(self.choices[i])}"
                )
            else:
                x[i] = place
        return x

    def shown(self, x: Floats) -> Any:
        """A point as the user's functions get it: a new array, or a dict."""
        if not self.names:
            return x.copy()
        shown: list[Any] = x.tolist()
        if not np.isnan(x).any():
            for i in np.flatnonzero(self.whole).tolist():
                shown[i] = self.choices[i][int(x[i])] if i in self.choices else int(x[i])
            for i, values in self.values.items():
                shown[i] = values[values.index(shown[i])]
        return dict(zip(self.names, shown, strict=True))


def as_pair(given: Any, name: str) -> tuple[float, float]:
    """Two limits, of which None is none."""
    with suppress(TypeError, ValueError):
        low, high = given
        return (
            -math.inf if low is None else as_value(low),
            math.inf if high is None else as_value(high),
        )
    raise InputError(f"{name} must be a (low, high) pair of numbers, got {reprlib.repr(given)}")


def _parameter(given: Any) -> tuple[tuple[float, float, bool, bool], str, tuple[Any, ...]]:
    """Its limits and whether it is whole and logarithmic, its kind, and any list."""
    if not isinstance(given, Mapping):
        with suppress(InputError):
            return (*as_pair(given, "it"), False, False), "bounds", ()
        raise InputError(
            "give a (low, high) pair, or a mapping with `bounds`, `values` or `choices`; "
            f"got {reprlib.repr(given)}"
        )
    for key in given.keys() - set(_KEYS):
        raise InputError(unknown("key", str(key), _KEYS))
    if len(kinds := [key for key in ("bounds", "values", "choices") if key in given]) != 1:
        raise InputError("give exactly one of `bounds`, `values` and `choices`")
    whole, log = flags = [given.get(key, False) for key in ("integer", "log")]
    if not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise InputError("`integer` and `log` must be true or false")
    if (kind := kinds[0]) == "bounds":
        return (*as_pair(given[kind], "`bounds`"), whole, log), kind, ()
    options = given[kind].tolist() if hasattr(given[kind], "tolist") else given[kind]
    if isinstance(options, str | bytes) or not isinstance(options, Sequence) or not options:
        raise InputError(f"`{kind}` must be a list that is not empty, got {reprlib.repr(options)}")
    if kind == "choices":
        if whole or log:
            raise InputError("`choices` have no order, so they take neither `integer` nor `log`")
        if any(_position(each, options) != i for i, each in enumerate(options)):
            raise InputError(f"`choices` lists one twice: {reprlib.repr(options)}")
        return (0, len(options) - 1, True, False), kind, tuple(options)
    numbers = [as_value(each, "each of the `values` must be") for each in options]
    if not np.isfinite(numbers).all() or len(set(numbers)) < len(numbers):
        raise InputError(f"`values` must be finite and distinct, got {reprlib.repr(options)}")
    pairs = sorted(zip(numbers, options, strict=True))
    values = tuple(each if type(each) is int else number for number, each in pairs)
    return (min(numbers), max(numbers), False, log), kind, values


def _position(given: Any, choices: Sequence[Any]) -> float:
    """Where a category stands, or NaN. True is not taken for 1."""
    for i, choice in enumerate(choices):
        alike = isinstance(given, bool | np.bool_) == isinstance(choice, bool | np.bool_)
        if given is choice or (alike and np.all(given == choice)):
            return i
    return math.nan
