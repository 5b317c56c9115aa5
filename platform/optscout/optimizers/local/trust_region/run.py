"""One descent of a trust region on models of any number of outputs. It never waits for a value.

The region is the unit ball of the coordinates z, in which x = centre + z·A. Each verdict scales A
by the usual ratio test, and moves its shape part of the way towards equal curvatures. So the method
soon ceases to depend on how the problem is scaled or rotated. Under constraints, steps are judged
by the value plus a multiple of the violation.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.base import CONVERGED, Search
from optscout.optimizers.local.axes import FAINT, HUGE, lengthening, longest_probes
from optscout.optimizers.local.trust_region.model import Fit, Models, interpolate
from optscout.optimizers.local.trust_region.step import Limits, along, aside, lowest, wall
from optscout.optimizers.local.trust_region.subproblem import Subproblem, best_within
from optscout.problems.problem import Box

# Linear constraints as seen from a point: the inequalities' normals (m, d), the room (m,) that each
# leaves, and the equalities' normals.
Linear: TypeAlias = Callable[[Floats], tuple[Floats, Floats, Floats]]

MOST_FOR_A_TRUST_REGION = 40  # The dimensions up to which it pays for a single output.


class _Tuning(NamedTuple):
    """All tuned on the training families of the real problems. Lengths are in radii."""

    prior: tuple[float, float]
    lengths: tuple[float, float, float]  # The models' first, shortest and longest ℓ.
    poor: float  # A ratio of the true gain to the predicted one.
    shrink: float  # Factors on the radius: after a poor step, and after a fair one.
    keep: float
    beside: float  # The radius follows a short step down to so many times its length,
    least: float  # but by no less than this factor.
    geometry: float  # The length of a step that improves the geometry.
    floor: float  # The slope's share that flat axes count as curvature.
    widest: float  # As a share of the box.


# Models of several outputs are right over a longer range, so they are bolder.
_SINGLE = _Tuning((10.0, 1e6), (60.0, 2.0, 2000.0), 0.2, 0.72, 1.2, 1.4, 0.68, 0.2, 0.03, 0.5)
_SEVERAL = _Tuning((0.3, 1e8), (10.0, 1.0, 1000.0), 0.1, 0.5, 1.0, 4.0, 0.2, 0.3, 0.3, 1.0)
_MEMORY, _MOST_POINTS = 1.2, 130  # The models' points, per coefficient of a quadratic and in all.
_GOOD, _GROW = 0.75, 2.2
_LOST = 3.0  # Deviations of the noise, within which a prediction counts as right.
_PROBE, _EXPLOSION = 0.1, 1e6
_SURE = 3.0  # Deviations by which the slope must press on a face, to be left unexplored.
# While the models' step is under way, others go so many times as far, and a little aside.
_REACHES, _SCATTER = (2.5, 1.0, 0.4, 1.0, 5.0, 1.0, 1.0), 0.15


@dataclass(frozen=True, eq=False)
class _Plan:
    """What one fit advises. `least_known` is a direction, and `held` the normals of faces."""

    models: Models
    problem: Subproblem
    limits: Limits
    z: Floats
    penalty: float
    poised: bool
    least_known: Floats
    held: Floats
    log_radius: float

    def merit(self, y: Floats) -> float:
        return self.problem.value(y) + self.penalty * self.problem.violation(y)


@dataclass(frozen=True, eq=False)
class Step:
    """A point to evaluate. A probe has no `plan`, and a point for the geometry no `reach`."""

    x: Floats
    z: Floats
    plan: _Plan | None = None
    reach: float = 0.0


class TrustRegionRun:
    """Descends from `x`, with the rows of `frame` (d, d) as semi-axes.

    `y` holds the residuals or else the value, then inequalities, then equalities, and `sizes` says
    how many residuals, inequalities and equalities there are.

    Attributes
    ----------
    x, y, feasible : ndarray of shape (d,), ndarray, bool
        The centre.
    frame : ndarray of shape (k, d)
        A, as it stands. It spans the moves that linear equalities allow.
    outcome : str
        Why it has ended, or empty.
    roughness : float
        The logarithm of the factor by which the models' curvature has risen from its least. As the
        region shrinks, it stays level on a smooth function, and grows at kinks, ripples and noise.
    success : float
        The share of recent steps that gained.
    noise : float
        The deviation of the value, which the caller may set.
    """

    def __init__(
        self,
        box: Box,
        x: Floats,
        y: Floats,
        frame: Floats,
        sizes: tuple[int, int, int] = (0, 0, 0),
        feasible: bool = True,
        linear: Linear | None = None,
    ) -> None:
        self._box, self._sizes, self._linear = box, sizes, linear
        self._single = not any(sizes) and linear is None
        self._tuning = _SINGLE if self._single else _SEVERAL
        self._lower = box.lower if box.hard else np.full(len(x), -np.inf)
        self._upper = box.upper if box.hard else np.full(len(x), np.inf)
        self._points, self._vectors = np.empty((0, len(x))), np.empty((0, len(y)))
        self._failed = self._points
        self.x, self.y, self.feasible = x, self._stored(x[None], y[None])[0], feasible
        scale = np.abs(frame).max(axis=0)
        self.frame, self._inverse = frame, np.linalg.inv(frame / scale) / scale[:, None]
        if linear is not None and len(levels := linear(x)[2] @ frame.T):
            _, sizes_, axes = np.linalg.svd((levels.T / np.linalg.norm(levels, axis=1)).T)
            axes = axes[np.count_nonzero(sizes_ > 1e-10) :]
            self.frame, self._inverse = axes @ frame, self._inverse @ axes.T
            self.frame *= np.abs(self.frame).max(axis=0, initial=0.0) > 1e-12 * scale  # Else held.
        k = len(self.frame)
        self._size = min(int(_MEMORY * (k + 1) * (k + 2) / 2) + 2, max(_MOST_POINTS, 3 * k))
        self.outcome, self._first = "" if k else CONVERGED, self.value
        self._plateau = scale / 100  # Equal values so far apart are no mere rounding.
        self._length, self._warp, self._fits = self._tuning.lengths[0], 0.0, 0
        self._plan: _Plan | None = None
        self._probes: list[Floats] = []
        self._under_way: list[Step] = []
        self._path: deque[float] = deque(maxlen=4 * k + 8)
        self._errors, self._working = np.zeros(len(y)), np.empty((0, k))
        self._news = self._idle = self._variants = 0
        self._wish: float | None = None  # The logarithm of the radius that the verdicts ask for.
        self._stumbled = self._moved = False
        self.roughness, self.success, self.noise = 0.0, 1.0, 0.0
        self._log_radius, self._widest, self._level, self._least_level = 0.0, 0.0, 0.0, math.inf

    @classmethod
    def among(cls, box: Box, points: Floats, values: Floats, frame: Floats) -> "TrustRegionRun":
        """From the best of some points (n, d) with plain values."""
        best = np.where(np.abs(values) < HUGE, values, np.inf).argmin()
        run, others = cls(box, points[best], values[[best]], frame), np.arange(len(values)) != best
        run.learn(points[others], values[others, None])
        return run

    @property
    def value(self) -> float:
        head = self.y[: self._sizes[0]]
        return float(head @ head if len(head) else self.y[0])

    def learn(self, points: Floats, vectors: Floats) -> None:
        """Take earlier evaluations, with NaN for failures. None of them becomes the centre."""
        kept = ~(vectors[:, 0] < self.y[0]) if self._single else np.ones(len(points), dtype=bool)
        self._stored(points[kept], vectors[kept])

    def probe(self) -> list[Floats]:
        """Begin with a short step in each direction that the points close by leave unknown.

        Returns the points that `ask` will give for that.
        """
        k, z = len(self.frame), (self._points - self.x) @ self._inverse
        lengths, left, limits = np.linalg.norm(z, axis=1), np.eye(k), self._limits()
        near = z[(lengths > 1e-6) & (lengths < 1)]
        for i in range(k):
            seen = np.linalg.norm(near @ left, axis=1) / np.linalg.norm(near, axis=1)
            if seen.max(initial=0.0) > 0.3:
                direction = near[seen.argmax()] @ left
            else:
                direction = left[i] if left[i] @ left[i] > 0.1 else left[left.diagonal().argmax()]
                step = aside(direction / np.linalg.norm(direction), np.zeros(k), limits, _PROBE)
                if abs(step @ direction) > 1e-4 * _PROBE:
                    self._probes.append(step)
                    direction = step @ left
            left = left - np.outer(direction, direction) / (direction @ direction)
        return [self._point(z) for z in self._probes]

    def search(self, rng: np.random.Generator) -> Search:
        """The whole descent of a plain value, a point at a time."""
        while (step := self.ask(rng)) is not None:
            self.tell(step.x, np.array([(yield step.x.copy())]), step=step)
        return self.outcome

    def ask(self, rng: np.random.Generator) -> Step | None:
        """The next point, however many are under way. None once the descent has ended."""
        while not self.outcome:
            if (step := self._next(rng)) is not None:
                self._under_way.append(step)
                return step
        return None

    def tell(self, x: Floats, y: Floats, feasible: bool = True, step: Step | None = None) -> None:
        """Learn from an evaluation, with NaN for a failure. Another search's has no `step`."""
        y, plan = self._stored(x[None], y[None])[0], self._plan
        works, self._news = not math.isnan(y[0]), self._news + 1
        if plan is not None:
            better = works and plan.merit(y) < plan.merit(self.y)
        else:
            better = works and not any(self._sizes[1:]) and self._sum(y) < self.value
        if step is not None:
            self._under_way.remove(step)
            self._judge(step, y, better)
        elif better and plan is not None:  # The region must reach back to what it knows.
            distance = float(np.linalg.norm((x - self.x) @ self._inverse))
            self._wish = self._log_radius + math.log(min(max(distance / 4, 1.0), 1e3))
        if better:
            self.x, self.y, self.feasible, self._moved = x, y, feasible, True

    def _sum(self, y: Floats) -> float:
        return float(y @ y if self._sizes[0] else y[0])

    def _stored(self, points: Floats, vectors: Floats) -> Floats:
        """Keep them, and return the vectors with NaN for any that the arithmetic cannot take."""
        if self._sizes[1] and (slack := vectors < -HUGE).any():  # An infinite margin is a wide one.
            sizes = np.abs(np.vstack([self._vectors, np.where(slack, 0, vectors)]))
            widest = np.nanmax(sizes, axis=0)
            slack[:, : max(self._sizes[0], 1)] = slack[:, len(widest) - self._sizes[2] :] = False
            vectors = np.where(slack, -widest - (widest == 0), vectors)
        works = np.asarray((np.abs(vectors) < HUGE).all(axis=1))
        self._points = np.concatenate([self._points, points[works]])
        self._vectors = np.concatenate([self._vectors, vectors[works]])
        if not works.all():
            self._failed = np.concatenate([self._failed, points[~works]])[-_MOST_POINTS:]
        return np.where(works[:, None], vectors, np.nan)

    def _judge(self, step: Step, y: Floats, better: bool) -> None:
        """Say what radius the step speaks for. It counts from the step's own, so none compound."""
        plan, tuning, works = step.plan, self._tuning, not math.isnan(y[0])
        length = math.sqrt(step.z @ step.z)
        if plan is None:
            return self._probe_again(step.z, length, y) if step.reach else None
        self.success += (better - self.success) / (len(self.x) + 5)
        factor = 1.0 if works else tuning.shrink
        if step.reach:
            base, predicted = plan.merit(plan.models.centre), plan.models(step.z)
            gain = max(base - plan.merit(predicted), 1e-300)
            ratio = (base - plan.merit(y)) / gain if works else -math.inf
            short = max(tuning.beside * length / step.reach, tuning.least)
            if ratio < tuning.poor:  # It may be the geometry's fault.
                unsure = 1 - 0.1 / math.sqrt(len(step.z)) if self._single else 0.7
                sure = plan.poised and (works or self._single)
                factor = min(tuning.shrink if sure else unsure, short)
            elif ratio > _GOOD:
                factor = max(_GROW * length / step.reach, min(1.0, short))
            else:
                factor = min(tuning.keep, short)
            if abs(ratio - 1) * gain < _LOST * self.noise:  # A shorter step would show still less.
                factor = max(factor, _GROW * min(length / step.reach, 1.0), 1.0)
            factor *= step.reach
            if step.z is plan.z or better:
                self._stumbled = ratio < tuning.poor
                self._errors = np.abs(y - predicted) if works else self._errors
        wish = plan.log_radius + math.log(factor)
        if better:
            self._wish = wish
        elif not self._moved and step.reach <= 1:
            self._wish = min(wish, self._log_radius if self._wish is None else self._wish)
        return None

    def _probe_again(self, z: Floats, length: float, y: Floats) -> None:
        """On the other side if it failed, and farther if it was too short to change much."""
        if math.isnan(y[0]):
            if length > _PROBE / 3:
                flat = np.zeros((len(z), len(z)))
                self._probes.append(lowest(z, flat, self._limits(), length / 2))
        elif (
            length
            and (np.abs(y - self.y) <= max(self._box.precision.visible, FAINT) * np.abs(y)).all()
        ):
            room = (longest_probes(self._box) / np.abs(z @ self.frame)).min()
            change = float((np.abs(y - self.y) / (np.abs(y) + 1e-300)).max())
            if (factor := min(room, lengthening(change, self._box))) > 2:
                outer = np.outer(z, z) / length**2
                self.frame = self.frame + (factor - 1) * outer @ self.frame
                self._inverse = self._inverse + (1 / factor - 1) * self._inverse @ outer
                self._probes.append(z)

    def _next(self, rng: np.random.Generator) -> Step | None:
        """A step, or None if the region had only to shrink or the descent has ended."""
        if self._probes:
            return Step(self._point(z := self._probes.pop(0)), z, None, 1.0)
        if self._plan is not None and not self._news:
            return self._variant(self._plan, rng)
        if self._plan is not None:
            self._reshape(self._plan)
        if (fit := self._fit()) is None:
            self.outcome = "" if self._under_way else "it has too few values"
            return self._anywhere(rng) if self._under_way else None
        plan, deviation = self._planned(fit)
        self._plan, self._news, self._variants = plan, 0, 0
        probing = any(step.plan is None and step.reach for step in self._under_way)
        if probing and plan.z @ plan.z < 1e-6:
            return self._anywhere(rng)
        idle = not probing and self._is_idle(plan, fit.sigma * deviation)
        if self.outcome:
            return None
        step = Step(self._point(plan.z), plan.z, plan, 1.0)
        if not plan.poised and (self._stumbled or idle):
            z = aside(plan.least_known, plan.problem.gradient, plan.limits, self._tuning.geometry)
            if abs(z @ plan.least_known) > 1e-5:  # Else the limits leave no room that way.
                z = z + 0.3 * plan.z * (self._single and not idle)
                self._stumbled, self._idle, idle = False, self._idle - idle, False
                step = Step(self._point(z), z, plan)
        if idle:
            self._wish, self._news = self._log_radius + math.log(0.3 if self._single else 0.1), 1
            return None
        apart = (np.linalg.norm((step.x - each.x) @ self._inverse) for each in self._under_way)
        crowded = min(apart, default=math.inf) < _SCATTER / 2 * np.linalg.norm(step.z)
        return self._variant(plan, rng) if crowded else step

    def _planned(self, fit: Fit) -> tuple[_Plan, float]:
        """The plan, and the slopes' greatest deviation but for faces that surely hold."""
        models, limits = fit.models, self._limits()
        problem = Subproblem(models, self._sizes, limits)
        z, penalty = problem.solve(self._errors, 20 * self._rounding()), 0.0
        if any(self._sizes[1:]):
            predicted, violation = models(z), problem.violation(self.y)
            fall = problem.value(self.y) - problem.value(predicted)
            relief = violation - problem.violation(predicted)
            penalty = max(2 * math.hypot(*problem.multipliers), 0.3 * math.hypot(*problem.gradient))
            penalty = max(penalty, -2 * fall / relief if relief > 0.01 * violation > 0 else 1e-100)

        sides = limits.sides(z) * self._single
        sides *= np.where(sides < 0, limits.low, limits.high) == 0
        held, free = limits.normals[:, sides != 0], np.eye(len(z))
        if held.size:
            duals = np.linalg.pinv(held)
            deviations = fit.sigma * np.sqrt(np.abs((duals @ fit.covariance * duals).sum(axis=1)))
            pressure = -sides[sides != 0] * (duals @ problem.gradient)
            free = along(held[:, pressure > _SURE * deviations])
        deviation, direction = 0.0, np.zeros(len(z))
        if free.size:
            variances, axes = np.linalg.eigh(free.T @ fit.covariance @ free)
            deviation, direction = math.sqrt(abs(variances[-1])), free @ axes[:, -1]
        poised = deviation < (300 / len(z) if self._single else 1.0)
        plan = _Plan(models, problem, limits, z, penalty, poised, direction, held, self._log_radius)
        return plan, deviation

    def _is_idle(self, plan: _Plan, uncertainty: float) -> bool:
        """Whether the plan's step is not worth an evaluation. It ends the descent in due course."""
        predicted, length, value = plan.models(plan.z), math.sqrt(plan.z @ plan.z), self.value
        gain, epsilon = plan.merit(self.y) - plan.merit(predicted), self._box.precision.epsilon
        if self._single:  # The sum with the centre's value would round a small gain away.
            gain = -float(plan.z @ (plan.problem.gradient + plan.problem.hessian() @ plan.z / 2))
        gained, rounding = abs(self._first - value), epsilon * abs(value)
        # Beside the gains so far, a gain is small. But only a step that is small beside x shows
        # that those were not merely the way in from a far start.
        arrived = length < 1e-6 * self._rounding() / epsilon
        floor = (1e-22 if arrived else 1e-60) * gained + 1e-200

        def negligible(roundings: float) -> float:
            """So many of the value's roundings, unless an offset makes them a real gain."""
            most = max(min(roundings * 2e-12, 1e-5) * gained, 2 * rounding)
            return min(roundings * rounding, roundings * 2e-11 * abs(value) + 50 * rounding, most)

        violation = plan.problem.violation(self.y)
        mending = not self.feasible and plan.problem.violation(predicted) < violation / 2
        if self._single:
            idle = gain <= negligible(50) + 1e-200 or length < 1e-4
        else:
            idle = length <= self._rounding() or not (gain > negligible(1e3) + floor or mending)
        self._idle = self._idle + 1 if idle else self._idle * (gain < negligible(1e6) + floor)
        path = self._path
        path.append(value)
        stalled = len(path) == path.maxlen and max(path) - min(path) <= negligible(5e4) + floor
        stalled &= self.feasible or idle or self._stumbled
        if self._single:
            sure = idle and len(path) > 2 and uncertainty <= negligible(5e6) + 100 * floor
            sure |= (np.abs(self.frame).max(axis=0) <= 1e-14 * np.abs(self.x) + 1e-150).all()
        else:
            sure = (idle and plan.poised and self._idle >= 3) or self._rounding() > 0.01
        if stalled or sure:
            level = self._points[(self._vectors == self.y).all(axis=1)]
            flat = len(level) and (np.ptp(level, axis=0) > self._plateau).any()
            self.outcome = CONVERGED if self.feasible else "it found no way on"
            if flat and self._log_radius > -10:
                self.outcome = "it found no slope"
        return idle

    def _anywhere(self, rng: np.random.Generator) -> Step:
        """While the probes are under way, any direction is worth a look."""
        z = rng.standard_normal(len(self.frame))
        z = aside(z / np.linalg.norm(z), 0 * z, self._limits(), rng.uniform(0.3, 1.0))
        return Step(self._point(z), z)

    def _variant(self, plan: _Plan, rng: np.random.Generator) -> Step:
        """Another length of the plan's step, moved aside so that it shows the slopes there."""
        k, length = len(plan.z), max(math.sqrt(plan.z @ plan.z), 1e-3)
        reach, z = _REACHES[len(self._under_way) % len(_REACHES)], plan.z
        if self._variants == 0:
            reach = _REACHES[rng.integers(len(_REACHES))]
        if reach < 1 or (reach > 1 and length > 0.9):
            z = best_within(
                plan.models, self._sizes, plan.limits, 0 * z, reach * length * np.eye(k)
            )
        elif reach > 1:
            z, reach = z * reach**0.4, 1.0
        if self._variants % k == 0:
            self._asides = np.linalg.qr(rng.standard_normal((k, k)))[0]
        aim = z + _SCATTER * max(math.sqrt(z @ z), 1e-3) * self._asides[self._variants % k]
        z = lowest(-aim, np.eye(k), plan.limits, 2 * max(_REACHES))
        self._variants += 1
        return Step(self._point(z), z, plan, reach)

    def _fit(self) -> Fit | None:
        z = (self._points - self.x) @ self._inverse
        squares = np.einsum("ij,ij->i", z, z)
        near = np.flatnonzero((squares > 1e-24) & (squares < 1e12))
        if len(near) > self._size:
            near = near[squares[near].argpartition(self._size)[: self._size]]
        if not self._single and len(near) > 2:  # An output that explodes would swamp the others.
            rises = np.abs(self._vectors[near] - self.y)
            usual = np.sort(rises, axis=0)[len(near) // 2] + np.abs(self.y)
            near = near[
                ((rises < _EXPLOSION * usual) | (usual == 0)).all(axis=1) | (squares[near] < 1e-2)
            ]
        self._working, vectors = z[near], self._vectors[near]
        if len(z) > 2 * self._size:
            kept = np.arange(len(z)) >= len(z) - self._size // 2
            kept[near] = kept[squares.argmin()] = True
            self._points, self._vectors = self._points[kept], self._vectors[kept]
        if not len(near):
            return None
        rounding, warp = 10 * self._rounding(), None
        if self._single:
            rounding, warp = 4 * self._box.precision.epsilon * abs(self.value), self._warp
        lengths = self._lengths() if len(near) > z.shape[1] + 2 else {self._length}
        fit = interpolate(
            self._working, self.y, vectors, self._tuning.prior, lengths, rounding, warp
        )
        if fit is not None:
            self._length, self._warp = fit.length, fit.warp
        return fit

    def _lengths(self) -> set[float]:
        """The models' ℓ as it stands, and a longer or a shorter one in turn."""
        self._fits += 1
        _, shortest, longest = self._tuning.lengths
        other = self._length * (1.5 if self._fits % 2 else 1 / 1.5)
        return {self._length, min(max(other, shortest), longest)}

    def _rounding(self) -> float:
        """The spacing of floating-point numbers at the centre, in radii."""
        sizes = np.maximum(np.abs(self.x), 1e-130) @ np.abs(self._inverse)
        return float(self._box.precision.epsilon * max(sizes.max(), 1))

    def _limits(self) -> Limits:
        """The faces within reach, then perhaps a plane that keeps the step from failures."""
        scale = np.abs(self.frame).max(axis=0, initial=0.0) + 1e-300
        normals = self.frame / scale
        low, high = (self._lower - self.x) / scale, (self._upper - self.x) / scale
        if self._linear is not None:
            rows, room, _ = self._linear(self.x)
            sizes = np.abs(rows) @ scale + 1e-300
            normals = np.hstack([normals, self.frame @ rows.T / sizes])
            low, high = np.append(low, np.full(len(room), -np.inf)), np.append(high, room / sizes)
        norms = np.sqrt(np.einsum("ij,ij->j", normals, normals))
        near = (np.minimum(-low, high) < 20 * norms) & (norms > 1e-12)
        normals, low, high = (each[..., near] / norms[near] for each in (normals, low, high))
        low, high = np.where(low > -1e-12, 0, low), np.where(high < 1e-12, 0, high)
        if len(self._failed):
            failed = (self._failed - self.x) @ self._inverse
            if (found := wall(self._working, failed[(failed**2).sum(axis=1) < 16])) is not None:
                normals = np.column_stack([normals, found[0]])
                low, high = np.append(low, -np.inf), np.append(high, found[1])
        return Limits(normals, low, high)

    def _point(self, z: Floats) -> Floats:
        """One that rounding keeps from a face is put on it."""
        x, snap = self.x + z @ self.frame, 1e-12 * (np.abs(z) @ np.abs(self.frame))
        x = np.where(x < self._lower + snap, self._lower, x)
        return np.where(x > self._upper - snap, self._upper, x)

    def _reshape(self, plan: _Plan) -> None:
        """Scale the region as wished, and lengthen its flat axes at the curved ones' cost."""
        factor = 1.0 if self._wish is None else math.exp(self._wish - self._log_radius)
        curvatures, axes = np.linalg.eigh(plan.problem.hessian())
        g, k = plan.problem.gradient, len(axes)
        slope = math.hypot(*(g @ along(plan.held) if plan.held.size else g))
        levels = np.log(np.hypot(curvatures, self._tuning.floor * slope + 1e-200))
        rate = (1 / k**1.3 if self._single else 0.1 / k) * math.sqrt(self._news)
        stretch = np.clip(min(rate, 0.5) * (levels.mean() - levels), -0.5, 0.5)
        log_factor = self._stretch(axes, factor * np.exp(stretch - stretch.mean()))

        # A rise of the curvature that shrinking cannot explain is a change of terrain.
        level = math.log(float(np.abs(curvatures).mean()) + 1e-200) - 2 * self._log_radius
        self._level += (level - self._level) / (k + 2 if self._least_level < math.inf else 1)
        self._least_level = min(self._least_level, self._level)
        self._log_radius += log_factor
        self._widest = max(self._widest, self._log_radius)
        self.roughness = min(self._level - self._least_level, 2 * (self._widest - self._log_radius))
        self._wish, self._moved = None, False

    def _stretch(self, axes: Floats, factors: Floats) -> float:
        """Stretch along the columns of `axes`, and return the mean logarithm of what was done."""
        frame = axes.T @ self.frame
        widest = self._tuning.widest / np.abs(frame / self._box.width).max(axis=1)
        factors = np.minimum(factors, widest)
        self.frame, self._inverse = frame * factors[:, None], self._inverse @ axes / factors
        return float(np.log(factors).mean())
