"""A model of the residuals and limited outputs, from the evaluations of earlier problems.

In a fit the residuals are model(x) − data, so their differences within one problem are free of its
data. A Gaussian process is fitted to those differences. It has a part that all problems share, one
that varies with the context, and one of each problem's own. Their sizes follow the likelihood.
"""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from optscout.arrays import Floats
from optscout.auto.prior.file import Prior
from optscout.auto.prior.forecast import Basin, context_table, standard

Outputs: TypeAlias = Callable[[Floats], Floats]  # From points (n, d) to (n, m).

# The length in spreads of the solutions, then the variances of the context's part, of a problem's
# own part and of the noise.
_GRIDS = (
    2.0 ** np.arange(0.5, 6.6, 0.5),
    np.append(0, 10.0 ** np.arange(-4.0, 1.0)),
    10.0 ** np.arange(-10.0, 2.0),
    10.0 ** np.arange(-13.0, 0.0),
)
_FIRST, _SAMPLED = (5, 0, 2, 3), 40  # Places in those grids, and the outputs that choose them.


class Simulator:
    """Gives the outputs, or some `columns` of them, but for a constant each.

    Attributes
    ----------
    error : float
        Its typical error on a problem that was left out, relative to the outputs' changes.
    """

    def __init__(
        self,
        prior: Prior,
        basin: Basin,
        context: Mapping[str, float],
        columns: list[int] | None = None,
    ) -> None:
        problems = [each for each in basin.everyone if len(each.points) > 1]
        self._middle, self._scale = basin.solutions.mean(axis=0), basin.scale
        owners = np.concatenate([[j] * len(each.points) for j, each in enumerate(problems)])
        firsts = np.searchsorted(owners, owners)
        self._rows = np.flatnonzero(firsts != np.arange(len(owners)))
        self._firsts, self._owners = firsts[self._rows], owners[self._rows]
        self._z = self._scaled(prior.inward([x for each in problems for x in each.points]))
        y = np.array([y for each in problems for y in each.outputs])[:, columns or slice(None)]
        y, head = y[self._rows] - y[self._firsts], max(prior.residuals, 1)
        table = np.clip(standard(context_table(problems, context)[1]), -5, 5)
        likeness = table @ table[self._owners].T / max(table.shape[1], 1)
        self._alike, self._today = likeness[self._owners], likeness[-1]
        self._squares = self._squares_to(self._z)
        fits = [self._fit(part) for part in (y[:, :head], y[:, head:]) if part.size]
        self._parts, self.error = [fit[:2] for fit in fits], max(fit[2] for fit in fits)

    def __call__(self, u: Floats) -> Floats:
        squares = self._squares_to(self._scaled(u))
        return np.hstack([np.expm1(-squares / length**2) @ w for length, w in self._parts])

    def _squares_to(self, z: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(z, self._z, "sqeuclidean"))

    def _scaled(self, u: Floats) -> Floats:
        return np.asarray((u - self._middle) / self._scale)

    def _fit(self, y: Floats) -> tuple[float, Floats, float]:
        """The length, the weights of the points, and the error."""
        from scipy.linalg import LinAlgError, cho_solve, cholesky, solve_triangular

        sizes, same = np.abs(y).max(axis=0), self._owners[:, None] == self._owners
        sample = y[:, sizes > 0] / sizes[sizes > 0]
        sample, kernels = sample[:, :: 1 + sample.shape[1] // _SAMPLED], dict[float, Floats]()

        def root_of(places: tuple[int, ...]) -> Floats:
            length, context, own, noise = (grid[i] for grid, i in zip(_GRIDS, places, strict=True))
            if length not in kernels:
                k = np.expm1(-self._squares / length**2)
                k = k[self._rows] - k[self._firsts]
                kernels[length] = k[:, self._rows] - k[:, self._firsts]
            k = kernels[length] * (1 + context * self._alike + own * same)
            k += noise * (same + np.eye(len(k)))
            return np.asarray(cholesky(k, lower=True, check_finite=False))

        misfits: dict[tuple[int, ...], float] = {}

        def misfit(places: tuple[int, ...]) -> float:
            if places not in misfits:
                try:
                    root = root_of(places)
                except LinAlgError:
                    return np.inf
                white = solve_triangular(root, sample, lower=True, check_finite=False)
                spreads = np.log(np.square(white).sum(axis=0)).sum() / max(white.shape[1], 1)
                misfits[places] = len(y) * spreads / 2 + np.log(root.diagonal()).sum()
            return misfits[places]

        places: tuple[int, ...] = _FIRST
        for stride in (4, 2, 1):
            while True:
                moves = np.vstack([sign * stride * np.eye(4, dtype=int) for sign in (1, -1)])
                moves = moves[(moves[:, 1] == 0) | self._alike.any()]
                around = np.clip(places + moves, 0, [len(grid) - 1 for grid in _GRIDS])
                gains = (p for p in map(tuple, around.tolist()) if misfit(p) < misfit(places) - 0.5)
                if (better := next(gains, None)) is None:
                    break
                places = better
        inverse = cho_solve((root_of(places), True), np.eye(len(y)))
        errors, left = [], inverse @ sample
        for rows in np.unique(same, axis=0):
            missed = np.linalg.solve(inverse[np.ix_(rows, rows)], left[rows])
            errors.append(np.linalg.norm(missed) / (np.linalg.norm(sample[rows]) + 1e-300))
        each = (inverse @ y) * (1 + _GRIDS[1][places[1]] * self._today[:, None])
        weights = np.zeros((len(self._z), y.shape[1]))
        weights[self._rows] = each
        np.subtract.at(weights, self._firsts, each)
        return _GRIDS[0][places[0]], weights, float(np.median(errors))
