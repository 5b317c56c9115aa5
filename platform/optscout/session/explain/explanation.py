"""A fit's errors, and how much each parameter and limit matters. What is unknown is NaN."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space

from optscout.arrays import Floats
from optscout.core.archive import Trial
from optscout.core.ranking import Ranking
from optscout.core.space import Space
from optscout.optimizers.quiet import Quiet
from optscout.session.explain.local import Local, Trials
from optscout.session.explain.minima import Minimum, minima

TOO_FEW = "too few evaluations lie near x"
_MOVE = 0.01  # Of a parameter's range.
_SURE = 0.2  # The greatest relative error of a number that is given.
_ALIKE = 0.01  # A singular value of unit columns, below which they are as good as dependent.


class Sensitivity(NamedTuple):
    """What matters near `x`.

    Attributes
    ----------
    parameters : ndarray of shape (d,), or dict
        By how much the value changes if one alone moves by 1% of its range, or to its next value.
    limits : dict
        For each bound or limit that binds, what the value would fall per unit that it is relaxed.
    """

    parameters: Any
    limits: dict[str, float]


class Explanation:
    """Each part is worked out when it is first wanted, and puts into `notes` what it cannot say."""

    def __init__(
        self, told: list[Trial], best: Trial | None, space: Space, ranking: Ranking
    ) -> None:
        self._told, self._best, self.space, self.ranking = told, best, space, ranking
        self.names = list(space.names) or [f"x[{i}]" for i in range(len(space.lower))]
        self.notes: dict[str, list[str]] = {}

    def shown(self, numbers: Floats) -> Any:
        """A number for each parameter, in the form of `x`."""
        return dict(zip(self.names, numbers.tolist(), strict=True)) if self.space.names else numbers

    @cached_property
    def jac(self) -> Floats:
        """The residuals' derivatives (m, d) in the user's units."""
        found = np.full((self.ranking.sizes[0], len(self.names)), np.nan)
        if (local := self._local) is not None and (fit := local.sharpest) is not None:
            slopes = fit.slopes[:, : local.head]
            errors = np.linalg.norm(fit.deviations[: local.head]) * fit.covariance.diagonal() ** 0.5
            sizes = np.linalg.norm(slopes, axis=1)
            sure = errors <= _SURE * sizes + 1e-6 * sizes.max()
            found[:, local.trials.smooth] = np.where(sure, slopes.T / self._stretch, np.nan)
        self._note("jac", TOO_FEW + " for {}", np.isnan(found).any(axis=0) & self._smooth)
        return found

    @cached_property
    def covariance(self) -> Floats:
        """s²·(JᵀJ)⁻¹, where s² is the sum of squares for each degree of freedom."""
        found = np.full((len(self.names),) * 2, np.nan)
        self._note("covariance", "{} cannot be varied smoothly", self.space.discrete)
        if (local := self._local) is None or local.sharpest is None:
            self._note("covariance", TOO_FEW)
        else:
            with Quiet():
                found[np.ix_(self._smooth, self._smooth)] = self._covariance(local)
        return found

    @cached_property
    def sensitivity(self) -> Sensitivity:
        changes, limits = np.where(self.space.free, np.nan, 0.0), {}
        if (local := self._local) is not None:
            with Quiet():
                changes[self._smooth], limits = self._changes(local), self._gains(local)
            trials, i = local.trials, local.i
            moved = np.abs(trials.u - trials.u[i]) > 1e-3 * trials.sizes * self._smooth
            for j in np.flatnonzero(self.space.discrete & (not self.ranking.noisy)):
                ends = [self.space.snap(trials.x[i], side)[j] for side in (-1.0, 1.0)]
                next_ = np.isin(trials.x[:, j], ends) | self.space.categorical[j]
                if (rows := moved[:, j] & (moved.sum(axis=1) == 1) & next_).any():
                    changes[j] = np.abs(trials.values[rows] - trials.values[i]).min()
        hidden = self.space.discrete & self.space.free & self.ranking.noisy
        self._note("sensitivity", "noise hides the effect of one step in {}", hidden)
        self._note("sensitivity", TOO_FEW + " for {}", np.isnan(changes) & ~hidden)
        return Sensitivity(self.shown(changes), limits)

    @cached_property
    def minima(self) -> list[Minimum]:
        if self.ranking.noisy:
            self._note("minima", "noise hides whether a point is a local minimum")
            return []
        with Quiet():
            found = minima(self._trials) if self._trials.feasible.any() else []
        if not found or self._best is None or found[0].fun > self._best.value:
            self._note("minima", "the evaluations do not show that x is a local minimum")
        return found

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self._told, self.space, self.ranking)

    @cached_property
    def _local(self) -> Local | None:
        if self._best is None or self._best not in self._trials.all:
            return None
        with Quiet():
            return Local(self._trials, self._trials.all.index(self._best))

    @property
    def _smooth(self) -> Any:
        return self.space.free & ~self.space.discrete

    @property
    def _stretch(self) -> Floats:
        """A unit of the local coordinates, in the user's."""
        assert self._best is not None
        return np.asarray(
            (np.where(self.space.log, self._best.x, 1) * self._trials.sizes)[self._smooth]
        )

    def _covariance(self, local: Local) -> Floats:
        """Within the bounds and limits that bind, and only as far as the Jacobian is known."""
        fit, k, r = local.sharpest, len(local.sizes), local.y[: local.head]
        assert fit is not None
        names, normals, places = local.faces()
        bound = np.isin(np.arange(k), places)
        self._note(
            "covariance", "{} at a bound, and held there for the others' errors", bound, True
        )
        if limits := [*dict.fromkeys(n for n, j in zip(names, places, strict=True) if j >= k)]:
            self._note("covariance", f"the errors hold with {', '.join(limits)} at the limit")
        norms = np.linalg.norm(fit.slopes[:, : local.head], axis=1)
        norms = np.where(norms > 1e-4 * norms.max(), norms, norms.max() or 1.0)
        normals = normals / norms
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
        moves = (null_space(normals, 1e-6) if len(normals) else np.eye(k)) / norms[:, None]
        freedom = local.head - moves.shape[1] - int(self.space.discrete.sum())
        if freedom <= 0:
            self._note("covariance", "there are no more residuals than parameters")
            return np.full((k, k), np.inf)
        left, values, axes = np.linalg.svd(fit.slopes[:, : local.head].T @ moves, False)
        axes = moves @ axes.T
        errors = np.sqrt(np.abs(np.einsum("ij,ik,kj->j", axes, fit.covariance, axes)))
        errors = errors * np.linalg.norm(fit.deviations[: local.head]) + 1e-9
        known, variance = errors < _SURE * values, r @ r / freedom
        found = (half := axes[:, known] / values[known]) @ half.T
        # A direction that is not known spoils each parameter that it clearly moves.
        shares = np.abs(axes * norms[:, None])
        spoilt = (axes / np.maximum(values, errors)) ** 2 > 25 * found.diagonal()[:, None]
        spoilt = (shares > 0.1) | (spoilt & (shares > 1e-3))
        alike = (spoilt & ~known & (values + errors < _ALIKE)).any(axis=1) & ~bound
        vague = (spoilt & ~known).any(axis=1) & ~alike & ~bound
        self._note("covariance", "the data do not determine {}, or cannot tell them apart", alike)
        self._note("covariance", TOO_FEW + " for {}", vague)
        if np.square(r @ left[:, known]).sum() > variance > 1e-20 * np.square(norms).sum():
            self._note("covariance", "x is more than a standard error from the least squares")
        found = variance * found * self._stretch * self._stretch[:, None]
        for some in (bound, vague, alike):
            found[some] = found[:, some] = np.nan
        found[alike, alike] = np.inf
        return np.asarray(found)

    def _changes(self, local: Local) -> Floats:
        h = _MOVE * local.trials.widths(local.i)[self._smooth] / local.sizes
        if local.sharpest is None:
            return np.full(len(h), np.nan)
        g, slope_errors = local.gradient(local.sharpest)
        pairs = [local.hessian(fit) for fit in local.fits]
        bends, errors = np.array([(each.diagonal(), error) for each, error in pairs]).swapaxes(0, 1)
        best = errors.argmin(axis=0), np.arange(len(h))
        changes = np.abs(g) * h + np.abs(bends[best]) * h**2 / 2
        errors = slope_errors * h + errors[best] * h**2 / 2
        sure = errors <= _SURE * changes
        return np.where(sure | (errors <= 1e-3 * changes[sure].max(initial=0)), changes, np.nan)

    def _gains(self, local: Local) -> dict[str, float]:
        """Lagrange's multipliers, by non-negative least squares."""
        from scipy.optimize import nnls

        names, normals, _ = local.faces()
        gains = np.full(len(names), np.nan)
        if names and local.sharpest is not None:
            g, errors = local.gradient(local.sharpest)
            lengths, size = np.linalg.norm(normals, axis=1) + 1e-300, np.linalg.norm(g) + 1e-300
            shares, left = nnls(normals.T / lengths, -g / size)
            if left + np.linalg.norm(errors) / size < _SURE / 2:
                gains = shares * size / lengths
        if np.isnan(gains).any():
            self._note("sensitivity", f"{TOO_FEW}, or it is no minimum, to say what limits cost")
        found: dict[str, float] = {}
        for name, gain in zip(names, gains.tolist(), strict=True):
            found[name] = found.get(name, 0.0) + gain
        return found

    def _note(self, field: str, text: str, some: Any = None, verb: bool = False) -> None:
        """With the names of `some` parameters, or of some of the continuous ones, if any."""
        if some is not None:
            among = (
                np.arange(len(self.names))
                if len(some) == len(self.names)
                else np.flatnonzero(self._smooth)
            )
            if not (names := [self.names[i] for i in among[some]]):
                return
            listed = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
            text = text.format(listed + (" is", " are")[len(names) > 1] * verb)
        self.notes.setdefault(field, []).append(text)
