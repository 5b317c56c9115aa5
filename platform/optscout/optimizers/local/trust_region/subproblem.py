"""The trust-region subproblem on models of the outputs, within the unit ball and linear limits.

Under constraints it is Byrd and Omojokun's (Nocedal and Wright, 2006, section 18.5), but on
quadratic models: first lessen the violation, then lower the objective without adding to it.
"""

import math
from collections.abc import Callable

import numpy as np

from optscout.arrays import Floats
from optscout.optimizers.local.trust_region.model import Models
from optscout.optimizers.local.trust_region.step import Limits, lowest

_ITERATIONS, _NORMAL_RADIUS = 6, 0.8
_MARGIN_COST = 0.05  # The share of a step's gain that may go on staying clear of the constraints.


class Subproblem:
    """The outputs are residuals or else the value, then inequalities, then equalities.

    Attributes
    ----------
    weights : ndarray
        For each constraint, what turns its value into a distance.
    multipliers : ndarray
        Those of the weighted constraints, once `solve` has run.
    """

    def __init__(self, models: Models, sizes: tuple[int, int, int], limits: Limits) -> None:
        self._models, self._limits, self._squares = models, limits, sizes[0] > 0
        self._first = first = max(sizes[0], 1)
        self._equal = np.arange(len(models.centre) - first) >= sizes[1]
        slopes = np.linalg.norm(models.slopes[:, first:], axis=0) + np.abs(models.rounds[first:])
        self.weights = 1 / np.maximum(slopes, 1e-9 * np.abs(models.centre[first:]) + 1e-100)
        self.multipliers = np.zeros(len(self.weights))
        slopes = models.slopes[:, :first]
        self.gradient = 2 * slopes @ models.centre[:first] if self._squares else slopes[:, 0]

    def value(self, y: Floats) -> float:
        return float(y[: self._first] @ y[: self._first] if self._squares else y[0])

    def violation(self, y: Floats) -> float:
        if not len(self.weights):
            return 0.0
        return math.hypot(*self.excess(y[self._first :] * self.weights))

    def hessian(self) -> Floats:
        """That of the Lagrangian, with Gauss and Newton's for a sum of squares."""
        if len(self._models.centre) == 1 and not self._squares:
            return self._models.hessian(np.ones(1))
        factors = np.append(
            np.full(self._first, 1.0 - self._squares), self.multipliers * self.weights
        )
        slopes = self._models.slopes[:, : self._first]
        return np.asarray(self._models.hessian(factors) + 2 * self._squares * slopes @ slopes.T)

    def solve(self, errors: Floats, rounding: float) -> Floats:
        """The step. It keeps clear of inequalities by their models' `errors`, if that is cheap."""
        models, first = self._models, self._first
        z = np.zeros(len(self.gradient))
        if not len(self.weights):
            if self._squares:
                return self._least_squares(lambda z: (models(z), models.jacobian(z)), z, 1.0)
            return lowest(self.gradient, self.hessian(), self._limits)
        if self.violation(models.centre) > 0:
            z = self._least_squares(self._missed, z, _NORMAL_RADIUS)
        z = self._tangential(z)
        c, normals = (each[..., first:] * self.weights for each in (models(z), models.jacobian(z)))
        errors = errors[first:] * self.weights * ~self._equal
        active, held = (
            self._equal | (c > -1e-6),
            self._limits.normals[:, self._limits.sides(z) != 0],
        )
        ball = z[:, None][:, : int(z @ z > 0.98)]
        found = np.linalg.lstsq(
            np.hstack([normals[:, active], held, ball]), -self._gradient(z), 1e-6
        )
        self.multipliers[active] = found[0][: active.sum()]

        gain = abs(self.value(models.centre) - self.value(models(z)))
        gain += np.abs(self.multipliers) @ np.abs(self.excess(models.centre[first:] * self.weights))
        share = min(1.0, _MARGIN_COST * gain / (np.abs(self.multipliers) @ errors + 1e-300))
        margins = np.asarray(np.minimum(share * errors, 0.05 * math.sqrt(z @ z)), dtype=float)
        margins += rounding * ~self._equal
        if (c + margins)[~self._equal].max(initial=0.0) > 0 and self.violation(models(z)) < 1e-4:
            z = self._least_squares(lambda z: self._missed(z, margins), z, 1.1, from_start=True)
        return z

    def mend(self) -> Floats:
        """The shortest step that meets the constraints, with a little to spare."""
        margins = np.where(self._equal, 0.0, 0.1 * self.violation(self._models.centre))
        return self._least_squares(lambda z: self._missed(z, margins), 0 * self.gradient, 2.0, True)

    def _gradient(self, z: Floats) -> Floats:
        slopes = self._models.jacobian(z)[:, : self._first]
        return 2 * slopes @ self._models(z)[: self._first] if self._squares else slopes[:, 0]

    def excess(self, c: Floats) -> Floats:
        return np.where(self._equal, c, np.maximum(c, 0))

    def _missed(self, z: Floats, margins: Floats | float = 0.0) -> tuple[Floats, Floats]:
        c = self.excess(self._models(z)[self._first :] * self.weights + margins)
        slopes = self._models.jacobian(z)[:, self._first :] * self.weights
        return c, slopes * (self._equal | (c > 0))

    def _least_squares(
        self,
        residuals: Callable[[Floats], tuple[Floats, Floats]],
        z: Floats,
        radius: float,
        from_start: bool = False,
    ) -> Floats:
        """Gauss and Newton's iteration. Of equal steps it takes the nearest to 0, or to z."""
        r, slopes = residuals(z)
        normals, low, high = limits = self._limits
        for _ in range(_ITERATIONS):
            h = slopes @ slopes.T
            h.flat[:: len(z) + 1] += 1e-13 * h.trace() + 1e-200
            if from_start:
                at = z @ normals
                limits = Limits(normals, np.minimum(low - at, 0), np.maximum(high - at, 0))
                change = lowest(slopes @ r, h, limits, radius - 1)
            else:
                change = lowest(slopes @ (r - z @ slopes), h, limits, radius) - z
            for share in (1.0, 0.5, 0.2, 0.04):
                new, new_slopes = residuals(z + share * change)
                if new @ new < r @ r:
                    break
            else:
                break
            slow = new @ new > 0.999 * (r @ r) or not new.any()
            z, r, slopes = z + share * change, new, new_slopes
            if slow:
                break
        return z

    def _tangential(self, start: Floats) -> Floats:
        from scipy.optimize import minimize

        models, first, equal = self._models, self._first, self._equal
        allowed = self.excess(models(start)[first:] * self.weights)
        normals, low, high = self._limits
        faces = np.vstack([normals.T[low > -1.1], -normals.T[high < 1.1]])
        offsets = np.append(-low[low > -1.1], high[high < 1.1])
        base = self.value(models(start))
        unit = math.hypot(*self.gradient) + np.abs(self.hessian()).max() + 1e-200

        def slack(z: Floats) -> Floats:
            return np.asarray(allowed - models(z)[first:] * self.weights)

        def slopes(z: Floats) -> Floats:
            return np.asarray(-(models.jacobian(z)[:, first:] * self.weights).T)

        def clear(z: Floats) -> Floats:
            return np.concatenate([slack(z)[~equal], faces @ z + offsets, [(1 - z @ z) / 2]])

        # SLSQP refuses equalities that depend on each other, so it is given their row space.
        axes, sizes, _ = np.linalg.svd(slopes(start)[equal], full_matrices=False)
        rows = axes[:, sizes > 1e-7].T
        constraints = [
            {
                "type": "ineq",
                "fun": clear,
                "jac": lambda z: np.vstack([slopes(z)[~equal], faces, -z]),
            },
            {
                "type": "eq",
                "fun": lambda z: rows @ slack(z)[equal],
                "jac": lambda z: rows @ slopes(z)[equal],
            },
        ]
        z = minimize(
            lambda z: (self.value(models(z)) - base) / unit,
            start,
            jac=lambda z: self._gradient(z) / unit,
            method="SLSQP",
            constraints=constraints[: 1 + bool(len(rows))],
            options={"ftol": 1e-9, "maxiter": 25},
        ).x
        missed = max(-clear(z).min(), np.abs(slack(z)[equal]).max(initial=0.0))
        return np.asarray(z) if missed < 1e-3 and self.value(models(z)) <= base else start


def best_within(
    models: Models, sizes: tuple[int, int, int], limits: Limits, z: Floats, basis: Floats
) -> Floats:
    """The best step z + u·basis with |u| ≤ 1, for a `basis` of orthogonal, equal rows."""
    if not len(basis):
        return z
    problem = Subproblem(models.within(z, basis), sizes, limits.within(z, basis))
    return np.asarray(z + problem.solve(np.zeros(len(models.centre)), 1e-9) @ basis)
