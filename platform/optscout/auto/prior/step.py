"""The best step on a model of the outputs, within the space, the limits and a radius."""

from functools import cache

import numpy as np

from optscout.arrays import Floats
from optscout.auto.prior.file import Prior
from optscout.auto.prior.simulator import Outputs
from optscout.core.archive import Trial
from optscout.core.ranking import Ranking
from optscout.core.space import Space


class Stepper:
    """Steps are in the policy's coordinates. `trial` shows how many values each limit has.

    Attributes
    ----------
    solved : bool
        Whether SLSQP converged on the latest step.
    """

    def __init__(self, prior: Prior, space: Space, ranking: Ranking, trial: Trial) -> None:
        self._prior, self._space, self._head, self.solved = prior, space, ranking.sizes[0], False
        values = trial.reading.limited if trial.reading else ()
        ends = [np.broadcast_arrays(c, *p)[1:] for c, p in zip(values, ranking.limits, strict=True)]
        if space.polytope is not None:
            ends.append((space.polytope.low, space.polytope.high))
        self._ends = np.hstack([*map(np.array, ends), prior.inward([space.lower, space.upper])])

    def __call__(
        self, model: Outputs, u: Floats, basis: Floats, radius: float, margins: Floats | None = None
    ) -> Floats:
        """The step from `u`, along the rows of `basis`. It keeps `margins` from the limits.

        Discrete coordinates move as if continuous. They are then rounded, and held.
        """
        w, ends = 0 * u, self._ends.copy()
        if margins is not None:
            low, high = ends[:, : len(margins)]
            ends[:, : len(margins)] += np.outer([1, -1], np.minimum(margins, (high - low) / 4))
        w = self._solve(model, u, w, basis, radius, ends)
        if (discrete := basis[:, self._space.discrete].any(axis=1)).any():
            w = self._prior.inward(self._space.nearest(self._prior.outward(u + w))) - u
            if not discrete.all():
                w = self._solve(model, u, w, basis[~discrete], radius, ends)
        return w

    def _solve(
        self, model: Outputs, u: Floats, w: Floats, basis: Floats, radius: float, ends: Floats
    ) -> Floats:
        from scipy.optimize import minimize

        k, head, polytope, h = len(basis), self._head, self._space.polytope, min(radius, 1) * 1e-3
        turn = np.eye(k)
        if head:  # SLSQP is quickest where the Hessian is round.
            slopes = (model(w + h * basis) - model(w[None]))[:, :head]
            values, axes = np.linalg.eigh(slopes @ slopes.T)
            turn = (axes / np.sqrt(np.maximum(values / (values[-1] + 1e-300), 1e-6))).T
        stencil = np.vstack([np.zeros(k), h * np.eye(k), -h * np.eye(k)])

        @cache
        def table(key: bytes) -> Floats:
            steps = w + (np.frombuffer(key) @ turn + stencil) @ basis
            y = model(steps)
            value = np.square(y[:, :head]).sum(axis=1) if head else y[:, 0]
            planes = [self._prior.outward(u + steps) @ polytope.matrix.T] if polytope else []
            return np.column_stack([value, y[:, max(head, 1) :], *planes, u + steps])

        def at(z: Floats) -> tuple[Floats, Floats]:
            """The value and then all that has limits, with their slopes."""
            y = table(z.tobytes())
            return y[0], (turn @ (y[1 : k + 1] - y[k + 1 :])).T / (2 * h)

        first, slopes = at(z := np.zeros(k))
        sizes, (low, high) = np.linalg.norm(slopes[1:], axis=1), ends
        bend = np.abs(table(z.tobytes())[1:, 0] - first[0]).max() / h**2 if head else 0.0
        unit = max(np.linalg.norm(slopes[0]), bend * h) + 1e-300
        rows = np.eye(len(first))[1:] / (sizes + (sizes == 0))[:, None]
        equal, apart = (low == high) & (sizes > 0), (low < high) & (sizes > 0)
        below, above = apart & (low > -1e100), apart & (high < 1e100)
        sides = np.vstack([rows[below], -rows[above]])
        floors = np.append(low[below] / sizes[below], -high[above] / sizes[above])
        ball = turn @ turn.T / radius
        constraints = [
            {
                "type": "ineq",
                "fun": lambda z: np.append(sides @ at(z)[0] - floors, (radius - z @ ball @ z) / 2),
                "jac": lambda z: np.vstack([sides @ at(z)[1], -ball @ z]),
            },
            {
                "type": "eq",
                "fun": lambda z: rows[equal] @ at(z)[0] - low[equal] / sizes[equal],
                "jac": lambda z: rows[equal] @ at(z)[1],
            },
        ]
        found = minimize(
            lambda z: ((at(z)[0][0] - first[0]) / unit, at(z)[1][0] / unit), z, jac=True,
            method="SLSQP", constraints=constraints[: 1 + equal.any()],
            options={"ftol": 1e-11, "maxiter": 50},
        )  # fmt: skip
        z, self.solved = np.nan_to_num(found.x, posinf=0, neginf=0) @ turn, found.success
        return np.asarray(w + z * min(1.0, radius / (np.linalg.norm(z) + 1e-300)) @ basis)
