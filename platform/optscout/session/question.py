"""What is asked of a session, and how the answers of the user's functions are read."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint

from optscout.arrays import Floats
from optscout.core.archive import Reading
from optscout.core.ranking import Ranking
from optscout.core.space import Space, as_pair
from optscout.core.values import DOUBLE, as_floats, as_value, stated_epsilon
from optscout.errors import InputError, unknown
from optscout.session import arguments

_ENDLESS = 1e300  # Stands for an infinite value of a constraint, which JSON has no word for.


@dataclass(frozen=True, eq=False)
class Limit:
    """low ≤ fun(x, *args) ≤ high or, without `fun`, the same of the output `name`."""

    name: str
    low: Floats
    high: Floats
    fun: Callable[..., object] | None = None
    args: tuple[Any, ...] = ()

    def read(self, returned: object) -> Floats:
        if np.asarray(returned, dtype=object).size and all(
            isinstance(each, bool | np.bool_)
            for each in np.ravel(np.asarray(returned, dtype=object))
        ):
            raise InputError(
                f"{self.name} gave True or False, which does not say how far it is from holding; "
                "give a number, such as x[0] + x[1] - 2 for x[0] + x[1] >= 2"
            )
        c = as_floats(returned, f"the value of {self.name}").ravel()
        if returned is None or (len(self.low) not in (1, len(c)) and not np.isnan(c).any()):
            raise InputError(
                f"{self.name} must return a number for each of its limits, "
                f"got {reprlib.repr(returned)}"
            )
        return np.clip(c, -_ENDLESS, _ENDLESS)


@dataclass(frozen=True, eq=False)
class Question:
    """The space, the limits, and the form in which the objective answers. It can be pickled."""

    space: Space
    constraints: tuple[Limit, ...] = ()
    limits: tuple[Limit, ...] = ()
    objective: str | None = None
    residuals: bool = False
    noisy: bool = False
    seeded: bool = False
    context: dict[str, float] = field(default_factory=dict)

    @classmethod
    def checked(
        cls,
        space: Space,
        x0: Floats | None,
        constraints: Any,
        limits: Any,
        objective: Any,
        context: Any,
        **switches: object,
    ) -> "Question":
        several = isinstance(constraints, list | tuple)
        linear, nonlinear = [], []
        for i, each in enumerate(
            constraints if several else [constraints] * (constraints is not None)
        ):
            name = f"constraints[{i}]" if several else "constraints"
            if isinstance(each, LinearConstraint):
                linear.append(_linear(name, each, len(space.lower)))
            else:
                nonlinear.append(_nonlinear(name, each))
        if linear:
            matrix, low, high = (np.concatenate(part) for part in zip(*linear, strict=True))
            space = space.constrained(matrix, low, high, x0)
        if not (objective is None or isinstance(objective, str)):
            raise InputError(f"objective must be the name of an output, got {objective!r}")
        if (limits := arguments.mapping("limits", limits)) and objective is None:
            raise InputError("limits are on named outputs, so they need `objective` too")
        outputs = []
        for name, pair in limits.items():
            ends = as_pair(pair, f"limits[{name!r}]")
            outputs.append(Limit(name, *_limits(f"limits[{name!r}]", *ends)))
        context = {
            name: as_value(value, f"context[{name!r}] must be")
            for name, value in arguments.mapping("context", context).items()
        }
        if not all(map(math.isfinite, context.values())):
            raise InputError(f"context must hold finite numbers, got {context}")
        flags = {name: arguments.switch(name, value) for name, value in switches.items()}
        flags["noisy"] |= flags["seeded"]
        return cls(space, tuple(nonlinear), tuple(outputs), objective, context=context, **flags)

    @property
    def structured(self) -> bool:
        return bool(self.residuals or self.constraints or self.limits)

    def ranking(self) -> Ranking:
        every = self.constraints + self.limits
        return Ranking([(c.low, c.high) for c in every], self.noisy, [c.name for c in every])

    def read(
        self, x: Floats, returned: Any, demand: str, told: Sequence[object] | None = None
    ) -> float | Reading:
        """The objective's answer. Unless it failed, constraints not `told` are called."""
        if not (self.residuals or self.constraints or self.objective) and told is None:
            if type(returned) is float or type(returned) is np.float64:
                return float(returned)
            return Reading(_value(returned, demand), stated_epsilon(returned))
        if told is not None and not (
            isinstance(told, list | tuple) and len(told) == len(self.constraints)
        ):
            raise InputError(
                f"constraints must be a list of what each of the {len(self.constraints)} "
                f"nonlinear constraints returned, got {reprlib.repr(told)}"
            )
        outputs: dict[str, Any] = {}
        if self.objective is not None:
            if not hasattr(returned, "keys"):
                with suppress(InputError):
                    if not math.isfinite(as_value(returned)):
                        return math.nan
                raise InputError(f"{demand} a mapping of outputs, got {reprlib.repr(returned)}")
            outputs = dict(returned)
            returned, demand = _output(outputs, self.objective), f"{self.objective!r} must be"
        epsilon, residuals = stated_epsilon(returned), None
        if self.residuals:
            residuals = as_floats(returned, "the residuals").ravel()
            if returned is None or not len(residuals):
                raise InputError(f"{demand} the residuals, got {reprlib.repr(returned)}")
            with np.errstate(all="ignore"):
                value = float(residuals @ residuals)
        else:
            value = _value(returned, demand)
        kept = {str(name): _plain(each) for name, each in outputs.items()}
        if not math.isfinite(value):
            return Reading(math.nan, DOUBLE, outputs=kept)
        if told is None:
            told = [
                each.fun and each.fun(self.space.shown(x), *each.args) for each in self.constraints
            ]
        given = [*told, *(_output(outputs, each.name) for each in self.limits)]
        limited = tuple(map(Limit.read, self.constraints + self.limits, given))
        if any(np.isnan(each).any() for each in limited):
            return Reading(math.nan, DOUBLE, outputs=kept)
        return Reading(value, epsilon, residuals, limited, kept)


def _output(outputs: Mapping[str, Any], name: str) -> Any:
    if name not in outputs:
        raise InputError(unknown("output", name, map(str, outputs)))
    return outputs[name]


def _plain(output: Any) -> Any:
    """An output as it will come back from a journal: a float, an array, or else as it is."""
    if isinstance(output, str | bytes | bool | np.bool_ | int) or output is None:
        return output.item() if isinstance(output, np.generic) else output
    try:
        array = as_floats(output, "it")
    except InputError:  # The function may reuse its containers.
        return deepcopy(output) if isinstance(output, dict | list | np.ndarray) else output
    return array if array.ndim else float(array)


def _linear(name: str, given: LinearConstraint, dimension: int) -> tuple[Floats, ...]:
    matrix = as_floats(given.A.toarray() if hasattr(given.A, "toarray") else given.A, f"{name}.A")
    if matrix.shape[1] != dimension or not np.isfinite(matrix).all():
        raise InputError(
            f"{name}.A must be finite, with a column for each of the {dimension} "
            f"coordinates; got shape {matrix.shape}"
        )
    return matrix, *_limits(name, given.lb, given.ub)


def _nonlinear(name: str, given: Any) -> Limit:
    if isinstance(given, NonlinearConstraint):
        if np.any(given.keep_feasible):
            raise InputError(f"{name} has keep_feasible, which only a linear constraint can keep")
        arguments.function(f"{name}.fun", given.fun)
        return Limit(name, *_limits(name, given.lb, given.ub), given.fun)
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
    args = given.get("args", ())  # SLSQP unpacks any sequence.
    args = (
        tuple(args) if isinstance(args, tuple | list) or getattr(args, "ndim", False) else (args,)
    )
    return Limit(name, *_limits(name, 0, 0 if kind == "eq" else np.inf), given["fun"], args)


def _limits(name: str, lb: Any, ub: Any) -> tuple[Floats, Floats]:
    low, high = as_floats(lb, f"{name}.lb").ravel(), as_floats(ub, f"{name}.ub").ravel()
    if len(low) == len(high) or 1 in (len(low), len(high)):
        low, high = (each.copy() for each in np.broadcast_arrays(low, high))
        if ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
            return low, high
    raise InputError(f"{name} needs limits lb <= ub of one length, got {lb!r} and {ub!r}")


def _value(returned: Any, demand: str) -> float:
    try:
        return as_value(returned, demand)
    except InputError as error:
        if hasattr(returned, "keys"):
            raise InputError(f"{error}; name one of its outputs as `objective`") from None
        if isinstance(returned, list | np.ndarray) and len(np.atleast_1d(returned)) > 1:
            raise InputError(f"{error}; for a sum of squares, give residuals=True") from None
        raise
