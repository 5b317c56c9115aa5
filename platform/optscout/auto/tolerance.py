"""`tol`: ends any method's search once it has converged, and a test has borne that out."""

import math
from collections.abc import Generator, Sequence

import numpy as np

from optscout.arrays import Floats
from optscout.auto.follower import Follower
from optscout.auto.loop import Loop, Stop, Task
from optscout.auto.view import View
from optscout.core.archive import Trial
from optscout.optimizers.local.axes import HUGE
from optscout.optimizers.local.trust_region.run import MOST_FOR_A_TRUST_REGION

_LEAST_SIZE = 0.01  # Of the range explored: the size of a coordinate that converges to 0.
_LENGTHENING = 100.0


def until_converged(view: View, task: Task, tol: float, huddles: bool) -> Task:
    """Test the best point whenever a descent claims it or, with `huddles`, the points crowd it."""
    loop, huddle, cursor = view.loop, _Huddle(view.box.width, tol), 0
    try:
        while True:
            yield next(task)
            news, cursor = view.trials[cursor:], len(view.trials)
            for trial in news if huddles else ():
                huddle.add(view.inward(trial.x), view.merit(trial))
            claimed, view.claimed = view.claimed, False
            if view.best is None or not (claimed or huddle.is_settled()):
                continue
            stage, descending = loop.stage, view.descending
            test = _test(loop, tol, claimed or descending)
            if (
                yield from view.stage("convergence-test", "it bears `tol` out", test)
            ) == "converged":
                loop.stop = Stop.TOL
                yield []  # It goes on only if a point that was still under way proves better.
            loop.stage, view.descending, cursor = stage, descending, len(view.trials)
            loop.stages[stage].outcome *= claimed
            huddle.doubt()
    except StopIteration as end:
        return str(end.value)
    finally:
        task.close()


def _test(loop: Loop, tol: float, descended: bool) -> Task:
    """Steps along each axis and, unless a descent has just been there, a trust region.

    Only that can follow a valley or a constraint, where a method may have stalled.
    """
    ranking, space = loop.archive.ranking, loop.brief.space
    continuous = int((space.free & ~space.discrete).sum())
    for _ in range(3):
        best = ranking.lowest
        assert best is not None
        steps, resolution, held = yield from _poll(loop, best, tol)
        if 0 < continuous <= MOST_FOR_A_TRUST_REGION and not descended and abs(best.value) < HUGE:
            descended, held = True, held and not best.violation
            yield from _descend(loop, steps)
        found = ranking.lowest
        assert found is not None
        if held and not found.violation and (np.abs(found.x - best.x) <= steps / 2).all():
            loop.floor = found.value - max(resolution, tol * abs(found.value))
            return "converged"
        if held and not found.violation and found.value >= best.value - resolution:
            return "converged"
        if found is best or not (descended is True and found.x.tobytes() != best.key):
            break
    return "it has not converged"


def _poll(
    loop: Loop, best: Trial, tol: float
) -> Generator[Sequence[Trial], None, tuple[Floats, float, bool]]:
    """Step both ways along each axis: to the next discrete value, or by √tol of the coordinate.

    A step that shows no change is lengthened. Returns the steps, the least change that counts, and
    whether the function changed and no step gained.
    """
    space, x, d = loop.brief.space, best.x, len(best.x)
    width, rounding = (
        space.upper - space.lower,
        4 * loop.archive.precision.epsilon * abs(best.value),
    )
    steps = math.sqrt(tol) * np.minimum(np.where(x == 0, np.abs(x).max() or 1e-4, np.abs(x)), width)
    steps = np.maximum(steps, 100 * np.spacing(np.abs(x))) * ~space.discrete
    longest = np.minimum(width, 1e3 * np.maximum(np.abs(x), 1))
    todo, resolution, changed = np.flatnonzero(space.free), None, False
    while len(todo):
        groups = []
        for i in todo.tolist():
            shifts = np.arange(-width[i], width[i] + 1) if i in space.choices else np.array([-1, 1])
            moves = np.outer(shifts, np.eye(1, d, i))
            points = space.snap(x + moves * steps, moves)
            points = np.array([space.nearest(each) for each in points])
            groups.append([trial for trial in loop.submit(points) if trial is not best])
        yield [trial for group in groups for trial in group]
        # A step that fails or is infeasible shows a change, and is no gain.
        rises = [[t.value - best.value if t.rank[0] == 0 else math.inf for t in g] for g in groups]
        least = np.array([min(each, default=math.inf) for each in rises])
        most = np.array([max(each, default=math.inf) for each in rises])
        if resolution is None:
            # A coordinate near 0 has no size of its own, so it is held to what the others resolve.
            passed = least[(least > rounding) & (least < math.inf) & ~space.discrete[todo]]
            resolution = max(rounding, tol * passed.min()) if len(passed) else rounding
        if (gains := least < -resolution * ~space.discrete[todo]).any():
            towards_zero = np.isin(np.arange(d), todo[gains]) & ~space.discrete
            yield loop.submit(space.nearest(np.where(towards_zero, 0.0, x))[None])
            return steps, resolution, False
        changed |= bool((most > resolution).any())
        todo = todo[(most <= resolution) & (steps[todo] < longest[todo]) & ~space.discrete[todo]]
        steps[todo] = np.minimum(steps[todo] * _LENGTHENING, longest[todo])
    return steps, resolution or rounding, changed


def _descend(loop: Loop, steps: Floats) -> Task:
    """From the best point, until it converges or has stayed within `steps` for a while."""
    space, best = loop.brief.space, loop.archive.ranking.lowest
    assert best is not None
    known = [trial for trial in loop.archive.trials[-200:] if trial.told]
    view = View(loop).part(space.holding(best.x, space.discrete), known, False)
    ends = view.inward(space.snap(best.x + np.outer([-1, 1], steps)))
    frame = np.diag(np.minimum(2 * (ends[1] - ends[0]), view.box.width))
    follower = Follower.at(view, best, frame, [best, *view.trials])
    follower.run.probe()
    mark, since, d = best.x, view.count, view.box.dimension

    def judge() -> str:
        nonlocal mark, since
        if (np.abs(view.outward(follower.run.x[None], False)[0] - mark) > steps / 2).any():
            mark, since = view.outward(follower.run.x[None], False)[0], view.count
        patience = (d + 4) * (1 + 2 * (not follower.run.feasible))
        return "it stays" if view.count - since > patience or view.count > 100 * d else ""

    return (yield from follower.descend(judge))


class _Huddle:
    """The evaluations since the best one last moved by more than the tolerance.

    A point is near the best if it agrees with it to `tol`, or if their values do and the points
    agree to √tol, as is the case round a smooth minimum. Finite differences are near too, so the
    search must also have had time to act on them. A line search is, so all coordinates must vary.
    """

    def __init__(self, width: Floats, tol: float) -> None:
        self._width, self._tol, self._floor, d = width, tol, _LEAST_SIZE, len(width)
        self._least, self._most = np.full(d, math.inf), np.full(d, -math.inf)
        self._move_to(np.full(d, math.nan), math.inf)

    def add(self, x: Floats, value: float) -> None:
        self._least, self._most = np.minimum(self._least, x), np.maximum(self._most, x)
        size = np.maximum(np.abs(self._x), self._floor * (self._most - self._least))
        distance = (np.abs(x - self._x) / np.clip(size, 1e-300, self._width)).max()
        level = abs(value - self._value) <= self._tol * abs(self._value)
        self._since += 1
        if value < math.inf and distance <= (math.sqrt(self._tol) if level else self._tol):
            self._near += 1
            self._varied |= x != self._x
        elif value < self._value:
            self._move_to(x.copy(), value)

    def is_settled(self) -> bool:
        d = len(self._x)
        return self._since >= 4 * d + 10 and self._near >= d and bool(self._varied.all())

    def doubt(self) -> None:
        """After a false alarm, count anew, and take small coordinates more at their word."""
        self._floor /= _LENGTHENING
        self._move_to(self._x, self._value)

    def _move_to(self, x: Floats, value: float) -> None:
        self._x, self._value, self._since, self._near = x, value, 0, 0
        self._varied = np.zeros(len(x), dtype=bool)
