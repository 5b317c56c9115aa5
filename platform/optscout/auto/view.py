"""The space and the archive as one search sees them: a box of free coordinates, and values."""

import math
from collections.abc import Callable, Generator, Sequence
from typing import TypeAlias

import numpy as np

from optscout.arrays import Floats
from optscout.auto.loop import Loop, Task
from optscout.core.archive import Trial, points_of
from optscout.core.space import Space
from optscout.errors import OptscoutError
from optscout.optimizers.base import Search, Start
from optscout.problems.problem import Box

# Is shown each batch of points and values, and returns a reason to end the stage, or nothing.
StopRule: TypeAlias = Callable[[Floats, Floats], str]

_RECENT = 600
_FARTHEST = 1e9  # In first steps: how far an endless coordinate that is drawn in reaches.
_BOUNDLESS = 1e100  # An equality may narrow an endless coordinate to no purpose.
_USUAL_STEP = 0.2  # Of a finite width.
_WEIGHT = 3.0  # A constraint that is missed by its spread costs this many spreads of the value.


class View:
    """Takes logarithms, and leaves out fixed coordinates. `space` may be a part of the loop's.

    A `plain` method knows only finite, continuous boxes. For it, endless coordinates are drawn in
    by arsinh, and each whole number gets a cell of equal width.

    Attributes
    ----------
    box : Box
    origin, step : ndarray of shape (k,), or None
        The user's start, and how far from it the answer may be.
    frame : ndarray of shape (k, k), optional
        The semi-axes for a trust region at the best point, where a policy has given them.
    count : int
        The trials that it has submitted.
    lowest : float
        The least value of the latest `valued` search.
    claimed, descending : bool
        Whether a local search says that the best point is a minimum, and whether one is running.
    """

    def __init__(
        self,
        loop: Loop,
        plain: bool = False,
        space: Space | None = None,
        since: int = 0,
        records: bool = True,
    ) -> None:
        self.loop, self._plain, self._records = loop, plain, records
        self.space = space = space or loop.brief.space
        self._whole, self._cursor = space is loop.brief.space, since
        self._root = self
        self._trials: list[Trial] = []
        self._best: Trial | None = None
        self.count, self.lowest, self.claimed, self.descending = 0, math.inf, False, False

        self._free = free = space.free
        limits, x0, step = space.polytope or space, loop.brief.x0, loop.brief.step
        self._lower, self._upper = limits.lower[free], limits.upper[free]
        self.discrete, self.categorical = space.discrete[free], space.categorical[free]
        levels = space.polytope.levels if space.polytope else np.empty((0, len(free)))
        self._log = (space.log & ~levels.any(axis=0))[free]  # An equality must stay a plane.
        endless = space.endless[free] & (self._upper - self._lower > _BOUNDLESS)
        self._drawn = endless & plain
        self._bent = bool((self._log | self._drawn).any())
        self._bare = not (self._bent or self.discrete.any() or space.polytope) and free.all()
        # The start maps to 0 and back exactly, so that its value is not paid for again.
        x = self._lower if x0 is None else x0[free]
        self._unit, self._reach = np.where(self._log & ~self.discrete, x, 1.0), np.ones(len(x))
        margin = 0.499 * (space.whole[free] & plain)
        lower, upper = self._logged(self._lower - margin), self._logged(self._upper + margin)
        self._middle = self._logged(x)
        self.step = None
        self.frame: Floats | None = None
        if step is not None or (endless & (plain | self._log | self.discrete.any())).any():
            size = np.where(self._log | (x == 0), 1.0, np.abs(x))
            self._reach = np.where(endless, size, _USUAL_STEP * (upper - lower))
            if step is not None:
                given = np.maximum(step[free], space.whole[free])
                given = np.where(self._log, np.log1p(given / np.where(self._log, x, 1)), given)
                self._reach = np.where(np.isnan(given), self._reach, given)
            self.step = np.where(self._drawn, 1.0, self._reach)
        lower, upper = self._drawn_in(lower), self._drawn_in(upper)
        self.box = Box(lower, upper, space.hard, precision=loop.archive.precision)
        self.step = None if self.step is None else np.minimum(self.step, self.box.width)
        self.origin = None if x0 is None else self.inward(x0)
        self.structured = loop.brief.structured or space.polytope is not None
        self.planes = None if space.polytope is None else self.linear
        self._penalty = _Penalty(len(x))

    def part(self, space: Space, known: list[Trial], records: bool) -> "View":
        """A view of some of the space, which knows these trials and all later ones within it."""
        view = View(self.loop, self._plain, space, len(self.loop.archive.told), records)
        view._take(known)
        view._root = self._root if records else view
        return view

    def inward(self, points: Floats) -> Floats:
        """Points (..., d) in the user's units, as points (..., k) of the box."""
        points = points[..., self._free]
        return self._drawn_in(self._logged(points)) if self._bent else points

    def outward(self, z: Floats, projected: bool = True) -> Floats:
        """The nearest points (n, d) that may be evaluated, for points (n, k) of the box."""
        if self._bare:
            return z
        x, box, space = z, self.box, self.space
        if self._bent:
            x = np.where(self._drawn, self._middle + self._reach * np.sinh(z * self._drawn), z)
            x = np.where(self._log, self._unit * np.exp(x * self._log), x)
            # An answer on a face is the user's own limit, to the last digit.
            x = np.where((z <= box.lower) & ~self._drawn, self._lower, x)
            x = np.where((z >= box.upper) & ~self._drawn, self._upper, x)
        full = np.tile(space.lower, (len(z), 1))
        full[:, self._free] = x
        if space.polytope and projected:
            return np.array([space.nearest(each) for each in full]).reshape(full.shape)
        return space.snap(full)

    def snap(self, z: Floats, shift: Floats | float = 0.0) -> Floats:
        """Points (n, k) with their discrete coordinates' nearest values, or those further on."""
        shifts = np.zeros((len(z), len(self._free)))
        shifts[:, self._free] = shift
        x = self.space.snap(self.outward(z, projected=False), shifts)
        return np.where(self.discrete, self.inward(x), np.clip(z, self.box.lower, self.box.upper))

    def gaps(self, z: Floats) -> Floats:
        """The distance to the next value of each coordinate, or 0 where it is continuous."""
        below, here, above = self.snap(np.tile(z, (3, 1)), np.array([[-1.0], [0.0], [1.0]]))
        return np.asarray(np.where(above > here, above - here, here - below))

    def linear(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """The linear constraints' normals at a point, the room they leave, and the equalities'."""
        polytope, x = self.space.polytope, self.outward(z[None], projected=False)[0]
        assert polytope is not None
        slopes = np.where(self._drawn, self._reach * np.cosh(z * self._drawn), 1.0)
        slopes *= np.where(self._log, x[self._free], 1.0)
        normals, levels = (
            rows[:, self._free] * slopes for rows in (polytope.normals, polytope.levels)
        )
        return normals, polytope.limits - polytope.normals @ x, levels

    @property
    def trials(self) -> list[Trial]:
        """Those with values, but for repeats. What came together is in the order of asking."""
        told = self.loop.archive.told
        if self._cursor < len(told):
            news, self._cursor = told[self._cursor :], len(told)
            self._take(sorted(news, key=lambda trial: trial.id))
        return self._trials

    @property
    def best(self) -> Trial | None:
        """The best single trial."""
        return self._best if self.trials else None

    @property
    def x(self) -> Floats:
        best = self.best
        assert best is not None
        return self.inward(best.x)

    @property
    def value(self) -> float:
        return math.inf if (best := self.best) is None else self.merit(best)

    @property
    def rank(self) -> tuple[float, float]:
        return (math.inf, math.inf) if (best := self.best) is None else best.rank[:2]

    def merit(self, trial: Trial) -> float:
        """Its value with an exact penalty, or infinity for a failure."""
        if trial.violation:
            return trial.value + self._penalty(trial) if trial.works else math.inf
        return math.inf if math.isnan(trial.value) else trial.value

    def points(self, trials: list[Trial]) -> Floats:
        return self.inward(points_of(trials, len(self._free)))

    def vectors(self, trials: list[Trial]) -> Floats:
        """What a model is fitted to (n, m), with NaN for failures."""
        sizes = self.loop.archive.ranking.sizes
        found = np.full((len(trials), max(sizes[0], 1) + sum(sizes[1:])), math.nan)
        for row, trial in zip(found, trials, strict=True):
            row[:] = trial.value if trial.y is None else trial.y
        return found

    def recent(self) -> tuple[Floats, Floats]:
        """The latest points (n, k) and their merits (n,)."""
        trials = self.trials[-_RECENT:]
        return self.points(trials), np.array([self.merit(trial) for trial in trials])

    def submit(self, z: Floats) -> list[Trial]:
        """The trials of a point (k,) or of points (n, k)."""
        box, z = self.box, z.reshape(-1, z.shape[-1])
        if box.hard and np.count_nonzero((box.lower <= z) & (z <= box.upper)) < z.size:
            raise OptscoutError("the optimizer left the bounds")
        before, trials = len(self.loop.queue), self.loop.submit(self.outward(z))
        self.count += len(self.loop.queue) - before
        return trials

    def start(self) -> Generator[Sequence[Trial], None, Start | None]:
        """Wait for `x0`, and return all that is known, from the best point."""
        if (x0 := self.loop.brief.x0) is not None and self._whole:
            yield self.loop.submit(x0[None])
        x = self.origin if self.best is None else self.x
        values = np.array([self.merit(trial) for trial in self.trials])
        return None if x is None else Start(x, self.points(self.trials), values, self.step)

    def stage(self, optimizer: str, reason: str, task: Task) -> Task:
        if self._records:
            self.loop.open(optimizer, reason)
        outcome = yield from task
        if self._records:
            self.loop.close(outcome)
        return outcome

    def run(
        self, optimizer: str, reason: str, search: Search, stop: StopRule | None = None
    ) -> Task:
        return self.stage(optimizer, reason, self.valued(search, stop))

    def valued(self, search: Search, stop: StopRule | None = None) -> Task:
        """A search that knows only a box and plain values."""
        told: float | Floats | None = None
        self.lowest = math.inf
        try:
            while True:
                asked = search.send(told)
                yield (trials := self.submit(asked))
                if self.structured and self.trials:
                    merits = self._penalised(asked.reshape(len(trials), -1), trials)
                else:
                    merits = [t.value if t.value == t.value else math.inf for t in trials]
                told, self.lowest = np.array(merits), min(self.lowest, *merits)
                if stop and (outcome := stop(np.atleast_2d(asked), told)):
                    return outcome
                told = merits[0] if asked.ndim == 1 else told
        except StopIteration as end:
            return str(end.value)
        finally:
            search.close()

    def refuted(self) -> Generator[Sequence[Trial], None, bool]:
        """Claim that the best point is a minimum, and say whether a test of that found a better."""
        before, self._root.claimed = self.best, True
        yield []
        return bool(self.loop.brief.tol) and self._records and self.best is not before

    def _penalised(self, wished: Floats, trials: list[Trial]) -> list[float]:
        """Merits, with a charge for the way by which the linear constraints moved each point."""
        merits = np.array([self.merit(trial) for trial in trials])
        if (polytope := self.space.polytope) is not None:
            moved = self.outward(wished, projected=False) - points_of(trials, len(self._free))
            moved = moved[:, polytope.involved] / polytope.scale[polytope.involved]
            merits += self._penalty.spread * np.square(moved).sum(axis=1)
        return list(merits.tolist())

    def _take(self, trials: list[Trial]) -> None:
        space, at = self.space, self.loop.archive.at
        noisy = self.loop.archive.ranking.noisy
        for trial in trials:
            if trial.violation == math.inf or (
                noisy and (trial.fresh or at[trial.key] is not trial)
            ):
                continue
            if self._whole or ((space.lower <= trial.x) & (trial.x <= space.upper)).all():
                self._trials.append(trial)
                if trial.works and (self._best is None or trial.rank < self._best.rank):
                    self._best = trial
                if self.structured and trial.works:
                    self._penalty.learn(trial, self._best)

    def _logged(self, x: Floats) -> Floats:
        return np.asarray(np.log(x / self._unit, out=x.copy(), where=self._log))

    def _drawn_in(self, x: Floats) -> Floats:
        steps = np.clip((x - self._middle) / self._reach, -_FARTHEST, _FARTHEST)
        return np.where(self._drawn, np.arcsinh(steps), x)


class _Penalty:
    """A multiple of each constraint's excess, for a search that knows only plain values.

    The multiples follow from the spreads of the first evaluations. A constraint's is doubled
    whenever a point that misses it has led for long.
    """

    def __init__(self, dimension: int) -> None:
        self._patience, self._count = 5 * dimension + 10, 0
        self._seen: list[Floats] = []
        self._weights, self.spread = np.ones(1), 1.0
        self._leader: Trial | None = None

    def __call__(self, trial: Trial) -> float:
        return 0.0 if trial.excess is None else float((self._weights * trial.excess).sum())

    def learn(self, trial: Trial, best: Trial | None) -> None:
        if len(self._seen) < self._patience:
            c = np.empty(0)
            if trial.y is not None and trial.excess is not None:
                c = trial.y[len(trial.y) - len(trial.excess) :]
            self._seen.append(np.clip(np.append(trial.value, c), -1e150, 1e150))
            seen = np.array(self._seen)
            spreads = np.abs(seen - np.median(seen, axis=0)).mean(axis=0)
            spreads = np.where(spreads > 0, spreads, np.abs(seen[0]) + (seen[0] == 0))
            self.spread, self._weights = spreads[0], _WEIGHT * spreads[0] / spreads[1:]
        rivals = (each for each in (best, self._leader, trial) if each is not None)
        self._leader = leader = min(rivals, key=lambda each: each.value + self(each))
        self._count = self._count + 1 if leader.violation else 0
        if self._count >= self._patience and leader.excess is not None:
            self._weights = self._weights * (1 + (leader.excess > 0) * (self._weights < 1e100))
            self._count = 0
