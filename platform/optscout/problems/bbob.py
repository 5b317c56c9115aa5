"""The 24 noiseless BBOB functions (Hansen et al., 2009), evaluated by cocoex."""

import numpy as np

from optscout.arrays import Floats
from optscout.errors import InputError
from optscout.problems.problem import Box, Problem

FUNCTIONS = range(1, 25)
DIMENSIONS = range(2, 41)
INSTANCES = range(1, 2**31)


def bbob(function: int, dimension: int, instance: int) -> Problem:
    """One instance of a BBOB function, started in [−5, 5]^d."""
    # Outside these ranges cocoex exits the process, segfaults or returns NaN.
    for name, value, allowed in (
        ("function", function, FUNCTIONS),
        ("dimension", dimension, DIMENSIONS),
        ("instance", instance, INSTANCES),
    ):
        if value not in allowed:
            raise InputError(f"BBOB has no {name} {value}; use {allowed[0]} to {allowed[-1]}")

    from cocoex import BareProblem

    bare = BareProblem("bbob", function, dimension, instance)

    def vectorized(points: Floats) -> Floats:
        # cocoex refuses read-only and Fortran-ordered batches.
        return np.atleast_1d(bare(np.array(points, dtype=float, order="C")))

    return Problem(bare, Box.cube(-5, 5, dimension), float(bare.best_value()), vectorized)
