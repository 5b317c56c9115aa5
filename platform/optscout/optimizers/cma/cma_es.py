"""CMA-ES, and the options and restarts that its surrogate-assisted relatives share."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from optscout.errors import InputError
from optscout.optimizers.base import Resumable, Search, Start
from optscout.optimizers.cma.folding import Folding, Gaussian
from optscout.problems.problem import Box

if TYPE_CHECKING:
    from optscout.optimizers.cma.core import CMA
    from optscout.optimizers.cma.stops import Stops

MAX_POPULATION = 100_000


@dataclass(frozen=True, kw_only=True)
class Restarting(Resumable):
    """A CMA-ES run, repeated from a random start with a doubled population whenever it stops.

    Parameters
    ----------
    population_size : int, optional
        λ of the first run; 4 + ⌊3 ln d⌋ by default.
    active : bool
        Whether the worst points also shrink the covariance, through negative weights.
    restarts : int
        The most restarts.
    step_tolerance : float
        A run stops when its steps are this small a share of the initial ones.
    """

    population_size: int | None = None
    active: bool = False
    restarts: int = 0
    step_tolerance: float = 1e-12

    def __post_init__(self) -> None:
        check_count("population_size", self.population_size, 4, MAX_POPULATION)
        check_count("restarts", self.restarts, 0, 1000)
        if not 0 <= self.step_tolerance < 1:
            raise InputError(f"step_tolerance must lie in [0, 1), not {self.step_tolerance!r}")

    def search(self, box: Box, rng: np.random.Generator, start: Start | None = None) -> Search:
        space = Folding(box)
        size = self.population_size or default_population(box.dimension)
        for _ in range(self.restarts + 1):
            cma, stops = launch(
                space, space.first_start(rng, start), size, self.active, self.step_tolerance
            )
            reason = yield from self._run(cma, stops, space, rng, start)
            start, size = None, min(2 * size, MAX_POPULATION)
        return reason

    @abstractmethod
    def _run(
        self,
        cma: "CMA",
        stops: "Stops",
        space: Folding,
        rng: np.random.Generator,
        start: Start | None,
    ) -> Search:
        """Advance `cma` until it stops."""


@dataclass(frozen=True, kw_only=True)
class CMAES(Restarting):
    """The (μ/μ_w, λ)-CMA-ES: one run, without the active update, unless the options say so."""

    family = "evolution-strategy"
    citation = "Hansen (2016). The CMA Evolution Strategy: A Tutorial. arXiv:1604.00772."

    def _run(
        self,
        cma: "CMA",
        stops: "Stops",
        space: Folding,
        rng: np.random.Generator,
        start: Start | None,
    ) -> Search:
        return evolve(cma, stops, space, rng)


def evolve(
    cma: "CMA", stops: "Stops", space: Folding, rng: np.random.Generator, budget: float = math.inf
) -> Search:
    """Evaluate whole generations until a stop, or until another would exceed `budget`."""
    while True:
        z = cma.sample(rng)
        values = np.asarray((yield space.fold(cma.decode(z))), dtype=float)
        order = values.argsort(kind="stable")
        cma.update(z, order)
        if reason := stops.reason(values, order):
            return reason
        if (cma.generation + 1) * cma.population_size > budget:
            return "budget"


def launch(
    space: Folding,
    start: Gaussian,
    population_size: int,
    active: bool,
    step_tolerance: float,
    value_tolerance: float = 0.0,
) -> tuple["CMA", "Stops"]:
    """A new run and its stopping tests. Numba is not imported before this is called."""
    from optscout.optimizers.cma.core import CMA
    from optscout.optimizers.cma.stops import Stops

    cma = CMA(start, population_size, active, space.widest_step)
    return cma, Stops(cma, step_tolerance, value_tolerance)


def default_population(dimension: int) -> int:
    """λ, by equation (48) of the tutorial."""
    return 4 + int(3 * math.log(dimension))


def check_count(name: str, value: object, least: int, most: int) -> None:
    """Refuse an option that is given, but is no integer from `least` to `most`."""
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{name} must be an integer from {least} to {most:,}, not {value!r}")
