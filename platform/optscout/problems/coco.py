"""COCO's large-scale, boxed and constrained suites, evaluated by cocoex."""

from dataclasses import replace
from typing import Any

from optscout.errors import InputError
from optscout.problems import legacy_random
from optscout.problems.bbob import bbob
from optscout.problems.problem import Box, Problem

DIMENSIONS = (2, 3, 5, 10, 20, 40)
LARGE_DIMENSIONS = (20, 40, 80, 160, 320, 640)
INSTANCES = range(1, 1001)
CONSTRAINED_FUNCTIONS = range(1, 55)
UNCONSTRAINED = (1, 2, 5, 10, 11, 12, 14, 3, 15)  # The BBOB function behind each six of those.


def largescale(function: int, dimension: int, instance: int) -> Problem:
    """BBOB with rotations that take linear time (Varelas et al., 2020)."""
    coco = _Opened("bbob-largescale", function, dimension, instance)
    return Problem(coco.value, Box.cube(-5, 5, dimension), bbob(function, 2, instance).optimum)


def boxed(function: int, dimension: int, instance: int) -> Problem:
    """BBOB in a hard box, with optima that may lie anywhere in it."""
    coco = _Opened("bbob-boxed", function, dimension, instance)
    box = replace(Box.cube(-5, 5, dimension), hard=True)
    return Problem(coco.value, box, bbob(function, 2, instance).optimum)


def constrained(function: int, dimension: int, instance: int) -> Problem:
    """Nine functions, each under six numbers of constraints, from COCO's feasible start."""
    coco = _Opened("bbob-constrained", function, dimension, instance)
    optimum = coco.value(legacy_random.location(dimension, function + 10_000 * instance))
    box = replace(Box.cube(-5, 5, dimension), start=coco.problem.initial_solution.copy())
    return Problem(coco.value, box, optimum, constraints=coco.constraints, scores_violations=True)


class _Opened:
    """A problem of cocoex, and the suite that must outlive it."""

    def __init__(self, suite: str, function: int, dimension: int, instance: int) -> None:
        # cocoex would put other problems in the place of those that it lacks.
        functions = CONSTRAINED_FUNCTIONS if suite == "bbob-constrained" else range(1, 25)
        dimensions = LARGE_DIMENSIONS if suite == "bbob-largescale" else DIMENSIONS
        if function not in functions or dimension not in dimensions or instance not in INSTANCES:
            raise InputError(
                f"{suite} has no function {function} in dimension {dimension} "
                f"with instance {instance}"
            )
        from cocoex import Suite

        options = f"dimensions: {dimension} function_indices: {function}"
        self._suite = Suite(suite, f"instances: {instance}", options)
        self.problem = self._suite.get_problem(0)

    def value(self, x: Any) -> float:
        return float(self.problem(x))

    def constraints(self, x: Any) -> Any:
        return self.problem.constraint(x)
