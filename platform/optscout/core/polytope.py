"""The points of a box that meet linear constraints, whatever the coordinates' magnitudes."""

from collections.abc import Mapping

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.errors import InputError

_ALLOWED, _AIMED_AT = 1e-11, 1e-14  # Errors, relative to the terms of a constraint.
_THIN = 1e-9  # In units of `scale`: a gap this narrow is an equality.
_REACHES = 1e15, 1e5, 1e2  # Likewise: how far a linear program looks. Far vertices may defeat it.
_TIGHTER = 100  # A box is narrowed only where the constraints leave less than a hundredth of it.


class EmptyError(InputError):
    """The linear constraints leave no point."""

    def __init__(self) -> None:
        super().__init__("no point within the bounds meets the linear constraints")


class Polytope:
    """low ≤ matrix·x ≤ high within a box, in which equal limits fix a coordinate.

    Attributes
    ----------
    lower, upper : ndarray of shape (d,)
        The box, narrowed where the constraints rule out nearly all of it.
    scale : ndarray of shape (d,)
        The unit of distance in each coordinate, or 0 where it is fixed.
    normals, limits : ndarray of shapes (m, d) and (m,)
        The constraints normals·x ≤ limits that leave some room.
    levels : ndarray of shape (k, d)
        The normals of those that leave none.
    """

    def __init__(
        self,
        matrix: Floats,
        low: Floats,
        high: Floats,
        lower: Floats,
        upper: Floats,
        start: Floats | None = None,
    ) -> None:
        self.matrix, self.low, self.high = matrix, low, high
        self.lower, self.upper = _narrowed(matrix, low, high, lower, upper)
        self.involved = matrix.any(axis=0) & (lower < upper)
        self._origin = origin = np.clip(0.0 if start is None else start, self.lower, self.upper)
        self.scale = scale = self._scale()
        idle = ~matrix[:, self.involved].any(axis=1)
        if not self._met(origin, _ALLOWED)[idle].all():
            raise EmptyError

        faces = np.eye(len(scale))[self.involved]
        rows = np.vstack([matrix[~idle], faces])
        low, high = np.append(low[~idle], faces @ lower), np.append(high[~idle], faces @ upper)
        normals, limits = np.vstack([rows, -rows]), np.append(high, -low)
        norms = np.linalg.norm(normals * scale, axis=1)
        bounded = limits < 1e100
        normals, limits = (normals.T / norms).T[bounded], (limits / norms)[bounded]
        own = np.tile(np.arange(len(rows)) < (~idle).sum(), 2)[bounded]
        equal = np.tile(low == high, 2)[bounded]
        offset, equal = _interior(normals * scale, limits - normals @ origin, equal)
        self.levels, self._heights = normals[equal], limits[equal]
        self._sides, self._reaches = normals[~equal], limits[~equal]
        self.normals, self.limits = normals[own & ~equal], limits[own & ~equal]
        _, sizes, axes = np.linalg.svd(np.vstack([self.levels * scale, np.diag(~self.involved)]))
        self._moves = axes[np.count_nonzero(sizes > 1e-10) :] * scale * self.involved
        self._onto = scale[:, None] * np.linalg.pinv(self.levels * scale, 1e-10)
        self._onto *= self.involved[:, None]
        self._inside = self._clipped(self.levelled(origin + offset * scale * self.involved))

    def holds(self, points: Floats) -> Bools:
        """Which of the points (..., d) meet the constraints, but for rounding."""
        return np.asarray(self._met(points, _ALLOWED).all(axis=-1))

    def nearest(self, x: Floats) -> Floats:
        """The projection of a point (d,) of the box."""
        for _ in range(4):  # Each pass leaves the rounding error of its own length.
            if self._met(x, _AIMED_AT).all():
                return x
            x = self._clipped(self._projected(self.levelled(x)))
        for share in (0.0, 1e-15, 1e-12, 1e-9, 1e-6, 1e-3, 0.1):
            if self.holds(y := self._clipped(self.levelled(x + share * (self._inside - x)))):
                return y
        return np.where(self.involved, self._inside, x)

    def levelled(self, x: Floats) -> Floats:
        """The nearest point that meets the equalities, in the box or not."""
        return np.asarray(x + self._onto @ (self._heights - self.levels @ x))

    def nearest_discrete(self, x: Floats, whole: Bools, listed: Mapping[int, Floats]) -> Floats:
        """The nearest point by the sum of distances that has whole numbers and listed values."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        some = np.flatnonzero(self.involved)
        k, unit = len(some), np.where(whole, 1.0, self.scale)[some]
        lists = [(some.tolist().index(i), listed[i]) for i in listed if self.involved[i]]
        # The unknowns are the moves, their lengths, and a switch for each listed value.
        n = 2 * k + sum(len(values) for _, values in lists)
        moves, lengths, at = np.eye(n)[:k], np.eye(n)[k : 2 * k], self.matrix @ x
        rows = (self.matrix[:, some] * unit) @ moves
        norms = np.abs(rows).max(axis=1) + ~rows.any(axis=1)
        parts = [
            ((rows.T / norms).T, (self.low - at) / norms, (self.high - at) / norms),
            (np.vstack([lengths - moves, lengths + moves]), 0.0, np.inf),
        ]
        first = 2 * k
        for j, values in lists:
            switches, first = np.eye(n)[first : first + len(values)], first + len(values)
            chosen = (values - x[some[j]]) / unit[j] @ switches - moves[j]
            parts.append((np.array([switches.sum(axis=0), chosen]), [1, 0], [1, 0]))
        low, high = np.zeros(n), np.where(np.arange(n) < 2 * k, np.inf, 1.0)
        low[:k], high[:k] = ((face - x)[some] / unit for face in (self.lower, self.upper))
        weights = unit / self.scale[some]
        found = milp(
            weights / weights.max() @ lengths,
            constraints=[LinearConstraint(*part) for part in parts],
            integrality=np.concatenate([whole[some], np.zeros(k), np.ones(n - 2 * k)]),
            bounds=Bounds(low, high),
            options={"mip_rel_gap": 0.2, "node_limit": 10_000},
        )
        if found.x is None:
            raise EmptyError
        return np.asarray(x + np.eye(len(x))[:, some] @ (found.x[:k] * unit))

    def _met(self, points: Floats, error: float) -> Bools:
        at, slack = points @ self.matrix.T, error * (np.abs(points) @ np.abs(self.matrix.T))
        return np.asarray((self.low - slack <= at) & (at <= self.high + slack))

    def _clipped(self, x: Floats) -> Floats:
        return np.asarray(np.clip(x, self.lower, self.upper))

    def _scale(self) -> Floats:
        """The box's width or, if that is far more, the size that the start and limits suggest."""
        limits = np.abs(np.nan_to_num([self.low, self.high], posinf=0, neginf=0)).max(axis=0)
        sizes = np.abs(self.matrix)
        terms = (limits + sizes @ np.abs(self._origin))[:, None]
        size = np.divide(terms, sizes, out=np.zeros_like(sizes), where=sizes > 0).max(axis=0)
        width = self.upper - self.lower
        size = np.where(size > 0, size, np.where(width > 1e100, 1.0, width))
        return np.where(width > _TIGHTER * size, size, width)

    def _projected(self, x: Floats) -> Floats:
        """Lawson and Hanson's least distance, within the equalities."""
        from scipy.optimize import nnls

        excess = self._sides @ x - self._reaches
        if not len(self._moves) or (worst := excess.max(initial=0.0)) == 0:
            return x
        system = np.vstack([-self._moves @ self._sides.T, np.maximum(excess / worst, -1e6)])
        right = np.eye(len(system))[-1]
        left = system @ nnls(system, right, maxiter=50 * len(excess))[0] - right
        y = x - worst * left[:-1] @ self._moves / min(left[-1], -1e-12)
        # What is left of a coordinate that was moved onto a face is rounding.
        for face in (self.lower, self.upper):
            y = np.where(np.abs(y - face) <= _AIMED_AT * np.abs(y - x), face, y)
        return np.asarray(y)


def _narrowed(
    matrix: Floats, low: Floats, high: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """The limits that each constraint sets a coordinate when the others are at their extremes."""
    rows, limits = np.vstack([matrix, -matrix]), np.append(high, -low)
    rows, limits = rows[limits < np.inf], limits[limits < np.inf]
    for _ in range(3):
        least = np.minimum(rows * lower, rows * upper)
        with np.errstate(all="ignore"):
            ends = (limits[:, None] - least @ (1 - np.eye(len(lower)))) / rows
        below = np.maximum(ends.max(axis=0, where=rows < 0, initial=-np.inf), lower)
        above = np.minimum(ends.min(axis=0, where=rows > 0, initial=np.inf), upper)
        width = above - below
        useful = (width > _THIN * np.abs(above)) & (_TIGHTER * width < upper - lower)
        # With a margin, so that no new face coincides with a constraint.
        lower = np.where(useful, np.maximum(below - width / 10, lower), lower)
        upper = np.where(useful, np.minimum(above + width / 10, upper), upper)
    return lower, upper


def _interior(normals: Floats, limits: Floats, equal: Bools) -> tuple[Floats, Bools]:
    """A point well inside, and the rows that can only hold as equalities."""
    from scipy.optimize import linprog

    d, equal = normals.shape[1], equal.copy()
    while True:  # Chebyshev's centre. If it has no room, the rows that bind it never have any.
        for reach in _REACHES:
            found = linprog(
                -np.eye(d + 1)[d],
                np.column_stack([normals, ~equal]),
                np.minimum(limits, reach - min(limits.min(initial=0.0), 0.0)),
                bounds=[(None, None)] * d + [(0, 1)],
                options={"primal_feasibility_tolerance": 1e-10},
            )
            if found.success:
                break
        else:
            raise EmptyError
        binding = ~equal & (found.ineqlin.marginals < -1e-9)
        if found.x[d] > _THIN or not binding.any():
            return found.x[:d], equal
        equal |= binding
