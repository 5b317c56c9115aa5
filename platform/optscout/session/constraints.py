"""SciPy's forms of constraints, checked and sorted into linear and nonlinear ones."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint

from optscout.arrays import Bools, Floats
from optscout.core.values import as_floats
from optscout.errors import InputError, unknown
from optscout.problems.outputs import Outputs
from optscout.problems.polytope import Polytope
from optscout.session import arguments
from optscout.session.variables import Variables


@dataclass(frozen=True, eq=False)
class Nonlinear:
    """low ≤ fun(x, *args) ≤ high."""

    name: str
    fun: Callable[..., object]
    args: tuple[Any, ...]
    low: Floats
    high: Floats

    def split(self, returned: object) -> tuple[Floats, Floats]:
        """What `fun` returned, as values that must not be positive and values that must be 0."""
        c = as_floats(returned, f"the value of {self.name}").ravel()
        if returned is None or (len(self.low) not in (1, len(c)) and np.isfinite(c).all()):
            raise InputError(
                f"{self.name} must return a number for each of its limits, "
                f"got {reprlib.repr(returned)}"
            )
        if not np.isfinite(c).all():
            return np.array([np.nan]), np.empty(0)
        low, high = np.broadcast_to(self.low, c.shape), np.broadcast_to(self.high, c.shape)
        found = Outputs.between(c, low, high)
        return found.inequalities, found.equalities


class Constraints:
    """The argument `constraints`.

    Attributes
    ----------
    polytope : Polytope, optional
        The linear ones, in the free coordinates.
    nonlinear : tuple of Nonlinear
    """

    def __init__(self, given: Any, variables: Variables, x0: Floats | None) -> None:
        several = isinstance(given, list | tuple)
        listed = given if several else [] if given is None else [given]
        linear, nonlinear = [], []
        for i, each in enumerate(listed):
            name = f"constraints[{i}]" if several else "constraints"
            if isinstance(each, LinearConstraint):
                linear.append(_linear(name, each, variables))
            else:
                nonlinear.append(_nonlinear(name, each))
        self.nonlinear, self.polytope, self._free = tuple(nonlinear), None, variables.free
        if linear:
            matrix, low, high = (np.concatenate(part) for part in zip(*linear, strict=True))
            free, lower, upper = variables.free, variables.lower, variables.upper
            fixed, scale = matrix[:, ~free] @ lower[~free], upper - lower
            if x0 is not None:
                scale = np.minimum(
                    scale, np.where(variables.endless, 1, 1e3) * max(abs(x0).max(), 1)
                )
            self.polytope = Polytope(
                matrix[:, free], low - fixed, high - fixed, lower[free], upper[free], scale[free]
            )

    def __bool__(self) -> bool:
        return bool(self.nonlinear) or self.polytope is not None

    def allow(self, points: Floats) -> Bools:
        """Which of the points (..., d) meet the linear ones."""
        if self.polytope is None:
            return np.ones(points.shape[:-1], dtype=bool)
        return self.polytope.holds(points[..., self._free])

    def nearest(self, x: Floats) -> Floats:
        """The nearest point that meets the linear ones."""
        if self.polytope is not None:
            x = x.copy()
            x[self._free] = self.polytope.nearest(x[self._free])
        return x


def _linear(name: str, given: LinearConstraint, variables: Variables) -> tuple[Floats, ...]:
    matrix = as_floats(given.A.toarray() if hasattr(given.A, "toarray") else given.A, f"{name}.A")
    if matrix.shape[1] != len(variables.lower) or not np.isfinite(matrix).all():
        raise InputError(
            f"{name}.A must be finite, with a column for each of the {len(variables.lower)} "
            f"coordinates; got shape {matrix.shape}"
        )
    for keyword, flags in (("integrality", variables.whole), ("log_scale", variables.log)):
        for i in np.flatnonzero(flags & variables.free & matrix.any(axis=0)):
            raise InputError(
                f"{name} is linear in coordinate {i}, which has {keyword}; these do not combine, "
                "so give it as a NonlinearConstraint"
            )
    return matrix, *_limits(name, given.lb, given.ub)


def _nonlinear(name: str, given: Any) -> Nonlinear:
    if isinstance(given, NonlinearConstraint):
        if np.any(given.keep_feasible):
            raise InputError(f"{name} has keep_feasible, which only a linear constraint can keep")
        arguments.function(f"{name}.fun", given.fun)
        return Nonlinear(name, given.fun, (), *_limits(name, given.lb, given.ub))
    if not isinstance(given, Mapping):
        raise InputError(
            f"{name} must be SciPy's LinearConstraint or NonlinearConstraint, or a dictionary of "
            f"'type' and 'fun'; got {reprlib.repr(given)}"
        )
    for key in given.keys() - (keys := {"type", "fun", "jac", "args"}):
        raise InputError(unknown(f"key of {name}", str(key), keys))
    if (kind := str(given.get("type")).lower()) not in ("eq", "ineq"):
        raise InputError(f"{name}['type'] must be 'eq' or 'ineq', got {given.get('type')!r}")
    arguments.function(f"{name}['fun']", given.get("fun"))
    args = given.get("args", ())
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    return Nonlinear(name, given["fun"], args, *_limits(name, 0, 0 if kind == "eq" else np.inf))


def _limits(name: str, lb: Any, ub: Any) -> tuple[Floats, Floats]:
    low, high = as_floats(lb, f"{name}.lb").ravel(), as_floats(ub, f"{name}.ub").ravel()
    if len(low) == len(high) or 1 in (len(low), len(high)):
        low, high = (each.copy() for each in np.broadcast_arrays(low, high))
        if ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
            return low, high
    raise InputError(f"{name} needs limits lb <= ub of one length, got {lb!r} and {ub!r}")
