"""The one loop: it runs a search as far as the archive carries it, and records the stages.

A search is a function of its seed and of the order in which points were asked for and told. So
replaying those events restores its state without storing any.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextvars import Context
from copy import deepcopy
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from optscout.arrays import Floats
from optscout.core.archive import Archive, Reading, Trial, key_of, points_of
from optscout.core.space import Space
from optscout.optimizers.quiet import ONE_THREAD, Quiet

if TYPE_CHECKING:
    from optscout.auto.prior.file import Prior

# Submits trials, and yields those that it must know before it can go on. With none, it goes on as
# soon as another point is wanted. Returns why it has ended.
Task: TypeAlias = Generator[Sequence[Trial], None, str]

_PATIENCE = 1000  # Requests in a row for known points.
_RECENT, _ELITE, _ATTEMPTS = 200, 12, 50
_ENUMERATED = 20_000  # The most points of a lattice that are looked through for a new one.


class Stop(StrEnum):
    """Why a search has ended."""

    BUDGET = "budget"
    CALLBACK = "callback"
    METHOD = "method"  # The method has nothing more to try.
    TARGET = "target"
    TIME_LIMIT = "time_limit"
    TOL = "tol"
    EXHAUSTED = "exhausted"  # Discrete parameters leave no point whose value is unknown.


@dataclass
class Stage:
    """One optimizer's turn. `best` is the best value known by its end."""

    optimizer: str
    reason: str
    evaluations: int = 0
    best: float = math.inf
    outcome: str = ""


@dataclass(frozen=True, eq=False)
class Brief:
    """What a search is told of its problem, in the user's units.

    Attributes
    ----------
    step : ndarray of shape (d,), optional
        How far from the start the answer may be expected, or NaN where that is not said.
    structured : bool
        Whether evaluations give residuals or constraints.
    """

    space: Space
    x0: Floats | None = None
    step: Floats | None = None
    structured: bool = False
    seeded: bool = False
    target: float | None = None
    tol: float | None = None
    policy: "Prior | None" = None
    context: dict[str, float] = field(default_factory=dict)


class Loop:
    """Hands out the trials of `search`, in rounds of a multiple of `batch_size`, or one by one.

    Attributes
    ----------
    queue : deque of Trial
        Those that were proposed and have not been handed out.
    edge, unfinished : int
        The round holds the trials whose ids are below `edge`, and so many of them are not told.
    width : int
        The most trials that were wanted at once.
    stage : int
        The number of the stage that is asking.
    seed : int, optional
        The one that trials get, if they take one.
    spare : callable
        May submit a trial when one is wanted while the search waits.
    stop, outcome : Stop or None, str
        Why the search has ended.
    floor : float
        A value below which a late trial overturns `Stop.TOL`.
    """

    def __init__(
        self,
        search: Callable[["Loop"], Task],
        brief: Brief,
        archive: Archive,
        rng: np.random.Generator,
        budget: int,
        batch_size: int = 1,
    ) -> None:
        self.brief, self.archive, self.rng = brief, archive, rng
        self.budget, self.width = min(budget, 10**18), batch_size
        self.queue: deque[Trial] = deque()
        self.stages: list[Stage] = []
        self.stage, self.outcome, self.floor = -1, "", -math.inf
        self.seed = int(rng.integers(2**30)) if brief.seeded else None
        self.spare: Callable[[], object] = lambda: None
        self.stop: Stop | None = None
        self._task, self._batch_size = search(self), batch_size
        self._entropy = int(deepcopy(rng).integers(2**63))  # Spare points leave `rng` alone.
        self._waiting: list[Trial] = []
        self.edge = self.unfinished = 0
        # NumPy's error state lives in the context, and a generator may change it across a yield.
        self._context = Context()

    @property
    def left(self) -> int:
        """The budget that no trial has claimed."""
        return self.budget + self.archive.given - len(self.archive.trials)

    @property
    def ready(self) -> int:
        """How many of the queue belong to the round."""
        return sum(trial.id < self.edge for trial in self.queue)

    def submit(self, points: Floats) -> list[Trial]:
        """The trials of points (n, d). A known point is not paid for again."""
        archive, size = self.archive, 8 * points.shape[1]
        joined, trials = key_of(points), []
        for begin in range(0, len(joined), size):
            if (trial := archive.at.get(key := joined[begin : begin + size])) is None:
                self.queue.append(trial := archive.add(key, self.stage))
                trial.seed = self.seed
            trials.append(trial)
        return trials

    def repeat(self, x: Floats, seed: int | None, fresh: bool = False) -> Trial:
        """A new trial, whether or not its point is known."""
        self.queue.append(trial := self.archive.add(key_of(x), self.stage))
        trial.seed, trial.fresh = seed, fresh
        return trial

    def withdraw(self, count: int) -> None:
        """Take back the latest trials, before any is handed out."""
        for _ in range(count):
            self.queue.pop()
            self.archive.withdraw()

    def open(self, optimizer: str, reason: str) -> None:
        if self.stages and not self.stages[self.stage].outcome:
            self.close("its turn is over")
        self.stage = len(self.stages)
        self.stages.append(Stage(optimizer, reason))

    def close(self, outcome: str) -> None:
        stage = self.stages[self.stage]
        stage.best, stage.outcome = self.archive.ranking.record, outcome

    def fill(self) -> None:
        """Begin a round, unless one is under way."""
        if self.unfinished:
            return
        trials, told, size = self.archive.trials, len(self.archive.told), self._batch_size
        while (
            len(trials) - told < size and not self.stop and (len(trials) == told or self.left > 0)
        ):
            if not self.more():
                break
        self.unfinished, self.edge = len(trials) - told, len(trials)
        # What does not fill the workers waits for the next round, and for better company.
        for _ in range(self.unfinished % size if self.unfinished > size else 0):
            while trials[self.edge - 1].told:
                self.edge -= 1
            self.unfinished, self.edge = self.unfinished - 1, self.edge - 1

    def take(self, beyond: bool) -> Trial | None:
        """The round's next trial or, `beyond` the round, one more."""
        self.fill()
        if beyond and not self.queue and not self.stop:
            self.more()
        if self.queue and (beyond or self.queue[0].id < self.edge):
            return self.queue.popleft()
        return None

    def more(self) -> bool:
        """Propose at least one more trial, if there is any."""
        before = len(self.archive.trials)
        self.width = max(self.width, before - len(self.archive.told) + 1)
        self._context.run(self._advance, before)
        return len(self.archive.trials) > before

    def tell(self, trial: Trial, outcome: float | Reading) -> None:
        self.archive.tell(trial, outcome)
        self.unfinished -= trial.id < self.edge
        if trial.value < self.floor and not trial.violation:
            self.stop, self.floor = None, -math.inf

    def end(self) -> None:
        """Free what the search holds, such as a thread."""
        self._context.run(self._task.close)

    def _advance(self, before: int) -> None:
        trials, idle = self.archive.trials, 0
        with Quiet(), ONE_THREAD:
            while len(trials) == before and not self.stop and idle < _PATIENCE:
                while self._waiting and self._waiting[-1].order >= 0:
                    self._waiting.pop()
                if self._waiting:
                    break
                try:
                    self._waiting, idle = list(next(self._task)), idle + 1
                except StopIteration as end:
                    self.stop, self.outcome = self.stop or Stop.METHOD, str(end.value)
            if len(trials) > before or self.stop:
                return
            stage, self.stage = self.stage, -1
            self.spare()
            if len(trials) == before and (self._waiting or self.width > 1):
                self.vary()
            self.stage = stage
            if len(trials) == len(self.archive.told):
                self.stop, self.outcome = Stop.METHOD, "it asks only for points that are known"

    def vary(self) -> Trial | None:
        """Submit a new point: a variation of the best, or else any.

        Half of the variations are steps of differential evolution, which take their scale and shape
        from good points. The others have a random scale, for when those huddle.
        """
        space, archive = self.brief.space, self.archive
        rng = np.random.default_rng([self._entropy, len(archive.trials)])

        def logged(x: Floats) -> Floats:
            return np.asarray(np.log(x, out=x.copy(), where=space.log))

        lowest, limits = archive.ranking.lowest, space.polytope or space
        lower, upper, centre = logged(limits.lower), logged(limits.upper), self.brief.x0
        best = logged(lowest.x if lowest else limits.lower if centre is None else centre)
        reach = np.where(space.log, 3.0, (np.abs(best) + (best == 0)) * (1 + 4 * space.whole))
        lower = np.where(space.endless, np.maximum(best - reach, lower), lower)
        upper = np.where(space.endless, np.minimum(best + reach, upper), upper)
        recent = [trial for trial in archive.trials[-_RECENT:] if trial.works]
        elite = logged(points_of(sorted(recent, key=lambda t: t.rank)[:_ELITE], len(best)))
        for attempt in range(2 * _ATTEMPTS):
            if attempt > _ATTEMPTS or (lowest is None and centre is None):
                z = rng.uniform(lower - space.whole * ~space.log / 2, upper + space.whole / 2)
            elif len(elite) == _ELITE and rng.random() < 0.5:
                a, b = rng.choice(elite, 2, replace=False)
                z = best + rng.uniform(0.3, 1.0) * (a - b)
            else:
                scale = 10 ** rng.uniform(-3, -0.5)
                z = best + scale * (upper - lower) * rng.standard_normal(len(lower))
            if key_of(x := space.nearest(np.exp(z, out=z, where=space.log))) not in archive.at:
                return self.submit(x[None])[0]
        if space.size < math.inf:
            corner = space.snap(np.exp(lower, out=lower, where=space.log))
            every = space.every(np.where(space.endless, corner, space.lower))
            for x, _ in zip(every, range(_ENUMERATED + len(archive.at)), strict=False):
                if key_of(x) not in archive.at and space.holds(x):
                    return self.submit(x[None])[0]
        return None
