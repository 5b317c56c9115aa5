"""A Gaussian process over settings, which learns from how they compared within each round.

A setting's mean log cost in a round is the sum of its quality, which varies smoothly with the
parameters; of its like or dislike of that round's functions; of the round's level; and of noise.

Quality has a quadratic trend in each parameter, which at first is a bowl: people choose a range
around the values that they believe in, and without that a process wastes its runs on the corners.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from optscout.arrays import Floats, Ints

_LEVEL = 25.0  # The variance of a round's level, whose mean has been taken out.
_ROUGH = 0.02  # The share of a setting's quality that its neighbours say nothing of.
_TREND = 0.2  # The variance of the trend's terms, times the number of columns.
_MOST_FITTED = 250  # The latest results, which choose the length scales and variances.


@dataclass(frozen=True)
class Results:
    """Mean log costs (n,), each of one setting over `runs` tasks of one round.

    `mix` (n, functions) is each function's share of those tasks, less its share of all.
    """

    settings: Ints
    rounds: Ints
    runs: Floats
    mix: Floats
    costs: Floats


class Model:
    """Fitted to the settings `x` (s, columns). Column i belongs to the parameter `owners[i]`.

    Before any result, a random setting is thought `bowl` units worse than the ranges' middle.
    """

    def __init__(self, x: Floats, owners: Ints, results: Results, bowl: float = 0.6) -> None:
        rounds = np.unique(results.rounds, return_inverse=True)[1]

        def centred(y: Floats) -> Floats:
            return y - (np.bincount(rounds, y) / np.bincount(rounds))[rounds]

        self.unit = max(float(np.sqrt(np.mean(centred(results.costs) ** 2 * results.runs))), 1e-6)
        self._x = x[results.settings]
        self._ordered = (np.bincount(owners)[owners] == 1) & (owners < owners.max())
        self._depth = bowl / max(self._ordered.sum(), 1)
        y = centred(results.costs / self.unit - self._bowl(self._x))
        overlap = results.mix @ results.mix.T
        level = _LEVEL * (rounds[:, None] == rounds) + self._trend(self._x, self._x)

        last = slice(-_MOST_FITTED, None)
        squares = np.array(
            [
                cdist(part, part, "sqeuclidean")
                for part in (self._x[last, owners == i] for i in range(owners.max() + 1))
            ]
        )
        # Logarithms of the length scales, and of the variances of quality, liking and noise.
        prior = np.log([*[0.3 * np.sqrt(len(squares))] * len(squares), 0.3, 0.3, 0.4])
        data = squares, overlap[last, last], level[last, last], results.runs[last], y[last], prior
        found = minimize(
            _misfit, prior, data, "L-BFGS-B", jac=True, bounds=np.c_[prior - 5, prior + 4],
            options={"maxfun": 12, "ftol": 1e-3},
        )  # fmt: skip
        self._lengths = np.exp(found.x[:-3])[owners]
        self._quality, self._liking, self._noise = np.exp(found.x[-3:])
        kernel = self._alike(self._x, self._x) * (self._quality + self._liking * overlap)
        self._factor = np.linalg.cholesky(kernel + level + np.diag(self._noise / results.runs))
        self._weights = cho_solve((self._factor, True), y)

    def mean(self, x: Floats) -> Floats:
        """The settings' log costs over all functions, up to a constant."""
        return np.asarray(self.unit * (self._bowl(x) + self._kernel(x, self._x) @ self._weights))

    def covariance(self, x: Floats) -> Floats:
        """That of `mean`'s errors."""
        known = solve_triangular(self._factor, self._kernel(self._x, x), lower=True)
        return np.asarray(self.unit**2 * (self._kernel(x, x) - known.T @ known))

    def on_function(self, x: Floats, ran: Floats, runs: Floats, costs: Floats) -> Floats:
        """What one function adds to `mean`, if the settings `ran` had these mean costs on it."""
        liking = max(self._liking, self._quality)  # Means over many functions show little of it.
        kernel = liking * self._alike(ran, ran) + _LEVEL + np.diag(self._noise / runs)
        left = costs - self.mean(ran)
        weights = cho_solve(cho_factor(kernel), left - np.average(left, weights=runs))
        return np.asarray(liking * self._alike(x, ran) @ weights)

    def _kernel(self, a: Floats, b: Floats) -> Floats:
        """The prior covariance of quality."""
        return np.asarray(self._quality * self._alike(a, b) + self._trend(a, b))

    def _bowl(self, x: Floats) -> Floats:
        return np.asarray(self._depth * self._squares(x).sum(axis=1))

    def _trend(self, a: Floats, b: Floats) -> Floats:
        a, b = (np.hstack([np.sqrt(12) * (x - 0.5), self._squares(x)]) for x in (a, b))
        return np.asarray(_TREND / len(self._ordered) * a @ b.T)

    def _squares(self, x: Floats) -> Floats:
        """Distances from the middle of each range, with a mean of 1."""
        return 12 * (x[:, self._ordered] - 0.5) ** 2

    def _alike(self, a: Floats, b: Floats) -> Floats:
        return _matern(cdist(a / self._lengths, b / self._lengths))[0]


def _matern(distances: Floats) -> tuple[Floats, Floats]:
    """Matérn's kernel of order 5/2, and -2 times its derivative by the squared distance."""
    r = np.sqrt(5) * distances
    decay = (1 - _ROUGH) * np.exp(-r)
    return (1 + r + r * r / 3) * decay + _ROUGH * (r == 0), 5 / 3 * (1 + r) * decay


def _misfit(
    logs: Floats,
    squares: Floats,
    overlap: Floats,
    level: Floats,
    runs: Floats,
    y: Floats,
    prior: Floats,
) -> tuple[float, Floats]:
    """The negative log posterior of the hyperparameters, and its gradient."""
    scales, (quality, liking, noise) = np.exp(-2 * logs[:-3]), np.exp(logs[-3:])
    alike, slope = _matern(np.sqrt(np.tensordot(scales, squares, 1)))
    size = quality + liking * overlap
    factor = cho_factor(alike * size + level + np.diag(noise / runs), check_finite=False)
    inverse = cho_solve(factor, np.eye(len(y)), check_finite=False)
    weights = inverse @ y
    pull = (inverse - np.outer(weights, weights)) / 2  # Rasmussen and Williams (2006), (5.9).
    gradient = np.r_[
        scales * np.tensordot(squares, pull * slope * size, 2),
        quality * np.vdot(pull, alike),
        liking * np.vdot(pull, alike * overlap),
        noise * pull.diagonal() @ (1 / runs),
    ]
    away = logs - prior
    return y @ weights / 2 + np.log(factor[0].diagonal()).sum() + away @ away / 2, gradient + away
