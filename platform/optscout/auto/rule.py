"""What `auto` does in a continuous box: it descends, and then searches ever more widely."""

import math
from collections import deque
from collections.abc import Generator, Sequence

import numpy as np

from optscout.arrays import Floats
from optscout.auto.follower import Follower
from optscout.auto.loop import Task
from optscout.auto.view import StopRule, View
from optscout.core.archive import Trial
from optscout.optimizers.base import CONVERGED, SETTLED, Search, Start
from optscout.optimizers.cma.cma_es import default_population
from optscout.optimizers.cma.folding import Folding, Gaussian
from optscout.optimizers.local import multistart
from optscout.optimizers.local.axes import HUGE, AxisProbes, first_steps, size_of
from optscout.optimizers.local.descent import Descent
from optscout.optimizers.local.quasi_newton import QuasiNewtonRun
from optscout.optimizers.local.separable import brent_step
from optscout.optimizers.local.trust_region.run import MOST_FOR_A_TRUST_REGION, TrustRegionRun
from optscout.optimizers.population.dycors import dycors
from optscout.optimizers.population.l_shade import evolve
from optscout.problems.problem import Box

ROUGH, SLOW = "the function is rough here", "it converges slowly"
_DWINDLING, _RUGGED = "its gains dwindle", "not convex"
_WHY_DESCEND = "a descent is fastest where the function is smooth"

# The dimensions up to which the algebra is affordable: of a full covariance, and of many outputs.
MOST_FOR_A_COVARIANCE, _MOST_WITH_STRUCTURE = 100, 200
# All tuned. Budgets are evaluations per dimension, and a patience is a trust region's roughness.
_PATIENCE, _PATIENCE_WITH_X0 = 2.0, 6.0
_SUCCESSFUL, _MORE_PATIENCE = 0.35, 2.0  # A descent whose steps so often gain may be rougher.
_SMOOTH = 3.0  # The most roughness with which a descent's end counts as a smooth minimum.
_LONGEST_DESCENT, _LONGEST_DIFFERENTIATION = 55, 80
_BOLDER = 3.0  # The first radius with several outputs, in the first steps of a plain descent.
_LINE = np.array([-0.87, -0.51, -0.24, 0.21, 0.57, 0.93])  # In radii, uneven lest a period hide.
_AXIS_PATIENCE, _DIP = 60, 0.2
# The local runs' share of the restarts' evaluations, and that of hops among them if it is rugged.
_LOCAL_SHARE, _RUGGED_SHARE, _STRUCTURED_SHARE, _HOPS = 0.3, 0.6, 0.75, 0.55
_FAVOUR = 3.0  # Multiplies the odds of the kind of restart that last improved the best value.
_MEMORY, _POPULATION, _LOCAL_POPULATION = 1.3, 2.5, 1.5
_CAUTION, _LONG_BUDGET = 1.7, 300  # Wide restarts trust their model less, given such a budget.
_MOST_DOUBLINGS, _WIDE_DEVIATION, _LOCAL_DEVIATION = 8, 0.2, 0.06
# A run's recent gain over its distance from the best value: of a descent, and of a population.
_SETTLED, _OUTCLASSED = 0.02, 0.05
_SAME, _APART = 0.01, 0.02  # Of the region. Closer points would tell a wide model only of ripples.
_TOO_WIDE, _REACH, _WIDENING = 100.0, 3.0, 2.0  # In sizes of x0, and their growth per restart.
_EVOLUTION_BUDGET, _EVOLUTION_BEGINS, _EVOLUTION_SHARE = 400, 0.3, 0.5
_EVOLUTION_POPULATION = 0.01  # Per evaluation that L-SHADE may spend.
_SHORT_BUDGET = 12  # Below it, all goes to the first descent.
_DWINDLE, _NEAR_ZERO = 0.15, 0.05  # Shares of a descent's whole gain, and of its first value.
_DOUBLING_BUDGET = 100  # What must be left for the first doubling. Each later one needs twice that.
_EXPLORATION_SHARE, _LONGEST_EXPLORATION = 0.6, 20
_RAYS, _PART_WAY = 3, 0.35
_GOOD_START = 0.05  # The descent's gain, as a share of the least rise along the rays.
_FROM_AFAR = 0.08  # The first radius after a search of the whole region, as a share of it.
_POLISH = 1e-3  # The first steps from another method's best point, as a share of the region.


class Rule:
    """One run. `start` is what the view knew when it began, if that is trusted.

    Attributes
    ----------
    confirmed : bool
        Whether the best point is known to be a minimum.
    smooth : bool
        Whether the first descent converged as it does on a smooth function.
    """

    def __init__(self, view: View, budget: int, start: Start | None = None) -> None:
        self._view, self._box, self._rng = view, view.box, view.loop.rng
        self._budget, self._start, self._d = budget, start, view.box.dimension
        self._folding, self._restarts, self._doublings = Folding(view.box), 0, 0
        most = _MOST_WITH_STRUCTURE if view.structured else MOST_FOR_A_TRUST_REGION
        self._modelled, self._name = self._d <= most, "trust-region"
        if not self._modelled:
            self._name = "quasi-newton"
        self._structured = view.structured and self._modelled
        self._side: Follower | None = None
        self._side_floor = math.inf, math.inf
        self._origin = math.inf  # The first value.
        self._passed_over: Floats | None = None  # An x0 that the centre has beaten.
        brief, self._hurried = view.loop.brief, budget < _SHORT_BUDGET * self._d
        # Whether to look for the best basin before polishing. `tol` asks for a local minimum.
        self._global = view.space is brief.space and self._modelled
        self._global &= not (view.structured or brief.tol or view.loop.archive.ranking.noisy)
        self.confirmed = self.smooth = self._rugged = False

    def search(self) -> Task:
        first, steps = yield from self._first_point()
        self._origin = first.value
        if self._doubts_x0():
            first, steps = yield from self._against_centre(first, steps)
        if abs(first.value) < HUGE:  # Else the descents' arithmetic would overflow.
            descend = self._first_descent if self._modelled else self._first_gradients
            yield from descend(first, steps)
        return (yield from self.restart())

    def restart(self) -> Task:
        """Share the rest between wide and local runs, in favour of the kind that did best."""
        view, d, leader = self._view, self._d, ""
        spent = {"local": view.count + 1, "wide": view.count + 1}
        share = _STRUCTURED_SHARE if self._structured else _LOCAL_SHARE
        share = _RUGGED_SHARE if self._rugged else share
        evolution_due = self._budget >= _EVOLUTION_BUDGET * d
        if self._passed_over is not None:
            task = self._descent_from(self._passed_over, first_steps(self._passed_over, self._box))
            outcome = yield from view.stage(self._name, "x0 may lie in a better basin", task)
            yield from self._concluded(outcome, view.lowest)
        if not self.smooth and d <= MOST_FOR_A_COVARIANCE:
            yield from self._widen()
            spent["wide"] = view.count
        while True:
            before, record = view.count, view.rank
            odds = share / (1 - share) * {"local": _FAVOUR, "wide": 1 / _FAVOUR}.get(leader, 1)
            why = f"; {leader} runs have done best, and get more" if leader else ""
            if evolution_due and before >= _EVOLUTION_BEGINS * self._budget:
                kind, evolution_due = "", False
                yield from self._evolve(_EVOLUTION_SHARE * (self._budget - before))
            elif spent["local"] < odds * spent["wide"] or d > MOST_FOR_A_COVARIANCE:
                kind = "local"
                yield from self._restart_local(why)
            else:
                kind = "wide"
                yield from self._restart_wide(why)
            if kind != "local" and (self._structured or not kind) and _gained(view.rank, record):
                yield from self._polish(_POLISH * self._region().width)
            if view.count == before and view.loop.vary() is None:
                return "no point is left"
            if kind:
                spent[kind] += max(view.count - before, 1)
            yield []
            if _gained(view.rank, record):
                leader, self.confirmed = kind, False
            elif view.lowest <= record[1] + 1e-9 * abs(record[1]):
                self.confirmed = True

    def spare(self) -> None:
        """While the search waits, a trust region descends from the best point."""
        view, best = self._view, self._view.best
        if best is None or not self._modelled or not abs(best.value) < HUGE:
            return
        if self._side is None and _gained(view.rank, self._side_floor, 1e-6):
            recent = view.trials[-200:]
            good = view.points(sorted(recent, key=lambda trial: trial.rank)[: 2 * self._d + 2])
            steps = np.sqrt(np.square(good - view.x).mean(axis=0))
            steps = np.maximum(steps, 0.1 * multistart.opening_steps(self._box, self._start))
            self._side = Follower.at(view, best, np.diag(steps), recent)
            self._side.run.probe()
        count = len(view.loop.archive.trials)
        for _ in range(4 * self._d):
            if self._side is None or len(view.loop.archive.trials) > count:
                break
            if self._side.run.roughness > _PATIENCE_WITH_X0 or not self._side.propose():
                self._side, self._side_floor = None, view.rank  # Until a better point is found.

    def _doubts_x0(self) -> bool:
        """Whether `x0` is all that is known, in a box that is not far too wide for it."""
        view, start = self._view, self._start
        if start is None or start.step is not None or len(view.loop.archive.trials) > 1:
            return False
        return self._global and bool((self._region().width == self._box.width).all())

    def _against_centre(
        self, first: Trial, steps: Floats
    ) -> Generator[Sequence[Trial], None, tuple[Trial, Floats]]:
        """Begin as if there were no `x0` if the centre is better. `x0` then has its turn later."""
        view = self._view
        view.loop.open("centre", "x0 may be no better than chance")
        yield (trials := view.submit(multistart.near_centre(self._box, self._rng)))
        if view.best is not trials[0]:
            view.loop.close("x0 is better")
            return first, steps
        view.loop.close("the centre is better")
        self._passed_over, self._start = view.inward(first.x), None
        return trials[0], multistart.opening_steps(self._box, None)

    def _first_gradients(self, first: Trial, steps: Floats) -> Task:
        view, box = self._view, self._box
        if self._budget < 3 * self._d:
            probes = AxisProbes(box, view.inward(first.x), view.merit(first), steps)
            why = "the budget is too small for gradients"
            yield from view.run("axis-probes", why, probes.search(view.loop.width > 1))
        search = QuasiNewtonRun(box, view.x, view.value, steps).search(self._rng)
        outcome = yield from view.run(self._name, _WHY_DESCEND, search)
        self.smooth = outcome == CONVERGED
        return (yield from self._concluded(outcome, view.lowest))

    def _first_descent(self, first: Trial, steps: Floats) -> Task:
        """A trust region. Once its gains dwindle, it pauses for a look at the whole region."""
        view, box, x = self._view, self._box, self._view.inward(first.x)
        if (frame := view.frame) is None:
            frame = multistart.known_frame(box, Start(x, *view.recent()), steps)
        if self._structured or (frame is not None and (view.count < 2 or frame is view.frame)):
            frame = np.diag(self._bolder(steps)) if frame is None else frame
            follower = Follower.at(view, first, frame, view.trials[-600:])
            follower.run.probe()
        else:
            frame = yield from self._probe_axes(x, first.value, steps)
            if self._side is not None and len(self._side.run.frame):
                frame = self._side.run.frame
            follower = Follower.at(view, view.best or first, frame, view.trials[-600:])
        pauses = self._global and not self._hurried
        outcome = yield from self._follow(follower, _WHY_DESCEND, pauses)
        if pauses:
            yield from self._look_around()
            if self._rugged and view.best is not None and view.value < follower.run.value:
                frame = np.diag(_FROM_AFAR * self._region().width)
                follower = Follower.at(view, view.best, frame, view.trials[-600:])
                outcome = yield from self._follow(follower, "it descends from the new best point")
            elif outcome == _DWINDLING:
                outcome = yield from self._follow(follower, "no better basin has shown")
        # A line search would leave all workers but one idle.
        if (
            outcome in (ROUGH, SLOW)
            and view.loop.width == 1
            and not (self._structured or self._rugged)
        ):
            return (yield from self._differentiate(follower.run.frame))
        return outcome

    def _follow(self, follower: Follower, reason: str, pauses: bool = False) -> Task:
        """Descend until it turns rough or slow, or if it `pauses`, until its gains dwindle."""
        view, run, d = self._view, follower.run, self._d
        patience = _PATIENCE_WITH_X0 if self._start or self._rugged else _PATIENCE
        mark, since, self._side = view.rank, view.count, None
        path = deque[float](maxlen=d + 6 + 2 * (view.loop.width - 1))

        def judge() -> str:
            nonlocal mark, since
            path.append(run.value)
            if pauses and len(path) == path.maxlen and _dwindles(self._origin, path):
                return _DWINDLING
            if self._structured and _gained(view.rank, mark, 1e-6):
                mark, since = view.rank, view.count
            if not self._structured and run.roughness > patience + _MORE_PATIENCE * (
                run.success > _SUCCESSFUL
            ):
                return ROUGH
            return SLOW if view.count - since > _LONGEST_DESCENT * d * view.loop.width**0.5 else ""

        outcome = yield from view.stage(self._name, reason, follower.descend(judge))
        self.smooth = outcome != SLOW if self._structured else outcome == CONVERGED
        self.smooth &= self._structured or run.roughness < _SMOOTH
        self.confirmed = False
        return (yield from self._concluded(outcome, run.value))

    def _look_around(self) -> Generator[Sequence[Trial], None, None]:
        view = self._view
        reason = "where the function is not convex, other basins may be better"
        test = self._test_convexity(view.x, view.value)
        self._rugged = (yield from view.run("convexity-test", reason, test)) == _RUGGED
        if self._rugged:
            reason = "the function is not convex, so it looks for a better basin before polishing"
            yield from view.run("dycors", reason, self._explore())

    def _test_convexity(self, x: Floats, value: float) -> Search:
        """Whether the values on rays from `x` rise, and stay below their chords."""
        region, least = self._region(), math.inf
        for ray in range(_RAYS):
            far = region.lower + region.width * self._rng.uniform(0.05, 0.95, self._d)
            middle, end = (yield np.array([x + _PART_WAY * (far - x), far])) - value
            least = min(least, middle, end)
            if self._origin - value < _GOOD_START * least < math.inf:
                return "the start was far better than chance"
            if end < math.inf and not 0 < middle <= 1.03 * _PART_WAY * end:
                return _RUGGED
            if ray and middle < _PART_WAY**1.5 * end < math.inf:
                break
        return "convex"

    def _explore(self) -> Search:
        """DYCORS from the centre and some random points. The descent's end would hold it back."""
        view, region, d = self._view, self._region(), self._d
        evaluations = min(_EXPLORATION_SHARE * view.loop.left, _LONGEST_EXPLORATION * d)
        points = region.lower + region.width * self._rng.uniform(0.1, 0.9, (d, d))
        points[0] = multistart.near_centre(region, self._rng)
        values = yield points
        return (
            yield from dycors(region, self._rng, points, values, evaluations - d, view.loop.width)
        )

    def _first_point(self) -> Generator[Sequence[Trial], None, tuple[Trial, Floats]]:
        """A trial that works, and the first steps from it."""
        view, box, loop, x = self._view, self._box, self._view.loop, self._view.origin
        start = self._start or (None if x is None else Start(x, step=view.step))
        steps, first = multistart.opening_steps(box, start), None
        if start is None and not view.trials:
            loop.open("first-point", "there is no x0, so it begins near the centre")
            first = view.submit(multistart.near_centre(box, self._rng))[0]
            yield []
            loop.close("evaluated")
        elif self._start is None and len(loop.archive.trials) == 1 and not loop.archive.told:
            first = loop.archive.trials[0]
        if first is not None:
            if not first.told and self._modelled:  # More is wanted, and the probes need no value.
                x, linear = view.inward(first.x), view.planes
                loop.open("axis-probes", "they show each coordinate's slope and scale")
                if self._structured:
                    frame = np.diag(self._bolder(steps))
                    points = TrustRegionRun(box, x, np.zeros(1), frame, linear=linear).probe()
                else:
                    points = list(AxisProbes(box, x, 0.0, steps).stencil())
                view.submit(np.array(points).reshape(-1, self._d))
            yield [first]
        elif self._start is None:
            start = yield from view.start()
            if x is None and loop.archive.ranking.noisy:  # A sampled point's size is no scale.
                start = None
            steps = multistart.opening_steps(box, start)
        self._start = start
        while view.best is None:
            yield from view.run("random-search", "no evaluation has worked", self._sample(steps))
            steps = multistart.WIDE_STEP * self._region().width
        return first if first and first.works else view.best, steps

    def _bolder(self, steps: Floats) -> Floats:
        return np.minimum(_BOLDER * steps, 2 * multistart.WIDE_STEP * self._box.width)

    def _probe_axes(
        self, x: Floats, value: float, steps: Floats
    ) -> Generator[Sequence[Trial], None, Floats]:
        """Look along each axis, solve a separable function, and return a trust region's frame."""
        view, probes = self._view, AxisProbes(self._box, x, value, steps)
        reason = "it shows each coordinate's scale, and descends meanwhile"
        yield from view.run("axis-probes", reason, probes.search(view.loop.width > 1))
        reason = "a separable function is solved fastest one axis at a time"
        if (
            not self._hurried
            and (yield from view.run("separability-test", reason, probes.test_separability()))
            == "separable"
        ):
            axes = brent_step(self._box, view.x, view.value, _AXIS_PATIENCE, _DIP, self._region())
            yield from view.run("brent-step", "the function is separable", axes)
            self._global = False  # That has searched the whole region.
        return np.diag(probes.steps())

    def _concluded(self, outcome: str, value: float) -> Task:
        """Take note of how a descent ended, at `value`. If `tol` doubts a minimum, it goes on."""
        view = self._view
        if outcome == CONVERGED and value <= view.value + 1e-6 * abs(view.value):
            self.confirmed = True
            while outcome == CONVERGED and (yield from view.refuted()):
                task = self._descent_from(view.x, first_steps(view.x, self._box) / 10)
                outcome = yield from view.stage(self._name, "a step aside still gains", task)
        return outcome

    def _polish(self, steps: Floats) -> Task:
        view, reason = self._view, "it polishes the new best point"
        outcome = yield from view.stage(self._name, reason, self._descent_from(view.x, steps))
        return (yield from self._concluded(outcome, view.lowest))

    def _differentiate(self, frame: Floats) -> Task:
        """Go on from the trust region by finite differences, which are too short to span a kink."""
        view, reason = self._view, "gradients are of no use among ripples or in noise"
        test = self._test_for_ripples(view.x, view.value, frame)
        if (yield from view.run("ripple-test", reason, test)) == "rippled":
            return "rippled"
        search = Descent(self._folding, view.x, view.value, frame).search()
        reason = "gradients can follow kinks and narrow valleys that defy a quadratic"
        most = view.count + _LONGEST_DIFFERENTIATION * self._d
        outcome = yield from view.run(
            "descent", reason, search, lambda *_: SLOW if view.count > most else ""
        )
        return (yield from self._concluded(outcome, view.value))

    def _widen(self) -> Task:
        """The first wide run, from the best point, which learns from the evaluations so far."""
        view, record = self._view, self._view.rank
        known = Start(view.x, *_spread_out(*view.recent(), self._region()))
        size = round(_POPULATION * default_population(self._d))
        reason = "the descent met kinks, ripples, noise or a plateau, which a population sees past"
        outcome = yield from self._gp_run(
            reason, self._gaussian(view.x, _WIDE_DEVIATION), size, known
        )
        if self._structured and _gained(view.rank, record):
            yield from self._polish(_POLISH * self._region().width)
        return outcome

    def _restart_wide(self, why: str) -> Task:
        self._restarts += 1
        affordable = self._view.loop.left >= _DOUBLING_BUDGET * 2**self._doublings * self._d
        self._doublings = min(self._doublings + affordable, _MOST_DOUBLINGS)
        size = round(_POPULATION * default_population(self._d)) * 2**self._doublings
        begin = self._gaussian(self._centre(self._rng.random() < 0.5), _WIDE_DEVIATION)
        reason = f"a wide run, whose population of {size} sees past local minima{why}"
        caution = _CAUTION if self._budget >= _LONG_BUDGET * self._d else 1.0
        return self._gp_run(reason, begin, size, caution=caution)

    def _restart_local(self, why: str) -> Task:
        view, rng, region, d = self._view, self._rng, self._region(), self._d
        self._restarts += 1
        if self._rugged and self._budget >= _LONG_BUDGET * d and rng.random() < _HOPS:
            reason = f"a local run, from the best point with a few coordinates drawn anew{why}"
            task = self._descent_from(self._hop(), _FROM_AFAR * region.width)
            outcome = yield from view.stage(self._name, reason, task)
            return (yield from self._concluded(outcome, view.lowest))
        beside = rng.random() < 0.5
        share = _WIDE_DEVIATION * 10 ** rng.uniform(-1.5, 0) if beside else _LOCAL_DEVIATION
        centre = self._centre(beside)
        where = "a better minimum beside the best" if beside else "another basin"
        reason = f"a local run, to look for {where}{why}"
        steps = np.minimum(1.5 * share, multistart.WIDE_STEP) * region.width
        if self.smooth or self._structured:
            moved = share * region.width * rng.standard_normal(d)
            task = self._descent_from(
                self._folding.fold(self._folding.unfold(centre) + moved), steps
            )
            outcome = yield from view.stage(self._name, reason, task)
            return (yield from self._concluded(outcome, view.lowest))
        if d <= MOST_FOR_A_COVARIANCE:
            size = round(_LOCAL_POPULATION * default_population(d))
            return (yield from self._gp_run(reason, self._gaussian(centre, share), size))
        probes = AxisProbes(self._box, view.x, view.value, steps * 10 ** rng.uniform(-3, 0.5))
        reason = f"there are too many coordinates for a model, and gradients mislead{why}"
        return (yield from view.run("axis-probes", reason, probes.search(view.loop.width > 1)))

    def _hop(self) -> Floats:
        """The best point with a few coordinates drawn anew: neighbours, which often go together."""
        x, region, rng = self._view.x.copy(), self._region(), self._rng
        count = min(int(rng.integers(1, 4)), self._d)
        moved = (rng.integers(self._d) + np.arange(count)) % self._d
        x[moved] = (region.lower + region.width * rng.uniform(0.02, 0.98, self._d))[moved]
        return x

    def _evolve(self, evaluations: float) -> Task:
        least = max(4 * self._view.loop.width, 20)
        members = min(max(round(_EVOLUTION_POPULATION * evaluations), least), 1000)
        reason = "the budget is long, and differences of points suit many rugged functions"
        search = evolve(self._region(), self._rng, None, members, evaluations)
        return self._view.run("l-shade", reason, search)

    def _sample(self, steps: Floats) -> Search:
        """Ever farther from a start that failed, since simulations often fail at one place only."""
        box, width = self._box, self._view.loop.width
        for widening in range(0 if self._start is None else 12):
            assert self._start is not None
            moved = 1.5**widening * steps * self._rng.standard_normal((width, len(steps)))
            if (yield np.clip(self._start.x + moved, box.lower, box.upper)).min() < np.inf:
                return "an evaluation worked"
        self._restarts += 1
        return (yield from until_one_works(self._region(), self._rng, width, 50))

    def _test_for_ripples(self, x: Floats, value: float, frame: Floats) -> Search:
        """Whether the values on a line through `x` fall again after they have risen."""
        direction = self._rng.standard_normal(len(x))
        points = x + np.outer(_LINE, direction / np.linalg.norm(direction) @ frame)
        if self._box.hard:
            points = np.clip(points, self._box.lower, self._box.upper)
        changes = np.diff(np.insert(np.minimum((yield points), HUGE), len(_LINE) // 2, value))
        return "rippled" if (np.maximum.accumulate(changes > 0) & (changes < 0)).any() else "plain"

    def _descent_from(self, x: Floats, steps: Floats) -> Task:
        """A descent that gives up once it settles above the best value. It sets `view.lowest`."""
        view, box, d, width = self._view, self._box, self._d, self._view.loop.width
        record = math.inf if view.rank[0] else view.rank[1]
        yield (trials := view.submit(x))
        first, x, view.lowest = trials[0], view.inward(trials[0].x), math.inf
        if not abs(value := view.merit(first)) < HUGE:
            return "its first evaluation failed"
        run: TrustRegionRun | QuasiNewtonRun
        if not self._modelled:
            run, window = QuasiNewtonRun(box, x, value, steps), 12
        elif self._structured:
            follower = Follower.at(view, first, np.diag(2 * steps), [])
            run, window = follower.run, 4 * d + 10
            run.probe()
        else:
            probes = AxisProbes(box, x, value, steps)
            yield from view.valued(probes.search(width > 1))
            points, values = np.array(probes.points), np.array(probes.values)
            run = TrustRegionRun.among(box, points, values, np.diag(probes.steps()))
            follower, window = Follower(view, run, False), 2 * d + 6
        path, most = deque[float](maxlen=window + 2 * (width - 1)), view.count + 200 * d * width

        known, near = view.x if self._rugged else None, _SAME * self._region().width

        def judge(*_: object) -> str:
            path.append(run.value)
            if len(path) == path.maxlen and max(path) - min(path) < _SETTLED * (run.value - record):
                return SETTLED
            if known is not None and run.value > record and (np.abs(run.x - known) < near).all():
                return "it came back to the best minimum"
            return SLOW if view.count > most else ""

        if isinstance(run, QuasiNewtonRun):
            return (yield from view.valued(run.search(self._rng), judge))
        outcome = yield from follower.descend(judge)
        view.lowest = run.value if run.feasible else math.inf
        return outcome

    def _gp_run(
        self,
        reason: str,
        begin: Gaussian,
        population: int,
        known: Start | None = None,
        caution: float = 1.0,
    ) -> Task:
        from optscout.optimizers.gp.run import GPRun

        view = self._view
        run = GPRun(self._folding, begin, known, population, caution, _MEMORY, view.loop.width)
        outdone, record = _outclassed(view, self._region(), self.confirmed), view.rank
        last = view.count + max(view.count / 3, 10 * self._d)

        def stop(points: Floats, values: Floats) -> str:
            """Where each output has a model, descents are so quick that they get their turn."""
            if self._structured and self.smooth and view.count > last:
                return outdone(points, values) or "its turn is over" * (
                    not _gained(view.rank, record)
                )
            return outdone(points, values)

        return view.run("gp-cma-es", reason, run.search(self._rng), stop)

    def _centre(self, best: bool) -> Floats:
        region = self._region()
        if best:
            return self._view.x
        return region.lower + region.width * self._rng.uniform(0.1, 0.9, region.dimension)

    def _gaussian(self, x: Floats, share: float) -> Gaussian:
        return Gaussian(self._folding.unfold(x), share * self._region().width)

    def _region(self) -> Box:
        """The box, or where it is far wider than `x0` suggests, a part that grows with restarts."""
        box, start = self._box, self._start
        if start is None:
            return box
        best = start.x if self._view.best is None else self._view.x
        size = size_of(start.x, box) if start.step is None else start.step
        size = np.maximum(np.maximum(size, np.abs(best - start.x)), 1e-9 * np.abs(best))
        reach = size * _REACH * _WIDENING ** min(self._restarts, 1000)
        reach = np.where(box.width / _TOO_WIDE > size, reach, np.inf)
        best = np.clip(best, box.lower, box.upper)
        lower, upper = np.maximum(best - reach, box.lower), np.minimum(best + reach, box.upper)
        return Box(lower, upper, box.hard, precision=box.precision)


def _outclassed(view: View, box: Box, confirmed: bool) -> StopRule:
    """Ends a population's run once it settles above the best value, or nears a known minimum."""
    known = view.x if confirmed else None
    record, window = view.value, 4 + box.dimension // 2
    bests: deque[float] = deque(maxlen=window)

    def judge(points: Floats, values: Floats) -> str:
        bests.append(float(values.min()))
        if len(bests) < window or min(bests) <= record:
            return ""
        if max(bests) - min(bests) < _OUTCLASSED * (min(bests) - record):
            return SETTLED
        if known is not None and (np.abs(points - known) < _SAME * box.width).all():
            return "it came back to the best minimum"
        return ""

    return judge


def until_one_works(box: Box, rng: np.random.Generator, size: int, attempts: int) -> Search:
    for _ in range(attempts):
        points = rng.uniform(box.lower, box.upper, (size, box.dimension))
        if (yield np.minimum(points, box.upper)).min() < np.inf:
            return "an evaluation worked"
    return "none worked"


def _dwindles(origin: float, path: deque[float]) -> bool:
    """Whether a descent's latest values gain little. One that heads for zero is left in peace."""
    size = abs(path[-1])
    gained = min(origin - path[-1], size)
    return size > _NEAR_ZERO * abs(origin) and path[0] - path[-1] < _DWINDLE * gained


def _gained(rank: tuple[float, float], before: tuple[float, float], share: float = 1e-9) -> bool:
    violation, value = rank
    return violation < 0.99 * before[0] or (
        not violation and value < before[1] - share * abs(value)
    )


def _spread_out(points: Floats, values: Floats, region: Box) -> tuple[Floats, Floats]:
    scaled, kept = points / region.width, [0]
    for i in range(1, len(points)):
        if np.abs(scaled[kept] - scaled[i]).max(axis=1).min() > _APART:
            kept.append(i)
    return points[kept], values[kept]
