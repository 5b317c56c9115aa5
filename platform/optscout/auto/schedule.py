"""The optimizer `schedule`, which opens with a population. A policy chooses its settings."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from optscout.arrays import Floats
from optscout.auto.loop import Brief, Loop, Task
from optscout.auto.methods import as_search, space_of
from optscout.auto.rule import outclassed, until_one_works
from optscout.auto.view import StopRule, View
from optscout.core.archive import Archive, Trial, key_of
from optscout.core.ranking import Ranking
from optscout.errors import InputError
from optscout.optimizers.base import CONVERGED, Resumable, Search, Start
from optscout.optimizers.cma.cma_es import default_population
from optscout.optimizers.cma.folding import Folding, Gaussian
from optscout.optimizers.cma.saacm import SAACMES
from optscout.optimizers.local.descent import Descent
from optscout.optimizers.local.separable import brent_step, is_separable
from optscout.problems.problem import Box

if TYPE_CHECKING:
    from optscout.optimizers.gp.run import GPRun

HOPELESS = "the model fails"

_LIMITS = {
    "population": (1, 100),
    "caution": (0.1, 10),
    "memory": (0.5, 10),
    "descent": (0, 1000),
    "local_share": (0, 1),
}
_AXIS_PATIENCE = 60
_MOST_DOUBLINGS = 8
_FAVOUR = 3.0  # Multiplies the odds of the kind of restart that last improved the best value.
_LOCAL_POPULATION, _LOCAL_STEP, _LOCAL_MEMORY = 1.5, 0.3, 1.3
_SHORTEST_OPENING, _USELESS_ERROR = 1e-6, 0.8


@dataclass(frozen=True, kw_only=True)
class Schedule(Resumable):
    """GP-CMA-ES with restarts, and switches to other optimizers where the evaluations call for it.

    Parameters
    ----------
    population : float
        The first run's population, as a multiple of CMA-ES's default.
    caution : float
        Scales the number of points evaluated in a generation, for a given error of the model.
    memory : float
        The model's points, as a multiple of a quadratic's coefficients.
    separability : bool
        Whether to test for separability, and then search along the axes.
    descent : float
        The evaluations per dimension after which the first run pauses for a descent; 0 for never.
    ranks : bool
        Whether saACM-ES takes over a first run whose model fails.
    local_share : float
        The share of the restarts' evaluations that goes to short local runs, until results favour
        those or the wide ones.
    """

    family = "portfolio"
    citation = "optscout (2026). A schedule of surrogate-assisted searches; see docs/minimize.md."
    revision = 3
    parts = (SAACMES,)

    population: float = 2.5
    caution: float = 1.7
    memory: float = 2.0
    separability: bool = True
    descent: float = 8.0
    ranks: bool = True
    local_share: float = 0.3

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must lie in [{low}, {high}], not {getattr(self, name)!r}")

    def search(self, box: Box, rng: np.random.Generator, start: Start | None = None) -> Search:
        archive = Archive(Ranking())
        if start is not None and start.points is not None and start.values is not None:
            archive.given = len(start.values)
            for x, value in zip(start.points, start.values.tolist(), strict=True):
                archive.tell(archive.add(key_of(x)), value)
        archive.precision = box.precision

        def search(loop: Loop) -> Task:
            return ScheduleRun(self, View(loop), box, start).search("the schedule opens with it")

        return as_search(Loop(search, Brief(space_of(box)), archive, rng, 10**18))


class ScheduleRun:
    """One run of a schedule."""

    def __init__(self, schedule: Schedule, view: View, box: Box, start: Start | None) -> None:
        self._schedule, self._space, self._start = schedule, Folding(box), start
        self._view, self._rng, self._batch_size = view, view.loop.rng, view.loop.width
        self._confirmed = False  # Whether the best point is known to be a minimum.
        self._smooth = False  # Whether the first descent converged.
        self._default = default_population(box.dimension)
        self._population = round(schedule.population * self._default)

    def search(self, opening_reason: str) -> Task:
        start = self._start
        if self._schedule.separability and (yield from self._test_separability()):
            axes = brent_step(self._space.box, self._view.x, self._view.value, _AXIS_PATIENCE)
            yield from self._view.run("brent-step", "the function is separable", axes)
            opening_reason = "the search along the axes has ended"
            start = Start(self._view.x, None, *self._view.recent())
        elif self._view.best is not None:
            start = start or Start(self._view.x)
            start = Start(start.x, start.covariance, *self._view.recent())
        shrink = 1.0
        while not (yield from self._open(start, opening_reason, shrink)):
            if self._view.best is None:
                reason = "every evaluation so far has failed"
                search = until_one_works(self._space.box, self._rng, self._batch_size, 10**18)
                yield from self._view.run("random-search", reason, search)
            start, shrink = Start(self._view.x, None, *self._view.recent()), shrink / 3
            opening_reason = "most evaluations fail, so it takes short steps from one that worked"
            if shrink < _SHORTEST_OPENING:
                break
        return (yield from self._restart())

    def _test_separability(self) -> Generator[Sequence[Trial], None, bool]:
        def test() -> Search:
            # The probes are spread like a first generation, and the model learns from them.
            begin = self._space.first_start(self._rng, self._start)
            steps = begin.deviations * self._rng.standard_normal((2, self._space.dimension))
            points = self._space.fold(begin.mean + steps)
            found = yield from is_separable(points, (yield points))
            return "separable" if found else "not separable"

        reason = "a separable function is solved fastest one axis at a time"
        return (yield from self._view.run("separability-test", reason, test())) == "separable"

    def _open(
        self, start: Start | None, reason: str, shrink: float
    ) -> Generator[Sequence[Trial], None, bool]:
        """Make the first run, and say whether enough of its evaluations worked."""
        from optscout.optimizers.gp.run import KEEPS_FAILING, PAUSED, GPRun

        schedule, view, d = self._schedule, self._view, self._space.dimension
        begin = self._space.first_start(self._rng, start)
        if self._start is not None and self._start.covariance is None:
            begin = _within_data(begin, *self._space.archive(self._start))
        begin = replace(begin, deviations=shrink * begin.deviations)
        run = GPRun(
            self._space, begin, start, self._population, schedule.caution, schedule.memory,
            self._batch_size,
        )  # fmt: skip

        stop = _hopeless(run, d) if schedule.ranks else None
        # A line search would leave all workers but one idle.
        pause = schedule.descent * d if schedule.descent and self._batch_size == 1 else math.inf
        search = run.search(self._rng, pause)
        outcome = yield from view.run("gp-cma-es", reason, search, stop)
        if outcome == PAUSED:
            if (yield from self._descend(run.steps())):
                return True
            reason, search = "gradients lead no further, so it goes on", run.search(self._rng)
            outcome = yield from view.run("gp-cma-es", reason, search, stop)
        if schedule.ranks and outcome in (HOPELESS, "stagnation"):
            ranked = SAACMES(restarts=0, population_size=max(self._default, self._batch_size))
            search = ranked.search(self._space.box, self._rng, run.handover(*view.recent()))
            reason = "the values defy the model, so one that learns from ranks takes over"
            yield from view.run("saacm-es", reason, search, self._outclassed())
        return outcome != KEEPS_FAILING

    def _descend(self, steps: Floats) -> Generator[Sequence[Trial], None, bool]:
        """Follow gradients from the best point, and say whether they led to a minimum."""
        view = self._view
        if view.best is not None:
            search = Descent(self._space, view.x, view.value, steps).search()
            reason = "a smooth function is solved fastest by its gradients"
            outcome = yield from view.run("descent", reason, search)
            self._smooth = self._confirmed = outcome == CONVERGED
            if self._smooth:
                yield from view.refuted()
        return self._smooth

    def _restart(self) -> Task:
        """Share the rest between wide and local runs, in favour of the kind that did best."""
        view, share = self._view, self._schedule.local_share
        spent = {"wide": view.count, "local": 0}
        leader, doublings = "", 0
        while True:
            favour = {"local": _FAVOUR, "wide": 1 / _FAVOUR}.get(leader, 1.0)
            local = spent["local"] * (1 - share) < spent["wide"] * share * favour or share == 1
            kind, record = "local" if local else "wide", view.value
            before = view.count
            if local:
                reason, search = self._local_run()
            else:
                doublings = min(doublings + 1, _MOST_DOUBLINGS)
                reason, search = self._wide_run(doublings)
            if leader:
                reason += f"; {leader} runs have done best, and get a larger share"
            if local and self._smooth:
                yield from view.run("descent", reason, search)
            else:
                yield from view.run("gp-cma-es", reason, search, self._outclassed())
            spent[kind] += max(view.count - before, 1)
            if view.value < record - 1e-9 * abs(view.value):
                leader, self._confirmed = kind, False
            elif view.lowest <= record + 1e-9 * abs(view.value):
                self._confirmed = True

    def _wide_run(self, doublings: int) -> tuple[str, Search]:
        population = self._population * 2**doublings
        begin = self._space.random_start(self._rng)
        if self._view.best is not None and self._rng.random() < 0.5:
            begin = replace(begin, mean=self._space.unfold(self._view.x))
        reason = f"a wide run, whose population of {population} sees past local minima"
        return reason, self._gp_search(begin, population, self._schedule.memory)

    def _local_run(self) -> tuple[str, Search]:
        if self._view.best is not None and self._rng.random() < 0.5:
            begin = self._space.random_start(self._rng, 10 ** self._rng.uniform(-2, -0.3))
            begin = replace(begin, mean=self._space.unfold(self._view.x))
            reason = "a local run, to look for a better minimum beside the best"
        else:
            begin = self._space.random_start(self._rng, _LOCAL_STEP)
            reason = "a local run from a random point, to look for another basin"
        if self._smooth:
            return reason, self._descent_from(begin)
        population = round(_LOCAL_POPULATION * self._default)
        return reason, self._gp_search(begin, population, _LOCAL_MEMORY)

    def _descent_from(self, begin: Gaussian) -> Search:
        space, record = self._space, self._view.value
        x = space.fold(begin.mean + begin.deviations * self._rng.standard_normal(space.dimension))
        value = float((yield x[None])[0])
        if value == math.inf:
            return "its first evaluation failed"
        return (yield from Descent(space, x, value, np.diag(begin.deviations)).search(record))

    def _gp_search(self, begin: Gaussian, population: int, memory: float) -> Search:
        from optscout.optimizers.gp.run import GPRun

        caution = self._schedule.caution
        run = GPRun(self._space, begin, None, population, caution, memory, self._batch_size)
        return run.search(self._rng)

    def _outclassed(self) -> StopRule:
        return outclassed(self._view, self._space.box, self._confirmed)


def _within_data(begin: Gaussian, points: Floats, values: Floats) -> Gaussian:
    """Shorten the steps to the distance at which earlier points already surround the start."""
    d = len(begin.mean)
    if len(values) <= 3 * d:
        return begin
    distances = np.sort(np.linalg.norm((points - begin.mean) / begin.deviations, axis=1))
    shrink = min(max(distances[3 * d] / math.sqrt(d), 1e-6), 1.0)
    return replace(begin, deviations=shrink * begin.deviations)


def _hopeless(run: "GPRun", dimension: int) -> StopRule:
    """Ends a run whose model has long been no better than a guess."""
    failing = 0

    def judge(points: Floats, values: Floats) -> str:
        nonlocal failing
        failing = failing + 1 if run.error > _USELESS_ERROR else 0
        return HOPELESS if failing >= 10 + dimension else ""

    return judge
