"""The slopes and curvature at one trial, with their errors, from the trials that lie round it.

Each output is a linear trend plus a Gaussian process for its higher terms and noise. The nearest
trials may show only rounding, and the farthest only higher terms, so there is a fit for each of
several radii, and the one with the least error answers each question.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from optscout.arrays import Bools, Floats, Ints
from optscout.auto.prior.file import logged
from optscout.core.archive import Trial, points_of
from optscout.core.ranking import Ranking
from optscout.core.space import Space
from optscout.optimizers.local.axes import HUGE

_RADII = 10.0 ** np.arange(-6.0, 0.1)  # In sizes of the coordinates.
_NOISES = 10.0 ** np.arange(-16.0, 9.0, 2)  # Variances, relative to the quadratic terms'.
_POINTS, _NOISY_POINTS, MOST_COORDINATES = 130, 300, 200
_ENOUGH = 4  # Degrees of freedom from which a fit's own error is believed.


class Trials:
    """Those of a run that worked, as arrays. `u` holds their points, with logarithms taken."""

    def __init__(self, told: list[Trial], space: Space, ranking: Ranking) -> None:
        self.all = [trial for trial in told if trial.works and abs(trial.value) < HUGE]
        self.space, self.ranking, self.smooth = space, ranking, space.free & ~space.discrete
        self.x = points_of(self.all, len(space.lower))
        self.u = logged(self.x, space.log)
        self.values = np.array([trial.value for trial in self.all])
        self.feasible: Bools = np.array([not trial.violation for trial in self.all], dtype=bool)
        self.lower, self.upper = logged(space.lower, space.log), logged(space.upper, space.log)

    def widths(self, i: int) -> Floats:
        """Each coordinate's range or, if that is endless, its own size at a trial."""
        own = np.where(self.space.log | (self.u[i] == 0), 1.0, np.abs(self.u[i]))
        return np.where(self.space.endless | ~self.space.free, own, self.upper - self.lower)

    @cached_property
    def sizes(self) -> Floats:
        """The ranges, less what lies far beyond both the good trials and their distance from 0."""
        good = self.u[self.values <= np.median(self.values)]
        seen = np.maximum(np.median(np.abs(good), axis=0), np.ptp(good, axis=0)) + self.space.log
        width = np.where(self.space.free, self.upper - self.lower, 1.0)
        return np.minimum(
            width, np.where(seen > 0, 3 * seen, np.where(self.space.endless, 1, width))
        )


@dataclass(frozen=True, eq=False)
class Fit:
    """In the continuous coordinates, divided by their sizes.

    Attributes
    ----------
    slopes : ndarray of shape (k, m)
    covariance, deviations : ndarray of shapes (k, k) and (m,)
        An output's slopes have this covariance, times its deviation squared.
    hessian : ndarray of shape (k, k)
        That of the first output.
    bend_errors : ndarray of shape (k,)
        The standard errors of its diagonal.
    """

    slopes: Floats
    covariance: Floats
    deviations: Floats
    hessian: Floats
    bend_errors: Floats


class Local:
    """The fits at trial `i`, from trials within `reach` that have the same discrete values.

    Attributes
    ----------
    y : ndarray of shape (m,)
        The residuals or else the value, then all that is limited.
    sharpest : Fit, optional
        The one that knows the slopes best.
    """

    def __init__(self, trials: Trials, i: int, reach: float = 1.0) -> None:
        self.trials, self.i, self.fits = trials, i, list[Fit]()
        smooth, offsets = trials.smooth, trials.u - trials.u[i]
        noisy, k = trials.ranking.noisy, int(smooth.sum())
        same = np.flatnonzero(~offsets.any(axis=1)) if noisy else [i]
        self.y = np.mean([trials.all[j].raw for j in same], axis=0)
        self.head, self.sizes = trials.ranking.sizes[0], trials.sizes[smooth]
        z = offsets[:, smooth] / self.sizes
        lengths = np.abs(z).max(axis=1, initial=0.0) * ~offsets[:, ~smooth].any(axis=1)
        least = k + 2 * _ENOUGH * noisy  # Fewer would not show the noise.
        most, count = max(_NOISY_POINTS if noisy else _POINTS, 3 * k), least - 1
        for radius in np.minimum(_RADII, reach) if 0 < k <= MOST_COORDINATES else ():
            rows = np.flatnonzero((lengths > 1e-6 * radius) & (lengths <= radius))
            if len(rows) > count or (len(rows) >= least and lengths[rows].max() > radius / 10):
                count, rows = len(rows), rows[_thinned(lengths[rows], most, noisy)]
                y = np.array([trials.all[j].raw for j in rows]) - self.y
                rounding = 1e-15 * np.abs(self.y)
                with suppress(LinAlgError):
                    self.fits.append(
                        _fit(z[rows], np.clip(y, -HUGE, HUGE), rounding, 1 / len(same))
                    )
        self.fits = [fit for fit in self.fits if np.isfinite(fit.slopes + fit.deviations).all()]
        self.sharpest = min(self.fits, key=self._blur, default=None)

    def gradient(self, fit: Fit) -> tuple[Floats, Floats]:
        """The value's gradient (k,), and its standard errors."""
        weights = 2 * self.y[: self.head] if self.head else np.ones(1)
        deviation = np.linalg.norm(fit.deviations[: len(weights)] * weights)
        return fit.slopes[:, : len(weights)] @ weights, deviation * fit.covariance.diagonal() ** 0.5

    def hessian(self, fit: Fit) -> tuple[Floats, Floats]:
        """The value's, with the errors of its diagonal. For residuals it is Gauss and Newton's."""
        if not self.head:
            return fit.hessian, fit.bend_errors
        h = 2 * fit.slopes[:, : self.head] @ fit.slopes[:, : self.head].T
        errors = np.linalg.norm(fit.deviations[: self.head]) * fit.covariance.diagonal() ** 0.5
        return h, errors * (np.sqrt(8 * h.diagonal()) + 2 * errors)

    def faces(self, near: float = 1e-4) -> tuple[list[str], Floats, Any]:
        """The bounds and limits that the trial lies on, and their outward normals (n, k).

        Also their places, of which the first k are the bounds'. An equality has two normals.
        """
        trials, space, k = self.trials, self.trials.space, len(self.sizes)
        x, fit, head = trials.x[self.i], self.sharpest, max(self.head, 1)
        stretch = np.where(space.log, x, 1.0)[trials.smooth] * self.sizes
        names = [space.label("bounds", int(j)) for j in np.flatnonzero(trials.smooth)]
        parts = [np.array([x, space.lower, space.upper])[:, trials.smooth]]
        normals, slack = [np.diag(stretch)], [1e-3 * near * stretch]
        if (p := space.polytope) is not None:
            names += [f"linear[{j}]" for j in range(len(p.matrix))]
            parts.append(np.array([p.matrix @ x, p.low, p.high]))
            normals.append(p.matrix[:, trials.smooth] * stretch)
            slack.append(1e-2 * near * np.linalg.norm(normals[-1], axis=1))
        reading, ranking = trials.all[self.i].reading, trials.ranking
        for name, pair, c in zip(
            ranking.names, ranking.limits, reading.limited if reading else (), strict=False
        ):
            names += [name] if len(c) == 1 else [f"{name}[{j}]" for j in range(len(c))]
            columns, head = slice(head, head + len(c)), head + len(c)
            parts.append(np.array(np.broadcast_arrays(self.y[columns], *pair)))
            normals.append(
                np.full((len(c), k), np.nan) if fit is None else fit.slopes[:, columns].T
            )
            by_slope = near * (100 if ranking.noisy else 1) * np.linalg.norm(normals[-1], axis=1)
            slack.append(np.where(np.isnan(by_slope), near * np.abs(c), by_slope))
        (value, low, high), rows = np.hstack(parts), np.vstack(normals)
        sides, places = np.nonzero([value - low, high - value] <= np.hstack(slack))
        return [names[j] for j in places], rows[places] * (2 * sides - 1)[:, None], places

    def _blur(self, fit: Fit) -> float:
        head = max(self.head, 1)
        parts = [np.linalg.norm(fit.deviations[:head]), *fit.deviations[head:]]
        return float(np.log(np.add(parts, 1e-300)).mean() + np.log(fit.covariance.trace()) / 2)


def _thinned(lengths: Floats, most: int, noisy: bool) -> Ints:
    """At most so many, shared between the decades of distance. Under noise, the latest."""
    if noisy or len(lengths) <= most:
        return np.arange(len(lengths))[-most:]
    decades, places = np.floor(np.log10(lengths)), np.empty(len(lengths))
    for rows in (decades == decade for decade in np.unique(decades)):
        places[rows] = np.random.default_rng(0).permutation(rows.sum())
    return places.argsort(kind="stable")[:most]


def _fit(z: Floats, y: Floats, rounding: Floats, shared: float) -> Fit:
    """Universal kriging of changes (n, m) at offsets (n, k). They share the centre's noise."""
    (n, k), unit = z.shape, np.linalg.norm(z, axis=1).max()
    z, sizes = z / unit, np.abs(y).max(axis=0) + rounding + 1e-150
    s, y, freedom, found = z @ z.T, y / sizes, n - k, []
    for higher in (1e-4, 1.0) if freedom >= _ENOUGH else (0.1,):
        kernel = s**2 * (1 + higher * s * (1 + higher * s))
        kernel += np.diag(1e-11 * kernel.diagonal() + higher**3 * s.diagonal() ** 5 / 10)
        for noise in _NOISES if freedom >= _ENOUGH else _NOISES[:1]:
            root = cholesky(kernel + noise * (np.eye(n) + shared), lower=True, check_finite=False)
            white = solve_triangular(root, np.hstack([z, y]), lower=True, check_finite=False)
            axes, lengths, back = np.linalg.svd(white[:, :k], full_matrices=False)
            lengths = np.maximum(lengths, 1e-14 * lengths[0])
            left = white[:, k:] - axes @ (parts := axes.T @ white[:, k:])
            variances = np.square(left).sum(axis=0) / max(freedom, 1) + 1e-30
            misfit = freedom * np.log(variances).mean() / 2 + np.log(root.diagonal()).sum()
            found.append(
                (misfit + np.log(lengths).sum(), root, axes, back.T / lengths, parts, left)
            )
    _, root, axes, solver, parts, left = min(found, key=lambda each: each[0])
    slopes, deviations = solver @ parts, np.linalg.norm(left, axis=0) / max(freedom - 2, 1) ** 0.5
    if freedom < _ENOUGH:  # Suppose that a slope changes by itself over its coordinate's size.
        deviations = np.maximum(3 * deviations, unit * np.linalg.norm(slopes, axis=0))
    deviations = np.maximum(deviations, 1e-15)
    weights = solve_triangular(root, left[:, 0], lower=True, trans=1, check_finite=False)
    squares = solve_triangular(root, z**2, lower=True, check_finite=False)
    unknown = 1 - np.square(squares - axes @ (axes.T @ squares)).sum(axis=0)
    bend = 2 * sizes[0] / unit**2
    errors = bend * deviations[0] * np.sqrt(np.abs(unknown)) if freedom >= k else np.full(k, np.inf)
    return Fit(
        slopes * sizes / unit,
        solver @ solver.T / unit**2,
        deviations * sizes,
        bend * (z.T * weights) @ z,
        errors,
    )
