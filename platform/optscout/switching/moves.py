"""What `auto` can do next. Each move is a stage or a few, and begins with what the others found."""

from collections import deque
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import CONVERGED, SETTLED, Search, Start
from optscout.optimizers.cma.cma_es import default_population
from optscout.optimizers.cma.space import Gaussian, Space
from optscout.optimizers.local import multistart
from optscout.optimizers.local.axes import HUGE, AxisProbes, size_of
from optscout.optimizers.local.descent import Descent
from optscout.optimizers.local.quasi_newton import QuasiNewtonRun
from optscout.optimizers.local.separable import brent_step
from optscout.optimizers.local.trust_region.run import MOST_FOR_A_TRUST_REGION, TrustRegionRun
from optscout.optimizers.population.l_shade import evolve
from optscout.problems.problem import Box
from optscout.switching.rules import outclassed, until_one_works
from optscout.switching.stages import History, Stage

if TYPE_CHECKING:
    from optscout.optimizers.gp.run import GPRun

ROUGH, SLOW = "the function is rough here", "it converges slowly"

MOST_FOR_A_COVARIANCE = 100  # The dimensions up to which a full one's algebra is affordable.
# All tuned.
_SUCCESSFUL, _MORE_PATIENCE = 0.35, 2.0  # A descent whose steps so often gain may be rougher.
_SMOOTH = 3.0  # The most roughness with which a descent's end counts as a smooth minimum.
_LONGEST_DIFFERENTIATION = 80  # Evaluations per dimension.
_LINE = np.array([-0.87, -0.51, -0.24, 0.21, 0.57, 0.93])  # In radii, uneven lest a period hide.
_AXIS_PATIENCE, _DIP = 60, 0.2
_MEMORY, _POPULATION, _LOCAL_POPULATION = 1.3, 2.5, 1.5
_CAUTION, _LONG_BUDGET = 1.7, 300  # Wide restarts trust their model less, given so many·d.
_MOST_DOUBLINGS, _WIDE_DEVIATION, _LOCAL_DEVIATION = 8, 0.2, 0.06
_SETTLED = 0.02  # A descent's gain in 2·d + 6 steps, over its distance from the best value.
_APART = 0.02  # Of the region: closer points would tell a wide model only about ripples.
_TOO_WIDE, _REACH = 100.0, 3.0  # In sizes of x0.
_WIDENING = 2.0  # The reach's growth per restart.
_EVOLUTION_POPULATION = 0.01  # Per evaluation that L-SHADE may spend.
_POLISH = 1e-3  # The first steps after it, as a share of the region.


class Moves:
    """The state that the moves share.

    Attributes
    ----------
    descent : TrustRegionRun or QuasiNewtonRun, optional
        The first descent.
    confirmed : bool
        Whether the best point is known to be a minimum.
    smooth : bool
        Whether the first descent converged as it does on a smooth function.
    population : GPRun, optional
        The latest run of GP-CMA-ES.
    """

    def __init__(
        self,
        box: Box,
        rng: np.random.Generator,
        budget: int,
        start: Start | None,
        stages: list[Stage],
        batch_size: int,
    ) -> None:
        self.box, self.rng, self.history = box, rng, History(stages, start)
        self.descent: TrustRegionRun | QuasiNewtonRun | None = None
        self.population: GPRun | None = None
        self.confirmed = self.smooth = False
        self._space, self._start, self._batch_size = Space(box), start, batch_size
        self._budget, self._restarts, self._doublings = budget, 0, 0

    def begin(self) -> Generator[Floats, Any, None]:
        """Find a point that works and look around it, so that `descent` is ready."""
        box, history, given = self.box, self.history, self._start
        steps = multistart.opening_steps(box, given)
        start = given or Start(multistart.near_centre(box, self.rng))
        if history.x is None and (given is None or given.points is None or not len(given.points)):
            reason = "it was given" if given else "there is no x0, so it begins near the centre"
            yield from history.run("first-point", reason, _evaluate(start.x))
        while history.x is None:
            reason = "no evaluation so far has worked"
            yield from history.run("random-search", reason, self._sample(steps))
            steps = multistart.WIDE_STEP * self._region().width
        if not abs(history.value) < HUGE:
            return  # The descents' arithmetic would overflow.
        known = Start(history.x, start.covariance, *history.recent())
        start = yield from multistart.evaluated(known, box)
        d, reason = box.dimension, "it shows each coordinate's scale, and descends meanwhile"
        if d > MOST_FOR_A_TRUST_REGION:
            if self._budget < 3 * d:
                reason = "the budget is too small for gradients"
                probes = AxisProbes(box, start.x, history.value, steps)
                yield from history.run("axis-probes", reason, probes.search(self._batch_size > 1))
            self.descent = QuasiNewtonRun(box, history.x, history.value, steps)
        elif (frame := multistart.known_frame(box, start, steps)) is not None:
            reason = "the scales are known, so only the gradient is missing"
            yield from history.run("gradient", reason, self._around(start, frame))
        else:
            probes = AxisProbes(box, start.x, history.value, steps)
            yield from history.run("axis-probes", reason, probes.search(self._batch_size > 1))
            reason = "a separable function is solved fastest one axis at a time"
            test = probes.test_separability()
            if (yield from history.run("separability-test", reason, test)) == "separable":
                axes = brent_step(self._region(), history.x, history.value, _AXIS_PATIENCE, _DIP)
                yield from history.run("brent-step", "the function is separable", axes)
                probes.points.append(history.x)
                probes.values.append(history.value)
            self.descent = multistart.after(probes, box, start, self._batch_size)

    def descend(self, patience: float, evaluations: float) -> Search:
        """Run `descent` until it ends, exceeds a roughness of `patience`, or takes too long."""
        descent, history = self.descent, self.history
        if descent is None:
            return "the values are too large"

        def judge(points: Floats, values: Floats) -> str:
            if isinstance(descent, QuasiNewtonRun):
                return ""  # It ends by itself where differences mislead it.
            if descent.roughness > patience + _MORE_PATIENCE * (descent.success > _SUCCESSFUL):
                return ROUGH
            return SLOW if history.stages[-1].evaluations > evaluations else ""

        reason = "a descent is fastest where the function is smooth"
        outcome = yield from history.run(
            self._descent_name, reason, descent.search(self.rng), judge
        )
        self.confirmed = outcome == CONVERGED
        self.smooth = self.confirmed and descent.roughness < _SMOOTH
        return outcome

    def differentiate(self) -> Search:
        """Go on from the trust region by finite differences, which are too short to span a kink."""
        history = self.history
        assert history.x is not None
        assert isinstance(self.descent, TrustRegionRun)
        reason = "gradients are of no use among ripples or in noise"
        test = self._test_for_ripples(history.x, history.value, self.descent.frame)
        if (yield from history.run("ripple-test", reason, test)) == "rippled":
            return "rippled"
        search = Descent(self._space, history.x, history.value, self.descent.frame).search()
        reason = "gradients can follow kinks and narrow valleys that defy a quadratic"
        most = _LONGEST_DIFFERENTIATION * self.box.dimension
        outcome = yield from history.run(
            "descent",
            reason,
            search,
            lambda *_: SLOW if history.stages[-1].evaluations > most else "",
        )
        self.confirmed = outcome == CONVERGED
        return outcome

    def widen(self) -> Search:
        """The first wide run, from the best point, which learns from the evaluations so far."""
        history = self.history
        assert history.x is not None
        known = Start(history.x, None, *_spread_out(*history.recent(), self._region()))
        size = round(_POPULATION * default_population(self.box.dimension))
        reason = "the descent met kinks, ripples, noise or a plateau, which a population sees past"
        return self._gp_run(reason, self._gaussian(history.x, _WIDE_DEVIATION), size, known)

    def restart_wide(self, why: str) -> Search:
        self._restarts += 1
        self._doublings = min(self._doublings + 1, _MOST_DOUBLINGS)
        size = round(_POPULATION * default_population(self.box.dimension)) * 2**self._doublings
        begin = self._gaussian(self._centre(self.rng.random() < 0.5), _WIDE_DEVIATION)
        reason = f"a wide run, whose population of {size} sees past local minima{why}"
        caution = _CAUTION if self._budget >= _LONG_BUDGET * self.box.dimension else 1.0
        return (yield from self._gp_run(reason, begin, size, caution=caution))

    def restart_local(self, why: str) -> Search:
        self._restarts += 1
        beside, region, d = self.rng.random() < 0.5, self._region(), self.box.dimension
        share = _WIDE_DEVIATION * 10 ** self.rng.uniform(-1.5, 0) if beside else _LOCAL_DEVIATION
        centre = self._centre(beside)
        where = "a better minimum beside the best" if beside else "another basin"
        reason = f"a local run, to look for {where}{why}"
        if not self.smooth and d <= MOST_FOR_A_COVARIANCE:
            size = round(_LOCAL_POPULATION * default_population(d))
            return (yield from self._gp_run(reason, self._gaussian(centre, share), size))
        steps = np.minimum(1.5 * share, multistart.WIDE_STEP) * region.width
        if not self.smooth:
            assert self.history.x is not None
            steps *= 10 ** self.rng.uniform(-3, 0.5)
            probes = AxisProbes(self.box, self.history.x, self.history.value, steps)
            reason = f"there are too many coordinates for a model, and gradients mislead{why}"
            return (yield from self.history.run("axis-probes", reason, probes.search()))
        moved = share * region.width * self.rng.standard_normal(d)
        search = self._descent_from(self._space.fold(self._space.unfold(centre) + moved), steps)
        return (yield from self.history.run(self._descent_name, reason, search))

    def evolve(self, reason: str, evaluations: float) -> Search:
        history, record = self.history, self.history.value
        search = evolve(self._region(), self.rng, None, self._members(evaluations), evaluations)
        outcome = yield from history.run("l-shade", reason, search)
        if history.x is not None and history.value < record:
            polish = self._descent_from(history.x, _POLISH * self._region().width)
            yield from history.run(self._descent_name, "it polishes the new best point", polish)
        return outcome

    def _members(self, evaluations: float) -> int:
        return min(max(round(_EVOLUTION_POPULATION * evaluations), 4 * self._batch_size, 20), 1000)

    @property
    def _descent_name(self) -> str:
        return "trust-region" if self.box.dimension <= MOST_FOR_A_TRUST_REGION else "quasi-newton"

    def _around(self, start: Start, frame: Floats) -> Search:
        self.descent = yield from multistart.around(self.box, start, frame, self._batch_size)
        return "evaluated"

    def _sample(self, steps: Floats) -> Search:
        """Ever farther from a start that failed, since simulations often fail at one place only."""
        box = self.box
        for widening in range(0 if self._start is None else 12):
            assert self._start is not None
            moved = 1.5**widening * steps * self.rng.standard_normal((self._batch_size, len(steps)))
            points = np.clip(self._start.x + moved, box.lower, box.upper)
            if (yield points).min() < np.inf:
                return "an evaluation worked"
        self._restarts += 1
        return (yield from until_one_works(self._region(), self.rng, self._batch_size, 50))

    def _test_for_ripples(self, x: Floats, value: float, frame: Floats) -> Search:
        """Whether the values on a line through `x` fall again after they have risen."""
        direction = self.rng.standard_normal(len(x))
        points = x + np.outer(_LINE, direction / np.linalg.norm(direction) @ frame)
        if self.box.hard:
            points = np.clip(points, self.box.lower, self.box.upper)
        values = np.insert(np.minimum((yield points), HUGE), len(_LINE) // 2, value)
        changes = np.diff(values)
        return "rippled" if (np.maximum.accumulate(changes > 0) & (changes < 0)).any() else "plain"

    def _descent_from(self, x: Floats, steps: Floats) -> Search:
        box, record = self.box, self.history.value
        if not abs(value := float((yield x))) < HUGE:
            return "its first evaluation failed"
        if box.dimension > MOST_FOR_A_TRUST_REGION:
            run: TrustRegionRun | QuasiNewtonRun = QuasiNewtonRun(box, x, value, steps)
        else:
            probes = AxisProbes(box, x, value, steps)
            yield from probes.search(self._batch_size > 1)
            run = multistart.after(probes, box, None, self._batch_size)
        search, told = run.search(self.rng), None
        window = 12 if isinstance(run, QuasiNewtonRun) else 2 * box.dimension + 6
        path: deque[float] = deque(maxlen=window)
        while len(path) < window or path[0] - run.value >= _SETTLED * (run.value - record):
            try:
                asked = search.send(told)
            except StopIteration as end:
                return str(end.value)
            path.append(run.value)
            told = yield asked
        return SETTLED

    def _gp_run(
        self,
        reason: str,
        begin: Gaussian,
        population: int,
        known: Start | None = None,
        caution: float = 1.0,
    ) -> Search:
        from optscout.optimizers.gp.run import GPRun

        run = GPRun(self._space, begin, known, population, caution, _MEMORY, self._batch_size)
        self.population, stop = run, outclassed(self.history, self._region(), self.confirmed)
        return self.history.run("gp-cma-es", reason, run.search(self.rng), stop)

    def _centre(self, best: bool) -> Floats:
        region = self._region()
        if best and self.history.x is not None:
            return self.history.x
        return region.lower + region.width * self.rng.uniform(0.1, 0.9, region.dimension)

    def _gaussian(self, x: Floats, share: float) -> Gaussian:
        return Gaussian(self._space.unfold(x), share * self._region().width, np.eye(len(x)))

    def _region(self) -> Box:
        """The box, or where it is far wider than `x0` suggests, a part that grows with restarts."""
        box, start = self.box, self._start
        if start is None:
            return box
        best = start.x if self.history.x is None else self.history.x
        size = size_of(start.x, box) if start.step is None else start.step
        size = np.maximum(np.maximum(size, np.abs(best - start.x)), 1e-9 * np.abs(best))
        with np.errstate(over="ignore"):
            reach = size * _REACH * _WIDENING ** min(self._restarts, 1000)
            reach = np.where(box.width / _TOO_WIDE > size, reach, np.inf)
            best = np.clip(best, box.lower, box.upper)
            lower, upper = np.maximum(best - reach, box.lower), np.minimum(best + reach, box.upper)
        return Box(lower, upper, box.hard, precision=box.precision)


def _evaluate(x: Floats) -> Search:
    yield x.copy()
    return "evaluated"


def _spread_out(points: Floats, values: Floats, region: Box) -> tuple[Floats, Floats]:
    scaled, kept = points / region.width, [0]
    for i in range(1, len(points)):
        if np.abs(scaled[kept] - scaled[i]).max(axis=1).min() > _APART:
            kept.append(i)
    return points[kept], values[kept]
