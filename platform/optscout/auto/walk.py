"""A descent on a lattice: quadratic models pick among the moves that have not been tried."""

import math
from collections.abc import Iterator

import numpy as np

from optscout.arrays import Bools, Floats, Ints
from optscout.auto.loop import Task
from optscout.auto.view import View
from optscout.core.archive import Trial, key_of
from optscout.optimizers.local.trust_region.model import Models
from optscout.optimizers.local.trust_region.step import Limits
from optscout.optimizers.local.trust_region.subproblem import Subproblem, best_within

_REMEMBERED, _MOST_POINTS = 2000, 150  # The latest evaluations, and those of them in a model.
_CANDIDATES, _EXPLORING, _SOLVED, _PROJECTED = 60, 8, 4, 6
_WIDEST, _NARROWEST = 0.4, 0.02  # Radii, as shares of each coordinate's reach.
_PROMISING = 0.05
_PATIENCE = 2.0  # Failures in a row, for each coordinate, that end a walk.
_STRAY = 1.5  # Evaluations outside the limits, for each coordinate, that make a walk sterner.
_WARP = 2.0  # In usual sizes of a limit's excess: beyond it, the models take its logarithm.
_MIXED = 0.1  # The prior variance of a mixed term, where a slope's and a square's are 1.
_BY_VALUE, _BY_DISTANCE, _FLOOR = 0.01, 0.003, 1e-5  # The noise's standard deviation.


class Walker:
    """Makes walks, and remembers their evaluations.

    Attributes
    ----------
    trial, x : Trial or None, ndarray of shape (d,)
        Where the latest walk stands.
    reach : ndarray of shape (d,)
        The width within which a coordinate's answer is expected.
    locked : bool
        Whether the categories are held.
    sternness : float
        Multiplies the penalty by which a point may be stood on, as polishing may mend it.
    """

    def __init__(self, view: View, reach: Floats) -> None:
        self._view, self._box, self._rng, self.reach = view, view.box, view.loop.rng, reach
        self.trial: Trial | None = None
        self.x, self.locked, self.sternness = view.box.lower, False, 1.0
        self._known: list[Trial] = []
        self._own: list[Trial] = []
        self._path: list[Trial] = []
        self._cursor = self._outside = 0
        self._weights: Floats | None = None  # For each constraint's excess.

    def look(self) -> int:
        """Take in the new evaluations, and say how many of them were its own."""
        trials = self._view.trials
        self._known = (self._known + trials[self._cursor :])[-_REMEMBERED:]
        self._cursor, told = len(trials), [trial for trial in self._own if trial.told]
        self._own = [trial for trial in self._own if not trial.told]
        for trial in told:
            if trial.works and (self.trial is None or self._key(trial) < self._key(self.trial)):
                self.adopt(trial)
        return len(told)

    def skip(self) -> None:
        self._cursor = len(self._view.trials)

    def adopt(self, trial: Trial) -> None:
        self.trial, self.x = trial, self._view.inward(trial.x)
        if trial not in self._known:
            self._known.append(trial)

    def scatter(self, centre: Floats, spread: float, count: int, anywhere: bool) -> Task:
        """Stand on the best of a Latin hypercube, `spread` reaches wide, round `centre`."""
        view, box, width = self._view, self._box, self._view.loop.width
        count, gaps = -(-count // width) * width, view.gaps(centre)
        half = np.maximum(spread * self.reach / 2, 1.5 * gaps)
        half = np.where(view.categorical, np.inf if anywhere else 0.0, half)
        edge = np.minimum(gaps, 1.0) / 2 * (gaps == view.gaps(box.upper))  # Where cells are equal.
        low = np.maximum(centre - half, box.lower - edge)
        high = np.minimum(centre + half, box.upper + edge)
        strata = self._rng.random((count, box.dimension)).argsort(axis=0)
        points = low + (high - low) * (strata + self._rng.random(strata.shape)) / count
        self.trial, self._own, untried = None, [], self._untried(self._inside(points), count)
        self._own = [view.submit(x)[0] for x in untried]
        if not self._own and (other := view.loop.vary()) is not None:
            self._own = [other]
        found = bool(self._own)
        yield self._own or [trial for trial in view.loop.archive.trials[-width:] if not trial.told]
        self.look()
        return "evaluated" if found else "no point is left"

    def descend(self, radius: float, precise: Floats | None) -> Task:
        """Walk on until many moves in a row have failed.

        The continuous coordinates of `precise` need no more work, so its discrete ones are shunned.
        """
        view, d, failures, asked = self._view, self._box.dimension, 0, 0
        self._path, self._outside = [self.trial] if self.trial else [], 0
        narrowest, moves = min(_NARROWEST, radius), None
        while failures < (_PATIENCE * d + 4) * view.loop.width**0.5 and self.trial is not None:
            exploring = (asked if self._own else failures) % 3 == 2
            if moves is None or exploring:
                points = self._moves(radius, exploring)
                if precise is not None:
                    points = points[(points != precise)[:, view.discrete].any(axis=1)]
                explored = self._untried(points, _PROJECTED)
                moves = moves if exploring else explored
            before, where, asked = self.trial, self.x, asked + 1
            if (x := next(explored if exploring or moves is None else moves, None)) is not None:
                self._own += view.submit(x)
                yield []
            elif exploring and self._own:
                continue
            elif self._own:
                yield self._own
            else:
                return "its neighbours are known"
            if not (tried := self.look()):
                continue
            if self._has_strayed(tried):
                radius, failures, moves = max(radius, _NARROWEST), 0, None
                continue
            moves, far = None, (np.abs(self.x - where) > radius * self.reach / 2).any()
            if self.trial is not before:
                radius = min(2 * radius, max(_WIDEST, self._wandering())) if far else radius
                moved = far or (self.x != where)[view.discrete].any()
                failures = 0 if moved else failures + tried
            else:
                failures += tried
                radius = max(radius * 0.5 ** (2 * tried / d), narrowest / 4 ** (failures > d))
        return "no move improves it"

    def _has_strayed(self, tried: int) -> bool:
        """After long outside the limits, grow sterner, and go back to what is then best."""
        assert self.trial is not None
        self._path.append(self.trial)
        self._outside = self._outside + tried if self.trial.violation else 0
        if self._weights is None or self._outside < _STRAY * self._box.dimension + 2:
            return False
        self.sternness, self._weights, self._outside = 4 * self.sternness, 4 * self._weights, 0
        before = self.trial
        self.adopt(min(self._path, key=self._key))
        return self.trial is not before

    def is_near(self, record: tuple[float, float]) -> bool:
        """Whether so few evaluations lie between here and `record` that polishing may beat it."""
        assert self.trial is not None
        key = self._key(self.trial)
        better = np.mean([self._key(trial) < key for trial in self._known])
        return bool(record[0] or self.trial.value < record[1] or better < _PROMISING)

    def _key(self, trial: Trial) -> tuple[float, float]:
        if self._weights is None or not trial.works or trial.excess is None:
            return trial.rank[:2]
        return 0.0, trial.value + float(self._weights @ trial.excess)

    def _wandering(self) -> float:
        """The radius that an endless box allows."""
        return float(min((self._box.width / self.reach).max() * _WIDEST, 1e9))

    def _untried(self, points: Floats, most_projected: int) -> Iterator[Floats]:
        """Those that are new. A few that break linear constraints are moved to meet them."""
        view = self._view
        rough = view.outward(points, projected=False)
        for z, x, holds in zip(points, rough, view.space.holds(rough), strict=True):
            if not holds and (most_projected := most_projected - 1) < 0:
                continue
            x = x if holds else view.space.nearest(x)
            if key_of(x) not in view.loop.archive.at:
                yield z if holds else np.clip(view.inward(x), self._box.lower, self._box.upper)

    def _moves(self, radius: float, exploring: bool) -> Floats:
        """Points near `x`, the most promising first."""
        view, box, x, rng, d = self._view, self._box, self.x, self._rng, self._box.dimension
        discrete, ordered = view.discrete, ~view.categorical
        unit = np.maximum(np.minimum(radius * self.reach, box.width), view.gaps(x))
        model = _Model(view, self._known, x, unit)

        count = _EXPLORING if exploring else _CANDIDATES
        changed = rng.random((count, d)) < 1 / d
        changed[np.arange(count), rng.integers(d, size=count)] = True
        points = x + changed * rng.standard_normal((count, d)) * (
            self.reach / 4 if exploring else unit
        )
        drawn = rng.uniform(-0.5, np.where(ordered, 0, box.upper) + 0.5, (count, d))
        points = np.where(ordered, points, np.where(changed, drawn, x))
        if not exploring:
            aim = model.aim()
            # Rounding the relaxed minimum leaves a narrow valley, so sample along the valley.
            curvatures, axes = np.linalg.eigh(model.h[:d, :d])
            lengths = np.sqrt(curvatures[0] / curvatures) * rng.random((count, 1))
            cloud = aim + (rng.standard_normal((count, d)) * lengths) @ axes.T * ordered * unit
            around = np.vstack([np.eye(d)[discrete], -np.eye(d)[discrete]])
            if view.space.polytope is not None:  # A sum may allow only one up and another down.
                around = np.vstack([around, *(around + rng.permutation(around) for _ in range(4))])
            points = self._inside(np.vstack([points, aim, cloud]))
            best = points[model.merits(points).argmin()]
            points = np.vstack([points, *(view.snap(p + 0 * around, around) for p in (x, best))])
        points = self._inside(np.where(ordered | (not self.locked), points, x))
        if not discrete.all():
            # Without a move in the discrete ones, they would all be one point beside `x`.
            moved = (points != x)[:, discrete].any(axis=1) | model.constrained
            points = np.vstack([points, self._inside(model.settled(points[moved], ~discrete))])
            if model.constrained and any(view.loop.archive.ranking.sizes[1:]):
                self._weights = self.sternness * model.weights
        return points[model.merits(points, self.sternness).argsort()]

    def _inside(self, points: Floats) -> Floats:
        return self._view.snap(np.clip(points, self._box.lower, self._box.upper))


class _Model:
    """Quadratics of all outputs round `x`, in steps of `unit`, which favour near, good points.

    It is Bayesian linear regression in dual form, so it needs no least number of points. The prior
    expects less of mixed terms than of squares, and a point's noise grows with its value and
    distance. Each category is a coordinate of its own, and each linear constraint an output.

    Attributes
    ----------
    g, h : ndarray
        The objective's gradient, and its Hessian with enough added that the minimum is near.
    weights : ndarray
        A penalty for each nonlinear constraint's excess.
    """

    def __init__(self, view: View, known: list[Trial], x: Floats, unit: Floats) -> None:
        self._view, self._x, self._unit, sizes = view, x, unit, view.loop.archive.ranking.sizes
        self._categories = [
            (i, c)
            for i in np.flatnonzero(view.categorical)
            for c in range(int(view.box.upper[i]) + 1)
        ]
        steps, vectors = (
            self._steps(view.points(known)),
            np.clip(view.vectors(known), -1e150, 1e150),
        )
        works, squares = ~np.isnan(vectors[:, 0]), (steps**2).sum(axis=1)
        self._tried = None
        if not any(sizes):
            vectors[~works] = vectors[works].max()
        elif not works.all():
            self._tried = (
                steps[squares.argsort()[:_MOST_POINTS]],
                works[squares.argsort()[:_MOST_POINTS]],
            )
            steps, vectors, squares = steps[works], vectors[works], squares[works]
        if sizes[1]:  # A limit that is missed a hundredfold would swamp those near by.
            g = vectors[:, max(sizes[0], 1) :][:, : sizes[1]]
            usual = _WARP * np.median(np.abs(g[squares.argsort()[: 3 * len(x)]]), axis=0)
            usual = np.where(usual > 1e-150, usual, np.abs(g).max(axis=0) + 1e-150)  # As for flags.
            g[:] = usual * np.arcsinh(g / usual)
        models = _fitted(steps, vectors, squares, sizes[0])
        own: Ints = np.arange(sum(sizes[1:]))
        if view.space.polytope is not None:
            models, sizes, own = self._with_linear(models, sizes)
        self._models, self._sizes, self.constrained = models, sizes, any(sizes[1:])
        k, d = len(models.slopes), len(x)
        self._limits = Limits(
            np.eye(k, d), *((face - x) / unit for face in (view.box.lower, view.box.upper))
        )
        self._ordered = np.append(~view.categorical, np.zeros(k - d, dtype=bool))
        basis, self._relaxed = 2 * np.eye(k)[self._ordered], np.zeros(k)
        self._problem = problem = Subproblem(models, sizes, self._limits)
        if self.constrained and len(basis):
            zero = np.zeros(k)
            relaxed = Subproblem(
                models.within(zero, basis), sizes, self._limits.within(zero, basis)
            )
            self._relaxed = relaxed.solve(np.zeros(len(models.centre)), 0.0) @ basis
            problem.multipliers = relaxed.multipliers * relaxed.weights / problem.weights
        self._penalty = (
            2 * math.hypot(*problem.multipliers) + math.hypot(*problem.gradient) + 1e-100
        )
        self._penalty *= 1e6 if view.discrete.all() else 1.0
        self.weights = self._penalty * problem.weights[own]
        self.g = problem.gradient / (size := np.abs(problem.gradient).max() + 1e-300)
        curvatures, axes = np.linalg.eigh(np.clip(problem.hessian() / size, -1e100, 1e100))
        least = 1e-9 * np.abs(curvatures).max() + 1e-12
        self.h = (axes * np.maximum(np.abs(curvatures) + least, np.abs(self.g @ axes) / 2)) @ axes.T

    def merits(self, points: Floats, sternness: float = 1.0) -> Floats:
        """The value and a penalty. A point whose nearest neighbour failed comes last."""
        steps, first = self._steps(points), max(self._sizes[0], 1)
        y = self._models(steps)
        merits = np.square(y[:, :first]).sum(axis=1) if self._sizes[0] else y[:, 0]
        if self.constrained:
            missed = self._problem.excess(y[:, first:] * self._problem.weights)
            missed = np.maximum(np.linalg.norm(missed, axis=1) - 1e-7, 0)
            merits = merits + sternness * self._penalty * missed
        if self._tried is not None:
            tried, works = self._tried
            nearest = ((tried**2).sum(axis=1) - 2 * steps @ tried.T).argmin(axis=1)
            merits = merits + np.ptp(merits) * ~works[nearest]
        return np.asarray(merits)

    def aim(self) -> Floats:
        """The best point near by, were all ordered coordinates continuous."""
        step, (_, low, high), d = self._relaxed[None], self._limits, len(self._x)
        if not self.constrained:
            step = self._lowest(step, self._ordered)
            inside = np.append((low < step[0, :d]) & (step[0, :d] < high), self._ordered[d:])
            step[0, :d] = np.clip(step[0, :d], low, high)
            step = self._lowest(step, inside & self._ordered)
        return np.asarray(self._x + self._unit * step[0, :d])

    def settled(self, points: Floats, free: Bools) -> Floats:
        """The points with the best `free` coordinates: under constraints, only the likeliest."""
        d, basis = len(free), 2 * np.eye(len(self.g))[: len(free)][free]
        if self.constrained:
            points = np.unique(np.where(free, self._x, points), axis=0)
            distances = np.square(self._steps(points) - self._relaxed).sum(axis=1)
            near, good = distances.argsort()[: _SOLVED - 1], self.merits(points).argsort()[:2]
            points = points[np.union1d(near, good)]
            arguments = self._models, self._sizes, self._limits
            steps = np.array([best_within(*arguments, z, basis) for z in self._steps(points)])
        else:
            steps = self._lowest(self._steps(points), np.asarray(basis.any(axis=0)))
        return np.where(free, self._x + self._unit * steps[:, :d], points)

    def _steps(self, points: Floats) -> Floats:
        x, ordered = self._x, ~self._view.categorical
        switches = [1.0 * (points[:, i] == c) - (x[i] == c) for i, c in self._categories]
        return np.column_stack([(points - x) / self._unit * ordered, *switches])

    def _lowest(self, steps: Floats, free: Bools) -> Floats:
        """The steps (n, k), with the `free` coordinates at the minimum of `g` and `h`."""
        steps = np.where(free, 0.0, steps)
        slopes = (self.g + steps @ self.h)[:, free]
        steps[:, free] = -np.linalg.solve(self.h[np.ix_(free, free)], slopes.T).T
        return steps

    def _with_linear(
        self, models: Models, sizes: tuple[int, int, int]
    ) -> tuple[Models, tuple[int, int, int], Ints]:
        """With the linear constraints among the outputs, and the places of the others."""
        normals, room, levels = self._view.linear(self._x)
        rows = np.vstack([normals, levels]) * self._unit
        slopes = np.eye(len(models.slopes), len(self._x)) @ rows.T
        at = max(sizes[0], 1) + sizes[1]  # Inequalities go before the equalities.

        def joined(old: Floats, new: Floats | float = 0.0) -> Floats:
            new = np.broadcast_to(new, (*old.shape[:-1], len(rows)))
            return np.concatenate([old[..., :at], new, old[..., at:]], axis=-1)

        centre = joined(models.centre, np.append(-room, np.zeros(len(levels))))
        parts = joined(models.slopes, slopes), joined(models.weights), models.points
        own = np.arange(sum(sizes[1:]))
        sizes_ = sizes[0], sizes[1] + len(room), sizes[2] + len(levels)
        return (
            Models(centre, *parts, joined(models.rounds)),
            sizes_,
            own + len(rows) * (own >= sizes[1]),
        )


def _fitted(steps: Floats, vectors: Floats, squares: Floats, residuals: int) -> Models:
    d, order = steps.shape[1], squares.argsort(kind="stable")
    near = order[: min((d + 1) * (d + 2), _MOST_POINTS)]
    unit = float(np.sqrt(np.median(squares[near]))) or 1.0
    s, squares = steps[near] / unit, np.minimum(squares[near] / unit**2, 1e8)
    y = vectors[near] - vectors[near[0]]
    sizes = np.median(np.abs(y), axis=0)
    y = np.clip(y, *np.multiply.outer([-1e6, 1e6], np.where(sizes > 0, sizes, np.inf)))
    rises = np.abs(y[:, : max(residuals, 1)]).sum(axis=1)
    gram = s @ s.T
    kernel = 1 + gram + _MIXED * gram**2 + d * (s**2) @ (s**2).T
    noise = (_BY_VALUE * np.minimum(rises / (np.median(rises) or rises.max() or 1.0), 1e6)) ** 2
    noise += _BY_DISTANCE**2 * squares**3 + _FLOOR**2 + 1e-13 * kernel.diagonal()
    w = np.linalg.solve(kernel + np.diag(noise), y)
    weights, points = np.vstack([_MIXED * w, d * (s**2).T @ w]), np.vstack([s, np.eye(d)]) / unit
    centre = vectors[near[0]] * (
        len(y[0]) > 1 or residuals > 0
    )  # An offset would round moves away.
    return Models(centre + w.sum(axis=0), s.T @ w / unit, weights, points, np.zeros(len(centre)))
