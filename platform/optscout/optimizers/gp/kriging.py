"""Kriging of one noisy output: a Gaussian process with a Matérn kernel and a length for each axis.

Runs that share a seed share a part of their noise, which varies as smoothly as the output does
(Pearce, Poloczek and Branke, 2022).
"""

import math

import numpy as np

from optscout.arrays import Bools, Floats

# The prior's mean and deviation of the logarithms: of a length, of the noise, of its shared part.
_LENGTH, _NOISE, _SHARED = (math.log(0.5), 0.85), (math.log(0.05), 2.5), (math.log(0.05), 2.0)
_LINEAR = 3.0  # The warp is linear within so many median deviations of the values near by.


class Kriging:
    """Points lie in the unit cube, but for `unordered` coordinates, which are alike or not.

    Far values are drawn in by arsinh, so that neither they nor their greater noise drown the
    near ones. Predictions are in those units.

    Attributes
    ----------
    bias : float
        What turns a near prediction into the warp of the output's mean.
    noise : float
        The deviation of one near evaluation about the model, in the output's own units.
    spike : float
        The greatest noise that is known to strike near by. The warp leaves it whole, or the model
        would follow the median.
    """

    def __init__(self, unordered: Bools) -> None:
        self._unordered, self.bias, self.noise, self.spike = unordered, 0.0, 0.0, 0.0
        self._prior = np.array([*[_LENGTH] * len(unordered), _NOISE, _SHARED]).T
        self._logs, self._fits, self._tuned = self._prior[0], 0, 0

    @property
    def lengths(self) -> Floats:
        return np.asarray(np.exp(self._logs[:-2]))

    def fit(self, points: Floats, values: Floats, same: Bools, near: int, limit: bool) -> None:
        """The first `near` are near the answer. `same` (n, n) marks pairs that share a seed.

        A constraint, whose `limit` is 0, takes its scale from where it holds, not a cliff.
        """
        from scipy.linalg import cho_factor, cho_solve
        from scipy.optimize import minimize

        offsets = values if limit else values - np.median(values[:near])
        usual = offsets[offsets < 0] if limit and (offsets < 0).any() else offsets
        unit = _LINEAR * float(np.median(np.abs(usual[:near])))
        self.unit = max(unit, 3 * self.spike) or float(np.abs(offsets).max()) or 1.0
        warped = np.arcsinh(offsets / self.unit)
        warped = np.minimum(warped, np.arcsinh(warped))  # A cliff would shorten all lengths.
        self._centre = float(values[0] - offsets[0])
        self._points, self._level, n = points, warped.mean(), len(values)
        y, gaps = warped - self._level, self._gaps(points, points)
        if not y.any():
            y = y + 1e-9
        self._fits += 1
        shortest = 0.0 if self.spike else -9.0  # Short lengths would find gaps between the spikes.
        if self._fits >= 1.4 * self._tuned or self._logs[:-2].min() < shortest:
            limits, self._tuned = (
                [(shortest, 4.0)] * points.shape[1] + [(-9.0, 4.0)] * 2,
                self._fits,
            )
            self._logs = minimize(
                self._misfit, self._logs, (gaps, same, y), "L-BFGS-B", True, bounds=limits,
                options={"maxfun": 15},
            ).x  # fmt: skip
        self._root = cho_factor(self._covariance(self._logs, gaps, same)[0], lower=True)
        self._weights = cho_solve(self._root, y)
        self._variance = float(y @ self._weights) / n
        # Means matter, and the warp has skewed them, so its effect on near values is undone.
        fitted = self.mean(points[:near])
        left = (offsets[:near] / self.unit - np.sinh(fitted.clip(-1, 1)))[np.abs(fitted) < 1]
        left = left[np.abs(left) < 3]  # Others lie beyond a cliff.
        self.bias, self.noise = 0.0, 0.0
        if len(left):
            self.bias, self.noise = float(left.mean()), self.unit * float(left.std())

    def mean(self, points: Floats) -> Floats:
        return np.asarray(self._level + (self._kernel(points, self._points) + 1) @ self._weights)

    def surprises(self, points: Floats, values: Floats) -> Bools:
        """Which values are far too high for a point that was expected to be near."""
        return np.asarray((values - self._centre > 2.5 * self.unit) & (self.mean(points) < 0.7))

    def is_near(self, value: float) -> bool:
        return value - self._centre < self.unit

    def posterior(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean (m,) and covariance (m, m) of the output without its noise."""
        from scipy.linalg import solve_triangular

        cross = self._kernel(points, self._points) + 1
        known = solve_triangular(self._root[0], cross.T, lower=True, check_finite=False)
        covariance = self._kernel(points, points) + 1 + 1e-8 * np.eye(len(points)) - known.T @ known
        return self._level + cross @ self._weights, self._variance * covariance

    def _gaps(self, a: Floats, b: Floats) -> Floats:
        gaps = np.square(a[:, None] - b)
        return np.where(self._unordered, 0.25 * (gaps > 0), gaps)

    def _kernel(self, a: Floats, b: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        scale = ~self._unordered / self.lengths
        squares = cdist(a * scale, b * scale, "sqeuclidean")
        for i in np.flatnonzero(self._unordered):
            squares += 0.25 * (a[:, i, None] != b[:, i]) / self.lengths[i] ** 2
        return _matern(squares)[0]

    @staticmethod
    def _covariance(logs: Floats, gaps: Floats, same: Bools) -> tuple[Floats, Floats, Floats]:
        """With its derivatives by the shared noise's logarithm, and by the squared distance."""
        kernel, slope = _matern(gaps @ np.exp(-2 * logs[:-2]))
        shared = math.exp(logs[-1]) * same
        covariance = kernel * (1 + shared) + 1 + math.exp(logs[-2]) * np.eye(len(kernel))
        return covariance, kernel * shared, slope * (1 + shared)

    def _misfit(self, logs: Floats, gaps: Floats, same: Bools, y: Floats) -> tuple[float, Floats]:
        """The negative logarithm of the posterior, and its gradient."""
        from scipy.linalg import cho_factor, cho_solve

        covariance, shared, slope = self._covariance(logs, gaps, same)
        root, n = cho_factor(covariance, lower=True), len(y)
        inverse = cho_solve(root, np.eye(n))
        weights, z = inverse @ y, (logs - self._prior[0]) / self._prior[1]
        w = (inverse - n * np.outer(weights, weights) / (y @ weights)) / 2
        by_length = -2 * np.tensordot(w * slope, gaps, 2) * np.exp(-2 * logs[:-2])
        gradient = np.append(by_length, [w.trace() * math.exp(logs[-2]), (w * shared).sum()])
        misfit = n / 2 * math.log(y @ weights) + np.log(root[0].diagonal()).sum() + z @ z / 2
        return float(misfit), gradient + z / self._prior[1]


def _matern(squares: Floats) -> tuple[Floats, Floats]:
    """The kernel of order 5/2, and its derivative, at squared distances."""
    s = np.sqrt(5 * squares)
    decay = np.exp(-s)
    return (1 + s + s**2 / 3) * decay, -5 / 6 * (1 + s) * decay
