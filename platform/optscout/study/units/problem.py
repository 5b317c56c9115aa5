"""What the units that work on a problem share: its identity, its random streams and its runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from optscout.core.values import as_value
from optscout.errors import InputError
from optscout.problems import own
from optscout.problems.objective import Objective, Simulated
from optscout.problems.problem import Box, Problem
from optscout.problems.suites import SUITES
from optscout.study.own_code import OwnCode
from optscout.study.spec import OwnProblem
from optscout.study.units import Row, Unit, digest
from optscout.study.versions import CORE
from optscout.workspace.secrets import redact


@dataclass(frozen=True, slots=True)
class ProblemId:
    """Enough to build a problem anywhere. `own` and `code` are set for a user's problem."""

    suite: str
    function: str
    dimension: int
    instance: int
    own: OwnProblem | None = None
    code: OwnCode | None = None

    def __str__(self) -> str:
        return f"{self.suite}/{self.function}/d{self.dimension}/i{self.instance}"

    @property
    def constrained(self) -> bool:
        return self.own.returns == own.CONSTRAINTS if self.own else SUITES[self.suite].constrained

    @property
    def plain(self) -> bool:
        """See `Suite.plain`."""
        if self.own is None:
            return SUITES[self.suite].plain
        return not (self.constrained or any(self.own.integrality))

    @property
    def columns(self) -> Row:
        names = ("suite", "function", "dimension", "instance")
        return {name: getattr(self, name) for name in names}

    def build(self, noise: np.random.Generator) -> Problem:
        if self.own is None or self.code is None:
            return SUITES[self.suite].build(self.function, self.dimension, self.instance, noise)
        lower, upper = np.broadcast_to(self.own.bounds, (self.dimension, 2)).T.copy()
        start = np.resize(self.own.start, self.dimension) if self.own.start else None
        whole = np.resize(self.own.integrality, self.dimension)
        box = Box(
            lower, upper, self.own.hard_bounds, start=start, whole=whole if whole.any() else None
        )
        made, first = own.problem(self.code.load(), self.own.returns, box), None
        if start is not None and self.own.relative_targets:
            first = as_value(made.function(start))
            least = -math.inf if self.own.optimum is None else self.own.optimum
            if not least < first < math.inf:
                raise InputError(
                    f"relative targets need a finite value above the optimum at `start`, and "
                    f"{self.function} has {first} there"
                )
        return replace(made, optimum=self.own.optimum, start_value=first)


@dataclass(frozen=True)
class ProblemUnit(Unit):
    """Work on one problem. `repetition` counts from 1."""

    seed: int
    problem: ProblemId
    repetition: int

    @property
    def libraries(self) -> tuple[str, ...]:
        library = None if self.problem.own else SUITES[self.problem.suite].library
        return (*CORE, library) if library else CORE

    def streams(self, name: str) -> list[np.random.Generator]:
        """Independent streams for the problem's noise and for `name`, which works on it.

        The budget stays out of them, so that a longer run extends a shorter one.
        """
        entropy = int(digest(f"{self.seed} {self.problem} {name} {self.repetition}"), 16)
        return np.random.default_rng(entropy).spawn(2)


@dataclass(frozen=True)
class BudgetedUnit(ProblemUnit):
    """A run that ends at a budget, or within `precision` of the optimum."""

    kind = "runs"
    revision: str
    budget: int
    precision: float

    @property
    def cost(self) -> int:
        return self.budget

    def record(self, noise: np.random.Generator, optimize: Callable[[Objective], object]) -> Row:
        """Make the run, and return all its columns but those that name the optimizer."""
        problem = self.problem.build(noise)
        if problem.simulation is None:
            run = Objective(problem, self.budget, self.precision).record(optimize)
        else:
            run = Simulated(problem, self.budget).record(optimize)
        return self.problem.columns | {
            "revision": self.revision,
            "repetition": self.repetition,
            "budget": self.budget,
            # As in COCO, a runtime counts the calls of both the function and the constraints.
            "evaluations": run.evaluations + run.constraint_evaluations,
            "constraint_evaluations": run.constraint_evaluations,
            "stop_reason": redact(run.stop_reason),
            "optimum": problem.optimum,
            "start_value": problem.start_value,
            "best_x": run.best_x,
            "trace_evaluations": run.trace_evaluations + run.trace_constraint_evaluations,
            "trace_values": run.trace_values,
        }
