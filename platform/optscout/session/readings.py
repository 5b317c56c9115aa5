"""What one evaluation gave, read from the forms in which the user's functions return it."""

import math
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optscout.arrays import Floats
from optscout.core.values import as_floats, as_value, stated_epsilon
from optscout.errors import InputError
from optscout.problems.outputs import NO_OUTPUTS, Outputs
from optscout.session.constraints import Nonlinear


@dataclass(frozen=True, eq=False)
class Reading:
    """A value, the machine epsilon of the type that it came in, and all else. It can be pickled."""

    value: float
    epsilon: float
    outputs: Outputs = NO_OUTPUTS


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads the objective's answer, and calls the nonlinear constraints unless that failed."""

    residuals: bool
    constraints: tuple[Nonlinear, ...]

    @property
    def wanted(self) -> tuple[bool, bool]:
        """Whether an evaluation has residuals, and whether it has values of constraints."""
        return self.residuals, bool(self.constraints)

    def __call__(
        self, x: Floats, returned: object, demand: str, told: Sequence[object] | None = None
    ) -> Reading:
        """`told` is what the constraints returned, if the caller has called them."""
        epsilon = stated_epsilon(returned)
        if not (self.residuals or self.constraints) and told is None:
            return Reading(as_value(returned, demand), epsilon)
        if told is not None and not (
            isinstance(told, list | tuple) and len(told) == len(self.constraints)
        ):
            raise InputError(
                f"constraints must be a list of what each of the {len(self.constraints)} "
                f"nonlinear constraints returned, got {reprlib.repr(told)}"
            )
        residuals = np.empty(0)
        if self.residuals:
            residuals = as_floats(returned, "the residuals").ravel()
            if returned is None or not len(residuals):
                raise InputError(f"{demand} the residuals, got {reprlib.repr(returned)}")
            with np.errstate(all="ignore"):
                value = float(residuals @ residuals)
        else:
            value = as_value(returned, demand)
        inequalities, equalities = np.empty(0), np.empty(0)
        for i, constraint in enumerate(self.constraints if math.isfinite(value) else ()):
            c = constraint.fun(x.copy(), *constraint.args) if told is None else told[i]
            g, h = constraint.split(c)
            inequalities, equalities = np.append(inequalities, g), np.append(equalities, h)
        if not (math.isfinite(value) and np.isfinite(inequalities).all()):
            return Reading(math.nan, epsilon)
        return Reading(value, epsilon, Outputs(residuals, inequalities, equalities))
