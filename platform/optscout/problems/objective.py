"""The counted view of a problem that an optimizer is given, and the record of its run."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from optscout.arrays import Floats, Ints
from optscout.core.values import Precision
from optscout.errors import OptscoutError
from optscout.problems.outputs import Outputs
from optscout.problems.problem import Problem

_OTHER_PROCESS = (
    "the objective was used in another process, where evaluations cannot be counted; "
    "evaluate it in the optimizer's own process"
)


class RunEnded(BaseException):
    """The budget is spent or the target is reached. `except Exception` does not swallow it."""


@dataclass(frozen=True, eq=False)
class Run:
    """What one run did.

    Attributes
    ----------
    trace_evaluations, trace_values : ndarray of shape (improvements,)
        Each improvement's evaluation, counted from 1, and its raw value, or else its score where
        the problem `scores_violations`.
    best_x : ndarray of shape (d,), or None if no value was finite
    stop_reason : str
        "target", "budget", or the optimizer's own reason for returning.
    constraint_evaluations : int
    trace_constraint_evaluations : ndarray of shape (improvements,)
        The calls of the constraints: in all, and before each improvement.
    """

    evaluations: int
    trace_evaluations: Ints
    trace_values: Floats
    best_x: Floats | None
    stop_reason: str
    constraint_evaluations: int
    trace_constraint_evaluations: Ints


class Objective:
    """A function that counts its evaluations, records improvements and ends the run.

    NaN and infinite values consume budget, are handed back as they are, and never count as an
    improvement.

    Attributes
    ----------
    noisy : bool
        Whether values come back with noise. The record holds the true ones.
    constrained : bool
        Whether a solution must have all `constraint(x) <= 0`.
    linear : tuple of ndarray, or None
        A, low and high, where some of those constraints are known to be low ≤ A·x ≤ high.
    """

    def __init__(self, problem: Problem, budget: int, precision: float | None = None) -> None:
        """End after `budget` evaluations, or within `precision` spans of a known optimum."""
        self.box = replace(problem.box, precision=Precision())
        self._read = self.box.precision.read
        self.dimension = problem.box.dimension
        self.lower, self.upper = problem.box.lower.copy(), problem.box.upper.copy()
        self.x0 = None if problem.box.start is None else problem.box.start.copy()
        self.budget = budget
        self._noise, self._constraints = problem.noise, problem.constraints
        self.noisy, self.constrained = self._noise is not None, self._constraints is not None
        self._function, self._outputs, self.linear = (
            problem.function,
            problem.outputs,
            problem.linear,
        )
        self._vectorized = None if self.noisy or self.constrained else problem.vectorized
        self._optimum = math.nan if problem.optimum is None else problem.optimum
        self._precision = math.nan if precision is None else precision
        self._span, self._scores_violations = problem.span, problem.scores_violations
        self._shape = (self.dimension,)
        self._hard = problem.box.hard
        self._count = self._constraint_count = 0
        self._limit = budget  # Drops to zero when no more evaluations are allowed.
        self._reason = "budget"
        self._best = math.inf
        self._best_x: Floats | None = None
        self._trace_evaluations: list[int] = []
        self._trace_values: list[float] = []
        self._trace_constraint_evaluations: list[int] = []
        _LIVE.add(self)

    @property
    def evaluations(self) -> int:
        return self._count

    @property
    def constraint_evaluations(self) -> int:
        return self._constraint_count

    def __call__(self, x: ArrayLike) -> float:
        """The value of one point of shape (d,)."""
        if self._count >= self._limit:
            self._end()
        point = self._checked(x)
        self._count += 1  # First, so that a call that raises is paid for too.
        value = self._read(self._function(point))
        # The function may have changed `point`. No point scores less than its value.
        if -math.inf < value < self._best and (score := self._score(x, value)) < self._best:
            self._improve(self._count, score, x)
        return value if self._noise is None else self._noise(point, value)

    def constraint(self, x: ArrayLike) -> Floats:
        """g(x) of shape (m,), empty if there is none. Calls count apart, to the same budget."""
        if self._constraints is None:
            return np.empty(0)
        if self._constraint_count >= self._limit:
            self._limit = 0
            self._end()
        point = self._checked(x)
        self._constraint_count += 1
        return np.array(self._constraints(point), dtype=float, ndmin=1)

    def evaluate(self, x: ArrayLike) -> tuple[float, Outputs]:
        """The value with any residuals and constraints, less the `linear` ones.

        It is one evaluation where the problem gives them together, and else also a `constraint`.
        """
        if self._outputs is None:
            outputs = Outputs(inequalities=self.constraint(x))
            return self(x), outputs
        return self(x), self._outputs(np.array(x, dtype=float))

    def batch(self, points: ArrayLike) -> Floats:
        """The values of points of shape (n, d), counted as if evaluated one by one."""
        rows = np.asarray(points, dtype=float)
        if self._vectorized is None or rows.shape[1:] != self._shape:
            return np.array([self(x) for x in rows], dtype=float)
        start, allowed = self._count, self._limit - self._count
        if allowed <= 0:
            self._end()
        affordable = rows[:allowed].copy()
        if self._hard:
            self._check_inside(affordable)
        self._count += len(affordable)
        values = self._vectorized(affordable)
        for i, value in enumerate(values.tolist()):
            if -math.inf < value < self._best:
                self._improve(start + i + 1, value, rows[i])
        if allowed < len(rows):
            self._end()
        return values

    def announce(self, optimizer: str, reason: str) -> None:
        """Say which optimizer takes over, and why. `minimize` lists it among its `stages`."""

    def recommend(self, x: ArrayLike) -> None:
        """Name the answer so far. It matters only to `Simulated`."""

    def record(self, optimize: Callable[["Objective"], object]) -> Run:
        """Call `optimize` with this objective until it returns or the run ends."""
        try:
            returned = optimize(self)
        except RunEnded:
            returned = None
        if self._count == self._constraint_count == 0:
            raise OptscoutError(
                "the optimizer made no evaluation; those made in another process are not counted"
            )
        if self._count >= self._limit:
            reason = self._reason
        else:
            reason = returned if isinstance(returned, str) else "returned"
        return Run(
            self._count,
            np.array(self._trace_evaluations, dtype=np.int64),
            np.array(self._trace_values, dtype=float),
            self._best_x,
            reason,
            self._constraint_count,
            np.array(self._trace_constraint_evaluations, dtype=np.int64),
        )

    def _score(self, x: ArrayLike, value: float) -> float:
        """The referee's own look at the constraints, which is not counted. A NaN never scores."""
        if self._constraints is None:
            return value
        g = np.asarray(self._constraints(np.array(x, dtype=float)), dtype=float)
        violation = float(np.maximum(g, 0.0).sum())
        if self._scores_violations:
            return max(value, self._optimum) + violation
        return value if violation == 0 else math.inf

    def _improve(self, evaluation: int, value: float, point: ArrayLike) -> None:
        self._best, self._best_x = value, np.array(point, dtype=float)
        self._trace_evaluations.append(evaluation)
        self._trace_values.append(value)
        self._trace_constraint_evaluations.append(self._constraint_count)
        if (value - self._optimum) / self._span <= self._precision:
            self._count, self._limit, self._reason = evaluation, 0, "target"
            self._end()

    def _checked(self, x: ArrayLike) -> Floats:
        point = np.array(x, dtype=float)
        if point.shape != self._shape:  # cocoex would silently return a number.
            raise OptscoutError(f"expected a point of shape {self._shape}, got {point.shape}")
        if self._hard:
            self._check_inside(point)
        return point

    def _check_inside(self, points: Floats) -> None:
        if not ((self.box.lower <= points) & (points <= self.box.upper)).all():
            raise OptscoutError("the optimizer left the problem's hard bounds")

    def _end(self) -> NoReturn:
        if self._reason == "forked":
            raise OptscoutError(_OTHER_PROCESS)
        raise RunEnded(self._reason)

    def __deepcopy__(self, memo: object) -> "Objective":
        return self  # Some libraries copy their arguments, and a copy would count on its own.

    def __reduce__(self) -> NoReturn:
        raise OptscoutError(_OTHER_PROCESS)


class Simulated(Objective):
    """A noisy simulation, of which one point scores, by its true value, when the run has ended.

    That is the last one given to `recommend`, or else the one that seemed best.
    """

    def __init__(self, problem: Problem, budget: int) -> None:
        super().__init__(problem, budget)
        assert problem.simulation is not None
        self._simulation, self.noisy, self._vectorized = problem.simulation, True, None
        self._luckiest = math.inf, math.inf
        self._answer: Floats | None = None

    def __call__(self, x: ArrayLike) -> float:
        return self.evaluate(x)[0]

    def constraint(self, x: ArrayLike) -> Floats:
        return self.evaluate(x)[1].inequalities

    def evaluate(self, x: ArrayLike, seed: int | None = None) -> tuple[float, Outputs]:
        """One run. Equal seeds give common random numbers, where the simulation has any."""
        if self._count >= self._limit:
            self._end()
        point, self._count = self._checked(x), self._count + 1
        value, g = self._simulation(point.copy(), seed)
        if math.isfinite(value) and (rank := (g.max(initial=0.0), value)) < self._luckiest:
            self._luckiest, self._answer = rank, point
        return value, Outputs(inequalities=g)

    def recommend(self, x: ArrayLike) -> None:
        self._luckiest, self._answer = (-math.inf, 0.0), self._checked(x)

    def record(self, optimize: Callable[[Objective], object]) -> Run:
        def scored(objective: Objective) -> object:
            try:
                return optimize(objective)
            finally:
                x = self._answer
                if x is not None and (score := self._score(x, self._function(x))) < math.inf:
                    self._improve(self._count, score, x)

        return super().record(scored)


def _disable_in_child() -> None:
    for objective in _LIVE:
        objective._limit, objective._reason = 0, "forked"


_LIVE: WeakSet[Objective] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disable_in_child)
