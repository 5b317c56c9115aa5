"""One run of CMA-ES on a Gaussian-process model, which decides how much of it is evaluated."""

import math
from collections.abc import Generator
from typing import Any

import numpy as np

from optscout.arrays import Floats, Ints
from optscout.optimizers.base import Search, Start
from optscout.optimizers.cma.cma_es import default_population
from optscout.optimizers.cma.core import CMA
from optscout.optimizers.cma.folding import Folding, Gaussian
from optscout.optimizers.cma.stops import Stops
from optscout.optimizers.gp.coordinates import ModelCoordinates
from optscout.optimizers.gp.model import GPModel

# The model's size.
_LARGEST_MODEL = 300  # A fit's time grows with the cube of this.
_SPARE_POINTS = 10  # Tuned: beyond `memory` times a quadratic's coefficients.

# The model's error on new points, in units of the predictions' spread up to `_SPREAD_QUANTILE`. All
# tuned. A single miss counts up to twice `_WORST_ERROR`.
_SPREAD_QUANTILE, _FIRST_ERROR, _WORST_ERROR = 0.75, 0.5, 1.5
_ERROR_RATE = 0.3  # The latest generation's weight in the moving average.
_TRUSTED_ERROR = 0.15  # Below it, a minimum that keeps winning is the only point evaluated.

# The number of points evaluated is caution · boost · error times the default population, or times
# the population over `_POPULATION_DIVISOR` if that is more. All tuned.
_POPULATION_DIVISOR = 2.5
_AFTER_SUCCESS, _AFTER_FAILURE = 0.75, 1.35  # Factors on the boost. One of each about cancel.
_LEAST_BOOST, _MOST_BOOST = 0.35, 1.3

# Reshaping C by the model's Hessian. All tuned.
_RESHAPING_RATE = 0.3  # The share of the way to the inverse Hessian, in log eigenvalues.
_LONGEST_STRETCH = 0.5  # The most that a log eigenvalue moves in a generation.
_CURVATURE_FLOOR = 4.0  # Times the model's error over d: smaller curvatures count as equal.

# Stopping. The windows, in generations, are tuned, and so is the number of failures in a row.
_FLAT_WINDOW, _STAGNATION_WINDOW, _MOST_FAILURES = 6, 20, 20  # The windows grow by d/2 and by 2d.
_STEP_TOLERANCE = 1e-12  # BIPOP-CMA-ES's, as in `cma.stops`.
_ROUNDING = 2e-14  # Values within about a hundred roundings of each other are equal.

# Against rounding and division by zero.
_LEAST_STEP = 1e-9  # A shorter whitened step would evaluate the mean again.
_LEAST_CURVATURE_SHARE, _LEAST_CURVATURE, _LEAST_SPREAD = 1e-9, 1e-300, 1e-100


class GPRun:
    """Each generation evaluates the model's favourites and its minimum, then ranks all by it.

    The model's Hessian also reshapes the covariance directly, which is much faster than learning
    it from ranks.

    Parameters
    ----------
    caution : float
        Scales the number of points that a generation evaluates.
    memory : float
        The model's points, as a multiple of a quadratic's coefficients.

    Attributes
    ----------
    error : float
        The model's recent errors on new points, as a share of the population's predicted spread.
    """

    def __init__(
        self,
        space: Folding,
        begin: Gaussian,
        known: Start | None,
        population: int,
        caution: float,
        memory: float,
        batch_size: int = 1,
    ) -> None:
        d = space.dimension
        self._space, self._caution, self._batch_size = space, caution, batch_size
        self._cma = _HessianCMA(begin, max(population, 2 * batch_size), True, space.widest_step)
        size = max(int(memory * (d + 1) * (d + 2) / 2) + _SPARE_POINTS, self._cma.population_size)
        self._model = GPModel(min(size, _LARGEST_MODEL), *space.archive(known))
        self._modelled = 2 * d < _LARGEST_MODEL and population <= _LARGEST_MODEL
        self._mirrors = space.unfold(space.box.lower), space.unfold(space.box.upper)
        # The longest injected step, as in pycma (Hansen, "Injecting External Solutions", 2011).
        self._reach = math.sqrt(d) + 2 * d / (d + 2)
        self._fitted = self._minimum_won = self._minimum_lost = False
        self._best, self._boost, self._failures = math.inf, 1.0, 0
        self.error = _FIRST_ERROR

    def search(self, rng: np.random.Generator) -> Search:
        cma = self._cma
        stops, d = Stops(cma, _STEP_TOLERANCE), cma.dimension
        self._fit(cma.mean, cma.whitening(), rng)
        bests: list[float] = []
        flat, patience = _FLAT_WINDOW + d // 2, _STAGNATION_WINDOW + 2 * d
        while True:
            bests.append((yield from self._generation(rng)))
            if self._failures >= _MOST_FAILURES:
                return "evaluations keep failing"
            if reason := stops.step_reason():
                return reason
            recent = bests[-flat:]
            if len(bests) > flat and max(recent) - min(recent) <= _ROUNDING * abs(min(recent)):
                return "equal values"
            if len(bests) >= 2 * patience:
                del bests[: -2 * patience]
                before, after = sorted(bests[:patience]), sorted(bests[patience:])
                if after[patience // 2] >= before[patience // 2] and after[0] >= before[0]:
                    return "stagnation"

    def _generation(self, rng: np.random.Generator) -> Generator[Floats, Any, float]:
        cma, model = self._cma, self._model
        z = cma.sample(rng)
        points = cma.decode(z)
        injected, whitening = False, cma.whitening()
        if self._fitted:
            order, predicted = self._ranking(points)
            if not self._minimum_lost:
                injected = self._inject(z, points, order[-1], whitening)
            sampled = self._sample_size(injected, rng)
            chosen = np.append(order[:sampled], order[-1:] if injected else order[:0])
        else:
            sampled, chosen = len(z), np.arange(len(z))
        values = np.asarray((yield self._space.fold(points[chosen])), dtype=float)

        # A failure that struck at random says nothing of the model, or of its place.
        informative = np.isfinite(values) | (not self._fitted or model.failures_cluster)
        if self._fitted and informative[:sampled].any():
            spread = np.sort(predicted)[int(_SPREAD_QUANTILE * len(z))] - predicted.min()
            spread += _LEAST_SPREAD
            misses = np.abs(model.warp(values[:sampled]) - predicted[chosen[:sampled]]) / spread
            error = float(np.minimum(misses[informative[:sampled]], 2 * _WORST_ERROR).mean())
            self.error += _ERROR_RATE * (min(error, _WORST_ERROR) - self.error)
        self._minimum_won = injected and values[-1] < values[:-1].min(initial=self._best)
        self._minimum_lost = injected and not self._minimum_won
        boost = self._boost * (_AFTER_SUCCESS if values.min() < self._best else _AFTER_FAILURE)
        self._boost = min(max(boost, _LEAST_BOOST), _MOST_BOOST)
        self._best = min(self._best, values.min())

        self._failures = self._failures + len(values) if values.min() == math.inf else 0
        model.add(points[chosen], values)
        self._fit(points[chosen[values.argmin()]], whitening, rng)
        if self._fitted:
            order, _ = self._ranking(points)
            chosen, ranked = chosen[informative], values[informative]
            places = np.sort(order.argsort()[chosen])
        else:
            order, ranked = np.argsort(~np.isin(np.arange(len(z)), chosen)), values
            places = np.arange(len(chosen))
        order[places] = chosen[ranked.argsort(kind="stable")]  # True values overrule the model.
        cma.update(z, order)
        if self._space.box.hard:
            cma.mirror(*self._mirrors)
        if self._fitted and cma.generation > 1:
            floor = _CURVATURE_FLOOR * model.error / cma.dimension
            cma.reshape(model.curvature(cma.mean, cma.steps()), floor)
        return float(values.min())

    def _fit(self, centre: Floats, whitening: Floats, rng: np.random.Generator) -> None:
        cma = self._cma
        coordinates = ModelCoordinates(
            self._space, cma.mean, cma.sigma * cma.scale * np.sqrt(cma.C.diagonal())
        )
        self._fitted = self._modelled and self._model.fit(coordinates, centre, whitening, rng)

    def _ranking(self, points: Floats) -> tuple[Ints, Floats]:
        predicted = self._model.predict(points)
        return np.lexsort((predicted, self._model.likely_to_fail(points))), predicted

    def _inject(self, z: Floats, points: Floats, row: int, whitening: Floats) -> bool:
        """Put the model's minimum in place of one member of the population."""
        x = self._model.lowest(self._cma.mean, self._reach)
        step = (x - self._cma.mean) @ whitening
        length = math.sqrt(step @ step)
        if not _LEAST_STEP < length < math.inf or self._model.likely_to_fail(x[None])[0]:
            return False
        points[row], z[row] = x, step * min(1.0, self._reach / length)
        return True

    def _sample_size(self, injected: bool, rng: np.random.Generator) -> int:
        """How many sampled points to evaluate: more while the model errs or nothing improves."""
        population = self._cma.population_size
        wanted = 0
        if not (injected and self._minimum_won and self.error < _TRUSTED_ERROR):
            scale = max(default_population(self._cma.dimension), population / _POPULATION_DIVISOR)
            wanted = max(1, int(self._caution * self._boost * scale * self.error + rng.random()))
        batches = math.ceil((wanted + injected) / self._batch_size)
        return min(batches * self._batch_size, population) - injected


class _HessianCMA(CMA):
    """A distribution that can also be mirrored into the box, and shaped by a Hessian."""

    def steps(self) -> Floats:
        """The steps (d, d), as rows, that the unit vectors of z stand for."""
        return np.asarray(self._root * (self.sigma * self.scale))

    def mirror(self, low: Floats, high: Floats) -> None:
        """Reflect a distribution whose mean has passed a mirror, which samples the same points."""
        inside = np.clip(self.mean, low, high)
        if (inside != self.mean).any():
            signs = np.where(inside != self.mean, -1.0, 1.0)
            self.mean[:] = inside + (inside - self.mean)
            self.C *= np.outer(signs, signs)
            self.p_c *= signs
            self.p_sigma *= signs
            self._decompose()

    def reshape(self, hessian: Floats, floor: float) -> None:
        """Move C towards the inverse of a Hessian given in z, and keep its determinant.

        Curvatures below `floor` are within the model's error, and count as equal.
        """
        if not np.isfinite(hessian).all():
            return
        curvatures, axes = np.linalg.eigh(hessian)
        floor = floor + _LEAST_CURVATURE_SHARE * np.abs(curvatures).max() + _LEAST_CURVATURE
        levels = np.log(np.hypot(curvatures, floor))
        stretch = _RESHAPING_RATE * (levels.mean() - levels)
        stretch = np.clip(stretch, -_LONGEST_STRETCH, _LONGEST_STRETCH)
        in_z = (axes * np.exp((stretch - stretch.mean()) / 2)) @ axes.T
        change = self._root @ in_z @ (self.axes / self.lengths) @ self.axes.T
        lower = np.tril(self.C)
        self.C[:] = change @ (lower + lower.T - np.diag(lower.diagonal())) @ change.T
        self.p_c[:] = change @ self.p_c
        self._decompose()
