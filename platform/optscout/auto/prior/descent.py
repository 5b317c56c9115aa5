"""A descent from one basin's forecast, on a learned model that the new evaluations correct.

The model is the earlier problems' simulator or, for a plain value, their curvature. The correction
is a Gaussian process with a polynomial kernel. Points are in the policy's coordinates, and `w` is a
step from the centre.
"""

import math
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from optscout.arrays import Floats
from optscout.auto.loop import Task
from optscout.auto.prior.file import Prior
from optscout.auto.prior.forecast import Basin
from optscout.auto.prior.simulator import Outputs, Simulator
from optscout.auto.prior.step import Stepper
from optscout.auto.view import View
from optscout.core.archive import Trial, points_of
from optscout.optimizers.base import CONVERGED, SETTLED
from optscout.optimizers.local.axes import HUGE

UNLIKE, SPENT = "this problem is unlike the earlier ones", "the model has no more to offer"

# All tuned on the development families.
_RADIUS, _FARTHEST = 4.0, 12.0  # In spreads of the solutions, or in errors of the forecast.
_GOOD, _POOR = 0.3, 0.7  # A simulator's error, relative to the change that it predicted.
_MARGIN, _CHECK = 2.0, 2e-3  # From the limits in such errors, and a probe's length in spreads.
_SURPRISE, _DISAPPOINTMENT = 20.0, 0.5  # The `_height` of a first value, and of a minimum.
_DOUBT = 0.5  # A step must promise so many times what the unknown slopes may cost.
_PROBE = 0.3  # In deviations of the minimum's place.
_SCALE, _SQUARE, _CUBE = 0.1, 0.01, 1e-3  # The variances of the curvature's relative errors.


class _Whitened(NamedTuple):
    """Steps (k, d) that rise by half a `unit` each, as the forecast's error is expected to."""

    basis: Floats
    inverse: Floats
    unit: float


class Descent:
    """`begin` it, wait for that trial, and `descend`.

    Attributes
    ----------
    centre : Trial
        The one at which steps begin, and in the end the best.
    """

    def __init__(self, view: View, prior: Prior, basin: Basin) -> None:
        self._view, self._prior, self.basin, self._space = view, prior, basin, view.space
        self._loop, self._ranking = view.loop, view.loop.archive.ranking
        self._ends = prior.inward([view.space.lower, view.space.upper])
        agreed = view.space.discrete & (np.ptp(basin.solutions, axis=0) == 0)
        self._moving = view.space.free & ~view.space.categorical & ~agreed
        self._frame: Floats | None = None

    @property
    def works(self) -> bool:
        return abs(self.centre.value) < HUGE

    def begin(self, u: Floats, given: list[Trial]) -> Trial:
        """Submit the first point. The user's own trials nearby join it."""
        self.centre = self._submit(u)
        self._start, given = self._prior.inward(self.centre.x), given[-200:]
        away = np.abs(self._prior.inward(points_of(given, len(u))) - self._start) / self.basin.scale
        near = (away < _RADIUS).all(axis=1) & ~away[:, ~self._moving].any(axis=1)
        self._own = [*(given[i] for i in np.flatnonzero(near)), self.centre]
        return self.centre

    def descend(self) -> Task:
        if not self.works:
            return UNLIKE
        prior, basin, columns = self._prior, self.basin, self._columns()
        self._step = Stepper(prior, self._space, self._ranking, self.centre)
        self.centre, outcome = min(self._own, key=lambda trial: trial.rank), SPENT
        with suppress(LinAlgError):  # The usual search needs no model.
            if columns and any(each.points[1:] for each in basin.everyone) and self._moving.any():
                simulator = Simulator(prior, basin, self._loop.brief.context, columns)
                outcome = yield from self._follow(simulator)
            elif self._height(self.centre.value, whitened := self._whitened()) > _SURPRISE:
                outcome = UNLIKE
            elif whitened is not None:
                self._frame = whitened.basis
                if not any(self._ranking.sizes):
                    outcome = yield from self._slide(whitened)
        self.centre = min(self._own, key=lambda trial: trial.rank)
        return outcome

    def advise(self) -> None:
        """Tell the view how far from the centre the answer may be, and in which directions."""
        view, x, free = self._view, self.centre.x, self._space.free
        slopes = np.where(self._prior.log, x, 1.0) / np.where(self._space.log, x, 1.0)
        step = np.sqrt(self.basin.covariance.diagonal() + self.basin.scale**2 / 4)
        if self._frame is not None or view.discrete.any():
            step = np.maximum((step * slopes)[free], view.gaps(view.inward(x)))
            view.step = np.minimum(step, view.box.width)
            if self._frame is not None and not view.discrete.any():
                view.frame = np.diag(view.step / 10)
                view.frame[self._moving[free]] = (self._frame * slopes)[:, free]

    def _columns(self) -> list[int]:
        """Where this problem's outputs stand among the policy's, if it has them all."""
        prior, ranking, reading = self._prior, self._ranking, self.centre.reading
        if ranking.sizes[0] != prior.residuals or len(ranking.names) != len(ranking.limits):
            return []
        columns = list(range(max(prior.residuals, 1)))
        firsts = dict(
            zip(prior.limited, accumulate([len(columns), *prior.limited.values()]), strict=False)
        )
        for name, values in zip(ranking.names, reading.limited if reading else (), strict=True):
            name = "constraints[0]" if name == "constraints" and name not in firsts else name
            if prior.limited.get(name) != len(values):
                return []
            columns += range(firsts[name], firsts[name] + len(values))
        return columns * any(ranking.sizes)

    def _follow(self, simulator: Simulator) -> Task:
        """Go to the model's best point while it predicts well. Probes check its slopes there."""
        scale, squares = self.basin.scale, self._ranking.sizes[0]
        basis, head, noisy = np.diag(scale)[self._moving], max(squares, 1), self._ranking.noisy
        radius, error = _RADIUS * math.sqrt(len(basis)), min(simulator.error, 0.02)
        misses, trusted, checked = 0, False, noisy
        for _ in range(3 if noisy else 2 * len(basis) + 6):
            u, y, model = self._corrected(simulator)
            slopes = (model(1e-3 * basis) - model(0 * basis)) * 1e3
            w, rates = self._step(model, u, basis, radius), np.linalg.norm(slopes, axis=0)
            if len(y) > head:
                length = math.hypot(*w / scale)
                margins = (_MARGIN * min(error, 0.02) * length + 1e-9) * rates[head:]
                w = self._step(model, u, basis, radius, margins)
            ahead, length = model(w[None])[0, :head], math.hypot(*w / scale)
            hope = float(ahead @ ahead if squares else ahead[0])
            if self._is_outclassed(hope - abs(hope - self.centre.value) / 10):
                return SETTLED
            if squares:
                values, axes = np.linalg.eigh(slopes[:, :head] @ slopes[:, :head].T)
                sizes = np.sqrt(np.maximum(values / (values[-1] + 1e-300), 1e-4))
                self._frame = 10 * _CHECK * (axes / sizes).T @ basis
            else:
                self._frame = 10 * _CHECK * basis
            if (misses or length < _CHECK) and not (checked or self.centre.violation):
                yield from self._check(u, basis[~basis[:, self._space.discrete].any(axis=1)])
                checked = True
                continue
            if checked and self._step.solved and self._is_precise(np.abs(w)):
                return CONVERGED
            if length < 1e-9 or (trial := self._submit(u + w)).told:
                break
            self._own.append(trial)
            yield [trial]
            predicted = model(self._prior.inward(trial.x)[None] - u)[0]
            errors, error = np.abs(trial.raw - predicted) if trial.works else y + np.inf, 0.0
            if squares:
                error = math.hypot(*errors[:head]) / (math.hypot(*(predicted - y)[:head]) + 1e-300)
            errors /= rates * length + 1e-9 * np.abs(y) + 1e-300
            error = float(errors[squares:].max(initial=error))
            trusted |= error < _POOR
            halved = squares and trial.value < self.centre.value / 2
            if length > 1 and not (trusted or halved or noisy):
                return UNLIKE
            if trial.rank < self.centre.rank or (len(y) > head and error < _GOOD):
                self.centre, radius = trial, max(radius, 2 * length * (error < _GOOD))
                checked &= length < 10 * _CHECK or noisy
            else:
                radius, misses = length / 2, misses + 1
            if misses > 1:
                self._frame = None if length > 10 * _CHECK else self._frame
                break
        return SPENT

    def _check(self, u: Floats, basis: Floats) -> Task:
        steps = _CHECK * np.where((u + _CHECK * basis > self._ends[1]).any(axis=1), -1, 1)
        trials = [self._submit(u + step) for step in steps[:, None] * basis]
        self._own += trials
        yield trials
        return "evaluated"

    def _corrected(self, simulator: Simulator) -> tuple[Floats, Floats, Outputs]:
        """The centre, its outputs, and a model of steps that passes through the new trials."""
        (u, offsets, others), y, scale = self._near(), self.centre.raw, self.basin.scale

        def kernel(a: Floats, b: Floats) -> Floats:
            products = (a / scale) @ (b / scale).T / len(u)
            return np.asarray(products * (1 + 0.05 * products))

        shift = y - simulator(u[None])[0]
        missed = (
            np.array([t.raw for t in others]).reshape(-1, len(y)) - simulator(u + offsets) - shift
        )
        if self._ranking.noisy:  # Only their mean offset is worth knowing.
            shift, missed = shift + missed.sum(axis=0) / (len(missed) + 1), 0 * missed
        gram = kernel(offsets, offsets)
        weights = np.linalg.solve(
            gram + np.diag(1e-3 * gram.diagonal() ** 1.5 + 1e-18 + 1e-9 * gram.diagonal()), missed
        )
        return u, y, lambda w: shift + simulator(u + w) + kernel(w, offsets) @ weights

    def _slide(self, whitened: _Whitened) -> Task:
        """Newton's steps, but a probe wherever the unknown slopes may cost more than they gain."""
        basis, inverse, unit = whitened
        loop, k, radius, misses, idle = self._loop, len(basis), _RADIUS, 0, 0
        noise = np.median([each.noise for each in self.basin.problems]) * self._ranking.noisy
        noise = (noise + 4 * loop.archive.precision.epsilon * abs(self.centre.value)) / unit + 1e-12
        distance = 1.0
        for count in range(6 * k + 4):
            u, model, posterior = self._bowl(inverse, unit, noise)
            w = self._step(model, u, basis, radius)
            gain, length = max(-float(model(w[None])[0, 0]), 0.0), math.hypot(*w @ inverse)
            h = 0.01 * max(length, min(distance, 1.0))
            stencil = np.vstack([w + h * basis, w - h * basis])
            differences = np.hstack([np.eye(k), -np.eye(k)]) / (2 * h)
            variances, axes = np.linalg.eigh(differences @ posterior(stencil) @ differences.T)
            doubt = float(np.abs(variances).sum()) / 2
            distance = math.sqrt(2 * (gain + doubt))
            self._frame = basis * min(max(distance, 1e-4, math.sqrt(10 * noise)), 1.0)
            if self._is_outclassed(hope := self.centre.value - 2 * unit * distance**2):
                return SETTLED
            if count > k and self._height(hope, whitened) > _DISAPPOINTMENT:
                return UNLIKE
            whole = (self._moving == self._space.free).all() and count > k and self._step.solved
            if whole and self._is_precise(distance * np.linalg.norm(basis, axis=0)):
                return CONVERGED
            if not 1e-9 + noise < gain + doubt < math.inf:
                break
            steps = [w] * (stepping := gain > _DOUBT * doubt)
            reach = max(_PROBE * math.sqrt(abs(variances[-1])), min(3 * noise / distance, 1.5))
            sides = reach * np.vstack([axes.T[::-1], -axes.T[::-1]]) @ basis
            probes = np.clip(u + np.vstack([sides, w + sides, w]), *self._ends) - u
            joint, uphill = posterior(np.vstack([stencil, probes])), model(probes)[:, 0] > 0
            while len(steps) < min(
                loop.width, 2 * k + 1
            ):  # The probe that tells most of the slopes.
                sizes = np.abs(joint.diagonal()[2 * k :]) + 2 * noise**2 + 1e-9 * reach**2 * doubt
                worth = np.square(differences @ joint[: 2 * k, 2 * k :]).sum(axis=0) / sizes
                steps.append(probes[i := int((worth * (1 - 1e-3 * uphill)).argmax())])
                joint = joint - np.outer(joint[2 * k + i], joint[2 * k + i]) / sizes[i]
            trials = [self._submit(u + step) for step in steps]
            if all(trial.told for trial in trials):
                break
            self._own += trials
            yield trials
            before, self.centre = self.centre, min(self.centre, *trials, key=lambda t: t.rank)
            if stepping:
                ratio = (before.value - trials[0].value) / unit / gain
                radius = max(radius, 2 * length * (ratio > 0.5)) if ratio > 0.1 else length / 2
                misses = 0 if ratio > 0.1 else misses + 1
            idle = idle + 1 if self.centre is before else 0
            if (
                np.linalg.norm((self._prior.inward(self.centre.x) - self._start) @ inverse)
                > _FARTHEST
            ):
                return UNLIKE
            if misses > 2 or idle > k + 2 or not any(trial.works for trial in trials):
                break
        return SPENT

    def _bowl(self, inverse: Floats, unit: float, noise: float) -> tuple[Floats, Outputs, Outputs]:
        """The centre, and the mean and covariance of the rises that steps from it give.

        The slopes' prior is the forecast's error. The higher terms grow with the change of x, and
        their size follows the likelihood.
        """
        (u, offsets, others), scale, k = self._near(), self.basin.scale, inverse.shape[1]
        spread = inverse.T @ self.basin.covariance @ inverse
        spread = spread / spread.trace() + np.eye(k) * 0.2 / k / len(self.basin.solutions)
        steep = np.square(scale[:, None] * inverse).sum() / len(u) / 3

        def mean(w: Floats) -> Floats:
            return np.asarray((w @ inverse * ((w / 2 + u - self._start) @ inverse)).sum(axis=1))

        def kernel(a: Floats, b: Floats, size: float) -> Floats:
            za, zb, t = a @ inverse, b @ inverse, (a / scale) @ (b / scale).T / k
            s, scaled = za @ zb.T, _SCALE * np.outer(mean(a), mean(b))
            higher = s * (_SQUARE * s + _CUBE * t * (s + steep * t))
            return np.asarray(za @ spread @ zb.T + scaled + size * higher)

        missed = np.array([t.value - self.centre.value for t in others]) / unit - mean(offsets)
        far = np.square(offsets / scale).mean(axis=1) * np.square(offsets @ inverse).sum(axis=1)
        fits = []
        for size in (0.1, 1.0, 10.0, 100.0):
            gram = kernel(offsets, offsets, size) + noise**2
            gram += np.diag(1e-10 * gram.diagonal() + noise**2 + 1e-5 * size * far**2)
            weights = np.linalg.solve(gram, missed)
            misfit = missed @ weights + np.linalg.slogdet(gram)[1] + math.log(size) ** 2 / 4
            fits.append((misfit, size, gram, weights))
        _, size, gram, weights = min(fits, key=lambda fit: fit[0])

        def posterior(w: Floats) -> Floats:
            cross = kernel(w, offsets, size)
            return np.asarray(kernel(w, w, size) - cross @ np.linalg.solve(gram, cross.T))

        return u, lambda w: (mean(w) + kernel(w, offsets, size) @ weights)[:, None], posterior

    def _whitened(self) -> _Whitened | None:
        """Unless the curvature is unknown. Coordinates that it says nothing of are then held."""
        if (h := self.basin.curvature(self._start)) is None:
            return None
        pressed = (self._start == self._ends).any(axis=0) & (
            np.ptp(self.basin.solutions, axis=0) == 0
        )
        self._moving = moving = self._moving & (h.diagonal() > 0) & ~self._space.discrete & ~pressed
        block, scale = np.ix_(moving, moving), self.basin.scale[moving]
        if not 1e-200 < (unit := float((h[block] * self.basin.covariance[block]).sum())) < 1e200:
            return None
        values, axes = np.linalg.eigh(h[block] * scale * scale[:, None] / unit)
        sizes, widen = np.sqrt(np.maximum(values, 1e-12 * values[-1])), np.eye(len(h))[moving]
        return _Whitened((axes / sizes).T * scale @ widen, widen.T / scale @ (axes * sizes), unit)

    def _near(self) -> tuple[Floats, Floats, list[Trial]]:
        """The centre, and the steps to the latest other trials that tell of it."""
        x, held = self.centre.x, ~self._moving
        others = [
            t for t in dict.fromkeys(self._own[-8 * len(x) - 20 :])
            if t is not self.centre and abs(t.value) < HUGE and (t.x == x)[held].all()
        ]  # fmt: skip
        u = self._prior.inward(x)
        return u, self._prior.inward(points_of(others, len(x))) - u, others

    def _height(self, value: float, whitened: _Whitened | None) -> float:
        """Above the earlier values and their range, in rises from one solution to their mean."""
        values, rises = np.transpose([(each.value, each.rise) for each in self.basin.problems])
        rise = np.median(rises[rises > 0]) / 4 if rises.any() else math.inf
        if whitened is not None:
            spread = (self.basin.solutions @ whitened.inverse).var(axis=0).sum()
            rise = whitened.unit / 2 * max(spread, 1.0)
        return float((value - values.max() - 2 * np.ptp(values)) / rise) * (len(values) > 2)

    def _is_outclassed(self, hope: float) -> bool:
        return self._view.best not in self._own and self._view.rank < (0, hope)

    def _is_precise(self, errors: Floats) -> bool:
        """Whether errors of this size are well within the steps that test `tol`."""
        tol, x = self._loop.brief.tol, self.centre.x
        sizes = np.minimum(np.where(self._prior.log, 1.0, np.abs(x)), 10 * self.basin.step)
        precise = bool(tol and (errors <= math.sqrt(tol) / 10 * sizes).all())
        return precise and not (self.centre.violation or self._ranking.noisy)

    def _submit(self, u: Floats) -> Trial:
        """A point within rounding of a bound is put on it."""
        space, slack = self._space, 1e-9 * self.basin.scale
        x = self._prior.outward(np.clip(u, *self._ends))
        x = np.where(u <= self._ends[0] + slack, space.lower, x)
        x = np.where(u >= self._ends[1] - slack, space.upper, x)
        return self._loop.submit(space.nearest(x)[None])[0]
