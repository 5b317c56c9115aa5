"""What it takes to run another library's minimizer fairly, quietly and to the end of a budget."""

import math
import os
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from queue import SimpleQueue
from threading import Lock, Thread, current_thread
from typing import Any, ClassVar, NoReturn

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import BuiltIn, Search, Start, prescribed
from optscout.optimizers.frame import REACH, Frame
from optscout.optimizers.quiet import Quiet
from optscout.problems.objective import Objective, RunEnded
from optscout.problems.problem import Box

_HUGE = 1e100  # Squares of larger values overflow in the libraries' models.
_ROUND_TRIP = 1e-14  # Of the box's width: how far a change of coordinates may move a point.
_CENTRE = 0.05 * 2 * REACH  # How far from the centre a start near it may lie.
_REMEMBERED = 4096  # Points whose constraints are kept: far more than COBYQA's models use.
_UNWINDING = 5.0  # Seconds. A collector may close a search while its thread holds a library's lock.


class Adapter(BuiltIn):
    """A library's minimizer, restarted until the objective ends the run.

    The library never learns the budget, so a longer run extends a shorter one.
    """

    # Whether it takes finite differences, whose length must suit the values' precision.
    differences: ClassVar[bool] = False

    def __call__(self, objective: Objective, rng: np.random.Generator) -> str:
        box, start = objective.box, prescribed(objective)
        evaluate = objective if start is None else partial(_once_at_start, objective, start)
        function = Standardised(evaluate, box, start, self.differences)
        if objective.constrained:
            function.constraint = _remembering(objective, function.frame)
        self._restart(function, rng)

    def search(self, box: Box, rng: np.random.Generator, start: Start | None = None) -> Search:
        """The same run, a point at a time."""
        return in_thread(
            lambda f: self._restart(Standardised(f, box, start, self.differences), rng)
        )

    def constrained(
        self,
        box: Box,
        rng: np.random.Generator,
        start: Start,
        value: Callable[[Floats], float],
        constraints: Callable[[Floats], tuple[Floats, Floats]],
    ) -> NoReturn:
        """A run under constraints, which give the values of g ≤ 0 and of h = 0."""
        function = Standardised(value, box, start, self.differences)
        g, h = constraints(start.x)
        if len(g):
            function.constraint = lambda z: constraints(function.to_box(z))[0]
        if len(h):
            function.equality = lambda z: constraints(function.to_box(z))[1]
        self._restart(function, rng)

    def _restart(self, function: "Standardised", rng: np.random.Generator) -> NoReturn:
        with function.quiet:
            for restart in count():
                try:
                    with suppress(_Diverged):
                        self._run(function, rng, restart)
                    function.start = function.step = None
                except _Rounded as rounded:
                    function.start = rounded.args[0]
                except _Raised as raised:
                    error: Exception = raised.args[0]
                    break
        raise error

    @abstractmethod
    def _run(self, function: "Standardised", rng: np.random.Generator, restart: int) -> None:
        """Minimise from `function.start`, or else a random start, until the library stops."""


@dataclass(frozen=True, kw_only=True)
class FromPoint(Adapter):
    """One whose runs each begin at a point.

    Parameters
    ----------
    from_centre : bool
        Where no start is given, draw the first within 5% of the box's width from its centre.
    """

    from_centre: bool = False

    def _restart(self, function: "Standardised", rng: np.random.Generator) -> NoReturn:
        if self.from_centre and function.start is None:
            function.start = rng.uniform(-_CENTRE, _CENTRE, function.dimension)
        super()._restart(function, rng)


def in_thread(solve: Callable[[Callable[[Floats], Any]], object]) -> Search:
    """`solve(f)` as a search, where f takes a point or a batch. Closing it ends the thread."""
    asked: SimpleQueue[Floats | BaseException] = SimpleQueue()
    told: SimpleQueue[Any] = SimpleQueue()
    one_at_a_time, process = Lock(), os.getpid()

    def evaluate(x: Floats) -> Any:
        with one_at_a_time:
            asked.put(x)
            if (value := told.get()) is None:
                told.put(None)
                raise RunEnded
            return value

    def run() -> None:
        try:
            asked.put(_Returned(solve(evaluate)))
        except BaseException as error:
            asked.put(error)

    thread = Thread(target=run, name="optscout-search", daemon=True)
    thread.start()
    try:
        while not isinstance(x := asked.get(), BaseException):
            told.put((yield x))
        if isinstance(x, _Returned):
            return str(x.args[0])
        raise x
    finally:
        told.put(None)
        if thread is not current_thread() and os.getpid() == process:
            thread.join(_UNWINDING)


def _once_at_start(objective: Objective, start: Start, x: Floats) -> float:
    """The value of `x`. Most libraries begin by asking for the start, which is already paid for."""
    if objective.evaluations == 1 and start.values is not None:
        slack = _ROUND_TRIP * objective.box.width + np.spacing(np.abs(x))
        if (np.abs(x - start.x) <= slack).all():
            return float(start.values[0])
    return objective(x)


def _remembering(objective: Objective, frame: Frame) -> Callable[[Floats], Floats]:
    """The constraints, paid for once at a point. COBYQA asks for each several times."""
    known = lru_cache(_REMEMBERED)(objective.constraint)
    return lambda z: known(tuple(frame.to_box(z).tolist())).copy()


class Standardised:
    """An objective with the box [−5, 5]^d and finite values only.

    Few minimizers survive NaN, so a failed evaluation is reported as worse than all values so far.

    Attributes
    ----------
    start, step : ndarray of shape (d,), or None
        Where this run begins and how far it should first reach, in these coordinates.
    epsilon : float
        The values' precision when this run began.
    constraint, equality : callable, optional
        g and h in these coordinates, where the problem asks for g ≤ 0 and h = 0.
    """

    def __init__(
        self, objective: Callable[[Floats], float], box: Box, start: Start | None, differences: bool
    ) -> None:
        if start is None and box.start is not None:
            start = Start(box.start)
        self.dimension, self.hard = box.dimension, box.hard
        self.bounds = [(-REACH, REACH)] * box.dimension
        self.frame, self.quiet, self.epsilon = Frame(box), Quiet(), box.precision.epsilon
        self.start = None if start is None else np.clip(self.frame.from_box(start.x), -REACH, REACH)
        self.step = None if start is None or start.step is None else start.step / self.frame.unit
        self._objective, self._differences, self._precision = objective, differences, box.precision
        self._least, self._greatest = math.inf, -math.inf
        self._best: Floats | None = None
        self.constraint: Callable[[Floats], Floats] | None = None
        self.equality: Callable[[Floats], Floats] | None = None

    def to_box(self, z: Floats) -> Floats:
        if not np.isfinite(z).all():
            raise _Diverged
        return self.frame.to_box(z)

    def __call__(self, z: Floats) -> float:
        x = self.to_box(z)
        self.quiet.__exit__()
        try:
            value = self._objective(x)
        except Exception as error:
            raise _Raised(error) from None
        finally:
            self.quiet.__enter__()
        if not math.isfinite(value):
            if self._least > self._greatest:
                return _HUGE
            return self._greatest + (self._greatest - self._least or abs(self._greatest) or 1.0)
        value = min(max(value, -_HUGE), _HUGE)
        if value < self._least:
            self._least, self._best = value, z.copy()
        self._greatest = max(self._greatest, value)
        if self._differences and self.epsilon != self._precision.epsilon:
            self.epsilon = self._precision.epsilon
            raise _Rounded(self._best)
        return value


class _Returned(BaseException):
    """Carries what a thread's optimizer returned."""


class _Diverged(BaseException):
    """The library asked for a point that is not finite, and needs a new start."""


class _Rounded(BaseException):
    """The values have shown another precision. Carries the point from which to begin again."""


class _Raised(BaseException):
    """Carries the objective's own exception past libraries that would catch or rewrap it."""
