"""Any method as a search of the loop, with the user's start, noise and `tol` round it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from optscout.arrays import Floats
from optscout.auto.loop import Loop, Task
from optscout.auto.noisy import NoisySearch
from optscout.auto.tolerance import until_converged
from optscout.auto.view import View
from optscout.core.archive import Trial, key_of
from optscout.core.space import Space
from optscout.optimizers.adapters.adapter import Adapter, in_thread
from optscout.optimizers.base import Optimizer, Resumable, Start
from optscout.problems.objective import Objective, RunEnded
from optscout.problems.outputs import Outputs
from optscout.problems.problem import Box, Problem

_VAST = 1e100
_MARGIN = 1e-9  # Of a constraint's size. A library may end that far outside it.


@runtime_checkable
class Native(Protocol):
    """A method that reads the archive, and knows discrete and endless coordinates."""

    def task(self, view: View) -> Task: ...


@dataclass(frozen=True)
class Method:
    """`optimizer` is a built-in one, or any `optimizer(objective, rng)`."""

    name: str
    optimizer: Any

    def __call__(self, loop: Loop) -> Task:
        brief, native = loop.brief, isinstance(self.optimizer, Native)
        if not brief.space.free.any():
            loop.open("none", "every coordinate is fixed")
            yield loop.submit(brief.space.lower[None])
            while loop.archive.ranking.noisy:
                yield [loop.repeat(brief.space.lower, loop.seed and loop.seed + loop.left, True)]
            return "there is only one point"
        if brief.x0 is not None and key_of(brief.x0) not in loop.archive.at:
            loop.open("x0", "it was given")
            loop.submit(brief.x0[None])
            yield []
            loop.close("evaluated")
        view = View(loop, plain=not native)
        task = self.optimizer.task(view) if native else self._task(view)
        if native and loop.archive.ranking.limits:
            task = _off_plateaus(view, task)
        if loop.archive.ranking.noisy:
            task = NoisySearch(view, task, native).search()
        elif brief.tol:
            huddles = not (native and (any(loop.archive.ranking.limits) or view.discrete.any()))
            task = until_converged(view, task, brief.tol, huddles)
        return (yield from task)

    def _task(self, view: View) -> Task:
        start, optimizer, rng = (yield from view.start()), self.optimizer, view.loop.rng
        limited = view.loop.archive.ranking.limits or view.space.polytope
        if isinstance(optimizer, Adapter) and optimizer.takes_constraints and limited:
            search = in_thread(lambda ask: _Constrained(view, ask).solve(optimizer, rng, start))
        elif isinstance(optimizer, Adapter | Resumable):
            search = optimizer.search(view.box, rng, start)
        else:
            search = in_thread(lambda ask: _Remote(view, ask, start).solve(optimizer, rng))
        return (yield from view.run(self.name, "it was asked for", search))


def _off_plateaus(view: View, task: Task) -> Task:
    """Sample ever more widely while all points miss the constraints alike, as a flag's would."""
    box, loop, d = view.box, view.loop, view.box.dimension

    def flat() -> bool:
        worked = [trial.violation for trial in view.trials[-4 * d - 4 :] if trial.works]
        return len(worked) > d + 1 and 0 < view.rank[0] == max(worked)

    def sample() -> Task:
        x, first = view.x, view.count
        while flat() and (count := view.count - first) < 50 * d:
            reach = np.where(box.width < _VAST, np.inf, (np.abs(x) + 1) * 1.5 ** min(count, 300))
            low, high = np.maximum(box.lower, x - reach), np.minimum(box.upper, x + reach)
            before, _ = view.count, view.submit(view.snap(loop.rng.uniform(low, high)[None]))
            first -= view.count == before
            yield []
        return "the constraints are still flat" if flat() else "a point came closer"

    due = 0
    try:
        while True:
            yield next(task)
            if view.rank[0] and view.count >= due and flat():
                stage = loop.stage
                yield from view.stage("random-search", "the constraints show no way in", sample())
                loop.stage, loop.stages[stage].outcome, due = stage, "", 2 * view.count
    except StopIteration as end:
        return str(end.value)
    finally:
        task.close()


def _trial_of(view: View, ask: Callable[[Floats], Any], z: Floats) -> Trial:
    ask(z)
    return view.loop.archive.at[key_of(view.outward(z[None])[0])]


class _Constrained:
    """The value and the constraints, for a library that takes them apart."""

    def __init__(self, view: View, ask: Callable[[Floats], Any]) -> None:
        self._view, self._ask = view, ask
        self._sizes: Floats | None = None

    def solve(self, adapter: Adapter, rng: np.random.Generator, start: Start | None) -> None:
        view = self._view
        while view.best is None:  # The number of constraints is not known before.
            self._ask(np.minimum(rng.uniform(view.box.lower, view.box.upper), view.box.upper))
        start = replace(start, x=view.x) if start else Start(view.x)
        adapter.constrained(view.box, rng, start, lambda z: self._outputs(z)[0], self._constraints)

    def _outputs(self, z: Floats) -> Floats:
        """The value and nonlinear constraints. Beyond a linear inequality they go on as a line."""
        view, polytope = self._view, self._view.space.polytope
        y = self._at(z)
        if polytope is not None and not view.discrete.any():
            x = polytope.levelled(view.outward(z[None], projected=False)[0])
            if not polytope.holds(x):
                mirrored = view.space.snap(2 * view.space.nearest(x) - x)
                y = 2 * y - self._at(np.clip(view.inward(mirrored), view.box.lower, view.box.upper))
        return y

    def _at(self, z: Floats) -> Floats:
        trial, sizes = _trial_of(self._view, self._ask, z), self._view.loop.archive.ranking.sizes
        return np.append(trial.value, self._view.vectors([trial])[0, max(sizes[0], 1) :])

    def _constraints(self, z: Floats) -> tuple[Floats, Floats]:
        """Inequalities and equalities, each scaled by its size at the first point that worked."""
        view, polytope = self._view, self._view.space.polytope
        count = view.loop.archive.ranking.sizes[1]
        c = self._outputs(z)[1:] if view.loop.archive.ranking.limits else np.empty(0)
        if self._sizes is None and np.isfinite(c).all():
            levels = np.abs(view.vectors(view.trials)[:, len(view.vectors([]).T) - len(c) :])
            sizes = np.nanmax(np.where(levels < 1e200, levels, 0), axis=0, initial=0.0)
            self._sizes = np.where(sizes > 0, sizes, 1.0)
        c = np.clip(
            np.nan_to_num(c / (1 if self._sizes is None else self._sizes), nan=1e3), -1e6, 1e6
        )
        g, h = c[:count] + _MARGIN, c[count:]
        if polytope is not None:
            x = view.outward(z[None], projected=False)[0]
            g = np.append(g, polytope.normals @ x - polytope.limits)
            rows = np.linalg.svd(polytope.levels * polytope.scale, full_matrices=False)
            away = (x - polytope.levelled(x)) / np.where(polytope.involved, polytope.scale, 1)
            h = np.append(h, rows[2][rows[1] > 1e-10] @ away)
        return g, h


class _Remote(Objective):
    """The objective of a user's optimizer or selector, with a penalty for constraints."""

    def __init__(self, view: View, ask: Callable[[Floats], Any], start: Start | None) -> None:
        self._view, self._ask, ranking = view, ask, view.loop.archive.ranking
        box = replace(view.box, start=None if start is None else start.x)
        if view.discrete.any():
            box = replace(
                box, whole=view.space.whole[view.space.free] & ~view.space.log[view.space.free]
            )
        problem = Problem(
            ask,
            box,
            vectorized=ask,
            constraints=self._excess if ranking.limits else None,
            outputs=self._found if view.loop.brief.structured else None,
        )
        # It asks for the start first, which is paid for. Nor does any other known point count.
        super().__init__(problem, view.loop.left + (start is not None))
        self._limit, self.noisy = 10**18, ranking.noisy

    def solve(self, optimizer: Optimizer, rng: np.random.Generator) -> str:
        try:
            returned = optimizer(self, rng)
        except RunEnded:
            returned = None
        return returned if isinstance(returned, str) else "the optimizer has returned"

    def announce(self, optimizer: str, reason: str) -> None:
        self._view.loop.open(optimizer, reason)

    def _found(self, z: Floats) -> Outputs:
        residuals, inequalities, _ = self._view.loop.archive.ranking.sizes
        y = self._view.vectors([_trial_of(self._view, self._ask, z)])[0]
        head, g, h = np.split(y, np.cumsum([max(residuals, 1), inequalities]))
        return Outputs(head[:residuals], g, h)

    def _excess(self, z: Floats) -> Floats:
        found = self._found(z)
        return np.concatenate([found.inequalities, found.equalities, -found.equalities])


def space_of(box: Box) -> Space:
    none = np.zeros(box.dimension, dtype=bool)
    return box.space or Space(
        box.lower, box.upper, none if box.whole is None else box.whole, none, hard=box.hard
    )
