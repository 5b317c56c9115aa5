"""The shape of an optimizer.

Any callable `optimizer(objective, rng)` is one. Built-in optimizers are frozen dataclasses of
options, and our own are written as generators, so that a caller can pause them, continue them and
evaluate their populations as it likes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from optscout.arrays import Floats
from optscout.problems.objective import Objective
from optscout.problems.problem import Box

Optimizer: TypeAlias = Callable[[Objective, np.random.Generator], object]

# Yields a point (d,) and is sent a float, or yields points (n, d) and is sent n values: ask and
# tell. A failed evaluation is sent as +inf. Returns the reason for stopping.
Search: TypeAlias = Generator[Floats, Any, str]
CONVERGED = "converged"  # The reason of a local search that has found a minimum.
SETTLED = "it settled above the best value"  # And that of one which is given up.


@dataclass(frozen=True, eq=False)
class Start:
    """What earlier work knows. It shapes a search's first start, not its restarts.

    Attributes
    ----------
    x : ndarray of shape (d,)
    points, values : ndarray of shapes (n, d) and (n,), optional
        Earlier evaluations, oldest first, for a surrogate to learn from.
    step : ndarray of shape (d,), optional
        How far from `x` the user expects the answer: positive, and at most the box's width.
    """

    x: Floats
    points: Floats | None = None
    values: Floats | None = None
    step: Floats | None = None


class BuiltIn(ABC):
    """An optimizer that ships with optscout."""

    family: ClassVar[str]
    citation: ClassVar[str]
    # Raised by any change that alters the points visited, so that stored runs are redone.
    revision: ClassVar[int] = 1
    # Stored runs are also redone when an optimizer that runs inside this one gets a new revision,
    # or the distribution that it wraps a new version.
    parts: ClassVar[tuple[type["BuiltIn"], ...]] = ()
    library: ClassVar[str | None] = None
    # Whether it heeds `Objective.constraint`. A study gives constrained problems to no other.
    takes_constraints: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, objective: Objective, rng: np.random.Generator) -> str:
        """Minimise until the objective ends the run, or return the reason for giving up."""


class Resumable(BuiltIn):
    """An optimizer written as a `Search`. It never learns the budget."""

    @abstractmethod
    def search(self, box: Box, rng: np.random.Generator, start: Start | None = None) -> Search:
        """Begin a search of `box`."""

    def __call__(self, objective: Objective, rng: np.random.Generator) -> str:
        return drive(self.search(objective.box, rng, prescribed(objective)), objective)


def prescribed(objective: Objective) -> Start | None:
    """Evaluate the problem's own start, if it has one, as `minimize` does with `x0`."""
    if (x := objective.box.start) is None:
        return None
    value = objective(x)
    return Start(x.copy(), x[None].copy(), np.array([value if math.isfinite(value) else math.inf]))


def drive(search: Search, objective: Objective) -> str:
    """Evaluate all that `search` asks for."""
    told: float | Floats | None = None
    while True:
        try:  # Around the search alone: a StopIteration from the function is the user's error.
            asked = search.send(told)
        except StopIteration as stop:
            return str(stop.value)
        if asked.ndim == 1:
            value = objective(asked)
            told = value if math.isfinite(value) else math.inf
        else:
            values = objective.batch(asked)
            told = np.where(np.isfinite(values), values, np.inf)
