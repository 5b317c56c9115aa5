"""A user's function as a problem, in each of the forms that it may return."""

import reprlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from optscout.arrays import Floats
from optscout.core.values import as_floats, as_value
from optscout.errors import InputError
from optscout.problems.outputs import Outputs
from optscout.problems.problem import Box, Problem

VALUE, RESIDUALS, CONSTRAINTS = "value", "residuals", "value-and-constraints"


def problem(function: Callable[[Floats], Any], returns: str, box: Box) -> Problem:
    """The function is given a copy of the point, rounded where the box has whole numbers."""
    if returns == VALUE:
        return Problem(lambda x: function(box.rounded(x)), box)

    @lru_cache(1)  # One call gives the value, its outputs and the referee's look at them.
    def evaluate(point: bytes) -> tuple[float, Outputs]:
        returned = function(box.rounded(np.frombuffer(point)))
        if returns == RESIDUALS:
            residuals = as_floats(returned, "the residuals").ravel()
            return float(residuals @ residuals), Outputs(residuals)
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise InputError(
                f"the objective must return the pair (value, g), got {reprlib.repr(returned)}"
            )
        return as_value(returned[0]), Outputs(inequalities=as_floats(returned[1], "g").ravel())

    def outputs(x: Floats) -> Outputs:
        return evaluate(x.tobytes())[1]

    limits = (lambda x: outputs(x).inequalities) if returns == CONSTRAINTS else None
    return Problem(lambda x: evaluate(x.tobytes())[0], box, constraints=limits, outputs=outputs)
