"""A wide search under heavy noise: kriging of every output, and Thompson sampling.

A point is tried as often as it is likely to be the best, so repeats go where they separate rivals.
"""

import math
from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.auto.view import View
from optscout.core.archive import Trial
from optscout.optimizers.gp.kriging import Kriging

_MOST_POINTS, _CANDIDATES = 200, 150
_CLIFFS = 3  # After so many surprises that repeats bore out, others are believed.
_VAST, _REACH = 1e3, 10.0  # A box wider than so many steps is searched within these.
_MISFIT, _CLEARLY, _FAINT = 3.0, 1.5, 500.0  # In deviations of the noise.
_LEAD = 0.1  # In warped values: by so much a point that was tried must beat the models' best.
_CAUTION = 1.3  # Standard errors by which the answer keeps clear of a limit.


class Thompson:
    """`repeats` will confirm the answer, so it leaves room at the limits for their mean's error.

    Attributes
    ----------
    x : ndarray of shape (d,)
        The point of the view's box that the models take for the best, once there are models.
    """

    def __init__(self, view: View, repeats: int, spike: float) -> None:
        self._spike = spike
        self._view, self._rng, self._repeats, box = view, view.loop.rng, repeats, view.box
        self._low, self._high = box.lower, box.upper
        if view.origin is not None:
            size = np.abs(view.origin) + (view.origin == 0) if view.step is None else view.step
            reach = np.where(box.width > _VAST * size, _REACH * size, np.inf)
            self._low = np.maximum(box.lower, view.origin - reach)
            self._high = np.minimum(box.upper, view.origin + reach)
        self._models: list[Kriging] = []
        self._failed = self._worked = np.empty((0, box.dimension))
        self._doubted: list[tuple[Trial, int]] = []
        self.x, self._cursor, self._cliffs = self._low, 0, 0

    @property
    def spiky(self) -> bool:
        """Whether the noise has rare, large values. Common seeds would then see too few."""
        return any(model.spike for model in self._models)

    @property
    def hidden_noise(self) -> float:
        """The value's deviation near `x` if it has spikes, which a few repeats may all miss."""
        return self._models[0].noise if self._models[0].spike else 0.0

    def is_coarse(self) -> bool:
        """Whether every output's noise is far less than its scatter about the model, or faint."""
        archive = self._view.loop.archive
        if (noise := archive.ranking.deviations()) is None or self.spiky:
            return False
        scatter = np.array([model.noise for model in self._models])
        working = sorted((t for t in archive.told if t.works), key=lambda trial: trial.id)
        first = self._outputs(working[: 2 * len(self.x) + 4])
        faint = np.median(first, axis=1) - first.min(axis=1) > _FAINT * noise
        return bool(((scatter > _MISFIT * noise) | faint).all())

    def design(self, count: int) -> Floats:
        """A Latin hypercube."""
        strata = self._rng.random((count, len(self._low))).argsort(axis=0)
        return self._point((strata + self._rng.random(strata.shape)) / count)

    def doubts(self) -> list[Floats]:
        """New points whose outputs surprise the models. A repeat tells a cliff from noise."""
        view, archive = self._view, self._view.loop.archive
        news = sorted((t for t in archive.told[self._cursor :] if t.works), key=lambda t: t.id)
        self._cursor = len(archive.told)
        for trial, i in list(self._doubted):
            group = [each for each in archive.ranking.repeats[trial.key] if each.works]
            if len(group) > 1:
                self._doubted.remove((trial, i))
                y = self._outputs(group)[i]
                if not self._models[i].is_near(y.min()):
                    self._cliffs += 1
                elif not self._models[i].is_near(y.max()):
                    self._models[i].spike = max(self._models[i].spike, float(np.ptp(y)))
        if not (news and self._models) or self._cliffs + len(self._doubted) >= _CLIFFS:
            return []
        points, found = self._unit(view.points(news)), []
        for i, y in enumerate(self._outputs(news)):
            for j in np.flatnonzero(self._models[i].surprises(points, y))[:1]:
                self._doubted.append((news[j], i))
                found.append(news[j].x)
        return found

    def learn(self) -> None:
        """Fit the models to the trials, of which some must have worked. Fresh ones take no part."""
        view, archive = self._view, self._view.loop.archive
        sizes, trials = archive.ranking.sizes, [t for t in archive.trials if t.told and not t.fresh]
        if spiky := self.spiky or bool(self._spike):  # Runs with one seed count as about one.
            blocks = groupby(trials, lambda trial: trial.id if trial.seed is None else trial.seed)
            trials = [trial for _, block in blocks for trial in islice(block, 2)]
        works = np.array([trial.works for trial in trials])
        points = self._unit(view.points(trials))
        self._failed, self._worked = (
            points[~works][-_MOST_POINTS:],
            points[works][-2 * _MOST_POINTS :],
        )
        trials, points = [trial for trial in trials if trial.works], points[works]
        if not self._models:
            self._models = [Kriging(view.categorical) for _ in range(1 + sizes[1])]
            self._models[0].spike = self._spike
            self.x = view.inward(min(trials, key=lambda trial: trial.rank).x)
        offsets = np.abs(points - self._unit(self.x))
        offsets = np.where(view.categorical, 0.5 * (offsets > 0), offsets) / self._models[0].lengths
        order = np.square(offsets).sum(axis=1).argsort(kind="stable")[:_MOST_POINTS]
        trials, near = [trials[i] for i in order], max(len(order) // 3, 4)
        seeds = np.array([math.nan if trial.seed is None else trial.seed for trial in trials])
        outputs = self._outputs(trials)
        self._near, self._limited = view.points(trials), outputs[1:].T
        for i, y in enumerate(outputs):
            self._models[i].fit(
                points[order], y, (seeds[:, None] == seeds) & (not spiky), near, i > 0
            )

    def picks(self) -> Iterator[Floats]:
        """Points that are each the best under one draw of the models. It moves `x` too."""
        points = self._candidates(0.02, 0.6, _CANDIDATES // 6)
        posteriors = [model.posterior(self._unit(points)) for model in self._models]
        self._move(points, posteriors, _CAUTION)
        roots = [np.linalg.cholesky(covariance) for _, covariance in posteriors]
        while True:
            draws = [
                mean + root @ self._rng.standard_normal(len(points)) + model.bias
                for (mean, _), root, model in zip(posteriors, roots, self._models, strict=True)
            ]
            yield points[self._best(np.array(draws))]

    def answers(self) -> Floats:
        """The best point and, with limits, ever safer ones."""
        found = []
        for caution in (_CAUTION, 2.5 * _CAUTION, 5 * _CAUTION)[: 3 if self._models[1:] else 1]:
            for widest in (0.4, 0.1, 0.03):
                points = self._candidates(widest / 10, widest, 0)
                posteriors = [model.posterior(self._unit(points)) for model in self._models]
                self._move(points, posteriors, caution)
            found.append(self.x)
        return np.array(found)

    def _move(
        self, points: Floats, posteriors: list[tuple[Floats, Floats]], caution: float
    ) -> None:
        """To the best point that is surely feasible, by the models or by its own evaluation."""
        noise = np.array([model.noise for model in self._models])
        if (
            repeated := self._view.loop.archive.ranking.deviations()
        ) is not None and not self.spiky:
            noise = np.minimum(noise, repeated)
        means = np.array([mean for mean, _ in posteriors]) + [[m.bias] for m in self._models]
        variances = np.array([covariance.diagonal() for _, covariance in posteriors]).clip(0)
        variances[1:] += np.c_[noise / [m.unit for m in self._models]][1:] ** 2 / self._repeats
        rows = means + np.c_[[0.5, *[caution] * (len(noise) - 1)]] * np.sqrt(variances)
        self.x = points[best := self._best(rows)]
        clear = self._near[(self._limited + (caution + _CLEARLY) * noise[1:] <= 0).all(axis=1)]
        if len(clear) and len(rows) > 1:
            values = self._models[0].mean(self._unit(clear)) + self._models[0].bias
            if rows[1:, best].max() > 0 or values.min() < rows[0, best] - _LEAD:
                self.x = clear[values.argmin()]

    @staticmethod
    def _best(outputs: Floats) -> int:
        """The column with the least value in its first row, if the others are ≤ 0."""
        return int(np.lexsort((outputs[0], np.maximum(outputs[1:], 0).sum(axis=0)))[0])

    def _candidates(self, narrowest: float, widest: float, anywhere: int) -> Floats:
        """`x`, and points that vary it or one that was tried, none of them nearest to a failure."""
        view, rng, n, d = self._view, self._rng, _CANDIDATES, len(self.x)
        scales = np.exp(rng.uniform(math.log(narrowest), math.log(widest), (n, 1)))
        steps = scales * np.minimum(self._models[0].lengths, 1) * rng.standard_normal((n, d))
        points = np.tile(self._unit(self.x), (n, 1))
        points[: n // 4] = rng.choice(self._worked, n // 4)
        moved = rng.random((n, d)) < rng.uniform(0.3, 1, (n, 1))
        jumps = moved & view.categorical & (rng.random((n, d)) < 0.3)
        points = self._low + (points + steps * moved * ~view.categorical) * (self._high - self._low)
        points = np.where(jumps, self.design(n), points)
        shifts = rng.choice([-1.0, 0, 0, 0, 0, 0, 1], (n, d)) * (view.discrete & ~view.categorical)
        points = view.snap(np.clip(points, self._low, self._high), shifts)
        points = np.unique(np.vstack([points, self.design(anywhere + 1)]), axis=0)
        allowed = view.space.holds(view.outward(points, projected=False)) & self._safe(points)
        return np.vstack([self.x, points[allowed & (points != self.x).any(axis=1)]])

    def _safe(self, points: Floats) -> Bools:
        """Whether most of the three nearest trials worked, the nearest counting most."""
        from scipy.spatial.distance import cdist

        if not len(self._failed):
            return np.ones(len(points), dtype=bool)
        tried = np.vstack([self._failed, self._worked])
        distances = cdist(self._unit(points), tried)
        nearest = distances.argsort(axis=1, kind="stable")[:, :3]
        weights = 1 / (np.take_along_axis(distances, nearest, 1) + 1e-9) ** 2
        return np.asarray((weights * (nearest < len(self._failed))).sum(1) < 0.3 * weights.sum(1))

    def _outputs(self, trials: list[Trial]) -> Floats:
        """A row for the value, and one for each constraint."""
        first = max(self._view.loop.archive.ranking.sizes[0], 1)
        rows = [
            np.array([trial.value for trial in trials]),
            self._view.vectors(trials)[:, first:].T,
        ]
        return np.asarray(np.vstack(rows).clip(-1e150, 1e150))

    def _unit(self, points: Floats) -> Floats:
        return (points - self._low) / (self._high - self._low)

    def _point(self, shares: Floats) -> Floats:
        margin = 0.499 * self._view.categorical
        points = self._low - margin + shares * (self._high - self._low + 2 * margin)
        return self._view.snap(np.clip(points, self._low, self._high))
