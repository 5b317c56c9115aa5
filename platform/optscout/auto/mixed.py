"""`auto` where some parameters are discrete: walks on their lattice, and polishing beside it.

A walk moves all coordinates, but cannot give the continuous ones many digits. So where it ends,
the discrete ones are held, and the rule searches the rest. Later walks begin beside the best point,
in a category that has had few trials, or anywhere, and take turns with that search.
"""

from collections.abc import Generator, Sequence

import numpy as np

from optscout.arrays import Floats
from optscout.auto.loop import Stop, Task
from optscout.auto.rule import Rule
from optscout.auto.view import View
from optscout.auto.walk import Walker
from optscout.core.archive import Trial
from optscout.optimizers.base import Start

_OPENING = 0.3  # A walk's first radius, as a share of each coordinate's reach.
_POLISHING = 0.02  # The first step of the continuous search, likewise.
_TURN, _IDLE = 20, 3  # Its first turn's evaluations, and failures in a row, per coordinate plus 2.
_GLANCE, _STEPS_IN_REACH = 4, 5
_ENDLESS = 1e100


class MixedSearch:
    def __init__(self, view: View) -> None:
        self._view, self._rng, self._rest = view, view.loop.rng, ~view.discrete
        reach = view.box.width
        if view.step is not None:
            reach = np.where(reach > _ENDLESS, _STEPS_IN_REACH * view.step, reach)
        self._walker = Walker(view, reach)
        self._claimed: Trial | None = None
        self._polishing: _Polish | None = None  # Of the best point's discrete values.

    def search(self) -> Task:
        view, walker, box, rng = self._view, self._walker, self._view.box, self._rng
        middle, spread = box.lower / 2 + box.upper / 2, 2.0
        centre = view.origin if view.best is None else view.x
        if centre is not None:
            middle = np.where(box.width > _ENDLESS, centre, middle)
            spread = 0.4 if view.step is None else 2 * float((view.step / walker.reach).max())
        reason, first = "some parameters are discrete", True
        # Enough for every category to have a trial.
        count = many = max(box.dimension, int(box.width[view.categorical].max(initial=0))) + 1
        centre = middle if centre is None else centre
        while True:
            record, spent = view.rank, len(view.loop.archive.trials)
            opening = walker.scatter(centre, spread, count, first or count == many)
            if (yield from view.stage("design", reason, opening)) != "evaluated":
                view.loop.stop = Stop.EXHAUSTED
                return "no point is left"
            if first and view.best is not None:
                walker.adopt(view.best)
            yield from self._settle(min(_OPENING, spread / 2), record)
            yield from self._claim()
            if (polish := self._polishing) is not None and not view.rank < record:
                turn = (len(view.loop.archive.trials) - spent) * self._rest.mean()
                reason = "the walks find nothing better, so the continuous search goes on"
                yield from self._polish(polish, reason, turn, False)
                yield from self._claim()
            first, walker.locked = False, False
            if view.best is None or rng.random() >= 0.7:
                centre, spread, count = middle, 2.0, many
                reason = "a new walk from anywhere, to look for another basin"
                continue
            centre, spread, count = view.x.copy(), rng.uniform(0.3, 1.0), 2
            reason = "a new walk, to look for a better minimum beside the best"
            if view.categorical.any() and rng.random() < 0.7:
                i = rng.choice(np.flatnonzero(view.categorical))
                tried = view.points(view.trials[-2000:])[:, i].astype(int)
                centre[i], walker.locked = (
                    np.bincount(tried, None, int(box.upper[i]) + 1).argmin(),
                    True,
                )
                reason = "a new walk, in a category that has had few trials"

    def _settle(
        self, radius: float, record: tuple[float, float]
    ) -> Generator[Sequence[Trial], None, None]:
        """Walk and polish in turn, until the discrete values stay as they are."""
        view, walker, rest, polish = self._view, self._walker, self._rest, None
        reason = "a model of the values picks each move"
        while True:
            precise = None if self._polishing is None else self._polishing.x
            yield from view.stage("lattice-walk", reason, walker.descend(radius, precise))
            if (trial := walker.trial) is None:
                return
            if not rest.any() or (polish is not None and polish.holds(walker.x)):
                return
            known = self._polishing is not None and self._polishing.holds(walker.x)
            if (known and not trial.rank[:2] < record) or not walker.is_near(record):
                return
            polish = _Polish(view, trial, _POLISHING * walker.reach[rest])
            reason = "the discrete values are held, to find the others precisely"
            yield from self._polish(polish, reason, _TURN * (rest.sum() + 2), True)
            if (found := polish.view.best) is not view.best:
                walker.sternness *= 4 if found is not None and found.violation else 1
                return
            self._polishing = polish
            reason, radius = "the precise values may favour other discrete ones", radius / 2

    def _claim(self) -> Generator[Sequence[Trial], None, None]:
        """If the best point has converged, say so, and go on from any that refutes it."""
        view, walker = self._view, self._walker
        while (best := view.best) is not None and best is not self._claimed:
            polish = self._polishing
            precise = polish is not None and polish.view.claimed and polish.view.best is best
            stands = walker.trial is not None and walker.trial.rank[:2] <= view.rank
            if not (precise if self._rest.any() else stands):
                return
            self._claimed = best
            if (yield from self._refuted()):
                walker.adopt(view.best or best)
                self._polishing = None
                yield from self._settle(_POLISHING, (np.inf, np.inf))

    def _refuted(self) -> Generator[Sequence[Trial], None, bool]:
        """Claim a minimum. As `tol` stops there, each discrete neighbour first gets a search."""
        view, best, rest, d = self._view, self._view.best, self._rest, len(self._rest)
        for i in (
            np.flatnonzero(view.discrete).tolist() if view.loop.brief.tol and rest.any() else ()
        ):
            count, x = int(view.box.width[i]) if view.categorical[i] else 1, view.x
            shifts = np.outer(np.arange(-count, count + 1.0), np.eye(1, d, i))
            for point in np.unique(view.snap(x + 0 * shifts, shifts), axis=0):
                if view.best is best and point[i] != x[i]:
                    reason = "other discrete values may do better with other continuous ones"
                    yield from view.stage("continuous-search", reason, self._beside(point))
        return view.best is not best or (yield from view.refuted())

    def _beside(self, point: Floats) -> Task:
        yield (trials := self._view.submit(point))
        polish = _Polish(self._view, trials[0], _OPENING / 2 * self._walker.reach[self._rest])
        return (yield from polish.search(_GLANCE * (self._rest.sum() + 2), True))

    def _polish(self, polish: "_Polish", reason: str, count: float, first: bool) -> Task:
        view, before = self._view, polish.view.best
        self._walker.look()
        outcome = yield from view.stage("continuous-search", reason, polish.search(count, first))
        self._walker.skip()  # Its other points would crowd a model of the lattice.
        if (best := polish.view.best) is not None and best is not before:
            self._walker.adopt(best)
        return outcome


class _Polish:
    """A search of the continuous coordinates from a trial. It can be continued."""

    def __init__(self, view: View, trial: Trial, step: Floats) -> None:
        self.x, self._held = view.inward(trial.x), view.discrete
        self.view = view.part(view.space.holding(trial.x, view.space.discrete), [trial], False)
        start = Start(self.view.x, step=np.minimum(step, self.view.box.width))
        self._task: Task | None = Rule(self.view, view.loop.budget, start).search()

    def holds(self, x: Floats) -> bool:
        return bool((x == self.x)[self._held].all())

    def search(self, count: float, first: bool) -> Task:
        """Spend about `count` evaluations or, the `first` time, fewer if it converges or idles."""
        view, slack = self.view, self.view.loop.width**0.5
        last, mark, since = view.count + count * slack, view.best, view.count
        while view.count < last and self._task is not None:
            if (waiting := next(self._task, None)) is None:
                self._task = None
            else:
                yield waiting
            if view.best is not mark:
                mark, since = view.best, view.count
            if first and view.claimed:
                return "the continuous coordinates are precise"
            if first and view.count - since >= _IDLE * (view.box.dimension + 2) * slack:
                return "it finds nothing better"
        return "its turn is over"
