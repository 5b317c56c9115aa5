"""A search that begins where earlier problems were solved, and falls back if this one differs."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from optscout.arrays import Floats
from optscout.auto.loop import Task
from optscout.auto.prior.sites import Site
from optscout.auto.rule import ROUGH, SLOW, Follower, Rule
from optscout.auto.view import View
from optscout.optimizers.base import CONVERGED, SETTLED, Search, Start
from optscout.optimizers.local.axes import HUGE
from optscout.optimizers.local.trust_region.run import TrustRegionRun

REVISION = 2
UNLIKE = "this problem is unlike the earlier ones"

# Few are tuned, but all checked on the development families. Lengths count in steps from a
# basin's centre to a typical earlier solution.
_DIFFERENCE, _FIRST_STEP, _FARTHEST, _RADIUS = 0.2, 3.0, 8.0, 0.5
_PATIENCE, _LONGEST_DESCENT = 4.0, 40  # A roughness, and evaluations per dimension.
_CANDIDATES, _MOST_BASINS = 4, 4  # Earlier solutions to try per dimension, and basins to descend.
_MARGIN, _REGIONAL_SHARE = 2.0, 0.5  # In deviations of the solutions, and of the budget.


class PriorRun:
    def __init__(self, sites: list[Site], view: View) -> None:
        self._sites, self._view, self._box, self._budget = sites, view, view.box, view.loop.left

    def search(self) -> Task:
        view = self._view
        yield from view.start()
        given, reason = list(view.trials), "the policy says that earlier problems were solved here"
        tried: list[tuple[float, Floats, Site]] = []
        yield from view.run("earlier-solutions", reason, self._try(tried))
        if view.value < tried[0][0]:  # The user's start is better.
            tried[0] = view.value, view.x, tried[0][2]
        outcomes: list[str] = []
        for value, x, site in tried[:_MOST_BASINS]:
            if set(outcomes[:1]) <= {CONVERGED} and (found := site.frame(self._box)) is not None:
                reason = "the earlier problems' curvature shows the way"
                descent = self._descend(x, value, *found)
                outcomes.append((yield from view.stage("learned-descent", reason, descent)))
                if outcomes[-1] == CONVERGED and view.lowest <= view.value:
                    yield from view.refuted()
        outcome = UNLIKE if view.best is None else outcomes[0] if outcomes else ""
        if outcome != UNLIKE and (outcome != CONVERGED or len(tried) > 1 or tried[0][2].rugged):
            outcome = yield from self._regional(outcome)
        why = UNLIKE if outcome == UNLIKE else "the policy has no more to offer"
        usual = Rule(view.part(view.space, given, True), self._budget).search()
        return (yield from self._apart(f"{why}, so the usual search runs", usual))

    def _try(self, tried: list[tuple[float, Floats, Site]]) -> Search:
        """Fill `tried` with each basin's best point, the best first.

        Where no curvature ties the solutions together, each may lie in a basin of its own.
        """
        box, sites = self._box, self._sites
        candidates = [(site.centre, site) for site in sites]
        loose = [s for s in sites if s.curvature is None and len(s.solutions) > 1]
        candidates += [(x, site) for site in loose for x in site.solutions]
        candidates = candidates[: _CANDIDATES * box.dimension + 1]
        points = np.clip([x for x, _ in candidates], box.lower, box.upper)
        values = yield points
        for i in values.argsort(kind="stable"):
            if all(site is not candidates[i][1] for *_, site in tried):
                tried.append((float(values[i]), points[i], candidates[i][1]))
        return "evaluated"

    def _descend(self, x: Floats, value: float, frame: Floats, rise: float) -> Task:
        """A gradient, Newton's step with the learned Hessian, and a trust region from there."""
        view, box, record = self._view, self._box, self._view.value
        if not abs(value) < HUGE:
            return UNLIKE
        ahead, back = (x + sign * _DIFFERENCE * frame for sign in (1, -1))
        cuts = [np.abs((self._inside(p) - p) / box.width).max(axis=1) for p in (ahead, back)]
        signs = np.where(cuts[0] <= cuts[1], 1.0, -1.0)
        points = self._inside(x + _DIFFERENCE * signs[:, None] * frame)
        yield (trials := view.submit(points))
        values = np.array([view.merit(trial) for trial in trials])
        if not (np.abs(values) < HUGE).all():
            return UNLIKE
        g = signs * ((values - value) / (2 * rise * _DIFFERENCE) - _DIFFERENCE / 2)
        distance = math.hypot(*g) + 1e-100
        length = min(distance, _FIRST_STEP)
        step = self._inside(x - length * g / distance @ frame)
        yield (trials := view.submit(step))
        reached = min(view.merit(trials[0]), HUGE)
        # The parabola along that step tells the distance, whatever the scale of the values.
        bend = (reached - value) / (2 * rise) + distance * length
        distance = distance * length**2 / (2 * bend) if bend > 0 else math.inf
        if distance > _FARTHEST:
            return UNLIKE
        points, values = np.vstack([x, points, step]), np.array([value, *values, reached])
        radius = _RADIUS * max(distance, _DIFFERENCE)
        run, path = TrustRegionRun.among(box, points, values, radius * frame), list[float]()
        inverse = np.linalg.pinv(frame / (scale := np.abs(frame).max(axis=0))) / scale[:, None]

        def judge() -> str:
            path.append(run.value)
            window = (len(x) + 2) * view.loop.width
            if math.hypot(*(run.x - x) @ inverse) > _FARTHEST:
                return UNLIKE
            if len(path) > window and path[-window] - run.value < 0.1 * (run.value - record):
                return SETTLED
            if len(path) > _LONGEST_DESCENT * len(x):
                return SLOW
            return ROUGH if run.roughness >= _PATIENCE else ""

        outcome = yield from Follower(view, run, False).descend(judge)
        view.lowest = run.value
        return outcome

    def _regional(self, descent: str) -> Task:
        """The usual rule in the earlier solutions' region, from where a `descent` has ended so."""
        view, box, whole = self._view, self._box, Site.joined(self._sites)
        spread = whole.spread(box)
        lower = self._inside(np.minimum(whole.solutions.min(axis=0), view.x) - _MARGIN * spread)
        upper = self._inside(np.maximum(whole.solutions.max(axis=0), view.x) + _MARGIN * spread)
        low, high = view.outward(np.array([lower, upper]))
        region = view.part(replace(view.space, lower=low, upper=high, hard=True), view.trials, True)
        budget, edge = round(_REGIONAL_SHARE * self._budget), 0.01 * (upper - lower)
        rule = Rule(region, budget, Start(view.x, step=np.minimum(spread, region.box.width)))
        rule.smooth, ended = descent == CONVERGED, descent in (CONVERGED, ROUGH, SLOW)

        def judge() -> str:
            pressed = ((view.x < lower + edge) & (lower > box.lower)).any()
            pressed |= ((view.x > upper - edge) & (upper < box.upper)).any()
            return UNLIKE if pressed else "its share is spent" if region.count >= budget else ""

        task = rule.restart() if ended or whole.rugged else rule.search()
        return (
            yield from self._apart("it searches the region of the earlier solutions", task, judge)
        )

    def _apart(self, reason: str, task: Task, judge: Callable[[], str] = lambda: "") -> Task:
        """Run a search until `judge` ends it, and put `reason` before that of its first stage."""
        stages = self._view.loop.stages
        first = len(stages)
        while not (outcome := judge()) and (waiting := next(task, None)) is not None:
            if reason and len(stages) > first:
                stages[first].reason, reason = f"{reason}; {stages[first].reason}", ""
            yield waiting
        if len(stages) > first:
            self._view.loop.close(outcome)
        return outcome

    def _inside(self, points: Floats) -> Floats:
        return np.asarray(np.clip(points, self._box.lower, self._box.upper))
