"""The trust region under noise, where it is the response-surface method (Box and Wilson, 1951).

The centre follows the models rather than any one value. Points are placed on the region's edge,
since nearer ones would show only noise, and the edge is kept where the function has risen by a few
of the noise's deviations.
"""

import math

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.optimizers.local.trust_region.model import Models, regress
from optscout.optimizers.local.trust_region.run import TrustRegionRun
from optscout.optimizers.local.trust_region.step import Limits, along, lowest
from optscout.optimizers.local.trust_region.subproblem import Subproblem, best_within

# Tuned on the training families. Lengths are in radii, and the rise is in deviations.
_RISE, _RESHAPING, _LONGEST_STRETCH, _STEP = 3.0, 0.15, 0.25, 1.0
_MOST_POINTS, _POINTS_PER_COEFFICIENT, _ROUND = 120, 8, 1.0
_ELITE = 0.3  # The share of the earlier points that shapes the first region.
_CLEAR = 2.0  # Standard errors by which the centre keeps clear of a limit.


class NoisyRun(TrustRegionRun):
    """It has no `ask` and `tell`, but a `design` at any time, and an `update` when enough is new.

    Attributes
    ----------
    aim : ndarray of shape (d,)
        The latest models' best point, of which the centre is an average.
    """

    def prepare(self, gaps: Floats, repeats: int) -> None:
        """Span at least `gaps` (d,), and leave room at the limits for a mean of so many repeats."""
        k = len(self.frame)
        self._gaps, self._repeats, self.aim = gaps, repeats, self.x
        self._size = max(min(_POINTS_PER_COEFFICIENT * (k + 1) * (k + 2) // 2, _MOST_POINTS), 3 * k)
        self._points, self._vectors, self._blocks = self._points[:0], self._vectors[:0], np.empty(0)
        self._length, self._settled = 10.0, 0
        self._latest: tuple[Models, Floats, Limits, Floats, Floats] | None = None
        self._span_gaps()

    def observe(self, points: Floats, vectors: Floats, blocks: Floats) -> None:
        """Take evaluations, and for each a number that those with the same seed share."""
        works = ~np.isnan(self._stored(points, vectors)[:, 0])
        kept, self._news = slice(-2 * self._size, None), self._news + len(points)
        self._blocks = np.append(self._blocks, blocks[works])[kept]
        self._points, self._vectors = self._points[kept], self._vectors[kept]

    def design(self, rng: np.random.Generator) -> Floats:
        """A pair of opposite points (2, d), as far as the limits allow."""
        z, limits = rng.standard_normal(len(self.frame)), self._limits()
        z /= np.linalg.norm(z)
        return np.array(
            [self._point(lowest(each, np.eye(len(z)), limits, 1.1)) for each in (z, -z)]
        )

    def update(self) -> None:
        """Step to the models' best point, and reshape the region."""
        z = (self._points - self.x) @ self._inverse
        squares, news, self._news = np.einsum("ij,ij->i", z, z), self._news, 0
        near = squares.argsort(kind="stable")[: self._size]
        near = near[squares[near] < 1e4]
        self._working, k = z[near], len(self.frame)
        found = None
        if len(near) > k + 2:
            found = regress(
                z[near], self._vectors[near], self._blocks[near], _ROUND, self._lengths()
            )
        if found is None or not np.isfinite(found[0].slopes).all():
            self._stretch(np.eye(k), np.full(k, 0.7 if len(self._failed) else 1.0))
            return
        models, noise, errors, self._length = found
        first, limits = max(self._sizes[0], 1), self._limits()
        margins = _CLEAR * np.hypot(errors, noise / math.sqrt(self._repeats))
        margins[:first] = margins[first + self._sizes[1] :] = 0
        self._latest = models, margins, limits, self.x, self.frame
        problem = Subproblem(models.shifted(margins), self._sizes, limits)
        step = _STEP * problem.solve(0 * margins, 0.0)
        length, y = math.sqrt(step @ step), models(step)
        # Once the steps are chance, the centre averages them, so that all evaluations count.
        self._settled = self._settled + news if length < 0.5 else 0
        share = min(1.0, 2 * news / max(self._settled - self._size / 2, 1))
        self.aim, self.x, self.y = self._point(step), self._point(share * step), y

        weights = np.append(np.ones(first), problem.multipliers * problem.weights)
        deviation = 0.0
        if self._sizes[0]:
            weights[:first], deviation = 2 * y[:first], 2 * float((noise[:first] ** 4).sum())
        deviation = math.sqrt(deviation + float(np.square(weights * noise).sum()))
        curvatures, axes = np.linalg.eigh(problem.hessian())
        rises = (np.abs(curvatures) + np.abs(models.jacobian(step) @ weights @ axes)) / 2 + 1e-100
        stretch = _RESHAPING * np.log((_RISE * deviation + 1e-100) / rises)
        stretch = np.exp(np.clip(stretch, -_LONGEST_STRETCH, _LONGEST_STRETCH))
        gain = abs(problem.value(models.centre) - problem.value(y))
        if length > 0.9 * _STEP and gain > _RISE * deviation / 2:  # The minimum lies farther on.
            stretch = 1.3 * stretch
        finest = 1e-13 / np.abs(axes.T @ self.frame / (np.abs(self.x) + 1e-100)).max(axis=1)
        self._stretch(axes, np.maximum(stretch, finest))
        self._span_gaps()

    def advise(self, x: Floats, held: Bools, caution: float = 1.0) -> tuple[float, float, Floats]:
        """The violation and value of the best point with the `held` coordinates of `x`, and it."""
        if self._latest is None:
            return 0.0, 0.0, x
        models, margins, limits, centre, frame = self._latest
        z = np.asarray(np.linalg.lstsq(frame[:, held].T, (x - centre)[held])[0])
        models = models.shifted(caution * margins)
        z = best_within(models, self._sizes, limits, z, along(frame[:, held]).T)
        problem, y = Subproblem(models, self._sizes, limits), models(z)
        point = np.clip(np.where(held, x, centre + z @ frame), self._lower, self._upper)
        return max(problem.violation(y) - 1e-4, 0.0), problem.value(y), point

    def mended(self, x: Floats, y: Floats) -> Floats:
        """A point beside `x` that meets the constraints, which have no noise and were `y` there."""
        if self._latest is None:
            return x
        models, _, limits, centre, frame = self._latest
        z, basis = np.asarray(np.linalg.lstsq(frame.T, x - centre)[0], float), np.eye(len(frame))
        models = models.within(z, basis)
        problem = Subproblem(
            models.shifted(y - models.centre), self._sizes, limits.within(z, basis)
        )
        return np.asarray(np.clip(x + problem.mend() @ frame, self._lower, self._upper))

    def _span_gaps(self) -> None:
        if len(self.frame) == len(self.x):
            factors = np.maximum(self._gaps / np.linalg.norm(self.frame, axis=0), 1.0)
            self.frame, self._inverse = self.frame * factors, self._inverse / factors[:, None]


def first_frame(points: Floats, x: Floats, width: Floats) -> Floats:
    """Semi-axes (d, d) in the shape of the best of some points (n, d), which come best first."""
    d, scale = len(x), np.ptp(points, axis=0) + 1e-6 * np.minimum(width, np.abs(x) + (x == 0))
    offsets = (points[: max(round(_ELITE * len(points)), 2 * d)] - x) / scale
    lengths = np.linalg.norm(offsets, axis=1)
    offsets = offsets[lengths <= np.quantile(lengths, 0.7)]
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    least = 1e-4 * variances[-1] + 1e-12 if len(offsets) > d else 1e-2
    return np.asarray(np.sqrt(d * np.maximum(variances, least))[:, None] * axes.T * scale)
